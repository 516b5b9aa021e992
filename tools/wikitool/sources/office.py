"""Converts Word, PowerPoint, Excel and EPUB files with anydoc.

The archive's XML parts are rewritten first, so that what anydoc would drop becomes plain text:
superscripts, symbols, comments and hidden cells.
"""

import io
import re
import zipfile
import zlib
from bisect import bisect_left, bisect_right
from contextlib import suppress
from copy import deepcopy
from itertools import groupby
from string import ascii_letters

import anydoc
import turbohtml
from turbohtml import Document, Element

from wikitool.core.errors import CommandError
from wikitool.sources.converted_text import PICTURES_WARNING, ConvertedText, ScriptPosition
from wikitool.sources.fidelity import OriginalText, list_fidelity_warnings
from wikitool.sources.list_labels import LIST_NUMERALS, delimit_list_numbers, format_list_numbers
from wikitool.sources.web import convert_superscripts, read_original_html

MAX_UNPACKED_BYTES = 200 << 20
_FORMATS: dict[str, anydoc.Format] = {
    ".docx": "docx",
    ".pptx": "pptx",
    ".xlsx": "xlsx",
    ".epub": "epub",
}
_CHAPTER_PART = re.compile(r"\.x?html?$", re.I)
_COMMENTS_PART = re.compile(r"(ppt|xl)/(comments|threadedComments)[^.]*\.xml$")
_DRAWING_PART = re.compile(r"xl/drawings/drawing\d*\.xml$")
_HEADER_FOOTER_PART = re.compile(r"word/(header|footer)\d*\.xml$")
_IMAGE_PART = re.compile(r"(?<!thumbnail)\.(png|jpe?g|gif|webp|svg|emf|wmf|tiff?|bmp)$", re.I)
_CONTENT_PART = re.compile(
    r"(word/(document|footnotes|endnotes|header|footer)|ppt/(slides/slide|notesSlides/notesSlide)"
    r"|(word|ppt|xl)/diagrams/data|xl/(sharedStrings|worksheets/sheet))\d*\.xml$"
)
_OPTIONAL_PART = re.compile(r"(comments|numbering|charts/chart)\d*\.xml$|\.(rels|opf)$")
_OPTIONAL_ATTRIBUTE = re.compile(r'(?:author|Target|lvlText w:val)="([^"]*)"')
_WORKBOOK_PART_PREFIX = "xl/work"  # xl/workbook.xml and xl/worksheets/
_HIDDEN_ATTRIBUTE = re.compile(
    rb'(<(?:row|col|sheet) [^<>]*?)(?:hidden="(?:1|true)"|state="\w*idden")'
)
_LOSSY_MARKUP = re.compile(
    rb'vertAlign [^>]*"su|baseline="-?[1-9]|rStyle'
    rb"|w:(comment|sym|noBreakH|sdt|customXml|ruby|bdo|dir)"
)
_VERTICAL_MERGE = re.compile(rb'<mergeCell ref="[A-Z]+(\d+):[A-Z]+(?!\1")\d+"')
_NUMBER_FORMAT = re.compile(rb'(?<= formatCode=")[^"]*')
# Colours, padding and digit placeholders: the parts of a number format that cannot show a sign.
_UNSIGNED_FORMAT_PART = re.compile(rb"\[\w+\]|[_*].|[#0?,. \\]")
_SEPARATOR_TAGS = ("w:p", "a:p", "w:tab", "w:br", "w:cr", "w:ptab", "a:br", "si", "is")
# Formulas, generated fields, moved text, phonetic guides, and the descriptions of pictures.
_OPTIONAL_TAGS = ("m:oMath", "a:fld", "w:moveFrom", "w:instrText", "rPh", "wp:docPr", "p:cNvPr")
_NON_NUMERIC_FORMAT_IDS = (*range(11, 23), *range(27, 37), *range(45, 49), *range(50, 59))
_TEXT_TAGS = ("w:t", "a:t", "m:t", "t", "p:text")
_REPLACEMENT_CHARACTER = "\ufffd"
_SYMBOL_FONT = dict(
    zip(
        ascii_letters + "-\xa3\xa5\xae\xb0\xb1\xb3\xb4\xb7\xb9\xbb",
        "αβχδεφγηιϕκλμνοπθρστυϖωξψζΑΒΧΔΕΦΓΗΙϑΚΛΜΝΟΠΘΡΣΤΥςΩΞΨΖ−≤∞→°±≥×•≠≈",
        strict=True,
    )
)
_SCRIPT_POSITIONS = {"superscript": ScriptPosition.SUPER, "subscript": ScriptPosition.SUB}

