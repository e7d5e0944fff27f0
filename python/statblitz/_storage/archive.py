"""The zip file of a saved model: a header, a JSON document, and an .npy file for each array.

Nothing is compressed, so no file can ask for much more memory or time than its own size.
"""

import contextlib
import json
import math
import os
import secrets
import shutil
import zipfile
from collections.abc import Iterator
from pathlib import Path
from typing import IO, Any

import numpy as np
from numpy.typing import NDArray

from statblitz._runtime.memory import require_memory

HEADER, DOCUMENT = "header.json", "model.json"
#: Of brackets in JSON. Our deepest models have about 15.
MAX_DEPTH = 100
#: NumPy's kinds of numbers, times and text.
ARRAY_KINDS = "biufcmMSU"

_MAX_HEADER_BYTES = 1024
_MEMORY_PER_JSON_BYTE = 32  # "[]," becomes a list of 56 bytes and a pointer


@contextlib.contextmanager
def _replacing(path: Path) -> Iterator[IO[bytes]]:
    """A file that takes the place of ``path`` once it is whole and on the disk."""
    target = path.resolve()
    if target.exists() and not target.is_file():
        raise ValueError(f"path must name a regular file, but {path} is a folder or a device.")
    if not target.parent.is_dir():
        raise FileNotFoundError(f"The folder of {path} does not exist.")
    draft = target.with_name(f".statblitz-{secrets.token_hex(8)}.tmp")
    try:
        with open(draft, "xb") as file:
            if target.exists():
                shutil.copymode(target, draft)
            yield file
            file.flush()
            os.fsync(file.fileno())
        os.replace(draft, target)
    finally:
        draft.unlink(missing_ok=True)


def _entry(name: str, size: int) -> zipfile.ZipInfo:
    """It has no date of its own, so that the same model gives the same file."""
    entry = zipfile.ZipInfo(name)
    entry.file_size, entry.external_attr = size, 0o644 << 16
    return entry


def write(path: Path, header: dict[str, Any], document: Any, arrays: dict[str, NDArray[Any]]) -> None:
    with _replacing(path) as file, zipfile.ZipFile(file, "w") as archive:
        for name, content in ((HEADER, header), (DOCUMENT, document)):
            text = json.dumps(content, allow_nan=False, separators=(",", ":"))
            archive.writestr(_entry(name, len(text)), text)
        for name, array in arrays.items():
            with archive.open(_entry(name, array.nbytes), "w") as member:
                np.lib.format.write_array(member, array, (1, 0), allow_pickle=False)


def _depth(text: bytes) -> int:
    """The parser recurses in C, so depth is measured before it runs."""
    unescaped = text.replace(b"\\\\", b"").replace(b'\\"', b"")
    marks = np.frombuffer(unescaped.translate(None, bytes(set(range(256)) - set(b'"[]{}'))), np.uint8)
    quotes = marks == ord('"')
    brackets = marks[~(np.logical_xor.accumulate(quotes) | quotes)]
    steps = 2 * np.isin(brackets, list(b"[{")).astype(np.int8) - 1
    return int(steps.cumsum(dtype=np.int64).max(initial=0))


class Reader:
    """Raises ValueError, or whatever `zipfile` does, at anything that `write` would not have written."""

    def __init__(self, file: IO[bytes]) -> None:
        self._size = os.fstat(file.fileno()).st_size
        self._archive = zipfile.ZipFile(file)
        self._read: set[str] = set()

    def _open(self, name: str) -> tuple[IO[bytes], int]:
        if name not in self._archive.NameToInfo:
            raise ValueError(f"it has no {name[:100]}")
        entry = self._archive.getinfo(name)
        if entry.compress_type != zipfile.ZIP_STORED:
            raise ValueError(f"{name} is compressed. To compress a saved model, compress the whole file")
        if name in self._read or entry.compress_size != entry.file_size:
            raise ValueError(f"{name} is used twice or has two sizes")
        self._read.add(name)
        return self._archive.open(entry), entry.file_size

    def _json(self, member: IO[bytes]) -> Any:
        if _depth(text := member.read()) > MAX_DEPTH:
            raise ValueError(f"its JSON is nested more than {MAX_DEPTH} deep")
        return json.loads(text.decode())

    def header(self) -> Any:
        member, size = self._open(HEADER)
        if size > _MAX_HEADER_BYTES:
            raise ValueError(f"{HEADER} is longer than {_MAX_HEADER_BYTES} bytes")
        return self._json(member)

    def document(self) -> Any:
        if (claimed := sum(entry.file_size for entry in self._archive.infolist())) > self._size:
            raise ValueError(
                f"its parts claim {claimed:,} bytes, but the file has {self._size:,}. To compress a saved "
                "model, compress the whole file"
            )
        member, size = self._open(DOCUMENT)
        require_memory(claimed + _MEMORY_PER_JSON_BYTE * size, "The saved model", "Use a larger machine.")
        return self._json(member)

    def array(self, name: str) -> NDArray[Any]:
        member, size = self._open(name)
        # Version 1.0 limits the header to 64 KiB.
        if np.lib.format.read_magic(member) != (1, 0):
            raise ValueError(f"{name} is not an .npy file of version 1.0")
        shape, _, dtype = np.lib.format.read_array_header_1_0(member, max_header_size=_MAX_HEADER_BYTES)
        if dtype.kind not in ARRAY_KINDS or not dtype.itemsize:
            raise ValueError(f"{name} holds the type {dtype}, which is not one of numbers, times or text")
        if min(shape, default=0) < 0 or math.prod(shape) * dtype.itemsize != size - member.tell():
            raise ValueError(f"{name} does not hold an array of the shape {shape} that it claims")
        # Opened anew, since a seek may turn off the checksum.
        array = np.lib.format.read_array(self._archive.open(name), allow_pickle=False)
        # C++ assumes that a bool is 0 or 1.
        if dtype.kind == "b" and array.view(np.uint8).max(initial=0) > 1:
            raise ValueError(f"{name} holds booleans that are neither true nor false")
        return array
