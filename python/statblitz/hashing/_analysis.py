"""The steps from a document to its tokens, in Python. They serve the settings that the core lacks."""

import functools
import re
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

from statblitz._base.parameters import check_choice
from statblitz._base.warnings import warn
from statblitz._input import is_missing
from statblitz.hashing._alphabet import fold
from statblitz.hashing._text import ANALYZERS, check_ngram_range, stop_word_set

_SPACES = re.compile(r"\s{2,}")


def _runs(units: Any, low: int, high: int) -> list[Any]:
    return [
        units[i : i + n] for n in range(low, min(high, len(units)) + 1) for i in range(len(units) - n + 1)
    ]


def _word_grams(words: Iterable[str], low: int, high: int, stop_words: frozenset[str] | None) -> list[str]:
    kept = [word for word in words if word not in stop_words] if stop_words else list(words)
    grams = kept.copy() if low == 1 else []
    for n in range(max(low, 2), min(high, len(kept)) + 1):
        grams += map(" ".join, zip(*(kept[k:] for k in range(n)), strict=False))
    return grams


def _padded_grams(text: str, low: int, high: int) -> list[str]:
    return [gram for word in text.split() for gram in _runs(f" {word} ", min(low, len(word) + 2), high)]


def _then(first: Callable[[Any], Any], second: Callable[[Any], Any], value: Any) -> Any:
    return second(first(value))


def _chained(*steps: Callable[[Any], Any]) -> Callable[[Any], Any]:
    """Unlike a closure, it can be pickled."""
    return functools.reduce(lambda first, second: functools.partial(_then, first, second), steps)


class Analysis:
    """The methods of scikit-learn's vectorizers that a subclass may override."""

    input: str
    encoding: str
    decode_error: str
    strip_accents: Any
    lowercase: bool
    preprocessor: Any
    tokenizer: Any
    stop_words: Any
    token_pattern: Any
    ngram_range: Any
    analyzer: Any

    def decode(self, doc: Any) -> Any:
        """The text of a document, which is read and decoded as ``input`` and ``encoding`` say."""
        if self.input != "content":
            doc = Path(doc).read_bytes() if self.input == "filename" else doc.read()
        if isinstance(doc, bytes):
            return doc.decode(self.encoding, self.decode_error)
        if isinstance(doc, float) and is_missing(doc):
            raise ValueError("np.nan is an invalid document, expected byte or unicode string.")
        return doc

    def build_preprocessor(self) -> Callable[[Any], Any]:
        """The function that lowers the case of a text and strips its accents."""
        if self.preprocessor is not None:
            return self.preprocessor
        is_custom = callable(self.strip_accents)
        accents = (
            None
            if is_custom
            else check_choice("strip_accents", self.strip_accents, (None, "ascii", "unicode"))
        )
        folded = functools.partial(fold, lowercase=self.lowercase, strip_accents=accents)
        return _chained(folded, self.strip_accents) if is_custom else folded

    def build_tokenizer(self) -> Callable[[Any], Any]:
        """The function that splits a text into words."""
        if self.tokenizer is not None:
            return self.tokenizer
        if not isinstance(self.token_pattern, str):
            raise ValueError(
                f"Without a tokenizer, token_pattern must be a string, got {self.token_pattern!r}."
            )
        try:
            pattern = re.compile(self.token_pattern)
        except re.error as error:
            raise ValueError(f"token_pattern is not a regular expression: {error}.") from error
        if pattern.groups > 1:
            raise ValueError(
                "More than 1 capturing group in token pattern. Only a single group should be captured."
            )
        return pattern.findall

    def get_stop_words(self) -> frozenset[str] | None:
        """The words that are left out, or None."""
        return stop_word_set(self.stop_words)

    def build_analyzer(self) -> Callable[[Any], Any]:
        """The function from a document to the list of its tokens."""
        if callable(self.analyzer):
            return _chained(self.decode, self.analyzer)
        low, high = check_ngram_range(self.ngram_range)
        steps = [self.decode, self.build_preprocessor()]
        if check_choice("analyzer", self.analyzer, ANALYZERS) == "word":
            grams = functools.partial(_word_grams, low=low, high=high, stop_words=self.get_stop_words())
            return _chained(*steps, self.build_tokenizer(), grams)
        if self.analyzer == "char_wb":
            return _chained(*steps, functools.partial(_padded_grams, low=low, high=high))
        return _chained(
            *steps, functools.partial(_SPACES.sub, " "), functools.partial(_runs, low=low, high=high)
        )

    def _warn_of_stop_words_that_never_match(self) -> None:
        if self.analyzer != "word" or not (stop_words := self.get_stop_words()):
            return
        split = _chained(self.build_preprocessor(), self.build_tokenizer())
        try:
            strays = {token for word in stop_words for token in split(word)} - stop_words
        except Exception:  # a custom step need not take a bare word
            return
        if strays:
            warn(
                "Your stop_words may be inconsistent with your preprocessing. Tokenizing the stop words "
                f"generated tokens {sorted(strays)!r} not in stop_words."
            )
