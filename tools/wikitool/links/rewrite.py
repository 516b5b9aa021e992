"""Rewrites links for moves and lint fixes, changing only the bytes of their targets."""

import posixpath
import re
from collections.abc import Collection, Iterator, Mapping
from enum import StrEnum
from functools import cached_property
from typing import NamedTuple

from wikitool.core.errors import CommandError
from wikitool.core.paths import is_markdown
from wikitool.core.text import JsonObject, fold_case
from wikitool.links.findings import (
    FIXABLE_LINK_KINDS,
    FindingKind,
    find_citation_links,
    list_front_matter_file_names,
)
from wikitool.links.graph import LinkGraph
from wikitool.links.resolver import (
    LinkResolver,
    MovedPathIndex,
    PathIndex,
    Resolution,
    get_link_keys,
    get_name_key,
)
from wikitool.links.targets import (
    encode_link_path,
    format_target_like,
    is_literal_path,
    resolve_relative_path,
)
from wikitool.markdown.document import CANVAS_SUFFIX, Document, parse_document
from wikitool.markdown.links import NAME_SYNTAXES, Flavor, Link, LinkSyntax, Span, TextEdit
from wikitool.sources.records import plan_outdated_flag_update
from wikitool.storage.files import FileChange, UnreadContent

# Files that can name a page but are not parsed: mkdocs.yml, an Obsidian base, other markup.
_PLAIN_TEXT_SUFFIXES = (".yml", ".yaml", ".toml", ".base", ".markdown", ".mdx", ".rst", ".adoc")
_PLAIN_TEXT_REFERENCE = rb"\[\[([^\[\]|#\n]+)|([^\s\"'(\[<=,]+\.\w+)"
_MAX_BUFFERED_BYTES = 16 << 20  # of moved attachments; a snapshot can cover only these
_MAX_PREFILTER_WORDS = 50  # above this, searching for each word is slower than parsing the file

type Moves = Mapping[str, str]  # old path to new path


class SkipReason(StrEnum):
    """Why a reference was not rewritten. The values appear in JSON output."""

    PRIVATE = "a private name would be published"
    UNSUPPORTED_SYNTAX = "the link's form cannot be rewritten"
    SYMLINK = "the page is a symlink"
    READ_ONLY = "commands do not rewrite this file"
    PLAIN_TEXT = "it is named in plain text"


class UnrewrittenReference(NamedTuple):
    """A line that still contains the old name of a moved file or renamed heading."""

    path: str
    line_number: int
    reason: SkipReason

    def to_json(self) -> JsonObject:
        return {"path": self.path, "line": self.line_number, "why": self.reason}


class LinkRewrite:
    """A set of planned link edits, with the references that had to be skipped."""

    def __init__(self, graph: LinkGraph) -> None:
        self.graph = graph
        self.changes: dict[str, FileChange] = {}
        self.rewritten_paths: list[str] = []  # the paths before any move
        self.link_count = 0
        self.unrewritten: list[UnrewrittenReference] = []

    def skip_link(
        self, path: str, document: Document, link: Link | TextEdit, reason: SkipReason
    ) -> None:
        line_number = document.get_line_number(link.start)
        self.unrewritten.append(UnrewrittenReference(path, line_number, reason))

    def would_expose_private_name(self, target_path: str, path: str) -> bool:
        """Return whether `target_path` is private and the page `path` is less restricted."""
        private_files = self.graph.workspace.private_files
        if private_files.is_ignored(target_path):
            return not private_files.is_ignored(path)
        return target_path in private_files and path not in private_files

    def add_edits(
        self, path: str, document: Document, edits: list[TextEdit], link_count: int
    ) -> None:
        if not edits:
            return
        workspace = self.graph.workspace
        if path in self.graph.page_cache.scan.symlinks:
            # If the symlink points to a page, that page is rewritten under its real path.
            if not workspace.is_document(workspace.resolve_symlinks(path)):
                self.skip_link(path, document, edits[0], SkipReason.SYMLINK)
            return
        self.changes[path] = FileChange(document.original, document.apply_edits(edits))
        self.rewritten_paths.append(path)
        self.link_count += link_count

    def preserve_outdated_flags(self) -> None:
        """Keep pages marked as outdated: rewriting a link does not update a page from a source."""
        self.changes |= plan_outdated_flag_update(self.graph, self.changes)


