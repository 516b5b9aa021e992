"""Edits the bytes of a page: line ranges, sections, blocks and passages.

Each function returns the new content, uses the page's own line endings and preserves its BOM.
"""

import re
from difflib import SequenceMatcher
from heapq import nlargest
from itertools import islice, takewhile
from typing import NamedTuple
from unicodedata import normalize

from wikitool.core.errors import CommandError
from wikitool.core.lines import list_line_starts
from wikitool.core.text import (
    BOM,
    LINE_END,
    decode_text,
    detect_newline_at,
    escape_unprintable,
    fold_case,
    normalize_carriage_returns,
)
from wikitool.links.lookup import LineRange
from wikitool.markdown.document import Document
from wikitool.markdown.frontmatter import find_body_start
from wikitool.markdown.links import Span
from wikitool.markdown.patterns import ATX_MARKER, LIST_MARKER, THEMATIC_BREAK, TITLE
from wikitool.markdown.references import find_trailing_definitions, starts_with_definition
from wikitool.storage.workspace import MAX_PAGE_BYTES, build_page_size_error

_MAX_LISTED_OCCURRENCES = 10
_MAX_EXCERPT_LENGTH = 600
_MAX_CANDIDATES = 5
_MIN_SIMILARITY = 0.4
_LIST_ITEM = re.compile(rb"[ \t]*" + LIST_MARKER)
_TITLE = re.compile(TITLE)
_SUBHEADING = re.compile(rb"#{2,6} ")
_TABLE_HEADER = re.compile(rb"\|[^\r\n]*%b\|[-:| \t]+%b" % (LINE_END.pattern, LINE_END.pattern))
_BLANK_LINES = re.compile(rb"(?:[ \t]*%b)*" % LINE_END.pattern)
_PARAGRAPH_CONTINUATION = re.compile(rb"[ \t]*+(?!%b)\S" % ATX_MARKER)


class Replacement(NamedTuple):
    """The result of `replace_passage`."""

    data: bytes
    occurrence_count: int


def get_range_span(data: bytes, line_range: LineRange) -> Span:
    """Convert `line_range` to byte offsets in `data`."""
    line_starts = list_line_starts(data)
    line_count = len(line_starts) - 1
    start = line_starts[min(line_range.first_line - 1, line_count)]
    return Span(start, max(start, line_starts[min(line_range.last_line, line_count)]))


def append_text(data: bytes, line_range: LineRange, text: bytes) -> bytes:
    """Append `text` to the body of `line_range`, without a repetition of its heading."""
    return insert_after(data, line_range, _remove_heading(data, line_range, text))


def insert_after(
    data: bytes, line_range: LineRange, text: bytes, *, below_definitions: bool = False
) -> bytes:
    """Insert `text` after `line_range`, but above the footnotes and link definitions that end it.

    A blank line precedes `text` unless it continues a list or a table.
    """
    span = get_range_span(data, line_range)
    lines = _split_trimmed_lines(text)
    if not lines:
        return data
    if line_range.prefix:
        end = _find_content_end(data, span)
        return _splice_lines(data, Span(end, end), _add_prefix([b"", *lines], line_range.prefix))
    below_definitions |= starts_with_definition(lines[0])
    body = span if below_definitions else _exclude_definitions(data, span)
    include_break = body == span and bool(re.match(ATX_MARKER, lines[0]))
    end = _find_section_end(data, body, include_break=include_break)
    content_end = _get_block_content(data, line_range).end if line_range.block_id else end
    starts_with_blank_line = not text.splitlines()[0].strip()
    if not starts_with_blank_line and _continues_block(data[:content_end].splitlines(), lines[0]):
        return _splice_lines(data, Span(content_end, content_end), lines)
    if body.end == len(data):
        end = body.end
    if _get_previous_line(data, end).strip():
        lines.insert(0, b"")
    return _splice_lines(data, Span(end, end), lines + _get_separator(data, end))


