"""What only a real GPU, with PyTorch and CuPy, can show."""

import os
import subprocess
import sys

import numpy as np
import pytest
import torch

import edgesoftmax as es
from tests.support.contract import assert_contract
from tests.support.skips import skip_unavailable

from .test_arrays import logits

BUSY_CYCLES = 200_000_000


@pytest.mark.parametrize("dtype", [torch.float32, torch.float16, torch.bfloat16])
def test_agrees_with_pytorch_without_a_copy(dtype):
    x = torch.randn(1000, 1000, device="cuda").to(dtype)
    y = es.log_softmax(x)
    first, second = torch.from_dlpack(y), torch.from_dlpack(y)
    assert first.data_ptr() == second.data_ptr()
    torch.testing.assert_close(first, torch.log_softmax(x.double(), -1).to(dtype))


def test_the_handshake_orders_three_streams():
    x, source = torch.zeros(64, 500, device="cuda"), torch.randn(64, 500, device="cuda")
    producer, ours, consumer = (torch.cuda.Stream() for _ in range(3))
    es.softmax(x, stream=ours)  # loading a kernel would wait for every stream
    torch.cuda.synchronize()
    with torch.cuda.stream(producer):
        torch.cuda._sleep(BUSY_CYCLES)
        x.copy_(source)
        y = es.softmax(x, stream=ours)
    with torch.cuda.stream(consumer):
        result = torch.from_dlpack(y).cpu()
    assert_contract(result.numpy(), source.cpu().numpy(), "softmax")


def test_work_stays_in_order_on_pytorchs_current_stream():
    x, y, source = (torch.randn(64, 500, device="cuda") for _ in range(3))
    es.softmax(x, out=y)
    torch.cuda.synchronize()
    torch.cuda._sleep(BUSY_CYCLES)  # would hold up work that went to the default stream
    with torch.cuda.stream(torch.cuda.Stream()):
        x.copy_(source)
        result = es.softmax(x, out=y).cpu()
    assert_contract(result.numpy(), source.cpu().numpy(), "softmax")


def test_a_dropped_input_is_not_reused_while_we_read_it():
    x, ours = logits(64, 500), torch.cuda.Stream()
    es.softmax(x, backend="cuda")
    with torch.cuda.stream(ours):
        torch.cuda._sleep(BUSY_CYCLES)
    y = es.softmax(torch.from_numpy(x).cuda(), stream=ours)
    torch.zeros(x.shape, device="cuda")
    assert_contract(torch.from_dlpack(y).cpu().numpy(), x, "softmax")


def test_cupy_arrays_and_streams():
    try:
        import cupy
    except ImportError:
        skip_unavailable("CuPy")
    x = logits(7, 300)
    q = es.quantize(x, "uint8")
    with cupy.cuda.Stream(non_blocking=True) as stream:
        there = es.QTensor(cupy.asarray(q.data), q.scale, q.zero_point)
        result = cupy.from_dlpack(es.softmax(there, dtype="float32", stream=stream)).get()
        flipped = es.softmax(cupy.asarray(x)[::-1], out=cupy.empty(x.shape, x.dtype)).get()
    assert_contract(result, q, "softmax")
    assert_contract(flipped, x[::-1], "softmax")


def test_a_tensor_that_requires_a_gradient_is_refused():
    with pytest.raises(es.ArgumentError, match="detach"):
        es.softmax(torch.ones(3, device="cuda", requires_grad=True))


