"""Merges wiki trees, combining the entries of indexes and logs, and classifies the conflicts."""

import os
import posixpath
import re
from collections import Counter
from collections.abc import Mapping
from itertools import takewhile

from wikitool.core.errors import CommandError
from wikitool.core.paths import (
    INDEX_AND_LOG_ROLES,
    INDEX_START_MARKER,
    PathRole,
    get_path_role,
    is_markdown,
)
from wikitool.core.text import detect_newline, escape_unprintable
from wikitool.git.merge import (
    OURS_MARKER,
    Conflict,
    MergeInputs,
    MergeResult,
    format_conflict,
    merge_commits,
    merge_file_diff3,
    read_conflict_versions,
)
from wikitool.git.objects import create_temporary_commit, is_binary
from wikitool.git.repository import Repository
from wikitool.markdown.frontmatter import find_body_start
from wikitool.markdown.frontmatter_merge import merge_front_matter_versions
from wikitool.pages.index_document import merge_generated_blocks
from wikitool.publish.log_merge import merge_log
from wikitool.storage.workspace import Workspace

_LOG_FILE_NAME = "log.md"
_MARKER_LENGTH = 41  # longer than any conflict marker that a page quotes
_CONFLICT_HUNK = re.compile(
    rb"(?ms)^<{41} [^\n]*\n(.*?)^\|{41} [^\n]*\n(.*?)^={41}\r?\n(.*?)^>{41} [^\n]*\n"
)
_ENTRY_LINE = re.compile(rb"\s*(?:[-*+] |\d+\. |[|#{]|\[\[|<!--|$)")

type Conflicts = Mapping[str, Conflict]  # keys are relative to the work-tree root


def merge_wiki_commits(workspace: Workspace, ours: str, theirs: str) -> MergeResult:
    """Merge like git, except that an index or a log merges by entry, and front matter by key."""
    repo = workspace.repo

    def merge_file(repo_path: str, versions: MergeInputs) -> bytes | None:
        role = _get_list_role(workspace, workspace.wiki_paths.to_wiki_path(repo_path), versions)
        if role is None:
            return _merge_page(repo, versions) if is_markdown(repo_path) else None
        versions = MergeInputs(*map(_ensure_final_newline, versions))
        if role is PathRole.INDEX:
            return merge_generated_blocks(_merge_lines(repo, role, versions))
        return merge_log(versions, lambda block: _merge_lines(repo, role, block))

    return merge_commits(repo, ours, theirs, merge_file, always_resolve=_LOG_FILE_NAME)


def cherry_pick_tree(workspace: Workspace, old: str, new: str, onto: str) -> MergeResult:
    """Apply the diff from `old` to `new` to `onto`. The three need no common history."""
    repo = workspace.repo
    if old == onto:
        return MergeResult(repo.get_tree(new), {})
    base = create_temporary_commit(repo, old)
    ours = create_temporary_commit(repo, onto, base)
    return merge_wiki_commits(workspace, ours, create_temporary_commit(repo, new, base))


def require_resolvable_conflicts(repo: Repository, conflicts: Conflicts) -> None:
    """Refuse a conflict outside the wiki, or one that would nest conflict markers."""
    for path, conflict in conflicts.items():
        if not path.startswith(repo.wiki_paths.prefix):
            raise CommandError(
                f"both sides changed {escape_unprintable(path)}, which is outside the wiki; "
                "nothing was synced",
                "Merge it with `git pull`, or ask your user to; then sync again.",
            )
        versions = read_conflict_versions(repo, conflict)
        if versions.ours.count(OURS_MARKER) > versions.base.count(OURS_MARKER):
            raise CommandError(
                f"{escape_unprintable(repo.wiki_paths.to_wiki_path(path))} conflicts again, "
                "and still has the markers of the last sync",
                "Resolve it, removing the conflict markers, then sync again.",
            )


def find_name_collisions(workspace: Workspace, conflicts: Conflicts) -> list[str]:
    """Return the sources and binary attachments that both sides added under the same name."""
    paths = []
    for repo_path, conflict in conflicts.items():
        path = workspace.wiki_paths.to_wiki_path(repo_path)
        is_added_by_both = conflict.ours and conflict.theirs and not conflict.base
        if not is_added_by_both or os.path.islink(workspace.root / path):
            continue
        role = workspace.get_role(path)
        is_sidecar = is_markdown(path) and (workspace.root / path[:-3]).is_file()
        if (role is PathRole.SOURCE and not is_sidecar) or (
            role is PathRole.ATTACHMENT and _is_binary_conflict(workspace.repo, conflict)
        ):
            paths.append(path)
    return paths


def plan_binary_copies(repo: Repository, conflicts: Conflicts) -> dict[str, str | None]:
    """Map a new path to their blob for each binary conflict, which cannot have markers."""
    return {
        _get_their_copy_path(path): conflict.theirs
        for path, conflict in conflicts.items()
        if _is_binary_conflict(repo, conflict)
    }