def prepend_text(data: bytes, line_range: LineRange, text: bytes) -> bytes:
    """Insert `text` below the heading of a section, or the front matter and title of a page."""
    lines = _split_trimmed_lines(_remove_heading(data, line_range, text))
    if not lines:
        return data
    if line_range.heading:
        start = line_range.heading.end
    else:
        start = find_body_start(normalize_carriage_returns(data))
        if not _TITLE.match(text) and (title := _TITLE.match(data, start)):
            start = title.end()
    if line_range.prefix:
        return _splice_lines(
            data, Span(start, start), _add_prefix([*lines, b""], line_range.prefix)
        )
    blank_lines = _BLANK_LINES.match(data, start)
    start = blank_lines.end() if blank_lines else start
    is_table_row = lines[0].startswith(b"|") and not _TABLE_HEADER.search(text)
    if is_table_row and (header := _TABLE_HEADER.match(data, start)):
        return _splice_lines(data, Span(header.end(), header.end()), lines)
    return _insert_block(data, start, lines)


def insert_before(data: bytes, line_range: LineRange, text: bytes) -> bytes:
    start = _skip_bom(data, get_range_span(data, line_range)).start
    lines = _split_trimmed_lines(text)
    if not line_range.prefix:
        return _insert_block(data, start, lines)
    if not data.startswith(line_range.prefix, start):
        raise CommandError(
            "the heading starts a list item or footnote, so nothing was inserted",
            "Select its line as PAGE:LINE.",
        )
    return _splice_lines(data, Span(start, start), _add_prefix([*lines, b""], line_range.prefix))


def insert_lines(data: bytes, line_number: int, text: bytes) -> bytes:
    """Insert `text` verbatim, so that it starts at `line_number`."""
    start = _skip_bom(data, get_range_span(data, LineRange(line_number, line_number))).start
    return _splice_lines(data, Span(start, start), text.splitlines())


def replace_range(data: bytes, line_range: LineRange, text: bytes) -> bytes:
    """Replace `line_range` with `text`.

    A section keeps its heading and the blank lines around its body. A block keeps its id line.
    """
    span = get_range_span(data, line_range)
    lines = _split_trimmed_lines(text)
    if line_range.block_id and not text.rstrip().endswith(line_range.block_id):
        return _splice_lines(data, _skip_bom(data, _get_block_content(data, line_range)), lines)
    if not line_range.heading:
        return _splice_lines(data, _skip_bom(data, span), text.splitlines())
    lines = _split_trimmed_lines(_remove_heading(data, line_range, text))
    line_count = len(data[span.start : line_range.heading.end].splitlines())
    first_line = line_range.first_line
    start = get_range_span(data, LineRange(first_line, first_line + line_count - 1)).end
    if line_range.prefix:
        end = max(start, _find_content_end(data, span))
        return _splice_lines(data, Span(start, end), _add_prefix(lines, line_range.prefix))
    body = data[start : span.end]
    if not body.strip():
        return _splice_lines(data, Span(start, start), [b"", *lines, *_get_separator(data, start)])
    start += sum(map(len, takewhile(bytes.isspace, body.splitlines(keepends=True))))
    ends_with_break = bool(lines and re.match(THEMATIC_BREAK, lines[-1]))
    end = _find_section_end(data, Span(start, span.end), include_break=ends_with_break)
    return _splice_lines(data, Span(start, end), lines + _get_separator(data, end))


def delete_range(data: bytes, line_range: LineRange) -> bytes:
    span = _skip_bom(data, get_range_span(data, line_range))
    if line_range.prefix:
        span = span._replace(end=_find_content_end(data, span))
    elif line_range.heading:
        previous_line = _get_previous_line(data, span.start)
        if previous_line.strip() and not re.match(THEMATIC_BREAK, previous_line):
            return _splice_lines(data, span, _get_separator(data, span.end))
    return data[: span.start] + data[span.end :]


