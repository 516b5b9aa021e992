"""Finds quotations and quantities in the text of a source, in any script."""

import html
import re
import unicodedata
from bisect import bisect
from collections import defaultdict
from collections.abc import Iterator
from decimal import Decimal
from functools import cache, cached_property
from itertools import accumulate
from typing import NamedTuple

from wikitool.markdown.prose import blank_markup
from wikitool.search.tokenizer import is_unspaced_word, normalize_word, split_words, stem_terms

_ELLIPSIS = r"…|\. ?\. ?\."
_SIGNIFICANT_SYMBOLS = "%<>≤≥±€£¥₹₽₩"
# Hebrew and Arabic vowel points, the tatweel, variation selectors and the modifier apostrophe.
_OPTIONAL_CHARACTER = "[\u0591-\u05c7\u064b-\u0652\u0670\u0640\ufe00-\ufe0f\u02bc]"
_DIGITS = r"\d+(?:(?:[.,٫٬]|[ \xa0\u202f](?=\d{3}(?!\d)))\d+)*"
_MINUS_SIGN = r"(?<![^\s(])[-−]\Z"
# A digit that continues a name, a date, a time, a version or a path states no quantity.
_IDENTIFIER = r"(?:(?<=[A-Za-z_#])|(?<=[A-Za-z][-./])|(?<=\d[:/]))\d+(?:\.\d+)*"
_DATE_OR_TIME = r"\d{4}-\d\d(?:-\d\d|\b)|\d\d?(?::\d\d)+"
_UNIT = r"[*_+]{0,3}[^\S\n]{0,2}(?:-|\n *)?([%°×]|[^\s\d!-@\[-`{-~]{1,30})"
_CURRENCY_SYMBOLS = tuple("$€£¥₹₽₩")
_UNIT_SYNONYMS = {"％": "%", "percent": "%", "x": "×"}
_MAGNITUDE_UNIT = "magnitude"
_EXPONENTS = {
    **dict.fromkeys(("thousand", "k", "K", "千", "천"), 3),
    **dict.fromkeys(("万", "萬", "만"), 4),
    **dict.fromkeys(("million", "M"), 6),
    **dict.fromkeys(("亿", "億", "억"), 8),
    **dict.fromkeys(("billion", "bn", "B"), 9),
    **dict.fromkeys(("trillion", "T"), 12),
}
_MAX_NUMBER_LENGTH = 40
_BLOCK_LENGTH = 256
_MAX_EXCERPT_LENGTH = 4000
_PASSAGE_CONTEXT_LENGTH = 60


class Quantity(NamedTuple):
    """A number with its unit: a currency symbol before it, or else the word after it."""

    value: Decimal  # includes a magnitude such as "million"
    unit: str  # stemmed; empty if there is none
    start: int
    end: int


class Passage(NamedTuple):
    """The text around a match in a source."""

    path: str
    line_number: int
    text: str


