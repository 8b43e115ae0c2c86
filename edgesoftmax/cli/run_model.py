"""`run` on a .tflite or .onnx model."""

from __future__ import annotations

import argparse
from collections.abc import Collection, Mapping
from pathlib import Path

import numpy as np

from ..core.arguments import as_axis
from ..core.arrays import HostArray
from ..core.dtypes import integer_range, is_float
from ..core.errors import ArgumentError
from ..core.qtensor import QTensor
from ..core.tensor_info import TensorInfo, quantization_of
from ..formats.label_files import class_count, read_labels
from ..loading import load
from ..support.quiet import stderr_discarded
from . import display, options
from .messages import printing_beside, warn
from .reading import by_name, find_inputs, read_tensor, split_source
from .saving import check_targets, save


def run_model(args: argparse.Namespace) -> None:
    options.refuse(args, ("op", "beta", "dtype"), "a model, which has its own operations")
    if args.axis != -1 and not args.top:
        raise ArgumentError("--axis does not change a model; it only says which axis --top ranks")
    backends = None if args.backend is None else [args.backend]
    with stderr_discarded():
        model = load(
            args.source,
            backends,
            threads=args.threads,
            int8=args.int8,
            inputs=args.cut_inputs,
            outputs=args.cut_outputs,
        )
    sources, infos = find_inputs(args.inputs, model)
    if not sources:
        raise ArgumentError(f"give a .npy file for each input after the model; it takes {dict(model.inputs)}")
    if len(sources) > 1:
        options.refuse(args, ("scale", "zero_point", "shape", "input_dtype"), "several inputs")
    inputs = {name: read_tensor(source, args, infos.get(name)) for name, source in sources.items()}
    with stderr_discarded():  # a signature is prepared at its first run
        results = model.run(inputs)

    targets = {name: options.destination(file) for name, file in by_name(args.output, results, "output").items()}
    check_targets(targets.values(), [args.source, args.labels, *(split_source(each)[0] for each in sources.values())])
    lengths = {name: _class_count(result, args.axis) for name, result in results.items() if args.top}
    labels = _labels(args.labels, lengths.values()) if args.labels else {}
    with printing_beside(targets.values()):
        save({path: results[name] for name, path in targets.items()})
        for name, result in results.items():
            if args.top:
                print(f"{name}: {display.describe(result)}")
                _show_top(result, args.top, args.axis, labels if lengths[name] in (None, class_count(labels)) else {})
            elif not targets:
                print(display.whole(name, result))
    for name in sources:
        if name in infos:
            _warn_of_saturation(sources[name], inputs[name], infos[name])


def _warn_of_saturation(source: str, tensor: HostArray | QTensor, info: TensorInfo) -> None:
    quantization = quantization_of(info)
    if quantization is None or isinstance(tensor, QTensor) or not is_float(tensor.dtype):
        return
    scale, zero_point = quantization.broadcast(tensor.ndim)
    low, high = ((limit - zero_point) * scale for limit in integer_range(info.dtype))
    slack = 1.5 * scale  # an input meant for -1 to 1 often ends a step short of 1
    if count := np.count_nonzero((tensor < low - slack) | (tensor > high + slack)):
        warn(
            f"{source} runs from {float(tensor.min()):.4g} to {float(tensor.max()):.4g}, but the model's input only "
            f"from {low.min():.4g} to {high.max():.4g}, so {count:,} of {tensor.size:,} values were saturated; "
            f"rescale them or, if they are the stored integers, give them as {info.dtype}"
        )


def _holds_class_ids(result: HostArray | QTensor) -> bool:
    """As ArgMax and TopK give them. Narrower integers may be quantized scores."""
    return result.dtype.kind in "iu" and result.dtype.itemsize >= 4


def _class_count(result: HostArray | QTensor, axis: int) -> int | None:
    """Ids do not tell how many classes there are."""
    return None if _holds_class_ids(result) else result.shape[as_axis(axis, len(result.shape))]


def _labels(path: Path, class_counts: Collection[int | None]) -> Mapping[int, str]:
    known = [count for count in class_counts if count is not None]
    return read_labels(path, *known) if len(known) == len(class_counts) else read_labels(path)


def _show_top(result: HostArray | QTensor, count: int, axis: int, labels: Mapping[int, str]) -> None:
    """A model's scores are ranked as they are: a second softmax would flatten its probabilities."""
    values = display.reals(result)
    if _holds_class_ids(result):
        lines = display.class_ids(values, labels)
    else:
        order = np.argsort(-values.astype(np.float64), axis, kind="stable")
        indices = order.take(range(min(count, values.shape[axis])), axis)
        lines = display.ranking(np.take_along_axis(values, indices, axis), indices, axis, "score", labels)
    for line in lines:
        print(line)
