"""Snapshots: a commit id, and a zip archive of the files that differed from that commit.

Larger contents are in an object directory that all snapshots share, named by their SHA-256.
Snapshots write nothing under `.git`, which agent sandboxes make read-only.
"""

import hashlib
import json
import os
import time
import zipfile
import zlib
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from enum import Enum, auto
from pathlib import Path
from typing import NamedTuple

from wikitool.core.durations import RETENTION_SECONDS
from wikitool.core.errors import CommandError
from wikitool.core.paths import WikiPaths
from wikitool.core.text import escape_unprintable
from wikitool.git.repository import Repository
from wikitool.git.status import filter_committed_paths
from wikitool.git.worktree import export_files, get_status
from wikitool.storage.files import FileChanges, read_file_or_link
from wikitool.storage.lock import lock_workspace

SNAPSHOT_FORMAT = 3
RETAINED_SNAPSHOTS_PER_KIND = 20
MAX_SNAPSHOT_BYTES = 100 << 20
# These two kinds are checkpoints of a run. Any other kind is the name of the next command.
MILESTONE_SNAPSHOT, ABORT_SNAPSHOT = "milestone", "abort"

_MAX_INLINE_BYTES = 512  # a smaller content is not worth a file of its own
_MANIFEST_NAME = "snapshot.json"
_UNREADABLE_KIND = "unreadable"
_DEFAULT_FILE_MODE = 0o100644


class RetentionPolicy(Enum):
    """Which files a transaction saves in a snapshot before it applies its changes."""

    IF_UNCOMMITTED = auto()  # the changed files, if it would destroy uncommitted content
    CHANGED_FILES = auto()
    ALL_FILES = auto()


class SnapshotMetadata(NamedTuple):
    """The reason for a snapshot, and the run that it belongs to."""

    kind: str
    label: str
    run: str = ""
    retention: RetentionPolicy = RetentionPolicy.IF_UNCOMMITTED


class SavedFile(NamedTuple):
    content: bytes
    mode: int


@dataclass
class Snapshot:
    """The manifest of a snapshot archive."""

    id: str
    kind: str
    label: str
    created_at: float
    commit: str | None
    run: str = ""
    saved_paths: list[str] = field(default_factory=list)  # the index is the archive member's name
    deleted_paths: list[str] = field(default_factory=list)
    skipped_paths: list[str] = field(default_factory=list)  # too large; only a move is reverted
    covered_paths: list[str] | None = None  # None if the snapshot covers the whole wiki
    object_names: dict[str, str] = field(default_factory=dict)  # by path; its member is empty

    @property
    def paths(self) -> list[str]:
        return sorted(self.saved_paths + self.deleted_paths)

    @property
    def covers_external_edits(self) -> bool:
        """Whether edits made outside wikitool, as by an agent's tools, are attributed to `run`."""
        return self.kind in (MILESTONE_SNAPSHOT, ABORT_SNAPSHOT) or self.covered_paths is not None


def create_snapshot(
    wiki_paths: WikiPaths, metadata: SnapshotMetadata, required_paths: Collection[str] = ()
) -> Snapshot:
    """Snapshot the whole wiki. `required_paths` are saved even if they are large or ignored."""
    repo = Repository(wiki_paths)
    with lock_workspace(wiki_paths):
        snapshot = _build_snapshot(metadata, repo.resolve_commit("HEAD"))
        sizes = {}
        for path in sorted({*get_status(repo), *required_paths}):
            file = Path(wiki_paths.root, path)
            if file.is_file() or file.is_symlink():
                sizes[path] = file.lstat().st_size
            elif not file.exists():
                snapshot.deleted_paths.append(path)
        remaining_bytes = MAX_SNAPSHOT_BYTES
        contents = {}
        for path in sorted(sizes, key=sizes.__getitem__):
            remaining_bytes -= sizes[path]
            if remaining_bytes >= 0 or path in required_paths:
                contents[path] = read_file_or_link(f"{wiki_paths.root}/{path}") or b""
            else:
                snapshot.skipped_paths.append(path)
        return _write_archive(wiki_paths, snapshot, contents)


