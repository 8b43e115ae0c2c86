"""Generated calls, with values that the table would not think of, on every backend."""

import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays

import edgesoftmax as es
from tests.support.cases import INTEGERS, MASK_KINDS, OPS, ROW_KINDS, SOFTMAXES, TYPES, Case, assert_cases, dtype_of

BETAS = st.one_of(st.sampled_from([1.0, -1.0, 0.0]), st.floats(-10, 10), st.floats(-1e30, 1e30)).filter(
    lambda beta: beta == 0 or abs(beta) >= 1e-30
)
SCALES = st.one_of(st.floats(1e-4, 2), st.floats(1e-100, 1e100))


@st.composite
def cases(draw, longest):
    sizes = st.one_of(st.integers(1, 5), st.integers(1, longest))
    shape = tuple(draw(st.lists(sizes, min_size=2, max_size=4).filter(lambda each: np.prod(each) <= longest**2)))
    axes = st.integers(-len(shape), len(shape) - 1)
    op, dtype, axis = draw(st.sampled_from(OPS)), draw(st.sampled_from(TYPES)), draw(axes)
    result = draw(st.sampled_from([None, *TYPES])) if op in SOFTMAXES else None
    return Case(
        op,
        dtype,
        shape,
        axis,
        result,
        beta=draw(BETAS),
        values=draw(st.sampled_from(["mixed", "special", *ROW_KINDS])),
        mask=draw(st.none() | st.sampled_from(list(MASK_KINDS))),
        scale=draw(SCALES) if dtype in INTEGERS else None,
        channel_axis=draw(st.none() | axes) if dtype in INTEGERS else None,
        quantization=draw(st.none() | st.tuples(SCALES, st.integers(0, 127))) if result in INTEGERS else None,
        k=draw(st.integers(0, shape[axis])),
    )


@given(case=cases(longest=80).filter(lambda case: not case.scale or 2e-100 < case.scale < 5e99))
def test_any_case(case, backends):
    assert_cases([case], backends)


@given(case=cases(longest=12), data=st.data())
def test_any_values(case, data, backends):
    # Every bit pattern of bfloat16 is drawn as an integer.
    element = np.dtype("uint16" if case.dtype == "bfloat16" else case.dtype)
    x = data.draw(arrays.arrays(element, case.shape)).view(dtype_of(case.dtype))
    x = es.QTensor(x, case.scale, 3) if case.dtype in INTEGERS else x
    mask = data.draw(st.none() | arrays.arrays(bool, case.shape))
    check = case.checker(x, mask)
    for backend in backends:
        check(case.run(x, mask, backend=backend))
