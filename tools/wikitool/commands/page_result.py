"""Saves the change of `write`, `edit` or `merge`, and reports the problems that it introduced."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from difflib import get_close_matches
from functools import partial
from typing import NamedTuple

from wikitool.commands.base import CommandResult
from wikitool.commands.context import CommandContext
from wikitool.core.lines import count_lines
from wikitool.core.page_rules import PageRule, get_page_rule
from wikitool.core.paths import PathRole
from wikitool.core.text import format_count, format_truncated_list
from wikitool.gates.damage import check_file_damage
from wikitool.gates.policy import describe_denied_finding, find_page_violations
from wikitool.links.findings import (
    Finding,
    FindingKind,
    find_page_errors,
    find_windows_names,
    list_cited_names,
)
from wikitool.links.graph import LinkGraph, ResolvedLink
from wikitool.links.lint import find_unlinked_pages
from wikitool.links.lookup import find_similar_paths
from wikitool.markdown.chunks import Chunk, find_changed_sections
from wikitool.markdown.document import Document
from wikitool.markdown.links import Link, Span, detect_worktree_dialect
from wikitool.markdown.references import find_lost_definitions
from wikitool.storage.files import FileChanges
from wikitool.storage.snapshots import RetentionPolicy
from wikitool.storage.state_keys import CITED_SOURCES

_DAMAGE = "damage"
_OPEN_FENCE = "open-fence"
_LOST_DEFINITION = "lost-definition"
_MAX_SUGGESTIONS = 5  # each one searches all file names
_MAX_LISTED_DIAGNOSTICS = 10
_MAX_DETAIL_LENGTH = 300
_LINK_MESSAGES = {
    FindingKind.MISSING_PAGE: "leads to no page",
    FindingKind.MISSING_FILE: "leads to no file",
    FindingKind.MISSING_HEADING: "leads to no heading",
    FindingKind.AMBIGUOUS: "matches several pages",
    FindingKind.ALIAS: "resolves only by a title or an alias",
    FindingKind.CASE: "is in the wrong letter case",
}


class PageSize(NamedTuple):
    """The size of a page before or after a write."""

    line_count: int
    byte_count: int


class Diagnostic(NamedTuple):
    """A problem that a write introduced. `kind` is a `FindingKind` or a constant of this module."""

    kind: str
    path: str
    line: int | None
    detail: str
    suggestion: str | None = None  # the probable target of a broken link


class WriteResult(NamedTuple):
    """The result of `save_page`. `before` is None for a new page."""

    path: str
    before: PageSize | None
    after: PageSize
    is_changed: bool
    diagnostics: list[Diagnostic]
    snapshot_id: str | None


class _LinkChange(NamedTuple):
    """A page whose links, anchors or citations have changed."""

    path: str
    old: Document
    new: Document
    added_links: set[Link]
    has_lost_anchors: bool


def save_page(
    context: CommandContext,
    path: str,
    changes: FileChanges,
    *,
    merged_content: bytes = b"",
    retention: RetentionPolicy = RetentionPolicy.IF_UNCOMMITTED,
) -> WriteResult:
    """Save `changes`, and diagnose the page at `path`.

    Links that come from `merged_content`, the text of another page, do not count as new.
    """
    change = changes[path]
    assert change.new is not None
    diagnostics, snapshot_id = save_pages(
        context, [path], changes, merged_content=merged_content, retention=retention
    )
    return WriteResult(
        path=path,
        before=None if change.old is None else _measure_page(change.old),
        after=_measure_page(change.new),
        is_changed=change.old != change.new,
        diagnostics=diagnostics,
        snapshot_id=snapshot_id,
    )


def save_pages(
    context: CommandContext,
    paths: Sequence[str],
    changes: FileChanges,
    *,
    merged_content: bytes = b"",
    retention: RetentionPolicy,
) -> tuple[list[Diagnostic], str | None]:
    """Save `changes`. Return the diagnostics of the pages at `paths`, and the snapshot's id."""
    workspace = context.workspace
    dialect = detect_worktree_dialect(workspace.wiki_paths, workspace.directories)
    deletions = {path: change for path, change in changes.items() if change.new is None}
    damage = {
        path: _check_damage(context, path, deletions | {path: changes[path]}) for path in paths
    }
    if any(damage.values()):
        retention = RetentionPolicy.CHANGED_FILES  # so that the output can name a snapshot
    if CITED_SOURCES.get(context.store) is None:
        # The first scan of citations earns no milestone, so it must precede the change.
        context.citations.credit_new_citations()
    snapshot = context.writer.save_changes(changes, retention=retention)
    merged_links = Document(merged_content, dialect).links
    diagnostics: list[Diagnostic] = []
    link_changes: list[_LinkChange] = []
    for path in filter(workspace.is_document, paths):
        old, new = (Document(data or b"", dialect) for data in changes[path][:2])
        diagnostics += [*_check_syntax(path, old, new), *damage[path]]
        link_changes += _compare_links(path, old, new, merged_links, workspace.sources_directory)
    if link_changes:  # otherwise the link graph is not loaded
        diagnostics += context.citations.run_with_link_graph(
            lambda graph: _check_links(graph, link_changes)
        )
    if context.settings.rules:
        diagnostics = _apply_rules(context, {path: changes[path] for path in paths}, diagnostics)
    # This is faster after the link check.
    context.writer.warn_if_unpublishable({path: changes[path] for path in paths})
    return diagnostics, snapshot.id if snapshot else None


