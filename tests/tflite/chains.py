"""Models with attention chains. Each tensor carries its exact value, so a model brings its own oracle."""

from typing import NamedTuple

import numpy as np

import edgesoftmax as es
from edgesoftmax.tflite import builder

MUL, SUB, DIV = builder.Operator(18, 21), builder.Operator(41, 28), builder.Operator(42, 29)
SELECT_V2, TANH = builder.Operator(123), builder.Operator(28)
NOT_EQUAL = builder.Operator(72)
_ACTIVATIONS = [(-np.inf, np.inf), (0, np.inf), (-1, 1), (0, 6)]
_ARITHMETIC = {
    "add": (builder.ADD, np.add),
    "sub": (SUB, np.subtract),
    "mul": (MUL, np.multiply),
    "div": (DIV, np.divide),
}


class Tensor(NamedTuple):
    index: int
    value: np.ndarray
    info: es.TensorInfo


def saturated(value, info):
    if info.scale is None:
        return value
    limits = np.iinfo(info.dtype)
    return value.clip(*(info.scale * (end - info.zero_point) for end in (limits.min, limits.max)))


class Model:
    """Each node saturates at its tensor's range, and does not round. A node's `steps` are a scale and a zero point."""

    def __init__(self, dtype="float32"):
        self.graph, self.dtype, self.feeds = builder.ModelBuilder(), dtype, []

    def stored(self, value):
        if value.dtype == bool or self.dtype == "float32":
            value = value if value.dtype == bool else value.astype("f")
            return value, value.astype("f8"), es.TensorInfo(value.shape, value.dtype)
        info = self.info(value)
        x = es.quantize(value, self.dtype, info.scale, info.zero_point)
        return x, (x.data.astype("f8") - x.zero_point) * x.scale, info

    def info(self, value):
        steps = () if self.dtype == "float32" else (float(np.float32(max(abs(value).max(initial=0), 1e-3) / 110)), 7)
        return es.TensorInfo(value.shape, self.dtype, *steps)

    def input(self, value):
        stored, value, info = self.stored(value)
        self.feeds.append(stored)
        return Tensor(self.graph.input(info), value, info)

    def constant(self, value):
        stored, value, info = self.stored(np.asarray(value))
        return Tensor(self.graph.constant(stored), value, info)

    def constant_like(self, number, like):
        stored = es.quantize(np.array(number), self.dtype, like.info.scale, like.info.zero_point)
        return Tensor(self.graph.constant(stored), stored.dequantize().astype("f8"), like.info)

    def node(self, operator, inputs, value, options=(), like=None, steps=None):
        info = es.TensorInfo(value.shape, self.dtype, *steps) if steps else self.info(value)
        if like:
            info = es.TensorInfo(value.shape, like.info.dtype, like.info.scale, like.info.zero_point)
        indices = [each.index if isinstance(each, Tensor) else self.graph.constant(np.int32(each)) for each in inputs]
        return Tensor(self.graph.node(operator, indices, info, options), saturated(value, info), info)

    def reshape(self, x, shape):
        return self.node(builder.RESHAPE, [x, shape], x.value.reshape(shape), like=x)

    def transpose(self, x, order):
        return self.node(builder.TRANSPOSE, [x, order], x.value.transpose(order), like=x)

    def matmul(self, a, b, adjoints=(False, False), steps=None):
        left, right = (x.value.swapaxes(-1, -2) if adjoint else x.value for x, adjoint in zip((a, b), adjoints))
        return self.node(
            builder.BATCH_MATMUL, [a, b], np.einsum("...ij,...jk->...ik", left, right), list(adjoints), steps=steps
        )

    def arithmetic(self, name, a, b, activation=0, steps=None):
        operator, function = _ARITHMETIC[name]
        value = function(a.value, b.value).clip(*_ACTIVATIONS[activation])
        return self.node(operator, [a, b], value, [np.int8(activation)], steps=steps)

    def requantize(self, x, steps):
        return self.node(builder.QUANTIZE, [x], x.value, steps=steps)

    def select(self, condition, a, b):
        return self.node(SELECT_V2, [condition, a, b], np.where(condition.value, a.value, b.value), like=a)

    def softmax(self, x, beta=1.0):
        terms = np.exp(beta * (x.value - x.value.max(-1, keepdims=True)))
        info = es.TensorInfo(terms.shape, self.dtype, *(() if self.dtype == "float32" else (1 / 256, -128)))
        return Tensor(self.graph.softmax(x.index, info, beta=beta), terms / terms.sum(-1, keepdims=True), info)

    def serialize(self, *outputs):
        return self.graph.serialize([output.index for output in outputs])