def move_section(path: str, data: bytes, section: LineRange, line_number: int) -> bytes:
    """Move `section` to before the line that is now at `line_number`."""
    if line_number in (section.first_line, section.last_line + 1):
        return data
    if line_number < section.first_line:
        new_data = _swap_ranges(data, LineRange(line_number, section.first_line - 1), section)
    elif line_number > section.last_line:
        new_data = _swap_ranges(data, section, LineRange(section.last_line + 1, line_number - 1))
    else:
        raise CommandError(
            "the destination is within the section itself, so nothing was moved",
            "Name a heading outside the section.",
        )
    if _list_sorted_headings(new_data) != _list_sorted_headings(data):
        name = escape_unprintable(path)
        raise CommandError(
            f"the move would turn a heading of {name} into text, so nothing was moved",
            "Close any open code block, and put a blank line before each heading.",
        )
    return new_data


def has_passage(data: bytes, span: Span, passage: bytes) -> bool:
    return bool(_compile_passage(passage).search(data, *span))


def replace_passage(
    path: str, data: bytes, span: Span, old: bytes, new: bytes, *, replace_all: bool
) -> Replacement:
    """Replace `old` with `new` within `span`. Unless `replace_all` is set, it must be unique."""
    pattern = _compile_passage(old)
    first_match = pattern.search(data, *span)
    if not first_match:
        raise _build_not_found_error(path, data, span, decode_text(old))
    if not replace_all:
        _require_unique_match(path, data, span, first_match)
    text = detect_newline_at(data, first_match.start()).join(LINE_END.split(new))
    result, position, occurrence_count = bytearray(), 0, 0
    for match in pattern.finditer(data, *span):  # not stored, since there may be millions
        result += data[position : match.start()]
        result += text
        position = match.end()
        occurrence_count += 1
        if len(result) > MAX_PAGE_BYTES:
            raise build_page_size_error(path)
    return Replacement(bytes(result) + data[position:], occurrence_count)


def _remove_heading(data: bytes, line_range: LineRange, text: bytes) -> bytes:
    """Remove the heading of `line_range` from the start of `text`, where `read` prints it."""
    if not line_range.heading:
        return text
    source = data[get_range_span(data, line_range).start : line_range.heading.end]
    heading = [line.strip().lower() for line in source.removeprefix(BOM).splitlines()]
    lines = _split_trimmed_lines(text)
    if [line.strip().lower() for line in lines[: len(heading)]] != heading:
        return text
    return b"\n".join(_split_trimmed_lines(b"\n".join(lines[len(heading) :])))


def _exclude_definitions(data: bytes, span: Span) -> Span:
    """Exclude the definitions that end `span`, and a subheading that has only them below it."""
    end = find_trailing_definitions(data, span)
    if end == span.end:
        return span
    *preceding_lines, last_line = data[span.start : end].rstrip().splitlines(keepends=True) or [b""]
    if preceding_lines and _SUBHEADING.match(last_line):
        end = span.start + sum(map(len, preceding_lines))
    return span._replace(end=end)


def _insert_block(data: bytes, position: int, lines: list[bytes]) -> bytes:
    """Insert `lines` between blank lines, except next to a list that they continue."""
    previous_line = _get_previous_line(data, position)
    next_line = b"".join(data[position:].splitlines()[:1])
    is_in_list = _LIST_ITEM.match(next_line) and _continues_block(lines, next_line)
    if next_line.strip() and not is_in_list:
        lines = [*lines, b""]
    if previous_line.strip() and not is_in_list and position > find_body_start(data) + 2:
        lines = [b"", *lines]
    return _splice_lines(data, Span(position, position), lines)


def _splice_lines(data: bytes, span: Span, lines: list[bytes]) -> bytes:
    before, after = data[: span.start], data[span.end :]
    newline = detect_newline_at(data, max(span.start - 2, 0))
    if before.removeprefix(BOM) and not before.endswith((b"\n", b"\r")):
        before += newline
    return before + b"".join(line + newline for line in lines) + after


def _swap_ranges(data: bytes, upper: LineRange, lower: LineRange) -> bytes:
    """Swap two adjacent ranges, but not the blank lines and thematic break after each."""
    first, second = _get_trimmed_span(data, upper), _get_trimmed_span(data, lower)
    parts = [
        data[: first.start],
        data[second.start : second.end],
        data[first.end : second.start],
        data[first.start : first.end],
        data[second.end :],
    ]
    return b"".join(parts)