@pytest.mark.parametrize("length", [1000, 30000, 300000])
def test_results_repeat_on_a_full_chip(length):
    x = torch.randn(2**24 // length, length, device="cuda")
    first = torch.from_dlpack(es.log_softmax(x))
    torch.testing.assert_close(first, torch.log_softmax(x.double(), -1).float())
    assert all(torch.equal(first, torch.from_dlpack(es.log_softmax(x))) for _ in range(3))


@pytest.mark.parametrize(("length", "k"), [(64, 8), (1000, 5), (300000, 1024)])
def test_the_family_on_a_full_chip(length, k):
    x, dy = torch.randn(2, 2**24 // length, length, device="cuda")
    targets, wide = torch.randint(length, x.shape[:1], device="cuda"), x.double().requires_grad_()
    log_p = torch.log_softmax(wide, -1)
    best = x.sort(dim=-1, descending=True, stable=True).indices[:, :k]
    values, indices = es.top_k(x, k, log=True)
    assert torch.equal(torch.from_dlpack(indices), best)
    for result, expected in [
        (values, log_p.gather(1, best)),
        (es.logsumexp(x), wide.logsumexp(-1)),
        (es.cross_entropy(x, targets), -log_p.gather(1, targets[:, None])[:, 0]),
        (es.log_softmax_grad(dy, x), torch.autograd.grad(log_p, wide, dy.double())[0]),
    ]:
        torch.testing.assert_close(torch.from_dlpack(result), expected.detach().float())


@pytest.mark.parametrize("heads", [1, 8])
def test_groups_repeat_on_a_full_chip(heads):
    """Half of the edges reach one node."""
    src, index = torch.randn(2**23, heads, device="cuda"), torch.randint(2**19, (2**23,), device="cuda")
    index[::2] = 5
    terms = src.double().exp()
    expected = terms / terms.new_zeros(2**19, heads).index_add_(0, index, terms)[index]
    first = torch.from_dlpack(es.scatter_softmax(src, index, 0))
    torch.testing.assert_close(first, expected.float(), rtol=1e-5, atol=0)
    copies = [index.clone() for _ in range(3)]  # each is sorted afresh
    assert all(torch.equal(first, torch.from_dlpack(es.scatter_softmax(src, each, 0))) for each in copies)


@pytest.mark.full
@pytest.mark.parametrize(("rest", "axis"), [((1000,), 1), ((20, 50), 1), ((300000,), 1)])
def test_offsets_beyond_32_bits(rest, axis):
    torch.cuda.empty_cache()
    if torch.cuda.mem_get_info()[0] < 5 * 2**30:
        skip_unavailable("5 GiB of GPU memory")
    q = es.quantize(logits(1, *rest), "int8")
    data = torch.from_numpy(q.data).cuda().repeat(2**32 // q.data.size + 2, *[1] * len(rest))
    y = es.log_softmax(es.QTensor(data, q.scale, q.zero_point), axis, out=data)
    for row in (data[:1], data[-1:]):
        assert_contract(es.QTensor(np.asarray(row.cpu()), y.scale, y.zero_point), q, "log_softmax", axis)


def test_a_generic_stream():
    x, stream = torch.randn(4, 9, device="cuda"), torch.Stream("cuda")
    assert_contract(torch.from_dlpack(es.softmax(x, stream=stream)).cpu().numpy(), x.cpu().numpy(), "softmax")


def test_foreign_memory_under_pytorchs_asynchronous_allocator():
    script = """
import torch, edgesoftmax as es
ours = torch.from_dlpack(es.softmax(torch.zeros(4, device="cuda")))
print(torch.from_dlpack(es.softmax(ours, stream=torch.cuda.Stream())).tolist())
"""
    environment = {**os.environ, "PYTORCH_CUDA_ALLOC_CONF": "backend:cudaMallocAsync"}
    assert subprocess.check_output([sys.executable, "-c", script], env=environment, text=True) == f"{[0.25] * 4}\n"


def test_our_operators_in_a_model_that_is_compiled_to_graphs():
    from edgesoftmax import torch as est

    def model(x, index):
        return est.softmax(est.scatter_softmax(2 * x, index, 0) + 1, 0) * 3

    compiled = torch.compile(model, mode="reduce-overhead")
    for _ in range(4):
        x, index = torch.randn(9000, 32, device="cuda"), torch.randint(50, (9000,), device="cuda")
        torch.testing.assert_close(compiled(x, index), model(x, index))
