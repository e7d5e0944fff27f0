"""Describes Unicode to the core as the running Python sees it, a page at a time and only once."""

import functools
import re
import unicodedata

from statblitz._statblitz import hashing as core

_WORD, _SPACE = re.compile(r"\w"), re.compile(r"\s")
_CAPITAL_SIGMA, _FINAL_SIGMA = "\u03a3", "\u03c2"
_UNCASED, _CASED, _IGNORABLE = range(3)


def fold(text: str, lowercase: bool, strip_accents: str | None) -> str:
    """Apart from a final sigma, this treats each character alone: the marks that NFKD reorders all go."""
    text = text.lower() if lowercase else text
    if strip_accents is None or text.isascii():
        return text
    parts = unicodedata.normalize("NFKD", text)
    if strip_accents == "ascii":
        return parts.encode("ascii", "ignore").decode()
    return "".join(part for part in parts if not unicodedata.combining(part))


def _letter(character: str) -> int:
    flag = core.WORD if _WORD.match(character) else core.SPACE if _SPACE.match(character) else 0
    return ord(character) | flag


def _casing(character: str) -> int:
    """Python does not list these two properties, but shows them in the sigma that follows."""
    if (character + _CAPITAL_SIGMA).lower()[-1] == _FINAL_SIGMA:
        return _CASED
    return _IGNORABLE if ("a" + character + _CAPITAL_SIGMA).lower()[-1] == _FINAL_SIGMA else _UNCASED


@functools.cache
def page(number: int, lowercase: bool, strip_accents: str | None) -> core.Page:
    characters = list(map(chr, range(number * core.PAGE_SIZE, (number + 1) * core.PAGE_SIZE)))
    letters = [list(map(_letter, fold(character, lowercase, strip_accents))) for character in characters]
    return core.Page(letters, list(map(_casing, characters)))
