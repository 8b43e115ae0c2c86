"""The functions of edgesoftmax.torch under PyTorch's tracers, compilers and exporters; and huge ids cost nothing."""

import io
from functools import partial

import numpy as np
import onnx
import pytest
import torch
from torch.autograd import forward_ad
from torch.fx.experimental.proxy_tensor import make_fx

from edgesoftmax import torch as est
from tests.formats.onnx_models import run_in_onnxruntime

from .test_torch import OPS, group_by_group

FUNCTIONS = {
    "dense softmax": lambda src, index: est.softmax(src + index, beta=-0.5),
    "dense log_softmax": lambda src, index: est.log_softmax(src + index, 0, beta=2),
    "softmax": est.scatter_softmax,
    "log_softmax": est.scatter_log_softmax,
    "log_softmax with eps": partial(est.scatter_log_softmax, eps=0.5),
    "logsumexp": est.scatter_logsumexp,
    "logsumexp with eps": partial(est.scatter_logsumexp, eps=0.5),
    "logsumexp into out": lambda src, index: est.scatter_logsumexp(src, index, out=torch.ones(9)),
}
EXAMPLE = torch.tensor([1.0, 2, 3, 4]), torch.tensor([0, 1, 0, 1])
OTHER = torch.tensor([4.0, -np.inf, 0, 1]), torch.tensor([7, 2, 7, 0])
LONGER = tuple(tensor.repeat(3) for tensor in OTHER)
ANY_LENGTH = [{0: torch.export.Dim("edges")}] * 2

each_function = pytest.mark.parametrize("function", FUNCTIONS.values(), ids=FUNCTIONS)
# Compiling is slow, so all but one function for each kernel wait for --full.
QUICK = "dense softmax", "log_softmax with eps", "logsumexp"
each_kernel = pytest.mark.parametrize(
    "function",
    [pytest.param(each, id=name, marks=() if name in QUICK else pytest.mark.full) for name, each in FUNCTIONS.items()],
)
pytestmark = pytest.mark.filterwarnings("ignore")


class Head(torch.nn.Module):
    def __init__(self, function):
        super().__init__()
        self.function = function

    def forward(self, src, index):
        return self.function(src, index)


@each_function
def test_a_jit_trace_is_right_for_other_values_and_sizes(function):
    traced = torch.jit.trace(Head(function), EXAMPLE)
    for arguments in (OTHER, LONGER):
        torch.testing.assert_close(traced(*arguments), function(*arguments), equal_nan=True)


@pytest.mark.parametrize("name", ["softmax", "logsumexp"])
def test_a_dim_size_that_the_model_computes_is_followed(name):
    head = Head(lambda src, index: FUNCTIONS[name](src, index, dim_size=index.max() + 2))
    torch.compiler.reset()
    for made in (torch.jit.trace(head, EXAMPLE), torch.compile(head, backend="eager", fullgraph=True)):
        for arguments in (EXAMPLE, (LONGER[0], 3 * LONGER[1])):
            torch.testing.assert_close(made(*arguments), head(*arguments), equal_nan=True)


def to_onnx(module, example, exporter):
    options = {"input_names": ["src", "index"], "output_names": ["y"], "dynamo": exporter != "older"}
    if exporter == "older":
        file = io.BytesIO()
        torch.onnx.export(module, example, file, dynamic_axes={"src": [0], "index": [0]}, **options)
        return onnx.load_from_string(file.getvalue())
    if exporter == "from a program":
        module = torch.export.export(module, example, dynamic_shapes=ANY_LENGTH)
    return torch.onnx.export(module, example, dynamic_shapes=ANY_LENGTH, **options).model_proto


def assert_runs_in_onnxruntime(module, example, exporter, others):
    model = to_onnx(module, example, exporter)
    assert {node.domain for node in model.graph.node} == {""}
    for src, index in others:
        result = run_in_onnxruntime(model, {"src": src.numpy(), "index": index.numpy()}, optimize=True)["y"]
        torch.testing.assert_close(torch.tensor(result), module(src, index), equal_nan=True)