def describe_conflicts(repo: Repository, conflicts: Conflicts) -> dict[str, str]:
    """Map each path, relative to the wiki root, to a description of its state on disk."""
    descriptions = {}
    for repo_path, conflict in conflicts.items():
        path = repo.wiki_paths.to_wiki_path(repo_path)
        descriptions[path] = _describe_conflict(repo, path, conflict)
    return descriptions


def _describe_conflict(repo: Repository, path: str, conflict: Conflict) -> str:
    if _is_binary_conflict(repo, conflict):
        return f"theirs is {_get_their_copy_path(path)}"
    if conflict.ours and conflict.theirs:
        return "it has both versions, between markers"
    if conflict.base and (conflict.ours or conflict.theirs):
        return "one side deleted it; it is kept"
    if conflict.base:
        return "renamed to two paths; delete one"
    return "your name for it" if conflict.ours else "their name for it"


def _is_binary_conflict(repo: Repository, conflict: Conflict) -> bool:
    if not (conflict.ours and conflict.theirs):
        return False
    versions = read_conflict_versions(repo, conflict)
    return is_binary(versions.ours) or is_binary(versions.theirs)


def _get_their_copy_path(path: str) -> str:
    stem, extension = posixpath.splitext(path)
    return f"{stem}-theirs{extension}"


def _get_list_role(workspace: Workspace, path: str, versions: MergeInputs) -> PathRole | None:
    """Return INDEX or LOG if both versions are text with that role, else None."""
    ours = get_path_role(path, workspace.directories, text=versions.ours)
    theirs = get_path_role(path, workspace.directories, text=versions.theirs)
    is_text = b"\0" not in versions.ours + versions.theirs
    return ours if is_text and ours is theirs and ours in INDEX_AND_LOG_ROLES else None


def _merge_page(repo: Repository, versions: MergeInputs) -> bytes | None:
    """Merge the front matter by key and the body by line. None selects git's own result."""
    offsets = list(map(find_body_start, versions))
    front_matters = {text[:offset] for text, offset in zip(versions, offsets, strict=True)}
    if len(front_matters) == 1 or any(map(is_binary, versions)):
        return None
    front_matter = merge_front_matter_versions(*versions)
    if front_matter is None:
        return None
    bodies = MergeInputs(*(text[offset:] for text, offset in zip(versions, offsets, strict=True)))
    return front_matter + _CONFLICT_HUNK.sub(
        lambda hunk: format_conflict(
            MergeInputs(hunk[2], hunk[1], hunk[3]), detect_newline(hunk[0])
        ),
        merge_file_diff3(repo, bodies, _MARKER_LENGTH),
    )


def _merge_lines(repo: Repository, role: PathRole, versions: MergeInputs) -> bytes:
    if not versions.base:  # both sides created the file
        versions = versions._replace(base=_get_common_prefix(versions.ours, versions.theirs))
    text = versions.ours  # an interrupted sync may have merged their lines already
    if not _has_their_additions(role, versions):
        text = _CONFLICT_HUNK.sub(
            lambda hunk: _resolve_hunk(role, MergeInputs(hunk[2], hunk[1], hunk[3])),
            merge_file_diff3(repo, versions, _MARKER_LENGTH),
        )
    removed = _find_lines_removed_by_one_side(versions)
    lines = text.splitlines(keepends=True)
    return b"".join(line for line in lines if line.rstrip(b"\r\n") not in removed)


def _has_their_additions(role: PathRole, versions: MergeInputs) -> bool:
    """An index lists a line once, whereas in a log each repetition counts."""
    base, ours, theirs = (Counter(filter(None, side.splitlines())) for side in versions)
    if role is PathRole.INDEX:
        return theirs.keys() <= ours.keys()
    return theirs - base <= ours - base


def _resolve_hunk(role: PathRole, hunk: MergeInputs) -> bytes:
    """Concatenate both sides if they changed only entries; keep a conflict in prose as one."""
    base, ours, theirs = (side.splitlines() for side in hunk)
    changed_lines = list(set(base) - set(ours) - set(theirs))
    for side in (ours, theirs):
        added = [line for line in side if line.strip() and line not in base]
        changed_lines += added if role is PathRole.INDEX else added[:1]  # a log entry has a body
    if all(_ENTRY_LINE.match(line) for line in changed_lines):
        return hunk.theirs + hunk.ours
    return format_conflict(hunk, detect_newline(hunk.ours + hunk.theirs))


def _find_lines_removed_by_one_side(versions: MergeInputs) -> set[bytes]:
    """Concatenating both sides of a hunk would restore these lines."""
    base, ours, theirs = (Counter(side.splitlines()) for side in versions)
    return {
        line
        for line, count in base.items()
        if line.strip() and {ours[line], theirs[line]} == {0, count}
    }


def _ensure_final_newline(text: bytes) -> bytes:
    return text if text.endswith(b"\n") or not text else text + b"\n"


def _get_common_prefix(ours: bytes, theirs: bytes) -> bytes:
    """Stop before a generated index block, so that each side's block keeps both its markers."""
    ours = ours.partition(INDEX_START_MARKER)[0]
    pairs = zip(ours.splitlines(keepends=True), theirs.splitlines(keepends=True), strict=False)
    return b"".join(line for line, _ in takewhile(lambda pair: pair[0] == pair[1], pairs))
