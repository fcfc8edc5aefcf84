# mypy: ignore-errors
"""A product by Triton's tensor descriptors, whose main loop is set beside ours."""

import triton
import triton.language as tl
from triton.backends.compiler import GPUTarget

from bench.peers.triton_peer import Config
from bench.problem import Matmul


@triton.jit
def product(a, b, c, K: tl.constexpr):
    row, column = tl.program_id(0) * a.block_shape[0], tl.program_id(1) * b.block_shape[0]
    total = tl.zeros(c.block_shape, tl.float32)
    for k in range(0, K, a.block_shape[1]):
        total = tl.dot(a.load([row, k]), b.load([column, k]).T, total)
    c.store([row, column], total.to(tl.bfloat16))


def ptx_of(matmul: Matmul, config: Config) -> bytes:
    """For bf16 throughout, with the rhs as N by K."""
    m, n, k = config.tile_m, config.tile_n, config.tile_k
    boxes = {"a": (m, k), "b": (n, k), "c": (m, n)}
    signature = {
        name: f"tensordesc<bf16[{rows},{columns}]>" for name, (rows, columns) in boxes.items()
    }
    source = triton.compiler.ASTSource(product, signature | {"K": "constexpr"}, {"K": matmul.k})
    options = {"num_warps": config.waves, "num_stages": config.stages}
    return triton.compile(source, GPUTarget("cuda", 90, 32), options).asm["ptx"].encode()
