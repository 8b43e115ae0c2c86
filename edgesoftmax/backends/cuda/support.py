"""What the cuda backend takes, and the reason that a user sees for the rest."""

from __future__ import annotations

from ...core.descriptors import Operation, SoftmaxDescriptor
from ...core.dtypes import name_of
from ...core.geometry import element_count

TYPES = ("float32", "float16", "bfloat16", "int8", "uint8")
MAX_ROW_LENGTH = 2**31 - 1


def why_unsupported(operation: Operation) -> str | None:
    descriptor = operation.descriptor
    if not isinstance(descriptor, SoftmaxDescriptor):
        return f"it runs softmax and log-softmax, and has no kernel for {type(descriptor).__name__}"
    if descriptor.mode != "accurate":
        return f'it has no mode="{descriptor.mode}"'
    (source,), (result,) = operation.inputs, operation.outputs
    source_type, result_type = name_of(source.dtype), name_of(result.dtype)
    if source_type not in TYPES:
        return f"it takes {', '.join(TYPES)}, not {source_type}"
    if result_type not in (source_type, "float32"):
        return f"it gives the input's type or float32, not {result_type} from {source_type}"
    if source.channel_axis is not None or result.channel_axis is not None:
        return "it takes one scale for a tensor, not one for each channel"
    if element_count(tuple(source.shape[axis] for axis in descriptor.axes)) > MAX_ROW_LENGTH:
        return f"its rows hold at most {MAX_ROW_LENGTH} elements"
    return None
