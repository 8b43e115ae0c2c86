"""Prints the tables of docs/boards.md, or with --write puts each between its marks in that file."""

from __future__ import annotations

import argparse
import re
import tempfile
from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np

from . import cmsis
from . import linear as linear_layer
from . import model as whole_model
from .count import COLUMNS, SHAPE, count_attention, count_in_c, count_in_python, sample_job
from .cycles import CORES, cycles_per_element, hot_blocks
from .firmware import CORTEX_M4, CORTEX_M55, Core
from .footprint import footprint, footprint_of
from .machines import A7, A53, A76, M4, M4_INT8, M55, M55_INT8, M55_INTEGER, N2
from .replay import replay

Rows = Iterator[Iterable[object]]
HEADINGS = [f"{dtype} {op.replace('_', '-')}" for dtype, op in COLUMNS]
RUNTIMES = {
    "edgesoftmax": "**edgesoftmax**",
    "ai_edge_litert": "LiteRT",
    "onnxruntime": "ONNX Runtime",
    "tflite_runtime": "tflite-runtime",
}


def peers() -> Rows:
    yield ["target", "runtime", *HEADINGS]
    for machine in (A53, A7):
        for runtime, name in RUNTIMES.items():
            if machine == A53 or runtime in ("edgesoftmax", "tflite_runtime"):
                version = "".join(
                    path.stem.split("-")[1] for path in machine.python.parent.glob(f"site/{runtime}-*-info")
                )
                counts = count_in_python(machine, runtime)
                yield [machine.target, f"{name} {version}".strip(), *(f"{each:.2f}" if each else "" for each in counts)]


def attention() -> Rows:
    dtypes = "float32", "int8"
    yield ["core", "runtime", *dtypes]
    for machine in (A53, A76):
        for runtime in ("edgesoftmax", "ai_edge_litert"):
            with linear_layer.identified(machine):
                counts = count_attention(machine, runtime, dtypes)
            yield [machine.cpu, RUNTIMES[runtime], *(f"{each:.1f}" for each in counts)]


def linear() -> Rows:
    yield ["core", "runtime", *(" x ".join(map(str, shape)) for shape in linear_layer.SHAPES)]
    for machine, (core, *_) in linear_layer.CORES.items():
        for runtime in ("edgesoftmax", *(["tflite_runtime"] if machine == A7 else ["ai_edge_litert", "onnxruntime"])):
            costs = linear_layer.costs(machine, runtime)
            yield [
                core,
                RUNTIMES[runtime],
                *(f"{count:.1f}" + f"; {cycles or 0:.1f}" * bool(cycles) for count, cycles in costs),
            ]


def model() -> Rows:
    yield ["core", "tokens", "dynamic int8", "**edgesoftmax**", "ratio", "dynamic error", "our error"]
    with tempfile.TemporaryDirectory() as folder:
        sides = whole_model.dynamic_forms(Path(folder)), whole_model.accelerated_forms(Path(folder))
        for machine in (A53, A76, N2):
            costs = (whole_model.least_costs(machine, forms) for forms in sides)
            for tokens, theirs, ours in zip(whole_model.TOKENS, *costs):
                yield [
                    *(linear_layer.CORES[machine][0], tokens),
                    *(f"{each.instructions / 1e6:.1f}" for each in (theirs, ours)),
                    f"{ours.instructions / theirs.instructions:.2f}",
                    *(f"{each.error:.3f}" for each in (theirs, ours)),
                ]


def shapes() -> Rows:
    yield ["target", "shape", "axis", *HEADINGS]
    for machine in (A53, A7):
        for shape, axis in [((4096, 2), 1), ((1024, 12), 1), ((256, 128), 1), ((1, 32000), 1), ((21, 1024), 0)]:
            counts = [count_in_c(machine, sample_job(*column, shape, axis)) / np.prod(shape) for column in COLUMNS]
            yield [machine.target, " x ".join(map(str, shape)), axis, *(f"{each:.2f}" for each in counts)]


