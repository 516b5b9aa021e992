"""Converts PDF files with PDFium: a heading for each page, then its text in content order.

Glyph positions identify superscripts, subscripts and tables. pypdf supplies the column spacing.
"""

import ctypes
import io
import logging
import math
import re
from collections import defaultdict
from collections.abc import Iterator
from contextlib import closing, suppress
from dataclasses import dataclass
from functools import cached_property
from itertools import groupby, pairwise
from typing import Any

import pypdf
import pypdfium2
import pypdfium2.raw as pdfium

from wikitool.core.errors import CommandError
from wikitool.sources.converted_text import PICTURES_WARNING, ConvertedText, ScriptPosition
from wikitool.sources.fidelity import OriginalText, list_fidelity_warnings

# Fractions of the font size of the preceding glyph on the baseline.
_MIN_SCRIPT_SIZE, _MAX_SCRIPT_SIZE = 0.45, 0.9
_MIN_SCRIPT_SHIFT, _MAX_SCRIPT_SHIFT = 0.08, 0.7
_MAX_SCRIPT_ADVANCE = 1.5
_MIN_COLUMN_GAP = 1.2
_MIN_GAP_ADVANCE_POINTS = 10  # a smaller advance between glyphs is not measured for a gap
_MAX_PAGE_RANGES = 12

_LINE_END_HYPHEN = "\2"  # as PDFium reports it
_CELL_SEPARATOR = "   "  # in pypdf's layout text
_HYPHENATED_WORD = re.compile(rf"\b(\w*){_LINE_END_HYPHEN}\n?(\w*)")
_MARKDOWN_BLOCK_START = re.compile(r"^(?= {0,3}(?:#|```|~~~|<!--|[-=]+$))", re.M)
_WRAPPED_WORD_BREAK = re.compile(r"\r\n(?<=\S{20}\r\n)")
_NO_TEXT_WARNING = "There is no text, and may be a scan"
_ALIGNMENT_WARNING = "Table cells or columns may be out of place"
_CHARACTER_WARNINGS = {
    "Formulas lose their layout, fractions included": re.compile("[∑∏∫√∂𝐀-𝟿]"),
    "Right-to-left text may be out of order": re.compile("[\u0590-\u06ff\ufb1d-\ufdff]"),
    "Some characters could not be read": re.compile(
        # A single private-use character at the start of a line is a bullet.
        r"[\x01\x03-\x08\x0e-\x1f\ufffd]|\S *[\ue000-\uf8ff\U000f0000-\U0010ffff]"
    ),
}


@dataclass(slots=True)
class _Glyph:
    char: str
    space_before: str
    index: int  # in PDFium's text page
    x: float
    y: float
    script: ScriptPosition | None = None
    follows_gap: bool = False


def convert_pdf(data: bytes) -> ConvertedText:
    warning_pages: dict[str, list[int]] = defaultdict(list)
    originals: list[OriginalText] = []
    try:
        with pypdfium2.PdfDocument(data) as document:
            pages = _convert_pages(document, _TableAligner(data), warning_pages, originals)
            text = _join_hyphenated_words("\n\n".join(pages))
    except pypdfium2.PdfiumError as error:
        if "password" in str(error).lower():
            raise CommandError(
                "the PDF is encrypted", "Save a copy without a password, then ingest that."
            ) from None
        raise CommandError(
            "the PDF is damaged or has no pages", "Get a complete copy, then ingest that."
        ) from None
    if not text:
        raise CommandError(
            "the PDF has no text, only images or blank pages", "Run OCR on it, then ingest that."
        )
    warnings = [
        f"{warning.rstrip('.')} ({_format_page_ranges(page_numbers)})."
        for warning, page_numbers in warning_pages.items()
    ]
    original = OriginalText(
        visible="\n".join(page.visible for page in originals),
        optional="\n".join(page.optional for page in originals),
    )
    return ConvertedText(text, warnings + list_fidelity_warnings(original, text))


