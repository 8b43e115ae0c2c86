"""Real inputs: sentences of this project's manual, the same spoken by espeak-ng, and a photograph."""

from __future__ import annotations

import re
import subprocess
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime
import transformers

from .catalog import Model

Inputs = dict[str, Any]

PASSAGES = 4  # the first is for measuring, and the others for calibrating
_BATCH_LENGTHS = (64, 9, 40, 23, 52, 14, 31, 46)
_SAMPLING_RATE = 16000


def sentences(passage: int) -> list[str]:
    pages = sorted((Path(__file__).parents[2] / "docs").glob("*.md"))
    text = " ".join(" ".join(page.read_text() for page in pages).split())
    return re.findall(r"[A-Z][a-z ,]{30,}\.", text)[passage::PASSAGES]


def make_inputs(model: Model, export: Path) -> dict[str, Inputs]:
    """By the names of `model.inputs`."""
    if model.kind == "picture":
        return {"photograph": picture(export)}
    if model.kind == "speech":
        return {"speech": speech(export, spoken_passage(0))}
    session = onnxruntime.InferenceSession(export / model.file)
    if model.kind == "decoder":
        return _decoder_inputs(export, session)
    lengths = {"16_tokens": (16,), "128_tokens": (128,), "512_tokens": (512,), "padded_batch": _BATCH_LENGTHS}
    batches = {name: text(export, 0, lengths[name]) for name in model.inputs}
    return {name: {info.name: batch[info.name] for info in session.get_inputs()} for name, batch in batches.items()}


def text(export: Path, passage: int, lengths: tuple[int, ...]) -> Inputs:
    """A row of each length, padded to the longest."""
    tokenizer = transformers.AutoTokenizer.from_pretrained(export)
    source = sentences(passage)
    rows = [
        tokenizer(" ".join(source[5 * number :]), truncation=True, max_length=length)
        for number, length in enumerate(lengths)
    ]
    return dict(tokenizer.pad(rows, padding=len(rows) > 1, return_tensors="np"))


def spoken_passage(passage: int) -> str:
    """Enough to fill Whisper's 30 seconds."""
    return " ".join(sentences(passage))[:600]


def speech(export: Path, words: str) -> Inputs:
    from scipy import signal
    from scipy.io import wavfile

    with tempfile.NamedTemporaryFile() as recording:
        subprocess.run(["espeak-ng", "-w", recording.name, words], check=True)
        rate, sound = wavfile.read(recording.name)
    sound = signal.resample_poly(sound / 2**15, _SAMPLING_RATE, rate)
    extractor = transformers.AutoFeatureExtractor.from_pretrained(export)
    features = extractor(sound, sampling_rate=_SAMPLING_RATE, return_tensors="np")
    return {name: values.astype(np.float32) for name, values in features.items()}


def picture(export: Path) -> Inputs:
    from matplotlib import cbook
    from PIL import Image

    processor = transformers.AutoImageProcessor.from_pretrained(export, use_fast=False)
    pixels = processor(Image.open(cbook.get_sample_data("grace_hopper.jpg")), return_tensors="np")["pixel_values"]
    return {"pixel_values": np.ascontiguousarray(pixels, np.float32)}


def decoder_step(session: Any, tokens: Any, cache: list[Any] | None = None) -> Inputs:
    """The inputs for new `tokens`. `cache` is what the step before gave after its logits."""
    parts = [info for info in session.get_inputs() if info.name.startswith("past_key_values")]
    cache = cache or [np.zeros((1, info.shape[1], 0, info.shape[3]), np.float32) for info in parts]
    old = cache[0].shape[2]
    return {
        "input_ids": np.array([tokens], np.int64),
        "attention_mask": np.ones((1, old + len(tokens)), np.int64),
        "position_ids": np.arange(old, old + len(tokens))[None],
        **{info.name: part for info, part in zip(parts, cache)},
    }


def _decoder_inputs(export: Path, session: Any) -> dict[str, Inputs]:
    tokens = text(export, 0, (513,))["input_ids"][0]
    _, *cache = session.run(None, decoder_step(session, tokens[:512]))
    inputs = {"prompt_of_128": decoder_step(session, tokens[:128])}
    for old in (128, 512):
        past = [part[:, :, :old] for part in cache]
        inputs[f"token_after_{old}"] = decoder_step(session, tokens[old : old + 1], past)
    return inputs
