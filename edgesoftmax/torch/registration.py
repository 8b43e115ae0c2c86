"""How a function becomes an operator. Before PyTorch 2.4 it stays a function, which runs eagerly with autograd."""

from __future__ import annotations

from collections.abc import Callable
from types import SimpleNamespace
from typing import Any

import torch

HAS_OPERATORS = hasattr(torch.library, "register_autograd")

_library = torch.library.Library("edgesoftmax", "DEF") if HAS_OPERATORS else None
registered: Any = torch.ops.edgesoftmax if HAS_OPERATORS else SimpleNamespace()
"""Each function below is called through this, by its name."""


def composite(signature: str, *, waits: bool = False) -> Callable[[Any], Any]:
    """For a function that is made of other operators. One that `waits` for the GPU cannot join a CUDA graph."""
    return lambda function: _define(function, signature, waits, "CompositeImplicitAutograd")


def _like_first(first: Any, *others: Any) -> Any:
    return first.new_empty(first.shape)


def kernel(signature: str, result: Callable[..., Any] = _like_first, *, waits: bool = False) -> Callable[[Any], Any]:
    """For a function that reads its tensors' memory. `result` gives a compiler an empty tensor like its result."""

    def define(function: Any) -> Any:
        _define(function, signature, waits, "CPU", "CUDA")
        if HAS_OPERATORS:
            torch.library.register_fake(f"edgesoftmax::{function.__name__}", result, lib=_library)
        return function

    return define


def derivative_of(name: str, tensors: int) -> Callable[[Any], Any]:
    """The function takes the output's gradient and the kernel's arguments, and gives the gradient for the first."""

    def register(function: Any) -> Any:
        def save(ctx: Any, inputs: Any, output: Any) -> None:
            ctx.save_for_backward(*inputs[:tensors])
            ctx.others = inputs[tensors:]

        def backward(ctx: Any, dy: Any) -> tuple[Any, ...]:
            arguments = [*ctx.saved_tensors, *ctx.others]
            return function(dy, *arguments), *[None] * (len(arguments) - 1)

        if HAS_OPERATORS:
            torch.library.register_autograd(f"edgesoftmax::{name}", backward, setup_context=save, lib=_library)
        else:
            steps = {"forward": getattr(registered, name), "setup_context": save, "backward": backward}
            methods = {key: staticmethod(step) for key, step in steps.items()}
            differentiable: Any = type(name, (torch.autograd.Function,), methods)
            setattr(registered, name, differentiable.apply)
        return function

    return register


def _define(function: Any, signature: str, waits: bool, *dispatch_keys: str) -> Any:
    if _library is None:
        setattr(registered, function.__name__, function)
    else:
        tags = (torch.Tag.cudagraph_unsafe,) if waits and hasattr(torch.Tag, "cudagraph_unsafe") else ()
        _library.define(f"{function.__name__}({signature}) -> Tensor", tags=tags)
        for key in dispatch_keys:
            _library.impl(function.__name__, function, key)
    return function
