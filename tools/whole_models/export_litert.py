"""Adds the .tflite forms to the folder that `export` made.

It needs the packages of requirements-litert.txt, and espeak-ng. It does not use edgesoftmax.
"""

from __future__ import annotations

from pathlib import Path

import litert_torch
import numpy as np
import torch
import transformers
from ai_edge_quantizer import quantizer, recipe

from . import inputs
from .catalog import LITERT_INPUTS, MODELS, TFLITE_FILE, Model, add_models_option, making, new_parser


class Encoder(torch.nn.Module):
    def __init__(self, repository: str) -> None:
        super().__init__()
        whole = transformers.AutoModel.from_pretrained(repository)
        self.model = whole.encoder if whole.config.is_encoder_decoder else whole
        self.eval()

    def forward(self, *inputs: torch.Tensor) -> torch.Tensor:
        return self.model(*inputs).last_hidden_state


def convert(model: Model, home: Path, target: Path) -> None:
    sample = tuple(map(torch.from_numpy, np.load(home / f"{LITERT_INPUTS[model.name]}.npz").values()))
    litert_torch.convert(Encoder(model.repository), sample).export(str(target / TFLITE_FILE))


def quantize_dynamically(model: Model, home: Path, target: Path) -> None:
    job = quantizer.Quantizer(str(home / "tflite" / TFLITE_FILE), recipe.dynamic_wi8_afp32())
    job.quantize().export_model(str(target / TFLITE_FILE))


def quantize_on_speech(model: Model, home: Path, target: Path) -> None:
    job = quantizer.Quantizer(str(home / "tflite" / TFLITE_FILE), recipe.static_wi8_ai8())
    samples = [
        {"args_0": inputs.speech(home / "float", inputs.spoken_passage(passage))["input_features"]}
        for passage in range(1, inputs.PASSAGES)
    ]
    job.quantize(job.calibrate({"serving_default": samples})).export_model(str(target / TFLITE_FILE))


def main() -> None:
    parser = new_parser(__doc__)
    add_models_option(parser)
    args = parser.parse_args()
    for name in args.only:
        model, home = MODELS[name], args.folder / name
        makers = {"tflite": convert, "tflite_dynamic": quantize_dynamically} if name in LITERT_INPUTS else {}
        makers |= {"tflite_int8": quantize_on_speech} if "tflite_int8" in model.sources else {}
        for form, maker in makers.items():
            if not (home / form).exists():
                with making(home / form) as target:
                    maker(model, home, target)


if __name__ == "__main__":
    main()
