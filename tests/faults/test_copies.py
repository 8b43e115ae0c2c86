"""Plans, models and networks reach other processes, and no lock of ours survives a fork."""

import copy
import multiprocessing
import pickle

import numpy as np
import pytest
import scipy.sparse

import edgesoftmax as es
from tests.support.processes import run_python
from tests.support.tensors import assert_same_bits

X = np.random.default_rng(8).normal(0, 3, (4, 6)).astype(np.float32)
Q = es.quantize(X, "int8", channel_axis=1)
INDEX = [2, 0, 2, 1, 0, 0]
DUPLICATES = es.CooTensor([[0, 1, 0, 0], [1, 1, 1, 2]], X[0, :4], (2, 3))
COPIES = {"pickle": lambda thing: pickle.loads(pickle.dumps(thing)), "deepcopy": copy.deepcopy, "copy": copy.copy}
each_way = pytest.mark.parametrize("duplicate", COPIES.values(), ids=COPIES)

# The function, its values and its other arguments.
CALLS = {
    "softmax": (es.softmax, [X], []),
    "per-channel": (es.log_softmax, [Q], [0]),
    "logsumexp": (es.logsumexp, [X], []),
    "top_k": (es.top_k, [X], [2]),
    "gradient": (es.softmax_grad, [X, X], []),
    "scatter": (es.scatter_logsumexp, [X], [INDEX]),
    "segment": (es.segment_softmax, [X], [[0, 1, 4]]),
    "sparse": (es.sparse_softmax, [DUPLICATES], []),
    "scipy": (es.sparse_softmax, [scipy.sparse.csr_array(X)], []),
}


def values_of(result):
    return result.data if scipy.sparse.issparse(result) else getattr(result, "values", result)


def deep_network(layers):
    net = es.Network()
    tensor = net.input("x", es.TensorInfo((None, 6), "float32"))
    for _ in range(layers // 2):
        tensor = net.scale(net.log_softmax(tensor), -0.9)
    net.output("y", net.scatter_softmax(tensor, INDEX))
    return net, tensor


@each_way
@pytest.mark.parametrize("name", CALLS)
def test_a_copy_of_a_plan_gives_the_same_bits(name, duplicate, backend):
    function, values, others = CALLS[name]
    plan = es.plan(function, *values, *others, backend=backend)
    twin = duplicate(plan)
    assert (twin.kernel, twin.inputs, twin.outputs) == (plan.kernel, plan.inputs, plan.outputs)
    assert_same_bits(values_of(twin(*duplicate(values))), values_of(plan(*values)))


@each_way
def test_a_copy_of_a_plan_has_the_index_that_was_planned(duplicate):
    index = np.array(INDEX)
    plan = es.plan(es.scatter_softmax, X, index)
    index[:] = 0
    assert_same_bits(duplicate(plan)(X), es.scatter_softmax(X, INDEX))


@each_way
def test_a_copy_of_a_sparse_tensor_keeps_its_pattern_read_only(duplicate):
    twin = duplicate(DUPLICATES)
    assert not twin.indices.flags.writeable and twin.values.flags.writeable


@each_way
@pytest.mark.parametrize("layers", [400, 4000])
def test_a_copy_of_a_deep_network_or_model_gives_the_same_bits(layers, duplicate):
    net, _ = deep_network(layers)
    model = es.load(net, profile=True)
    expected = model.run(X)["y"]
    twin = duplicate(model)
    assert_same_bits(twin.run(X)["y"], expected)
    assert twin.explain() == model.explain() and {layer.runs for layer in twin.profile().layers} == {1}
    assert_same_bits(es.load(duplicate(net)).run(X)["y"], expected)


def work(plan, model, net, tensor):
    net.output("z", net.exp(net.exp(tensor)))
    return plan(X), model.run(X)["y"], es.load(net).run(X)["z"]


def test_they_reach_a_new_process_where_a_network_can_still_grow():
    net, tensor = deep_network(400)
    arguments = es.plan(es.scatter_softmax, X, INDEX), es.load(net), net, tensor
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        assert_same_bits(pool.apply(work, arguments), work(*arguments))


def test_a_child_finds_every_lock_free():
    code = """
        import os, signal, threading
        from edgesoftmax.backends import get_backend, register_backend
        from edgesoftmax.support import forks

        net = es.Network()
        net.output("y", net.exp(net.softmax(net.input("x", es.TensorInfo((None, 2), "float32")))))
        model = es.load(net, profile=True)
        locks = [each for each in forks._renewables if isinstance(each, forks.Lock)]
        held, done = threading.Event(), threading.Event()

        def hold_all():
            for lock in locks:
                lock.__enter__()
            held.set()
            done.wait()

        threading.Thread(target=hold_all).start()
        held.wait()
        child = os.fork()
        if not child:
            signal.alarm(30)  # a deadlock ends as a failure
            register_backend("again", lambda: get_backend("reference"))
            es.softmax([1.0, 2.0], backend="again")
            model.run(np.zeros((3, 2), np.float32))
            model.profile()
            os._exit(0)
        print(len(locks) >= 4, os.waitpid(child, 0)[1])
        done.set()
    """
    assert run_python(code) == "True 0"
