"""Logits in tables and in JSON, as people save them."""

from pathlib import Path

import numpy as np
import pytest

import edgesoftmax as es
from edgesoftmax.formats import text_files
from tests.support.contract import assert_contract

X = np.array([[1.5, -2, 300], [0, -np.inf, 0.25]])


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("x.csv", "1.5,-2,300\n0,-inf,0.25\n"),
        ("X.CSV", "\ufeff1.5,-2,3E+02\r\n0,-Inf,.25"),
        ("x.csv", '"1.5","-2","300"\r"0","-inf","0.25"\r'),
        ("x.csv", "# from savetxt\n\n 1.5 , -2 , +300\n,,\n0, -inf, 0.25\n  \n"),
        ("x.csv", "1.5, -2, 300, \n0, -inf, 0.25, \n"),
        ("x.tsv", "1.5\t-2\t300\n0\t-inf\t0.25\n"),
        ("x.txt", " 1.5   -2  300\n0\t-inf 0.25 \n"),
        ("x.json", "\ufeff[[1.5, -2, 3e2],\r\n[0, -Infinity, 0.25]]"),
        ("x.json", '{"model": "m", "logits": [[1.5, -2, 300], [0, -Infinity, 0.25]]}'),
        ("x.json:logits", '{"ids": [7, 8], "logits": [[1.5, -2, 300], [0, -Infinity, 0.25]]}'),
    ],
)
def test_every_form_gives_the_same_result(terminal, name, text):
    Path(name.partition(":")[0]).write_bytes(text.encode())
    terminal.succeeds(f"run {name} -o y.npy")
    assert_contract(np.load("y.npy"), X, "log_softmax")


@pytest.mark.parametrize(
    ("text", "values"),
    [
        ("0.0\n1\n2.5\n", [0, 1, 2.5]),
        ("0\n1\n3\n", [0, 1, 3]),
        ("0,1,2\n", [[0, 1, 2]]),
        ("0,1\n1,3\n", [[0, 1], [1, 3]]),
        ("0.0,1\n1,3.5\n", [[0, 1], [1, 3.5]]),
    ],
)
def test_lone_rows_and_columns_and_values_that_count(terminal, text, values):
    Path("x.csv").write_text(text)
    terminal.succeeds("run x.csv -o y.npy")
    assert_contract(np.load("y.npy"), np.float64(values), "log_softmax")


def test_stored_integers_in_text(terminal):
    Path("q.csv").write_text("-128,5,127\n")
    terminal.succeeds("run q.csv --input-dtype int8 --scale 0.1 --dtype float32 -o y.npy")
    assert_contract(np.load("y.npy"), es.QTensor(np.int8([[-128, 5, 127]]), 0.1), "log_softmax")


@pytest.mark.parametrize(
    ("arguments", "text", "cause"),
    [
        ("x.csv", "\n", "no numbers"),
        ("x.csv", "cat,dog\n1,2\n", "line 1, column 1: 'cat' is not a number"),
        ("x.csv", "1,5;2,5\n", "'5;2' is not a number"),
        ("x.csv", '"1,5","2,5"\n', "line 1, column 1: '1,5' is not a number"),
        ("x.csv", "1,2\n\n3,\n", "line 3, column 2: ''"),
        ("x.csv", "1,2\n#NUM!,4\n", "line 2, column 1: '#NUM!'"),
        ("x.csv", "1,2,3\n4,5", "line 2: it has 2 values, but the rows before it have 3"),
        ("x.csv", "0,1,2\n0.5,3.0,1.0\n", "first row of x.csv counts from 0"),
        ("x.csv", "0,0.5,3.0\n1,2.5,1.0\n", "first column of x.csv counts from 0"),
        ("x.csv", "0\n1.5\n-2.25\n", "first row of x.csv counts from 0"),
        ("x.txt", '"0"\r\n1.5\r\n-2.25', "first row of x.txt counts from 0"),
        ("x.tsv", "0\n1e-05\n2e-05\n", "first row of x.tsv counts from 0"),
        ("x.csv", "1," * 6000, "over the limit of 10,000"),
        ("x.csv --scale 0.1", "1,2", "--input-dtype"),
        ("x.csv --shape 1x2", "1,2", "both --shape and --input-dtype"),
        ("x.csv --scale 0.1 --input-dtype int8", "1,200", "200, which cannot be read as int8"),
        ("x.csv --scale 0.1 --input-dtype int8", "1,2.5", "2.5, which cannot be read as int8"),
        ("x.csv --input-dtype float16", "1,1e6", "cannot be read as float16"),
        ("x.json", "", "as JSON"),
        ("x.json", "[1, 2]\n[3, 4]\n", "line 2"),
        ("x.json", "[[1, 2], [3]]", "different lengths"),
        ("x.json", "[1, null]", "holds null"),
        ("x.json", "[1, true]", "holds true"),
        ("x.json", '[1, "2"]', 'holds "2"'),
        ("x.json", '[{"score": 1}]', "holds an object"),
        ("x.json", '{"cat": 1}', "holds no array"),
        ("x.json", '{"a": [1], "b": [2]}', "'a', 'b'; say which, as x.json:NAME"),
        ("x.json:a", "[1]", "leave out :a"),
        ("x.json", "[" * 100 + "1" + "]" * 100, "deep"),
        ("x.json", "[" * 9000, "as JSON"),
        ("x.dat", "1,2", "end its name in .npz, .csv or .json"),
    ],
    ids=lambda value: value[:20],
)
def test_what_is_unclear_names_its_cause(terminal, monkeypatch, arguments, text, cause):
    monkeypatch.setattr(text_files, "MAX_CHARACTERS", 10_000)
    Path(arguments.replace(":", " ").split()[0]).write_text(text)
    assert cause in terminal.refuses(f"run {arguments}")