type _Parts = dict[str, bytes]  # by name in the archive
type _ScriptStyles = dict[str | None, ScriptPosition]  # by style id


def convert_office_document(suffix: str, data: bytes) -> ConvertedText:
    try:
        document_format = _FORMATS.get(suffix) or anydoc.format_from_bytes(data)
        if document_format not in _FORMATS.values():
            raise CommandError(
                "the file is an archive in an unsupported format",
                "Unpack it, or save it as PDF, DOCX, PPTX or XLSX, then ingest that.",
            )
        original_parts = _read_archive(data)
        parts = _rewrite_parts(original_parts)
        body = anydoc.to_markdown_bytes(_build_archive(parts), document_format)
        text = format_list_numbers(body) + _format_appendix(parts)
        original = _read_original_text(original_parts)
    except anydoc.ResourceLimitError as error:
        raise CommandError(f"the file is too large to convert ({error})", "Split it.") from None
    except (
        anydoc.ConvertError,
        turbohtml.HTMLParseError,
        zipfile.BadZipFile,
        zlib.error,
        EOFError,
        RuntimeError,  # zipfile's error for a password or an unknown compression method
        ValueError,
    ):
        raise CommandError(
            "the file is damaged or encrypted", "Save an unencrypted copy, then ingest that."
        ) from None
    warnings = _list_warnings(original_parts, text) + list_fidelity_warnings(original, text)
    return ConvertedText(text, warnings)


def _read_archive(data: bytes) -> _Parts:
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        if sum(entry.file_size for entry in archive.infolist()) > MAX_UNPACKED_BYTES:
            raise CommandError(
                f"the file unpacks to over {MAX_UNPACKED_BYTES >> 20} MiB", "Split it."
            )
        return {name: archive.read(name) for name in archive.namelist()}


def _build_archive(parts: _Parts) -> bytes:
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        for name, content in parts.items():
            archive.writestr(name, content)
    return buffer.getvalue()


def _list_warnings(parts: _Parts, text: str) -> list[str]:
    warnings = []
    if _REPLACEMENT_CHARACTER in text:
        warnings.append(
            f"Some symbols could not be read, and are shown as {_REPLACEMENT_CHARACTER}."
        )
    if any(map(_IMAGE_PART.search, parts)):
        warnings.append(PICTURES_WARNING)
    if any("/embeddings/" in name and name.endswith(".bin") for name in parts):
        warnings.append("Embedded objects, such as equations of the old kind, are not read.")
    if any(name.startswith("xl/charts/") for name in parts):
        warnings.append("Charts are left out.")
    sheets = [content for name, content in parts.items() if name.startswith(_WORKBOOK_PART_PREFIX)]
    if any(map(_HIDDEN_ATTRIBUTE.search, sheets)):
        warnings.append("Hidden rows, columns or sheets are shown like the others.")
    if any(map(_VERTICAL_MERGE.search, sheets)):
        warnings.append("A cell that is merged across rows is repeated in each of them.")
    if any(re.search(rb"</f>(<v ?/>|<v></v>)?</c>", sheet) for sheet in sheets):
        warnings.append("Formulas that were saved without a result are empty cells.")
    if re.search(rb"<w:(ins|del) ", parts.get("word/document.xml", b"")):
        warnings.append("Tracked changes are shown as accepted.")
    return warnings


