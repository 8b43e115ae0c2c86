"""The lines of Python with which `accelerate` ends: how to make a sample, and how to load the result."""

from __future__ import annotations

import json
import os
from collections.abc import Mapping, Sequence
from pathlib import Path

from ..core.tensor_info import TensorInfo

_LISTED_INPUTS = 6
_OPTIONS = [
    "import edgesoftmax, onnxruntime",
    "options = onnxruntime.SessionOptions()",
    "options.register_custom_ops_library(edgesoftmax.onnxruntime_path())",
]
# Optimum has a class for each, with ORTModel before it.
_TASKS = (
    "ForSequenceClassification ForTokenClassification ForQuestionAnswering ForMultipleChoice ForMaskedLM ForCausalLM "
    "ForImageClassification ForSemanticSegmentation ForAudioClassification ForAudioFrameClassification ForCTC"
)


def making_a_sample(inputs: Mapping[str, TensorInfo], verbose: bool) -> list[str]:
    entries = [f"    {name!r}: ...,  # {_describe(info)}" for name, info in inputs.items()]
    if len(entries) > _LISTED_INPUTS and not verbose:
        entries[_LISTED_INPUTS - 1 :] = [f"    # and {len(entries) - _LISTED_INPUTS + 1} more, which --verbose lists"]
    return ["numpy.savez('sample.npz', **{", *entries, "})"]


def loading_a_file(target: str) -> list[str]:
    return [*_OPTIONS, f"session = onnxruntime.InferenceSession({target!r}, options)"]


def loading_a_folder(target: str, models: Sequence[str]) -> list[str]:
    kind = _optimum_class(Path(target), models)
    if kind is None:
        return loading_a_file(os.path.join(target, models[0]))
    loading = f"model = {kind}.from_pretrained({target!r}, session_options=options)"
    return [_OPTIONS[0], f"from optimum.onnxruntime import {kind}", *_OPTIONS[1:], loading]


def loading_with_the_delegate(source: str, int8: bool) -> list[str]:
    options = ', {"int8": "true"}' if int8 else ""
    return [
        "import edgesoftmax",
        "from ai_edge_litert.interpreter import Interpreter, load_delegate",
        f"delegate = load_delegate(edgesoftmax.delegate_path(){options})",
        f"interpreter = Interpreter({source!r}, experimental_delegates=[delegate])",
    ]


def _describe(info: TensorInfo) -> str:
    return f"{info.dtype}, shape ({', '.join('any' if size is None else str(size) for size in info.shape)})"


def _optimum_class(folder: Path, models: Sequence[str]) -> str | None:
    """None unless the folder looks like an export of Transformers. A model may be exported without its head."""
    from ..onnx.model_file import ModelFile

    try:
        config = json.loads((folder / "config.json").read_bytes())
        architecture = str((config.get("architectures") or [""])[0]).replace("LMHeadModel", "ForCausalLM")
    except (OSError, ValueError, AttributeError, LookupError, TypeError):
        return None
    if encoder := next((name for name in models if Path(name).name.startswith("encoder_model")), None):
        first = [value.name for value in ModelFile.open(folder / encoder).inputs[:1]]
        kinds = {"input_features": "SpeechSeq2Seq", "pixel_values": "Vision2Seq"}
        return "ORTModelFor" + next((kind for name, kind in kinds.items() if name in first), "Seq2SeqLM")
    outputs = [value.name for value in ModelFile.open(folder / models[0]).graph.outputs]
    if "last_hidden_state" in outputs or "token_embeddings" in outputs:
        return "ORTModelForFeatureExtraction"
    return "ORTModel" + next((task for task in _TASKS.split() if architecture.endswith(task)), "ForCustomTasks")
