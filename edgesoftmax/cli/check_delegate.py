"""Check a TFLite delegate's softmax against exact maths, or find the layer of a model that it gets wrong."""

from __future__ import annotations

import argparse
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path

from ..core.errors import ArgumentError
from ..support.extras import import_extra
from ..support.files import replacing, unwinding_on_signals
from ..support.outputs import Kind, check_outputs
from ..tflite.checker.checking import Checker
from ..tflite.checker.command import DECLINED_STATUS
from ..tflite.checker.judging import Tolerance
from ..tflite.checker.layers.checking import check_layers, chosen_layers
from ..tflite.checker.layers.graph import Graph
from ..tflite.checker.layers.results import LayerReport, Outcome
from ..tflite.checker.reports import html, json, junit, text
from ..tflite.checker.reports.examples import save_examples, save_layers
from ..tflite.checker.reports.layers import html as layers_html
from ..tflite.checker.reports.layers import json as layers_json
from ..tflite.checker.reports.layers import junit as layers_junit
from ..tflite.checker.reports.layers import text as layers_text
from ..tflite.checker.results import Report, Result
from ..tflite.checker.runner import DEFAULT_TIMEOUT
from ..tflite.checker.subjects import XNNPACK, Subject, choose_subject
from ..tflite.checker.suite import required_cases, select_cases
from .options import destination
from .reading import find_inputs, read_tensor, split_source

_CASE_FORMATS = {"text": text, "json": json, "junit": junit, "html": html}
_LAYER_FORMATS = {"text": layers_text, "json": layers_json, "junit": layers_junit, "html": layers_html}
_AS_STORED = argparse.Namespace(scale=None, zero_point=None, shape=None, input_dtype=None)  # the flags of `run`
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
        f"a .tflite file and files of raw bytes, and {{description}} a JSON file of their types and shapes. "
        f"It exits with {DECLINED_STATUS} to decline a case",
    )
    for flag, metavar, purpose in (
        ("--option", "KEY=VALUE", "an option for the delegate"),
        ("--model", "M.tflite", "also check each softmax node of this model"),
        ("--only", "GLOB", "run just the cases or layers whose names match, such as 'softmax-int8-*'"),
        ("--require", "GLOB", "fail the cases or layers whose names match if they are declined"),
    ):
        parser.add_argument(flag, action="append", default=[], metavar=metavar, help=f"{purpose}; may be repeated")
    parser.add_argument(
        "--timeout",
        type=float,
        default=DEFAULT_TIMEOUT,
        metavar="SECONDS",
        help="after which a case has hung (default: %(default)g)",
    )

    layers = parser.add_argument_group("layers")
    layers.add_argument(
        "--layers",
        action="store_true",
        help="instead of the softmax cases, check each node of --model on its own, and then the whole model",
    )
    layers.add_argument(
        "--input",
        action="append",
        default=[],
        metavar="SAMPLE",
        help="a real input of that model, as a .npy file; for several, NAME=FILE for each, or one .npz",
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
    paths = {name: getattr(args, name) for name in _KINDS if getattr(args, name)}
    graph = _read_graph(args)
    sources, infos = find_inputs(args.input, graph) if graph else ({}, {})
    kept = [*args.model, *(split_source(source)[0] for source in sources.values())]
    check_outputs([(path, _KINDS[name]) for name, path in paths.items()], filter(None, [args.library, *kept]))
    if args.save.exists() and not args.save.is_dir():
        raise ArgumentError(f"--save must name a folder, but {args.save} is a file")

    report: Report | LayerReport
    if graph:
        sample = {name: read_tensor(source, _AS_STORED, infos.get(name)) for name, source in sources.items()}
        report, formats = _check_layers(subject, graph, sample, tolerance, args), _LAYER_FORMATS
    else:
        report, formats = _check_cases(subject, tolerance, args), _CASE_FORMATS

    def write(name: str, path: Path) -> None:
        with replacing(path, _KINDS[name]) as file:
            file.write(formats[name].render(report).encode())

    with ExitStack() as outputs:  # last to first; one that cannot be written does not cost the others
        outputs.callback(lambda: print(formats["text"].render(report), end=""))
        for name, path in paths.items():
            outputs.callback(write, name, path)
        if isinstance(report, LayerReport):
            save_layers(report.failures, args.save, kept)
        else:
            save_examples(report.findings, args.save, kept)
    return 0 if report.passed else 1


def _read_graph(args: argparse.Namespace) -> Graph | None:
    if not args.layers:
        if args.input:
            raise ArgumentError("--input is for --layers; add that, or leave it out to check generated softmax cases")
        return None
    if len(args.model) != 1:
        raise ArgumentError(f"--layers checks one model; give --model once, not {len(args.model)} times")
    graph = Graph(args.model[0])
    if graph.inputs and not args.input:
        raise ArgumentError(f"--layers needs a real input; give --input SAMPLE.npy for {dict(graph.inputs)}")
    return graph


def _check_cases(subject: Subject, tolerance: Tolerance, args: argparse.Namespace) -> Report:
    cases = select_cases(args.model, args.only)
    required = required_cases(cases, args.require)
    with (
        _progress(len(cases), "case") as advance,
        closing(Checker(subject, tolerance, args.timeout, required)) as checker,
    ):
        return checker.check_all(cases, advance)


def _check_layers(
    subject: Subject, graph: Graph, sample: object, tolerance: Tolerance, args: argparse.Namespace
) -> LayerReport:
    count = len(chosen_layers(graph, args.only))
    with _progress(count if args.only else 2 * count, "run") as advance:  # each layer, each pair and the whole
        return check_layers(subject, graph, sample, tolerance, args.timeout, args.only, args.require, advance)


@contextmanager
def _progress(total: int, unit: str) -> Iterator[Callable[[Result | Outcome | None], None]]:
    tqdm = import_extra("tqdm", "tflite", "checking a delegate").tqdm
    with unwinding_on_signals(), tqdm(total=total, unit=unit, leave=False, disable=None) as bar:
        failed = 0

        def advance(result: Result | Outcome | None) -> None:
            nonlocal failed
            failed += bool(result and result.cause)
            bar.total = max(bar.total, bar.n + 1)  # a search for a short run adds some
            bar.set_postfix(failed=failed, refresh=False)
            bar.update()

        yield advance


def _option(pair: str) -> tuple[str, str]:
    key, equals, value = pair.partition("=")
    if not (key and equals):
        raise ArgumentError(f"--option takes KEY=VALUE, not {pair!r}")
    return key, value