class SourceText:
    """The searchable text of the file at `path`. Each index is built on first use."""

    def __init__(self, path: str, text: str, first_line: int = 1) -> None:
        self.path = path
        self._original = text
        self._first_line = first_line

    def find_passage(self, query: str | Quantity) -> Passage | None:
        """Search first around a literal match of `query`, which avoids indexing the whole text."""
        excerpt = self._get_excerpt(query if isinstance(query, str) else str(query.value))
        for source in filter(None, (excerpt, self)):
            if isinstance(query, str):
                passage = source._find_quotation(query)
            else:
                passage = source._find_quantity(query)
            if passage:
                return passage
        return None

    def _get_excerpt(self, literal: str) -> SourceText | None:
        """Return the paragraphs around the first occurrence of `literal`, if they are short."""
        text = self._original
        index = text.find(literal)
        if index < 0:
            return None
        start, end = text.rfind("\n\n", 0, index) + 1, text.find("\n\n", index + len(literal))
        excerpt = text[start : end if end >= 0 else None]
        if len(excerpt) > _MAX_EXCERPT_LENGTH:
            return None
        return SourceText(self.path, excerpt, text.count("\n", 0, start) + 1)

    def _find_quotation(self, quotation: str) -> Passage | None:
        """Match whole words, ignoring case, spacing and punctuation. `…` skips any text."""
        spans, position = [], 0
        for part in filter(fold_text, re.split(_ELLIPSIS, _normalize_text(quotation))):
            match = self._find_words(part, position)
            if match is None:
                return None
            position, start, end = match
            spans.append((start, end))
        return self._get_passage(spans[0][0], spans[-1][1]) if spans else None

    def _find_quantity(self, quantity: Quantity) -> Passage | None:
        """Match the value and the unit. With a magnitude or no unit, the value is enough."""
        for candidate in self._quantities_by_value.get(quantity.value, []):
            units = (candidate.unit, quantity.unit)
            if quantity.unit in ("", candidate.unit) or _MAGNITUDE_UNIT in units:
                return self._get_passage(candidate.start, candidate.end)
        return None

    def _find_words(self, words: str, position: int) -> tuple[int, int, int] | None:
        """Return the end of the next match in the folded text, and its span in the text."""
        folded_words, (folded_text, _) = fold_text(words), self._folded_index
        numbers = _list_numbers(words, 0, len(words))
        while (position := folded_text.find(folded_words, position)) >= 0:
            folded_end = position + len(folded_words)
            start, end = self._to_text_index(position), self._to_text_index(folded_end - 1) + 1
            is_whole = not (self._is_inside_word(start) or self._is_inside_word(end))
            if is_whole and _list_numbers(self._text, start, end) == numbers:
                return folded_end, start, end
            position += 1
        return None

    def _is_inside_word(self, index: int) -> bool:
        pair = self._text[max(index - 1, 0) : index + 1]
        if len(pair) < 2 or self._text.startswith(("n't", "n’t"), index - 1):
            return len(pair) == 2
        is_word = all(unicodedata.category(char)[0] in "LM" for char in pair)
        return is_word and not any(map(is_unspaced_word, pair))

    def _to_text_index(self, folded_index: int) -> int:
        block_offsets = self._folded_index[1]
        block_index = bisect(block_offsets, folded_index) - 1
        start = block_index * _BLOCK_LENGTH
        block = self._text[start : start + _BLOCK_LENGTH]
        offsets = list(accumulate(map(len, map(_FOLDING_TABLE.__getitem__, map(ord, block)))))
        return start + bisect(offsets, folded_index - block_offsets[block_index])

    def _get_passage(self, start: int, end: int) -> Passage:
        text, length = self._text, _PASSAGE_CONTEXT_LENGTH
        before = text[max(start - length, 0) : start].rpartition("\n\n")[2]
        after = text[end : end + length].partition("\n\n")[0]
        before = f"…{before}" if len(before) == length else before
        after = f"{after}…" if len(after) == length else after
        excerpt = " ".join(f"{before}{text[start:end]}{after}".split())
        return Passage(self.path, self._first_line + text.count("\n", 0, start), excerpt)

    @cached_property
    def _text(self) -> str:
        return _normalize_text(self._original)

    @cached_property
    def _folded_index(self) -> tuple[str, list[int]]:
        """The folded text, and the offset in it of each block of the text."""
        starts = range(0, len(self._text), _BLOCK_LENGTH)
        blocks = [fold_text(self._text[start : start + _BLOCK_LENGTH]) for start in starts]
        return "".join(blocks), [0, *accumulate(map(len, blocks))]

    @cached_property
    def _quantities_by_value(self) -> dict[Decimal, list[Quantity]]:
        quantities = defaultdict(list)
        for quantity in find_quantities(self._text):
            quantities[quantity.value].append(quantity)
        return quantities


