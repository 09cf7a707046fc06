"""The model file: a versioned, checksummed container of JSON and raw arrays. See docs/files.md."""

import dataclasses
import hashlib
import json
import math
import os
import secrets
import struct
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeAlias, TypeVar

import numpy as np

from nade._arrays import Array

FilePath: TypeAlias = str | os.PathLike[str]
Stored = TypeVar("Stored", bound=type)

MAGIC = b"\x89NADE\r\n\x1a"
VERSION = 1
PREAMBLE = struct.Struct("<8sIQ")  # magic, version, length of the JSON
DIGEST_SIZE = hashlib.sha256().digest_size
BIT_GENERATORS = ("MT19937", "PCG64", "PCG64DXSM", "Philox", "SFC64")

_classes: dict[str, type] = {}


def stored(name: str) -> Callable[[Stored], Stored]:
    """Let a file hold a class, under a name that must never change.

    A dataclass is stored as its fields. Any other class gives a dict from ``_stored_fields()``
    and is rebuilt by the classmethod ``_from_stored(**fields)``.
    """

    def register(cls: Stored) -> Stored:
        _classes[name] = cls
        return cls

    return register


class Saveable:
    def save(self, path: FilePath) -> None:
        """Write the model to a file that ``nade.load`` opens. Replaces it atomically.

        Parameters
        ----------
        path : str or path
        """
        write(path, self)


def write(path: FilePath, model: object) -> None:
    """Replace the file at ``path`` in one step, or not at all."""
    arrays: list[Array] = []
    header = json.dumps(_encode(model, arrays)).encode()
    pieces: list[bytes | memoryview] = [PREAMBLE.pack(MAGIC, VERSION, len(header)), header]
    target = Path(path).resolve()
    draft = target.with_name(f".{secrets.token_hex(8)}.nade-draft")
    digest = hashlib.sha256()
    try:
        with draft.open("xb") as file:
            if target.exists():
                draft.chmod(target.stat().st_mode)
            for piece in [*pieces, *(array.data for array in arrays)]:
                digest.update(piece)
                file.write(piece)
            file.write(digest.digest())
            file.flush()
            os.fsync(file.fileno())
        draft.replace(target)
    except OSError as error:
        raise OSError(error.errno, error.strerror, os.fspath(path)) from error
    finally:
        draft.unlink(missing_ok=True)


def load(path: FilePath) -> Any:
    """Open a file written by any model's ``save``. No code in it is ever run.

    Parameters
    ----------
    path : str or path

    Returns
    -------
    The model, of the class that was saved.

    Raises
    ------
    ValueError
        If the file is damaged, or was written by a newer release in a newer format.
    """
    with open(path, "rb") as file:
        preamble = file.read(PREAMBLE.size)
        if len(preamble) < PREAMBLE.size or not preamble.startswith(MAGIC):
            raise ValueError(f"{path} is damaged, or is not a nade model file.")
        _, version, header_size = PREAMBLE.unpack(preamble)
        if version > VERSION:
            raise ValueError(
                f"{path} has format version {version}, newer than this release's {VERSION}. "
                "Upgrade nade to open it; if it is up to date, the file is damaged."
            )
        rest = memoryview(file.read())
    body, digest = rest[:-DIGEST_SIZE], hashlib.sha256(preamble)
    digest.update(body)
    if digest.digest() != rest[-DIGEST_SIZE:]:
        raise ValueError(f"{path} is damaged: its checksum does not match.")
    try:
        return _decode(json.loads(bytes(body[:header_size])), body[header_size:])
    except (ValueError, TypeError, LookupError, AttributeError, ArithmeticError) as error:
        raise ValueError(f"{path} is damaged, or from a newer release: {error!r}") from error


def _encode(value: Any, arrays: list[Array]) -> Any:
    """JSON for ``value``, in which every object is a tagged value. Appends its arrays' bytes."""
    if isinstance(value, np.generic):
        value = value.item()
    if value is None or isinstance(value, bool | int | float | str):
        return value
    if isinstance(value, np.ndarray) and value.dtype.kind in "biufc":
        dtype, start = value.dtype.newbyteorder("<"), sum(map(len, arrays))
        arrays.append(np.ascontiguousarray(value, dtype).reshape(-1).view(np.uint8))
        return {"array": [dtype.str, value.shape, start]}
    if isinstance(value, dict):
        return {"dict": [_encode(list(item), arrays) for item in value.items()]}
    if isinstance(value, np.random.Generator):
        return {"generator": _encode(value.bit_generator.state, arrays)}
    if isinstance(value, np.random.RandomState):
        return {"random_state": _encode(value.get_state(), arrays)}
    if isinstance(value, np.dtype) or any(
        value is real for real in (float, np.float32, np.float64)
    ):
        return np.dtype(value).name
    for name, cls in _classes.items():
        if type(value) is cls:
            return {"class": [name, _encode(_fields(value), arrays)]}
    if isinstance(value, tuple):
        return {"tuple": _encode(list(value), arrays)}
    if isinstance(value, list | range) or hasattr(value, "__array__"):
        return [_encode(item, arrays) for item in value]
    raise TypeError(f"A model file cannot hold {value!r}, of type {type(value).__name__}.")


def _fields(value: Any) -> Any:
    if dataclasses.is_dataclass(value):
        return {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
    return value._stored_fields()


def _decode(value: Any, data: memoryview) -> Any:
    if isinstance(value, list):
        return [_decode(item, data) for item in value]
    if not isinstance(value, dict):
        return value
    ((tag, content),) = value.items()
    content = _decode(content, data)
    match tag:
        case "array":
            # frombuffer refuses to read past the file, so a false shape allocates nothing.
            dtype, shape, start = content
            flat = np.frombuffer(data, dtype, math.prod(shape), start)
            return flat.astype(flat.dtype.newbyteorder("=")).reshape(shape)
        case "dict":
            return dict(content)
        case "tuple":
            return tuple(content)
        case "generator" if content["bit_generator"] in BIT_GENERATORS:
            bits = getattr(np.random, content["bit_generator"])()
            bits.state = content
            return np.random.Generator(bits)
        case "random_state":
            state = np.random.RandomState()
            state.set_state(content)
            return state
        case "class":
            cls = _classes[content[0]]
            return getattr(cls, "_from_stored", cls)(**content[1])
    raise ValueError(f"unknown tag {tag!r}")
