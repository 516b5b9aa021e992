"""Detection of tool output that an agent pasted into a page: line numbers and placeholders."""

import re
from typing import NamedTuple

from wikitool.core.lines import extract_added_lines
from wikitool.markdown.document import mask_code

_MIN_NUMBERED_LINES = 3
_NUMBERED_LINE_PATTERN = re.compile(r"^[ \t]*L?(\d{1,6})(?:\||→|\t|: | \| ?)(.*)", re.M)

# Regex fragments for _PLACEHOLDER_PATTERNS.
_WHOLE_LINE = r"^[^\w\n]{{0,20}}(?:{})[^\w\n]{{0,20}}$"  # allows surrounding punctuation
_REMAINDER = r"(?:the )?(?:rest|remainder|remaining|existing|previous|other|original)\b"
_SUBJECT = r"(?: (?:of|the|this|all|file|page|document|content|text|code|sections?|entries|lines))*"
_UNCHANGED = r" (?:(?:is|are|remains?|stays?|kept|left) )?(?:unchanged|omitted|the same|as before)"
_ELLIPSIS = r"(?:\.\.\.|…)"
_AMOUNT = r"\d[\d,]{0,12} (?:more )?(?:lines|characters|chars|bytes|tokens)"
# Excludes link text, such as [Truncated SVD](svd.md) or [[truncated-svd]].
_TRUNCATED = r"truncated(?![^\]\n]{0,60}\][\](\[]).{0,60}"


# Each key lists keywords of which one must occur for the pattern to match.
_PLACEHOLDER_PATTERNS = {
    ("unchanged", "omitted", "the same", "as before"): _WHOLE_LINE.format(
        rf"(?:{_REMAINDER}{_SUBJECT}|content|text|everything else){_UNCHANGED}(?: for brevity)?"
        rf"|{_AMOUNT} (?:omitted|unchanged).{{0,60}}"
    ),
    ("...", "…"): _WHOLE_LINE.format(rf"{_ELLIPSIS} ?{_REMAINDER}{_SUBJECT} ?{_ELLIPSIS}"),
    ("truncated",): "|".join(
        [
            _WHOLE_LINE.format(
                r"(?:output|content|file|response|text) truncated(?: ?[:,(].{0,80})?"
            ),
            _WHOLE_LINE.format(
                rf"(?:[\[(<]|{_ELLIPSIS}) ?{_TRUNCATED}|{_AMOUNT} truncated.{{0,60}}"
            ),
            rf"{_ELLIPSIS} ?\[truncated\]|\[{_ELLIPSIS}? ?(?:output|content|{_AMOUNT}) truncated",
        ]
    ),
    ("since last read",): r"^[^\n]{0,40}file unchanged since last read",
    ("system-reminder>",): r"^</?system-reminder>",
    ("不变", "省略"): _WHOLE_LINE.format(
        "(?:其余|其他|以下|原有)(?:内容|部分)(?:保持)?(?:不变|省略)"
    ),
}


class ToolArtifact(NamedTuple):
    """Output of an agent's tool that was pasted into a page."""

    line: int
    description: str


def find_tool_artifacts(old: bytes, new: bytes) -> list[ToolArtifact]:
    """Return the artifacts outside code in the lines of `new` that `old` lacks."""
    added = extract_added_lines(old, new).decode(errors="replace")
    return _find_line_numbers(old, added, new) + _find_placeholders(old, added, new)


def _find_line_numbers(old: bytes, added: str, new: bytes) -> list[ToolArtifact]:
    if len(_NUMBERED_LINE_PATTERN.findall(added)) < _MIN_NUMBERED_LINES:
        return []
    # Numbers padded with spaces make a whole page look like indented code.
    lines = _split_lines(mask_code(new, keep_indented=True))
    prose = _split_lines(mask_code(new))
    old_lines = set(_split_lines(old))
    removed = old_lines - set(_split_lines(new))
    for run in _find_numbered_runs(lines, old_lines):
        texts = [_NUMBERED_LINE_PATTERN.sub(r"\2", lines[index]) for index in run]
        repeats_removed_text = any(text.strip() and text in removed for text in texts)
        is_prose = prose[run[0]] == lines[run[0]]
        contains_markdown = any(re.match(r"\s*$|#+ |---", text) for text in texts)
        if repeats_removed_text or (contains_markdown and (is_prose or run[0] == 0)):
            return [ToolArtifact(run[0] + 1, "a read tool's line numbers")]
    return []


def _find_numbered_runs(lines: list[str], old_lines: set[str]) -> list[list[int]]:
    """Return the indexes of each run of new lines with consecutive numbers."""
    runs: list[list[int]] = []
    previous_number = -2
    for index, line in enumerate(lines):
        match = _NUMBERED_LINE_PATTERN.match(line)
        if not match or line in old_lines:
            continue
        if int(match[1]) != previous_number + 1:
            runs.append([])
        runs[-1].append(index)
        previous_number = int(match[1])
    return [run for run in runs if len(run) >= _MIN_NUMBERED_LINES]


def _find_placeholders(old: bytes, added: str, new: bytes) -> list[ToolArtifact]:
    lowercase_text = added.lower()
    patterns = [
        pattern
        for keywords, pattern in _PLACEHOLDER_PATTERNS.items()
        if any(keyword in lowercase_text for keyword in keywords)
        and re.search(pattern, lowercase_text, re.M)
    ]
    if not patterns:
        return []
    old_lines, new_lines = set(_split_lines(old)), _split_lines(new)
    for index, line in enumerate(_split_lines(mask_code(new))):
        is_placeholder = any(re.search(pattern, line.lower()) for pattern in patterns)
        if is_placeholder and new_lines[index] not in old_lines:
            return [ToolArtifact(index + 1, "a note that stands in for missing text")]
    return []


def _split_lines(page: bytes) -> list[str]:
    return page.decode("utf-8-sig", "replace").replace("\r\n", "\n").split("\n")