def iter_raw_texts(data: bytes) -> Iterator[tuple[str, str]]:
    """Yield the name and the text of the metadata and of each page, without layout analysis.

    Raise PermissionError if the PDF needs a password. A damaged part yields nothing.
    """
    try:
        document = pypdfium2.PdfDocument(data)
    except pypdfium2.PdfiumError as error:
        if error.err_code in (pdfium.FPDF_ERR_PASSWORD, pdfium.FPDF_ERR_SECURITY):
            raise PermissionError(str(error)) from None
        return
    with document:
        with suppress(UnicodeError):
            yield "its metadata", "\n".join(document.get_metadata_dict().values())
        for index in range(len(document)):
            with suppress(pypdfium2.PdfiumError), closing(document[index]) as page:
                text = page.get_textpage().get_text_range()
                text = re.sub(f"[{_LINE_END_HYPHEN}\ufffe]", "-", text)
                unwrapped = _WRAPPED_WORD_BREAK.sub("", text)
                variants = dict.fromkeys([text, unwrapped, *_read_annotations(page)])
                yield f"page {index + 1}", "\n".join(variants)


def _convert_pages(
    document: Any,
    aligner: _TableAligner,
    warning_pages: dict[str, list[int]],
    originals: list[OriginalText],
) -> Iterator[str]:
    """Yield each page that has text. Add to `warning_pages` and `originals` for every page."""
    bookmarks = _read_bookmarks(document)
    for page_number, page in enumerate(document, 1):
        text_page = page.get_textpage()
        glyphs = _read_glyphs(text_page)
        annotations = _read_annotations(page)
        originals.append(_read_original_text(text_page, glyphs, annotations))
        if not aligner.align_rows(page_number, glyphs):
            warning_pages[_ALIGNMENT_WARNING].append(page_number)
        text = _MARKDOWN_BLOCK_START.sub(r"\\", _render_glyphs(glyphs))
        text = _mark_headings(text, bookmarks[page_number])
        text += "".join(f"\n\n> {annotation}" for annotation in annotations)
        for warning in _list_page_warnings(page, text):
            warning_pages[warning].append(page_number)
        if text:
            yield f"## Page {page_number}\n\n{text}"
        page.close()


def _read_original_text(
    text_page: Any, glyphs: list[_Glyph], annotations: list[str]
) -> OriginalText:
    """Return PDFium's own text, unless that joins a superscript or subscript to its base."""
    runs = [
        "".join(glyph.space_before + glyph.char for glyph in group)
        for _, group in groupby(glyphs, lambda glyph: glyph.script)
    ]
    visible = _join_surrogates(" ".join(runs)) if len(runs) > 1 else text_page.get_text_range()
    return OriginalText(visible, "\n".join(annotations))


def _list_page_warnings(page: Any, text: str) -> list[str]:
    if not text:
        return [_NO_TEXT_WARNING]
    warnings = [warning for warning, pattern in _CHARACTER_WARNINGS.items() if pattern.search(text)]
    if any(page.get_objects([pdfium.FPDF_PAGEOBJ_IMAGE])):
        warnings.append(PICTURES_WARNING)
    return warnings


def _format_page_ranges(page_numbers: list[int]) -> str:
    """Format [1, 2, 3, 7] as `pages 1-3, 7`."""
    ranges = []
    for _, group in groupby(enumerate(page_numbers), lambda item: item[1] - item[0]):
        first, *rest = [page_number for _, page_number in group]
        ranges.append(f"{first}-{rest[-1]}" if rest else str(first))
    if len(ranges) > _MAX_PAGE_RANGES:
        ranges[_MAX_PAGE_RANGES:] = ["and more"]
    return f"{'page' if len(page_numbers) == 1 else 'pages'} {', '.join(ranges)}"


def _read_glyphs(text_page: Any) -> list[_Glyph]:
    handle = text_page.raw
    x, y = ctypes.c_double(), ctypes.c_double()
    glyphs, space = [], "\n"
    for index in range(text_page.count_chars()):
        char = chr(min(pdfium.FPDFText_GetUnicode(handle, index), 0x10FFFF) or 0xFFFD)
        if char in "\r\n":
            space = "\n"
        elif char.isspace():
            space = space or " "
        else:
            pdfium.FPDFText_GetCharOrigin(handle, index, x, y)
            glyphs.append(_Glyph(char, space, index, x.value, y.value))
            space = ""
    _mark_scripts(handle, glyphs)
    _mark_column_gaps(text_page, glyphs)
    return glyphs


