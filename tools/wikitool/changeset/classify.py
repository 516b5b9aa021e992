"""Classification of a changed file as mechanical or substantive."""

import re

from wikitool.changeset.links import TreeComparison, has_same_target
from wikitool.changeset.model import ChangedFile, ChangeKind
from wikitool.core.lines import strip_common_lines
from wikitool.core.paths import PathRole, is_markdown
from wikitool.core.text import BOM
from wikitool.links.equivalence import strip_link_targets
from wikitool.markdown.document import CANVAS_SUFFIX, parse_document
from wikitool.markdown.equivalence import is_equivalent, normalize_line_ends

# Rewrapping a quotation changes its `>` count, and padding a table changes its `-` count.
_LAYOUT_BYTES = b" \t\r\n>-"
_LINK_MARKERS = (b"]", b"=", b'":')  # of Markdown, HTML and canvas links
_JSON_SUFFIXES = (".json", ".canvas")
_JSON_TOKEN_PATTERN = rb'"(?:[^"\\]++|\\.)*+"?|[\w.+-]+|\S'
_NUMBER_PATTERN = rb"-?\d+(?:[.,]\d+)*"
_PUNCTUATION = bytes(code for code in range(128) if not chr(code).isalnum())
_PUNCTUATION_TO_SPACES = bytes.maketrans(_PUNCTUATION, b" " * len(_PUNCTUATION))


def classify_change(change: ChangedFile, trees: TreeComparison | None = None) -> ChangeKind:
    """Return the kind of `change`. Without `trees`, a link-only change is classified as TEXT."""
    if not change.existed:
        return ChangeKind.NEW
    if not change.exists:
        return ChangeKind.DELETED
    unchanged_kind = ChangeKind.RENAMED if change.is_moved else ChangeKind.FORMAT
    if change.old_blob == change.blob:
        return (
            unchanged_kind if change.is_moved or change.old_mode == change.mode else ChangeKind.TEXT
        )
    if not (change.old and change.new):
        return ChangeKind.TEXT
    if _differs_only_in_layout(change, change.old, change.new):
        return unchanged_kind
    if trees and _is_link_only(change, trees):
        return ChangeKind.RENAMED if change.is_moved else ChangeKind.LINKS
    return ChangeKind.TEXT


def _differs_only_in_layout(change: ChangedFile, old: bytes, new: bytes) -> bool:
    """Return whether `old` and `new`, two versions of `change`, differ only in layout.

    Indentation can matter in a format that has no parser here, so only its line ends may change.
    """
    old, new = old.removeprefix(BOM), new.removeprefix(BOM)
    if old == new:
        return True
    removed, added = strip_common_lines(old, new)
    if removed.translate(None, _LAYOUT_BYTES) != added.translate(None, _LAYOUT_BYTES):
        return False  # an ordinary edit loads no parser
    if change.old_role is PathRole.PAGE or is_markdown(change.old_path):
        return _has_same_words(old, new) and is_equivalent(old, new)
    if change.old_path.endswith(_JSON_SUFFIXES):
        return re.findall(_JSON_TOKEN_PATTERN, old) == re.findall(_JSON_TOKEN_PATTERN, new)
    return normalize_line_ends(old) == normalize_line_ends(new)


def _has_same_words(old: bytes, new: bytes) -> bool:
    """Compare words and numbers, to cover text that parsers drop, such as YAML comments."""
    if re.findall(_NUMBER_PATTERN, old) != re.findall(_NUMBER_PATTERN, new):
        return False
    return (
        old.translate(_PUNCTUATION_TO_SPACES).split()
        == new.translate(_PUNCTUATION_TO_SPACES).split()
    )


def _is_link_only(change: ChangedFile, trees: TreeComparison) -> bool:
    """Return whether only link targets changed, and each resolves to the same file as before."""
    is_canvas = change.old_role is PathRole.ATTACHMENT and change.path.endswith(CANVAS_SUFFIX)
    if not (change.was_page or is_canvas) or not _differs_only_in_link_lines(change):
        return False
    old = parse_document(change.old_path, change.old, trees.dialect)
    new = parse_document(change.path, change.new, trees.dialect)
    if len(old.links) != len(new.links):
        return False
    if not _differs_only_in_layout(change, strip_link_targets(old), strip_link_targets(new, old)):
        return False
    old_page, page = trees.to_wiki_path(change.old_path), trees.to_wiki_path(change.path)
    return all(
        has_same_target(trees, old_page, old_link, page, link)
        for old_link, link in zip(old.links, new.links, strict=True)
    )


def _differs_only_in_link_lines(change: ChangedFile) -> bool:
    """Reject an ordinary edit without loading a parser. A link rewrite preserves the lines."""
    old_lines, new_lines = _list_nonblank_lines(change.old), _list_nonblank_lines(change.new)
    return len(old_lines) == len(new_lines) and all(
        old == new or any(marker in old for marker in _LINK_MARKERS)
        for old, new in zip(old_lines, new_lines, strict=True)
    )


def _list_nonblank_lines(data: bytes) -> list[bytes]:
    return [line for line in map(bytes.strip, data.splitlines()) if line]
