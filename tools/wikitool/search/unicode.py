"""Splits and folds non-ASCII words by Unicode properties, without rules for single scripts."""

import unicodedata
from functools import cache

import regex
from anyascii import anyascii

# Letters whose line-breaking class allows a break anywhere, or requires a dictionary.
_UNSPACED = r"[[\p{lb=ID}\p{lb=CJ}\p{lb=NS}\p{lb=H2}\p{lb=H3}\p{lb=SA}]&&\p{L}]"
_WORD = regex.compile(rf"(?V1){_UNSPACED}\p{{M}}*|[[\p{{L}}\p{{M}}\p{{N}}]--{_UNSPACED}]+")
_UNSPACED_LETTER = regex.compile(f"(?V1){_UNSPACED}")
# Soft hyphens, joiners and the Arabic tatweel.
_INVISIBLE = regex.compile(r"(?V1)[[\p{Default_Ignorable_Code_Point}\u0640]--\u200b]")
# A footnote number or a trademark sign is not part of its word, but the 2 of H₂O is.
_STANDALONE_SYMBOLS = regex.compile(r"(?V1)[[\p{No}\p{So}]--\p{Decomposition_Type=Sub}]+")
# Accents and vowel points are optional in writing. The marks of an Indic syllable are not.
_OPTIONAL_MARK = regex.compile(r"(?V1)[\p{Mn}&&[\p{InSC=Other}\p{InSC=Nukta}]]")
_LATIN = regex.compile(r"(?V1)[\p{Latin}\p{Nd}--\p{ASCII}]")
_FIRST_COMPLEX_CHARACTER = "\u0590"  # Latin, Greek and Cyrillic letters precede it


def split_unicode_words(text: str) -> list[str]:
    is_simple_word = text.isalpha() and max(text) < _FIRST_COMPLEX_CHARACTER
    if is_simple_word and unicodedata.is_normalized("NFKC", text):
        return [text]
    text = _STANDALONE_SYMBOLS.sub(r" \g<0> ", _INVISIBLE.sub("", text))
    return _WORD.findall(_OPTIONAL_MARK.sub("", unicodedata.normalize("NFKC", text)))


@cache
def is_unspaced_script(word: str) -> bool:
    return bool(_UNSPACED_LETTER.match(word))


def remove_diacritics(word: str) -> str:
    return "".join(map(_fold_character, unicodedata.normalize("NFD", word)))


@cache
def _fold_character(char: str) -> str:
    if _OPTIONAL_MARK.match(char):
        return ""
    if _LATIN.match(char):  # such as ł, which has no decomposition, or an Arabic digit
        return "".join(filter(str.isalnum, anyascii(char).lower()))
    return char
