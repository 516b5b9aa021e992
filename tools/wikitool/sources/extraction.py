"""All the text that a file discloses, hidden parts included, for scanning and not for reading.

Formats are recognized by content, so a file's name makes no difference.
"""

import bz2
import gzip
import html
import io
import lzma
import re
import tarfile
import zipfile
import zlib
from codecs import BOM_UTF16_BE, BOM_UTF16_LE
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import IO, Any, NamedTuple

from wikitool.git.objects import is_binary
from wikitool.sources.pdf import iter_raw_texts

MAX_EXTRACTED_BYTES = 256 << 20
MAX_NESTING_DEPTH = 4
_MAX_MEMBER_COUNT = 50_000

_ZIP_MAGIC = b"PK\3\4"
_GZIP_MAGIC, _BZIP2_MAGIC, _XZ_MAGIC = b"\x1f\x8b\x08", b"1AY&SY", b"\xfd7zXZ\0"
_TAR_MAGICS, _TAR_MAGIC_OFFSET = (b"ustar\0", b"ustar  \0"), 257
_PDF_HEADER = rb"%PDF-\d\.\d"
_PRINTABLE_RUN = rb"[\t\n\r\x1b -~]{20,}"
_TAG = r"<[^<>]*>"
# Every other tag is dropped, since Word splits a word into runs wherever it was edited.
_SEPARATING_TAG = (
    r"</?(?:\w+:)?(?:p|h\d?|br|cr|tab|s|line-break|si|c|t[cdhr]|li|div|pre|instrText)[\s/>]"
)


class ExtractionError(Exception):
    """Part of the content cannot be read. The message completes "it ..."."""


class ExtractedText(NamedTuple):
    member: str  # an archive member or a page; empty for the file's own bytes
    text: str


def extract_texts(data: bytes) -> Iterator[ExtractedText]:
    """Yield the texts in `data`. Raise ExtractionError at a part that cannot be read."""
    return _Extractor().extract(data, "", 0)


def is_unpacked_text(data: bytes) -> bool:
    """Whether `extract_texts(data)` yields only `data` itself, decoded as UTF-8."""
    return not (is_binary(data) or _is_pdf(data) or _is_markup(data) or _get_decompressor(data))


