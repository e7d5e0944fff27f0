"""The settings by which the core splits text. They are plain values, which models store."""

from collections.abc import Iterable, Mapping
from typing import Any

from sklearn.feature_extraction.text import ENGLISH_STOP_WORDS

from statblitz._base.parameters import ParameterTypeError, check_bool, check_choice, check_int
from statblitz._statblitz import hashing as core
from statblitz.hashing._alphabet import page

Settings = dict[str, Any]

ANALYZERS = ("word", "char", "char_wb")
DEFAULT_SETTINGS: Settings = {
    "analyzer": "word",
    "ngram_range": (1, 1),
    "lowercase": True,
    "strip_accents": None,
    "stop_words": None,
    "binary": False,
}


def check_ngram_range(value: Any) -> tuple[int, int]:
    if not (isinstance(value, tuple | list) and len(value) == 2):
        raise ParameterTypeError(f"ngram_range must be a pair (min_n, max_n), got {value!r}.")
    low, high = (check_int("Each end of ngram_range", n, 1) for n in value)
    if low > high:
        raise ValueError(
            f"Invalid value for ngram_range={value} lower boundary larger than the upper boundary."
        )
    return low, high


def stop_word_set(value: Any) -> frozenset[str] | None:
    if value is None or (isinstance(value, str) and value == "english"):
        return None if value is None else ENGLISH_STOP_WORDS
    is_collection = isinstance(value, Iterable) and hasattr(value, "__len__") and not isinstance(value, str)
    if not (is_collection and all(isinstance(word, str) for word in value)):
        raise ParameterTypeError(f"stop_words must be None, 'english' or a list of strings, got {value!r}.")
    return frozenset(value)


def check_settings(given: Any) -> Settings:
    """All the settings of one of the ``text_features``."""
    if not isinstance(given, Mapping) or set(given) - set(DEFAULT_SETTINGS):
        raise ValueError(
            f"The settings of a column in text_features must be a dict of some of {list(DEFAULT_SETTINGS)}, "
            f"got {given!r}. For others, pass the matrix of a HashingVectorizer."
        )
    settings = DEFAULT_SETTINGS | dict(given)
    stop_words = stop_word_set(settings["stop_words"])
    if stop_words is not None and settings["analyzer"] != "word":
        raise ValueError(f"stop_words would have no effect with analyzer={settings['analyzer']!r}.")
    return {
        "analyzer": check_choice("analyzer", settings["analyzer"], ANALYZERS),
        "ngram_range": check_ngram_range(settings["ngram_range"]),
        "lowercase": check_bool("lowercase", settings["lowercase"]),
        "strip_accents": check_choice("strip_accents", settings["strip_accents"], (None, "ascii", "unicode")),
        # The words themselves, since a model must not change with scikit-learn's list.
        "stop_words": None if stop_words is None else sorted(map(str, stop_words)),
        "binary": check_bool("binary", settings["binary"]),
    }


def text_options(settings: Settings, pages: list[int], short_words: bool = False) -> core.TextOptions:
    """For text that uses these pages of Unicode. An online model adds ``most_tokens`` to the settings."""
    return core.TextOptions(
        {number: page(number, settings["lowercase"], settings["strip_accents"]) for number in pages},
        unit=core.Unit[settings["analyzer"]],
        ngram_range=settings["ngram_range"],
        short_words=short_words,
        lowercase=settings["lowercase"],
        stop_words=[word.encode("utf-8", "surrogatepass") for word in settings["stop_words"] or ()],
        binary=settings["binary"],
        most_tokens=settings.get("most_tokens", 0),
    )
