"""What the C interface refuses of the linear layer and the norms."""

import numpy as np
import pytest

import edgesoftmax as es
from tests.native.calls import NULL, constant, ffi, lib, pointer, struct

from .support import normal

W = es.Weights(normal(8, 4))
PACKED = np.frombuffer(W.packed, np.uint8)
WEIGHTS = ffi.new("es_weights *", (8, 4, pointer(PACKED), len(PACKED)))
FLOATS, HALVES = (struct("es_tensor_info", type=kind)[0] for kind in (lib.ES_FLOAT32, lib.ES_FLOAT16))


def operands(given, infos=None):
    def fields(name, data):
        info = NULL if name == "weights" else (infos or {}).get(name, FLOATS)
        return ffi.sizeof("es_operand"), constant(name), info, pointer(data) if isinstance(data, np.ndarray) else data

    return ffi.new("es_operand[]", [fields(*each) for each in given.items()]), len(given)


def create(op="linear", given=None, infos=None, **fields):
    given = {"input": NULL, "output": NULL, **({"weights": WEIGHTS} if given is None else given)}
    descriptor, plan = (
        struct("es_descriptor", **{"op": constant(op), "length": 4, "inner": 1, **fields}),
        ffi.new("es_plan **"),
    )
    return lib.es_create_operands(descriptor[0], *operands(given, infos), NULL, 0, plan), ffi.gc(
        plan[0], lib.es_destroy
    )


@pytest.mark.parametrize(
    ("arguments", "status"),
    [
        ({"given": {}}, "operand"),
        ({"given": {"weights": NULL}}, "null"),
        ({"given": {"weights": ffi.new("es_weights *", (8, 4, pointer(PACKED), len(PACKED) - 1))}}, "packed"),
        ({"given": {"weights": WEIGHTS, "mask": NULL}}, "operand"),
        ({"given": {"weights": WEIGHTS, "bias": NULL}, "infos": {"bias": HALVES}}, "type"),
        ({"infos": {"output": HALVES}}, "type"),
        ({"length": 5}, "operand"),
        ({"inner": 2}, "unsupported"),
        ({"activation": 5}, "descriptor"),
        ({"epsilon": 1e-5}, "descriptor"),
        ({"beta": 2}, "beta"),
        ({"op": "layer_norm"}, "operand"),
        ({"op": "layer_norm", "given": {}, "epsilon": -1}, "descriptor"),
        ({"op": "layer_norm", "given": {}, "activation": lib.ES_RELU}, "descriptor"),
        ({"op": "rms_norm", "given": {"bias": NULL}}, "operand"),
        ({"op": "softmax", "given": {}, "beta": 1, "activation": lib.ES_RELU}, "descriptor"),
    ],
)
def test_planning_refuses(arguments, status):
    assert create(**arguments)[0] == constant(f"error_{status}")


def test_running_checks_each_operand_before_it_writes():
    _, plan = create(given={"weights": WEIGHTS, "bias": NULL, "residual": NULL})
    x, memory, workspace = normal(2, 4), np.zeros(24, np.float32), np.empty(lib.es_workspace_size(plan), np.uint8)
    given = {"input": x, "output": memory[:16], "bias": normal(8), "residual": memory[:16]}

    def run(**changes):
        return lib.es_run_operands(plan, 2, *operands({**given, **changes}), pointer(workspace))

    assert run(residual=memory[8:]) == run(bias=memory[:8]) == run(input=memory[:8]) == lib.ES_ERROR_OVERLAP
    assert run(bias=NULL) == run(residual=NULL) == lib.ES_ERROR_NULL
    assert run(weights=WEIGHTS) == lib.ES_ERROR_OPERAND
    assert lib.es_run(plan, 2, pointer(x), pointer(memory), NULL, pointer(workspace)) == lib.ES_ERROR_ENTRY
    assert not memory.any() and run() == lib.ES_OK
    np.testing.assert_array_equal(memory[:16].reshape(2, 8), es.linear(x, W, given["bias"]))