def _get_trimmed_span(data: bytes, line_range: LineRange) -> Span:
    span = _skip_bom(data, get_range_span(data, line_range))
    content = data[span.start : _find_section_end(data, span, include_break=False)]
    return Span(span.start, span.start + len(content.rstrip(b"\r\n")))


def _get_block_content(data: bytes, line_range: LineRange) -> Span:
    """Return the span of `line_range` without its id line and the blank lines before that."""
    span = get_range_span(data, LineRange(line_range.first_line, line_range.last_line - 1))
    return span._replace(end=_find_content_end(data, span))


def _find_content_end(data: bytes, span: Span) -> int:
    """Return the end of the last line in `span` that has more than quote markers."""
    length = len(data[span.start : span.end].rstrip(b"> \t\r\n"))
    line_end = LINE_END.search(data, span.start + length, span.end)
    return line_end.end() if line_end else span.end


def _find_section_end(data: bytes, span: Span, *, include_break: bool) -> int:
    """Return the end of `span` without trailing blank lines.

    A final thematic break is a separator, and is excluded unless `include_break` is set.
    """
    lines = data[span.start : span.end].splitlines(keepends=True)
    indexes = (index for index in reversed(range(len(lines))) if lines[index].strip())
    last_index, previous_index = next(indexes, None), next(indexes, None)
    if last_index is None:
        return span.end
    if previous_index is not None and previous_index < last_index - 1:
        is_separator = not include_break and re.match(THEMATIC_BREAK, lines[last_index])
        last_index = previous_index if is_separator else last_index
    return span.end - sum(map(len, lines[last_index + 1 :]))


def _get_previous_line(data: bytes, position: int) -> bytes:
    return b"".join(data[:position].removeprefix(BOM).splitlines()[-1:])


def _get_separator(data: bytes, position: int) -> list[bytes]:
    """Return a blank line if the line at `position` would otherwise continue a paragraph."""
    return [b""] if _PARAGRAPH_CONTINUATION.match(data, position) else []


def _add_prefix(lines: list[bytes], prefix: bytes) -> list[bytes]:
    """Put `lines` into a container, unless they already have its `prefix`, as `read` prints it."""
    if all(line.startswith(prefix.rstrip() or prefix) for line in lines if line.strip()):
        return [line or prefix.rstrip() for line in lines]
    return [prefix + line if line.strip() else prefix.rstrip() for line in lines]


def _skip_bom(data: bytes, span: Span) -> Span:
    return Span(max(span.start, len(BOM)), span.end) if data.startswith(BOM) else span


def _split_trimmed_lines(text: bytes) -> list[bytes]:
    """Split `text` into lines, without leading and trailing blank lines."""
    lines = text.splitlines()
    indexes = [index for index, line in enumerate(lines) if line.strip()]
    return lines[indexes[0] : indexes[-1] + 1] if indexes else []


def _continues_block(previous_lines: list[bytes], line: bytes) -> bool:
    """Return whether `line` continues a table or list that ends `previous_lines`."""
    if previous_lines and line.startswith(b"|"):
        return previous_lines[-1].startswith(b"|")
    unindented = (previous for previous in reversed(previous_lines) if not previous[:1].isspace())
    return bool(_LIST_ITEM.match(line) and _LIST_ITEM.match(next(unindented, b"")))


def _list_sorted_headings(data: bytes) -> list[str]:
    return sorted(heading.text for heading in Document(data).headings)


def _compile_passage(passage: bytes) -> re.Pattern[bytes]:
    """Return a pattern that matches `passage` with any line endings, in NFC or NFD."""
    text = passage.decode(errors="surrogateescape")
    variants = dict.fromkeys([text, normalize("NFC", text), normalize("NFD", text)])
    line_lists = (LINE_END.split(variant.encode(errors="surrogateescape")) for variant in variants)
    return re.compile(
        b"|".join(LINE_END.pattern.join(map(re.escape, lines)) for lines in line_lists)
    )


