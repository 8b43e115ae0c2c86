"""The models that are measured, and where their files lie.

FOLDER/MODEL/INPUT.npz is a real input, and FOLDER/MODEL/FORM/ holds one form of the model. The form "float" is
Optimum's export, and the truth for all others. `accelerate` makes FORM+exact of a form, and with `int8` FORM+int8.
"""

from __future__ import annotations

import argparse
import contextlib
import shutil
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

# The inputs of each kind of model, smallest first.
INPUTS = {
    "text": ("16_tokens", "128_tokens", "padded_batch", "512_tokens"),
    "picture": ("photograph",),
    "speech": ("speech",),
    "decoder": ("token_after_128", "token_after_512", "prompt_of_128"),
}
OTHER_ENGINES = ("nbits", "openvino", "openvino_int8", "ctranslate2")
PEERS_INPUT = "128_tokens"
TFLITE_FILE = "model.tflite"
# The models that have .tflite forms, and the input whose shape those take.
LITERT_INPUTS = {"minilm": "128_tokens", "dinov2": "photograph", "whisper": "speech"}


class Model(NamedTuple):
    name: str
    title: str
    repository: str
    kind: str
    task: str = "feature-extraction"
    file: str = "model.onnx"
    """The one that is measured, where an export has several."""
    sources: tuple[str, ...] = ()
    """The forms that we accelerate, besides "float"."""
    peers: tuple[str, ...] = ()
    """The forms that we are set beside at PEERS_INPUT, besides "float" and "dynamic"."""
    only: tuple[str, ...] = ()

    @property
    def inputs(self) -> tuple[str, ...]:
        return self.only or INPUTS[self.kind]

    def forms(self, input_name: str) -> list[str]:
        """All that run on this input."""
        sources = ("float", *self.sources)
        ours = [f"{source}+{way}" for source in sources for way in ways(source)]
        return list(dict.fromkeys([*sources, "dynamic", *ours, *(self.peers if input_name == PEERS_INPUT else ())]))

    @property
    def all_forms(self) -> list[str]:
        return self.forms(PEERS_INPUT)


def ways(source: str) -> tuple[str, ...]:
    """Statically quantized models are measured without `int8` only. `litert` measures LiteRT's with it."""
    return ("exact",) if source.startswith(("tflite", "qdq")) else ("exact", "int8")


MODELS = {
    model.name: model
    for model in (
        Model(
            "minilm",
            "MiniLM",
            "sentence-transformers/all-MiniLM-L6-v2",
            "text",
            sources=(
                *("dynamic", "optimized", "optimized_dynamic", "nbits"),
                *("xenova", "xenova_dynamic", "qdq_uint8", "qdq_int8"),
            ),
            peers=OTHER_ENGINES,
        ),
        Model(
            "distilbert",
            "DistilBERT",
            "distilbert/distilbert-base-uncased-finetuned-sst-2-english",
            "text",
            "text-classification",
        ),
        Model("mpnet", "MPNet", "sentence-transformers/all-mpnet-base-v2", "text"),
        Model("t5", "T5-small's encoder", "google-t5/t5-small", "text", "text2text-generation", "encoder_model.onnx"),
        Model("dinov2", "DINOv2-small", "facebook/dinov2-small", "picture", sources=("tflite",)),
        Model("vit", "ViT-base", "google/vit-base-patch16-224", "picture", "image-classification"),
        Model(
            "whisper",
            "Whisper-tiny's encoder",
            "openai/whisper-tiny",
            "speech",
            "automatic-speech-recognition-with-past",
            "encoder_model.onnx",
            sources=("dynamic", "tflite", "tflite_int8"),
        ),
        Model(
            "smollm2",
            "SmolLM2-135M",
            "HuggingFaceTB/SmolLM2-135M-Instruct",
            "decoder",
            "text-generation-with-past",
            sources=("dynamic",),
        ),
        Model("bert", "BERT-base", "google-bert/bert-base-uncased", "text", peers=OTHER_ENGINES, only=(PEERS_INPUT,)),
    )
}


def new_parser(description: str | None) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path, help="where the models lie")
    return parser


def add_models_option(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--only", nargs="+", choices=MODELS, default=list(MODELS), help="these models")


@contextlib.contextmanager
def making(folder: Path) -> Iterator[Path]:
    """An empty folder, which takes the place of `folder` once it is complete."""
    print(f"Making {folder}", flush=True)
    partial = folder.with_name(f"{folder.name}.partial")
    shutil.rmtree(partial, ignore_errors=True)
    partial.mkdir(parents=True)
    yield partial
    shutil.rmtree(folder, ignore_errors=True)
    partial.rename(folder)