class _FoldingTable(dict[int, str]):
    def __missing__(self, code: int) -> str:
        characters = unicodedata.normalize("NFKD", chr(code)).casefold()
        self[code] = "".join(filter(_is_significant, characters.replace("i\u0307", "i")))
        return self[code]


_FOLDING_TABLE = _FoldingTable()


def fold_text(text: str) -> str:
    """Return the case-folded letters, digits and significant symbols of `text`."""
    return text.translate(_FOLDING_TABLE)


def find_quantities(text: str) -> Iterator[Quantity]:
    """Yield the numbers that `text` states, except those in dates, versions and names."""
    unit_pattern = re.compile(_UNIT)
    for match in re.finditer(rf"(?=\d)(?:{_IDENTIFIER}|{_DATE_OR_TIME}|({_DIGITS}))", text):
        value = _parse_number(match[1]) if match[1] else None
        if value is None:
            continue
        start, end = match.span()
        if _has_minus_sign(text, start):
            value, start = -value, start - 1
        unit_match = unit_pattern.match(text, end)
        word, unit = _parse_unit(unit_match[1]) if unit_match else ("", "")
        if exponent := _EXPONENTS.get(word) or _EXPONENTS.get(word.lower()):
            value, unit = value.scaleb(exponent), _MAGNITUDE_UNIT
        if text.endswith(_CURRENCY_SYMBOLS, 0, start):
            start -= 1
            if not exponent:
                word, unit = "", text[start]
        if unit_match and word:
            end = unit_match.start(1) + len(word)
        yield Quantity(value, unit, start, end)


def _normalize_text(text: str) -> str:
    return unicodedata.normalize("NFC", html.unescape(blank_markup(text)))


def _is_significant(char: str) -> bool:
    if char.isascii() or not re.match(_OPTIONAL_CHARACTER, char):
        return unicodedata.category(char)[0] in "LMN" or char in _SIGNIFICANT_SYMBOLS
    return False


def _list_numbers(text: str, start: int, end: int) -> list[tuple[bool, Decimal | str]]:
    """Return the sign and value of each number that overlaps `text[start:end]`."""
    matches = re.compile(_DIGITS).finditer(
        text, max(start - _MAX_NUMBER_LENGTH, 0), end + _MAX_NUMBER_LENGTH
    )
    return [
        (_has_minus_sign(text, match.start()), _parse_number(match[0]) or fold_text(match[0]))
        for match in matches
        if match.end() > start and match.start() < end
    ]


def _has_minus_sign(text: str, index: int) -> bool:
    return text.endswith(("-", "−"), 0, index) and bool(
        re.search(_MINUS_SIGN, text[max(index - 2, 0) : index])
    )


def _parse_number(digits: str) -> Decimal | None:
    """Return None for a version or an address. A comma groups thousands or starts a fraction."""
    if len(digits) > _MAX_NUMBER_LENGTH:
        return None
    if digits.isdecimal():
        return Decimal(digits)
    if re.fullmatch(r"\d{1,3}(?:(?:\.\d{3}){2,}|(?:\.\d{3})+,\d+)", digits):
        digits = digits.replace(".", "")
    digits = re.sub(r"[\s٬]|,(?=(?:\d\d,)*\d{3}(?!\d))(?<!^0,)", "", digits)
    digits = re.sub("[,٫]", ".", digits)
    return Decimal(digits) if digits.count(".") < 2 else None


@cache
def _parse_unit(text: str) -> tuple[str, str]:
    """Return the word or symbol that starts `text`, and the key that all its forms share."""
    if text[0] in "%％°×":
        return text[0], _UNIT_SYNONYMS.get(text[0], text[0])
    if not text[0].isalpha():
        return "", ""
    word = text if text.isascii() else next(iter(split_words(text)), "")
    if not word:
        return "", ""
    return word, _UNIT_SYNONYMS.get(word.lower()) or stem_terms(normalize_word(word))
