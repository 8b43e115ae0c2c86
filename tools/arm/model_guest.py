"""The emulated half of model.py: for each input, a run to warm up, and then one run between two marks."""

from __future__ import annotations

import contextlib
import os
import sys

import numpy as np
import onnxruntime

import edgesoftmax as es

MARK = 0x5EED5EED  # as in count_plugin.c


def mark() -> None:
    with contextlib.suppress(OSError):
        os.close(MARK)


def main(model: str, *inputs: str) -> None:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    options.register_custom_ops_library(es.onnxruntime_path())
    session = onnxruntime.InferenceSession(model, options)
    for path in inputs:
        feeds = dict(np.load(path))
        session.run(None, feeds)
        mark()
        outputs = session.run(None, feeds)
        mark()
        np.save(f"{path}.output", outputs[0])


if __name__ == "__main__":
    main(*sys.argv[1:])