def render_write_result(
    summary: str, result: WriteResult, data: Mapping[str, object], details: Sequence[str] = ()
) -> CommandResult:
    """Render `result` with a command's own `summary` line, JSON `data` and `details` lines."""
    fields = {
        "path": result.path,
        "before": _serialize_size(result.before) if result.before else None,
        "after": _serialize_size(result.after),
        "snapshot": result.snapshot_id,
    }
    lines = [f"{summary} ({_format_sizes(result)})", *details]
    snapshot_id = result.snapshot_id if result.before else None
    return render_with_diagnostics(lines, {**fields, **data}, result.diagnostics, snapshot_id)


def render_with_diagnostics(
    lines: Sequence[str],
    data: Mapping[str, object],
    diagnostics: Sequence[Diagnostic],
    snapshot_id: str | None,
) -> CommandResult:
    lines = [*lines, *map(_format_diagnostic, diagnostics[:_MAX_LISTED_DIAGNOSTICS])]
    if (omitted_count := len(diagnostics) - _MAX_LISTED_DIAGNOSTICS) > 0:
        lines.append(f"warning: `wikitool lint --changed` lists {omitted_count:,} more")
    if any(diagnostic.kind == _DAMAGE for diagnostic in diagnostics):
        next_step = "Fix the damage, or publishing will need a user's review."
        if snapshot_id:
            next_step += f" `wikitool restore {snapshot_id}` reverts this change."
        lines.append(f"next: {next_step}")
    elif any(diagnostic.kind == FindingKind.POLICY for diagnostic in diagnostics):
        lines.append("next: Fix each policy violation, or publishing will need a user's review.")
    data = {**data, "faults": list(map(_serialize_diagnostic, diagnostics))}
    return CommandResult.from_lines(lines, data)


def _measure_page(data: bytes) -> PageSize:
    return PageSize(count_lines(data), len(data))


def _check_damage(context: CommandContext, path: str, changes: FileChanges) -> list[Diagnostic]:
    """Deleted pages are checked along with `path`, since their text has moved there."""
    versions = {name: (change.old, change.new) for name, change in changes.items()}
    diagnostics = []
    for reason in check_file_damage(versions, context.settings):
        detail = f"{reason.text.removeprefix('damage: ')}. {reason.remediation}"
        diagnostics.append(Diagnostic(_DAMAGE, path, None, detail))
    return diagnostics


