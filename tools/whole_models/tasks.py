"""Runs whole tasks on the float model, on dynamic int8 and on `accelerate(int8=True)`, and says what changed.

labels       SST-2's sentences through DistilBERT
transcripts  synthesised speech through Whisper, in Optimum
text         SmolLM2's greedy answers, through its cache
"""

from __future__ import annotations

import csv
import difflib
import re
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
import transformers

import edgesoftmax as es

from . import engines, inputs
from .catalog import new_parser
from .errors import mean_divergence
from .tables import OURS, markdown

FORMS = {"float": "float", "dynamic": "dynamic int8", OURS: "edgesoftmax"}
SPOKEN = (
    "The weather will be cold and windy tomorrow morning.",
    "Please turn off the lights in the kitchen and lock the front door.",
    "My train leaves the station at half past seven.",
    "She bought three apples, a loaf of bread and a bottle of milk.",
    "The children played in the garden until it was too dark to see the ball.",
    "Could you tell me the way to the nearest hospital?",
    "A small computer can understand speech without a connection to the internet.",
    "We walked along the river for an hour, and then we had lunch in a quiet village.",
)
QUESTIONS = (
    "Why is the sky blue?",
    "Write a Python function that reverses a string.",
    "Give me three tips for sleeping well.",
    "Tell a short story about a fox.",
)
NEW_TOKENS = 48


def labels(home: Path, data: Path) -> str:
    with data.open(newline="") as file:
        _, *examples = csv.reader(file, delimiter="\t", quoting=csv.QUOTE_NONE)
    truth = np.array([int(label) for label, _ in examples])
    tokenizer = transformers.AutoTokenizer.from_pretrained(home / "float")
    encoded = [dict(tokenizer(sentence, return_tensors="np")) for _, sentence in examples]

    def classify(form: str) -> Any:
        session = engines.new_session(home / form / "model.onnx", 1)
        return np.array([session.run(None, sentence)[0].argmax() for sentence in encoded])

    found = {form: classify(form) for form in FORMS}
    rows = (
        [title, str((found[form] != found["float"]).sum()), f"{(found[form] == truth).mean():.2%}"]
        for form, title in FORMS.items()
    )
    return markdown(("DistilBERT", f"labels that changed, of {len(truth)}", "accuracy"), rows)


def transcripts(home: Path) -> str:
    from optimum.onnxruntime import ORTModelForSpeechSeq2Seq
    from torch import from_numpy

    tokenizer = transformers.AutoTokenizer.from_pretrained(home / "float")
    recordings = [from_numpy(inputs.speech(home / "float", sentence)["input_features"]) for sentence in SPOKEN]

    def transcribe(folder: Path) -> list[str]:
        model = ORTModelForSpeechSeq2Seq.from_pretrained(folder, session_options=engines.session_options(1))
        answers = (model.generate(sound, language="en", max_new_tokens=NEW_TOKENS)[0] for sound in recordings)
        return [tokenizer.decode(answer, skip_special_tokens=True).strip() for answer in answers]

    before = transcribe(home / "float")
    with tempfile.TemporaryDirectory() as scratch:
        es.accelerate(home / "float", Path(scratch) / "fast", int8=True)
        after = transcribe(Path(scratch) / "fast")
    rows = (
        [title, str(sum(map(str.__eq__, heard, before))), str(sum(map(_words_missed, SPOKEN, heard)))]
        for title, heard in (("float", before), ("edgesoftmax", after))
    )
    words = sum(len(_words(sentence)) for sentence in SPOKEN)
    header = ("Whisper-tiny", f"transcripts as float's, of {len(SPOKEN)}", f"words missed, of {words}")
    changes = (f"float: {old}\nours:  {new}" for old, new in zip(before, after) if old != new)
    return "\n\n".join([markdown(header, rows), *changes])


def _words(sentence: str) -> list[str]:
    return re.findall(r"\w+", sentence.lower())


def _words_missed(said: str, heard: str) -> int:
    matches = difflib.SequenceMatcher(None, _words(said), _words(heard)).get_matching_blocks()
    return len(_words(said)) - sum(match.size for match in matches)


def _decode(session: Any, prompt: list[int], forced: list[int] | None = None) -> Any:
    """The logits of each step. The next token is the best, or else the next of `forced`."""
    tokens, cache, steps = prompt, None, []
    for number in range(NEW_TOKENS):
        logits, *cache = session.run(None, inputs.decoder_step(session, tokens, cache))
        steps.append(logits[0, -1])
        tokens = [forced[number] if forced else steps[-1].argmax()]
    return np.array(steps)


def text(home: Path) -> str:
    """The table has each form follow float's tokens, since after one other choice nothing is comparable."""
    tokenizer = transformers.AutoTokenizer.from_pretrained(home / "float")
    sessions = {form: engines.new_session(home / form / "model.onnx", 1) for form in FORMS}
    logits: dict[str, list[Any]] = {form: [] for form in FORMS}
    answers = []
    for question in QUESTIONS:
        prompt = tokenizer.apply_chat_template([{"role": "user", "content": question}], add_generation_prompt=True)
        free = {form: _decode(sessions[form], prompt) for form in ("float", OURS)}
        tokens = free["float"].argmax(-1).tolist()
        for form, session in sessions.items():
            logits[form].append(free[form] if form == "float" else _decode(session, prompt, tokens))
        answers.append("\n".join(f"{FORMS[form]}: {tokenizer.decode(free[form].argmax(-1))!r}" for form in free))
    joined = {form: np.concatenate(steps) for form, steps in logits.items()}
    truth = joined["float"]
    rows = (
        [title, f"{mean_divergence(joined[form], truth):.4f}", str((joined[form].argmax(-1) == truth.argmax(-1)).sum())]
        for form, title in FORMS.items()
    )
    return "\n\n".join([markdown(("SmolLM2-135M", "mean KL", f"tokens as float's, of {len(truth)}"), rows), *answers])


def main() -> None:
    parser = new_parser(f"{__doc__}\nRun `measure FOLDER accelerate` first.")
    parser.add_argument("tasks", nargs="+", choices=("labels", "transcripts", "text"))
    parser.add_argument("--sst2", type=Path, help="for labels: a header, then lines of a label, a tab and a sentence")
    args = parser.parse_args()
    if "labels" in args.tasks and not (args.sst2 and args.sst2.is_file()):
        parser.error("labels needs --sst2, the file of SST-2's development set")
    transformers.logging.set_verbosity_error()
    tasks = {
        "labels": lambda: labels(args.folder / "distilbert", args.sst2),
        "transcripts": lambda: transcripts(args.folder / "whisper"),
        "text": lambda: text(args.folder / "smollm2"),
    }
    for name in args.tasks:
        print(tasks[name](), end="\n\n", flush=True)


if __name__ == "__main__":
    main()
