"""The model file: a versioned, checksummed container of JSON and raw arrays. See docs/files.md."""

import dataclasses
import errno
import hashlib
import json
import math
import os
import secrets
import stat
import struct
from collections.abc import Mapping
from pathlib import Path
from typing import Any, BinaryIO, TypeAlias

import numpy as np

from nade._io.migrations import MIGRATIONS, migrated
from nade._utils.arrays import Array
from nade._utils.registry import CLASSES, NAMES
from nade._utils.values import parse, spell

FilePath: TypeAlias = str | os.PathLike[str]

MAGIC = b"\x89NADE\r\n\x1a"
VERSION = len(MIGRATIONS) + 1
PREAMBLE = struct.Struct("<8sIQ")  # magic, version, length of the JSON
DIGEST_SIZE = hashlib.sha256().digest_size
BIT_GENERATORS = ("MT19937", "PCG64", "PCG64DXSM", "Philox", "SFC64")
UNREADABLE = (ValueError, TypeError, LookupError, AttributeError, ArithmeticError, RecursionError)
# Weights are not in the JSON. This is room for millions of labels, and takes a second to refuse.
LONGEST_HEADER = 2**28


class Saveable:
    def save(self, path: FilePath) -> None:
        """Write the model to a file that ``nade.load`` opens. Replaces it atomically.

        Parameters
        ----------
        path : str or path

        Raises
        ------
        OSError
            If the path is read-only, or is not a regular file. It is left as it was.
        """
        write(path, self)


def write(path: FilePath, model: object) -> None:
    """Replace the file at ``path`` in one step, or not at all."""
    arrays: list[Array] = []
    header = json.dumps(_encode(model, arrays)).encode()
    body = memoryview(b"".join(array.data for array in arrays))
    try:
        _check_header_size(len(header))
        _decode(json.loads(header), body, VERSION)
    except UNREADABLE as error:
        raise ValueError(f"The model was not saved, as it could not be loaded: {error}") from error
    target = Path(path).resolve()
    draft = target.with_name(f".{secrets.token_hex(8)}.nade-draft")
    digest = hashlib.sha256()
    try:
        mode = _replaceable_mode(target)
        with draft.open("xb") as file:
            if mode is not None:
                draft.chmod(mode)
            for piece in (PREAMBLE.pack(MAGIC, VERSION, len(header)), header, body):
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


def _replaceable_mode(target: Path) -> int | None:
    """A rename asks only the folder's leave, and would put a file in place of a pipe or device."""
    if not target.exists():
        return None
    mode = target.stat().st_mode
    if not stat.S_ISREG(mode):
        raise OSError(errno.EISDIR if stat.S_ISDIR(mode) else errno.EINVAL, "Not a regular file")
    if not (mode & 0o222 and os.access(target, os.W_OK)):
        raise OSError(errno.EACCES, "The file is read-only")
    return mode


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
        try:
            tree, data = _read_checked(file, preamble, header_size)
        except UNREADABLE as error:
            raise ValueError(f"{path} is damaged: {error}") from error
    try:
        return _decode(tree, data, version)
    except UNREADABLE as error:
        raise ValueError(f"{path} is damaged, or from a newer release: {error!r}") from error


def _read_checked(file: BinaryIO, preamble: bytes, header_size: int) -> tuple[Any, memoryview]:
    """The JSON and the arrays' bytes. Those are read only if the file is as long as it says."""
    data_size = os.fstat(file.fileno()).st_size - len(preamble) - header_size - DIGEST_SIZE
    if data_size < 0:
        raise ValueError("it is cut short.")
    _check_header_size(header_size)
    header, sizes = file.read(header_size), []

    def measured(value: dict[str, Any]) -> dict[str, Any]:
        if "array" in value:
            dtype, shape, _ = value["array"]  # a dtype is spelt as "<f4" is
            sizes.append(abs(math.prod(map(float, (dtype[2:], *shape)))))
        return value

    tree = json.loads(header, object_hook=measured)
    if sum(sizes) != data_size:
        raise ValueError(f"its arrays take {sum(sizes):,.0f} bytes, but it has {data_size:,}.")
    data, digest = file.read(data_size), hashlib.sha256(preamble + header)
    digest.update(data)
    if digest.digest() != file.read(DIGEST_SIZE):
        raise ValueError("its checksum does not match.")
    return tree, memoryview(data)


def _check_header_size(size: int) -> None:
    if size > LONGEST_HEADER:
        raise ValueError(f"its JSON takes {size:,} bytes, and the limit is {LONGEST_HEADER:,}.")


def _encode(value: Any, arrays: list[Array]) -> Any:
    """JSON for ``value``, in which every object is a tagged value. Appends its arrays' bytes."""
    if isinstance(value, np.generic) and not isinstance(value, np.datetime64 | np.timedelta64):
        value = value.item()
    if (spelt := spell(value)) is not None:
        return {"value": _encode(spelt, arrays)}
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
        return {"random_state": _encode(value.get_state(legacy=False), arrays)}
    if isinstance(value, np.random.BitGenerator):
        return {"bits": _encode(value.state, arrays)}
    if isinstance(value, np.random.SeedSequence):
        return {"seeds": _encode(value.state, arrays)}
    if value is np.random:
        return None
    if isinstance(value, np.dtype) or any(
        value is real for real in (float, np.float32, np.float64)
    ):
        return np.dtype(value).name
    # A user's subclass is stored as the nearest class of ours, since a file holds no code.
    for cls in type(value).__mro__:
        if cls in NAMES:
            return {"class": [NAMES[cls], _encode(_fields(value, cls), arrays)]}
    if isinstance(value, Mapping):
        return _encode(dict(value), arrays)
    if isinstance(value, tuple):
        return {"tuple": _encode(list(value), arrays)}
    if isinstance(value, list | range) or hasattr(value, "__array__"):
        return [_encode(item, arrays) for item in value]
    raise TypeError(f"A model file cannot hold {value!r}, of type {type(value).__name__}.")


def _fields(value: Any, cls: Any) -> Any:
    if dataclasses.is_dataclass(cls):
        return {field.name: getattr(value, field.name) for field in dataclasses.fields(cls)}
    return value._stored_fields(cls)


def _decode(value: Any, data: memoryview, version: int) -> Any:
    if isinstance(value, list):
        return [_decode(item, data, version) for item in value]
    if not isinstance(value, dict):
        return value
    ((tag, content),) = value.items()
    content = _decode(content, data, version)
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
        case "value":
            return parse(*content)
        case "bits":
            return _bit_generator(content)
        case "seeds":
            return np.random.SeedSequence(**content)
        case "generator":
            return np.random.Generator(_bit_generator(content))
        case "random_state":  # format 1 has a tuple, of an MT19937
            state = np.random.RandomState(_bit_generator(content) if version > 1 else None)
            state.set_state(content)
            return state
        case "class":
            name, fields = migrated(version, *content)
            return getattr(CLASSES[name], "_from_stored", CLASSES[name])(**fields)
    raise ValueError(f"unknown tag {tag!r}")


def _bit_generator(state: dict[str, Any]) -> np.random.BitGenerator:
    if state["bit_generator"] not in BIT_GENERATORS:
        raise ValueError(f"unknown bit generator {state['bit_generator']!r}")
    bits: np.random.BitGenerator = getattr(np.random, state["bit_generator"])()
    bits.state = {k: v for k, v in state.items() if k not in ("has_gauss", "gauss")}
    return bits
