"""The container of a saved model: one safetensors file, written whole or not at all."""

import os
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from scarecrow._base import atomic
from scarecrow._base.errors import ModelFileError
from scarecrow._base.versions import VERSION, check_version

FORMAT = "scarecrow"


class Snapshot(NamedTuple):
    """A model as plain data: a description that JSON can hold, and named arrays."""

    description: dict[str, Any]
    tensors: dict[str, NDArray[Any]]


def _checksum(description: str, tensors: dict[str, NDArray[Any]]) -> str:
    import hashlib

    digest = hashlib.sha256(description.encode())
    for name, tensor in sorted(tensors.items()):
        digest.update(f"\n{name} {tensor.dtype.name} {list(tensor.shape)}\n".encode())
        digest.update(np.ascontiguousarray(tensor, tensor.dtype.newbyteorder("<")).data)
    return digest.hexdigest()


def write(path: atomic.Path, saved: Snapshot) -> None:
    """Write the file beside its destination, and move it there once it is on the disk."""
    import json

    import safetensors.numpy

    description = json.dumps(saved.description, allow_nan=False)
    metadata = {
        "format": FORMAT,
        "version": str(VERSION),
        "model": description,
        "sha256": _checksum(description, saved.tensors),
    }
    atomic.write(path, safetensors.numpy.save(saved.tensors, metadata))


def read(path: atomic.Path) -> Snapshot:
    """Return a file's snapshot, if it is a model of a known version and has not been altered."""
    import json

    import safetensors

    name = os.fspath(path)
    with open(name, "rb"):  # for Python's own errors about missing files and folders
        pass
    try:
        with safetensors.safe_open(name, framework="numpy") as file:
            metadata = file.metadata() or {}
            if metadata.get("format") != FORMAT:
                raise ModelFileError(f"{name} is a safetensors file, but not a scarecrow model.")
            check_version(metadata.get("version"), name)
            tensors = {key: file.get_tensor(key) for key in file.keys()}  # noqa: SIM118
    except (safetensors.SafetensorError, TypeError, AttributeError) as error:
        raise ModelFileError(f"{name} is cut short, damaged, or not a model ({error}).") from error
    description = metadata.get("model", "")
    if metadata.get("sha256") != _checksum(description, tensors):
        raise ModelFileError(f"{name} was damaged or altered after saving: its checksum is wrong.")
    try:
        return Snapshot(json.loads(description), tensors)
    except (ValueError, RecursionError) as error:
        raise ModelFileError(f"The description in {name} is not valid JSON.") from error
