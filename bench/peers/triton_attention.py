"""Compiles the flash attention of triton_attention_kernels.py ahead of time, as a bundle."""

from dataclasses import dataclass
from itertools import product
from math import ceil
from pathlib import Path

from bench.attention_shapes import Shape
from bench.peers.bundle import launch_entry, write_bundle
from bench.peers.program import NULL, RESULT, Argument
from bench.peers.triton_peer import compile_kernel
from bench.problem import Chip


@dataclass(frozen=True)
class Setting:
    tile_m: int
    tile_k: int
    waves: int
    stages: int
    instruction: int = 32
    waves_per_simd: int = 0
    pack: int = 1
    split: int = 1

    def __str__(self) -> str:
        return "-".join(map(str, vars(self).values()))


def _above(number: float) -> int:
    """The least power of two that is no less."""
    return 1 << (ceil(number) - 1).bit_length()


def settings(shape: Shape, chip: Chip) -> list[Setting]:
    """Twelve, around those that AITER's and vLLM's Triton kernels take."""
    queries, keys = map(max, zip(*shape.lengths, strict=True))
    group = shape.heads // shape.kv_heads
    narrower = _above((shape.size + shape.value_size) / 256)
    if queries > 16:
        rows = 16 if chip.wave_size == 32 or narrower > 2 else 32
        return [
            Setting(rows * waves, max(tile_k // narrower, 16), waves, stages, rows, 2)
            for waves, tile_k, stages in product([4, 8], [32, 64, 128], [1, 2])
        ]
    tile_m = min(max(_above(queries * group), 16), 64)
    tiles = len(shape.lengths) * shape.kv_heads * ceil(queries * group / tile_m)
    return [
        Setting(tile_m, max(tile_k // narrower, 16), waves, 2, 16, 0, group, split)
        for (waves, tile_k), rounds in product([(1, 32), (2, 64), (4, 64), (4, 128)], [1, 2, 4])
        for split in [min(_above(rounds * chip.units / tiles), _above(keys / tile_k / 2), 128)]
    ]


def tensors_of(shape: Shape) -> list[tuple[str, str, list[int]]]:
    """The bundle's arguments, each with its name, type and shape."""
    queries, keys, ends = shape.starts(0)[-1], shape.starts(1)[-1], len(shape.lengths) + 1
    return [
        ("q", shape.type, [queries, shape.heads, shape.size]),
        ("k", shape.cache, [keys, shape.kv_heads, shape.size]),
        ("v", shape.cache, [keys, shape.kv_heads, shape.value_size]),
        ("sinks", "f32", [shape.heads]),
        ("query_starts", "i32", [ends]),
        ("key_starts", "i32", [ends]),
    ]


def _constants(shape: Shape, setting: Setting) -> dict[str, object]:
    queries, keys = map(max, zip(*shape.lengths, strict=True))
    main = 1 << shape.size.bit_length() - 1
    return {
        "HEADS": shape.heads,
        "KV_HEADS": shape.kv_heads,
        "QUERIES": queries,
        "KEYS": keys,
        "SIZE": shape.size,
        "MAIN": main,
        "REST": max(_above(shape.size - main), 16) if shape.size > main else 0,
        "COLUMNS": shape.value_size,
        "TILE_M": setting.tile_m,
        "TILE_N": _above(shape.value_size),
        "TILE_K": setting.tile_k,
        "PACK": setting.pack,
        "SPLIT": setting.split,
        "SCALE": shape.size**-0.5,
        "SOFTCAP": shape.softcap,
        "CAUSAL": shape.causal,
        "WINDOW": shape.window,
        "SINKS": shape.sinks,
        "RAGGED": shape.is_ragged,
    }


def save_attention(shape: Shape, chip: Chip, setting: Setting, folder: Path) -> None:
    """Raises CompileError."""
    from bench.peers import triton_attention_kernels as kernels

    tensors, constants = tensors_of(shape), _constants(shape, setting)
    rows, split = shape.starts(0)[-1] * shape.heads, setting.split
    result, parts = (RESULT, shape.type), (Argument("scratch", 0), "f32")
    lse = (Argument("scratch", 1) if split > 1 else NULL, "f32")
    pointers = {name: (Argument("argument", i), kind) for i, (name, kind, _) in enumerate(tensors)}
    pointers |= {"out": parts if split > 1 else result, "lse": lse}
    options = {
        "num_warps": setting.waves,
        "num_stages": setting.stages,
        "matrix_instr_nonkdim": setting.instruction,
        "waves_per_eu": setting.waves_per_simd,
    }
    tiles = ceil(max(queries for queries, _ in shape.lengths) * setting.pack / setting.tile_m)
    programs = len(shape.lengths) * shape.heads // setting.pack * tiles * split
    dispatches = [compile_kernel(kernels.attend, pointers, constants, options, programs, chip)]
    scratch = []
    if split > 1:
        pointers = {"parts": parts, "lse": lse, "out": result}
        constants = {name: constants[name] for name in ("COLUMNS", "TILE_N", "SPLIT")}
        options = {"num_warps": 4 if split >= 16 else 1}
        dispatches.append(compile_kernel(kernels.merge, pointers, constants, options, rows, chip))
        scratch = [4 * rows * split * shape.value_size, 4 * rows * split]

    def described(name: str, kind: str, extents: list[int]) -> dict[str, object]:
        return {"name": name, "type": kind, "shape": extents, "alignment": 16}

    variant = {
        "guard": 1,
        "scratch": [{"name": f"s{i}", "bytes": n, "zeroed": False} for i, n in enumerate(scratch)],
        "launches": [launch_entry(each, module) for module, each in enumerate(dispatches)],
    }
    entries = {
        "name": "attention",
        "target": chip.architecture,
        "chip": chip.name,
        "compiler": "triton",
        "arguments": [described(*each) for each in tensors],
        "results": [described("out", shape.type, [*tensors[0][2][:2], shape.value_size])],
        "variants": [variant],
    }
    write_bundle(entries, [each.code for each in dispatches], "", folder)