def _require_unique_match(path: str, data: bytes, span: Span, first_match: re.Match[bytes]) -> None:
    # A second match may overlap the first, but must not start in the middle of a CRLF.
    newline = LINE_END.match(data, first_match.start())
    search_start = newline.end() if newline else first_match.start() + 1
    if not first_match.re.search(data, search_start, span.end):
        return
    matches = first_match.re.finditer(data, *span)
    listed_matches = islice(matches, _MAX_LISTED_OCCURRENCES)
    line_numbers = sorted({len(data[: match.start() + 1].splitlines()) for match in listed_matches})
    locations = ", ".join(f"{escape_unprintable(path)}:{number}" for number in line_numbers)
    if next(matches, None):
        locations += " and more"
    raise CommandError(
        f"the text occurs more than once, so nothing was changed: {locations}",
        "Pass more of it as --old, select PAGE#HEADING or PAGE:LINE, or replace each with --all.",
        lines=line_numbers,
    )


def _build_not_found_error(path: str, data: bytes, span: Span, passage: str) -> CommandError:
    name = escape_unprintable(path)
    subject = name if span == Span(0, len(data)) else f"the selected part of {name}"
    error_message = f"{subject} does not have the text, so nothing was changed"
    lines = decode_text(data).split("\n")
    nearest = _find_similar_lines(lines, passage.strip("\n"))
    if not nearest:
        return CommandError(error_message, f"Run `wikitool read {name}`, and copy --old exactly.")
    excerpt = _extract_excerpt("\n".join(lines[nearest.start : nearest.stop]), passage)
    quotation = "\n".join(f"  | {escape_unprintable(line)}" for line in excerpt.split("\n"))
    return CommandError(
        f"{error_message}; the nearest is at {name}:{nearest.start + 1}\n{quotation}",
        "Copy --old exactly from the page.",
        nearest={"line": nearest.start + 1, "text": excerpt},
    )


def _find_similar_lines(lines: list[str], passage: str) -> range | None:
    """Return the indexes of the lines most like `passage`. Shared n-grams select the candidates."""
    line_count = passage.count("\n") + 1
    passage = passage[:_MAX_EXCERPT_LENGTH]
    ngrams = dict.fromkeys(re.findall(r"\w{2,4}", fold_case(passage)))
    pattern = re.compile("|".join(map(re.escape, ngrams)) or r"\S")
    shared_counts = [len(set(pattern.findall(fold_case(line)))) for line in lines]
    starts = [
        max(index - shift, 0)
        for index in nlargest(_MAX_CANDIDATES, range(len(lines)), key=shared_counts.__getitem__)
        for shift in range(min(passage.count("\n") + 1, _MAX_CANDIDATES))
    ]
    similarities = {
        start: _compute_similarity("\n".join(lines[start : start + line_count]), passage)
        for start in starts
    }
    start = max(similarities, key=similarities.__getitem__)
    return range(start, start + line_count) if similarities[start] >= _MIN_SIMILARITY else None


def _compute_similarity(text: str, passage: str) -> float:
    """Return the fraction of `passage` that `text` contains in runs of three or more characters."""
    excerpt = _extract_excerpt(text, passage)
    matcher = SequenceMatcher(a=fold_case(excerpt), b=fold_case(passage), autojunk=False)
    blocks = matcher.get_matching_blocks()
    return sum(block.size for block in blocks if block.size > 2) / max(len(passage), 1)


def _extract_excerpt(text: str, passage: str) -> str:
    """Truncate a long `text` to start shortly before the first long word of `passage` in it."""
    if len(text) <= _MAX_EXCERPT_LENGTH:
        return text
    indexes = (text.find(word) for word in passage[:_MAX_EXCERPT_LENGTH].split() if len(word) > 5)
    start = max(next((index for index in indexes if index >= 0), 0) - _MAX_EXCERPT_LENGTH // 6, 0)
    return text[start : start + _MAX_EXCERPT_LENGTH]
