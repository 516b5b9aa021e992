"""Compares the words and numbers of a conversion with a plain reading of its original.

The comparison is of sets, so it ignores order and repetition.
"""

import re
import unicodedata
from collections.abc import Iterable, Iterator, Sequence
from itertools import filterfalse, islice
from typing import NamedTuple

import regex

_MAX_LISTED_TOKENS = 8
_MAX_TOKEN_LENGTH = 30
_MAX_SUBSTRING_SEARCHES = 1000  # each one scans the whole text
_MAX_DECIMAL_PLACES = 10
_DISPLAY_SCALES = (1, 100, 1e-3, 1e-6)  # plain, percent, thousands and millions

_TOKEN = regex.compile(r"\d+(?:[.,]\d+)*|\p{Han}|[\p{L}\p{M}--\p{Han}]{2,}", regex.V1)
_SCRIPT_RUN = re.compile("[⁰¹²³⁴-⁹]+|[₀-₉]+")
_INVISIBLE = re.compile("[\xad\u200b-\u200f\u2060\ufeff]")
_SIGNED_NUMBER = re.compile(r"([-−(][^\w|]{0,4})?(\d[\d,]*(?:\.\d+)?(?:[eE][-+]?\d+)?)")
_EMPHASIS = re.compile(r"\*+|~~|\\(?=\W)")
# What a converter writes besides the original's text.
_GENERATED_MARKUP = re.compile(
    r"""^\#\#\ (?:Page\ \d+|Comments|Text\ boxes|Page\ headers\ and\ footers|Links\ from\ .*)$
    | ^[\ >\#]*(?:-\ )?(?:\S{0,20}[.)]|\d+(?:\.\d+)+)(?=\s)  # a list number
    | \[\^\w+\] | \]\([^\s)]*\) | </?[a-z][^<>]*> | &\#?\w+;
    | \\(?:begin\{\w+|end\{\w+|[a-z]+) | ^\ *```.*
    | \bComment(?:\ by|:) | ^>\ Field | Embedded\ object:\ \S+""",
    re.M | re.X,
)


class OriginalText(NamedTuple):
    visible: str  # what the conversion must contain
    optional: str = ""  # what it may also contain, such as attributes and formulas
    cell_values: Sequence[float] = ()  # which it must contain, but may round
    has_formatted_cells: bool = False  # number formats produce dates and units of their own


def list_fidelity_warnings(original: OriginalText, markdown: str) -> list[str]:
    """Name the words and numbers that are in only one of `original` and `markdown`."""
    plain = _EMPHASIS.sub("", markdown)
    missing = _list_absent_tokens(original.visible, f"{plain}\n{markdown}")
    missing += islice(_iter_absent_values(original.cell_values, plain), _MAX_LISTED_TOKENS + 1)
    added = []
    if not original.has_formatted_cells:
        content = _GENERATED_MARKUP.sub(" ", markdown)
        reference = f"{original.visible}\n{original.optional}"
        # An asterisk may be emphasis within a number, or an operator between two.
        if added := _list_absent_tokens(content, reference):
            added = _list_absent_tokens(_EMPHASIS.sub("", content), reference) and added
    differences = {
        "The original has, but this text lacks": missing,
        "This text has, but the original lacks": added,
    }
    return [
        f"{label}: {_format_tokens(tokens)}." for label, tokens in differences.items() if tokens
    ]


def _list_absent_tokens(text: str, reference: str) -> list[str]:
    """Numbers must match whole. Words match as substrings, since markup may split them."""
    # Tokenizing is slow, so each step is applied only to what the previous one did not find.
    known_words = set(reference.split())
    new_words = filterfalse(known_words.__contains__, dict.fromkeys(text.split()))
    unknown = [token for token in _list_distinct_tokens(new_words) if token not in known_words]
    if unknown:
        known = set(map(str.casefold, _list_distinct_tokens(known_words)))
        unknown = [token for token in unknown if token.casefold() not in known]
    numbers = [token for token in unknown if token[0].isdecimal()]
    words = [token for token in unknown if not token[0].isdecimal()][:_MAX_SUBSTRING_SEARCHES]
    if not words:
        return numbers
    letters = regex.sub(r"[^\p{L}\p{M}]+", "", _normalize_text(reference)).casefold()
    return numbers + [word for word in words if word.casefold() not in letters]


def _list_distinct_tokens(words: Iterable[str]) -> list[str]:
    text = " ".join([word if word.isascii() else _normalize_text(word) for word in words])
    return list(dict.fromkeys(_TOKEN.findall(text)))


def _normalize_text(text: str) -> str:
    return unicodedata.normalize("NFKC", _SCRIPT_RUN.sub(r" \g<0> ", _INVISIBLE.sub("", text)))


def _iter_absent_values(values: Sequence[float], text: str) -> Iterator[str]:
    """Yield each of `values` that no number in `text` shows with its sign, at any precision."""
    if not values:
        return
    shown = {
        float(digits.replace(",", "")) * (-1 if sign else 1)
        for sign, digits in set(_SIGNED_NUMBER.findall(text))
    }
    for value in dict.fromkeys(values):
        if shown.isdisjoint(_iter_roundings(value)):
            yield f"{value:.15g}"


def _iter_roundings(value: float) -> Iterator[float]:
    yield float(f"{value:.15g}")
    for scale in _DISPLAY_SCALES:
        for places in range(_MAX_DECIMAL_PLACES + 1):
            # Excel rounds a half away from zero.
            rounded = round(value * scale * (1 + 1e-14), places)
            if rounded or scale >= 1:
                yield rounded


def _format_tokens(tokens: Iterable[str]) -> str:
    listed = [token[:_MAX_TOKEN_LENGTH] for token in islice(tokens, _MAX_LISTED_TOKENS + 1)]
    if len(listed) > _MAX_LISTED_TOKENS:
        listed[-1] = "and more"
    return ", ".join(listed)
