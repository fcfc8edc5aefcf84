"""What Lanewise's ops have in common. Each ends with the parameters `target` and `device`."""

from collections.abc import Callable, Mapping
from typing import Any

import torch

from .._arrays import DTYPES, type_name
from .._core import InputError


def torch_type(name: str) -> Any:
    return getattr(torch, DTYPES[type_name(name)].name)


def is_ours(node: Any) -> bool:
    return getattr(node.target, "namespace", None) == "lanewise"


def arguments_of(node: Any) -> dict[str, Any]:
    """Of a graph's call of an op, by name and with the defaults."""
    parameters = node.target._schema.arguments
    defaults = {each.name: each.default_value for each in parameters}
    return {**defaults, **dict(zip(defaults, node.args, strict=False)), **node.kwargs}


def give_target(graph: Any, target: str, device: str) -> None:
    """Calls that name no target take the back end's."""
    for node in filter(is_ours, graph.nodes):
        given = arguments_of(node)
        if given["target"] is None:
            given |= {"target": target, "device": device}
            node.args, node.kwargs = tuple(given.values()), {}


def is_plain(operands: tuple[Any, ...], out: Any, stream: Any, options: Mapping[str, Any]) -> bool:
    """Whether an op can say all that a call of an array function does."""
    are_tensors = all(each is None or isinstance(each, torch.Tensor) for each in operands)
    return are_tensors and out is None and stream is None and not options


def untraced(function: Callable[..., Any]) -> Callable[..., Any]:
    """For a call that no op can make: it ends the graph, and runs as usual."""

    def call(*arguments: Any, **keywords: Any) -> Any:
        if torch.compiler.is_exporting():
            raise InputError("an exported call takes only tensors, and no out, stream or options")
        return function(*arguments, **keywords)

    disabled: Callable[..., Any] = torch.compiler.disable(call)
    return disabled


#: The name of a type, or None, worked out while tracing.
name_of = torch.compiler.assume_constant_result(
    lambda dtype: None if dtype is None else type_name(dtype)
)