class _Extractor:
    """Limits the decompressed size of one file, with all that is nested in it."""

    def __init__(self) -> None:
        self._remaining_bytes = MAX_EXTRACTED_BYTES
        self._remaining_members = _MAX_MEMBER_COUNT

    def extract(self, data: bytes, member: str, depth: int) -> Iterator[ExtractedText]:
        if depth > MAX_NESTING_DEPTH:
            raise ExtractionError(f"nests archives more than {MAX_NESTING_DEPTH} deep")
        text = _decode_text(data)
        if not data.startswith(_ZIP_MAGIC):
            yield ExtractedText(member, text)
        if _is_markup(data):
            yield ExtractedText(member or "its text", _strip_tags(text))
        if _is_pdf(data):
            yield from _extract_pdf_pages(data, member)
        for name, content in self._iter_members(data):
            yield from self.extract(content, member or name, depth + 1)
        if data.startswith(_ZIP_MAGIC):  # last, so that a stored member is reported by its name
            yield ExtractedText(member, text)

    def _iter_members(self, data: bytes) -> Iterator[tuple[str, bytes]]:
        try:
            if data.startswith(_ZIP_MAGIC):
                yield from self._iter_zip_members(data)
            elif decompressor := _get_decompressor(data):
                yield "its decompressed content", self._read_stream(decompressor(io.BytesIO(data)))
            elif data.startswith(_TAR_MAGICS, _TAR_MAGIC_OFFSET):
                with tarfile.open(fileobj=io.BytesIO(data), mode="r:") as archive:
                    for entry in archive:
                        if entry.isfile() and (stream := archive.extractfile(entry)):
                            yield entry.name, self._read_stream(stream)
            elif _is_pdf(data):
                yield from self._iter_pdf_streams(data)
        except (
            zipfile.BadZipFile,
            tarfile.TarError,
            zlib.error,
            lzma.LZMAError,
            EOFError,
            OSError,
            OverflowError,
            RuntimeError,  # zipfile's error for an unknown compression method
            ValueError,
        ):
            raise ExtractionError("is a damaged archive") from None

    def _iter_zip_members(self, data: bytes) -> Iterator[tuple[str, bytes]]:
        with zipfile.ZipFile(io.BytesIO(data)) as archive:
            for entry in archive.infolist():
                if entry.flag_bits & 1:
                    raise ExtractionError("is encrypted")
                yield entry.filename, self._read_stream(archive.open(entry))

    def _iter_pdf_streams(self, data: bytes) -> Iterator[tuple[str, bytes]]:
        """These hold link targets, attachments, and the pages of earlier revisions."""
        for pdf_object in data.split(b"endobj"):
            dictionary, _, stream = pdf_object.partition(b"stream")
            if not stream or re.search(rb"/Subtype\s*/Image|/Length1\b", dictionary):
                continue  # pixels and font programs
            with suppress(zlib.error):  # another filter, whose page text PDFium has decoded
                content = zlib.decompressobj().decompress(
                    stream.lstrip(b"\r\n"), self._remaining_bytes + 1
                )
                yield "a PDF stream", self._count_member(content)

    def _read_stream(self, stream: IO[bytes]) -> bytes:
        with stream:
            return self._count_member(stream.read(self._remaining_bytes + 1))

    def _count_member(self, content: bytes) -> bytes:
        self._remaining_bytes -= len(content)
        self._remaining_members -= 1
        if self._remaining_bytes < 0:
            raise ExtractionError(f"decompresses to over {MAX_EXTRACTED_BYTES >> 20} MiB")
        if self._remaining_members < 0:
            raise ExtractionError(f"has over {_MAX_MEMBER_COUNT:,} members")
        return content


def _get_decompressor(data: bytes) -> Callable[[IO[bytes]], Any] | None:
    if data.startswith(_GZIP_MAGIC):
        return gzip.open
    if data.startswith(b"BZh") and data.startswith(_BZIP2_MAGIC, 4):
        return bz2.open
    return lzma.open if data.startswith(_XZ_MAGIC) else None


def _is_pdf(data: bytes) -> bool:
    """A header may follow up to 1 KiB of other bytes, but a page that quotes one is no PDF."""
    if data.startswith(b"%PDF-"):
        return True
    return bool(re.search(_PDF_HEADER, data[:1024])) and b"%%EOF" in data[-1024:]


def _is_markup(data: bytes) -> bool:
    return data[:100].lstrip(b"\xef\xbb\xbf \t\r\n").startswith(b"<")


def _decode_text(data: bytes) -> str:
    if data.startswith((BOM_UTF16_LE, BOM_UTF16_BE)):  # as PowerShell saves a command's output
        return data.decode("utf-16", errors="replace")
    if not is_binary(data):
        return data.decode(errors="replace")
    # The legacy Office formats store UTF-16, whose ASCII characters alternate with NUL bytes.
    without_nul = data.replace(b"\0\0", b"\0\xff").replace(b"\0", b"")
    runs = re.findall(_PRINTABLE_RUN, data) + re.findall(_PRINTABLE_RUN, without_nul)
    return b"\n".join(dict.fromkeys(runs)).decode()


def _strip_tags(markup: str) -> str:
    separated = re.sub(f"(?={_SEPARATING_TAG})", "\n", markup)
    return html.unescape(re.sub(_TAG, "", separated))


def _extract_pdf_pages(data: bytes, member: str) -> Iterator[ExtractedText]:
    try:
        for name, text in iter_raw_texts(data):
            yield ExtractedText(member or name, text)
    except PermissionError:
        raise ExtractionError("is encrypted") from None
