"""Operators of published Triton packages, each beside the same function in plain PyTorch.

An input is a shape, or a function that makes a tensor of the case's type. The packages are imported
only when a case runs, as flash-linear-attention asks Triton for its device at once.
"""

import pkgutil
from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch.nn import functional

F16, BF16, F32 = torch.float16, torch.bfloat16, torch.float32
EPSILON = 1e-6


@dataclass(frozen=True)
class Case:
    operator: str  # As `pkgutil.resolve_name` takes it.
    dtype: torch.dtype
    inputs: list
    reference: Callable
    call: Callable = lambda operator, *inputs: operator(*inputs)
    constant_inputs: int = 0  # So many, at the end, get no gradient.

    def __str__(self):
        module, name = self.operator.split(":")
        return f"{module.split('.')[0]}-{name.removesuffix('Function.apply').removeprefix('Liger')}"

    def run(self, *inputs):
        return self.call(pkgutil.resolve_name(self.operator), *inputs)


def followed_by(*options, **named):
    return lambda operator, *inputs: operator(*inputs, *options, **named)


def first_result(*options, **named):
    return lambda operator, *inputs: operator(*inputs, *options, **named)[0]


def drawn(change, *shape):
    return lambda dtype: change(torch.randn(shape)).to(dtype)


def labels(count, limit):
    return lambda _: torch.randint(limit, (count,))


def rms(x):
    return x * torch.rsqrt(x.square().mean(-1, keepdim=True) + EPSILON)


def layer_norm(x, weight, bias):
    return functional.layer_norm(x, weight.shape, weight, bias, EPSILON)


def rotate(x, cos, sin):
    """`cos` and `sin` are for half of the last axis."""
    low, high = x.chunk(2, -1)
    return torch.cat([low * cos - high * sin, high * cos + low * sin], -1)


def jensen_shannon(log_q, log_p):
    log_mean = ((log_p.exp() + log_q.exp()) / 2).log()
    return sum((log.exp() * (log - log_mean)).sum() for log in (log_p, log_q)) / 2 / len(log_p)


def sparsemax(x):
    ordered = x.sort(-1, descending=True).values
    thresholds = (ordered.cumsum(-1) - 1) / torch.arange(1, x.shape[-1] + 1)
    return (x - thresholds.amax(-1, keepdim=True)).clamp(min=0)


def softmax_attention(q, k, v, visible):
    """On [batch, heads, length, size]. `visible` takes how far each key lies before the query."""
    position = torch.arange(q.shape[-2])
    return functional.scaled_dot_product_attention(q, k, v, visible(position[:, None] - position))


def causal_attention(*qkv):
    by_head = [each.transpose(1, 2) for each in qkv]
    return softmax_attention(*by_head, lambda distance: distance >= 0).transpose(1, 2)


def linear_attention(q, k, v, log_decay=None, beta=None):
    """The recurrence itself, on [batch, length, heads, size]. With `beta` it is the delta rule."""
    state, outputs = q.new_zeros(len(q), *q.shape[2:], v.shape[-1]), []
    for t in range(q.shape[1]):
        value = v[:, t]
        if log_decay is not None:
            state = state * log_decay[:, t].exp().reshape(*state.shape[:2], -1, 1)
        if beta is not None:
            value = beta[:, t, :, None] * (value - (k[:, t, ..., None] * state).sum(-2))
        state = state + k[:, t, ..., None] * value[..., None, :]
        outputs.append((q[:, t, ..., None] * state).sum(-2) * q.shape[-1] ** -0.5)
    return torch.stack(outputs, 1)


def gated_sum(x, log_decay):
    total = log_decay.cumsum(1)
    return (x * (-total).exp()).cumsum(1) * total.exp()


def causal_convolution(x, weight, bias):
    padded = functional.pad(x.transpose(1, 2), (weight.shape[1] - 1, 0))
    summed = functional.conv1d(padded, weight[:, None], bias, groups=len(weight))
    return functional.silu(summed).transpose(1, 2)


def liger(name, *description, **options):
    return Case(f"liger_kernel.ops:Liger{name}Function.apply", *description, **options)


# No size is a power of two unless the operator needs that.
ROWS, WIDTH = (6, 200), (200,)
LOGS, CHANCES = (
    drawn(change, *ROWS) for change in (lambda x: x.log_softmax(-1), lambda x: x.softmax(-1))
)
HEADS = (1, 2, 40, 32)
TURNS = [drawn(lambda x: x[..., :16].repeat(1, 1, 2), 1, 40, 32)] * 2

