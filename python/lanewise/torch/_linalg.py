"""Writes one MLIR function on tensors, as text.

A size is a whole number, or a SymPy expression in the symbols that PyTorch gave to dynamic sizes.
Values are numbered in order, so that equal layers give equal text and share one compiled bundle.

    function = Function()
    x = function.argument((8, 64), torch.float16)
    function.finish([function.map(x.shape, lambda body: body.read(x).widened() * 2)])
"""

import functools
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

import torch

from ._scalars import TYPES, DType, Number, Ops, Scalar, Unsupported, constant_op

Size: TypeAlias = Any
Shape: TypeAlias = tuple[Size, ...]

# By the name of SymPy's class, or of PyTorch's.
_SIZE_OPS = {
    "Add": "addi",
    "Mul": "muli",
    "FloorDiv": "floordivsi",
    "CleanDiv": "floordivsi",
    "Mod": "remsi",
    "PythonMod": "remsi",
    "Min": "minsi",
    "Max": "maxsi",
}


def size_of(size: Any) -> Size:
    """Of an int, a SymInt or an expression."""
    expression = size.node.expr if isinstance(size, torch.SymInt) else size
    return int(expression) if getattr(expression, "is_Integer", False) else expression


def shape_of(sizes: Sequence[Any]) -> Shape:
    return tuple(map(size_of, sizes))


def _only(rank: int, dim: int, value: Size, otherwise: int) -> list[Size]:
    return [value if each == dim else otherwise for each in range(rank)]


@dataclass(frozen=True)
class Value:
    name: str
    shape: Shape
    dtype: DType

    @property
    def rank(self) -> int:
        return len(self.shape)

    @property
    def type(self) -> str:
        extents = (f"{each}x" if isinstance(each, int) else "?x" for each in self.shape)
        return f"tensor<{''.join(extents)}{TYPES[self.dtype]}>"


class Body(Ops):
    """The body of one `linalg.generic`, whose loops are d0, d1 and so on."""

    def __init__(self, function: "Function", loops: Shape) -> None:
        super().__init__()
        self.function, self.loops = function, loops
        self.inputs: list[tuple[Value, list[str]]] = []

    def read(self, value: Value, indices: Sequence[int | str] | None = None) -> Scalar:
        """An index is a loop's number or an affine expression. With none, it is broadcast."""
        if indices is None:
            indices = self.broadcast(value.shape, range(len(self.loops)))
        self.inputs.append((value, [f"d{x}" if isinstance(x, int) else x for x in indices]))
        return Scalar(self, f"%in{len(self.inputs) - 1}", value.dtype)

    def broadcast(self, shape: Shape, loops: Sequence[int]) -> list[int | str]:
        """The indices that stretch a shape over the last of these loops."""
        last = loops[len(loops) - len(shape) :]
        pairs = zip(shape, last, strict=True)
        return ["0" if size == 1 and self.loops[loop] != 1 else loop for size, loop in pairs]

    def position(self, loop: int) -> Scalar:
        return self._integer(self.add(f"linalg.index {loop} : index", None).name)

    def size(self, size: Size) -> Scalar:
        size = size_of(size)
        if isinstance(size, int):
            return self.constant(size, torch.int64)
        return self._integer(self.function.index(size))

    def look_up(self, value: Value, indices: Sequence[Scalar]) -> Scalar:
        casts = (f"arith.index_cast {x.name} : {TYPES[x.dtype]} to index" for x in indices)
        names = ", ".join(self.add(cast, None).name for cast in casts)
        return self.add(f"tensor.extract {value.name}[{names}] : {value.type}", value.dtype)

    def look_up_along(self, value: Value, dim: int, index: Scalar) -> Scalar:
        """The other indices are the first loops' own."""
        at = [index if each == dim else self.position(each) for each in range(value.rank)]
        return self.look_up(value, at)

    def _integer(self, index: str) -> Scalar:
        return self.add(f"arith.index_cast {index} : index to i64", torch.int64)