def _read_original_text(parts: _Parts) -> OriginalText:
    """Read every text element, whatever structure it is in, without anydoc."""
    visible: list[str] = []
    optional: list[str] = []
    cell_values: list[float] = []
    styles = _parse_script_styles(parts)
    non_numeric_styles = _list_non_numeric_styles(parts)
    for name, content in parts.items():
        if _CHAPTER_PART.search(name):
            chapter = _parse_chapter(content)
            optional += chapter.strings
            chapter.remove("nav")
            original = read_original_html(chapter)
            visible.append(original.visible)
            optional.append(original.optional)
        elif _OPTIONAL_PART.search(name):
            xml = content.decode(errors="replace")
            optional += [re.sub(r"<[^<>]*>", " ", xml), *_OPTIONAL_ATTRIBUTE.findall(xml)]
            if name == "word/numbering.xml":
                optional.append(LIST_NUMERALS)
        elif _CONTENT_PART.match(name):
            try:
                document = _parse_xml(content)
            except turbohtml.HTMLParseError, UnicodeDecodeError:  # anydoc is more tolerant
                optional.append(content.replace(b"\0", b"").decode(errors="replace"))
                continue
            cell_values += _list_cell_values(document, non_numeric_styles)
            _inline_symbols(document)
            _inline_scripts(document, styles)
            for element in document.find_all([*_OPTIONAL_TAGS]):
                optional += [*element.strings, element.text, *map(str, element.attrs.values())]
                element.replace_with(Element("w:tab"))
            visible.append(_extract_text(document))
    return OriginalText(
        "\n".join(visible), "\n".join(optional), cell_values, "xl/workbook.xml" in parts
    )


def _list_non_numeric_styles(parts: _Parts) -> set[str]:
    """Return the indexes of the cell styles that show a date, a time or a fraction."""
    document = _parse_xml(parts.get("xl/styles.xml", b"<none/>"))
    format_ids = {str(number) for number in _NON_NUMERIC_FORMAT_IDS}
    for number_format in document.find_all("numFmt"):
        code = re.sub(r'"[^"]*"|\[[^]]{3,}\]|[\\_*].', "", number_format.attr("formatCode") or "")
        if re.search("[ymdhs/]|e[-+]", code, re.I):
            format_ids.add(number_format.attr("numFmtId") or "")
    styles = [style for group in document.find_all("cellXfs") for style in group.find_all("xf")]
    return {
        str(index) for index, style in enumerate(styles) if style.attr("numFmtId") in format_ids
    }


def _list_cell_values(sheet: Document, excluded_styles: set[str]) -> list[float]:
    values = []
    for cell in sheet.find_all("c"):
        if cell.attr("t") in (None, "n") and (cell.attr("s") or "0") not in excluded_styles:
            with suppress(ValueError):
                values += [float(value.text) for value in cell.find_all("v")]
    return [value for value in values if value]  # formats often show zero as a dash


def _rewrite_parts(parts: _Parts) -> _Parts:
    styles = _parse_script_styles(parts)
    comments = _parse_word_comments(parts, styles)
    css = b"".join(parts[name] for name in parts if name.endswith(".css")).decode(errors="replace")
    rewritten = dict(parts)
    for name, content in parts.items():
        if _CHAPTER_PART.search(name):
            rewritten[name] = _rewrite_chapter(content, css)
        elif name == "xl/styles.xml":
            rewritten[name] = _NUMBER_FORMAT.sub(_add_minus_sign, content)
        elif name == "word/numbering.xml":
            document = _parse_xml(content)
            delimit_list_numbers(document)
            rewritten[name] = _serialize_xml(document)
        elif name.endswith(".xml") and (
            _LOSSY_MARKUP.search(content) or _VERTICAL_MERGE.search(content)
        ):
            document = _parse_xml(content)
            _unwrap_table_controls(document)
            _repeat_merged_cells(document)
            _inline_symbols(document)
            _inline_scripts(document, styles)
            _inline_comments(document, comments)
            rewritten[name] = _serialize_xml(document)
        if name.startswith(_WORKBOOK_PART_PREFIX):
            rewritten[name] = _HIDDEN_ATTRIBUTE.sub(rb"\1", rewritten[name])
    return rewritten


