"""Write docs/support.md by asking each backend's own rules about every operation and type. It needs no GPU."""

from __future__ import annotations

import argparse
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

import edgesoftmax as es
from edgesoftmax.backends import Operation, get_backend, register_backend
from edgesoftmax.backends.cuda.support import CudaSupport
from edgesoftmax.backends.protocols import why_declined
from edgesoftmax.core.dtypes import QUANTIZED_NAMES, STORAGE_NAMES, as_dtype

PAGE = Path(__file__).resolve().parents[1] / "docs" / "support.md"

INTRODUCTION = """\
# What runs where

Each cell lists the input types that a backend takes. "All" is {types}.
A backend that declines an operation raises `BackendError` with its reason; no other stands in for it.

`make support-table` writes this page from the backends' own rules, so edit those and not this page.

"""

INDEX, OFFSETS = np.array([0, 1, 0]), np.array([0, 1, 3])
ROW, WEIGHTS = np.zeros(3, np.float32), es.Weights(np.eye(3))


def per_channel(x: Any) -> es.QTensor:
    return es.QTensor(x.data if isinstance(x, es.QTensor) else x, [0.1, 0.2], channel_axis=0)


def as_sparse(x: Any) -> Any:
    return es.CsrTensor(OFFSETS, np.array([0, 0, 1]), x if isinstance(x, es.QTensor) else x[0], (2, 3))


# Each takes a 2 x 3 tensor of one type, and `backend=`.
OPERATIONS: dict[str, Callable[..., Any]] = {
    "`softmax`": es.softmax,
    "`log_softmax`": es.log_softmax,
    "`log_softmax`, on another axis": lambda x, **on: es.log_softmax(x, 0, **on),
    "`log_softmax`, on several axes": lambda x, **on: es.log_softmax(x, None, **on),
    "`log_softmax`, with a scale for each channel": lambda x, **on: es.log_softmax(per_channel(x), **on),
    **{
        f"`log_softmax`, giving {name}": lambda x, name=name, **on: es.log_softmax(x, dtype=name, **on)
        for name in STORAGE_NAMES
    },
    '`softmax`, `mode="tflite"`': lambda x, **on: es.softmax(x, mode="tflite", **on),
    '`log_softmax`, `mode="tflite"`': lambda x, **on: es.log_softmax(x, mode="tflite", **on),
    "`log_softmax`, with a bias": lambda x, **on: es.log_softmax(x, bias=ROW, **on),
    "`logsumexp`": es.logsumexp,
    "`top_k`": lambda x, **on: es.top_k(x, 1, **on),
    "`top_k`, with `dtype` or `index_dtype`": lambda x, **on: es.top_k(x, 1, dtype="uint8", index_dtype="uint8", **on),
    "`sample`": es.sample,
    "`cross_entropy`": lambda x, **on: es.cross_entropy(x, INDEX[:2], **on),
    "`attention`": lambda x, **on: es.attention(x, x, x, **on),
    "`attention`, with `int8`": lambda x, **on: es.attention(x, x, x, int8=True, **on),
    "`linear`": lambda x, **on: es.linear(x, WEIGHTS, **on),
    "`linear`, with a bias and a residual": lambda x, **on: es.linear(x, WEIGHTS, ROW, residual=x, **on),
    "`layer_norm`": lambda x, **on: es.layer_norm(x, ROW, ROW, **on),
    "`rms_norm`": lambda x, **on: es.rms_norm(x, ROW, **on),
    "`softmax_grad`": lambda x, **on: es.softmax_grad(x, x, **on),
    "`log_softmax_grad`": lambda x, **on: es.log_softmax_grad(x, x, **on),
    "`scatter_softmax`": lambda x, **on: es.scatter_softmax(x, INDEX, **on),
    "`scatter_log_softmax`": lambda x, **on: es.scatter_log_softmax(x, INDEX, **on),
    "`scatter_logsumexp`": lambda x, **on: es.scatter_logsumexp(x, INDEX, **on),
    "`scatter_softmax_grad`": lambda x, **on: es.scatter_softmax_grad(x, x, INDEX, **on),
    "`scatter_log_softmax_grad`": lambda x, **on: es.scatter_log_softmax_grad(x, x, INDEX, **on),
    "`segment_softmax`": lambda x, **on: es.segment_softmax(x, OFFSETS, 1, **on),
    "`segment_log_softmax`": lambda x, **on: es.segment_log_softmax(x, OFFSETS, 1, **on),
    "`sparse_softmax`": lambda x, **on: es.sparse_softmax(as_sparse(x), **on),
    "`sparse_log_softmax`": lambda x, **on: es.sparse_log_softmax(as_sparse(x), **on),
}


class Asked(Exception):
    """Carries out the operation that a function put to the backend."""


class Recorder:
    """A backend that only tells what it was asked."""

    name, device = "recorder", None

    capabilities = get_backend("reference").capabilities

    def why_unsupported(self, operation: Operation) -> None:
        raise Asked(operation)


def operation_of(call: Callable[..., Any], dtype: str) -> Operation | None:
    """What `call` asks of a backend, or None if the function itself refuses the type."""
    data = np.zeros((2, 3), as_dtype(dtype))
    try:
        call(es.QTensor(data, 0.1) if dtype in QUANTIZED_NAMES else data, backend=Recorder.name)
    except Asked as asked:
        return asked.args[0]
    except es.ArgumentError:
        return None
    raise AssertionError("the call asked no backend")


def cell(rule: Callable[[Operation], str | None], operations: dict[str, Operation | None]) -> str:
    taken = [dtype for dtype, operation in operations.items() if operation and rule(operation) is None]
    return "all" if len(taken) == len(STORAGE_NAMES) else ", ".join(taken) or "none"


def render() -> str:
    register_backend(Recorder.name, Recorder)
    backends = {"cpu": get_backend("cpu"), "reference": get_backend("reference"), "cuda": CudaSupport()}
    rules = {name: partial(why_declined, backend) for name, backend in backends.items()}
    rows = [["operation", *rules], ["---"] * (1 + len(rules))]
    for title, call in OPERATIONS.items():
        operations = {dtype: operation_of(call, dtype) for dtype in STORAGE_NAMES}
        rows.append([title, *(cell(rule, operations) for rule in rules.values())])
    return INTRODUCTION.format(types=", ".join(STORAGE_NAMES)) + "".join(f"| {' | '.join(row)} |\n" for row in rows)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("page", nargs="?", type=Path, default=PAGE)
    parser.parse_args().page.write_text(render(), encoding="utf-8")
