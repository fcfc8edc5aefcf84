"""Compiles with IREE, and reads the dispatches from the compiler's HAL program."""

import re
import tempfile
from importlib.metadata import version
from pathlib import Path

from bench.peers.program import (
    LHS,
    RESULT,
    RHS,
    Argument,
    CompileError,
    Dispatch,
    Program,
    run_compiler,
)
from bench.problem import Chip, Matmul

_DATA_TILING = [
    "--iree-dispatch-creation-data-tiling",
    "--iree-rocm-encoding-layout-resolver=data-tiling",
]
_HAND_WRITTEN = ["--iree-rocm-enable-tensor-ukernels", "--iree-codegen-enable-default-tuning-specs"]
_SPLIT_REDUCTION = "--iree-dispatch-creation-enable-split-reduction"
MODES = {
    "default": [],
    "split-reduction": [_SPLIT_REDUCTION],
    "hand-written": _HAND_WRITTEN,
    "direct-to-lds": ["--iree-llvmgpu-use-direct-load"],
    "data-tiled": _DATA_TILING + _HAND_WRITTEN,
}
# Without this, a border takes a fill and a copy of its own.
_FUSED_PADDING = "--iree-dispatch-creation-enable-fuse-padding-into-linalg-consumer-ops"
_CONVOLUTION_MODES = {
    "convolution": [_FUSED_PADDING],
    "convolution-split": [_FUSED_PADDING, _SPLIT_REDUCTION],
}


def source_of(matmul: Matmul) -> str:
    lhs, rhs, result = ("x".join([*map(str, shape), element]) for shape, element in matmul.tensors)
    element = matmul.accumulator_type
    total = f"tensor<{result.removesuffix(matmul.result_type)}{element}>"
    loops = ", ".join(matmul.subscripts[2] + "k")
    maps = ", ".join(f"affine_map<({loops}) -> ({', '.join(s)})>" for s in matmul.subscripts)
    ending = f"return %total : {total}"
    if matmul.result_type != element:
        ending = f"""%narrow = arith.truncf %total : {total} to tensor<{result}>
  return %narrow : tensor<{result}>"""
    return f"""func.func @matmul(%a: tensor<{lhs}>, %b: tensor<{rhs}>) -> tensor<{result}> {{
  %zero = arith.constant {"0" if element == "i32" else "0.0"} : {element}
  %empty = tensor.empty() : {total}
  %zeros = linalg.fill ins(%zero : {element}) outs(%empty : {total}) -> {total}
  %total = linalg.contract indexing_maps = [{maps}]
      ins(%a, %b : tensor<{lhs}>, tensor<{rhs}>) outs(%zeros : {total}) -> {total}
  {ending}
}}
"""


def edition() -> str:
    return f"iree-{version('iree-base-compiler')}"


def flags_for(chip: Chip, mode: str) -> list[str]:
    flags = [f"--iree-rocm-target={chip.name}", "--iree-opt-level=O3"]
    flags += (MODES | _CONVOLUTION_MODES)[mode]
    if _SPLIT_REDUCTION in flags and chip.wave_size == 32:
        flags.append("--iree-dispatch-creation-split-reduction-low-parallelism")
    return flags


def _matmul_flags(matmul: Matmul, chip: Chip, mode: str) -> list[str]:
    flags = flags_for(chip, mode)
    if matmul.input_type.startswith("f8"):
        flags.append("--iree-llvmgpu-enable-small-float-emulation")
    if matmul.input_type == "f64":
        flags.append("--iree-input-demote-f64-to-f32=false")
    return flags


def _command(source: str, flags: list[str], folder: Path) -> list[str]:
    import iree.compiler

    (folder / "matmul.mlir").write_text(source)
    # The program itself, without the start-up time of its Python wrapper.
    program = Path(iree.compiler.__path__[0], "_mlir_libs", "iree-compile")
    files = [str(folder / "matmul.mlir"), "-o", str(folder / "matmul.vmfb")]
    return [str(program), "--iree-hal-target-device=hip", *flags, *files]