@each_function
@pytest.mark.parametrize("exporter", ["older", pytest.param("newer", marks=pytest.mark.full)])
def test_an_onnx_export_runs_in_a_plain_onnx_runtime(function, exporter):
    assert_runs_in_onnxruntime(Head(function), EXAMPLE, exporter, [EXAMPLE, OTHER, LONGER])


class GraphAttention(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.score = torch.nn.Linear(3, 2)

    def forward(self, src, index):
        scores = self.score(src)
        sums = est.scatter_logsumexp(scores, index, 0).sum() + est.scatter_log_softmax(scores, index, 0)
        return est.scatter_softmax(scores, index, 0, 5) + est.log_softmax(sums)


@pytest.mark.parametrize("exporter", ["older", "newer", pytest.param("from a program", marks=pytest.mark.full)])
def test_a_graph_network_takes_a_new_index_on_each_call(exporter):
    torch.manual_seed(0)
    graphs = [(torch.randn(edges, 3), torch.randint(5, (edges,))) for edges in (6, 6, 40, 1)]
    assert_runs_in_onnxruntime(GraphAttention().eval(), graphs[0], exporter, graphs)


def value_and_gradient(function, src, index):
    src = src.clone().requires_grad_()
    y = function(src, index)
    return y, torch.autograd.grad(y, src, torch.arange(len(y), dtype=y.dtype))[0]


@each_kernel
@pytest.mark.parametrize("backend", ["aot_eager", pytest.param("inductor", marks=pytest.mark.full)])
def test_compiled_whole(function, backend):
    torch.compiler.reset()
    compiled = torch.compile(Head(function), backend=backend, fullgraph=True, dynamic=True)
    for arguments in (EXAMPLE, OTHER, LONGER):
        expected = value_and_gradient(function, *arguments)
        torch.testing.assert_close(value_and_gradient(compiled, *arguments), expected, equal_nan=True)


@each_kernel
def test_an_exported_program_keeps_our_operator(function):
    program = torch.export.export(Head(function), EXAMPLE, dynamic_shapes=ANY_LENGTH)
    assert "torch.ops.edgesoftmax." in program.graph_module.code
    torch.testing.assert_close(program.module()(*LONGER), function(*LONGER), equal_nan=True)


@each_function
def test_make_fx_records_the_call(function):
    torch.testing.assert_close(make_fx(Head(function))(*EXAMPLE)(*OTHER), function(*OTHER), equal_nan=True)


SRC, INDEX = torch.linspace(-2, 3, 8).view(2, 4).T, torch.tensor([0, 2, 0, 2])
CALLS = [
    ("softmax", (SRC, 0, 0.5)),
    ("log_softmax", (SRC.half(),)),
    ("scatter_softmax", (SRC, INDEX, 0)),
    ("scatter_log_softmax", (SRC.double(), INDEX, 0, 3)),
    ("scatter_logsumexp", (SRC, INDEX, 0, 4)),
    ("scatter_logsumexp", (SRC, INDEX, 0)),
    ("_softmax", (SRC, 1, 2.0, True)),
    ("_scatter_softmax", (SRC, INDEX, 0, None, True)),
    ("_scatter_logsumexp", (SRC, INDEX, 0, None)),
]


@pytest.mark.parametrize(("name", "arguments"), CALLS, ids=[name for name, _ in CALLS])
def test_opcheck(name, arguments):
    src, *others = arguments
    torch.library.opcheck(getattr(torch.ops.edgesoftmax, name).default, (src.clone().requires_grad_(), *others))


def test_only_the_operators_that_read_an_index_stay_out_of_cuda_graphs():
    names = [name.split("::")[1] for name in torch._C._dispatch_get_all_op_names() if name.startswith("edgesoftmax::")]
    unsafe = {name for name in names if torch.Tag.cudagraph_unsafe in getattr(torch.ops.edgesoftmax, name).default.tags}
    assert set(names) - unsafe == {"softmax", "log_softmax", "_softmax", "_softmax_grad"}
    assert "_scatter_softmax_grad" in unsafe


@pytest.mark.parametrize("name", ["softmax", "log_softmax"])
def test_the_dense_functions_are_pytorchs(name):
    ours, theirs = getattr(est, name), getattr(torch, name)
    for x in (SRC, SRC.bfloat16(), SRC[0, 0], SRC[:0]):
        torch.testing.assert_close(ours(x, 0, beta=0.5), theirs(x * 0.5, 0))
    function, x = partial(ours, dim=0, beta=-0.7), SRC.double().requires_grad_()
    assert torch.autograd.gradcheck(function, x, check_forward_ad=True) and torch.autograd.gradgradcheck(function, x)
    for options, message in [({"dim": 2}, "dim 2"), ({"beta": np.nan}, "beta must be"), ({"beta": x[0, 0]}, "beta is")]:
        with pytest.raises(ValueError, match=message):
            ours(x, **options)


@pytest.mark.parametrize("name", ["softmax", "log_softmax", "logsumexp"])
def test_a_forward_derivative_is_right(name):
    function = partial(FUNCTIONS[name], index=INDEX, dim=0)
    assert torch.autograd.gradcheck(function, SRC.double().requires_grad_(), check_forward_ad=True)


BESIDE_PYTORCH = {
    **{op: (partial(getattr(est, op), dim=0), partial(getattr(torch, op), dim=0)) for op in ("softmax", "log_softmax")},
    **{
        f"scatter_{op}": (partial(FUNCTIONS[op], index=INDEX, dim=0), partial(group_by_group, op, index=INDEX))
        for op in OPS
    },
}
each_beside_pytorch = pytest.mark.parametrize(("ours", "theirs"), BESIDE_PYTORCH.values(), ids=BESIDE_PYTORCH)


@each_beside_pytorch
@pytest.mark.parametrize(("inner", "outer"), [(1, 0), (0, 1), (0, 0)])
def test_nested_forward_mode(ours, theirs, inner, outer):
    def second_derivative(function):
        jacobian = torch.func.jacfwd(lambda a, b: (function(a) * b).square().sum(), inner)
        return torch.func.jacfwd(jacobian, outer)(SRC, theirs(SRC).cos())

    assert second_derivative(theirs).any()
    torch.testing.assert_close(second_derivative(ours), second_derivative(theirs))


@each_beside_pytorch
@pytest.mark.parametrize("forward_inside", [False, True])
def test_a_cotangent_keeps_its_tangent(ours, theirs, forward_inside):
    def tangent_of_gradient(function):
        src = SRC.clone().requires_grad_()
        y = function(src)
        with forward_ad.dual_level():
            dy = forward_ad.make_dual(y.detach().cos(), y.detach().exp())
            return forward_ad.unpack_dual(torch.autograd.grad(function(src) if forward_inside else y, src, dy)[0])

    torch.testing.assert_close(tangent_of_gradient(ours), tangent_of_gradient(theirs))


@pytest.mark.parametrize("name", ["softmax", "log_softmax", "log_softmax with eps"])
@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
@pytest.mark.parametrize("columns", [False, True])
def test_huge_ids_give_what_small_ones_do(name, dtype, columns):
    def derivatives(index):
        src = torch.tensor([[1, 0.5], [-np.inf, 3], [2, 0], [0, 1]], dtype=dtype, requires_grad=True)
        y = FUNCTIONS[name](src, index, 0)
        (dx,) = torch.autograd.grad(y[0].sum(), src, create_graph=True)
        return y, dx, torch.autograd.grad(dx[0].sum(), src)[0]

    index = torch.tensor([[0, 3], [1, 3], [0, 3], [3, 3]] if columns else [0, 1, 0, 3])
    torch.testing.assert_close(derivatives(index * 2**40), derivatives(index), equal_nan=True)
