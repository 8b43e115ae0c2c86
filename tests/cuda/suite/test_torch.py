"""edgesoftmax.torch and the benchmark's jobs, on CUDA tensors. Importing PyTorch under the sanitizers is slow."""

from dataclasses import replace

import pytest

import edgesoftmax as es
from tools.cuda import contests

pytestmark = pytest.mark.full
INDEX = [3, 0, 3, 3, 1, 0, 3]


def group_by_group(op, src, index):
    import torch

    if op == "logsumexp":
        groups = [src[index == group] for group in range(4)]
        return torch.stack([group.logsumexp(0) if len(group) else 0 * src[0] for group in groups])
    result = torch.empty_like(src)
    for group in set(INDEX):
        result[index == group] = getattr(torch, op)(src[index == group], 0)
    return result


@pytest.mark.parametrize("op", ["softmax", "log_softmax", "logsumexp"])
@pytest.mark.parametrize("name", ["float32", "float16", "bfloat16"])
def test_scatter_functions_forward_and_backward(torch_device, op, name):
    import torch

    from edgesoftmax import torch as est

    torch.manual_seed(0)
    dtype, index = getattr(torch, name), torch.tensor(INDEX, device=torch_device)
    src = torch.randn(3, 7, device=torch_device).to(dtype).T.requires_grad_()
    wide = src.detach().double().requires_grad_()
    expected = group_by_group(op, wide, index)
    dy = torch.randn_like(expected).to(dtype)
    expected.backward(dy.double())
    for given in (index, index.int()[:, None], index[:, None].expand(7, 3), index[:, None].repeat(1, 3)):
        result = getattr(est, f"scatter_{op}")(src, given, dim=0)
        torch.testing.assert_close(result, expected.to(dtype))
        torch.testing.assert_close(torch.autograd.grad(result, src, dy)[0], wide.grad.to(dtype))
    with pytest.raises(es.ArgumentError, match=r"index\[0\] is 3"):
        getattr(est, f"scatter_{op}")(src, index, dim=0, dim_size=3)


@pytest.mark.parametrize("op", ["softmax", "log_softmax"])
def test_dense_functions_forward_and_backward(torch_device, op):
    import torch

    from edgesoftmax import torch as est

    torch.manual_seed(0)
    x, dy = torch.randn(5, 70, device=torch_device, requires_grad=True), torch.randn(5, 70, device=torch_device)
    result, expected = getattr(est, op)(x, 0, beta=0.5), getattr(torch, op)(0.5 * x, 0)
    torch.testing.assert_close(result, expected)
    torch.testing.assert_close(*(torch.autograd.grad(each, x, dy)[0] for each in (result, expected)))


def test_each_private_operator_has_a_cuda_kernel():
    import torch

    from edgesoftmax import torch as est  # noqa: F401 - defines them

    names = [name for name in torch._C._dispatch_get_all_op_names() if name.startswith("edgesoftmax::_")]
    assert names and all(torch._C._dispatch_has_kernel_for_dispatch_key(name, "CUDA") for name in names)


def test_each_kind_of_job_in_the_benchmark_agrees_with_pytorch(torch_device):
    import torch

    torch.manual_seed(0)
    small = [
        replace(job, row_shape=tuple(min(size, 70) for size in job.row_shape), k=min(job.k, 9))
        for job in contests.jobs([10])
    ]
    for job in dict.fromkeys(small):
        kernel, calls = contests.calls_for(job, 4096, torch_device)
        assert kernel.endswith("_cuda") and ("torch" in calls) == (job.dtype != "int8")
        for call in calls.values():
            call()