def _render_glyphs(glyphs: list[_Glyph]) -> str:
    runs = []
    for script, group in groupby(glyphs, lambda glyph: glyph.script):
        text = "".join(glyph.space_before + glyph.char for glyph in group)
        runs.append(script.format_text(text) if script else text)
    return _join_surrogates("".join(runs)).strip("\n")


def _join_surrogates(text: str) -> str:
    """PDFium reports a code point above U+FFFF as a surrogate pair."""
    return text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")


def _mark_scripts(handle: Any, glyphs: list[_Glyph]) -> None:
    """PDFium appends a superscript or subscript to its base unmarked, or puts it on a new line."""
    if not glyphs:
        return
    base = glyphs[0]
    for previous, glyph in pairwise(glyphs):
        if glyph.y != base.y:
            glyph.script = _detect_script(handle, glyph, base, previous)
        continues_line = glyph.script or (previous.script and glyph.y == base.y)
        if continues_line and glyph.space_before == "\n":
            glyph.space_before = "" if glyph.script else " "
        if not glyph.script:
            base = glyph


def _detect_script(
    handle: Any, glyph: _Glyph, base: _Glyph, previous: _Glyph
) -> ScriptPosition | None:
    size = _get_font_size(handle, base)
    is_script = (
        _MIN_SCRIPT_SHIFT * size < abs(glyph.y - base.y) < _MAX_SCRIPT_SHIFT * size
        and glyph.x > base.x
        and abs(glyph.x - previous.x) < _MAX_SCRIPT_ADVANCE * size
        and _MIN_SCRIPT_SIZE * size < _get_font_size(handle, glyph) < _MAX_SCRIPT_SIZE * size
    )
    if not is_script:
        return None
    return ScriptPosition.SUPER if glyph.y > base.y else ScriptPosition.SUB


def _mark_column_gaps(text_page: Any, glyphs: list[_Glyph]) -> None:
    for left, right in pairwise(glyphs):
        if right.x - left.x > _MIN_GAP_ADVANCE_POINTS and abs(right.y - left.y) < 1:
            _, _, left_end, _ = text_page.get_charbox(left.index, loose=True)
            min_gap = _MIN_COLUMN_GAP * _get_font_size(text_page.raw, left)
            right.follows_gap = right.x - left_end > min_gap


def _get_font_size(handle: Any, glyph: _Glyph) -> float:
    matrix = pdfium.FS_MATRIX()
    pdfium.FPDFText_GetMatrix(handle, glyph.index, matrix)
    return float(pdfium.FPDFText_GetFontSize(handle, glyph.index)) * math.hypot(matrix.c, matrix.d)


class _TableAligner:
    """Aligns table columns with pypdf, which is loaded only if a page has a table."""

    def __init__(self, data: bytes) -> None:
        self._data = data

    def align_rows(self, page_number: int, glyphs: list[_Glyph]) -> bool:
        """Set the spacing of the table rows in `glyphs`. Return whether all were aligned."""
        if not _has_table_rows(glyphs):
            return True
        aligned_indexes = _copy_spacing(glyphs, self._read_layout_lines(page_number))
        return all(glyph.index in aligned_indexes for glyph in glyphs if glyph.follows_gap)

    @cached_property
    def _reader(self) -> Any:
        logging.getLogger("pypdf").setLevel(logging.CRITICAL)
        return pypdf.PdfReader(io.BytesIO(self._data))

    def _read_layout_lines(self, page_number: int) -> list[str]:
        try:
            page = self._reader.pages[page_number - 1]
            return str(page.extract_text(extraction_mode="layout")).splitlines()
        except Exception:  # PDFium has read the page, so a pypdf failure only causes a warning
            return []


def _has_table_rows(glyphs: list[_Glyph]) -> bool:
    """A single row with a gap at the top or bottom of the page is a header or footer."""
    row_positions = {glyph.y for glyph in glyphs if glyph.follows_gap}
    if len(row_positions) != 1:
        return bool(row_positions)
    positions = [glyph.y for glyph in glyphs]
    return row_positions.isdisjoint({min(positions), max(positions)})


