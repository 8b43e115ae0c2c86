"""Labels as people save them."""

import csv
import io
from pathlib import Path

import pytest

import edgesoftmax as es
from edgesoftmax.formats import text_files
from edgesoftmax.formats.label_files import read_labels

ANIMALS = {0: "dog", 1: "cat", 2: "bee", 3: "barn owl"}


@pytest.mark.parametrize("mark", ["", "\ufeff"])
@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize("ending", ["", "\n", "\n\n", "\n \n\n"])
def test_labels_as_editors_save_them(saved, mark, newline, ending):
    def read(lines, count):
        return read_labels(saved(mark + ("\n".join(lines) + ending).replace("\n", newline)), count)

    labels = ["café", "", "hot dog", "a\x85b\x0c\u2028", "猫"]
    assert read(labels, 5) == dict(enumerate(labels))
    assert read(["1 cat", "0 dog", "", "3 barn owl ", "2 bee"], 4) == ANIMALS


def test_a_space_can_be_a_label(saved):
    assert read_labels(saved("a\nb\n \n\n"), 3) == {0: "a", 1: "b", 2: " "}
    assert read_labels(saved("1 a\n0  \n"), 2) == {0: " ", 1: "a"}


@pytest.mark.parametrize(
    "form", ["{} {}", "{}:{}", "{}: {}", "{} : {}", "{}\t{}", "{:3}  {}", "{:03} {}", "{},{}", "{};{}", "{}. {}"]
)
def test_numbered_labels(saved, form):
    assert read_labels(saved("\n".join(form.format(n, ANIMALS[n]) for n in (1, 0, 3, 2))), 4) == ANIMALS


QUOTED = {0: "red, fox", 1: '12" pizza', 2: "50 km/h", 3: "owl"}


@pytest.mark.parametrize("quoting", [csv.QUOTE_MINIMAL, csv.QUOTE_NONNUMERIC, csv.QUOTE_ALL])
@pytest.mark.parametrize(("suffix", "delimiter"), [(".csv", ","), (".TSV", "\t"), (".txt", ",")])
def test_labels_as_a_table(saved, quoting, suffix, delimiter):
    def read(rows):
        text = io.StringIO()
        csv.writer(text, delimiter=delimiter, quoting=quoting).writerows(rows)
        return read_labels(saved(text.getvalue(), suffix), 4)

    assert read(reversed(QUOTED.items())) == QUOTED
    if suffix != ".txt":
        assert read((float(number), label) for number, label in QUOTED.items()) == QUOTED
        assert read([label] for label in QUOTED.values()) == QUOTED
        assert read([*pair, "", ""] for pair in QUOTED.items()) == QUOTED


def test_plain_text_keeps_its_quotes(saved):
    vocabulary = ['"', '"a"', "red, fox"]
    assert read_labels(saved("\n".join(vocabulary), ".txt"), 3) == dict(enumerate(vocabulary))


def test_numbered_labels_name_the_best_classes_and_may_have_gaps(terminal, logits):
    Path("labels.txt").write_text("3 owl\n1 cat\n")
    rows = terminal.succeeds("run x.npy --labels labels.txt").splitlines()[1:]
    assert [row.split()[3:] for row in rows] == [["cat"], ["owl"], []]


@pytest.mark.parametrize(
    "labels",
    [
        ["1", "0", "2"],
        ["100 km/h", "0 km/h", "30 km/h"],
        ["1 star", "2 stars", "3 stars"],
        ["1 euro", "1 cent", "2 euros"],
        ["1:00", "0:00", "2:00"],
        ["1 cat", "0 dog", "owl"],
    ],
)
def test_numbers_that_belong_to_the_labels_stay(saved, labels):
    assert read_labels(saved("\n".join(labels)), 3) == dict(enumerate(labels))


@pytest.mark.parametrize(
    "text",
    [
        '\ufeff["dog", "cat",\r\n"bee", "barn owl"]',
        '{"1": "cat", "0": "dog", "3": "barn owl", "2": "bee"}',
        '{"hidden_size": 8, "id2label": {"1": "cat", "0": "dog", "3": "barn owl", "2": "bee"}, "label2id": {}}',
        '{"cat": 1, "dog": 0, "barn owl": 3, "bee": 2}',
    ],
)
def test_labels_in_json(saved, text):
    assert read_labels(saved(text, ".json"), 4) == ANIMALS


def test_a_large_number_costs_no_memory(saved):
    assert read_labels(saved(f"0 dog\n{2**50} cat")) == {0: "dog", 2**50: "cat"}


@pytest.mark.parametrize(
    ("content", "suffix", "cause"),
    [
        ("", ".txt", "0 labels, but there are 3"),
        ("a\nb\n\n", ".txt", "2 labels, but there are 3"),
        ("name\na\nb\nc\n", ".txt", "4 labels, but there are 3"),
        ("a\nb\né\n".encode("latin-1"), ".txt", "save it as UTF-8"),
        ("a\nb\nc\n".encode("utf-16"), ".txt", "save it as UTF-8"),
        ("a" * 101, ".txt", "over the limit"),
        ("0 a\n1 b", ".txt", "2 labels, but there are 3"),
        ("0 a\n7 b", ".txt", "2 labels numbered up to 7"),
        ("0 a\n2 b\n2 c", ".txt", "two labels for class 2"),
        ('0,a\n1,"b\n2,c', ".csv", "as a table"),
        ("id,label\n2,a\n0,b", ".csv", "'id,label' is not a class's number"),
        ("2 a\n1 b\n3 c", ".txt", "numbered from 1"),
        ('{"1": "a", "2": "b", "3": "c"}', ".json", "3 labels numbered up to 3"),
        ('{"0": "a", "2": "b", "2": "c"}', ".json", "'2' is there twice"),
        ('{"a": 0, "b": 2, "c": 2}', ".json", "two labels for class 2"),
        ('{"a": 0, "b": 1.5, "c": 2}', ".json", "'1.5'"),
        ('{"model_type": "bert"}', ".json", "that has id2label"),
        ('{"id2label": null}', ".json", "holds no labels"),
        ('["a", null, "c"]', ".json", "'1': None"),
        ('["a", "b", "c"', ".json", "as JSON: .* line 1"),
    ],
)
def test_labels_that_do_not_fit(saved, monkeypatch, content, suffix, cause):
    monkeypatch.setattr(text_files, "MAX_CHARACTERS", 100)
    with pytest.raises(es.ArgumentError, match=cause):
        read_labels(saved(content, suffix), 3)
