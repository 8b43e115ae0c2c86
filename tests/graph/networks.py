"""Small networks and their inputs, for the tests of networks and of their file formats."""

import re

import numpy as np

import edgesoftmax as es

F32 = es.TensorInfo((None, 6, 10), "float32")
Q8 = es.TensorInfo((None, 6, 10), "int8", scale=0.1, zero_point=-3)


def chain(info, *steps):
    """Input "x", then each step, `(method, *arguments)` with an optional dict of keywords last, then output "y"."""
    net = es.Network()
    tensor = net.input("x", info)
    for method, *arguments in steps:
        keywords = arguments.pop() if arguments and isinstance(arguments[-1], dict) else {}
        tensor = getattr(net, method)(tensor, *arguments, **keywords)
    net.output("y", tensor)
    return net


def sample(info, seed=0, varying=3):
    rng = np.random.default_rng(seed)
    shape = [varying if size is None else size for size in info.shape]
    if info.scale is None:
        return np.asarray(rng.normal(0, 3, shape)).astype(info.dtype)
    limits = np.iinfo(info.dtype)
    data = rng.integers(limits.min, limits.max, shape, info.dtype, endpoint=True)
    return es.QTensor(data, info.scale, info.zero_point, info.channel_axis)


def stored(tensor):
    return tensor.data if isinstance(tensor, es.QTensor) else tensor


def kinds(model):
    """The layers that run, as `explain` names them."""
    return re.findall(r"^layer .* = (\w+)\(", model.explain(), re.MULTILINE)


def assert_same(result, expected):
    """Bit for bit, with the same type and quantization."""
    assert (type(result), result.dtype, result.shape) == (type(expected), expected.dtype, expected.shape)
    if isinstance(expected, es.QTensor):
        assert (result.scale, result.zero_point) == (expected.scale, expected.zero_point)
    np.testing.assert_array_equal(stored(result).astype(np.float64), stored(expected).astype(np.float64))


def assert_close(result, expected, tolerance=2e-5):
    """Integers agree to a step and are rarely off at all; floats agree to `tolerance` or to their last place."""
    assert (stored(result).dtype, result.shape) == (stored(expected).dtype, expected.shape)
    got, wanted = stored(result).astype(np.float64), stored(expected).astype(np.float64)
    if expected.dtype.kind in "iu":
        assert np.abs(got - wanted).max(initial=0) <= 1
        assert np.sum(got != wanted) <= 1 + 0.02 * got.size
    else:
        tolerance = max(tolerance, {"float16": 2**-10, "bfloat16": 2**-7}.get(expected.dtype.name, 0))
        np.testing.assert_allclose(got, wanted, rtol=tolerance, atol=tolerance / 10)


def random_network(seed):
    """Layers of every dense kind, which branch, with several outputs."""
    rng = np.random.default_rng(seed)
    net = es.Network()
    tensors = [net.input("x", Q8 if seed % 2 else F32)]
    for _ in range(rng.integers(2, 9)):
        x = tensors[-1] if rng.random() < 0.8 else tensors[rng.integers(len(tensors))]
        tensors.append(_random_layer(net, x, rng))
    for index in {len(tensors) - 1, *rng.integers(len(tensors), size=rng.integers(3)).tolist()}:
        net.output(f"y{index}", tensors[index])
    return net


def _random_layer(net, x, rng):
    rank = len(x.info.shape)
    axes = tuple(rng.choice(rank, rng.integers(1, min(rank, 2) + 1), replace=False).tolist())
    beta = float(rng.choice([1, 1, 0.3, -0.5, 0]))
    layers = [
        lambda: net.softmax(x, axes, beta=beta, dtype="float32"),
        lambda: net.log_softmax(x, axes, beta=beta, dtype="float32"),
        lambda: net.transpose(x, rng.permutation(rank)),
        lambda: net.reshape(x, [(-1, 60), (-1, 6, 10), (-1, 10), (-1, 2, 3, 10)][rng.integers(4)]),
    ]
    if x.info.scale is not None:
        layers += [lambda: net.dequantize(x)] * 3
    else:
        layers += [lambda: net.scale(x, float(rng.choice([0.5, -0.7, 1]))), lambda: net.cast(x, "float64")]
    return layers[rng.integers(len(layers))]()
