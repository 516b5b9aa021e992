"""The terminal dialog in which a user reads a review, excludes files, and approves or rejects."""

import re
import sys
from dataclasses import replace
from typing import NamedTuple

from wikitool.changeset.builder import build_changeset
from wikitool.changeset.model import BrokenLink, ChangedFile, ChangeKind, Changeset
from wikitool.core.config import Settings
from wikitool.core.secrets import redact_secrets
from wikitool.core.terminal import show_in_pager, supports_color
from wikitool.core.text import format_count, format_truncated_list
from wikitool.git.objects import ChangeStatus, DiffEntry, format_patch
from wikitool.git.repository import Repository
from wikitool.markdown.patterns import LINK_DESTINATION
from wikitool.publish.builder import build_subset_candidate, filter_diff_entries
from wikitool.publish.candidate import PublishCandidate
from wikitool.review.render import Style, StyledLine, StyledText, build_line, render_text
from wikitool.review.report import DEFAULT_DETAIL, render_file_row, render_mechanical_changes
from wikitool.review.word_diff import RenameIndex, diff_lines
from wikitool.storage.lock import suspend_lock
from wikitool.storage.workspace import Workspace

_APPROVAL_PROMPT = "Approve? (d shows the full diff, p picks files, r rejects) [y/N] "
_EXCLUSION_PROMPT = "Exclude which files? Enter numbers (1 4-6), a path, or nothing to keep all: "
_REJECTION_PROMPT = "Reason, which is sent to the agent (or nothing to go back): "
_ROW_RANGE_PATTERN = re.compile(r"(\d{1,9})(?:-(\d{1,9}))?")
_DIFF_STYLES = {"-": Style.DIFF_REMOVED, "+": Style.DIFF_ADDED, "@": Style.PATH, "d": Style.HEADING}


class Approved(NamedTuple):
    candidate: PublishCandidate  # the last one shown, which is a subset if files were excluded
    method: str  # how the user approved, for the audit record


class Declined(NamedTuple):
    rejection_reason: str | None  # None leaves the review pending


def prompt_for_approval(workspace: Workspace, original: PublishCandidate) -> Approved | Declined:
    """Show `original` and read the user's decision. The lock is released while the user reads."""
    candidate = original
    _page_lines(workspace, candidate.render_lines(DEFAULT_DETAIL))
    while True:
        match _read_response(workspace, _APPROVAL_PROMPT).lower():
            case "y" | "yes":
                return Approved(candidate, "terminal")
            case "d":
                _page_lines(workspace, _render_patch(candidate))
            case "p":
                candidate = _prompt_for_exclusions(workspace, original)
                _page_lines(workspace, candidate.render_lines(DEFAULT_DETAIL))
                _warn_of_broken_links(candidate)
            case "r":
                if reason := _read_response(workspace, _REJECTION_PROMPT):
                    return Declined(reason)
            case _:
                return Declined(None)


def _page_lines(workspace: Workspace, lines: list[StyledLine]) -> None:
    with suspend_lock(workspace.wiki_paths):
        show_in_pager(render_text(lines, colored=supports_color(sys.stderr)), sys.stderr)


def _print_warning(message: str) -> None:
    """Bypass the pager, so that `message` is still visible at the next prompt."""
    lines = [build_line(0, message, Style.FLAG)]
    print(render_text(lines, colored=supports_color(sys.stderr)), end="", file=sys.stderr)


def _read_response(workspace: Workspace, prompt: str) -> str:
    with suspend_lock(workspace.wiki_paths):
        print(prompt, end="", file=sys.stderr, flush=True)
        return sys.stdin.buffer.readline().decode(errors="replace").strip()


def _render_patch(candidate: PublishCandidate) -> list[StyledLine]:
    changeset = candidate.changeset
    patch = format_patch(candidate.remote.repo, changeset.base, changeset.tree)
    for version in changeset.intermediate_versions:
        patch += f"\nonly in unpushed commits: {version.path} (git show {version.blob[:12]})"
    return [
        build_line(0, line.expandtabs(), _DIFF_STYLES.get(line[:1], Style.PLAIN))
        for line in redact_secrets(patch).split("\n")
    ]


def _prompt_for_exclusions(workspace: Workspace, original: PublishCandidate) -> PublishCandidate:
    """Return the subset of `original` that the user keeps."""
    changeset = original.changeset
    entries = [
        entry
        for entry in original.review.entries
        if entry.change.status is not ChangeStatus.IN_HISTORY
    ]
    rows = [
        StyledLine(0, [StyledText(f"{number:>4}  "), *render_file_row(entry).spans])
        for number, entry in enumerate(entries, 1)
    ]
    _page_lines(workspace, rows + render_mechanical_changes(changeset, entries, DEFAULT_DETAIL))
    while response := _read_response(workspace, _EXCLUSION_PROMPT):
        paths = _parse_selection(response, [entry.change.path for entry in entries], changeset)
        if not paths:
            _print_warning("That is not a file of this change.")
            continue
        subset = _exclude_files(original, workspace.settings, paths)
        if subset.changeset.files:
            return subset
        _print_warning("That would leave nothing to publish.")
    return original


