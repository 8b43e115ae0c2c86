"""`es_run_linear_layers`: several layers on one input, and threads that the caller lends."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import edgesoftmax as es
from edgesoftmax.backends.cpu.library import ffi, lib
from tests.native.calls import constant, pointer, struct
from tests.support.fences import Fenced
from tests.support.tensors import assert_same_bits

from .support import normal

FLOATS = struct("es_tensor_info", type=lib.ES_FLOAT32)


class Layer:
    def __init__(self, x, outputs, threads=1, activation=None, **arrays):
        self.x, self.w, self.activation = x, es.Weights(normal(outputs, x.shape[1])), activation
        self.arrays = {"input": x, "output": np.full((len(x), outputs), 7, np.float32), **arrays}
        weights, size = ffi.new("es_weights *"), ffi.sizeof("es_operand")
        assert lib.es_open_weights(ffi.from_buffer(self.w.packed), len(self.w.packed), weights) == lib.ES_OK
        fields = [(size, constant(name), FLOATS[0], pointer(each)) for name, each in self.arrays.items()]
        self.operands = ffi.new("es_operand[]", [*fields, (size, lib.ES_WEIGHTS, ffi.NULL, weights)])
        code = constant(activation or "no_activation")
        descriptor = struct(
            "es_descriptor", op=lib.ES_LINEAR, length=x.shape[1], inner=1, threads=threads, activation=code
        )
        plan = ffi.new("es_plan **")
        assert lib.es_create_operands(descriptor[0], self.operands, len(fields) + 1, ffi.NULL, 0, plan) == lib.ES_OK
        self.plan = ffi.gc(plan[0], lib.es_destroy)

    def alone(self):
        options = {name: self.arrays.get(name) for name in ("bias", "residual")}
        return es.linear(self.x, self.w, activation=self.activation, **options)


def run(layers, threads=ffi.NULL):
    listed = ffi.new("es_layer[]", [(each.plan, each.operands, len(each.arrays)) for each in layers])
    workspace = Fenced(lib.es_workspace_size(layers[0].plan), True).bytes
    return lib.es_run_linear_layers(listed, len(layers), len(layers[0].x), pointer(workspace), threads)


@pytest.mark.parametrize("rows", [1, 7, 600])
@pytest.mark.parametrize("threads", ["none", "the pool", "lent"])
def test_each_layer_gives_the_bits_that_it_would_alone(rows, threads):
    x, most, counts = normal(rows, 200), {"none": 1, "the pool": 3, "lent": 5}[threads], []
    layers = [
        Layer(x, 0, most),
        Layer(x, 65, most, bias=normal(65)),
        Layer(x, 2000, most, "gelu"),
        Layer(x, 1, most, residual=normal(rows, 1)),
    ]

    @ffi.callback("void(void *, void (*)(void *, size_t), size_t, void *)")
    def lend(context, task, count, argument):
        counts.append(count)
        with ThreadPoolExecutor(3) as pool:
            list(pool.map(lambda piece: task(argument, piece), reversed(range(count))))

    lent = ffi.new("es_lent_threads *", (ffi.sizeof("es_lent_threads"), lend, ffi.NULL))
    assert run(layers, lent if threads == "lent" else ffi.NULL) == lib.ES_OK
    assert max(counts, default=0) == (5 if threads == "lent" else 0)
    for layer in layers:
        assert_same_bits(layer.arrays["output"], layer.alone())


def test_layers_that_do_not_belong_together_are_refused_and_nothing_is_written():
    x = normal(3, 40)
    first = Layer(x, 8)
    y = first.arrays["output"]
    for others, status in [
        ([Layer(x.copy(), 8)], lib.ES_ERROR_OPERAND),
        ([Layer(x.reshape(6, 20)[:3], 8)], lib.ES_ERROR_DESCRIPTOR),
        ([Layer(x, 8, threads=2)], lib.ES_ERROR_DESCRIPTOR),
        ([Layer(x, 8, output=y)], lib.ES_ERROR_OVERLAP),
        ([Layer(x, 8, residual=y)], lib.ES_ERROR_OVERLAP),
        ([Layer(x, 8, bias=y[2])], lib.ES_ERROR_OVERLAP),
        ([Layer(x, 8) for _ in range(4)], lib.ES_ERROR_OPERAND),
    ]:
        assert run([first, *others]) == run([*others, first]) == status
    assert run([first], ffi.new("es_lent_threads *")) == lib.ES_ERROR_STRUCT_SIZE
    assert run([first], ffi.new("es_lent_threads *", [ffi.sizeof("es_lent_threads")])) == lib.ES_ERROR_NULL
    assert (y == 7).all()