def cycles() -> Rows:
    yield ["core", *HEADINGS]
    columns = [cycles_per_element(hot_blocks(sample_job(*column, SHAPE))) for column in COLUMNS]
    for core, row in zip(CORES, zip(*columns)):
        yield [core, *(f"{each:.1f}" for each in row)]


def flash() -> Rows:
    yield ["target", "build", "flash, bytes", "static RAM, bytes"]
    for machine in (M4_INT8, M4, M55_INT8, M55, M55_INTEGER):
        used = footprint(machine)
        yield [machine.target, f"small, {machine.types or 'the default four'}", f"{used.flash:,}", used.static_ram]
    for core in (CORTEX_M4, CORTEX_M55):
        for name, library in [
            ("**the drop-in**", cmsis.drop_in(core)),
            ("CMSIS-NN's three", cmsis.real(core, "clang")),
        ]:
            used = footprint_of(core.cpu, library.objects, cmsis.FUNCTIONS)
            yield [core.cpu, name, f"{used.flash:,}", used.static_ram]


def calls() -> Rows:
    yield ["core", "type", "through", *(f"1 x {length}" for length in cmsis.LENGTHS), "flash", "stack", "plan"]
    for core, dtype in cmsis.CONTESTS:
        theirs = [cmsis.count_real(core, dtype, length) for length in cmsis.LENGTHS]
        first = core.machine.target, dtype
        sizes = [""] * 2 if dtype == "float32" else _sizes(cmsis.real(core, "clang"), dtype)
        yield [*first, "CMSIS-NN", *(f"{count:,.0f}" for count in theirs), *sizes, ""]
        for name, counts, sizes in _our_calls(core, dtype):
            yield [*first, name, *(f"{our:,.0f} ({our / their:.2f})" for our, their in zip(counts, theirs)), *sizes]


def _our_calls(core: Core, dtype: str) -> Iterator[tuple[str, list[float], list[str]]]:
    if dtype != "float32":
        library = cmsis.drop_in(core)
        counts = [library.count(cmsis.sample_call(dtype, length)) for length in cmsis.LENGTHS]
        yield "**the drop-in**", counts, [*_sizes(library, dtype), ""]
    for mode in ("accurate",) if dtype == "float32" else ("tflite", "accurate"):
        jobs = [sample_job(dtype, "softmax", (1, length), mode=mode) for length in cmsis.LENGTHS]
        outcomes = replay(core.machine, jobs)[0]
        stack, plan = max(each.stack_bytes for each in outcomes), max(each.plan_bytes for each in outcomes)
        yield f"`es_run`, {mode}", [count_in_c(core.machine, job) for job in jobs], ["", f"{stack:,}", f"{plan:,}"]


def _sizes(library: cmsis.Library, dtype: str) -> list[str]:
    """The flash of one function, and its stack for the shortest row and for the longest."""
    function = "arm_softmax_s8" if dtype == "int8" else "arm_softmax_s16"
    stacks = {library.replay([cmsis.sample_call(dtype, cmsis.LENGTHS[end])])[1] for end in (0, -1)}
    flash = footprint_of(library.core.cpu, library.objects, [function]).flash
    return [f"{flash:,}", " to ".join(f"{stack:,}" for stack in sorted(stacks))]


TABLES = {table.__name__: table for table in (peers, attention, linear, model, shapes, cycles, flash, calls)}


def markdown(rows: Rows) -> str:
    heading, *body = (list(map(str, row)) for row in rows)
    return "".join(f"| {' | '.join(row)} |\n" for row in [heading, ["---"] * len(heading), *body])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tables", nargs="+", choices=list(TABLES), default=list(TABLES))
    parser.add_argument("--write", type=Path, metavar="PAGE")
    args = parser.parse_args()
    for name in args.tables:
        table = markdown(TABLES[name]())
        print(table, flush=True)
        if args.write:
            marked = rf"(?<=<!-- {name} -->\n).*?(?=<!-- end -->)"
            args.write.write_text(re.sub(marked, table, args.write.read_text(), count=1, flags=re.DOTALL))


if __name__ == "__main__":
    main()
