"""Spot a keyword with a quantized TFLite model, whose softmax our delegate runs."""

import argparse

import numpy as np

import edgesoftmax as es

try:
    from ai_edge_litert.interpreter import Interpreter, load_delegate
except ImportError:  # LiteRT has no wheel for a 32-bit board
    from tflite_runtime.interpreter import Interpreter, load_delegate

# The classes of MLPerf Tiny's keyword spotter.
WORDS = "down go left no off on right stop up yes silence unknown"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", help="a quantized .tflite model that ends in a softmax")
    parser.add_argument("features", nargs="+", help=".npy files, each one input of the model")
    parser.add_argument("--words", default=WORDS, help="the classes' names, in one argument")
    args = parser.parse_args()

    interpreter = Interpreter(args.model, experimental_delegates=[load_delegate(es.delegate_path())])
    interpreter.allocate_tensors()
    (features,), (scores,) = interpreter.get_input_details(), interpreter.get_output_details()
    words = args.words.split()
    if len(words) != scores["shape"][-1]:
        parser.error(f"--words has {len(words)} names, but the model has {scores['shape'][-1]} classes")

    for path in args.features:
        interpreter.set_tensor(features["index"], np.load(path).reshape(features["shape"]))
        interpreter.invoke()
        probabilities = es.QTensor(interpreter.get_tensor(scores["index"]), *scores["quantization"]).dequantize()
        print(f"{words[probabilities.argmax()]} {probabilities.max():.2f}")


if __name__ == "__main__":
    main()
