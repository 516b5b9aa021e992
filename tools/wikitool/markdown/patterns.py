"""Regular expressions for Markdown syntax, for the two cases that `Document` does not serve.

One is a single line without its page, such as a line of a diff. The other is full-text search,
where an approximate result is enough and the parser is too slow. The patterns are not compiled, so
importing this module is cheap.
"""

import re
from collections.abc import Iterable

# The destination of a wikilink or an inline link, with and without its `#fragment`.
LINK_DESTINATION = r"(?<=\[\[)[^\[\]|\n]{1,300}|(?<=\]\()[^()\n]{1,500}"
LINK_TARGET = r"(?<=\[\[)[^\[\]|#\\\n]{1,300}|(?<=\]\()[^()#\n]{1,500}"
INLINE_DESTINATION = r"\]\([^()\s]*\)"  # with its delimiters
LIST_MARKER = rb"(?:[-*+]|\d+[.)])[ \t]"
ATX_MARKER = rb"#{1,6}(?=\s|\Z)"
# A level-1 heading at the start of a body, with `#` (group 1) or underlined (group 2).
TITLE = rb"\s*+(?:# +([^\r\n]*+)|([^\r\n]++)(?:\r\n?|\n)=++[ \t]*+)(?:\r\n?|\n|\Z)"
THEMATIC_BREAK = rb"(?:[-*_] *){3,}\s*\Z"

# For search. An explicit range is faster than `\s` in a character class.
LOCAL_INLINE_DESTINATION = rb"\]\([^():\t-\r ]*+\)"
WIKILINK_TARGET_AND_LABEL = rb"\[\[([^\[\]|#\n]++)(?:\|([^\[\]\n]*+))?\]\]"
PAGE_LINK_LABEL_AND_TARGET = rb"\[([^\[\]\n]*+)\]\(([^()#\t-\r ]++)(?<=\.md)\)"
HEADING_TEXT = rb"\n#{1,6} ([^\n]+)"
# Heading lines, link destinations and fenced code.
NON_PROSE = rb"\n#.*|\]\([^()\s]*\)|\[\[[^\[\]|\n]*\||```(?s:.*?)```"
# Inline code and links, even if the end of the text truncates them.
CODE_OR_LINK = rb"`[^`\n]*`?|\[[^\[\]\n]*|\]\(\S*"

_HEADING_LINE = r" {0,3}#{1,6}[ \t]+(.*)"
_FENCE_LINE = r" {0,3}(`{3,}(?!.*`)|~{3,})"
_WIKILINK_LABEL = r"!?\[\[(?:[^\[\]|]*\|)?([^\[\]]*)\]\]"
_INLINE_LABEL = r"!?\[([^\[\]]*)\]\((?:[^()]|\([^()]*\))*+\)"


def may_contain_headings(data: bytes) -> bool:
    """Return False if `data` has no top-level heading, so that a large source is not parsed."""
    return bool(re.search(rb"(?m)^(?:#{1,6} |===|---)", data))


def replace_links_with_labels(line: str) -> str:
    return re.sub(_INLINE_LABEL, r"\1", re.sub(_WIKILINK_LABEL, r"\1", line))


def find_last_heading(lines: Iterable[str]) -> str:
    """Return the source after the markers of the last ATX heading outside fenced code, or ""."""
    fence_pattern, heading_pattern = re.compile(_FENCE_LINE), re.compile(_HEADING_LINE)
    heading = open_fence = ""
    for line in lines:
        fence = fence_pattern.match(line)
        if open_fence:
            if fence and fence[1].startswith(open_fence):
                open_fence = ""
        elif fence:
            open_fence = fence[1]
        elif match := heading_pattern.match(line):
            heading = match[1]
    return heading