def _copy_spacing(glyphs: list[_Glyph], layout_lines: list[str]) -> set[int]:
    """Copy spacing from the equal line in `layout_lines`. Return the matched glyph indexes."""
    text = "".join(glyph.char for glyph in glyphs).replace(_LINE_END_HYPHEN, "-")
    aligned_indexes: set[int] = set()
    for line in layout_lines:
        spaced_chars = re.findall(r"(\s*)(\S)", line)
        start = _find_line(glyphs, text, "".join(line.split()), aligned_indexes)
        if start is None:
            continue
        row = glyphs[start : start + len(spaced_chars)]
        aligned_indexes.update(glyph.index for glyph in row)
        if _CELL_SEPARATOR not in line.strip() and not any(glyph.follows_gap for glyph in row):
            continue
        for glyph, (space, _) in zip(row, spaced_chars, strict=True):
            if glyph.space_before or glyph.follows_gap:
                glyph.space_before = space or " "
        row[0].space_before = "\n" + spaced_chars[0][0]
    return aligned_indexes


def _find_line(glyphs: list[_Glyph], text: str, line: str, excluded: set[int]) -> int | None:
    """Return the offset in `text` of the first full line that equals `line` and is not excluded."""
    start = text.find(line) if line else -1
    while start >= 0:
        end = start + len(line)
        ends_line = end == len(glyphs) or glyphs[end].space_before.startswith("\n")
        if ends_line and glyphs[start].space_before == "\n" and glyphs[start].index not in excluded:
            return start
        start = text.find(line, start + 1)
    return None


def _read_bookmarks(document: Any) -> dict[int, set[str]]:
    """Map each page number to the normalized titles of its bookmarks."""
    titles = defaultdict(set)
    for bookmark in document.get_toc():
        destination = bookmark.get_dest()
        page_index = destination.get_index() if destination else None
        if page_index is not None:
            titles[page_index + 1].add(_normalize_title(bookmark.get_title()))
    return titles


def _mark_headings(text: str, titles: set[str]) -> str:
    """Turn the first line that matches each of `titles` into a heading."""
    remaining_titles = titles - {""}
    if not remaining_titles:
        return text
    lines = text.split("\n")
    for index, line in enumerate(lines):
        if (title := _normalize_title(line)) in remaining_titles:
            remaining_titles.remove(title)
            lines[index] = f"\n### {' '.join(line.split())}\n"
    return "\n".join(lines).strip("\n")


def _normalize_title(title: str) -> str:
    """Also strip the section number, which a bookmark may omit."""
    return "".join(filter(str.isalnum, title)).casefold().lstrip("0123456789")


def _read_annotations(page: Any) -> list[str]:
    """Return the comments and form field values of `page`."""
    texts = []
    for index in range(pdfium.FPDFPage_GetAnnotCount(page)):
        annotation = pdfium.FPDFPage_GetAnnot(page, index)
        subtype = pdfium.FPDFAnnot_GetSubtype(annotation)
        name, value, comment = (_read_string(annotation, key) for key in (b"T", b"V", b"Contents"))
        pdfium.FPDFPage_CloseAnnot(annotation)
        if subtype == pdfium.FPDF_ANNOT_WIDGET and value:
            texts.append(f"Field {name}: {value}")
        elif comment and subtype not in (pdfium.FPDF_ANNOT_LINK, pdfium.FPDF_ANNOT_POPUP):
            texts.append(f"Comment: {comment}")
    return texts


def _read_string(annotation: Any, key: bytes) -> str:
    byte_count = pdfium.FPDFAnnot_GetStringValue(annotation, key, None, 0)
    buffer = (ctypes.c_ushort * (byte_count // 2))()
    pdfium.FPDFAnnot_GetStringValue(annotation, key, buffer, byte_count)
    return " ".join(bytes(buffer).decode("utf-16-le", "replace").rstrip("\0").split())


def _join_hyphenated_words(text: str) -> str:
    """Remove a line-end hyphen only if `text` also has the word without one."""
    lowercase_text = text.lower()
    words = set(re.findall(r"\w+", lowercase_text))
    compounds = set(re.findall(r"\b(?=(\w+-\w+))", lowercase_text))

    def join_word(match: re.Match[str]) -> str:
        prefix, suffix = match.groups()
        if f"{prefix}-{suffix}".lower() in compounds or not suffix[:1].islower():
            return f"{prefix}-{suffix}"
        if f"{prefix}{suffix}".lower() in words:
            return f"{prefix}{suffix}"
        return f"{prefix}-\n{suffix}"

    return _HYPHENATED_WORD.sub(join_word, text).replace(_LINE_END_HYPHEN, "-\n")
