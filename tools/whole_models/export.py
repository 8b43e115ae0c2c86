"""Fetches public models from Hugging Face, and makes their inputs and the forms that their users have.

It needs the packages of requirements.txt, and espeak-ng. It does not use edgesoftmax. What exists is not made again.
"""

from __future__ import annotations

import functools
import shutil
from collections.abc import Callable
from pathlib import Path

import numpy as np

from . import inputs
from .catalog import MODELS, Model, add_models_option, making, new_parser

# Takes the model, its folder, and the empty folder to fill.
Maker = Callable[[Model, Path, Path], None]


def export(model: Model, home: Path, target: Path) -> None:
    """What `optimum-cli export onnx` does, less its check of the result."""
    from optimum.exporters.onnx import main_export

    main_export(model.repository, target, model.task, library_name="transformers", do_validation=False)


def fetch_xenova(name: str, model: Model, home: Path, target: Path) -> None:
    from huggingface_hub import hf_hub_download

    repository = f"Xenova/{model.repository.partition('/')[2]}"
    shutil.copyfile(hf_hub_download(repository, f"onnx/{name}.onnx"), target / model.file)


def quantize_dynamically(source: str, model: Model, home: Path, target: Path) -> None:
    """In its best form: its convolutions are slower in int8, and without VNNI its 8-bit weights saturate."""
    import onnx
    from onnxruntime.quantization import quantize_dynamic

    cpu = Path("/proc/cpuinfo").read_text()
    quantize_dynamic(
        make(model, home, source) / model.file,
        target / model.file,
        op_types_to_quantize=["MatMul", "Gather", "Attention", "EmbedLayerNormalization"],
        per_channel=True,
        reduce_range="avx2" in cpu and "vnni" not in cpu,
        extra_options={"DefaultTensorType": onnx.TensorProto.FLOAT},
    )


def quantize_statically(activations: str, model: Model, home: Path, target: Path) -> None:
    from onnxruntime import quantization

    class Reader(quantization.CalibrationDataReader):
        samples = (inputs.text(home / "float", passage, (512,)) for passage in range(1, inputs.PASSAGES))

        def get_next(self) -> inputs.Inputs | None:
            return next(self.samples, None)

    quantization.quantize_static(
        make(model, home, "xenova") / model.file,
        target / model.file,
        Reader(),
        activation_type=quantization.QuantType[activations],
        op_types_to_quantize=["MatMul", "Softmax"],
    )


def quantize_in_blocks(model: Model, home: Path, target: Path) -> None:
    from onnxruntime.quantization.matmul_nbits_quantizer import MatMulNBitsQuantizer

    job = MatMulNBitsQuantizer(str(home / "float" / model.file), bits=8, is_symmetric=True, accuracy_level=4)
    job.process()
    job.model.save_model_to_file(str(target / model.file))


def optimize(model: Model, home: Path, target: Path) -> None:
    from onnxruntime.transformers.optimizer import optimize_model

    optimize_model(str(home / "float" / model.file), "bert").save_model_to_file(str(target / model.file))


def to_openvino(model: Model, home: Path, target: Path, *, int8: bool) -> None:
    """With 8-bit weights, OpenVINO quantizes the activations as they come, where the CPU suits it."""
    import nncf
    import openvino

    graph = openvino.Core().read_model(home / "float" / model.file)
    openvino.save_model(nncf.compress_weights(graph) if int8 else graph, target / "model.xml", compress_to_fp16=False)


def to_ctranslate2(model: Model, home: Path, target: Path) -> None:
    from ctranslate2.converters import TransformersConverter

    TransformersConverter(model.repository).convert(str(target), quantization="int8", force=True)


MAKERS: dict[str, Maker] = {
    "float": export,
    "dynamic": functools.partial(quantize_dynamically, "float"),
    "optimized": optimize,
    "optimized_dynamic": functools.partial(quantize_dynamically, "optimized"),
    "nbits": quantize_in_blocks,
    "xenova": functools.partial(fetch_xenova, "model"),
    "xenova_dynamic": functools.partial(fetch_xenova, "model_quantized"),
    "qdq_uint8": functools.partial(quantize_statically, "QUInt8"),
    "qdq_int8": functools.partial(quantize_statically, "QInt8"),
    "openvino": functools.partial(to_openvino, int8=False),
    "openvino_int8": functools.partial(to_openvino, int8=True),
    "ctranslate2": to_ctranslate2,
}


def make(model: Model, home: Path, form: str) -> Path:
    if not (home / form).exists():
        with making(home / form) as target:
            MAKERS[form](model, home, target)
    return home / form


def main() -> None:
    parser = new_parser(__doc__)
    add_models_option(parser)
    parser.add_argument("--forms", nargs="+", choices=MAKERS, default=list(MAKERS), help="only these")
    args = parser.parse_args()
    for name in args.only:
        model, home = MODELS[name], args.folder / name
        make(model, home, "float")
        if not all((home / f"{input_name}.npz").exists() for input_name in model.inputs):
            for input_name, arrays in inputs.make_inputs(model, home / "float").items():
                np.savez(home / f"{input_name}.npz", **arrays)
        for form in model.all_forms:
            if form in args.forms:
                make(model, home, form)


if __name__ == "__main__":
    main()
