"""What `mode="tflite"` covers."""

from __future__ import annotations

from ...core.descriptors import Operation


def why_not_tflite(operation: Operation) -> str | None:
    return 'this build has no kernels for mode="tflite"'
