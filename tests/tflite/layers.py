"""Models with linear layers and written-out norms, which carry their exact values as those of chains.py do."""

import math

import numpy as np

import edgesoftmax as es
from edgesoftmax.tflite import builder
from tests.tflite.chains import Model, Tensor

FULLY_CONNECTED = builder.FULLY_CONNECTED._replace(version=5)
SQUARED_DIFFERENCE = builder.Operator(99)
_REDUCTIONS = {"mean": (builder.MEAN, np.mean), "sum": (builder.Operator(74, 27), np.sum)}
_FUNCTIONS = {
    "relu": (builder.RELU, (), lambda x: x.clip(0)),
    "gelu": (builder.Operator(150, 116), [False], lambda x: x / 2 * (1 + np.vectorize(math.erf)(x / 2**0.5))),
    "gelu_tanh": (
        builder.Operator(150, 116),
        [True],
        lambda x: x / 2 * (1 + np.tanh((2 / np.pi) ** 0.5 * (x + 0.044715 * x**3))),
    ),
    "logistic": (builder.Operator(14), (), lambda x: 1 / (1 + np.exp(-x))),
    "tanh": (builder.Operator(28), (), np.tanh),
    "square": (builder.Operator(92), (), np.square),
    "rsqrt": (builder.RSQRT, (), lambda x: x**-0.5),
}


def error(result, truth):
    assert result.shape == truth.shape
    return np.linalg.norm(result - truth) / np.linalg.norm(truth)


class Layers(Model):
    def __init__(self, seed=0):
        super().__init__()
        self.random = np.random.default_rng(seed)

    def normal(self, *shape):
        return self.random.normal(size=shape)

    def weights(self, matrix, form="float32"):
        """A form that ends in "dequantized" puts a DEQUANTIZE behind the constant."""
        if form == "float32":
            return self.constant(matrix)
        if form.startswith("float16"):
            stored = matrix.astype("f2")
            value = stored.astype("f8")
        else:
            scale = np.float32(abs(matrix).max(1 if "channels" in form else None) / 100).astype("f8")
            steps = np.round(matrix.T / scale).T
            offset = 20 * ("offset" in form)
            quantization = (scale, np.full(len(scale), offset), 0) if scale.ndim else (float(scale), offset)
            stored, value = es.QTensor((steps + offset).astype("i1"), *quantization), (steps.T * scale).T
        index, info = self.graph.constant(stored), es.TensorInfo(matrix.shape, "float32")
        if form.endswith("dequantized"):
            index = self.graph.node(builder.DEQUANTIZE._replace(version=3), [index], info)
        return Tensor(index, value, info)

    def dense(self, x, outputs=None, *, weights=None, form="float32", bias=True, activation=0, keeps_axes=True):
        inputs = x.value.shape[-1]
        weights = weights or self.weights(self.normal(outputs, inputs) / inputs**0.5, form)
        shift = self.constant(self.normal(len(weights.value))) if bias else Tensor(-1, 0, None)
        value = (x.value if keeps_axes else x.value.reshape(-1, inputs)) @ weights.value.T + shift.value
        value = value.clip(*[(-np.inf, np.inf), (0, np.inf), (-1, 1)][activation])
        return self.node(FULLY_CONNECTED, [x, weights, shift], value, [np.int8(activation), np.int8(0), keeps_axes])

    def apply(self, name, x):
        if name == "silu":
            return self.mul(x, self.apply("logistic", x))
        operator, options, function = _FUNCTIONS[name]
        return self.node(operator, [x], function(x.value), options)

    def reduce(self, name, x, axes=(-1,), keeps_axes=True):
        operator, function = _REDUCTIONS[name]
        return self.node(operator, [x, list(axes)], function(x.value, axes, keepdims=keeps_axes), [keeps_axes])

    def squared_difference(self, a, b):
        return self.node(SQUARED_DIFFERENCE, [a, b], (a.value - b.value) ** 2)

    def add(self, a, b, activation=0):
        return self._combine("add", a, b, activation)

    def sub(self, a, b, activation=0):
        return self._combine("sub", a, b, activation)

    def mul(self, a, b, activation=0):
        return self._combine("mul", a, b, activation)

    def _combine(self, name, a, b, activation):
        return self.arithmetic(name, *(x if isinstance(x, Tensor) else self.constant(x) for x in (a, b)), activation)

    def root(self, variance):
        return self.apply("rsqrt", self.add(variance, 0.1))

    def row(self, x):
        return self.normal(x.value.shape[-1])


def torch_norm(m, x, column=(1, -1, 1), axes=(0, 2)):
    """As litert-torch writes it, for a batch of one."""
    mean = m.reduce("mean", x, axes, False)
    root = m.root(m.reduce("mean", m.squared_difference(x, m.reshape(mean, column)), axes, False))
    shift = m.sub(0.0, m.mul(root, mean))
    return m.add(m.mul(x, m.reshape(root, column)), m.reshape(shift, column))


def keras_norm(m, x):
    mean = m.reduce("mean", x)
    centred = m.sub(x, mean)
    correction = m.apply("square", m.reduce("mean", centred))
    variance = m.sub(m.reduce("mean", m.squared_difference(x, mean)), correction, activation=1)
    return m.add(m.mul(centred, m.mul(m.root(variance), m.row(x))), m.row(x))


def transformer(tokens=128, form="float32", seed=0):
    """An encoder's block, whose tokens can be resized."""
    m = Layers(seed)
    x = keras_norm(m, given := m.input(m.normal(1, tokens, 128)))
    q, k, v = (m.transpose(m.reshape(m.dense(x, 128, form=form), [1, -1, 4, 32]), [0, 2, 1, 3]) for _ in range(3))
    heads = m.matmul(m.softmax(m.mul(m.matmul(q, k, (False, True)), 0.1)), v)
    x = m.add(given, m.dense(m.reshape(m.transpose(heads, [0, 2, 1, 3]), [1, -1, 128]), 128, form=form))
    hidden = m.apply("gelu", m.dense(torch_norm(m, x), 256, form=form))
    return m, m.add(m.dense(hidden, 128, form=form, keeps_axes=False), x)
