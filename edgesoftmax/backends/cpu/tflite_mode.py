"""What `mode="tflite"` covers."""

from __future__ import annotations

from typing import Any

from ...core.dtypes import name_of
from ...descriptors.operation import Operation

# (log, input type, output type): the output's (1 / scale, zero point) in TFLite's reference kernel.
_KERNELS = {
    (False, "int8", "int8"): (256, -128),
    (False, "uint8", "uint8"): (256, 0),
    (False, "int8", "int16"): (65536, -32768),
    (False, "uint8", "int16"): (65536, -32768),
    (False, "int16", "int16"): (32768, 0),
    (True, "int8", "int8"): (16, 127),
    (True, "uint8", "uint8"): (16, 255),
}
_SCALE_TOLERANCE = 1e-3  # TFLite's


def why_not_tflite(operation: Operation) -> str | None:
    descriptor: Any = operation.descriptor
    if descriptor.mode != "tflite":
        return None
    log, name = descriptor.log, descriptor.name
    source, result = operation.inputs[0], operation.outputs[0]
    key = (log, name_of(source.dtype), name_of(result.dtype))
    if key not in _KERNELS:
        pairs = ", ".join(f"{given} to {made}" for is_log, given, made in _KERNELS if is_log == log)
        return f'mode="tflite" has {name} from {pairs}, but not from {key[1]} to {key[2]}; use mode="accurate"'
    if source.channel_axis is not None or not isinstance(result.scale, float):
        return 'mode="tflite" takes one scale for each tensor, not one per channel; use mode="accurate"'
    steps, zero_point = _KERNELS[key]
    if abs(result.scale * steps - 1) > _SCALE_TOLERANCE or result.zero_point != zero_point:
        return (
            f'mode="tflite" gives this {name} the scale 1/{steps} and the zero point {zero_point}; '
            'leave both to their defaults, or use mode="accurate"'
        )
    return None