def snapshot_replaced_files(
    wiki_paths: WikiPaths,
    changes: FileChanges,
    metadata: SnapshotMetadata,
    renamed_paths: Collection[str] = (),
) -> Snapshot | None:
    """Snapshot the state before `changes`, unless `metadata.retention` does not require it.

    The content of `renamed_paths` is not saved, since it still exists under the new path.
    """
    if metadata.retention is RetentionPolicy.ALL_FILES:
        return create_snapshot(wiki_paths, metadata, changes)
    is_optional = metadata.retention is RetentionPolicy.IF_UNCOMMITTED
    moved_contents = {change.moved_from: change.new for change in changes.values()}
    destroyed_paths = [
        path
        for path, change in changes.items()
        if change.old and change.old not in (change.new or moved_contents.get(path) or b"")
    ]
    if is_optional and not destroyed_paths:
        return None
    repo = Repository(wiki_paths)
    head = repo.resolve_commit("HEAD")
    contents = {path: change.old for path, change in changes.items() if change.old is not None}
    committed_paths = filter_committed_paths(repo, head, contents)
    if is_optional and committed_paths.issuperset(destroyed_paths):
        return None
    snapshot = _build_snapshot(metadata, head)
    snapshot.covered_paths, snapshot.skipped_paths = sorted(changes), sorted(renamed_paths)
    snapshot.deleted_paths = sorted(changes.keys() - contents.keys())
    uncommitted_contents = {path: contents[path] for path in contents.keys() - committed_paths}
    return _write_archive(wiki_paths, snapshot, uncommitted_contents)


def snapshot_commit(wiki_paths: WikiPaths, metadata: SnapshotMetadata, commit: str) -> Snapshot:
    """Create a snapshot that only refers to `commit`."""
    with lock_workspace(wiki_paths):
        return _write_archive(wiki_paths, _build_snapshot(metadata, commit), {})


def list_snapshots(wiki_paths: WikiPaths) -> list[Snapshot]:
    """Return all snapshots, newest first. An unreadable one has the error as its label."""
    snapshots = []
    for path in _list_archives(wiki_paths):
        try:
            snapshots.append(_read_manifest(path))
        except CommandError as error:
            mtime = path.stat().st_mtime
            snapshots.append(
                Snapshot(path.stem, _UNREADABLE_KIND, error.reason, mtime, commit=None)
            )
    return snapshots


def find_snapshot(wiki_paths: WikiPaths, name: str) -> Snapshot:
    """Return the snapshot whose id or sequence number is `name`."""
    for path in _list_archives(wiki_paths):
        if name in (path.stem, str(_parse_sequence_number(path))):
            return _read_manifest(path)
    raise CommandError(
        f"there is no snapshot {escape_unprintable(name)}", "Run `wikitool restore` to list them."
    )


def read_snapshot_files(wiki_paths: WikiPaths, snapshot: Snapshot) -> dict[str, SavedFile]:
    files = {}
    with _open_archive(_get_directory(wiki_paths) / f"{snapshot.id}.zip") as archive:
        for index, path in enumerate(snapshot.saved_paths):
            member = archive.getinfo(str(index))
            name = snapshot.object_names.get(path)
            content = _read_object(wiki_paths, name) if name else archive.read(member)
            files[path] = SavedFile(content, member.external_attr >> 16)
    return files


def checkout_files(repo: Repository, tree: str, paths: list[str]) -> dict[str, SavedFile | None]:
    """Return the repository `paths` as git would check them out, or None if not in `tree`."""
    with repo.create_temporary_directory() as directory:
        files = export_files(repo, tree, paths, directory)
        return {path: _read_saved_file(file) if file else None for path, file in files.items()}


def _read_saved_file(path: Path) -> SavedFile:
    return SavedFile(read_file_or_link(str(path)) or b"", path.lstat().st_mode)


def _build_snapshot(metadata: SnapshotMetadata, commit: str | None) -> Snapshot:
    return Snapshot("", metadata.kind, metadata.label, time.time(), commit, metadata.run)


def _write_archive(
    wiki_paths: WikiPaths, snapshot: Snapshot, contents: Mapping[str, bytes]
) -> Snapshot:
    """Assign `snapshot` its id, write its archive, and prune older snapshots of its kind."""
    older_archives = _list_archives(wiki_paths)
    sequence_number = max(map(_parse_sequence_number, older_archives), default=0) + 1
    snapshot.id = f"{sequence_number}-{snapshot.kind}"
    snapshot.saved_paths = sorted(contents)
    temporary_path = _get_directory(wiki_paths) / "draft"
    temporary_path.parent.mkdir(exist_ok=True)
    large_contents = {
        path: data for path, data in contents.items() if len(data) > _MAX_INLINE_BYTES
    }
    snapshot.object_names = _write_objects(wiki_paths, large_contents)
    with temporary_path.open("wb") as file:
        with zipfile.ZipFile(file, "w") as archive:
            archive.writestr(_MANIFEST_NAME, _serialize_manifest(snapshot))
            for index, path in enumerate(snapshot.saved_paths):
                member = zipfile.ZipInfo(str(index))
                member.external_attr = _get_file_mode(f"{wiki_paths.root}/{path}") << 16
                content = b"" if path in large_contents else contents[path]
                archive.writestr(member, content, zipfile.ZIP_DEFLATED, compresslevel=1)
        file.flush()
        os.fsync(file.fileno())  # the archive may be about to become the only copy
    temporary_path.replace(temporary_path.with_name(f"{snapshot.id}.zip"))
    if _prune_archives(older_archives, snapshot.kind):
        _prune_objects(wiki_paths)
    return snapshot


