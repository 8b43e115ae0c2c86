"""Runs one of the checker's models on LiteRT, with a delegate's library if one is named. It needs no edgesoftmax.

edgesoftmax check-delegate --command 'python run_litert.py {model} {input} {output} ./libvendor.so device=npu0'
"""

from __future__ import annotations

import sys

import numpy as np

try:
    from ai_edge_litert import interpreter as tflite
except ImportError:
    from tflite_runtime import interpreter as tflite

DECLINED = 77


def main(model: str, source: str, result: str, library: str | None = None, *options: str) -> int:
    delegates = [tflite.load_delegate(library, dict(pair.split("=", 1) for pair in options))] if library else []
    resolver = tflite.OpResolverType.BUILTIN_WITHOUT_DEFAULT_DELEGATES
    interpreter = tflite.Interpreter(model, experimental_delegates=delegates, experimental_op_resolver_type=resolver)
    interpreter.allocate_tensors()
    if library and not any(node["op_name"] == "DELEGATE" for node in interpreter._get_ops_details()):
        return DECLINED
    with open(source, "rb") as file:
        for x in interpreter.get_input_details():
            interpreter.set_tensor(x["index"], np.fromfile(file, x["dtype"], x["shape"].prod()).reshape(x["shape"]))
    interpreter.invoke()
    with open(result, "wb") as file:
        for y in interpreter.get_output_details():
            file.write(interpreter.get_tensor(y["index"]).tobytes())
    return 0


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
