"""Kernels that make Triton use Hopper's asynchronous units.

After each is a function that launches it, and gives the compiled kernel, the result and PyTorch's.
Triton's compiler places every wait and fence, but for those of `ring`, which is in Gluon.
"""

import torch
import triton
import triton.language as tl
from triton.experimental import gluon
from triton.experimental.gluon import language as gl
from triton.experimental.gluon.language.nvidia import hopper
from triton.experimental.gluon.language.nvidia.hopper import mbarrier, tma
from triton.experimental.gluon.nvidia.hopper import TensorDescriptor as GluonDescriptor
from triton.tools.tensor_descriptor import TensorDescriptor


def small_integers(*shape, dtype=torch.float16):
    """No order of summation rounds them."""
    random = torch.Generator().manual_seed(sum(shape))
    return torch.randint(-3, 4, shape, generator=random).to(dtype)


@triton.jit
def by_pointers(a, b, c, depth, DOUBLES: tl.constexpr):
    rows, k = tl.arange(0, 128), tl.arange(0, 32)
    columns = tl.arange(0, 64)
    total = tl.zeros((128, 64), tl.float32)
    for first in range(0, depth, 32):
        lhs = tl.load(a + rows[:, None] * depth + first + k)
        rhs = tl.load(b + (first + k)[:, None] * 64 + columns)
        if DOUBLES:  # Which leaves it in registers.
            lhs += lhs
        total = tl.dot(lhs, rhs, total)
    tl.store(c + rows[:, None] * 64 + columns, total)


def pointers(doubles=False):
    a, b, c = small_integers(128, 256), small_integers(256, 64), torch.zeros(128, 64)
    kernel = by_pointers[(1,)](a, b, c, 256, doubles, num_warps=8)
    return kernel, c, (1 + doubles) * a.float() @ b.float()


def pointers_and_registers():
    return pointers(doubles=True)


@triton.jit(do_not_specialize=["depth"])
def by_descriptors(a, b, c, tiles, depth):
    """One workgroup takes every tile, so its buffers are used again after a tensor store."""
    M: tl.constexpr = a.block_shape[0]
    for tile in tl.range(tiles, flatten=True):
        total = tl.zeros(c.block_shape, tl.float32)
        for first in range(0, depth, a.block_shape[1]):
            total = tl.dot(a.load([tile * M, first]), b.load([0, first]).T, total)
        c.store([tile * M, 0], total)


def descriptors():
    a, b, c = small_integers(300, 136), small_integers(56, 136), torch.zeros(300, 56)
    maps = [*map(TensorDescriptor.from_tensor, (a, b, c), ([128, 32], [64, 32], [128, 64]))]
    by_descriptors[(1,)](*maps, 3, 0, num_warps=8)  # With no depth, it takes another path.
    return by_descriptors[(1,)](*maps, 3, 136, num_warps=8), c, a.float() @ b.float().T


@triton.jit
def by_own_descriptors(a, b, c, m, n, depth, SPECIALISES: tl.constexpr):
    lhs = tl.make_tensor_descriptor(a, [m, depth], [depth, 1], [128, 64])
    rhs = tl.make_tensor_descriptor(b, [n, depth], [depth, 1], [64, 64])
    out = tl.make_tensor_descriptor(c, [m, n], [n, 1], [128, 64])
    row = tl.program_id(0) * 128
    total = tl.zeros((128, 64), tl.float32)
    for step in tl.range(tl.cdiv(depth, 64), warp_specialize=SPECIALISES):
        total = tl.dot(lhs.load([row, step * 64]), rhs.load([0, step * 64]).T, total)
    out.store([row, 0], total.to(tl.float16))


def own_descriptors(specialises=False):
    a, b, c = small_integers(200, 456), small_integers(56, 456), torch.zeros(200, 56).half()
    kernel = by_own_descriptors[(2,)](a, b, c, 200, 56, 456, specialises)
    return kernel, c, (a.float() @ b.float().T).half()