def _apply_rules(
    context: CommandContext, changes: FileChanges, diagnostics: list[Diagnostic]
) -> list[Diagnostic]:
    """Return the violations of `[[rules]]`, followed by the other `diagnostics`."""
    workspace, get_rule = context.workspace, partial(get_page_rule, context.settings.rules)
    pages = [path for path in changes if workspace.get_role(path) is PathRole.PAGE]
    violations = []
    for path in pages:
        rule, (old, new) = get_rule(path), changes[path][:2]
        old_rule = PageRule() if old is None else rule
        violations += find_page_violations(path, new or b"", rule, old or b"", old_rule)
    new_pages = [path for path in pages if changes[path].old is None and get_rule(path).deny_lint]
    if new_pages:
        unlinked = context.citations.run_with_link_graph(
            lambda graph: find_unlinked_pages(graph, new_pages, may_have_private=True)
        )
        findings = [Finding(kind, path, 1) for kind, paths in unlinked.items() for path in paths]
        violations += [
            describe_denied_finding(finding)
            for finding in [*findings, *find_windows_names(new_pages)]
            if finding.kind in get_rule(finding.path).deny_lint
        ]
    results = [
        Diagnostic(FindingKind.POLICY, path, line_number, f"policy: {description}")
        for path, line_number, description in violations
    ]
    results += [
        diagnostic._replace(kind=FindingKind.POLICY, detail=f"policy: {diagnostic.detail}")
        if diagnostic.kind in get_rule(diagnostic.path).deny_lint
        else diagnostic
        for diagnostic in diagnostics
    ]
    return sorted(results, key=lambda diagnostic: diagnostic.kind != FindingKind.POLICY)


def _check_syntax(path: str, old: Document, new: Document) -> Iterator[Diagnostic]:
    errors = find_page_errors(path, new)
    old_errors = {(error.kind, error.detail) for error in errors and find_page_errors(path, old)}
    for error in errors:
        if (error.kind, error.detail) not in old_errors:
            yield Diagnostic(error.kind, path, error.line_number, f"{error.kind}: {error.detail}")
    if _has_same_body(old, new):
        return
    fence_line = new.find_unclosed_fence()
    if fence_line and not old.find_unclosed_fence():
        detail = "this code block is never closed, so the rest of the page is code"
        yield Diagnostic(_OPEN_FENCE, path, fence_line, detail)
    for label, line_number in find_lost_definitions(old, new):
        yield Diagnostic(_LOST_DEFINITION, path, line_number, f"[{label}] has lost its definition")


def _has_same_body(old: Document, new: Document) -> bool:
    return old.data[old.body_start :] == new.data[new.body_start :]


def _compare_links(
    path: str, old: Document, new: Document, merged_links: list[Link], sources_directory: str
) -> Iterator[_LinkChange]:
    """Yield the page if its links need a check. Only the parts that differ are parsed."""
    for old_chunks, new_chunks in _iter_changed_parts(old, new):
        old_links, new_links = old.get_chunk_links(old_chunks), new.get_chunk_links(new_chunks)
        added = Counter((link.syntax, link.destination) for link in new_links)
        added -= Counter((link.syntax, link.destination) for link in old_links + merged_links)
        added_links = {link for link in new_links if (link.syntax, link.destination) in added}
        lost_anchors = _collect_anchors(old, old_chunks) - _collect_anchors(new, new_chunks)
        old_citations, new_citations = (
            {name for chunk in chunks for name in list_cited_names(page, sources_directory, chunk)}
            for page, chunks in ((old, old_chunks), (new, new_chunks))
        )
        if not (added_links or lost_anchors or new_citations - old_citations):
            return
    yield _LinkChange(path, old, new, added_links, bool(lost_anchors))


def _iter_changed_parts(old: Document, new: Document) -> Iterator[tuple[list[Chunk], list[Chunk]]]:
    """Yield the parts of `old` and `new` that contain their difference, the smallest first."""
    if _has_same_body(old, new):
        old_header, new_header = (
            Chunk(page.data, Span(page.body_start, page.body_start)) for page in (old, new)
        )
        yield [old_header], [new_header]
        return
    can_narrow = len(old.chunks) == 1 and old.body_start == new.body_start
    if can_narrow and (sections := find_changed_sections(old.data, new.data, old.body_start)):
        yield [sections[0]], [sections[1]]
    yield _list_changed_chunks(old, new), _list_changed_chunks(new, old)


def _list_changed_chunks(document: Document, other: Document) -> list[Chunk]:
    """The first chunk is always included, since its key does not depend on its content."""
    other_keys = {chunk.key for chunk in other.chunks[1:]}
    return [chunk for chunk in document.chunks if chunk.key not in other_keys]


