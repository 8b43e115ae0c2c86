"""all-MiniLM-L6-v2 in ONNX Runtime under QEMU: the instructions and the error of one run, ours and dynamic int8's."""

from __future__ import annotations

from pathlib import Path
from typing import NamedTuple

import numpy as np
import onnx
import onnxruntime
import tokenizers
from huggingface_hub import hf_hub_download
from onnxruntime.quantization import quantize_dynamic

import edgesoftmax as es

from .count import counts_in, plugin
from .linear import identified
from .machines import ROOT, Machine

REPOSITORY = "Xenova/all-MiniLM-L6-v2"
TOKENS = (16, 128)


class Cost(NamedTuple):
    instructions: int
    error: float


def source() -> str:
    return hf_hub_download(REPOSITORY, "onnx/model.onnx")


def accelerated_forms(folder: Path) -> list[Path]:
    es.accelerate(source(), folder / "fast.onnx", int8=True)
    return [folder / "fast.onnx"]


def dynamic_forms(folder: Path) -> list[Path]:
    """As exported, and after the runtime's optimizer for transformers, which fuses attention."""
    from onnxruntime.transformers.optimizer import optimize_model  # which imports PyTorch

    plain, fused = folder / "dynamic.onnx", folder / "fused_dynamic.onnx"
    quantize_dynamic(source(), plain, per_channel=True)
    optimize_model(source(), opt_level=0).save_model_to_file(str(fused))
    quantize_dynamic(fused, fused, per_channel=True, extra_options={"DefaultTensorType": onnx.TensorProto.FLOAT})
    return [plain, fused]


def sample(tokens: int) -> dict[str, np.ndarray]:
    """The start of the licence, which is real English and never changes."""
    tokenizer = tokenizers.Tokenizer.from_file(hf_hub_download(REPOSITORY, "tokenizer.json"))
    tokenizer.no_padding()
    tokenizer.enable_truncation(tokens)
    ids = np.array([tokenizer.encode((ROOT / "LICENSE").read_text()).ids])
    return {"input_ids": ids, "attention_mask": np.ones_like(ids), "token_type_ids": np.zeros_like(ids)}


def costs(machine: Machine, model: Path) -> list[Cost]:
    """For each of TOKENS."""
    samples = {model.with_name(f"{tokens}.npz"): sample(tokens) for tokens in TOKENS}
    for path, feeds in samples.items():
        np.savez(path, **feeds)
    with identified(machine):
        log = machine.run_python("tools/arm/model_guest.py", model, *samples, QEMU_PLUGIN=str(plugin())).stderr
    counts = np.diff(counts_in(log)[-1 - 2 * len(samples) : -1])[::2]

    in_float, errors = onnxruntime.InferenceSession(source()), []
    for path, feeds in samples.items():
        expected = in_float.run(None, feeds)[0]
        errors.append(np.linalg.norm(np.load(f"{path}.output.npy") - expected) / np.linalg.norm(expected))
    return list(map(Cost, counts, errors))


def least_costs(machine: Machine, forms: list[Path]) -> list[Cost]:
    """For each of TOKENS, that of the form with the fewest instructions."""
    return list(map(min, zip(*(costs(machine, form) for form in forms))))
