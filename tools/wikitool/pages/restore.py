"""Plans a restore: which files differ from a snapshot, who changed them, and how to revert them.

"The run" is the run that the snapshot belongs to. The plan keeps the wiki's links intact.
"""

from collections import Counter
from dataclasses import dataclass
from typing import NamedTuple

from wikitool.core.errors import CommandError
from wikitool.core.paths import INDEX_AND_LOG_ROLES, STEERING_ROLES, PathRole, get_path_role
from wikitool.core.text import abbreviate_commit, escape_unprintable, fold_case
from wikitool.git.objects import diff_trees, iterate_commit_changes
from wikitool.git.repository import Repository
from wikitool.git.worktree import get_status
from wikitool.links.graph import LinkGraph
from wikitool.links.rewrite import rewrite_links_after_moves
from wikitool.sources.records import get_collision_free_path
from wikitool.storage.files import FileChange, UnreadContent, get_regular_file_mode, hash_content
from wikitool.storage.snapshots import SavedFile, Snapshot, checkout_files, read_snapshot_files
from wikitool.storage.state_keys import CHANGE_RECORDS, PUBLISHING_RUN, ChangeRecord
from wikitool.storage.state_store import StateStore
from wikitool.storage.workspace import Workspace

REMOTE_AUTHOR = "the remote"  # the stored author of the changes that `sync` applies


@dataclass(eq=False)
class RestorableFile:
    """A file that differs from the snapshot, tracked through its renames."""

    old_path: str
    path: str
    snapshot_version: SavedFile | None
    current_content: bytes | None
    is_changed_by_run: bool = False
    is_changed_by_others: bool = False
    may_move_back: bool = True

    @property
    def was_moved(self) -> bool:
        return self.path != self.old_path


class _FileMove(NamedTuple):
    destination: str
    is_by_run: bool


class _ChangeHistory:
    """The authors of the changes since a snapshot, from change records and from commits."""

    def __init__(self, store: StateStore, repo: Repository, snapshot: Snapshot) -> None:
        self.moves: dict[str, _FileMove] = {}  # keyed by the path in the snapshot
        self._snapshot = snapshot
        self._original_paths: dict[str, str] = {}
        self._run_records: list[ChangeRecord] = []
        self._published_by_run: set[str] = set()
        self._changed_by_others: set[str] = set()
        self._changed_by_sync: set[str] = set()
        for record in CHANGE_RECORDS.list_values(store, after=int(snapshot.created_at * 1e9)):
            self._add_record(record)
        if repo.resolve_commit("HEAD"):
            self._add_commits(store, repo)

    def set_authorship(self, file: RestorableFile, *, is_committed: bool) -> None:
        """Set `file.is_changed_by_run` or `file.is_changed_by_others`, if either is known."""
        paths = {file.old_path, file.path}
        if self._is_result_of_run(file):
            file.is_changed_by_run = True
        elif paths & self._changed_by_others or paths & self._changed_by_sync:
            file.is_changed_by_others = True
        elif self._snapshot.covers_external_edits or file.current_content is None:
            file.is_changed_by_run = True
        else:
            file.is_changed_by_run = is_committed and bool(paths & self._published_by_run)

    def _is_result_of_run(self, file: RestorableFile) -> bool:
        """Return whether the run's commands alone lead from the snapshot to the current content."""
        path = file.old_path
        version = hash_content(file.snapshot_version.content if file.snapshot_version else None)
        for record in self._run_records:
            if record.old_hashes.get(path) == version:
                path = record.moves.get(path, path)
                version = record.new_hashes[path]
        return version == hash_content(file.current_content)

    def _add_record(self, record: ChangeRecord) -> None:
        is_by_run = record.author == self._snapshot.run
        edited_paths = record.new_hashes.keys() - record.moves.keys() - set(record.moves.values())
        if is_by_run:
            self._run_records.append(record)
        elif record.author == REMOTE_AUTHOR:
            self._changed_by_sync |= edited_paths
        else:
            self._changed_by_others |= edited_paths
        for old_path, new_path in record.moves.items():
            self._add_move(old_path, new_path, is_by_run=is_by_run)

    def _add_commits(self, store: StateStore, repo: Repository) -> None:
        moved_by_commands = set(self.moves)
        prefix = repo.wiki_paths.prefix
        commits = repo.list_commits_parents_first("HEAD", self._snapshot.commit)
        for commit, entry in iterate_commit_changes(repo, commits, prefix):
            old_path, path = entry.old_path.removeprefix(prefix), entry.path.removeprefix(prefix)
            is_by_run = PUBLISHING_RUN.get(store, commit) == self._snapshot.run
            if is_by_run:
                self._published_by_run |= {old_path, path}
            elif old_path == path or entry.old_blob != entry.blob:
                self._changed_by_others |= {old_path, path}
            else:  # `sync` records a rename as a deletion and an addition
                self._changed_by_sync -= {old_path, path}
            original_path = self._original_paths.get(old_path, old_path)
            is_recorded = original_path in moved_by_commands and path in self._original_paths
            if path != old_path and not is_recorded:
                self._add_move(old_path, path, is_by_run=is_by_run)

    def _add_move(self, old_path: str, new_path: str, *, is_by_run: bool) -> None:
        original_path = self._original_paths.pop(old_path, old_path)
        if previous_move := self.moves.get(original_path):
            is_by_run = is_by_run and previous_move.is_by_run
        self.moves[original_path] = _FileMove(new_path, is_by_run)
        self._original_paths[new_path] = original_path