def plan_move(graph: LinkGraph, moves: Moves) -> LinkRewrite:
    """Plan the renames in `moves` and the link edits that they require."""
    plan = plan_redirects(graph, moves)
    plan.unrewritten += find_unrewritten_references(graph, moves)
    buffered_bytes = 0
    for old_path, new_path in moves.items():
        if old_path in graph.page_cache.directories:
            continue
        file = graph.workspace.root / old_path
        # A change of letter case needs the old directory entry to be deleted first.
        can_rename = (
            fold_case(old_path) != fold_case(new_path)
            and file.is_file()
            and not (old_path in plan.changes or _can_contain_links(graph, old_path))
        )
        content: bytes | None
        if can_rename and buffered_bytes + file.stat().st_size > _MAX_BUFFERED_BYTES:
            content = UnreadContent(str(file))
        else:
            content = graph.workspace.read_bytes(old_path)
            buffered_bytes += len(content or b"") if can_rename else 0
        change = plan.changes.get(old_path, FileChange(content, content))
        plan.changes[old_path] = FileChange(change.old, None)
        plan.changes[new_path] = FileChange(None, change.new, moved_from=old_path)
    plan.preserve_outdated_flags()
    return plan


def plan_redirects(
    graph: LinkGraph, moves: Moves, block_ids: Mapping[str, str] | None = None
) -> LinkRewrite:
    """Plan the link edits for `moves`, whose destinations may be existing pages.

    The changes are keyed by old path, and a moved page has the text for its new path.
    `block_ids` maps the old block ids of the moved pages to their new ones.
    """
    path_index = graph.resolver.path_index
    plan = _LinkRedirect(graph, moves, path_index, MovedPathIndex(path_index, moves))
    # A moved file can also capture other links, by its new name or by a title.
    moved_pages = filter(None, map(graph.pages.get, moves))
    titles = [name for metadata in moved_pages for name in (metadata.title, *metadata.aliases)]
    keys = get_link_keys([*moves, *moves.values(), *titles])
    paths = graph.find_pages_with_keys(keys).union(graph.list_external_documents())
    paths.update(path for path in moves if _can_contain_links(graph, path))
    for path in sorted(paths):
        document = graph.load_document(path)
        links = (
            document.links if path in moves else _filter_links_by_key(graph, keys, path, document)
        )
        edits = plan.build_edits(path, document, links)
        id_edits = plan.build_block_id_edits(path, document, links, block_ids) if block_ids else []
        plan.add_edits(path, document, edits + id_edits, len(edits))
        plan.unrewritten += _find_front_matter_references(graph, path, document, moves)
    return plan


def plan_link_fixes(graph: LinkGraph, pages: Collection[str]) -> LinkRewrite:
    """Plan edits for the links in `pages` that resolve only by alias or by ignoring case."""
    plan = LinkRewrite(graph)
    for path in pages:
        document = graph.load_document(path)
        edits, link_count = [], 0
        for _, link, resolution, kind in graph.resolve_links(path, document):
            if kind not in FIXABLE_LINK_KINDS or not resolution.path:
                continue
            edit = _build_target_edit(graph.resolver, path, document, link, resolution.path)
            if edit and not plan.would_expose_private_name(resolution.path, path):
                edits.append(edit)
                link_count += 1
                if kind is FindingKind.ALIAS:
                    edits += _build_label_edits(graph, document, link)
        plan.add_edits(path, document, edits, link_count)
    plan.preserve_outdated_flags()
    return plan


def rewrite_links_after_moves(
    graph: LinkGraph, texts: Mapping[str, bytes], moves: Moves
) -> dict[str, bytes]:
    """Update the links in `texts`, which predate `moves` and are keyed by old path."""
    if not moves:
        return {}
    reverse_moves = {path: path for path in texts} | {new: old for old, new in moves.items()}
    new_paths = [moves.get(path, path) for path in (*texts, *moves)]
    old_index = MovedPathIndex(graph.resolver.path_index, reverse_moves)
    new_index = MovedPathIndex(graph.resolver.path_index, {path: path for path in new_paths})
    plan = _LinkRedirect(graph, moves, old_index, new_index)
    results = {}
    for path, text in texts.items():
        if _can_contain_links(graph, path):
            document = parse_document(path, text, graph.page_cache.dialect)
            results[path] = document.apply_edits(plan.build_edits(path, document, document.links))
    return results