def _collect_anchors(document: Document, chunks: list[Chunk]) -> set[str]:
    return set(document.list_anchor_names(list(map(document.get_anchor_targets, chunks))))


def _check_links(graph: LinkGraph, link_changes: list[_LinkChange]) -> list[Diagnostic]:
    diagnostics: list[Diagnostic] = []
    for path, old, new, added_links, has_lost_anchors in link_changes:
        if added_links:
            suggestion_count = _MAX_SUGGESTIONS - len(diagnostics)
            diagnostics += _check_added_links(graph, path, new, added_links, suggestion_count)
        if has_lost_anchors:
            diagnostics += _check_inbound_links(graph, path, old, added_links)
    return diagnostics


def _check_added_links(
    graph: LinkGraph, path: str, document: Document, added_links: set[Link], suggestion_count: int
) -> Iterator[Diagnostic]:
    results = graph.resolve_selected_links(path, document, list(added_links))
    broken_links = [result for result in results if result.finding]
    for index, broken_link in enumerate(broken_links):
        line_number, link, resolution, finding = broken_link
        assert finding
        detail = f"the link to {link.destination} {_LINK_MESSAGES[finding]}"
        suggestion = None
        if finding is FindingKind.AMBIGUOUS:
            candidates = [resolution.path or "", *resolution.other_candidates]
            detail += f": {format_truncated_list(candidates)}"
        elif index < suggestion_count:
            suggestion = _suggest_destination(graph, path, broken_link)
        yield Diagnostic(finding, path, line_number, detail, suggestion)


def _suggest_destination(graph: LinkGraph, path: str, broken_link: ResolvedLink) -> str | None:
    _, link, resolution, finding = broken_link
    target = link.target
    if not resolution.path:
        paths = find_similar_paths(graph, target, only_pages=finding is FindingKind.MISSING_PAGE)
        return next(iter(get_close_matches(target, set(paths) - {path}, 1, cutoff=0)), None)
    if finding is not FindingKind.MISSING_HEADING:
        return resolution.path
    headings = graph.load_page(resolution.path).document.headings
    matches = get_close_matches(link.fragment, [heading.text for heading in headings], 1)
    return f"{resolution.path}#{matches[0]}" if matches else None


def _check_inbound_links(
    graph: LinkGraph, path: str, old: Document, added_links: set[Link]
) -> Iterator[Diagnostic]:
    """Yield the links to an anchor that `old` had and the page at `path` no longer has."""
    old_anchors = old.get_anchors()
    for linking_path in [path, *graph.list_linking_pages(path)]:
        if not graph.filter_with_findings([linking_path]):
            continue
        for line_number, link, _, finding in graph.resolve_links_to(path, linking_path):
            if finding is not FindingKind.MISSING_HEADING:
                continue
            is_reported = linking_path == path and link in added_links
            was_missing = old_anchors.find_missing([link.fragment], ignore_punctuation=True)
            if not (is_reported or was_missing):
                detail = f"the link to {link.destination} has lost its heading"
                yield Diagnostic(finding, linking_path, line_number, detail)


def _format_sizes(result: WriteResult) -> str:
    before, after = result.before, result.after
    lines, size = format_count(after.line_count, "line"), format_count(after.byte_count, "byte")
    if before and result.is_changed:
        return f"{before.line_count:,} -> {lines}, {before.byte_count:,} -> {size}"
    return f"{lines}, {size}"


def _format_diagnostic(diagnostic: Diagnostic) -> str:
    location = f"{diagnostic.path}:{diagnostic.line}" if diagnostic.line else f"{diagnostic.kind}:"
    text = f"warning: {location} {diagnostic.detail[:_MAX_DETAIL_LENGTH]}"
    return f"{text}; did you mean {diagnostic.suggestion}?" if diagnostic.suggestion else text


def _serialize_size(size: PageSize) -> dict[str, int]:
    return {"lines": size.line_count, "bytes": size.byte_count}


def _serialize_diagnostic(diagnostic: Diagnostic) -> dict[str, object]:
    return {
        "kind": diagnostic.kind,
        "path": diagnostic.path,
        "line": diagnostic.line,
        "detail": diagnostic.detail,
        "nearest": diagnostic.suggestion,
    }
