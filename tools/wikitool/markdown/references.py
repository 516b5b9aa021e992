"""The labels of footnotes and reference links: their definitions, their uses and renaming.

The CommonMark parser reports no use of an undefined label, so labels are matched by pattern, and
`Document` excludes those in code.
"""

import re
from collections.abc import Iterator, Mapping

from wikitool.core.lines import strip_common_lines
from wikitool.core.text import fold_case
from wikitool.markdown.document import Document
from wikitool.markdown.links import Span, TextEdit
from wikitool.markdown.patterns import ATX_MARKER, LIST_MARKER

_DEFINITION = re.compile(rb"(?m)^ {0,3}\[([^\[\]\n]+)\]:[ \t]*(.*?)\s*$")
_BLOCK_START = re.compile(rb"%b|%b|[>|<]|```|~~~|\$\$|%%%%" % (ATX_MARKER, LIST_MARKER))
_LABEL = re.compile(rb"(?<!\[)\[([^\[\]\n]+)\](\[\])?")


def parse_definitions(document: Document) -> dict[str, bytes]:
    """Map each case-folded label to the first line of its definition."""
    return {
        fold_case(_get_label(match)): match[2]
        for match in _DEFINITION.finditer(document.data, document.body_start)
        if not document.is_in_code(match.start(1))
    }


def starts_with_definition(text: bytes) -> bool:
    return bool(_DEFINITION.match(text))


def find_trailing_definitions(data: bytes, span: Span) -> int:
    """Return the offset of the definitions that end `span`, or `span.end` if there are none."""
    start = position = span.end
    is_in_paragraph = False  # unindented lines continue a definition only directly below it
    for line in reversed(data[span.start : span.end].splitlines(keepends=True)):
        position -= len(line)
        if starts_with_definition(line):
            start, is_in_paragraph = position, False
        elif _BLOCK_START.match(line) or (is_in_paragraph and line.isspace()):
            break
        elif not line[:1].isspace():
            is_in_paragraph = True
    return start


def find_lost_definitions(old: Document, new: Document) -> Iterator[tuple[str, int]]:
    """Yield each label that `new` uses but only `old` defines, with the line of its first use."""
    if b"]:" not in old.data or len(old.chunks) > 1:  # a page with a definition is never split
        return
    removed_lines, _ = strip_common_lines(old.data, new.data)
    if b"]:" not in removed_lines and not any(b"]:" in new.data[s:e] for s, e in new.code_spans):
        return  # no definition was deleted or has become code
    lost_labels = parse_definitions(old).keys() - parse_definitions(new).keys()
    if not lost_labels:
        return
    for match in _LABEL.finditer(new.data, new.body_start):
        label = _get_label(match)
        if fold_case(label) not in lost_labels or new.is_in_code(match.start()):
            continue
        if label.startswith("^") or not _precedes_destination(match):
            lost_labels.remove(fold_case(label))
            yield label, new.get_line_number(match.start())


def plan_label_suffixes(document: Document, suffixes: Mapping[str, str]) -> Iterator[TextEdit]:
    """Yield the edits that append its value in `suffixes` to each use of a case-folded label."""
    data = document.data
    for match in _LABEL.finditer(data, document.body_start):
        label, start = _get_label(match), match.start()
        suffix = suffixes.get(fold_case(label))
        if not suffix or document.is_in_code(start):
            continue
        if (
            label.startswith("^")
            or data[start - 1 : start] == b"]"
            or _DEFINITION.match(data, start)
        ):
            yield TextEdit(match.end(1), match.end(1), suffix)
        elif match[2] or not _precedes_destination(match):
            # `[label]` and `[label][]` display the label, so they become `[label][label-2]`.
            yield TextEdit(match.end(1) + 1, match.end(), f"[{label}{suffix}]")


def _get_label(match: re.Match[bytes]) -> str:
    return match[1].decode(errors="replace")


def _precedes_destination(match: re.Match[bytes]) -> bool:
    """Return whether `match` is the text of a link, as in `[text](url)` or `[text][label]`."""
    return match.string.startswith((b"(", b"["), match.end())
