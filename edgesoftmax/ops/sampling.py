"""Drawing tokens. The settings travel as one operand, so a plan serves them all."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
from numpy import ndarray

from ..core.arrays import HOST, HostArray, as_array, device_of
from ..core.dtypes import FLOAT64, INT64, is_float
from ..core.errors import ArgumentError
from ..core.qtensor import QTensor
from ..core.tensor_info import TensorInfo
from ..descriptors.sample import RANGES, SampleDescriptor, check_setting
from ..runtime.accepting import signature
from ..runtime.calls import cached_plan, call
from ..runtime.plan import Plan
from ..runtime.planning import planned_by
from ..support.forks import renew_after_fork

_NAMES = (*RANGES, "rng", "previous")
_NUMBERS = {float, int}


def _plan(x: Any, mask: None, bias: Any, backend: str | None, threads: int, stream: Any, **settings: Any) -> Plan:
    examples = x, TensorInfo((*_rows_of(x), len(RANGES)), FLOAT64), TensorInfo((*_rows_of(x), None), INT64), bias
    made = cached_plan(SampleDescriptor, examples, (threads, None, None, backend), stream)
    return SamplingPlan(made, _to_keep(settings))


@planned_by(_plan)
def sample(
    x: Any,
    *,
    temperature: Any = 1.0,
    top_k: Any = None,
    top_p: Any = 1.0,
    min_p: Any = 0.0,
    mask: Any = None,
    bias: Any = None,
    previous: Any = None,
    repetition_penalty: Any = 1.0,
    rng: Any = None,
    uniform: Any = None,
    backend: str | None = None,
    threads: int = 1,
    stream: Any = None,
) -> Any:
    """Draw one int64 token from each row of the last axis of the logits `x`.

    In order: `mask` and `bias`; `repetition_penalty`, once for each distinct token of `previous`, whose negative ids
    are padding; `temperature`, where 0 takes the best; `top_k`; `top_p`; `min_p`. Each setting is a number, or one for
    each row. The random numbers are `uniform`, or come from `rng`: anything that `numpy.random.default_rng` takes.
    """
    settings = repetition_penalty, temperature, top_k, top_p, min_p, uniform, rng, previous
    if type(x) is TensorInfo:
        raise ArgumentError("x is a TensorInfo, which has no values; pass an array, or give it to plan")
    values = _operands(x, *settings) if bias is None else (*_operands(x, *settings), bias)
    return call(
        SampleDescriptor, values, (threads, None, None, backend), None, mask, stream
    )  # it needs three arguments


class SamplingPlan(Plan):
    """Each call may bring any of `sample`'s settings. Those that it leaves out are as they were planned."""

    __slots__ = ("_plan", "_settings")

    def __init__(self, plan: Plan, settings: Mapping[str, Any]) -> None:
        for slot in Plan.__slots__:
            setattr(self, slot, getattr(plan, slot))
        self._plan, self._settings = plan, settings

    @property
    def inputs(self) -> tuple[TensorInfo, ...]:
        x, _, _, *bias = self._plan.inputs
        return x, *bias

    def __call__(
        self, *values: Any, out: Any = None, mask: Any = None, bias: Any = None, stream: Any = None, **settings: Any
    ) -> Any:
        operands = _operands(_only(values), *self._completed(settings).values())
        return self._plan.__call__(*operands, out=out, mask=mask, bias=self._checked(bias), stream=stream)

    def bind(
        self, *values: Any, out: Any = None, mask: Any = None, bias: Any = None, stream: Any = None, **settings: Any
    ) -> Callable[[], Any]:
        """Each call reads the arrays among the settings again, and draws new random numbers."""
        x, given = _only(values), self._completed(settings)
        rows, generator, previous = _rows_of(x), _generator(given["rng"]), given["previous"]
        draws = given["uniform"] is None
        # The generator must not move on yet.
        _, table, tokens = _operands(x, *({**given, "uniform": 0.0, "rng": None} if draws else given).values())
        columns = {name: table[..., place] for place, name in enumerate(RANGES)}
        arrays = {name: given[name] for name in RANGES if not np.isscalar(given[name]) and given[name] is not None}
        uniform, size = columns["uniform"], None if table.size == len(RANGES) else rows
        copies_tokens = previous is not None and tokens is not previous
        tokens = tokens.copy() if copies_tokens else tokens
        run = self._plan.bind(x, table, tokens, out=out, mask=mask, bias=self._checked(bias), stream=stream)

        def step() -> Any:
            for name, value in arrays.items():
                _fill(columns[name], name, value)
            if draws:
                uniform[...] = (generator or _unseeded.generator).random(size)
            if copies_tokens:
                latest = _tokens(previous, rows)
                if latest.shape != tokens.shape:
                    raise ArgumentError("previous has changed its length; bind an array that is padded with -1")
                tokens[...] = latest
            return run()

        return step

    def __reduce__(self) -> tuple[Any, ...]:
        return SamplingPlan, (self._plan, self._settings)

    def _completed(self, settings: Mapping[str, Any]) -> Mapping[str, Any]:
        if not settings:
            return self._settings
        completed = {**self._settings, **settings}
        if len(completed) > len(_NAMES):
            raise ArgumentError(f"{list(completed)[-1]} is no setting; use {', '.join(_NAMES)}")
        for source, other in (("rng", "uniform"), ("uniform", "rng")):
            if settings.get(source) is not None and other not in settings:
                completed[other] = None
        return completed

    def _checked(self, bias: Any) -> Any:
        if bias is None and self._operation.optional:
            raise ArgumentError("the plan was made with a bias, so each call needs one")
        return bias