def _rewrite_chapter(content: bytes, css: str) -> bytes:
    if "vertical-align" not in css and not re.search(rb"<su[bp][\s>]|vertical-align", content):
        return content
    document = _parse_chapter(content)
    convert_superscripts(document, css)
    return _serialize_xml(document)


def _parse_chapter(content: bytes) -> Document:
    # The HTML parser knows the named entities that books use, but reads <title/> as a start tag.
    html = re.sub(rb"<(title|script|style|a|span|div)(\s[^<>]*)?/>", rb"<\1\2></\1>", content)
    return turbohtml.parse(html)


def _add_minus_sign(number_format: re.Match[bytes]) -> bytes:
    """Add a sign to a format whose negative section differs from the positive only in colour."""
    sections = re.split(rb"(?<!&quot)(?<!&amp)(?<!&lt)(?<!&gt);", number_format[0])
    literals = [_UNSIGNED_FORMAT_PART.sub(b"", section) for section in sections]
    if len(sections) > 1 and literals[0] == literals[1] and re.search(rb"[#0?]", sections[1]):
        sections[1] = re.sub(rb"^(\[\w+\])?", rb"\g<0>-", sections[1])
    return b";".join(sections)


def _unwrap_table_controls(document: Document) -> None:
    """anydoc drops a row or cell that is inside a content control."""
    for control in document.find_all(["w:sdt", "w:sdtContent", "w:customXml"]):
        if isinstance(control.parent, Element) and control.parent.tag in ("w:tbl", "w:tr"):
            control.unwrap()


def _repeat_merged_cells(sheet: Document) -> None:
    """Copy a merged cell into its other rows, where an empty cell would mean missing data."""
    merges = sheet.find_all("mergeCell")
    if not merges:
        return
    cells = {cell.attr("r"): cell for cell in sheet.find_all("c")}
    rows = {int(row.attr("r") or 0): row for row in sheet.find_all("row")}
    row_numbers = sorted(rows)
    for merge in merges:
        match = re.fullmatch(r"([A-Z]+)(\d+):[A-Z]+(\d+)", merge.attr("ref") or "")
        if not match or match[2] == match[3] or match[1] + match[2] not in cells:
            continue
        merge.extract()
        start = bisect_left(row_numbers, int(match[2]) + 1)
        for number in row_numbers[start : bisect_right(row_numbers, int(match[3]))]:
            cell = deepcopy(cells[match[1] + match[2]])
            cell.attrs["r"] = reference = f"{match[1]}{number}"
            if reference in cells:
                cells[reference].replace_with(cell)
            else:
                rows[number].append(cell)  # anydoc positions a cell by its reference
            cells[reference] = cell


def _parse_script_styles(parts: _Parts) -> _ScriptStyles:
    """Return the Word character styles that set superscript or subscript."""
    styles = _parse_xml(parts.get("word/styles.xml", b"<none/>")).find_all("w:style")
    positions = {style.attr("w:styleId"): _get_script_position(style, {}) for style in styles}
    return {style_id: position for style_id, position in positions.items() if position}


def _parse_word_comments(parts: _Parts, styles: _ScriptStyles) -> dict[str | None, str]:
    document = _parse_xml(parts.get("word/comments.xml", b"<none/>"))
    _inline_scripts(document, styles)
    return {
        comment.attr("w:id"): f" (Comment by {comment.attr('w:author')}: {_extract_text(comment)})"
        for comment in document.find_all("w:comment")
    }


def _get_script_position(run: Element, styles: _ScriptStyles) -> ScriptPosition | None:
    position = None
    for properties in _find_children(run, "rPr"):
        for style in _find_children(properties, "rStyle"):
            position = styles.get(style.attr("w:val"))
        for alignment in _find_children(properties, "vertAlign"):
            position = _SCRIPT_POSITIONS.get(alignment.attr("w:val") or alignment.attr("val") or "")
        baseline = properties.attr("baseline") or "0"
        if baseline.strip("0%"):
            position = ScriptPosition.SUB if baseline.startswith("-") else ScriptPosition.SUPER
    return position