def plan_broken_link_redirects(
    graph: LinkGraph, pages: Collection[str], moves: Moves
) -> LinkRewrite:
    """Plan edits for the links in `pages` that `moves`, which have already been applied, broke."""
    old_paths = {new: old for old, new in moves.items()}
    path_index = graph.resolver.path_index
    old_index = MovedPathIndex(path_index, old_paths)
    old_resolver = LinkResolver(old_index, graph.page_cache.dialect)
    plan = _LinkRedirect(graph, moves, old_index, path_index)
    for path in sorted(pages):
        if path not in path_index.paths or not _can_contain_links(graph, path):
            continue
        document, old_path = graph.load_document(path), old_paths.get(path, path)
        links = [
            link
            for link in document.links
            if graph.resolver.resolve_link(path, link).finding
            and old_resolver.resolve_link(old_path, link).path
        ]
        edits = plan.build_edits(old_path, document, links)
        plan.add_edits(path, document, edits, len(edits))
    plan.preserve_outdated_flags()
    return plan


def find_unrewritten_references(graph: LinkGraph, moves: Moves) -> list[UnrewrittenReference]:
    """Find the references to moved files in sources, agent instructions and unparsed formats."""
    file_moves = {old: new for old, new in moves.items() if old not in graph.page_cache.directories}
    if not file_moves:
        return []
    references = list(_find_read_only_links(graph, moves, set(map(_get_longest_word, file_moves))))
    for path in graph.page_cache.scan.other_signatures:
        if path.endswith(_PLAIN_TEXT_SUFFIXES):
            references += _find_plain_text_references(path, _read_or_empty(graph, path), file_moves)
    return references


def get_span_text(document: Document, span: Span) -> str:
    return document.data[span.start : span.end].decode(errors="replace")


def is_bracketed(document: Document, target: Span) -> bool:
    return document.data[target.start - 1 : target.start] == b"<"


def has_percent_encoding(text: str) -> bool:
    """Return whether `text` contains a percent-encoded non-ASCII character."""
    return bool(re.search("%[C-Fc-f]", text))


