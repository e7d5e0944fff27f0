"""Saving is atomic, and a damaged, oversized, newer or hostile file gets a clear error."""

import io
import json
import os
import pickle
import struct
import sys
import tracemalloc
import zipfile

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import statblitz
from statblitz._runtime import memory as _memory
from statblitz._storage import FORMAT_VERSION
from statblitz.linear import Ridge

MODEL = Ridge().fit([[0, 1], [1, 0], [2, 2]], [0, 3, 6])
ARRAY = {"$": "array", "file": "a.npy"}


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model.zip"


def write(path, document, header=None, method=zipfile.ZIP_STORED, **arrays):
    with zipfile.ZipFile(path, "w", method) as archive:
        header = {"format": FORMAT_VERSION} if header is None else header
        archive.writestr("header.json", json.dumps(header), zipfile.ZIP_STORED)
        archive.writestr("model.json", document if isinstance(document, str) else json.dumps(document))
        for name, content in arrays.items():
            archive.writestr(f"{name}.npy", content if isinstance(content, bytes) else npy(content))


def npy(array):
    np.save(buffer := io.BytesIO(), array)
    return buffer.getvalue()


def npy_with_header(text, data=b""):
    return b"\x93NUMPY\1\0" + struct.pack("<H", len(text)) + text.encode() + data


def described(descr, shape, data=b""):
    return npy_with_header(repr({"descr": descr, "fortran_order": False, "shape": shape}), data)


def assert_refused(path, message=""):
    """With no allocation far beyond the file's own size."""
    tracemalloc.start()
    try:
        with pytest.raises(ValueError, match=f"(?s)is damaged, or is not a saved model.*{message}"):
            statblitz.load(path)
        assert tracemalloc.get_traced_memory()[1] < 2**22 + 32 * path.stat().st_size
    finally:
        tracemalloc.stop()


@pytest.fixture(autouse=True, scope="module")
def _imported(tmp_path_factory):
    """So that no import counts as an allocation."""
    statblitz.save(MODEL, tmp_path_factory.mktemp("first") / "model.zip")


@pytest.mark.parametrize("failure", [KeyboardInterrupt, OSError])
@pytest.mark.parametrize("step", ["numpy.lib.format.write_array", "os.fsync", "os.replace"])
def test_a_failed_save_leaves_the_earlier_file(path, monkeypatch, step, failure):
    def fail(*_, **__):
        raise failure

    path.write_text("earlier")
    monkeypatch.setattr(step, fail)
    with pytest.raises(failure):
        statblitz.save(MODEL, path)
    assert [file.read_text() for file in path.parent.iterdir()] == ["earlier"]


def test_saving_follows_a_link_and_keeps_the_permissions(path):
    path.touch(0o600)
    (link := path.with_name("latest")).symlink_to(path)
    statblitz.save(MODEL, str(link))
    assert link.is_symlink()
    assert path.stat().st_mode & 0o777 == 0o600
    assert_array_equal(statblitz.load(path).coef_, MODEL.coef_)


def test_a_path_that_is_no_file(path):
    os.mkfifo(path)
    for place in (path, path.parent):
        with pytest.raises(ValueError, match="regular file"):
            statblitz.save(MODEL, place)
    with pytest.raises(FileNotFoundError, match="absent"):
        statblitz.save(MODEL, path.parent / "absent/model.zip")
    with pytest.raises(FileNotFoundError):
        statblitz.load(path.with_name("absent"))
    with pytest.raises(TypeError, match="path must be"):
        statblitz.save("model.zip", MODEL)


def test_every_truncation_is_refused(path):
    statblitz.save(MODEL, path)
    for size in reversed(range(path.stat().st_size)):
        os.truncate(path, size)
        with pytest.raises(ValueError, match="is damaged"):
            statblitz.load(path)