def _inline_scripts(document: Document, styles: _ScriptStyles) -> None:
    runs = document.find_all(["w:r", "a:r", "r"])
    groups = groupby(runs, lambda run: (_get_script_position(run, styles), run.parent))
    for (position, _), adjacent_runs in groups:
        elements = [element for run in adjacent_runs for element in _find_children(run, "t")]
        if position and elements:
            text = "".join(element.text for element in elements)
            elements[0].set_text(position.format_text(text))
            for element in elements[1:]:
                element.set_text("")


def _inline_comments(document: Document, comments: dict[str | None, str]) -> None:
    for reference in document.find_all("w:commentReference"):
        reference.replace_with(_build_text_element(comments.get(reference.attr("w:id"), "")))


def _inline_symbols(document: Document) -> None:
    """Word stores these outside its text elements. Without them, 10-20 μg would read 1020 g."""
    for hyphen in document.find_all("w:noBreakHyphen"):
        hyphen.replace_with(_build_text_element("-"))
    for direction in document.find_all(["w:bdo", "w:dir"]):
        direction.unwrap()
    for ruby in document.find_all("w:ruby"):
        base, guide = (
            "".join(map(_extract_text, ruby.find_all(tag))) for tag in ("w:rubyBase", "w:rt")
        )
        ruby.replace_with(_build_text_element(f"{base}({guide})"))
    for symbol in document.find_all("w:sym"):
        char = chr(int(symbol.attr("w:char") or "0", 16) & 0xFF)
        font = _SYMBOL_FONT if symbol.attr("w:font") == "Symbol" else {}
        symbol.replace_with(_build_text_element(font.get(char, _REPLACEMENT_CHARACTER)))


def _build_text_element(text: str) -> Element:
    element = Element("w:t", {"xml:space": "preserve"})
    element.set_text(text)
    return element


def _format_appendix(parts: _Parts) -> str:
    """Format the text that has no position in the document body."""
    sections = {
        "Comments": _list_slide_and_cell_comments(parts),
        "Text boxes": _list_part_texts(parts, _DRAWING_PART),
        "Page headers and footers": _list_part_texts(parts, _HEADER_FOOTER_PART),
    }
    appendix = ""
    for title, texts in sections.items():
        if items := "".join(f"- {text}\n" for text in dict.fromkeys(texts) if text):
            appendix += f"\n## {title}\n\n{items}"
    return appendix


def _list_slide_and_cell_comments(parts: _Parts) -> list[str]:
    comments = []
    for name in filter(_COMMENTS_PART.match, parts):
        for element in _parse_xml(parts[name]).find_all(["p:cm", "p188:cm", "comment"]):
            cell, text = element.attr("ref"), _extract_text(element)
            comments.append(f"{cell}: {text}" if cell else text)
    return comments


def _list_part_texts(parts: _Parts, name_pattern: re.Pattern[str]) -> list[str]:
    return [_extract_text(_parse_xml(parts[name])) for name in filter(name_pattern.match, parts)]


def _extract_text(root: Document | Element) -> str:
    elements = root.find_all([*_SEPARATOR_TAGS, *_TEXT_TAGS])
    text = "".join(" " if element.tag in _SEPARATOR_TAGS else element.text for element in elements)
    return " ".join(text.split())


def _find_children(parent: Element, local_name: str) -> list[Element]:
    elements = (child for child in parent.children if isinstance(child, Element))
    return [element for element in elements if element.tag.rpartition(":")[2] == local_name]


def _parse_xml(content: bytes) -> Document:
    return turbohtml.parse_xml(content.decode("utf-8-sig"))


def _serialize_xml(document: Document) -> bytes:
    return document.serialize(turbohtml.Html(xml=True)).encode()
