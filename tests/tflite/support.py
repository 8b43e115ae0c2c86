"""Running models on the installed interpreter, with and without our delegate."""

import numpy as np

import edgesoftmax as es
from edgesoftmax.tflite.interpreter import import_interpreter
from tests.support.contract import default_quantization

# Every quantized (operation, input type, output type) that TFLite has.
KERNELS = [
    ("softmax", "int8", "int8"),
    ("softmax", "uint8", "uint8"),
    ("softmax", "int8", "int16"),
    ("softmax", "uint8", "int16"),
    ("softmax", "int16", "int16"),
    ("log_softmax", "int8", "int8"),
    ("log_softmax", "uint8", "uint8"),
]


def interpreter(model, options=None, resolver="AUTO", **arguments):
    """With `options`, even empty ones, it has our delegate."""
    tflite = import_interpreter()
    result = tflite.Interpreter(
        model_content=model,
        experimental_delegates=[] if options is None else [tflite.load_delegate(es.delegate_path(), options)],
        experimental_op_resolver_type=tflite.OpResolverType[resolver],
        **arguments,
    )
    result.allocate_tensors()
    return result


def invoke(loaded, *inputs):
    """The outputs for these arrays or QTensors, resizing where needed."""
    arrays = [x.data if isinstance(x, es.QTensor) else x for x in inputs]
    for details, array in zip(loaded.get_input_details(), arrays):
        if tuple(details["shape"]) != array.shape:
            loaded.resize_tensor_input(details["index"], array.shape)
            loaded.allocate_tensors()
    for details, array in zip(loaded.get_input_details(), arrays):
        loaded.set_tensor(details["index"], array)
    loaded.invoke()
    return [loaded.get_tensor(details["index"]) for details in loaded.get_output_details()]


def info_of(x):
    quantization = (x.scale, x.zero_point) if isinstance(x, es.QTensor) else ()
    return es.TensorInfo(x.shape, x.dtype, *quantization)


def result_info(op, x, dtype=None):
    """TFLite's output for the input `x`, which may be a TensorInfo."""
    dtype = np.dtype(dtype or x.dtype)
    quantization = () if dtype.kind == "f" else default_quantization(op, x.dtype.name, dtype.name)
    return es.TensorInfo(x.shape, dtype, *quantization)


def labelled(array, info):
    return array if info.scale is None else es.QTensor(array, info.scale, info.zero_point)


def logits(dtype, shape, seed=0):
    """Values from about -8 to 8, with a scale that float32 holds exactly."""
    reals = np.random.default_rng(seed).normal(0, 2.5, shape)
    if np.dtype(dtype).kind == "f":
        return reals.astype(dtype)
    return es.quantize(reals, dtype, *{"int8": (5 / 64, -3), "uint8": (5 / 64, 120), "int16": (5 / 16384, 0)}[dtype])
