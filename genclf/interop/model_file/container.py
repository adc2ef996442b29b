"""The file of a saved model: safetensors, with one JSON document in its metadata."""

import hashlib
import json
import os
from pathlib import Path
from typing import Any

import numpy as np
import safetensors
import safetensors.numpy

from genclf.runtime.files import replacing

FORMAT_VERSION = 2
MAX_HEADER_BYTES = 100_000_000  # safetensors reads no longer header
_KEY = "genclf"
_SIGNATURE = b'{"__metadata__":{"genclf":'  # after the 8 bytes of the header's length

FilePath = str | os.PathLike[str]
Arrays = dict[str, np.ndarray]


def write_file(path: FilePath, model: Any, arrays: Arrays) -> None:
    """`path` ends up with either the whole new file or its earlier content."""
    target = Path(path).resolve()
    if not target.parent.is_dir():
        raise FileNotFoundError(f"Cannot save to {path}: there is no folder {target.parent}.")
    if target.exists() and not target.is_file():
        raise ValueError(f"Cannot save to {path}: it is a folder or a device. Name a file.")
    document = {"format_version": FORMAT_VERSION, "sha256": checksum(model, arrays), "model": model}
    text = _as_text(document)
    if len(json.dumps(text)) + 200 * len(arrays) > MAX_HEADER_BYTES:
        raise ValueError(
            "The model's column names, categories and words take more than the limit of "
            f"{MAX_HEADER_BYTES // 10**6} MB for a saved model. Merge or drop the rare ones."
        )
    with replacing(target) as scratch:
        scratch.write_bytes(safetensors.numpy.save(arrays, {_KEY: text}))


def read_file(path: FilePath) -> tuple[Any, Arrays]:
    """The model's JSON and its arrays, once the version and the checksum are right."""
    with open(path, "rb") as file:
        start = file.read(8 + len(_SIGNATURE))
    try:
        with safetensors.safe_open(os.fspath(path), framework="numpy") as opened:
            text, names = (opened.metadata() or {}).get(_KEY), opened.keys()
            if text is None:
                raise _foreign(path, "it is a safetensors file of something else")
            document = _read_document(path, text)
            arrays = {name: opened.get_tensor(name) for name in names}
    except (safetensors.SafetensorError, TypeError) as error:
        if len(start) > 8 and _SIGNATURE.startswith(start[8:]):
            raise damaged(path, "it is truncated, or its header is broken") from error
        reason = "it is not a safetensors file" if start else "it is empty"
        raise _foreign(path, reason) from None
    if document.get("sha256") != checksum(document.get("model"), arrays):
        raise damaged(path, "its content does not match its checksum")
    return document["model"], arrays


def checksum(model: Any, arrays: Arrays) -> str:
    digest = hashlib.sha256(_as_text(model).encode())
    for name, array in sorted(arrays.items()):
        digest.update(_as_text([name, array.dtype.name, array.shape]).encode())
        digest.update(array.reshape(-1).data)
    return digest.hexdigest()


def damaged(path: FilePath, reason: str) -> ValueError:
    return ValueError(f"{path} is a damaged genclf model: {reason}. Copy or save it again.")


def _foreign(path: FilePath, reason: str) -> ValueError:
    return ValueError(
        f"{path} is not a genclf model: {reason}. Give a file that save() or `genclf fit` wrote."
    )


def _read_document(path: FilePath, text: str) -> dict[str, Any]:
    try:
        document = json.loads(text)
        version = document["format_version"]
        is_newer = version > FORMAT_VERSION
    except (ValueError, KeyError, TypeError, RecursionError) as error:
        raise damaged(path, "its metadata cannot be read") from error
    if is_newer:
        raise ValueError(
            f"{path} was saved by a newer genclf, in format version {version}. This release reads "
            f"up to version {FORMAT_VERSION}. Upgrade genclf to load it."
        )
    if version not in range(1, FORMAT_VERSION + 1):
        raise damaged(path, f"there is no format version {version}")
    return document


def _as_text(value: Any) -> str:
    return json.dumps(value, separators=(",", ":"))