def random_chain(seed, dtype, clips=False, infinities=False):
    """With `clips` its nodes have activations and narrow ranges. With `infinities` some numbers are not finite."""
    random, m = np.random.default_rng(seed), Model(dtype)

    def pick(*choices):
        return choices[random.integers(len(choices))]

    def narrow():
        steps = [None, (1 / 128, 0), (1 / 32, -128), (1 / 16, 100), (1 / 64, 30)]
        return pick(*steps) if clips and dtype != "float32" else None

    def limits():
        return {"activation": pick(0, 0, 1, 2, 3), "steps": narrow()} if clips else {}

    def normal(size, chance=0.1):
        values = random.normal(size=size)
        if infinities and random.random() < chance:  # a few entries, or a whole row
            places = random.random(values.shape[: pick(None, -1)]) < pick(0.01, 0.3)
            values[places] = pick(-np.inf, -np.inf, np.inf, np.nan)
        return values

    def scaled(x):
        if clips and pick(0, 1):  # the interpreter's rounding is exact here
            steps = x.info.scale and (x.info.scale, x.info.zero_point)
            return m.arithmetic("mul", x, m.constant(-2.0), activation=0 if steps else pick(1, 2), steps=steps)
        return m.arithmetic("mul", *pick((x, m.constant(0.6)), (m.constant(0.6), x)))

    batch, heads, queries, keys = pick(1, 2), pick(1, 3, 4), pick(1, 2, 18, 60), pick(1, 7, 70)
    depth, value_depth = pick(4, 16, 19), pick(1, 5, 16)
    is_flat, shares = pick(False, True), pick(False, False, True)

    def operand(count, tokens, size, swapped, may_scale):
        sizes = [batch, count, *((size, tokens) if swapped else (tokens, size))]
        order = pick([0, 1, 2, 3], [0, 2, 1, 3], [2, 0, 1, 3], [0, 3, 1, 2])
        stored = np.take(sizes, order).tolist()
        x = m.reshape(m.input(normal(stored).ravel()), stored) if pick(0, 1) else m.input(normal(stored))
        x = m.transpose(x, np.argsort(order).tolist()) if order != sorted(order) else x
        x = scaled(x) if may_scale and pick(0, 1) else x
        return m.reshape(x, [-1, *sizes[2:]]) if is_flat and not shares else x

    def addend(draw, scores):
        return m.input(draw(size=[pick(1, size) for size in scores.value.shape][pick(0, 0, 1) :]))

    adjoints = [pick(False, True) for _ in range(3)]
    q = operand(heads, queries, depth, adjoints[0], True)
    scores = m.matmul(q, operand(1 if shares else heads, keys, depth, not adjoints[1], True), adjoints[:2], narrow())
    shape = scores.value.shape
    for _ in range(pick(0, 1, 2, 4)):
        step = pick("reshape", "mul", "add", "sub", "fill", "keep", "div" if dtype == "float32" else "quantize")
        if step == "reshape":
            halved = [batch * heads, 2, queries // 2] if queries % 2 == 0 else [batch * heads * queries]
            scores = m.reshape(scores, [*pick([batch, heads, queries], [-1, queries], halved), keys])
        elif step in ("mul", "div"):
            scores = m.arithmetic(step, scores, m.constant(pick(0.5, -0.5) if step == "mul" else 3.0), **limits())
        elif step == "quantize":
            scores = m.requantize(scores, narrow())
        elif step in ("add", "sub"):
            scores = m.arithmetic(step, scores, addend(lambda size: normal(size, 0.7), scores), **limits())
        else:
            condition, number = addend(lambda size: random.random(size) < 0.5, scores), pick(-2.0, -30.0)
            number = pick(number, -np.inf, np.finfo("f").min / 16) if infinities else number
            fill = m.constant(number) if dtype == "float32" else m.constant_like(number, scores)
            scores = m.select(condition, *((fill, scores) if step == "fill" else (scores, fill)))
    weights = m.softmax(scores, pick(1.0, 0.25, 2.0))
    weights = m.reshape(weights, shape) if weights.value.shape != shape else weights
    y = m.matmul(weights, operand(1 if shares else heads, keys, value_depth, adjoints[2], False), (False, adjoints[2]))
    if pick(0, 1):
        y = m.transpose(m.reshape(y, [batch, heads, queries, value_depth]), pick([0, 2, 1, 3], [2, 0, 1, 3]))
    return m, m.reshape(y, [-1]) if pick(0, 1) else y


def block(dtype="float32", tokens=128):
    """As litert-torch writes it, with a projection before and after. It is large enough to be fused."""
    random, m = np.random.default_rng(0), Model(dtype)
    x = m.input(random.normal(size=(1, tokens, 16)))

    def project(source):
        return m.matmul(source, m.constant(random.normal(size=(16, 16)) / 4))

    def heads(order):
        return m.transpose(m.reshape(project(x), [1, -1, 2, 8]), order)

    q, k = m.reshape(heads([0, 2, 1, 3]), [2, -1, 8]), m.reshape(heads([0, 2, 3, 1]), [2, 8, -1])
    y = m.matmul(m.softmax(m.matmul(q, k)), m.reshape(heads([0, 2, 1, 3]), [2, -1, 8]))
    return m, project(m.reshape(m.transpose(m.reshape(y, [1, 2, -1, 8]), [0, 2, 1, 3]), [1, -1, 16]))
