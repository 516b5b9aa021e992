"""Converts a source file to Markdown. A converter is imported only when its format is needed."""

import re
from contextlib import suppress

from turbohtml.detect import detect

from wikitool.core.errors import CommandError
from wikitool.sources.converted_text import OMITTED_DATA_URI, ConvertedText
from wikitool.sources.office import convert_office_document
from wikitool.sources.pdf import convert_pdf
from wikitool.sources.web import convert_html
from wikitool.storage.workspace import MAX_PAGE_BYTES

CONVERTER_VERSION = 3  # increment to make `ingest` regenerate existing sidecars
IMAGE_SUFFIXES = (".png", ".jpg", ".jpeg", ".gif", ".webp", ".avif")
_HTML_SUFFIXES = (".html", ".htm", ".xhtml")
_OFFICE_SUFFIXES = (".docx", ".pptx", ".xlsx", ".epub")
_MARKDOWN_SUFFIXES = (".md", ".markdown", ".mdx", ".qmd", ".rmd")
_PDF_MAGIC = b"%PDF-"
_ZIP_MAGIC = b"PK\3\4"
_ISO_2022_ESCAPE = b"\x1b$"  # a 7-bit encoding, so it would also decode as UTF-8
_DATA_URI = r"data:[\w.+/;=-]{1,100};base64,[A-Za-z0-9+/=]{64,}"


def convert_to_markdown(suffix: str, data: bytes) -> ConvertedText:
    """Convert `data`. The text starts with the warnings, so that later readers see them too."""
    body, warnings = _convert_by_format(suffix, data)
    body = body.replace("\r\n", "\n").replace("\r", "\n").replace("\0", "")
    body = re.sub(_DATA_URI, OMITTED_DATA_URI, body)
    if not body.strip():
        raise CommandError("the file contains no text", "Check that it is the right file.")
    if OMITTED_DATA_URI in body:
        warnings = [*warnings, "Embedded images are left out."]
    notes = "".join(f"> Note on this text: {warning}\n\n" for warning in warnings)
    text = _insert_after_front_matter(body.strip("\n") + "\n", notes)
    if len(text.encode(errors="replace")) > MAX_PAGE_BYTES:
        raise CommandError(
            f"the converted text is over the limit of {MAX_PAGE_BYTES >> 20} MiB", "Split the file."
        )
    return ConvertedText(text, warnings)


def is_plain_text(name: str, data: bytes) -> bool:
    """Whether the file is stored unconverted and is not Markdown, so `#` starts no heading."""
    suffixes = (".pdf", *_HTML_SUFFIXES, *_OFFICE_SUFFIXES, *_MARKDOWN_SUFFIXES)
    return not (name.lower().endswith(suffixes) or data.startswith((_PDF_MAGIC, _ZIP_MAGIC)))


def _convert_by_format(suffix: str, data: bytes) -> ConvertedText:
    if suffix == ".pdf" or data.startswith(_PDF_MAGIC):
        return convert_pdf(data)
    if suffix in _OFFICE_SUFFIXES or data.startswith(_ZIP_MAGIC):
        return convert_office_document(suffix, data)
    decoded = _decode_text(data)
    if "\0" in decoded.text:
        raise CommandError(
            "the file is binary, or UTF-16 with no byte-order mark",
            "Pass a PDF, DOCX, PPTX, XLSX, EPUB, HTML, text or image file.",
        )
    if suffix not in _HTML_SUFFIXES:
        return decoded
    article = convert_html(decoded.text)
    return ConvertedText(article.text, decoded.warnings + article.warnings)


def _decode_text(data: bytes) -> ConvertedText:
    # Tools save a web page as UTF-8 and keep its old charset declaration, so try UTF-8 first.
    if _ISO_2022_ESCAPE not in data:
        with suppress(UnicodeDecodeError):
            return ConvertedText(data.decode("utf-8-sig"), [])
    detection = detect(data)
    text = data.decode(detection.codec or "utf-8", errors="replace").removeprefix("\ufeff")
    warnings = [] if detection.bom else [f"It is not UTF-8; read as {detection.encoding}."]
    return ConvertedText(text, warnings)


def _insert_after_front_matter(body: str, insertion: str) -> str:
    match = re.match(r"---\n.*?\n---\n+", body, re.S)
    offset = match.end() if match else 0
    return body[:offset] + insertion + body[offset:]
