"""Compiles a matmul with Triton, ahead of time."""

import os
import tempfile
from dataclasses import dataclass
from math import ceil
from typing import Any
from unittest import mock

from bench.peers.program import LHS, NULL, RESULT, RHS, Argument, CompileError, Dispatch, Program
from bench.problem import ELEMENT_BYTES, Chip, Matmul

TYPE_NAMES = {
    "i8": "i8",
    "i32": "i32",
    "f8E4M3FN": "fp8e4nv",
    "f8E4M3FNUZ": "fp8e4b8",
    "f8E5M2": "fp8e5",
    "f8E5M2FNUZ": "fp8e5b16",
    "f16": "fp16",
    "bf16": "bf16",
    "f32": "fp32",
    "f64": "fp64",
}


@dataclass(frozen=True)
class Config:
    tile_m: int
    tile_n: int
    tile_k: int
    waves: int = 4
    split: int = 1
    stages: int = 2
    instruction: int = 16
    kpack: int = 1
    waves_per_simd: int = 0
    group: int = 4

    def __str__(self) -> str:
        return (
            f"{self.tile_m}x{self.tile_n}x{self.tile_k}-w{self.waves}-split{self.split}"
            f"-stages{self.stages}-mma{self.instruction}-kpack{self.kpack}"
            f"-eu{self.waves_per_simd}-group{self.group}"
        )


def compile_kernel(
    function: Any,
    pointers: dict[str, tuple[Argument, str]],
    constants: dict[str, Any],
    options: dict[str, int],
    programs: int,
    chip: Chip,
) -> Dispatch:
    import triton
    from triton.backends.compiler import GPUTarget

    signature = {name: "*" + TYPE_NAMES[element] for name, (_, element) in pointers.items()}
    signature |= dict.fromkeys(constants, "constexpr")
    # What Triton's launcher finds for aligned tensors of under 2 GiB.
    hints = {
        (i,): [["tt.divisibility", 16], ["tt.pointer_range", 32]] for i in range(len(pointers))
    }
    source = triton.compiler.ASTSource(function, signature, constants, hints)
    target = GPUTarget("hip", chip.architecture, chip.wave_size)
    if chip.is_nvidia:
        target = GPUTarget("cuda", int(chip.architecture.removeprefix("sm_")), chip.wave_size)
        options = {name: options[name] for name in ("num_warps", "num_stages") if name in options}
    settings = {"TRITON_DISABLE_LINE_INFO": "1", "TRITON_DEFAULT_FP_FUSION": "1"}
    with (
        tempfile.TemporaryDirectory() as cache,
        mock.patch.dict(os.environ, settings, TRITON_CACHE_DIR=cache),
    ):
        try:
            kernel = triton.compile(source, target, options)
        except (triton.errors.TritonError, RuntimeError) as error:
            raise CompileError(str(error).strip().splitlines()[-1][:200]) from error
        code = kernel.asm["ptx"].encode() if chip.is_nvidia else kernel.asm["hsaco"]
    if kernel.metadata.shared > chip.lds_bytes:
        raise CompileError(f"needs {kernel.metadata.shared} bytes of LDS")
    # Triton appends pointers to its global and profiling scratch, which these kernels do not use.
    arguments = [argument for argument, _ in pointers.values()] + [NULL, NULL]
    block = (kernel.metadata.num_warps * chip.wave_size, 1, 1)
    return Dispatch(code, kernel.name, (programs, 1, 1), block, arguments, kernel.metadata.shared)


def product_constants(matmul: Matmul, config: Config, dies: int) -> dict[str, Any]:
    import triton.language as tl

    accumulator = {"f32": tl.float32, "f64": tl.float64, "i32": tl.int32}[matmul.accumulator_type]
    return {
        "BATCH": matmul.batch,
        "M": matmul.m,
        "N": matmul.n,
        "K": matmul.k,
        "A_IS_MK": matmul.lhs == "mk",
        "B_IS_NK": matmul.rhs == "nk",
        "ACCUMULATOR": accumulator,
        "TILE_M": config.tile_m,
        "TILE_N": config.tile_n,
        "TILE_K": config.tile_k,
        "SPLIT": config.split,
        "GROUP": config.group,
        "DIES": dies,
    }


def _product(matmul: Matmul, chip: Chip, config: Config, output: tuple[Argument, str]) -> Dispatch:
    from bench.peers import triton_kernels

    constants = product_constants(matmul, config, chip.dies)
    options = {
        "num_warps": config.waves,
        "num_stages": config.stages,
        "matrix_instr_nonkdim": config.instruction,
        "kpack": config.kpack,
        "waves_per_eu": config.waves_per_simd,
    }
    pointers = {"a": (LHS, matmul.input_type), "b": (RHS, matmul.input_type), "c": output}
    tiles = ceil(matmul.m / config.tile_m) * ceil(matmul.n / config.tile_n)
    programs = tiles * matmul.batch * config.split
    return compile_kernel(triton_kernels.matmul, pointers, constants, options, programs, chip)


def _sum(matmul: Matmul, chip: Chip, split: int, partial: tuple[Argument, str]) -> Dispatch:
    from bench.peers import triton_kernels

    size = matmul.batch * matmul.m * matmul.n
    rows = 1 << (split - 1).bit_length()
    # As wide as leaves a workgroup for each unit, with at most 32 values a lane.
    tile = 16
    while size // tile >= 2 * chip.units and 2 * tile * rows <= 32 * 4 * chip.wave_size:
        tile *= 2
    constants = {"SIZE": size, "SPLIT": split, "ROWS": rows, "TILE": tile}
    options = {"num_warps": max(1, min(4, tile * rows // (4 * chip.wave_size)))}
    pointers = {"partial": partial, "c": (RESULT, matmul.result_type)}
    return compile_kernel(
        triton_kernels.add_splits, pointers, constants, options, ceil(size / tile), chip
    )


def compile_matmul(matmul: Matmul, chip: Chip, config: Config) -> Program:
    if config.split == 1:
        return Program([_product(matmul, chip, config, (RESULT, matmul.result_type))])
    partial = (Argument("scratch"), matmul.accumulator_type)
    elements = config.split * matmul.batch * matmul.m * matmul.n
    return Program(
        [_product(matmul, chip, config, partial), _sum(matmul, chip, config.split, partial)],
        [elements * ELEMENT_BYTES[matmul.accumulator_type]],
    )
