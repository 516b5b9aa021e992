"""Detection of text that a shell, a read tool or a wrong charset corrupted on its way to a page."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from wikitool.core.lines import extract_added_lines
from wikitool.markdown.document import mask_code
from wikitool.markdown.frontmatter import find_body_start

# The UTF-8 continuation bytes, as Windows-1252 or Latin-1 and as Windows-1251 decode them.
_LATIN_TAIL = "[\x80-\xbf€‚ƒ„…†‡ˆ‰Š‹ŒŽ‘’“”•–—˜™š›œžŸ]"
_CYRILLIC_TAIL = "[\u0402-\u040f\u0452-\u045fЃҐґЁё\x98\xa0-\xbb€‚„…†‡‰‹‘’“”•–—™›]"
_MOJIBAKE_PATTERNS = (
    # After a capital, `Ã` and a quotation mark can end a Portuguese word.
    rf"(?<![A-Z])[ÃÂ]{_LATIN_TAIL}|Ã[\x80-\xa9\xb1-\xba¼]|(?<=[a-z])[ÄÅ]{_LATIN_TAIL}",
    rf"[âã][€\x80-\x9f‚„†‡ˆ‰Š”•–—˜™šœž]{_LATIN_TAIL}(?<!ã[”–—].)|ï[»¸]{_LATIN_TAIL}|ð[Ÿ\x9f]",
    rf"(?:[Î-Ñ×-Ù]{_LATIN_TAIL}|[à-í]{_LATIN_TAIL}{{2}}){{2}}",
    rf"вЂ|(?:Р{_CYRILLIC_TAIL}|С{_CYRILLIC_TAIL}){{3}}",
    "‚Ä[îìôúù¢¶]|ΓÇ|ÔÇ[öôÖ£]",  # punctuation as Mac OS Roman or an OEM code page decodes it
    "鈥|锟斤拷|銆[傘併]|锛[堝夛屽氭]",  # as GBK decodes it
    "\ufffd",
)


class GarbledText(NamedTuple):
    line: int
    description: str
    remediation: str


class _Check(NamedTuple):
    prefilter: str  # part of every match of `pattern`, and far faster to search for
    pattern: str
    description: str
    remediation: str
    applies_to_front_matter: bool = True


_CHECKS = (
    _Check(
        r"\|",
        # A table row ends with a bar, or has another after its first cell. It starts with only one.
        r"(?m)^\| {0,8}(?:#{1,6}|[-*]|\d{1,3}\.) (?![|\s])(?:\[\[[^\[\]\n]*+\]\]|[^|\n])*+$"
        r"|^\|\| [^|\s].*\|$",
        "a read tool's bar before the line",
        "Remove the `|` that starts each such line.",
    ),
    _Check(
        "[Â-ðРСв‚Γ鈥锟銆锛\ufffd]",
        "|".join(_MOJIBAKE_PATTERNS),
        "text that was decoded with the wrong charset",
        "Restore the garbled characters, and read and write the page as UTF-8.",
    ),
    _Check(
        r"[\x00-\t\x0b-\x1f\x7f]",
        # A form feed at the start of a line is a page break. Tab and CR are valid, except where
        # they replace the start of a LaTeX command.
        r"[\x00-\x08\x0b\x0e-\x1f\x7f]|(?<=[^\n\f])\f(?=[a-z])|\f(?=rac|orall)"
        r"|\t(?:ext(?:bf|it)?\{|imes\b|heta\b)|\r(?:ight|ho\b|angle)",
        "a control character",
        r"Restore each backslash that became a control character, as in \beta or \frac, "
        "and write the page from a quoted here-document.",
    ),
    _Check(
        r"\\n",
        r"""(?<![\\"'])(?:(?:\\n){1,2}(?:#{1,6} |[-*] [^\s\\]|\| )|\\n\\n(?=[\w*\[>]))""",
        r"a literal \n instead of a line break",
        r"Replace each literal \n with a line break, or put it in a code span.",
        applies_to_front_matter=False,  # where it is an escape sequence
    ),
)


def find_garbled_text(old: bytes, new: bytes) -> Iterator[GarbledText]:
    """Yield the first line of each kind of corruption that `new` adds outside code."""
    added = extract_added_lines(old, new).decode(errors="surrogateescape")
    for check in _CHECKS:
        if not (re.search(check.prefilter, added) and re.search(check.pattern, added)):
            continue  # an ordinary edit need not be parsed
        # An edit of a line that was already garbled adds nothing.
        line_numbers = _list_match_lines(check, new)
        if len(line_numbers) > len(_list_match_lines(check, old)):
            old_lines, lines = set(_decode(old).split("\n")), _decode(new).split("\n")
            line_number = min(line_numbers, key=lambda number: lines[number - 1] in old_lines)
            yield GarbledText(line_number, check.description, check.remediation)


def _list_match_lines(check: _Check, page: bytes) -> list[int]:
    """Return the line number of each match outside code."""
    start = 0 if check.applies_to_front_matter else page.count(b"\n", 0, find_body_start(page))
    lines = _decode(mask_code(page)).split("\n")
    return [
        index + 1
        for index in range(start, len(lines))
        for _ in re.finditer(check.pattern, lines[index])
    ]


def _decode(page: bytes) -> str:
    """Invalid UTF-8 must not become U+FFFD, which is evidence of an earlier wrong decoding."""
    return page.decode("utf-8-sig", "surrogateescape").replace("\r\n", "\n")