def command_for(matmul: Matmul, chip: Chip, mode: str, folder: Path) -> list[str]:
    """Writes the source into `folder`, and gives the command that compiles it there."""
    return _command(source_of(matmul), _matmul_flags(matmul, chip, mode), folder)


def compile_matmul(matmul: Matmul, chip: Chip, mode: str = "default") -> Program:
    return compile_source(source_of(matmul), _matmul_flags(matmul, chip, mode))


def compile_source(source: str, flags: list[str], *, drops_fills: bool = False) -> Program:
    """Any function of two tensors that returns one. A fill of a buffer is not a kernel. With
    `drops_fills` it is left out, and the program can then be timed but gives no right answer."""
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        dumps = [
            f"--iree-hal-dump-executable-binaries-to={folder}",
            f"--dump-compilation-phases-to={folder}",
        ]
        run_compiler(_command(source, flags, folder) + dumps)
        (code,) = folder.glob("*.hsaco")
        (hal,) = folder.glob("*.hal.mlir")
        (targets,) = folder.glob("*.executable-targets.mlir")
        commands = hal.read_text()
        if drops_fills:
            commands = re.sub(r".*hal.command_buffer.fill_buffer.*", "", commands)
        return _read_program(commands, targets.read_text(), code.read_bytes())


def _numbers(text: str) -> list[int]:
    """MLIR names a constant after its value: %c256, %c-1_i32."""
    return [int(number) for number in re.findall(r"%c(-?\d+)", text)]


def _read_buffers(hal: str) -> tuple[list[Argument], list[int]]:
    """What fills each slot of the command buffer, and the sizes of the scratch buffers."""
    roles = dict(
        zip(re.findall(r"(%\w+) = hal.buffer_view.buffer<%arg", hal), [LHS, RHS], strict=True)
    )
    (result,) = re.findall(r"hal.buffer_view.create buffer\((%\w+) ", hal)
    roles[result] = RESULT
    (table,) = re.findall(
        r"hal.device.queue.execute.indirect.*?bindings\(\[(.*?)\]\) flags", hal, re.S
    )
    slots: list[Argument] = []
    scratch: list[int] = []
    for name, size in re.findall(r"\((%\w+) : !hal.buffer\)\[%c0\w*, %c(\d+)", table):
        slots.append(roles.get(name, Argument("scratch", len(scratch))))
        if name not in roles:
            scratch.append(int(size))
    return slots, scratch


def _read_program(hal: str, targets: str, code: bytes) -> Program:
    if unread := re.search(r"hal.command_buffer.(fill|copy|update)_buffer", hal):
        raise CompileError(f"its program needs {unread[0]}, which is not a kernel")
    slots, scratch = _read_buffers(hal)
    symbols = dict(re.findall(r"(%\w+) = hal.executable.lookup.function .*::@(\w+)\)", hal))
    dispatches = []
    for function, grid, constants, bindings in re.findall(
        r"hal.command_buffer.dispatch<.*?\[(%\w+)\] workgroups\((.*?)\)"
        r"(.*?) bindings\(\[(.*?)\]\) flags",
        hal,
        re.S,
    ):
        symbol = symbols[function]
        arguments = []
        for binding in bindings.strip().splitlines():
            slot, offset, _ = _numbers(binding)
            if offset != 0:
                raise CompileError("its program binds part of a buffer")
            arguments.append(slots[slot])
        arguments += [Argument("i32", value) for value in _numbers(constants)]
        (block,) = re.findall(
            rf"(?s)export public @{symbol} .*?workgroup_size = \[(.*?)\]", targets
        )
        lanes = [int(extent) for extent in re.findall(r"\d+", block)]
        dispatches.append(Dispatch(code, symbol, _numbers(grid), lanes, arguments))
    return Program(dispatches, scratch)
