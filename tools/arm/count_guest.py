"""The emulated half of count.py: for each job, a mark, one call, a mark, five calls and a mark."""

from __future__ import annotations

import contextlib
import importlib
import json
import os
import sys
from collections.abc import Callable
from typing import Any

import numpy as np

MARK = 0x5EED5EED  # as in count_plugin.c


def prepare(runtime: str, op: str, model: str, values: str, scale: float | None) -> Callable[[], Any]:
    """The cheapest call that the runtime offers, on one thread."""
    arrays = list(np.load(values).values())
    x = arrays[0]
    if runtime == "edgesoftmax":
        import edgesoftmax as es

        if op == "linear":
            weights, bias = es.Weights(arrays[1]), arrays[2]
            return es.plan(es.linear, x, weights).bind(x, bias=bias, out=np.empty((len(x), len(bias)), x.dtype))
        operands = [es.QTensor(array, scale) if scale else array for array in arrays]
        return es.plan(getattr(es, op), *operands).bind(*operands, out=np.empty_like(x))
    if runtime == "onnxruntime":
        import onnxruntime

        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1
        session = onnxruntime.InferenceSession(model, options)
        return lambda: session.run(None, {"x": x})
    interpreter = importlib.import_module(f"{runtime}.interpreter").Interpreter(model, num_threads=1)
    interpreter.allocate_tensors()
    for place, array in enumerate(arrays[:1] if op == "linear" else arrays):
        interpreter.set_tensor(place, array)
    return interpreter.invoke


def main() -> None:
    calls = [prepare(sys.argv[1], **job) for job in json.loads(sys.argv[2])]
    for call in calls:
        for count in (2, 1, 5):  # the first two warm up
            for _ in range(count):
                call()
            with contextlib.suppress(OSError):
                os.close(MARK)


if __name__ == "__main__":
    main()
