"""What the file formats share: opening, limits, and tokens with their lines."""

import gzip
import math
import os
import re
import zlib
from pathlib import Path
from typing import Any, NoReturn, TypeAlias

PathLike: TypeAlias = str | os.PathLike[str]

MAX_FILE_BYTES = 2**28
MAX_ENTRIES = 50_000_000
MAX_SCOPE = 32
QUOTED = r'"(?:[^"\\]|\\[\s\S])*+"'
_TRAILING_COMMENT = re.compile(r"[ \t]*+#[^\n]*+")
_NUMBER = re.compile(r"[-+]?(?:[0-9]++\.?[0-9]*+|\.[0-9]++)(?:[eE][-+]?[0-9]++)?")


def _opener(path: PathLike) -> Any:
    return gzip.open if Path(path).suffix.lower() == ".gz" else open


def read_bytes(path: PathLike) -> bytes:
    try:
        with _opener(path)(path, "rb") as file:
            content = file.read(MAX_FILE_BYTES + 1)
    except (EOFError, gzip.BadGzipFile, zlib.error) as error:
        raise ValueError(f"{os.fspath(path)} is not a whole gzip file: {error}") from error
    if len(content) > MAX_FILE_BYTES:
        raise ValueError(f"{os.fspath(path)} holds more than the limit of {MAX_FILE_BYTES // 2**20} MiB.")
    return content


def write_text(path: PathLike, lines: list[str]) -> None:
    content = "\n".join([*lines, ""]).encode()
    with _opener(path)(path, "wb") as file:
        file.write(content)


def file_error(path: PathLike, line: int, problem: str) -> ValueError:
    return ValueError(f"{os.fspath(path)}, line {line}: {problem}")


def parse_weight(word: str) -> float | None:
    """A finite, non-negative decimal number, or None."""
    return float(word) if _NUMBER.fullmatch(word) and 0 <= float(word) < math.inf else None


def unquote(word: str) -> str:
    return re.sub(r'\\(["\\])', r"\1", word[1:-1]) if word.startswith('"') else word


class Scanner:
    """Reads a UTF-8 file word by word. The empty word marks its end."""

    def __init__(self, path: PathLike, word: str, comment: str) -> None:
        self.path = path
        content = read_bytes(path).replace(b"\r\n", b"\n").replace(b"\r", b"\n")
        try:
            self.text = content.decode("utf-8-sig")
        except UnicodeDecodeError as error:
            line = 1 + error.object.count(b"\n", 0, error.start)
            raise file_error(path, line, "the text is not UTF-8; save it in that encoding.") from error
        self._pattern = re.compile(rf"(?:\s++|{comment})*+({word}|\S|\Z)")
        self.start = self.end = 0  # of the last word
        self.line = 1

    def peek(self) -> str:
        return self._pattern.match(self.text, self.end)[1]  # type: ignore[index]

    def next(self) -> str:
        start, self.end = self._pattern.match(self.text, self.end).span(1)  # type: ignore[union-attr]
        if start < self.end:
            self.line += self.text.count("\n", self.start, start)
            self.start = start
        return self.text[start : self.end]

    def comment(self) -> str:
        """One that begins with ``#`` just after the last word, with the spaces before it."""
        return found[0] if (found := _TRAILING_COMMENT.match(self.text, self.end)) else ""

    def fail(self, problem: str) -> NoReturn:
        raise file_error(self.path, self.line, problem)

    def unexpected(self, word: str, wanted: str) -> NoReturn:
        self.fail(f"expected {wanted}, found {repr(word[:60]) if word else 'the end of the file'}.")

    def accept(self, word: str) -> bool:
        return self.peek().lower() == word and bool(self.next())

    def expect(self, *words: str) -> str:
        if (word := self.next()).lower() not in words:
            self.unexpected(
                word, " or ".join(repr(option) if option else "the end of the file" for option in words)
            )
        return word.lower()

    def integer(self, what: str, minimum: int, maximum: int) -> int:
        word = self.next()
        if not (re.fullmatch(r"[0-9]{1,18}", word) and minimum <= int(word) <= maximum):
            self.unexpected(word, f"{what}, from {minimum} to {maximum}")
        return int(word)

    def check_parents(self, child: str, parents: list[str]) -> None:
        if len(parents) >= MAX_SCOPE:
            self.fail(f"the table of {child!r} must be over at most {MAX_SCOPE} variables.")

    def weight(self, word: str) -> float:
        if (value := parse_weight(word)) is None:
            self.unexpected(word, "a non-negative number")
        return value
