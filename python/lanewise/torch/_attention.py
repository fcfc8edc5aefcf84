"""Lanewise's own attention op as linalg, so that it shares a function with its neighbours.

It is written as two products with a softmax between them, which the compiler joins into one launch.
The loops are the batch, the head, the query and the key.
"""

import math
from typing import Any

import torch

from . import _attention_ops  # noqa: F401  (it defines the op)
from ._linalg import Body, Value, size_of
from ._lowering import Call, lowers
from ._reductions import Rows
from ._scalars import Scalar

_WIDE = torch.float32


def _hidden_unless(is_seen: Scalar, score: Scalar) -> Scalar:
    return is_seen.select(score, -math.inf)


def _banded(body: Body, score: Scalar, window: Any) -> Scalar:
    """The last query lines up with the last key."""
    queries, keys = body.loops[2:]
    own, key = body.position(2) + body.size(size_of(keys - queries)), body.position(3)
    score = _hidden_unless(key.compare("le", own), score)
    if window is None:
        return score
    return _hidden_unless(key.compare("gt", own - body.size(window)), score)


def _softmax(call: Call, scores: Value, sinks: Value | None) -> tuple[Value, Value]:
    """The weights and each row's log-sum-exp. A row that sees no key has weights of zero."""
    function, rows = call.function, Rows(call.function, scores, 3)
    shape = scores.shape[:3]
    top = greatest = rows.extreme(is_largest=True)
    if sinks is not None:
        top = function.map(shape, lambda at: at.read(greatest).maximum(at.read(sinks, [1])))

    def power_of(body: Body, score: Scalar) -> Scalar:
        return (score.to(_WIDE) - body.read(top, range(3))).apply("math.exp")

    def unless_blind(body: Body, value: Scalar, otherwise: float) -> Scalar:
        is_blind = body.read(top, range(3)).compare("eq", -math.inf)
        return is_blind.select(value.like(otherwise), value)

    powers = function.map(scores.shape, lambda at: power_of(at, at.read(scores)))
    total = of_keys = rows.sum(_WIDE, lambda at: at.read(powers))
    if sinks is not None:
        total = function.map(shape, lambda at: at.read(of_keys) + power_of(at, at.read(sinks, [1])))

    def weight(body: Body) -> Scalar:
        return unless_blind(body, body.read(powers) / rows.of_row(body, total), 0)

    def log_sum(body: Body) -> Scalar:
        return unless_blind(body, body.read(top) + body.read(total).apply("math.log"), -math.inf)

    return function.map(scores.shape, weight), function.map(shape, log_sum)


@lowers(torch.ops.lanewise.attention.default)
def _attention(
    call: Call,
    q: Value,
    k: Value,
    v: Value,
    scale: float | None = None,
    causal: bool = False,
    window: Any = None,
    mask: Value | None = None,
    softcap: float | None = None,
    sinks: Value | None = None,
    *_: Any,
) -> tuple[Value, Value]:
    function, loops = call.function, (*q.shape[:3], k.shape[2])
    group = q.shape[1] // k.shape[1]
    kv_head = "d1" if group == 1 else f"d1 floordiv {group}"
    factor = 1 / math.sqrt(q.shape[3]) if scale is None else scale

    def add_product(body: Body, total: Scalar) -> Scalar:
        query, key = body.read(q, [0, 1, 2, 4]), body.read(k, [0, kv_head, 3, 4])
        return total + total.like(query) * total.like(key)

    products = function.reduce((*loops, q.shape[3]), [4], 0, _WIDE, add_product)

    def score_of(body: Body) -> Scalar:
        if softcap is None:
            score = body.read(products) * factor
        else:
            score = (body.read(products) * (factor / softcap)).apply("math.tanh") * softcap
        if mask is not None:
            given = body.read(mask)
            score = score + given if given.is_float else _hidden_unless(given, score)
        return _banded(body, score, window) if causal or window is not None else score

    weights, lse = _softmax(call, function.map(loops, score_of), sinks)

    def add_value(body: Body, total: Scalar) -> Scalar:
        weight, value = body.read(weights, [0, 1, 2, 4]), body.read(v, [0, kv_head, 4, 3])
        return total + weight * total.like(value)

    sums = function.reduce((*call.shape, k.shape[2]), [4], 0, _WIDE, add_value)
    return call.result(lambda body: body.read(sums)), lse
