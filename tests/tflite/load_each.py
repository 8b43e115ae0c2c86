"""Loads and runs each model named on standard input, in a process that may die. Prints one word for each."""

import sys

import numpy as np

import edgesoftmax as es
from edgesoftmax.tflite.model import TfliteModel

for path in sys.stdin.read().splitlines():
    try:
        model = TfliteModel(path)
        model.explain()
        shapes = {name: [2 if size is None else size for size in info.shape] for name, info in model.inputs.items()}
        if sum(np.prod(shape) for shape in shapes.values()) < 1e6:
            model.run({name: np.zeros(shapes[name], info.dtype) for name, info in model.inputs.items()})
        print("ran", flush=True)
    except es.Error as error:
        assert "\n" not in str(error)
        print("refused", flush=True)
