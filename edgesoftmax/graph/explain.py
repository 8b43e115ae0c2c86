"""A placed network in words."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence

from ..backends.protocols import Device
from ..support.tables import printable
from .buffers import Buffers
from .layers import Convert, Scale
from .placement import Choice, Route, Value
from .planned import Planned
from .structure import Tensor


def explain(
    route: Route,
    buffers: Buffers,
    choices: Mapping[Tensor, Choice],
    kernels: Mapping[Value, str],
    skipped: Sequence[str],
) -> str:
    """`kernels` are those of the latest shapes, if the model has run."""
    lines = [f"skipped backend {line}" for line in skipped]
    lines += [f"input {printable(value.tensor.name)}: {value.tensor.type}" for value in route.inputs]
    for step in route.steps:
        head, *details = _describe(step, buffers, choices.get(step.tensor), kernels.get(step))
        lines += [head, *(f"    {detail}" for detail in details)]
    lines += [f"output {printable(name)}: {value.tensor.type}" for name, value in route.outputs.items()]
    return "\n".join(lines)


def where(step: Value, choices: Mapping[Tensor, Choice]) -> str:
    """The step's backend, or else the memory that it works in."""
    return choices[step.tensor].plan.backend if step.tensor in choices and not step.is_copy else _memory(step.device)


def _describe(step: Value, buffers: Buffers, choice: Choice | None, kernel: str | None) -> Iterator[str]:
    tensor = step.tensor
    if step.is_copy:
        yield f"copy {printable(tensor.name)} from {_memory(step.sources[0].device)} to {_memory(step.device)}"
        return
    types = ", ".join(str(each.tensor.type) for each in step.results)
    yield f"layer {printable(tensor.name)} = {_formula(tensor)}: {types}"
    if choice is not None:
        by_shape = kernel is None and choice.plan._operation.lead != tensor.sources[0].info
        note = ", chosen again for each shape" if by_shape else ""
        yield f"backend {choice.plan.backend}, kernel {kernel or choice.plan.kernel}{note}"
        yield from choice.declined
    elif not step.is_view:
        yield "on the host, in NumPy"
    if tensor.fused:
        yield f"fused with {', '.join(map(printable, tensor.fused))}"
    if step.is_view:
        yield "a view, at no cost"
    else:
        yield f"{'in place in' if step in buffers.in_place else 'into'} buffer {buffers.numbers[step]}"


def _formula(tensor: Tensor) -> str:
    layer = tensor.layer
    assert layer is not None
    kind, arguments = layer.kind, [printable(source.name) for source in tensor.sources]
    if isinstance(layer, Convert):
        kind = "quantize" if layer.quantization else "dequantize" if tensor.sources[0].type.quantization else "cast"
    elif isinstance(layer, Scale):
        arguments.append(f"{layer.factor:.9g}")
    elif isinstance(layer, Planned):
        arguments += layer.descriptor.summary
        arguments += [] if layer.fill is None else [f"fill={layer.fill.value:.9g}"]
    return f"{kind}({', '.join(arguments)})"


def _memory(device: Device | None) -> str:
    return "host" if device is None else device.name
