"""Scalar arithmetic as MLIR text. Each operation appends one op to a `linalg.generic`'s body."""

from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
import torch

from .._arrays import DTYPES

DType: TypeAlias = Any
Number: TypeAlias = bool | int | float
Operand: TypeAlias = "Scalar | Number"

TYPES: dict[DType, str] = {
    torch.bool: "i1",
    torch.uint8: "i8",
    torch.int8: "i8",
    torch.int16: "i16",
    torch.int32: "i32",
    torch.int64: "i64",
    torch.float8_e4m3fn: "f8E4M3FN",
    torch.float8_e5m2: "f8E5M2",
    torch.float8_e4m3fnuz: "f8E4M3FNUZ",
    torch.float8_e5m2fnuz: "f8E5M2FNUZ",
    torch.float16: "f16",
    torch.bfloat16: "bf16",
    torch.float32: "f32",
    torch.float64: "f64",
}


class Unsupported(Exception):
    """An op, or this use of it, is left to PyTorch. The text says why."""


def working_type(dtype: DType) -> DType:
    """PyTorch computes narrow floats in f32, and rounds each op's result."""
    return torch.float32 if dtype.is_floating_point and dtype.itemsize < 4 else dtype


def constant_op(number: Number, dtype: DType) -> str:
    """In bits, which is MLIR's only way to write an infinity or a NaN."""
    if dtype.is_floating_point:
        with np.errstate(over="ignore"):
            bits = int.from_bytes(
                np.array(float(number)).astype(DTYPES[TYPES[dtype]]).tobytes(), "little"
            )
    else:
        bits = int(bool(number)) if dtype == torch.bool else int(number) % 256**dtype.itemsize
    return f"arith.constant {bits:#x} : {TYPES[dtype]}"


class Ops:
    """The ops of one body."""

    def __init__(self) -> None:
        self.lines: list[str] = []

    def add(self, text: str, dtype: DType) -> "Scalar":
        name = f"%s{len(self.lines)}"
        self.lines.append(f"{name} = {text}")
        return Scalar(self, name, dtype)

    def constant(self, number: Number, dtype: DType) -> "Scalar":
        return self.add(constant_op(number, dtype), dtype)


@dataclass(frozen=True, eq=False)
class Scalar:
    ops: Ops
    name: str
    dtype: DType

    @property
    def is_float(self) -> bool:
        return bool(self.dtype.is_floating_point)

    @property
    def is_unsigned(self) -> bool:
        return self.dtype in (torch.bool, torch.uint8)

    def like(self, other: Operand) -> "Scalar":
        """In this one's type."""
        if isinstance(other, Scalar):
            return other.to(self.dtype)
        return self.ops.constant(other, self.dtype)

    def to(self, dtype: DType) -> "Scalar":
        source, target = TYPES[self.dtype], TYPES[dtype]
        if source == target:
            return Scalar(self.ops, self.name, dtype)
        if dtype == torch.bool:
            return self.widened().compare("ne", 0)
        widens = self.dtype == torch.bool or dtype.itemsize > self.dtype.itemsize
        if self.is_float and dtype.is_floating_point:
            if dtype.itemsize == self.dtype.itemsize:
                return self.widened().to(dtype)
            op = "extf" if widens else "truncf"
        elif self.is_float:
            if dtype.itemsize < 4:  # PyTorch wraps what a narrow integer cannot hold.
                return self.to(torch.int32).to(dtype)
            op = "fptosi"
        elif dtype.is_floating_point:
            op = "uitofp" if self.is_unsigned else "sitofp"
        else:
            op = ("extui" if self.is_unsigned else "extsi") if widens else "trunci"
        return self.ops.add(f"arith.{op} {self.name} : {source} to {target}", dtype)

    def widened(self) -> "Scalar":
        return self.to(working_type(self.dtype))

    def apply(self, op: str, *others: Operand) -> "Scalar":
        """An op whose operands and result have one type, such as `math.exp`."""
        names = ", ".join([self.name, *(self.like(each).name for each in others)])
        return self.ops.add(f"{op} {names} : {TYPES[self.dtype]}", self.dtype)

    def arith(self, on_floats: str, on_signed: str, on_unsigned: str, other: Operand) -> "Scalar":
        op = on_floats if self.is_float else on_unsigned if self.is_unsigned else on_signed
        return self.apply(f"arith.{op}", other)

    def compare(self, relation: str, other: Operand) -> "Scalar":
        """`relation` is eq, ne, lt, le, gt or ge. Only `ne` holds of a NaN."""
        if self.is_float:
            op = f"cmpf {'u' if relation == 'ne' else 'o'}{relation}"
        else:
            sign = "" if relation in ("eq", "ne") else "u" if self.is_unsigned else "s"
            op = f"cmpi {sign}{relation}"
        text = f"arith.{op}, {self.name}, {self.like(other).name} : {TYPES[self.dtype]}"
        return self.ops.add(text, torch.bool)

    def select(self, if_true: "Scalar", if_false: Operand) -> "Scalar":
        names = f"{self.name}, {if_true.name}, {if_true.like(if_false).name}"
        return self.ops.add(f"arith.select {names} : {TYPES[if_true.dtype]}", if_true.dtype)

    def maximum(self, other: Operand) -> "Scalar":
        return self.arith("maximumf", "maxsi", "maxui", other)

    def minimum(self, other: Operand) -> "Scalar":
        return self.arith("minimumf", "minsi", "minui", other)

    def __add__(self, other: Operand) -> "Scalar":
        return (
            self | other if self.dtype == torch.bool else self.arith("addf", "addi", "addi", other)
        )

    def __sub__(self, other: Operand) -> "Scalar":
        return self.arith("subf", "subi", "subi", other)

    def __mul__(self, other: Operand) -> "Scalar":
        return self.arith("mulf", "muli", "muli", other)

    def __truediv__(self, other: Operand) -> "Scalar":
        """Of integers, it rounds towards zero."""
        return self.arith("divf", "divsi", "divui", other)

    def __neg__(self) -> "Scalar":
        return self.apply("arith.negf") if self.is_float else self.like(0) - self

    def __and__(self, other: Operand) -> "Scalar":
        return self.apply("arith.andi", other)

    def __or__(self, other: Operand) -> "Scalar":
        return self.apply("arith.ori", other)

    def __xor__(self, other: Operand) -> "Scalar":
        return self.apply("arith.xori", other)

    def __invert__(self) -> "Scalar":
        return self ^ -1