class _Unseeded:
    """Seeding a generator takes longer than a draw, so all calls without `rng` share one."""

    def __init__(self) -> None:
        self.renew()
        renew_after_fork(self)

    def renew(self) -> None:
        self.generator = np.random.default_rng()


_unseeded = _Unseeded()


def _generator(rng: Any) -> Any:
    if rng is None or type(rng) is np.random.Generator:
        return rng
    try:
        return np.random.default_rng(rng)
    except (TypeError, ValueError) as error:
        raise ArgumentError(f"rng must be a seed or a numpy.random.Generator, not {rng!r}") from error


def _operands(x: Any, *settings: Any) -> tuple[Any, HostArray, HostArray]:
    """The descriptor's, from the settings in the order of `_NAMES`."""
    penalty, temperature, top_k, top_p, min_p, uniform, rng, previous = settings
    rows = x.shape[:-1] if type(x) is ndarray or type(x) is QTensor else _rows_of(x)
    is_one_row = rows == (1,) or not rows
    if uniform is None:
        uniform = (_generator(rng) or _unseeded.generator).random(None if is_one_row else rows)
    elif rng is not None:
        raise ArgumentError("uniform and rng both give the random numbers; drop one of them")
    top_k = 0 if top_k is None else top_k
    values = penalty, temperature, top_k, top_p, min_p, uniform
    if is_one_row and type(top_k) is int and _NUMBERS.issuperset(map(type, values)):
        try:
            table = np.array(values, FLOAT64, ndmin=len(rows) + 1)
        except OverflowError:
            table = _table(values, rows)  # it names the setting
    else:
        table = _table(values, rows)
    return x, table, np.empty((*rows, 0), INT64) if previous is None else _tokens(previous, rows)


def _table(values: Sequence[Any], rows: tuple[Any, ...]) -> HostArray:
    table = np.empty((*rows, len(values)), FLOAT64)
    for place, (name, value) in enumerate(zip(RANGES, values)):
        _fill(table[..., place], name, value)
    return table


def _fill(column: HostArray, name: str, value: Any) -> None:
    numbers = _numbers(name, value)
    try:
        column[...] = numbers
    except ValueError:
        raise ArgumentError(
            f"{name} has shape {numbers.shape}; pass a number, or one for each row: {column.shape}"
        ) from None


def _numbers(name: str, value: Any) -> Any:
    if (type(value) is int and abs(value) < 2**63) or (type(value) is float and name != "top_k"):
        return value
    array = _on_host(name, value)
    if array.dtype.kind not in "iu" and (name == "top_k" or not is_float(array.dtype)):
        given = repr(value) if array.ndim == 0 else f"an array of {array.dtype}"
        raise ArgumentError(f"{name} must be {'an integer' if name == 'top_k' else 'a number'}, not {given}")
    return array


def _tokens(previous: Any, rows: tuple[Any, ...]) -> HostArray:
    tokens = previous if type(previous) is ndarray else _on_host("previous", previous)
    if tokens.dtype != INT64:
        if tokens.size and tokens.dtype.kind not in "iu":
            raise ArgumentError(f"previous is {tokens.dtype}; pass integers")
        wraps = tokens.dtype.kind == "u" and tokens.itemsize == 8
        tokens = (np.minimum(tokens, np.uint64(2**63 - 1)) if wraps else tokens).astype(INT64)
    if tokens.shape[:-1] == rows and tokens.ndim and tokens.flags.c_contiguous:
        return tokens
    try:
        full = np.empty((*rows, tokens.shape[-1]), INT64)
        full[...] = tokens
    except (ValueError, IndexError):
        raise ArgumentError(
            f"previous has shape {tokens.shape}; pass a list of tokens, or one for each row: {(*rows, 'any')}"
        ) from None
    return full


def _on_host(name: str, value: Any) -> HostArray:
    array: HostArray = as_array(value, name)
    if device_of(array) != HOST:
        raise ArgumentError(f"{name} is in {device_of(array)} memory; copy it to the host")
    return array


def _rows_of(x: Any) -> tuple[Any, ...]:
    return signature(x, "x")[0][:-1]


def _only(values: Sequence[Any]) -> Any:
    if len(values) != 1:
        raise ArgumentError(f"the plan takes the one value x, but got {len(values)}; pass each setting by its name")
    return values[0]


def _to_keep(settings: Mapping[str, Any]) -> dict[str, Any]:
    """A plan's own copies, checked now and not only when it runs."""
    kept = {name: settings[name] for name in _NAMES}
    for name, value in kept.items():
        if isinstance(value, TensorInfo) and name in ("previous", "uniform"):
            kept[name] = None
        elif name == "rng":
            kept[name] = _generator(value)
        elif name == "previous":
            kept[name] = None if value is None else _on_host(name, value).copy()
        elif value is not None or name not in ("top_k", "uniform"):
            array = np.array(_numbers(name, value))
            check_setting(name, array.astype(FLOAT64))
            kept[name] = array if array.ndim else array.item()
    return kept
