"""Plain PyTorch tensors skip the general path. They get its very bits, and its errors."""

import pytest

import edgesoftmax as es
from edgesoftmax.runtime import plan

pytestmark = pytest.mark.full  # importing PyTorch under the sanitizers is slow


@pytest.fixture
def tensors(torch_device):
    import torch

    torch.manual_seed(0)
    return lambda *shape: torch.randn(shape, device=torch_device)


def bits(results):
    import torch

    arrays = []
    for each in results if isinstance(results, tuple) else (results,):
        array = each.data if isinstance(each, es.QTensor) else each
        arrays.append((array if torch.is_tensor(array) else torch.from_dlpack(array)).tolist())
    return arrays


def test_each_kind_of_call(tensors, monkeypatch):
    x, dy, out, line = tensors(3, 5, 70), tensors(3, 5, 70), tensors(3, 5, 70), tensors(70)
    index, q = (line * 2).abs().long(), es.QTensor((x * 20).char(), 0.1)
    varying = es.plan(es.softmax, es.TensorInfo((None, 5, 70), "float32"), backend="cuda")
    grouped = es.plan(es.scatter_softmax, x, index)
    calls = [
        lambda **on: es.softmax(x, **on),
        lambda **on: es.softmax(x[1:], **on),
        lambda **on: es.log_softmax(x, 1, beta=-0.5, out=out, **on),
        lambda **on: es.softmax(x, mask=line > 0, bias=dy[:, :1].contiguous(), **on),
        lambda **on: es.softmax(x, (1, 2), mask=line > 0, **on),
        lambda **on: es.log_softmax(q, **on),
        lambda **on: es.logsumexp(x.half(), **on),
        lambda **on: es.top_k(x, 4, **on),
        lambda **on: es.softmax_grad(dy, x, **on),
        lambda **on: varying(x[:2], **on),
        lambda **on: grouped(x, **on),
    ]
    expected = [bits(call(stream=0)) for call in calls]
    out.zero_()
    monkeypatch.delattr(plan, "steps_on_device")
    for _ in range(2):
        assert [bits(call()) for call in calls] == expected


def test_what_it_passes_over_is_still_right(tensors):
    x, line = tensors(70, 70), tensors(70)
    es.softmax(x), es.softmax(x, (0, 1), bias=x)
    assert bits(es.softmax(x.T)) == bits(es.softmax(x.T.contiguous()))
    assert bits(es.softmax(x, (0, 1), bias=line)) == bits(es.softmax(x, (0, 1), bias=line.expand(70, 70).contiguous()))
    expected = bits(es.softmax(x))
    assert es.softmax(x, out=x) is x and bits(x) == expected


def test_bad_calls_get_the_general_errors(tensors):
    room, bias = tensors(5, 8), tensors(4, 8)
    x, top = room[:4], es.plan(es.top_k, room[:4], 8)
    es.softmax(x), es.softmax(x, out=x.clone()), es.softmax(x, bias=bias, out=x.clone())
    for call, message in [
        (lambda: es.softmax(x, out=room[1:]), "partly overlaps"),
        (lambda: es.softmax(x, out=room), "out has shape"),
        (lambda: es.softmax(x, bias=bias, out=bias), "shares memory"),
        (lambda: es.softmax(x, mask=room > 0), "does not broadcast"),
        (lambda: es.softmax(x, mask=x), "mask is"),
        (lambda: es.softmax(x.clone().requires_grad_()), "detach"),
        (lambda: es.softmax(x._neg_view()), "resolve_neg"),
        (lambda: top(x, out=(x, x.long())), "shares memory"),
        (lambda: top(x.half()), "make a new plan"),
        (lambda: top(room), "make a new plan"),
    ]:
        with pytest.raises(es.ArgumentError, match=message):
            call()


def test_pytorch_hears_of_the_stream(tensors, monkeypatch):
    import torch

    x, out, heard = tensors(4, 8), tensors(4, 8), []
    monkeypatch.delattr(plan, "steps_on_device")
    monkeypatch.setattr(torch.Tensor, "record_stream", lambda *both: heard.append((id(both[0]), both[1].cuda_stream)))
    es.softmax(x, out=out)
    assert heard == [(id(each), torch.cuda.current_stream().cuda_stream) for each in (x, out)]
