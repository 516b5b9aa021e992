"""Rename detection for the pairs of deleted and added files that git's similarity test misses."""

import re
from collections import defaultdict
from collections.abc import Callable, Collection, Iterator
from dataclasses import replace
from urllib.parse import unquote

from wikitool.changeset.losses import measure_losses
from wikitool.changeset.model import ChangedFile, ChangeKind
from wikitool.git.objects import ChangeStatus
from wikitool.links.equivalence import strip_link_targets
from wikitool.links.resolver import get_name_key
from wikitool.markdown.document import Document
from wikitool.markdown.frontmatter import get_page_title, parse_front_matter
from wikitool.markdown.patterns import LINK_TARGET

_GENERIC_NAMES = ("index", "readme", "log")  # can occur in any directory


def detect_link_only_renames(files: list[ChangedFile]) -> list[ChangedFile]:
    """Return `files`, with each deleted and added page that differ only in links paired."""
    if not any(change.is_page and not change.existed for change in files):
        return files
    deleted = defaultdict(list)
    for change in files:
        if change.was_page and not change.exists:
            deleted[change.old.count(b"\n")].append(
                (strip_link_targets(Document(change.old)), change)
            )
    changes_by_path = {change.path: change for change in files}
    for new in files:
        candidates = deleted[new.new.count(b"\n")] if new.is_page and not new.existed else []
        new_text = strip_link_targets(Document(new.new)) if candidates else b""
        for candidate in candidates:
            old_text, old = candidate
            if old_text == new_text:
                candidates.remove(candidate)
                del changes_by_path[old.path]
                changes_by_path[new.path] = _build_rename(old, new)
                break
    return list(changes_by_path.values())


def pair_successors(files: list[ChangedFile], scratch_pages: Collection[str]) -> list[ChangedFile]:
    """Return a measured rename for each deleted page or source in `files` that has a successor.

    A successor is a new file that took over the deleted file's links, title or file name.
    """
    deleted = [
        change for change in files if not change.exists and (change.was_page or change.was_source)
    ]
    added = [
        change for change in files if not change.existed and (change.is_page or change.is_source)
    ]
    if not (deleted and added):
        return []
    unpaired = {change.path: change for change in files}
    renames = []
    for old, new in _find_candidates(files, deleted, added):
        if old.was_page == new.is_page and old.path in unpaired and new.path in unpaired:
            del unpaired[old.path], unpaired[new.path]
            renames.append(replace(_build_rename(old, new), kind=ChangeKind.TEXT))
    if renames:
        # `measure_losses` mutates its arguments, so it gets copies of the other files.
        measure_losses([*renames, *map(replace, unpaired.values())], scratch_pages)
    return renames


def _build_rename(old: ChangedFile, new: ChangedFile) -> ChangedFile:
    return replace(
        new,
        status=ChangeStatus.RENAMED,
        old_path=old.old_path,
        old_mode=old.old_mode,
        old_blob=old.old_blob,
        old_role=old.old_role,
        old_size=old.old_size,
        old=old.old,
    )


def _find_candidates(
    files: list[ChangedFile], deleted: list[ChangedFile], added: list[ChangedFile]
) -> Iterator[tuple[ChangedFile, ChangedFile]]:
    """Yield (deleted, added) pairs, strongest evidence first."""
    old_by_name = _build_index(_get_link_key, deleted)
    new_by_name = _build_index(_get_link_key, added)
    for change in files:
        if change.was_page and change.is_page:
            for old_name, new_name in _find_retargeted_links(change):
                if old_name in old_by_name and new_name in new_by_name:
                    yield old_by_name[old_name], new_by_name[new_name]
    for get_key in (_get_title, _get_file_name):
        old_by_key, new_by_key = _build_index(get_key, deleted), _build_index(get_key, added)
        for key, old in old_by_key.items():
            if key in new_by_key and key.removesuffix(".md") not in _GENERIC_NAMES:
                yield old, new_by_key[key]


def _build_index(
    get_key: Callable[[ChangedFile], str], changes: list[ChangedFile]
) -> dict[str, ChangedFile]:
    """Omit a key that a page shares with another page. A page wins over a source."""
    groups = defaultdict(list)
    for change in changes:
        groups[get_key(change)].append(change)
    index = {}
    for key, group in groups.items():
        candidates = [change for change in group if change.was_page or change.is_page] or group
        if len(candidates) == 1:
            index[key] = candidates[0]
    return index


def _get_file_name(change: ChangedFile) -> str:
    return change.path.rpartition("/")[2].casefold()


def _get_link_key(change: ChangedFile) -> str:
    return get_name_key(change.path)


def _get_title(change: ChangedFile) -> str:
    data = change.old or change.new
    return get_page_title(parse_front_matter(data), data, change.path).casefold()


def _find_retargeted_links(change: ChangedFile) -> Iterator[tuple[str, str]]:
    """Yield the old and new name key of each link whose line is otherwise unchanged."""
    old_lines, new_lines = (
        dict.fromkeys(data.decode(errors="replace").splitlines())
        for data in (change.old, change.new)
    )
    removed = {_strip_links(line): line for line in old_lines if line not in new_lines}
    for line in new_lines:
        text = "" if line in old_lines else _strip_links(line)
        # List items that contain only a link are all equal once the targets are removed.
        if text in removed and re.search(r"\w", text):
            old_names, new_names = _list_link_names(removed[text]), _list_link_names(line)
            yield from zip(old_names, new_names, strict=False)


def _strip_links(line: str) -> str:
    return re.sub(LINK_TARGET, "", line)


def _list_link_names(line: str) -> list[str]:
    return [get_name_key(unquote(target.strip("<> "))) for target in re.findall(LINK_TARGET, line)]
