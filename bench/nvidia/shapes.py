"""The rows of the shapes, as NVIDIA's hardware takes them."""

import re
from dataclasses import replace

from bench import attention_shapes
from bench.attention_shapes import Shape
from bench.problem import Row, rows


def nvidia_rows(pattern: str = "") -> list[Row]:
    """Those whose name or class matches. AMD's FNUZ formats give way to the standard ones."""
    return [
        replace(row, matmul=replace(row.matmul, input_type=element))
        for row in rows()
        if re.search(pattern, row.name) or re.search(pattern, row.kind)
        for element in [row.matmul.input_type.replace("E4M3FNUZ", "E4M3FN").removesuffix("FNUZ")]
    ]


def attention_rows(pattern: str = "") -> list[Shape]:
    return [
        shape
        for shape in attention_shapes.shapes()
        if re.search(pattern, shape.name) or re.search(pattern, shape.kind)
    ]


def shorthand_of(shape: Shape) -> str:
    """Sequences of several lengths are paged."""
    if not shape.is_ragged:
        queries, keys = shape.lengths[0]
        return f"attention:{shape.fields},queries={queries},keys={keys}"
    pages = [-(-keys // attention_shapes.PAGE_SIZE) for _, keys in shape.lengths]
    tables = f"pages={sum(pages)},table_width={max(pages)}"
    return f"paged_attention:{shape.fields},queries={shape.starts(0)[-1]},{tables}"


def suits_sdpa(shape: Shape) -> bool:
    """Whether PyTorch's `scaled_dot_product_attention` computes it with no tensor for a mask."""
    queries, keys = shape.lengths[0]
    has_extras = shape.window or shape.softcap or shape.sinks or shape.cache != shape.type
    return not (shape.is_ragged or has_extras or (shape.causal and queries not in (1, keys)))