def test_a_flipped_bit_is_refused_or_changes_nothing(path):
    statblitz.save(MODEL, path)
    content, expected, refused = path.read_bytes(), pickle.dumps(statblitz.load(path)), 0
    for k, byte in enumerate(content):
        path.write_bytes(content[:k] + bytes([byte ^ 1 << k % 8]) + content[k + 1 :])
        try:
            loaded = statblitz.load(path)
        except ValueError:
            refused += 1
        else:
            assert pickle.dumps(loaded) == expected
    assert refused > len(content) / 2


def test_damage_deep_in_an_array_is_noticed(path):
    statblitz.save(np.zeros(2**17), path)
    with path.open("r+b") as file:
        file.seek(2**19)
        file.write(b"\1")
    assert_refused(path, "CRC")


def test_other_kinds_of_file(path):
    path.write_bytes(pickle.dumps(MODEL))
    with pytest.raises(ValueError, match="is a pickle"):
        statblitz.load(path)
    with path.open("wb") as file:
        np.savez(file, np.ones(3))
    assert_refused(path, "no header.json")


def test_a_newer_file_is_known_before_the_rest_is_read(path):
    write(path, "not JSON", {"format": FORMAT_VERSION + 1}, zipfile.ZIP_LZMA)
    with pytest.raises(ValueError, match=f"format {FORMAT_VERSION + 1} by a newer statblitz"):
        statblitz.load(path)
    write(path, {"$": "linear.NotYetWritten"})
    assert_refused(path, "NotYetWritten.*newer release")


@pytest.mark.parametrize("header", [[], {}, {"format": 1}, {"format": "2"}, {"format": 2, "x": "x" * 5000}])
def test_a_wrong_header(path, header):
    write(path, None, header)
    assert_refused(path)


@pytest.mark.parametrize("method", [zipfile.ZIP_DEFLATED, zipfile.ZIP_BZIP2])
def test_a_compressed_part_is_never_expanded(path, method):
    write(path, ARRAY, method=method, a=np.zeros(2**20))
    assert_refused(path, "compress the whole file")
    write(path, ARRAY, method=method, a=np.zeros(1))
    assert_refused(path, "compress the whole file")


def test_parts_that_overlap_or_claim_more_than_the_file_has(path):
    write(path, ARRAY, a=np.zeros(3))
    with zipfile.ZipFile(path, "a") as archive:
        archive.writestr("b", "")
        archive.getinfo("a.npy").file_size = archive.getinfo("a.npy").compress_size = 2**40
    assert_refused(path, "claim")
    write(path, [ARRAY] * 1000, a=np.zeros(10**4))
    assert_refused(path, "used twice")


def test_a_model_beyond_the_memory_is_refused_before_it_is_read(path, monkeypatch):
    write(path, " " * 2**22)
    monkeypatch.setattr(_memory, "memory_limit", lambda: 2**26)
    with pytest.raises(MemoryError, match="The saved model needs"):
        statblitz.load(path)


BAD_ARRAYS = {
    "pickled": (npy(np.array([print], object)), "type object"),
    "huge": (described("<f8", (2**40,), bytes(8)), "shape"),
    "wraps round": (described("<f8", (2**61, 8)), "shape"),
    "negative": (described("<f8", (-1, -1), bytes(8)), "shape"),
    "too long": (npy(np.zeros(2)) + b"\0", "shape"),
    "no size": (described("<U0", (2**60,)), "type"),
    "records": (described([("a", "<f8", (2**20,))], (0,)), "type"),
    "long header": (b"\x93NUMPY\2\0" + struct.pack("<I", 2**32 - 1), "version 1.0"),
    "padded header": (npy_with_header(" " * 60000), ""),
    "deep header": (npy_with_header("(" * 2000 + ")" * 2000), ""),
    "signs in the header": (npy_with_header("-" * 4000 + "1"), ""),
    "code in the header": (npy_with_header("__import__('this')"), ""),
    "booleans": (described("|b1", (1,), b"\7"), "booleans"),
}


@pytest.mark.parametrize(("content", "message"), BAD_ARRAYS.values(), ids=BAD_ARRAYS)
def test_a_bad_array(path, content, message):
    write(path, ARRAY, a=content)
    assert_refused(path, message)


