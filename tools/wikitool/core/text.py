"""Hashing, decoding, newline handling and safe display of untrusted text."""

import re
import time
from typing import Any
from unicodedata import normalize

from xxhash import xxh3_64, xxh3_64_intdigest

from wikitool.core.secrets import mask_secrets

type JsonObject = dict[str, Any]

MAX_HASHED_BYTES = 4 << 20  # a run identifies a larger file by its size and mtime
BOM = b"\xef\xbb\xbf"
LINE_END = re.compile(rb"(?:\r\n|\r(?!\n)|\n)")

# The spaces of French and Japanese, and the joiners in Persian and Indic words and in emoji.
_SPACES_AND_JOINERS = str.maketrans("", "", "\u00a0\u202f\u3000\u200c\u200d")


def hash_values(*parts: object) -> int:
    """Return a 63-bit hash, which fits an SQLite integer."""
    return hash_bytes("\0".join(map(str, parts)).encode(errors="replace"))


def hash_bytes(data: bytes) -> int:
    return xxh3_64_intdigest(data) >> 1


def hash_file(path: str) -> int:
    """Return `hash_bytes` of the content of `path`, in constant memory."""
    digest = xxh3_64()
    with open(path, "rb") as file:
        while block := file.read(1 << 20):
            digest.update(block)
    return digest.intdigest() >> 1


def escape_unprintable(text: str) -> str:
    """Escape newlines and control characters, so that `text` cannot inject lines or escapes."""
    if text.isprintable():
        return text
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in text)


def is_printable_text(text: str) -> bool:
    """Like `str.isprintable`, but accept the spaces and joiners that some scripts require."""
    return text.translate(_SPACES_AND_JOINERS).isprintable()


def collapse_whitespace(text: str) -> str:
    return "".join(filter(is_printable_text, " ".join(text.split())))


def format_label(text: str, width: int = 100) -> str:
    """Return `text` as one printable line of about `width` characters, with secrets masked."""
    line = mask_secrets(" ".join(text[: width * 4].split()))
    return escape_unprintable(line if len(line) <= width else line[: width - 1] + "…")


def fold_case(text: str) -> str:
    """Return a key that ignores letter case and Unicode normalization form."""
    if text.isascii():
        return text.lower()
    return normalize("NFC", text).casefold()


def count_conflict_markers(data: bytes) -> int:
    """Count the pairs of git conflict markers in `data`."""
    if b"<" not in data or b"<<<<<<< " not in data:  # a single-byte search is much faster
        return 0
    lines = b"\n" + data
    return min(lines.count(b"\n<<<<<<< "), lines.count(b"\n>>>>>>> "))


def format_count(count: int, noun: str) -> str:
    return f"1 {noun}" if count == 1 else f"{count:,} {noun}s"


def abbreviate_commit(commit_id: str) -> str:
    return commit_id[:10]


def format_local_time(timestamp: float) -> str:
    return time.strftime("%Y-%m-%d %H:%M", time.localtime(max(timestamp, 0)))


def format_truncated_list(names: set[str] | list[str], max_count: int = 3) -> str:
    """Join the first `max_count` sorted `names`, and count the rest."""
    joined = ", ".join(map(escape_unprintable, sorted(names)[:max_count]))
    if len(names) <= max_count:
        return joined
    return f"{joined} and {format_count(len(names) - max_count, 'other')}"


def replace_surrogates(text: str) -> str:
    """Replace lone surrogates, which UTF-8 and SQLite reject, with `?`."""
    return text.encode(errors="replace").decode()


def decode_text(data: bytes) -> str:
    """Decode UTF-8 leniently, without a BOM and with LF line endings."""
    return data.decode("utf-8-sig", "replace").replace("\r\n", "\n").replace("\r", "\n")


def normalize_carriage_returns(data: bytes) -> bytes:
    """Replace each bare CR with LF. Byte offsets do not change."""
    return re.sub(rb"\r(?!\n)", b"\n", data) if b"\r" in data else data


def detect_newline(data: bytes) -> bytes:
    return b"\r\n" if b"\r\n" in data else b"\n"


def detect_newline_at(data: bytes, offset: int) -> bytes:
    """Return the first line ending at or after `offset`, or else the first in `data`, or LF."""
    match = LINE_END.search(data, offset) or LINE_END.search(data)
    return match[0] if match else b"\n"
