"""Files that cannot be read, and saves that cannot be finished."""

import enum
import os
import pickle
import stat

import numpy as np
import pytest
import safetensors.numpy
import safetensors.torch
import torch
from sklearn.exceptions import NotFittedError

import genclf as gc
from genclf.interop.model_file import container

X, y = np.array([[0.0, 1], [1, 3], [4, 2], [5, 7]]), ["a", "a", "b", "b"]


@pytest.fixture
def path(tmp_path):
    gc.NaiveBayes().fit(X, y).save(tmp_path / "model")
    return tmp_path / "model"


@pytest.mark.parametrize(
    "content",
    [
        b"",
        b"a,b\n1,2\n3,4\n" * 20,
        pickle.dumps({"classes": [0, 1]}),
        safetensors.numpy.save({"weight": np.ones(3)}),
        safetensors.torch.save({"weight": torch.ones(3, dtype=torch.bfloat16)}, {"format": "pt"}),
    ],
    ids=["empty", "csv", "pickle", "safetensors", "torch"],
)
def test_foreign_files(path, content):
    path.write_bytes(content)
    with pytest.raises(ValueError, match="is not a genclf model"):
        gc.load(path)


def test_truncated_files(path):
    content = path.read_bytes()
    for length in (9, 40, *range(100, len(content), 200), len(content) - 1):
        path.write_bytes(content[:length])
        with pytest.raises(ValueError, match="truncated"):
            gc.load(path)


def test_a_changed_bit_anywhere_is_noticed(path):
    content = path.read_bytes()
    for place in range(0, len(content), 13):
        path.write_bytes(content[:place] + bytes([content[place] ^ 1]) + content[place + 1 :])
        with pytest.raises(ValueError, match="genclf model"):
            gc.load(path)


def test_a_newer_file(path, monkeypatch):
    with monkeypatch.context() as newer:
        newer.setattr(container, "FORMAT_VERSION", 99)
        gc.NaiveBayes().fit(X, y).save(path)
    with pytest.raises(ValueError, match=r"newer genclf, in format version 99.*Upgrade"):
        gc.load(path)


@pytest.mark.parametrize(
    "change",
    [
        {"classifier": "sklearn.svm.SVC"},
        {"classes": {"type": "collections.Counter"}},
        {"classes": {"type": "dtype", "name": "V8"}},
        {"table": {"type": "table", "names": None, "n_columns": 2, "container": "json"}},
        {"fit": None},
    ],
)
def test_names_outside_the_format_are_refused(path, change):
    model, arrays = container.read_file(path)
    container.write_file(path, model | change, arrays)
    with pytest.raises(ValueError, match="not understood"):
        gc.load(path)


class Colour(enum.StrEnum):
    red = "red"
    blue = "blue"


class Wider(gc.Normal):
    pass


class Tuned(gc.LDA):
    pass


@pytest.mark.parametrize(
    ("model", "labels", "name"),
    [
        (gc.NaiveBayes(), np.array([Colour.red] * 2 + [Colour.blue] * 2, dtype=object), "Colour"),
        (gc.NaiveBayes(Wider()), y, "Wider"),
        (Tuned(), y, "Tuned"),
    ],
)
def test_what_cannot_be_stored_is_named_and_spares_the_earlier_file(path, model, labels, name):
    before = path.read_bytes()
    with pytest.raises(ValueError, match=f"{name} cannot be saved"):
        model.fit(X, labels).save(path)
    assert path.read_bytes() == before


def test_a_failed_write_leaves_only_the_earlier_file(path, monkeypatch):
    def disk_full(descriptor):
        raise OSError("No space left on device")

    before = path.read_bytes()
    monkeypatch.setattr(os, "fsync", disk_full)
    with pytest.raises(OSError, match="No space"):
        gc.QDA().fit(X, y).save(path)
    assert list(path.parent.iterdir()) == [path]
    assert path.read_bytes() == before


def test_a_header_that_could_not_be_read_is_not_written(path, monkeypatch):
    monkeypatch.setattr(container, "MAX_HEADER_BYTES", 1000)
    with pytest.raises(ValueError, match="limit"):
        gc.load(path).save(path)


def test_permissions_and_links(path):
    plain, link = path.with_name("plain"), path.with_name("link")
    plain.touch()
    assert path.stat().st_mode == plain.stat().st_mode
    path.chmod(0o640)
    link.symlink_to(path)
    gc.QDA().fit(X, y).save(str(link))
    assert stat.S_IMODE(path.stat().st_mode) == 0o640
    assert isinstance(gc.load(path), gc.QDA)


def test_wrong_places_and_unfitted_models(path):
    with pytest.raises(NotFittedError):
        gc.LDA().save(path)
    with pytest.raises(ValueError, match="folder"):
        gc.load(path).save(path.parent)
    with pytest.raises(FileNotFoundError, match="no folder"):
        gc.load(path).save(path.parent / "absent" / "model")
    with pytest.raises(FileNotFoundError):
        gc.load(path.parent / "absent")


def test_saving_a_loaded_model_gives_the_same_bytes(path):
    before = path.read_bytes()
    gc.load(path).save(path)
    assert path.read_bytes() == before
