"""Check a TFLite delegate's SOFTMAX and LOG_SOFTMAX against exact maths."""

from __future__ import annotations

import argparse
from contextlib import ExitStack, closing
from pathlib import Path

from ..core.errors import ArgumentError
from ..support.extras import import_extra
from ..support.files import replacing, unwinding_on_signals
from ..support.outputs import Kind, check_outputs
from ..tflite.checker.checking import Checker
from ..tflite.checker.command import DECLINED_STATUS
from ..tflite.checker.judging import Tolerance
from ..tflite.checker.reports import html, json, junit, text
from ..tflite.checker.reports.examples import save_examples
from ..tflite.checker.results import Report, Result
from ..tflite.checker.runner import DEFAULT_TIMEOUT
from ..tflite.checker.subjects import XNNPACK, choose_subject
from ..tflite.checker.suite import required_cases, select_cases
from .options import destination

_RENDERERS = {"json": json.render, "junit": junit.render, "html": html.render}
_KINDS = {
    "json": Kind("a delegate's JSON report", rb'\{\s*"passed":'),
    "junit": Kind("a JUnit report", rb"(?:<\?xml[^>]*>)?\s*<testsuite"),
    "html": Kind("a delegate's HTML report", rb"<!DOCTYPE html>.*<title>(?:PASS|FAIL): "),
}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.epilog = "The exit status is 0 for a pass, 1 for findings and 2 for misuse."
    parser.add_argument(
        "library",
        nargs="?",
        metavar="LIBRARY",
        help=f"the delegate's shared library, or {XNNPACK} for the built-in one",
    )
    parser.add_argument(
        "--command",
        metavar="TEMPLATE",
        help="instead, run each case through your own program, as in './run.sh {model} {input} {output}'; these become "
        f"a .tflite file and files of raw bytes. It exits with {DECLINED_STATUS} to decline a case",
    )
    for flag, metavar, purpose in (
        ("--option", "KEY=VALUE", "an option for the delegate"),
        ("--model", "M.tflite", "also check each softmax node of this model"),
        ("--only", "GLOB", "run just the cases whose names match, such as 'softmax-int8-*'"),
        ("--require", "GLOB", "fail the cases whose names match if they are declined"),
    ):
        parser.add_argument(flag, action="append", default=[], metavar=metavar, help=f"{purpose}; may be repeated")
    parser.add_argument(
        "--timeout",
        type=float,
        default=DEFAULT_TIMEOUT,
        metavar="SECONDS",
        help="after which a case has hung (default: %(default)g)",
    )

    tolerance = parser.add_argument_group("tolerance")
    for flag, default, purpose in (
        ("--tolerance", Tolerance.steps, "for integer outputs, in steps"),
        ("--float32-tolerance", Tolerance.float32, "for float32, as a relative error"),
        ("--float16-tolerance", Tolerance.float16, "for float16, as a relative error"),
    ):
        tolerance.add_argument(flag, type=float, default=default, metavar="X", help=f"{purpose} (default: {default:g})")
    tolerance.add_argument("--strict", action="store_true", help="fail an error even if TFLite's reference shares it")

    reports = parser.add_argument_group("reports")
    for name, content in (
        ("json", "every result as JSON"),
        ("junit", "JUnit XML"),
        ("html", "a page with error plots"),
    ):
        reports.add_argument(f"--{name}", type=destination, metavar="FILE", help=f"write {content}")
    reports.add_argument(
        "--save",
        type=Path,
        default=Path("delegate-findings"),
        metavar="FOLDER",
        help="for the smallest failing model and input of each finding (default: %(default)s)",
    )


def main(args: argparse.Namespace) -> int:
    tolerance = Tolerance(args.tolerance, args.float32_tolerance, args.float16_tolerance, args.strict)
    subject = choose_subject(args.library, dict(map(_option, args.option)), args.command)
    paths = {name: getattr(args, name) for name in _RENDERERS if getattr(args, name)}
    check_outputs([(path, _KINDS[name]) for name, path in paths.items()], filter(None, [args.library, *args.model]))
    if args.save.exists() and not args.save.is_dir():
        raise ArgumentError(f"--save must name a folder, but {args.save} is a file")
    cases = select_cases(args.model, args.only)

    tqdm = import_extra("tqdm", "tflite", "checking a delegate").tqdm
    required = required_cases(cases, args.require)
    with unwinding_on_signals(), ExitStack() as running:
        checker = running.enter_context(closing(Checker(subject, tolerance, args.timeout, required)))
        bar = running.enter_context(tqdm(total=len(cases), unit="case", leave=False, disable=None))
        failures = []

        def advance(result: Result) -> None:
            if result.causes:
                failures.append(result)
            bar.set_postfix(failed=len(failures), refresh=False)
            bar.update()

        report = checker.check_all(cases, advance)

    with ExitStack() as outputs:  # last to first; one that cannot be written does not cost the others
        outputs.callback(lambda: print(text.render(report), end=""))
        for name, path in paths.items():
            outputs.callback(_write_report, report, name, path)
        save_examples(report.findings, args.save, args.model)
    return 0 if report.passed else 1


def _write_report(report: Report, name: str, path: Path) -> None:
    with replacing(path, _KINDS[name]) as file:
        file.write(_RENDERERS[name](report).encode())


def _option(pair: str) -> tuple[str, str]:
    key, equals, value = pair.partition("=")
    if not (key and equals):
        raise ArgumentError(f"--option takes KEY=VALUE, not {pair!r}")
    return key, value
