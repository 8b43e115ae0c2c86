"""Attention under `es_chain_rules`, against the same steps in NumPy's float64."""

import itertools
from dataclasses import replace

import numpy as np
import pytest

from tests.support.attention import Case, reals, relative_error
from tests.support.contract import stored

from .calls import constant, ffi, lib, pointer, struct
from .test_attention import create, operand, run

INF = np.inf
PLAIN = {"product_low": -INF, "product_high": INF, "score_low": -INF, "score_high": INF, "softmax_beta": 1}
RULES = [
    {},
    {"product_low": -1, "product_high": 0.5},
    {"softmax_beta": 3, "weight_high": 0.7},
    {"score_low": -2, "score_high": 1.5, "softmax_beta": 3},
    {"product_low": 0.25, "product_high": 2, "score_low": -4},
    {"product_high": -1, "score_low": 1, "score_high": 3},
    {"score_high": 0, "softmax_beta": 0.01},
    {"softmax_beta": 4, "weight_high": 0.5},
]
TYPES = [("float32",) * 3, ("int8", "uint8", "int8"), ("float64",) * 3, ("float16", "int8", "float16")]


def chain(q, k, v, beta, bias, mask, rules):
    rules = {**PLAIN, **rules}
    q, k, v = reals(q), *(np.repeat(reals(x), q.shape[0] // x.shape[0], 0) for x in (k, v))
    with np.errstate(all="ignore"):  # einsum, since BLAS may skip a product with 0
        z = np.clip(beta * np.einsum("hqd,hkd->hqk", q, k), rules["product_low"], rules["product_high"])
        z = np.where(True if mask is None else mask, z, 0) + (0 if bias is None else bias)
        z = np.clip(z, rules["score_low"], rules["score_high"])
        terms = np.exp(rules["softmax_beta"] * (z - z.max(-1, keepdims=True, initial=-INF)))
        weights = terms / terms.sum(-1, keepdims=True)
        if rules.get("clears_nans"):
            weights = np.where(np.isnan(weights), 0, weights)
        y = np.einsum("hqk,hkd->hqd", np.minimum(weights, rules.get("weight_high", 1)), v)
    return np.where(np.isinf(y), np.nan, y)


def assert_follows(backend, case, rules, q, k, v, bias=None, mask=None, int8=False):
    y = np.full((case.heads, case.queries, case.value_depth), 7, np.float32)
    tensors = {"input": q, "keys": k, "values": v, "bias": bias, "mask": mask, "output": y}
    arrays = {role: np.ascontiguousarray(stored(x)) for role, x in tensors.items() if x is not None}
    operands = [operand(role, tensors[role], array) for role, array in arrays.items()]
    given = struct("es_chain_rules", **{**PLAIN, **rules})[0]
    isa = constant(backend.replace("cpu-", "isa_"))
    status, plan = create(case, operands, isa=isa, int8=int8, rules=given, mask_keeps_bias=mask is not None)
    given.size = given.softmax_beta = given.product_high = 0  # the plan has a copy
    workspace = np.full(lib.es_workspace_size(plan), 255, np.uint8)
    assert (status, run(plan, operands, pointer(workspace))) == (0, 0), (case, rules)
    wanted = chain(q, k, v, case.beta or case.depth**-0.5, bias, mask, rules)
    bound = 0.3 * v.scale if all("int8" in each for each in case.types) else 5e-5
    if int8 and np.any(numbers := np.nan_to_num(wanted)):
        limit = 0.03 * max(1, rules.get("softmax_beta", 1)) ** 0.5
        assert relative_error(np.nan_to_num(y), numbers) < limit, (case, rules)
    np.testing.assert_allclose(y, wanted, rtol=0, atol=1 if int8 else bound, err_msg=f"{case} {rules}")
    return y


@pytest.mark.parametrize("types", TYPES)
def test_both_ranges_hold_under_each_bias_and_mask(types, cpu_backend):
    addends = [(None, None), ("full", None), ("blocks", None), ("padding", "full"), ("blocks", "blocks")]
    shapes = itertools.cycle([(1, 70), (50, 256), (2, 600), (25, 131), (1, 128), (9, 3), (20, 577)])
    for (bias, mask), rules, beta in itertools.product(addends, RULES, (None, -0.3)):
        case = Case(*next(shapes), 19, 21, shared=1, types=types, zero_points=(3, -20, 9), beta=beta)
        operands, options = replace(case, bias=bias, mask=mask).arguments()
        assert_follows(cpu_backend, case, rules, *operands, options["bias"], options["mask"])


@pytest.mark.parametrize("queries", [1, 50])
@pytest.mark.parametrize("types", TYPES)
def test_infinities_and_nan_spread_as_in_the_chain(queries, types, cpu_backend):
    case = Case(queries, 200, types=types)
    hidden = np.arange(200) // 64 == 1  # a whole block, which attention would skip if it could
    places = [(index, (0, token, 3)) for index in (1, 2) for token in (5, 70, 199)]
    places += [(0, (0, 0, 3)), (3, (0, 0, 5)), (3, (0, 0, 70)), (3, (0, 0))]
    kinds = itertools.product(RULES[:4], (0, 1), (INF, -INF, np.nan), places)
    masks = itertools.cycle([None, ~hidden, None, np.arange(200) % 5 > 0, None, None, None])
    for rules, clears_nans, number, (index, place) in kinds:
        tensors = [*case.arguments()[0], np.tile(np.where(hidden, -INF, 0).astype(np.float32), (2, queries, 1))]
        if isinstance(tensors[index], np.ndarray):
            tensors[index][place] = number
            assert_follows(cpu_backend, case, {**rules, "clears_nans": clears_nans}, *tensors, next(masks))


@pytest.mark.parametrize("queries", [1, 50])
def test_the_ends_of_a_row(queries, cpu_backend):
    case = Case(queries, 70)
    q, k, v = case.arguments()[0]
    lowest, nothing = np.full(70, np.finfo(np.float32).min), np.full(70, -INF, np.float32)
    uniform = assert_follows(cpu_backend, case, {"softmax_beta": 2}, q, k, v, lowest)
    assert np.allclose(uniform, v.mean(1, keepdims=True), atol=1e-5)
    assert np.isnan(assert_follows(cpu_backend, case, {}, q, k, v, nothing)).all()
    assert not assert_follows(cpu_backend, case, {"clears_nans": 1}, q, k, v, nothing).any()
    assert not assert_follows(cpu_backend, case, {}, q, k[:, :0], v[:, :0]).any()

    q[0, 0, 0], v[0, 69, 2] = np.nan, INF  # the cleared weight of 0 still meets that value
    y = assert_follows(cpu_backend, case, {"clears_nans": 1}, q, k, v)
    assert list(np.flatnonzero(y[0, 0])) == [2]


@pytest.mark.parametrize("queries", [2, 50])
@pytest.mark.parametrize("types", TYPES)
def test_the_largest_weight_is_clamped_wherever_its_key_lies(queries, types, cpu_backend):
    case = Case(queries, 1300, types=types, zero_points=(3, -20, 9))
    bias = np.zeros((case.heads, queries, case.keys), np.float32)
    for height in 9, 11, 12:  # an early leader may lose to a later one
        np.put_along_axis(bias, np.random.default_rng(height).integers(1300, size=(case.heads, queries, 1)), height, 2)
    clamped = assert_follows(cpu_backend, case, {"weight_high": 0.55}, *case.arguments()[0], bias)
    assert abs(clamped - assert_follows(cpu_backend, case, {}, *case.arguments()[0], bias)).max() > 0.1


@pytest.mark.parametrize("rules", RULES)
def test_int8_follows_the_rules(rules, cpu_backend):
    for bias, mask in (None, None), ("full", None), ("blocks", None), ("padding", "full"):
        case = Case(50, 131, 40, 33, shared=1, bias=bias, mask=mask)
        operands, options = case.arguments()
        assert_follows(cpu_backend, case, rules, *operands, options["bias"], options["mask"], int8=True)


@pytest.mark.parametrize(("dtype", "int8"), [("float32", False), ("float32", True), ("int8", False)])
@pytest.mark.parametrize("low", [-10000, np.finfo(np.float32).min, -INF])
def test_padding_follows_the_rules(dtype, int8, low, cpu_backend):
    case = Case(50, 100, 32, 32, types=(dtype,) * 3)
    keep = np.tile(np.arange(100) < 45, (50, 1))
    all_rules = [*RULES, {"softmax_beta": 1e-4}, {"score_low": np.finfo(np.float32).min}]
    for rules, kept, fills in itertools.product(all_rules, (keep, keep[:, ::-1]), (False, True)):
        bias = np.float32(np.where(kept, 0, low))
        assert_follows(cpu_backend, case, rules, *case.arguments()[0], bias, kept if fills else None, int8)


@pytest.mark.parametrize("int8", [False, True])
@pytest.mark.parametrize("low", [-10000, -INF])
def test_infinities_and_nan_spread_through_padding(int8, low, cpu_backend):
    case = Case(50, 100, 32, 32)
    bias = np.float32(np.where(np.arange(100) < 45, 0, low))
    places = [(0, 49), *itertools.product((1, 2), (5, 45, 99))]
    for rules, number, (index, token) in itertools.product(RULES[:2], (INF, -INF, np.nan), places):
        operands = case.arguments()[0]
        operands[index][0, token, 3] = number
        assert_follows(cpu_backend, case, {**rules, "clears_nans": token % 2}, *operands, bias, int8=int8)


def test_bad_rules():
    case = Case(3, 5, 4, 2)
    q, k, v = case.arguments()[0]
    arrays = {"input": q, "keys": k, "values": v, "output": np.zeros((2, 3, 2), np.float32), "mask": np.ones(5, bool)}
    operands = [operand(role, array) for role, array in arrays.items()]

    def create_with(causal=0, **changes):
        return create(case, operands, causal=causal, rules=struct("es_chain_rules", **{**PLAIN, **changes})[0])

    for changes in (
        {"product_low": 0, "product_high": 0},
        {"score_low": 1, "score_high": -1},
        {"score_low": np.nan},
        {"softmax_beta": 0},
        {"softmax_beta": -1},
        {"weight_high": 0.49},
        {"causal": 1},
    ):
        assert create_with(**changes)[0] == lib.ES_ERROR_RULES, changes
    assert create_with(size=8)[0] == lib.ES_ERROR_STRUCT_SIZE
    plan = create_with()[1]
    workspace = np.empty(lib.es_workspace_size(plan), np.uint8)
    assert run(plan, operands, pointer(workspace)) == lib.ES_ERROR_RULES

    rules = struct("es_chain_rules", **PLAIN)[0]
    softmax = struct("es_descriptor", op=lib.ES_SOFTMAX, length=4, inner=1, beta=1, rules=rules)[0]
    info = operands[0]["info"]
    assert lib.es_plan_size(softmax, info, info, ffi.new("size_t *")) == lib.ES_ERROR_RULES
