"""Tensors and labels as people save them."""

import io
import tracemalloc

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.lib import format as npy

import edgesoftmax as es
from edgesoftmax.formats import tensor_files
from edgesoftmax.formats.tensor_files import read_labels, read_npy, write_npy

X = np.arange(24, dtype=np.float32).reshape(2, 3, 4)


def npy_bytes(array, version=None):
    file = io.BytesIO()
    npy.write_array(file, array, version)
    return file.getvalue()


def header(shape, descr="<f4"):
    file = io.BytesIO()
    npy.write_array_header_1_0(file, {"descr": descr, "fortran_order": False, "shape": shape})
    return file.getvalue()


@pytest.fixture
def saved(tmp_path):
    def save(content):
        path = tmp_path / "my file"
        path.write_bytes(content)
        return path

    return save


@pytest.mark.parametrize("version", [(1, 0), (2, 0), (3, 0)])
@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("dtype", ["<f4", ">f4", ">f8", ">f2", ">i2", "i1"])
def test_any_order_and_version_reads_the_same(saved, version, order, dtype):
    values = read_npy(saved(npy_bytes(X.astype(dtype, order=order), version)))
    assert values.tolist() == X.tolist()
    assert values.dtype == np.dtype(dtype).newbyteorder("=")


@pytest.mark.parametrize("array", [X, X.T, X[:, ::2], X[:0], np.array(2.5), X.astype(">i2"), X > 3])
def test_numpy_reads_what_we_write(tmp_path, array):
    write_npy({tmp_path / "y": array})
    np.testing.assert_array_equal(np.load(tmp_path / "y"), array, strict=True)


def test_every_cut_is_refused(saved):
    whole = npy_bytes(X)
    for size in range(len(whole)):
        with pytest.raises(es.ArgumentError, match="cut off"):
            read_npy(saved(whole[:size]))


@pytest.mark.parametrize(
    "content",
    [
        header((1 << 28,)),
        header((1 << 40, 1 << 40)),
        header((0, 1 << 70)),
        header((-1, -4)),
        header((True, 4)),
        header((1,) * 99 + (4,)),
        npy.magic(2, 0) + b"\xff\xff\xff\x7f",
    ],
    ids=["gigabyte", "overflow", "empty", "negative", "boolean", "rank", "header"],
)
def test_a_small_file_with_a_wild_claim_allocates_nothing(saved, content):
    path = saved(content + bytes(16))
    tracemalloc.start()
    try:
        with pytest.raises(es.ArgumentError, match="my file"):
            read_npy(path)
        assert tracemalloc.get_traced_memory()[1] < 1 << 20
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("array", [np.array([{}]), np.array(["a"]), np.array([1j]), np.zeros(1, "f4,f4")])
def test_only_real_numbers_and_no_pickles(saved, array):
    with pytest.raises(es.ArgumentError, match="real numbers"):
        read_npy(saved(npy_bytes(array)))


@pytest.mark.filterwarnings("ignore")  # NumPy warns about old spellings in a header
@given(st.dictionaries(st.integers(0, 75), st.binary(min_size=1, max_size=1), min_size=1, max_size=3))
def test_a_damaged_header_is_read_or_refused(tmp_path_factory, changes):
    content = b"".join(changes.get(place, bytes([byte])) for place, byte in enumerate(npy_bytes(X)))
    path = tmp_path_factory.getbasetemp() / "damaged.npy"
    path.write_bytes(content)
    try:
        values = read_npy(path)
    except es.ArgumentError as error:
        assert "damaged.npy" in str(error)
    else:
        np.testing.assert_array_equal(values, np.load(path))


@pytest.mark.parametrize("mark", ["", "\ufeff"])
@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize("ending", ["", "\n", "\n\n", "\n \n\n"])
def test_labels_as_editors_save_them(saved, mark, newline, ending):
    labels = ["café", "", "hot dog", "a\x85b\x0c\u2028", "猫"]
    text = mark + ("\n".join(labels) + ending).replace("\n", newline)
    assert read_labels(saved(text.encode()), 5) == labels


def test_a_space_can_be_the_last_label(saved):
    assert read_labels(saved(b"a\nb\n \n\n"), 3) == ["a", "b", " "]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "0 labels, but there are 3"),
        (b"a\nb\n\n", "2 labels, but there are 3"),
        (b"name\na\nb\nc\n", "4 labels, but there are 3"),
        ("a\nb\né\n".encode("latin-1"), "save it as UTF-8"),
        ("a\nb\nc\n".encode("utf-16"), "save it as UTF-8"),
        (b"a" * 101, "over the limit"),
    ],
)
def test_labels_that_do_not_fit(saved, monkeypatch, content, cause):
    monkeypatch.setattr(tensor_files, "MAX_LABEL_CHARACTERS", 100)
    with pytest.raises(es.ArgumentError, match=cause):
        read_labels(saved(content), 3)