@pytest.mark.parametrize(
    "text", ["[" * 10**6, '["\\\\",' * 10**5, '{"]":' * 101 + "0" + "}" * 101], ids=range(3)
)
def test_deep_json_is_refused_before_it_is_parsed(path, text):
    write(path, text)
    assert_refused(path, "nested")


VAST = {"$": "range", "start": 0, "stop": 2**40, "step": 1}
MT = {"bit_generator": "MT19937", "state": {"key": [1] * 624, "pos": 2**30}, "has_gauss": 0, "gauss": 0.0}
SEED = {"$": "seed_sequence", "entropy": [1], "spawn_key": [], "pool_size": 4, "n_children_spawned": 0}
BAD_DOCUMENTS = {
    "a module": ({"$": "this.s"}, "no class"),
    "a function": ({"$": "os.system"}, "no class"),
    "our main module": ({"$": "__main__.x"}, "no class"),
    "our main module, shared": ({"$": "_main__.x"}, "no class"),
    "a module that we import": ({"$": "linear.np"}, "no class"),
    "our function": ({"$": "graphical.write_bif"}, "not a class"),
    "our warning": ({"$": "causal.PositivityWarning"}, "not a class"),
    "another estimator": ({"$": "sklearn", "name": "FunctionTransformer", "state": {}}, "lacks"),
    "a cache": ({"$": "sklearn", "name": "Pipeline", "state": {"memory": "."}}, "cache"),
    "another layer": ({"$": "layer", "name": "DataParallel", "state": {}}, "not a layer"),
    "another type": ({"$": "type", "of": "eval"}, "lacks"),
    "a file outside": ({"$": "array", "file": "../model.zip"}, "has no"),
    "a vast tuple": ({"$": "tuple", "items": VAST}, "wrong field"),
    "a vast dict": ({"$": "dict", "keys": VAST, "items": VAST}, "wrong field"),
    "a vast shape": ({"$": "objects", "shape": [2**40], "items": []}, "reshape"),
    "a vast type": ({"$": "dtype", "code": "<U999999999"}, "not a type"),
    "a vast seed": (SEED | {"entropy": [VAST]}, "whole numbers"),
    "a vast pool": (SEED | {"pool_size": 2**30}, "pool"),
    "a long number": ("9" * 10**6, "digits"),
    "a position": ({"$": "random_state", "state": MT}, "position"),
    "a vast table": ({"$": "results.TabularDict", "$contents": [VAST]}, "cannot hold"),
    "a circle": ({"$": "linear.Ridge", "$id": 0, "alpha": {"$": "same", "as": 0}}, "lacks"),
    "a shared tuple": ([{"$": "tuple", "$id": 0, "items": []}, {"$": "same", "as": 0}], "lacks"),
    "an object as a key": ({"$": "set", "items": [{"$": "kernels.Kernel"}], "frozen": False}, "key"),
    "a name that is no text": ({"$": [1]}, ""),
}


@pytest.mark.parametrize(("document", "message"), BAD_DOCUMENTS.values(), ids=BAD_DOCUMENTS)
def test_a_hostile_document(path, document, message):
    write(path, document)
    with pytest.raises(ValueError, match=f"is damaged.*{message}"):
        statblitz.load(path)
    assert not {"this", "statblitz.__main__"} & set(sys.modules)


@pytest.mark.parametrize(
    ("indices", "indptr"),
    [
        ([2], [0, 1, 1]),
        ([-1], [0, 1, 1]),
        ([0], [0, 10**9, 1]),
        ([], [0, 10**9, 0]),
        ([0], [0, 1, 9]),
        ([0], [0, 1]),
    ],
)
def test_a_sparse_matrix_that_points_outside_itself(path, indices, indptr):
    parts = {name: {"$": "array", "file": f"{name}.npy"} for name in ("data", "indices", "indptr")}
    arrays = {"data": np.ones(len(indices)), "indices": np.array(indices, int), "indptr": np.array(indptr)}
    write(path, {"$": "sparse", "name": "csr_array", "shape": [2, 2], **parts}, **arrays)
    assert_refused(path, "indices")