def find_restorable_files(
    workspace: Workspace, store: StateStore, snapshot: Snapshot
) -> list[RestorableFile]:
    """Return the files that differ from `snapshot`. The caller holds the workspace lock."""
    uncommitted_paths = set(get_status(workspace.repo)) if snapshot.covered_paths is None else set()
    versions = _diff_snapshot(workspace, snapshot, uncommitted_paths)
    history = _ChangeHistory(store, workspace.repo, snapshot)
    unread_contents = {}
    for old_path, (path, _) in history.moves.items():
        # The snapshot lacks the content of a skipped file, so the current content moves back.
        mode = get_regular_file_mode(workspace.root / path)
        if (
            mode
            and old_path in snapshot.skipped_paths
            and path != old_path
            and not versions.get(path)
        ):
            unread_contents[path] = UnreadContent(str(workspace.root / path))
            versions |= {old_path: SavedFile(unread_contents[path], mode), path: None}
    new_paths = {path for path, version in versions.items() if version is None}
    moves = {
        old_path: move
        for old_path, move in history.moves.items()
        if versions.get(old_path) and move.destination in new_paths
    }
    files = []
    for old_path in sorted(versions.keys() - {move.destination for move in moves.values()}):
        path, may_move_back = moves.get(old_path, (old_path, True))
        content = unread_contents.get(path) or workspace.read_bytes(path)
        file = RestorableFile(old_path, path, versions[old_path], content)
        file.may_move_back = may_move_back
        history.set_authorship(file, is_committed=path not in uncommitted_paths)
        files.append(file)
    return files


def select_files_by_name(
    workspace: Workspace, name: str, files: list[RestorableFile]
) -> list[RestorableFile]:
    """Return the `files` whose old or current path is `name`, or is under the directory `name`."""
    paths = {file: (f"/{file.old_path}/", f"/{file.path}/") for file in files}
    for candidate in workspace.list_candidate_paths(name):
        prefix = f"/{candidate}/"
        matches = [file for file in files if any(path.startswith(prefix) for path in paths[file])]
        if matches:
            return matches
    if workspace.find_existing_path(name):
        return []
    suffixes = (fold_case(f"/{name}/"), fold_case(f"/{name}.md/"))
    matches = [
        file for file in files if any(fold_case(path).endswith(suffixes) for path in paths[file])
    ]
    if len(matches) != 1:
        raise CommandError(
            f"{escape_unprintable(name)} names {len(matches)} files to restore; expected one",
            "Give its full path.",
        )
    return matches


def plan_restore(
    graph: LinkGraph, files: list[RestorableFile], selected_files: list[RestorableFile]
) -> dict[str, FileChange]:
    """Return the changes that restore `selected_files`, a subset of the differing `files`."""
    workspace = graph.workspace
    required_paths = _find_required_paths(graph, selected_files)
    renamed_sources = _rename_colliding_sources(workspace, files, selected_files)
    target_paths = {file: file.path for file in files if file.snapshot_version} | renamed_sources
    for file in selected_files:
        if file.was_moved and file.path not in required_paths and _can_move_back(workspace, file):
            target_paths[file] = file.old_path
    versions = {
        file: file.snapshot_version
        for file in [*selected_files, *renamed_sources]
        if file.snapshot_version
    }
    # The snapshot's pages predate the moves that are not reverted, so their links are rewritten.
    moves = {file.old_path: path for file, path in target_paths.items() if path != file.old_path}
    contents = {file.old_path: version.content for file, version in versions.items()}
    contents |= rewrite_links_after_moves(graph, contents, moves)

    changes = {
        file.path: FileChange(file.current_content, None)
        for file in selected_files
        if file.snapshot_version is None and file.path not in required_paths
    }
    for file, version in versions.items():
        path, content = target_paths[file], contents[file.old_path]
        if file in renamed_sources:
            changes[path] = FileChange(workspace.read_bytes(path), content, mode=version.mode)
        elif path != file.path:
            changes[file.path] = FileChange(file.current_content, None)
            changes[path] = FileChange(None, content, moved_from=file.path, mode=version.mode)
        elif content != file.current_content:
            changes[path] = FileChange(file.current_content, content, mode=version.mode)
    return changes