def _write_objects(wiki_paths: WikiPaths, contents: Mapping[str, bytes]) -> dict[str, str]:
    """Store each of `contents` unless it is stored already, and return the names by path."""
    directory = _get_object_directory(wiki_paths)
    names, drafts = {}, {}
    for path, content in contents.items():
        name = names[path] = hashlib.sha256(content).hexdigest()
        if name not in drafts and not (directory / name).exists():
            directory.mkdir(exist_ok=True)
            drafts[name] = directory / f"{name}.draft"
            drafts[name].write_bytes(zlib.compress(content, level=1))
    for draft in drafts.values():  # in a separate pass, one journal commit serves all files
        with draft.open("rb") as file:
            os.fsync(file.fileno())
    for name, draft in drafts.items():
        draft.replace(directory / name)
    return names


def _read_object(wiki_paths: WikiPaths, name: str) -> bytes:
    """A missing object raises `zlib.error`, like a damaged one."""
    return zlib.decompress(read_file_or_link(f"{_get_object_directory(wiki_paths)}/{name}") or b"")


def _prune_objects(wiki_paths: WikiPaths) -> None:
    """Delete the objects that no snapshot refers to."""
    files = list(_get_object_directory(wiki_paths).glob("*"))
    snapshots = list_snapshots(wiki_paths) if files else []
    if any(snapshot.kind == _UNREADABLE_KIND for snapshot in snapshots):
        return
    used_names = {name for snapshot in snapshots for name in snapshot.object_names.values()}
    for file in files:
        if file.name not in used_names:
            file.unlink()


def _prune_archives(older_archives: list[Path], kind: str) -> bool:
    """Return whether an archive was deleted."""
    has_deleted = False
    paths = [path for path in older_archives if path.stem.endswith(f"-{kind}")]
    for path in paths[RETAINED_SNAPSHOTS_PER_KIND - 1 :]:
        if kind == MILESTONE_SNAPSHOT or path.stat().st_mtime < time.time() - RETENTION_SECONDS:
            path.with_name(f"{path.stem}-handover.md").unlink(missing_ok=True)
            path.unlink()
            has_deleted = True
    return has_deleted


def _serialize_manifest(snapshot: Snapshot) -> str:
    manifest = {
        "id": snapshot.id,
        "kind": snapshot.kind,
        "label": snapshot.label,
        "at": snapshot.created_at,
        "commit": snapshot.commit,
        "saved": snapshot.saved_paths,
        "deleted": snapshot.deleted_paths,
        "skipped": snapshot.skipped_paths,
        "run": snapshot.run,
        "only": snapshot.covered_paths,
        "objects": list(snapshot.object_names.items()),
        "format": SNAPSHOT_FORMAT,
    }
    return json.dumps(manifest)


def _read_manifest(path: Path) -> Snapshot:
    with _open_archive(path) as archive:
        manifest = json.loads(archive.read(_MANIFEST_NAME))
        if manifest["format"] > SNAPSHOT_FORMAT:
            raise CommandError(
                f"snapshot {path.stem} has the newer format {manifest['format']}",
                "Upgrade wikitool.",
            )
        return Snapshot(
            id=manifest["id"],
            kind=manifest["kind"],
            label=manifest["label"],
            created_at=manifest["at"],
            commit=manifest["commit"],
            run=manifest.get("run", ""),
            saved_paths=manifest.get("saved", []),
            deleted_paths=manifest.get("deleted", []),
            skipped_paths=manifest.get("skipped", []),
            covered_paths=manifest.get("only"),
            object_names=dict(manifest.get("objects", [])),
        )


@contextmanager
def _open_archive(path: Path) -> Iterator[zipfile.ZipFile]:
    try:
        with zipfile.ZipFile(path) as archive:
            yield archive
    except zipfile.BadZipFile, zlib.error, KeyError, ValueError, TypeError:
        raise CommandError(
            f"snapshot {path.stem} is damaged", "Run `wikitool restore` and pick another."
        ) from None


def _get_file_mode(path: str) -> int:
    return os.lstat(path).st_mode if os.path.lexists(path) else _DEFAULT_FILE_MODE


def _get_directory(wiki_paths: WikiPaths) -> Path:
    return Path(wiki_paths.get_state_path("snapshots"))


def _get_object_directory(wiki_paths: WikiPaths) -> Path:
    return _get_directory(wiki_paths) / "objects"


def _list_archives(wiki_paths: WikiPaths) -> list[Path]:
    """Return the archive paths, newest first."""
    paths = filter(_parse_sequence_number, _get_directory(wiki_paths).glob("*-*.zip"))
    return sorted(paths, key=_parse_sequence_number, reverse=True)


def _parse_sequence_number(path: Path) -> int:
    digits = path.name.partition("-")[0]
    return int(digits) if digits.isdecimal() else 0