class _LinkRedirect(LinkRewrite):
    """Builds the edits that make each link resolve to the same file before and after `moves`."""

    def __init__(
        self, graph: LinkGraph, moves: Moves, old_index: PathIndex, new_index: PathIndex
    ) -> None:
        super().__init__(graph)
        self._moves = moves
        self._old_resolver = LinkResolver(old_index, graph.page_cache.dialect)
        self._new_resolver = LinkResolver(new_index, graph.page_cache.dialect)
        sources_directory = graph.workspace.sources_directory
        self._has_moved_source = any(path.startswith(sources_directory) for path in moves)

    def build_edits(self, path: str, document: Document, links: list[Link]) -> list[TextEdit]:
        edits = [edit for link in links if (edit := self._redirect_link(path, document, link))]
        if self._has_moved_source:
            for citation in find_citation_links(document, self.graph.workspace.sources_directory):
                source_path = self._old_resolver.resolve_link(path, citation).path or ""
                if source_path in self._moves:
                    edits.append(TextEdit(citation.start, citation.end, self._moves[source_path]))
        return edits

    def build_block_id_edits(
        self, path: str, document: Document, links: list[Link], block_ids: Mapping[str, str]
    ) -> list[TextEdit]:
        edits = []
        for link in links:
            new_id = block_ids.get(fold_case(link.fragment.rpartition("#")[2]))
            if not new_id or self._old_resolver.resolve_link(path, link).path not in self._moves:
                continue
            if span := document.get_fragment_span(link):
                edits.append(TextEdit(*span, new_id))
            else:
                self.skip_link(path, document, link, SkipReason.UNSUPPORTED_SYNTAX)
        return edits

    def _redirect_link(self, path: str, document: Document, link: Link) -> TextEdit | None:
        target = link.target
        if not target:
            return None
        old = self._old_resolver.resolve(path, link.syntax, target)
        if old.path is None:
            return self._rebase_broken_link(path, document, link) if old.finding else None
        target_path = self._moves.get(old.path, old.path)
        new_path = self._moves.get(path, path)
        is_wikilink = link.syntax is LinkSyntax.WIKILINK
        was_literal_path = not is_wikilink and is_literal_path(path, target, old.path)
        if was_literal_path and is_literal_path(new_path, target, target_path):
            return None
        if not was_literal_path and self._is_still_valid(new_path, link, old, target_path):
            return None
        edit = _build_target_edit(
            self._new_resolver,
            new_path,
            document,
            link,
            target_path,
            was_literal_path=was_literal_path,
        )
        if not edit:
            self.skip_link(path, document, link, SkipReason.UNSUPPORTED_SYNTAX)
        elif edit.text.encode() == document.data[edit.start : edit.end]:
            return None
        elif self._would_expose_target(old.path, path, edit.text, target):
            self.skip_link(path, document, link, SkipReason.PRIVATE)
            return None
        return edit

    def _is_still_valid(self, page: str, link: Link, old: Resolution, target_path: str) -> bool:
        if link.syntax is LinkSyntax.CANVAS_FILE:
            return target_path == old.path
        new = self._new_resolver.resolve_link(page, link)
        if (new.path, new.finding) != (target_path, old.finding):
            return False
        is_renamed = posixpath.basename(target_path) != posixpath.basename(old.path or "")
        return old.finding is FindingKind.ALIAS or not is_renamed

    def _rebase_broken_link(self, path: str, document: Document, link: Link) -> TextEdit | None:
        """Make a broken relative link in a moved page refer to the same missing path."""
        new_path = self._moves.get(path, path)
        is_by_name = link.syntax in NAME_SYNTAXES or link.target.startswith("/")
        is_flat = self._new_resolver.dialect.flavor is Flavor.GITHUB_WIKI
        if is_by_name or is_flat or posixpath.dirname(path) == posixpath.dirname(new_path):
            return None
        missing_path = resolve_relative_path(path, link.target)
        return _build_target_edit(self._new_resolver, new_path, document, link, missing_path)

    def _would_expose_target(
        self, old_target_path: str, path: str, new_target: str, old_target: str
    ) -> bool:
        has_new_segment = not {*new_target.split("/")} <= {*old_target.split("/"), ".", ".."}
        if not has_new_segment or self._moves.get(path) in self._ignored_destinations:
            return False
        if self._moves.get(old_target_path) in self._ignored_destinations:
            return not self.graph.workspace.private_files.is_ignored(path)
        return self.would_expose_private_name(old_target_path, path)

    @cached_property
    def _ignored_destinations(self) -> set[str]:
        return self.graph.workspace.private_files.filter_ignored(list(self._moves.values()))


def _build_target_edit(
    resolver: LinkResolver,
    path: str,
    document: Document,
    link: Link,
    target_path: str,
    *,
    was_literal_path: bool = True,
) -> TextEdit | None:
    """Return the edit that points `link` at `target_path`, or None for unsupported syntax."""
    span = document.get_target_span(link)
    if not span:
        return None
    new = format_target_like(
        resolver, path, link.syntax, link.target, target_path, was_literal_path=was_literal_path
    )
    if link.syntax not in NAME_SYNTAXES:
        ascii_only = has_percent_encoding(get_span_text(document, span))
        new = encode_link_path(new, bracketed=is_bracketed(document, span), ascii_only=ascii_only)
    return TextEdit(*span, new)


def _build_label_edits(graph: LinkGraph, document: Document, link: Link) -> list[TextEdit]:
    """Make the old target of an unlabeled wikilink its label, to preserve the rendered text."""
    if link.syntax is not LinkSyntax.WIKILINK or b"|" in document.data[link.start : link.end]:
        return []
    line_prefix = document.data[document.data.rfind(b"\n", 0, link.start) + 1 : link.start]
    pipe = "\\|" if line_prefix.lstrip().startswith(b"|") else "|"
    if graph.page_cache.dialect.flavor is Flavor.GITHUB_WIKI:
        offset = document.data.index(b"[[", link.start) + 2
        return [TextEdit(offset, offset, link.destination + pipe)]
    return [TextEdit(link.end - 2, link.end - 2, pipe + link.destination)]