class Function:
    def __init__(self) -> None:
        self._arguments: list[Value] = []
        self._lines: list[str] = []
        self._indices: dict[Size, str] = {}
        self._symbols: list[Size] = []

    def argument(self, shape: Shape, dtype: DType) -> Value:
        self._arguments.append(Value(f"%arg{len(self._arguments)}", shape, dtype))
        return self._arguments[-1]

    def unbound_symbols(self) -> list[Size]:
        """Those that were used, and are no argument's extent. Each needs one before `finish`."""
        extents = {size for argument in self._arguments for size in argument.shape}
        return [symbol for symbol in self._symbols if symbol not in extents]

    def index(self, size: Size) -> str:
        """A size as a value of type `index`."""
        size = size_of(size)
        if size not in self._indices:
            self._indices[size] = self._compute_index(size)
        return self._indices[size]

    def map(self, shape: Shape, compute: Callable[[Body], Scalar]) -> Value:
        body = Body(self, shape)
        element = compute(body)
        return self._generic(body, element, self.empty(shape, element.dtype), ())

    def reduce(
        self,
        loops: Shape,
        reduced: Collection[int],
        start: Number,
        dtype: DType,
        update: Callable[[Body, Scalar], Scalar],
    ) -> Value:
        """A tensor over the loops that are not `reduced`. `update` is given the total so far."""
        loops = shape_of(loops)
        shape = tuple(size for loop, size in enumerate(loops) if loop not in reduced)
        empty, body = self.empty(shape, dtype), Body(self, loops)
        first = f"{self._constant(start, dtype)} : {TYPES[dtype]}"
        text = f"linalg.fill ins({first}) outs({empty.name} : {empty.type}) -> "
        total = update(body, Scalar(body, "%total", dtype))
        for loop in reduced:
            # A loop takes its extent from an operand that it alone indexes.
            if all(f"d{loop}" not in indices for _, indices in body.inputs):
                body.read(self.empty((loops[loop],), dtype), [loop])
        return self._generic(body, total, self._tensor(text, shape, dtype), reduced)

    def empty(self, shape: Shape, dtype: DType) -> Value:
        sizes = ", ".join(self.index(size) for size in shape if not isinstance(size, int))
        return self._tensor(f"tensor.empty({sizes}) : ", shape, dtype)

    def permute(self, x: Value, order: Sequence[int]) -> Value:
        back = [list(order).index(dim) for dim in range(x.rank)]
        return self.map(tuple(x.shape[dim] for dim in order), lambda body: body.read(x, back))

    def reshape(self, x: Value, shape: Shape) -> Value:
        if (shape := shape_of(shape)) == x.shape:
            return x
        if [size for size in shape if size != 1] == [size for size in x.shape if size != 1]:
            loops = (loop for loop, size in enumerate(shape) if size != 1)
            indices = ["0" if size == 1 else f"d{next(loops)}" for size in x.shape]
            return self.map(shape, lambda body: body.read(x, indices))
        kind = f"tensor<{len(shape)}xindex>"
        sizes = self._add(f"tensor.from_elements {', '.join(map(self.index, shape))} : {kind}")
        text = f"tensor.reshape {x.name}({sizes}) : ({x.type}, {kind}) -> "
        return self._tensor(text, shape, x.dtype)

    def slice(self, x: Value, dim: int, start: Size, length: Size, step: int = 1) -> Value:
        shape = (*x.shape[:dim], length, *x.shape[dim + 1 :])
        if shape == x.shape:
            return x
        window = self._window(shape, _only(x.rank, dim, start, 0), _only(x.rank, dim, step, 1))
        return self._tensor(f"tensor.extract_slice {x.name}{window} : {x.type} to ", shape, x.dtype)

    def insert(self, x: Value, part: Value, dim: int, start: Size, step: int = 1) -> Value:
        return self.insert_at(x, part, _only(x.rank, dim, start, 0), _only(x.rank, dim, step, 1))

    def insert_at(
        self, x: Value, part: Value, starts: Sequence[Size], steps: Sequence[int]
    ) -> Value:
        window = self._window(part.shape, starts, steps)
        text = f"tensor.insert_slice {part.name} into {x.name}{window} : {part.type} into "
        return self._tensor(text, x.shape, x.dtype)

    def pad(self, x: Value, low: Sequence[Size], high: Sequence[Size], fill: Number) -> Value:
        shape = shape_of([sum(parts) for parts in zip(low, x.shape, high, strict=True)])
        if shape == x.shape:
            return x
        indices = ", ".join(f"%i{dim}: index" for dim in range(x.rank))
        element = f"{self._constant(fill, x.dtype)} : {TYPES[x.dtype]}"
        text = (
            f"tensor.pad {x.name} low{self._list(low)} high{self._list(high)} "
            f"{{ ^bb0({indices}): tensor.yield {element} }} : {x.type} to "
        )
        return self._tensor(text, shape, x.dtype)

    def concatenate(self, parts: Sequence[Value], dim: int, shape: Shape) -> Value:
        names, types = ", ".join(x.name for x in parts), ", ".join(x.type for x in parts)
        text = f"tensor.concat dim({dim}) {names} : ({types}) -> "
        return self._tensor(text, shape, parts[0].dtype)

    def finish(self, results: Sequence[Value]) -> str:
        def declared(value: Value) -> str:
            return value.type + (" {lanewise.unsigned}" if value.dtype == torch.uint8 else "")

        reads = []
        for number, symbol in enumerate(self._symbols):
            source = next(each for each in self._arguments if symbol in each.shape)
            reads += [
                f"%dim{number} = arith.constant {source.shape.index(symbol)} : index",
                f"%size{number} = tensor.dim {source.name}, %dim{number} : {source.type}",
            ]
        arguments = ", ".join(f"{each.name}: {declared(each)}" for each in self._arguments)
        names, types = ", ".join(x.name for x in results), ", ".join(x.type for x in results)
        lines = "\n  ".join([*reads, *self._lines, f"return {names} : {types}"])
        signature = f"({arguments}) -> ({', '.join(map(declared, results))})"
        return f"func.func @graph{signature} {{\n  {lines}\n}}\n"

    def _add(self, text: str) -> str:
        name = f"%v{len(self._lines)}"
        self._lines.append(f"{name} = {text}")
        return name

    def _tensor(self, text: str, shape: Shape, dtype: DType) -> Value:
        """`text` is the op up to its result's type."""
        return Value(self._add(text + Value("", shape, dtype).type), shape, dtype)

    def _constant(self, number: Number, dtype: DType) -> str:
        return self._add(constant_op(number, dtype))

    def _compute_index(self, size: Size) -> str:
        if isinstance(size, int):
            return self._add(f"arith.constant {size} : index")
        if size.is_Symbol:
            self._symbols.append(size)
            return f"%size{len(self._symbols) - 1}"
        kind, operands = type(size).__name__, size.args
        if kind == "Pow" and size.exp.is_Integer and size.exp > 0:
            kind, operands = "Mul", [size.base] * int(size.exp)
        if kind not in _SIZE_OPS:
            raise Unsupported(f"it has the size {size}")
        op = _SIZE_OPS[kind]
        names = [self.index(each) for each in operands]
        return functools.reduce(lambda a, b: self._add(f"arith.{op} {a}, {b} : index"), names)

    def _list(self, sizes: Sequence[Size]) -> str:
        words = (str(x) if isinstance(x, int) else self.index(x) for x in shape_of(sizes))
        return f"[{', '.join(words)}]"

    def _window(self, shape: Shape, starts: Sequence[Size], steps: Sequence[int]) -> str:
        if not all(isinstance(step, int) for step in steps):
            raise Unsupported("its step is dynamic")
        return " ".join(map(self._list, (starts, shape, steps)))

    def _generic(self, body: Body, element: Scalar, out: Value, reduced: Collection[int]) -> Value:
        loops = [f"d{loop}" for loop in range(len(body.loops))]
        kept = [name for loop, name in enumerate(loops) if loop not in reduced]
        maps = [
            f"affine_map<({', '.join(loops)}) -> ({', '.join(indices)})>"
            for indices in [*(indices for _, indices in body.inputs), kept]
        ]
        kinds = ['"parallel"' if name in kept else '"reduction"' for name in loops]
        inputs = [value for value, _ in body.inputs]
        names, types = ", ".join(x.name for x in inputs), ", ".join(x.type for x in inputs)
        elements = [f"%in{i}: {TYPES[x.dtype]}" for i, x in enumerate(inputs)]
        lines = [
            f"linalg.generic {{indexing_maps = [{', '.join(maps)}],",
            f"iterator_types = [{', '.join(kinds)}]}}",
            f"ins({names} : {types}) " * bool(inputs) + f"outs({out.name} : {out.type}) {{",
            f"^bb0({', '.join([*elements, f'%total: {TYPES[out.dtype]}'])}):",
            *body.lines,
            f"linalg.yield {element.name} : {TYPES[out.dtype]}\n  }} -> ",
        ]
        return self._tensor("\n    ".join(lines), out.shape, out.dtype)
