"""Runs one of the checker's models on TFLite Micro's interpreter (pip install tflite-micro).

edgesoftmax check-delegate --command 'python run_tflite_micro.py {model} {input} {output} {description}'
"""

import json
import sys
from pathlib import Path

import numpy as np
from tflite_micro import runtime

DECLINED = 77
ARENA_BYTES = 16 << 20


def main(model: str, source: str, result: str, description: str = "") -> int:
    try:
        interpreter = runtime.Interpreter.from_file(model, arena_size=ARENA_BYTES)
    except RuntimeError as error:  # it has no kernel for these types
        print(error)
        return DECLINED
    # A softmax case has one of each. A layer may have more.
    ends = json.loads(Path(description).read_bytes()) if description else {"inputs": [{}], "outputs": [{}]}
    with open(source, "rb") as file:
        for index in range(len(ends["inputs"])):
            x = interpreter.get_input_details(index)
            interpreter.set_input(np.fromfile(file, x["dtype"], x["shape"].prod()).reshape(x["shape"]), index)
    interpreter.invoke()
    Path(result).write_bytes(b"".join(interpreter.get_output(index).tobytes() for index in range(len(ends["outputs"]))))
    return 0


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
