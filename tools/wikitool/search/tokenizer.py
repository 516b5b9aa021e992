"""Converts text in any script to search terms, identically for documents and queries.

SQLite's fast tokenizer handles only ASCII and English, so every other word is case-folded,
stripped of optional marks and stemmed here. In a script without spaces between words, each
character is a term, and a word matches as a phrase.

ASCII text never calls `search.unicode`, whose `regex` dependency is slow to import.
"""

import re
import unicodedata
from collections.abc import Callable
from functools import cache, partial

import Stemmer
from turbohtml.detect import detect_language

from wikitool.markdown.patterns import CODE_OR_LINK
from wikitool.search.unicode import is_unspaced_script, remove_diacritics, split_unicode_words

ENGLISH = "english"
_PUNCTUATION = bytes(code for code in range(128) if not chr(code).isalnum() and code != ord("\n"))
_PUNCTUATION_TO_SPACE = bytes.maketrans(_PUNCTUATION, b" " * len(_PUNCTUATION))
# Dashes, curly quotes and arrows in UTF-8. Without them, most English lines are ASCII.
_TYPOGRAPHIC_PUNCTUATION = re.compile(rb"\xe2(?:\x80[\x90-\xa6]|\x86[\x90-\xbf])")
# Translates an uppercase letter to "A", a lowercase letter to "a", and any other byte to a space.
_LETTER_CASE_TABLE = b" " * 65 + b"A" * 26 + b" " * 6 + b"a" * 26 + b" " * 133
_CAMEL_CASE_PART = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+")
_ENGLISH_STOP_WORD = re.compile(rb" (?:the|and|with|from|that) ")
_MAX_BYTES_PER_STOP_WORD = 500  # in English prose
_LANGUAGE_SAMPLE_BYTES = 400
_MIN_LANGUAGE_CONFIDENCE = 0.8
# A word is stemmed in the most common language of its script, regardless of its page's language.
_SCRIPT_LANGUAGES = {
    "ARABIC": "arabic",
    "ARMENIAN": "armenian",
    "CYRILLIC": "russian",
    "DEVANAGARI": "hindi",
    "GREEK": "greek",
    "TAMIL": "tamil",
}


def tokenize_text(data: bytes) -> str:
    """Return the input for SQLite's tokenizer, with the line breaks of `data`."""
    data = _strip_punctuation(data)
    if data.isascii():
        return data.decode()
    return "\n".join(map(_tokenize_line, data.split(b"\n")))


def extract_extra_terms(data: bytes, language: str) -> str:
    """Return the parts of camelCase names in `data`, and its stems in `language`."""
    terms = _CAMEL_CASE_PART.findall(" ".join(_find_camel_case_names(data)))
    if language != ENGLISH and language not in _SCRIPT_LANGUAGES.values():
        tokens = _strip_punctuation(data).split()
        terms += filter(None, map(partial(_stem_token, language), tokens))
    return " ".join(terms)


def split_words(text: str) -> list[str]:
    tokens = _strip_punctuation(text.encode(errors="replace")).split()
    return [word for token in tokens for word in _split_token(token)]


def split_camel_case(word: str) -> list[str]:
    """Return the parts of a camelCase `word`, or an empty list for any other word."""
    if not word.isascii() or not re.search("[a-z][A-Z]|[A-Z]{2}[a-z]{2}", word):
        return []
    return _CAMEL_CASE_PART.findall(word)


def is_unspaced_word(word: str) -> bool:
    """Whether `word` is in a script without spaces between words."""
    return not word.isascii() and is_unspaced_script(word)


@cache
def normalize_word(word: str) -> str:
    """Return the term under which `word` is passed to SQLite."""
    if word.isascii() or is_unspaced_word(word):
        return word
    script = unicodedata.name(word[0], "").partition(" ")[0]
    if script in _SCRIPT_LANGUAGES:
        return stem_word(word, _SCRIPT_LANGUAGES[script])
    return _fold_diacritics(word.casefold())


def stem_terms(text: str) -> str:
    """Stem each term of `text` as SQLite's Porter tokenizer does."""
    return " ".join(map(_stem_term, text.lower().split()))


def stem_word(word: str, language: str) -> str:
    if is_unspaced_word(word):
        return word
    return _fold_diacritics(_get_stemmer(language)(word.casefold()))


def detect_text_language(prose: bytes) -> str:
    """Return the name of a Snowball stemmer; English if detection is unsure or there is none."""
    if len(_ENGLISH_STOP_WORD.findall(prose)) > len(prose) // _MAX_BYTES_PER_STOP_WORD:
        return ENGLISH  # avoids the detector, which takes 35 ms to load
    # Link labels are often proper names, which would mislead the detector.
    sample = re.sub(CODE_OR_LINK, b"", prose)[:_LANGUAGE_SAMPLE_BYTES]
    detection = detect_language(sample.decode(errors="ignore"))
    language = (detection.name or "").lower().replace("bokmal", "norwegian")
    is_confident = detection.confidence >= _MIN_LANGUAGE_CONFIDENCE
    return language if is_confident and language in Stemmer.algorithms() else ENGLISH


def _strip_punctuation(data: bytes) -> bytes:
    """Replace punctuation with spaces, after spelling out that of C++, C# and F#."""
    data = _TYPOGRAPHIC_PUNCTUATION.sub(b" ", data)
    if b"++" in data:
        data = re.sub(rb"\+\+(?<=\w\+\+)", b"plusplus", data)
    return re.sub(rb"#(?<=\b[CcFf]#)(?!\w)", b"sharp", data).translate(_PUNCTUATION_TO_SPACE)


def _tokenize_line(line: bytes) -> str:
    if line.isascii():
        return line.decode()
    return " ".join(filter(None, map(_normalize_token, line.split())))


def _split_token(token: bytes) -> list[str]:
    if token.isascii():
        return [token.decode()]
    return split_unicode_words(token.decode(errors="replace"))


@cache
def _normalize_token(token: bytes) -> str:
    return " ".join(map(normalize_word, _split_token(token)))


@cache
def _stem_token(language: str, token: bytes) -> str:
    """Return the stems in `language` that differ from the default terms of `token`."""
    stems = ((stem_word(word, language), word) for word in _split_token(token))
    return " ".join(stem for stem, word in stems if stem != normalize_word(word).lower())


@cache
def _stem_term(term: str) -> str:
    return _get_stemmer("porter")(term) if len(term) > 2 else term


@cache
def _get_stemmer(language: str) -> Callable[[str], str]:
    stemmer: Callable[[str], str] = Stemmer.Stemmer(language).stemWord
    return stemmer


def _find_camel_case_names(data: bytes) -> list[str]:
    """Searching the translated letter cases is many times faster than a pattern on `data`."""
    letter_cases = data.translate(_LETTER_CASE_TABLE)
    names = {
        data[letter_cases.rfind(b" ", 0, match.start()) + 1 : match.end()]
        for match in re.finditer(rb"A(?:(?<=aA)|Aaa)[aA]*", letter_cases)
    }
    return sorted(name.decode() for name in names)


def _fold_diacritics(word: str) -> str:
    return word if word.isascii() else remove_diacritics(word)
