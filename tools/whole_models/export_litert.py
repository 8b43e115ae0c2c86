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
from .catalog import MODELS, TFLITE_FILE, Model, add_models_option, making, new_parser


class Encoder(torch.nn.Module):
    def __init__(self, repository: str) -> None:
        super().__init__()
        whole = transformers.AutoModel.from_pretrained(repository)
        self.model = whole.encoder if whole.config.is_encoder_decoder else whole
        self.eval()

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return self.model(x).last_hidden_state


def convert(model: Model, home: Path, target: Path) -> None:
    (x,) = np.load(home / f"{model.inputs[0]}.npz").values()
    litert_torch.convert(Encoder(model.repository), (torch.from_numpy(x),)).export(str(target / TFLITE_FILE))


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
        for form, maker in {"tflite": convert, "tflite_int8": quantize_on_speech}.items():
            if form in model.sources and not (home / form).exists():
                with making(home / form) as target:
                    maker(model, home, target)


if __name__ == "__main__":
    main()