def _filter_links_by_key(
    graph: LinkGraph, keys: set[str], path: str, document: Document
) -> list[Link]:
    """Return the links whose name key is in `keys`, or is empty, as it is for `../`."""
    links = document.get_chunk_links(graph.find_chunks_with_keys(keys, path, document))
    return [link for link in links if not (key := get_name_key(link.target)) or key in keys]


def _can_contain_links(graph: LinkGraph, path: str) -> bool:
    return graph.workspace.is_document(path) or path.endswith(CANVAS_SUFFIX)


def _find_read_only_links(
    graph: LinkGraph, moves: Moves, words: set[bytes]
) -> Iterator[UnrewrittenReference]:
    """Find the links that `moves` breaks in Markdown that is not a page and contains a word."""
    dialect = graph.page_cache.dialect
    new_resolver = LinkResolver(MovedPathIndex(graph.resolver.path_index, moves), dialect)
    for path in graph.list_unparsed_files():
        if not is_markdown(path) or graph.workspace.is_document(path):
            continue
        data = _read_or_empty(graph, path)
        lowercase_data = data.lower()
        if len(words) <= _MAX_PREFILTER_WORDS and not any(word in lowercase_data for word in words):
            continue
        document = Document(data, dialect)
        for line_number, link in document.enumerate_link_lines(document.links):
            new_path = moves.get(graph.resolver.resolve_link(path, link).path or "")
            if new_path and new_resolver.resolve_link(path, link)[:2] != (new_path, None):
                yield UnrewrittenReference(path, line_number, SkipReason.READ_ONLY)


def _find_plain_text_references(
    path: str, data: bytes, moves: Moves
) -> Iterator[UnrewrittenReference]:
    for match in re.finditer(_PLAIN_TEXT_REFERENCE, data):
        if _is_old_name(moves, path, match[match.lastindex or 0].decode(errors="replace")):
            line_number = data.count(b"\n", 0, match.start()) + 1
            yield UnrewrittenReference(path, line_number, SkipReason.PLAIN_TEXT)


def _find_front_matter_references(
    graph: LinkGraph, path: str, document: Document, moves: Moves
) -> Iterator[UnrewrittenReference]:
    """A value such as `cover: img/a.png` may be a link or plain data, so it is only reported."""
    if b"." not in document.data[: document.body_start]:
        return
    for value in list_front_matter_file_names(document):
        if not _is_old_name(moves, path, value):
            continue
        citations = find_citation_links(document, graph.workspace.sources_directory)
        links = [link for link in citations if graph.resolver.resolve_link(path, link).path]
        links += document.links
        for match in re.finditer(re.escape(value.encode()), document.data[: document.body_start]):
            if not any(link.start <= match.start() < link.end for link in links):
                line_number = document.get_line_number(match.start())
                yield UnrewrittenReference(path, line_number, SkipReason.PLAIN_TEXT)
                break


def _is_old_name(moves: Moves, path: str, name: str) -> bool:
    """Return whether `name`, in the file `path`, matches a file before its move and not after."""
    if resolve_relative_path(path, name) in moves and path not in moves:
        return True
    suffixes = (f"/{name}", f"/{name}.md")
    new_paths = (new for old, new in moves.items() if f"/{old}".endswith(suffixes))
    return any(not f"/{new_path}".endswith(suffixes) for new_path in new_paths)


def _read_or_empty(graph: LinkGraph, path: str) -> bytes:
    try:
        return graph.workspace.read_page(path)
    except CommandError, OSError:
        return b""


def _get_longest_word(path: str) -> bytes:
    """Return a substring of the file name that every link to it contains, in any encoding."""
    stem = posixpath.splitext(posixpath.basename(path))[0].lower()
    words: list[bytes] = re.findall(rb"[a-z0-9]*", stem.encode())
    return max(words, key=len)