LIGER = [
    liger("Softmax", F32, [ROWS], lambda x: x.softmax(-1)),
    liger("RMSNorm", BF16, [ROWS, WIDTH], lambda x, w: rms(x) * w, followed_by(EPSILON)),
    liger("LayerNorm", F16, [ROWS, WIDTH, WIDTH], layer_norm, followed_by(EPSILON)),
    liger(
        "FusedAddRMSNorm",
        F16,
        [ROWS, ROWS, WIDTH],
        lambda x, r, w: (rms(x + r) * w, x + r),
        followed_by(EPSILON),
    ),
    liger(
        "GroupNorm",
        F32,
        [(2, 6, 50), (6,), (6,)],
        lambda x, w, b: functional.group_norm(x, 3, w, b, EPSILON),
        followed_by(6, 3, EPSILON),
    ),
    liger(
        "PolyNorm",
        F32,
        [ROWS, (3,), ()],
        lambda x, w, b: w[0] * rms(x**3) + w[1] * rms(x**2) + w[2] * rms(x) + b,
    ),
    liger("SiLUMul", BF16, [ROWS, ROWS], lambda a, b: functional.silu(a) * b),
    liger("GELUMul", F16, [ROWS, ROWS], lambda a, b: functional.gelu(a, approximate="tanh") * b),
    liger("ReLUSquared", BF16, [ROWS], lambda x: x.relu().square()),
    liger("Sparsemax", F32, [ROWS], sparsemax, followed_by(-1)),
    liger(
        "Rope",
        F16,
        [HEADS, HEADS, *TURNS],
        lambda q, k, cos, sin: tuple(rotate(x, cos[..., :16], sin[..., :16]) for x in (q, k)),
        constant_inputs=2,
    ),
    liger(
        "CrossEntropy", F32, [ROWS, labels(6, 200)], functional.cross_entropy, first_result(None)
    ),
    liger(
        "KLDivLoss",
        F32,
        [LOGS, CHANCES],
        lambda log_q, p: functional.kl_div(log_q, p, reduction="batchmean"),
        constant_inputs=1,
    ),
    liger("JSD", F32, [LOGS, LOGS], jensen_shannon, constant_inputs=1),
    liger("TVDLoss", F32, [CHANCES] * 2, lambda p, q: (p - q).abs().sum() / 12, constant_inputs=1),
    liger("Embedding", F16, [(9, 100), labels(40, 9)], lambda table, indices: table[indices]),
    liger(
        "FusedNeighborhoodAttention",
        F32,
        [HEADS] * 3,
        lambda *qkv: softmax_attention(*qkv, lambda distance: distance.abs() <= 3),
    ),
]

TOKENS, SEQUENCE = (1, 80, 2, 32), (2, 80, 48)
KEYS = drawn(lambda x: functional.normalize(x, dim=-1), *TOKENS)


def decays(*shape):
    return drawn(lambda x: functional.logsigmoid(x) / 8, *shape)


def delta_rule(q, k, v, beta):
    return linear_attention(q, k, v, beta=beta)


DELTA = [TOKENS, KEYS, TOKENS, drawn(torch.sigmoid, 1, 80, 2)]
GATED = [TOKENS, TOKENS, TOKENS, decays(*TOKENS)]

FLA = [
    Case("fla.modules.norm.l2norm:l2norm", BF16, [ROWS], lambda x: rms(x) / 200**0.5),
    Case(
        "fla.modules.norm.layernorm:layer_norm",
        F32,
        [ROWS, WIDTH, WIDTH],
        layer_norm,
        followed_by(eps=EPSILON),
    ),
    Case(
        "fla.modules.norm.fused_norm_gate:rms_norm_gated",
        F16,
        [ROWS, ROWS, WIDTH],
        lambda x, gate, w: rms(x) * w * functional.silu(gate),
        followed_by(None),
    ),
    Case("fla.modules.activations:sigmoid", F16, [ROWS], torch.sigmoid),
    Case("fla.modules.activations:logsigmoid", F32, [ROWS], functional.logsigmoid),
    Case("fla.modules.activations:swiglu", BF16, [ROWS, ROWS], lambda a, b: functional.silu(a) * b),
    Case(
        "fla.modules.rotary:rotary_embedding",
        F16,
        [TOKENS, (80, 16), (80, 16)],
        lambda x, cos, sin: rotate(x, cos[:, None], sin[:, None]),
        constant_inputs=2,
    ),
    Case(
        "fla.modules.token_shift:token_shift",
        F32,
        [SEQUENCE],
        lambda x: functional.pad(x, (0, 0, 1, -1)) - x,
    ),
    Case(
        "fla.modules.causal_conv1d:causal_conv1d",
        F16,
        [SEQUENCE, (48, 4), (48,)],
        causal_convolution,
        first_result(activation="silu"),
    ),
    Case(
        "fla.ops.hgrn:fused_recurrent_hgrn",
        F32,
        [SEQUENCE, decays(*SEQUENCE)],
        gated_sum,
        first_result(),
    ),
    Case("fla.ops.hgrn:chunk_hgrn", F32, [SEQUENCE, decays(*SEQUENCE)], gated_sum, first_result()),
    Case("fla.ops.gla:fused_recurrent_gla", F32, GATED, linear_attention, first_result()),
    Case("fla.ops.gla:chunk_gla", F16, GATED, linear_attention, first_result()),
    Case(
        "fla.ops.simple_gla:chunk_simple_gla",
        F16,
        [TOKENS, TOKENS, TOKENS, decays(1, 80, 2)],
        linear_attention,
        first_result(),
    ),
    Case("fla.ops.delta_rule:fused_recurrent_delta_rule", F32, DELTA, delta_rule, first_result()),
    Case("fla.ops.delta_rule:chunk_delta_rule", BF16, DELTA, delta_rule, first_result()),
    Case("fla.ops.attn:parallel_attn", F16, [TOKENS] * 3, causal_attention),
]

CASES = LIGER + FLA