def _parse_selection(response: str, row_paths: list[str], changeset: Changeset) -> set[str]:
    """Return the selected paths, or an empty set if any word of `response` matches no file."""
    if paths := _select_by_name(response, changeset):
        return paths  # a name that contains spaces or commas
    selections = [
        _select_by_row(word, row_paths) or _select_by_name(word, changeset)
        for word in response.replace(",", " ").split()
    ]
    return set().union(*selections) if all(selections) else set()


def _select_by_row(word: str, row_paths: list[str]) -> set[str]:
    match = _ROW_RANGE_PATTERN.fullmatch(word)
    if match is None:
        return set()
    first, last = int(match[1]), int(match[2] or match[1])
    return set(row_paths[first - 1 : last]) if 1 <= first <= last <= len(row_paths) else set()


def _select_by_name(name: str, changeset: Changeset) -> set[str]:
    """A bare number always means a row, even if a page has that name."""
    if _ROW_RANGE_PATTERN.fullmatch(name):
        return set()
    prefixes = ("", changeset.prefix, changeset.prefix + changeset.settings.pages)
    paths = tuple(
        prefix + name.rstrip("/") + suffix for prefix in prefixes for suffix in ("", ".md")
    )
    return {change.path for change in filter_diff_entries([*changeset.files], paths)}


def _exclude_files(
    original: PublishCandidate, local_settings: Settings, paths: set[str]
) -> PublishCandidate:
    """An excluded page loses only its edits: its links still follow the published renames."""
    changes = original.changeset.files
    omitted = {
        change.path
        for change in changes
        if change.path in paths and change.kind is not ChangeKind.TEXT
    }
    included = [change for change in changes if change.path not in omitted]
    reverted = paths - omitted
    if any(change.is_moved and change.path in omitted for change in changes):
        reverted |= {change.path for change in included if change.kind is ChangeKind.LINKS}
    renames = RenameIndex(included)
    unmodified: list[DiffEntry] = [change for change in included if change.path not in reverted]
    link_only = [
        _keep_link_rewrites(original.remote.repo, change, renames)
        for change in included
        if change.path in reverted
    ]
    subset = build_subset_candidate(original, local_settings, unmodified + link_only)
    # Only the classifier can confirm that a rewritten link still resolves to the same page.
    edited = {change.path for change in subset.changeset.files if change.kind is ChangeKind.TEXT}
    if unconfirmed := edited & reverted:
        confirmed = [entry for entry in link_only if entry.path not in unconfirmed]
        subset = build_subset_candidate(original, local_settings, unmodified + confirmed)
    return replace(subset, picked_from=original)


def _keep_link_rewrites(repo: Repository, change: ChangedFile, renames: RenameIndex) -> DiffEntry:
    """Return the old content at the new path, with only the links rewritten for a rename."""
    old, new = (side.decode(errors="surrogateescape") for side in (change.old, change.new))
    pattern = re.compile(LINK_DESTINATION)
    rewrites = {}
    for pair in diff_lines(old, new):
        old_targets, new_targets = pattern.findall(pair.old), pattern.findall(pair.new)
        if len(old_targets) == len(new_targets):
            for old_target, new_target in zip(old_targets, new_targets, strict=True):
                if change.is_moved or renames.is_renamed_target(old_target, new_target):
                    rewrites[old_target] = new_target
    text = pattern.sub(lambda match: rewrites.get(match[0], match[0]), old)
    blob = change.old_blob
    if text != old:
        blob = repo.write_blob(text.encode(errors="surrogateescape"))
    return replace(change, mode=change.old_mode, blob=blob)


def _warn_of_broken_links(candidate: PublishCandidate) -> None:
    if links := _find_links_broken_by_exclusion(candidate):
        locations = format_truncated_list(
            [f"{link.page}:{link.line} (to {link.previous_target})" for link in links]
        )
        _print_warning(f"This pick would break {format_count(len(links), 'link')}: {locations}")


def _find_links_broken_by_exclusion(candidate: PublishCandidate) -> list[BrokenLink]:
    """Return the links that resolve in `candidate.picked_from` but not in `candidate`."""
    if candidate.picked_from is None:
        return []
    original, subset = candidate.picked_from.changeset, candidate.changeset
    exclusion = build_changeset(
        candidate.remote.repo, original.tree, subset.tree, subset.prefix, subset.settings
    )
    return sorted({*exclusion.broken_links, *subset.broken_links} - {*original.broken_links})