def warp_specialised():
    return own_descriptors(specialises=True)


@triton.jit
def attend(q, k, v, out, length):
    queries = q.load([0, 0])
    top, weight = tl.full([64], -float("inf"), tl.float32), tl.zeros([64], tl.float32)
    total = tl.zeros([64, 64], tl.float32)
    for first in range(0, length, 32):
        scores = tl.dot(queries, k.load([first, 0]).T) / 8
        higher = tl.maximum(top, tl.max(scores, 1))
        weights, fade = tl.exp(scores - higher[:, None]), tl.exp(top - higher)
        total = tl.dot(weights.to(tl.float16), v.load([first, 0]), total * fade[:, None])
        top, weight = higher, weight * fade + tl.sum(weights, 1)
    out.store([0, 0], total / weight[:, None])


def attention():
    q, k, v = small_integers(64, 64), small_integers(192, 64), small_integers(193, 64)[1:]
    out = torch.zeros(64, 64)
    boxes = ([64, 64], [32, 64], [32, 64], [64, 64])
    kernel = attend[(1,)](*map(TensorDescriptor.from_tensor, (q, k, v, out), boxes), 192)
    return kernel, out, (q.float() @ k.float().T / 8).softmax(1) @ v.float()


STAGES = gl.constexpr(2)


@gluon.jit
def load_stages(a, b, lhs, rhs, full, empty, steps):
    for step in range(steps):
        stage = step % STAGES
        mbarrier.wait(empty.index(stage), step // STAGES % 2 ^ 1)
        mbarrier.expect(full.index(stage), a.block_type.nbytes + b.block_type.nbytes)
        tma.async_load(a, [0, step * 32], full.index(stage), lhs.index(stage))
        tma.async_load(b, [step * 32, 0], full.index(stage), rhs.index(stage))


@gluon.jit
def multiply_stages(c, lhs, rhs, full, empty, steps):
    layout: gl.constexpr = gl.NVMMADistributedLayout([3, 0], [4, 1], [16, 64, 16])
    total = gl.zeros([64, 64], gl.float32, layout)
    for step in range(steps):
        stage = step % STAGES
        mbarrier.wait(full.index(stage), step // STAGES % 2)
        pending = hopper.warpgroup_mma(lhs.index(stage), rhs.index(stage), total, is_async=True)
        total = hopper.warpgroup_mma_wait(0, [pending])
        mbarrier.arrive(empty.index(stage))
    staged = gl.allocate_shared_memory(gl.float32, [64, 64], c.layout, total)
    hopper.fence_async_shared()
    tma.async_store(c, [0, 0], staged)
    tma.store_wait(0)


@gluon.jit
def by_ring(a, b, c, steps):
    lhs = gl.allocate_shared_memory(a.dtype, [STAGES, 64, 32], a.layout)
    rhs = gl.allocate_shared_memory(b.dtype, [STAGES, 32, 64], b.layout)
    full, empty = mbarrier.allocate_mbarrier(STAGES), mbarrier.allocate_mbarrier(STAGES)
    for stage in gl.static_range(STAGES):
        mbarrier.init(full.index(stage), 1)
        mbarrier.init(empty.index(stage), 1)
    gl.warp_specialize(
        [
            (multiply_stages, (c, lhs, rhs, full, empty, steps)),
            (load_stages, (a, b, lhs, rhs, full, empty, steps)),
        ],
        [1],
        [24],
    )


def ring():
    a, b, c = small_integers(64, 192), small_integers(192, 64), torch.zeros(64, 64)
    maps = [
        GluonDescriptor.from_tensor(tensor, box, gl.NVMMASharedLayout.get_default_for(box, dtype))
        for tensor, box, dtype in [
            (a, [64, 32], gl.float16),
            (b, [32, 64], gl.float16),
            (c, [64, 64], gl.float32),
        ]
    ]
    return by_ring[(1,)](*maps, 6, maxnreg=128), c, a.float() @ b.float()
