"""Puts cases to a delegate, and gathers the failures into findings."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace

import numpy as np

from ...core.arrays import HostArray
from ...core.errors import ArgumentError
from ..interpreter import describe_interpreter
from . import command
from .cases import Case
from .diagnosis import Cause, Evidence, likeliest, possible_causes
from .judging import Problem, Tolerance, as_rows
from .processes import Ending, Run
from .reports.wording import printable
from .results import Finding, Measurement, Report, Result, Verdict
from .runner import REFERENCE, Runner
from .subjects import Library, Subject
from .worker import LOADING, PREPARING

BREAKDOWNS = {Ending.CRASH: Cause.CRASH, Ending.HANG: Cause.HANG, Ending.ERROR: Cause.ERROR}
_SHRINKING_STEPS = 40
HANGS_IN_A_ROW = 5  # end a check, which would otherwise take hours


class Checker:
    """Checks one subject, which must not decline the `required` cases. It owns a worker process until `close`."""

    def __init__(self, subject: Subject, tolerance: Tolerance, timeout: float, required: Iterable[Case] = ()) -> None:
        self._subject, self._tolerance, self._required = subject, tolerance, frozenset(required)
        self._runner = Runner(timeout)
        self._has_loaded = False

    def close(self) -> None:
        self._runner.close()

    def check_all(self, cases: Sequence[Case], on_result: Callable[[Result], object] = lambda _: None) -> Report:
        results = []
        for case in cases:
            results.append(self.check(Problem(case)))
            on_result(results[-1])
            if not self._has_loaded:  # it has seen no model yet, so every other case would end the same way
                break
            if [result.cause for result in results[-HANGS_IN_A_ROW:]].count(Cause.HANG) == HANGS_IN_A_ROW:
                break
        causes = iter(likeliest([result.causes for result in results if result.causes]))
        results = [result.blame(next(causes)) if result.causes else result for result in results]
        findings, not_run = self._findings(results), len(cases) - len(results)
        interpreter = describe_interpreter()
        return Report(self._subject, interpreter, self._tolerance, self._required, results, findings, not_run)

    def check(self, problem: Problem) -> Result:
        run = self._run_delegate(problem)
        if run.ending is Ending.DECLINED:
            return self._declined(problem.case, log=run.log)
        default = self._runner.run(problem.trial, self._subject.default_kernel, timed=True)
        if run.ending is Ending.ERROR and run.stage in (PREPARING, command.STAGE) and default.stage == PREPARING:
            return self._declined(problem.case, f"TFLite itself refuses the node: {default.message}")
        reference = self._run_reference(problem)
        delegate, *own = (_measure(problem, each) for each in (run, reference, default))
        result = Result(problem.case, Verdict.FAILED, delegate, own[0], own[1], input=problem.x, log=run.log)
        if not run.invocations:
            return replace(result, causes=[BREAKDOWNS[run.ending]])

        outputs = [output for (output,) in run.invocations]
        output = outputs[0]
        verdicts = [self._judge(problem, each, reference, index) for index, each in enumerate(outputs)]
        if Verdict.FAILED not in verdicts:
            if Verdict.MATCHES_TFLITE not in verdicts:
                return replace(result, verdict=Verdict.PASSED, input=None)
            if not self._tolerance.strict:
                return replace(result, verdict=Verdict.MATCHES_TFLITE, input=None)
            return replace(result, causes=[Cause.TFLITE_ERROR], output=output)
        first_wrong = verdicts.index(Verdict.FAILED)
        if first_wrong == 1:
            return replace(result, causes=[Cause.LATER_RUNS], output=outputs[1])
        if first_wrong == 2:
            problem, output = Problem(problem.case, problem.x[..., ::-1]), outputs[2][..., ::-1].copy()
            if self._passes(problem):
                return replace(result, causes=[Cause.STALE_INPUT], input=problem.x, output=output)
        evidence = Evidence(problem, output, self._tolerance.of(problem.case), self._passes)
        return replace(result, causes=possible_causes(evidence), input=problem.x, output=output)

    def _declined(self, case: Case, reason: str = "", log: str = "") -> Result:
        result = Result(case, Verdict.DECLINED, Measurement(failure=reason), log=log)
        return replace(result, verdict=Verdict.FAILED, causes=[Cause.REQUIRED]) if case in self._required else result

    def _run_delegate(self, problem: Problem) -> Run:
        run = self._subject.run(problem.trial, self._runner, timed=True)
        self._has_loaded |= run.stage != LOADING
        if run.ending is Ending.ERROR and not self._has_loaded and isinstance(self._subject, Library):
            raise ArgumentError(printable(self._subject.why_not_loaded(run)))
        return run

    def _run_reference(self, problem: Problem) -> Run:
        """On the same rows as a matrix, since tflite-runtime 2.14 refuses int16 above rank 4."""
        if problem.x.ndim <= 2:
            return self._runner.run(problem.trial, REFERENCE)
        run = self._runner.run(Problem(problem.case, as_rows(problem.x)).trial, REFERENCE)
        return replace(run, invocations=[[output.reshape(problem.x.shape)] for (output,) in run.invocations])

    def _judge(self, problem: Problem, output: HostArray, reference: Run, invocation: int = 0) -> Verdict:
        def rows_within(limit: float, values: HostArray, answer: HostArray | None = None) -> HostArray:
            return np.asarray(as_rows(problem.errors(values, answer) <= limit).all(axis=1))

        limit = self._tolerance.of(problem.case)
        right = rows_within(limit, output)
        if right.all():
            return Verdict.PASSED
        if not reference.invocations:
            return Verdict.FAILED
        # Row by row, since a bit-exact kernel may well return the right result for a row where TFLite's overflows.
        (theirs,) = reference.invocations[invocation]
        excused = ~rows_within(limit, theirs) & rows_within(self._tolerance.from_tflite(problem.case), output, theirs)
        return Verdict.MATCHES_TFLITE if np.all(right | excused) else Verdict.FAILED

    def _passes(self, problem: Problem) -> bool:
        run = self._subject.run(problem.trial, self._runner)
        if not run.invocations:
            return False
        (output,) = run.invocations[0]
        if problem.errors(output).max() <= self._tolerance.of(problem.case):
            return True
        return self._judge(problem, output, self._run_reference(problem)) is not Verdict.FAILED

    def _findings(self, results: Sequence[Result]) -> list[Finding]:
        findings = [Finding(Cause.TAKES_NOTHING)] if all(result.was_declined for result in results) else []
        for cause in Cause:
            failures = [result for result in results if result.cause is cause]
            if failures:
                clearest = min(failures, key=lambda result: (_ambiguity(result), result.case.size))
                findings.append(Finding(cause, failures, self._shrink(clearest)))
        return sorted(findings, key=lambda finding: -len(finding.results))

    def _shrink(self, result: Result) -> Result:
        """Cut the input down for as long as it shows the same cause as clearly."""
        cause = result.causes[0]
        if cause is Cause.HANG or not self._has_loaded:  # each try would cost the whole time limit
            return result
        if cause is Cause.REQUIRED:  # a smaller case would not be a required one
            return result
        for _ in range(_SHRINKING_STEPS):
            for x in _smaller(result.problem().x):
                outcome = self.check(Problem(result.case, x))
                if cause in outcome.causes and _ambiguity(outcome) <= _ambiguity(result):
                    result = outcome.blame(cause)
                    break
            else:
                break
        return result


def _measure(problem: Problem, run: Run) -> Measurement:
    if not run.invocations:
        return Measurement(failure=run.failure)
    return Measurement(max(float(problem.errors(output).max()) for (output,) in run.invocations), run.seconds)


def _ambiguity(result: Result) -> int:
    return len(set(result.causes) - {Cause.IMPRECISE})


def _smaller(x: HostArray) -> Iterator[HostArray]:
    """The first and the last half of each axis in turn."""
    for axis, size in enumerate(x.shape):
        kept = (size + 1) // 2
        if size > (2 if axis == x.ndim - 1 else 1):
            yield x.take(range(kept), axis)
            yield x.take(range(size - kept, size), axis)
