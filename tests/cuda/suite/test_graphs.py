"""Every plan that is bound to device arrays can be captured in a CUDA graph."""

import numpy as np
import pytest

import edgesoftmax as es

from .test_arrays import logits

INDEX, OFFSETS = np.random.default_rng(0).integers(7, size=300), np.array([0, 10, 10, 300])

# The function, the shape and number of its float operands, and its other arguments.
CALLS = {
    "softmax": (es.softmax, (5, 70), 1, ()),
    "in a cluster": (es.softmax, (530, 19), 1, (0,)),
    "split": (es.log_softmax, (8200, 17), 1, (0,)),
    "through copies": (es.softmax, (3, 4, 5), 1, ((0, 2),)),
    "logsumexp": (es.logsumexp, (5, 70), 1, ()),
    "logsumexp of nothing": (es.logsumexp, (5, 0), 1, ()),
    "top_k": (es.top_k, (1, 20000), 1, (700,)),
    "softmax_grad": (es.softmax_grad, (5, 70), 2, ()),
    "log_softmax_grad": (es.log_softmax_grad, (5, 70), 2, (0,)),
    "scatter_softmax": (es.scatter_softmax, (2, 300), 1, (INDEX,)),
    "scatter_log_softmax": (es.scatter_log_softmax, (2, 300), 1, (INDEX,)),
    "scatter_logsumexp": (es.scatter_logsumexp, (2, 300), 1, (INDEX,)),
    "scatter_softmax_grad": (es.scatter_softmax_grad, (2, 300), 2, (INDEX,)),
    "scatter_log_softmax_grad": (es.scatter_log_softmax_grad, (2, 300), 2, (INDEX,)),
    "segment_softmax": (es.segment_softmax, (300, 2), 1, (OFFSETS,)),
}


def as_tuple(results):
    return results if isinstance(results, tuple) else (results,)


def assert_replays(gpu, bind, arrays, later, expected):
    """The capture is the step's first run. Replaying it must read what the arrays hold by then."""
    stream = gpu.stream()
    step = bind(stream)
    with gpu.capture(stream) as replay:
        results = step()
    for array, values in zip(arrays, later):
        gpu.assign(array, values)
    replay()
    gpu.synchronize()
    for result, right in zip(as_tuple(results), as_tuple(expected)):
        np.testing.assert_allclose(gpu.get(result), right, rtol=1e-4, atol=1e-6)


@pytest.mark.parametrize("name", CALLS)
def test_each_operation(gpu, name):
    function, shape, count, others = CALLS[name]
    arrays = [gpu.put(np.zeros(shape, "float32")) for _ in range(count)]
    later = [logits(*shape, seed=seed) / 3 for seed in range(count)]
    plan = es.plan(function, *arrays, *(gpu.put(each) if isinstance(each, np.ndarray) else each for each in others))
    expected = function(*later, *others, backend="reference")
    assert_replays(gpu, lambda stream: plan.bind(*arrays, stream=stream), arrays, later, expected)


def test_a_mask_and_a_bias(gpu):
    later = [logits(3, 4, 5), logits(4, 5, seed=1) > -3, logits(5, seed=2)]
    x, mask, bias = arrays = [gpu.put(np.zeros_like(each)) for each in later]
    plan = es.plan(es.softmax, x, (1, 2))
    expected = es.softmax(later[0], (1, 2), mask=later[1], bias=later[2], backend="reference")
    assert_replays(gpu, lambda stream: plan.bind(x, mask=mask, bias=bias, stream=stream), arrays, later, expected)


def test_a_result_that_was_last_used_on_another_stream(gpu):
    x, later = gpu.put(np.zeros((5, 70), "float32")), logits(5, 70)

    def bind(stream):
        step = es.plan(es.softmax, x).bind(x, stream=stream)
        es.top_k(step(), 3)
        return step

    assert_replays(gpu, bind, [x], [later], es.softmax(later, backend="reference"))


def test_an_unbound_call_allocates_its_workspace_in_the_graph(gpu):
    x, y = (gpu.put(np.zeros((8200, 17), "float32")) for _ in range(2))
    later = logits(8200, 17)

    def bind(stream):
        es.softmax(x, 0, out=y, stream=stream)
        return lambda: es.softmax(x, 0, out=y, stream=stream)

    assert_replays(gpu, bind, [x], [later], es.softmax(later, 0, backend="reference"))


def test_in_a_graph_a_bad_target_gives_nan(gpu):
    later = [logits(4, 9), np.array([8, -100, 9, -(2**40)])]
    arrays = [gpu.put(np.zeros_like(each)) for each in later]
    plan = es.plan(es.cross_entropy, *arrays)
    expected = np.array([es.cross_entropy(later[0][0], 8, backend="reference"), 0, np.nan, np.nan])
    assert_replays(gpu, lambda stream: plan.bind(*arrays, stream=stream), arrays, later, expected)


def test_what_must_wait_is_refused_and_spoils_no_capture(gpu):
    x, index, stream = gpu.put(logits(4)), gpu.put(np.arange(4)), gpu.stream()
    plan = es.plan(es.softmax, x, stream=stream)
    step, from_host = plan.bind(x), plan.bind(x, mask=np.ones(4, bool))
    with gpu.capture(stream) as replay:
        with pytest.raises(es.ArgumentError, match="bind device arrays only"):
            from_host()
        with pytest.raises(es.ArgumentError, match="plan with them first"):
            es.scatter_softmax(x, index, stream=stream)
        with pytest.raises(es.ArgumentError, match="plan with them first"):
            es.segment_softmax(x, [0, 1, 4], stream=stream)
        result = step()
    replay()
    gpu.synchronize()
    np.testing.assert_allclose(gpu.get(result), es.softmax(logits(4), backend="reference"), rtol=1e-5)