def is_restorable_path(workspace: Workspace, path: str) -> bool:
    """Return False for paths outside the wiki and for configuration files.

    An agent could otherwise restore looser settings, or the state before hooks were installed.
    """
    is_configuration = get_path_role(path, workspace.directories) in STEERING_ROLES
    return not (is_configuration or path.startswith("../"))


def _diff_snapshot(
    workspace: Workspace, snapshot: Snapshot, uncommitted_paths: set[str]
) -> dict[str, SavedFile | None]:
    """Return the snapshot's version of each file that differs, or None if it did not exist."""
    versions = _read_committed_versions(workspace.repo, snapshot, uncommitted_paths)
    versions |= dict.fromkeys(snapshot.deleted_paths)
    versions |= read_snapshot_files(workspace.wiki_paths, snapshot)
    case_variant_counts = Counter(map(fold_case, versions))
    differing_versions = {}
    for path, version in versions.items():
        if path in snapshot.skipped_paths or not is_restorable_path(workspace, path):
            continue
        # On a case-insensitive file system, a case-only rename leaves the file under both names.
        is_case_alias = (
            case_variant_counts[fold_case(path)] > 1 and workspace.match_disk_case(path) != path
        )
        content = None if is_case_alias else workspace.read_bytes(path)
        if content != (version.content if version else None):
            differing_versions[path] = version
    return differing_versions


def _read_committed_versions(
    repo: Repository, snapshot: Snapshot, uncommitted_paths: set[str]
) -> dict[str, SavedFile | None]:
    """Return the version in `snapshot.commit` of every file that may now differ from it."""
    if snapshot.commit and not repo.resolve_commit(snapshot.commit):
        raise CommandError(
            f"the snapshot's commit {abbreviate_commit(snapshot.commit)} "
            "is not in the object database",
            "Fetch it, then try again.",
        )
    tree = snapshot.commit or repo.empty_tree
    prefix = repo.wiki_paths.prefix
    if snapshot.covered_paths is None:
        head = repo.resolve_commit("HEAD") or repo.empty_tree
        entries = diff_trees(repo, tree, head, renames=False)
        paths = {entry.path for entry in entries if entry.path.startswith(prefix)}
        paths.update(prefix + path for path in uncommitted_paths)
    else:
        paths = {prefix + path for path in snapshot.covered_paths if not path.startswith("../")}
    files = checkout_files(repo, tree, sorted(paths))
    return {path.removeprefix(prefix): file for path, file in files.items()}


def _can_move_back(workspace: Workspace, file: RestorableFile) -> bool:
    return file.may_move_back and workspace.find_case_collision(file.old_path) in (None, file.path)


def _find_required_paths(graph: LinkGraph, selected_files: list[RestorableFile]) -> set[str]:
    """Return the paths that the restore would remove, but that a remaining page links to."""
    restored_paths = {file.path for file in selected_files}
    removed_paths = {
        file.path for file in selected_files if file.snapshot_version is None or file.was_moved
    }
    required_paths: set[str] = set()

    def is_required(path: str) -> bool:
        return any(
            graph.workspace.get_role(page) not in INDEX_AND_LOG_ROLES
            for page in graph.list_linking_pages(path)
            if page not in restored_paths or page in required_paths
        )

    while paths := list(filter(is_required, removed_paths - required_paths)):
        required_paths.update(*map(graph.workspace.list_with_sidecar, paths))
    return required_paths


def _rename_colliding_sources(
    workspace: Workspace, files: list[RestorableFile], selected_files: list[RestorableFile]
) -> dict[RestorableFile, str]:
    """Return a free path for each needed source whose path now has another author's source."""
    restored_text = b"\n".join(
        file.snapshot_version.content for file in selected_files if file.snapshot_version
    ).lower()
    collisions = {
        file.path: file
        for file in files
        if file.is_changed_by_others and file.current_content and not file.was_moved
    }
    new_paths = {}
    for path, file in collisions.items():
        is_sidecar = path.endswith(".md") and path.removesuffix(".md") in collisions
        is_source = workspace.get_role(path) is PathRole.SOURCE and not is_sidecar
        if not (file.snapshot_version and is_source):
            continue
        stem = path.rpartition("/")[2].partition(".")[0]
        if file in selected_files or stem.lower().encode(errors="replace") in restored_text:
            new_paths[file] = get_collision_free_path(path, file.snapshot_version.content)
            if sidecar := collisions.get(f"{path}.md"):
                new_paths[sidecar] = f"{new_paths[file]}.md"
    return new_paths
