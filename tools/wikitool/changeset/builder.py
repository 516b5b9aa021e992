"""Construction of a `Changeset` from git objects."""

from collections.abc import Sequence
from functools import cache, partial

from wikitool.changeset.claims import ClaimFinder
from wikitool.changeset.classify import classify_change
from wikitool.changeset.findings import find_introduced_findings
from wikitool.changeset.links import TreeComparison, find_broken_links
from wikitool.changeset.losses import measure_losses
from wikitool.changeset.model import ChangedFile, Changeset, Claim
from wikitool.changeset.renames import detect_link_only_renames
from wikitool.changeset.secret_scan import scan_new_version
from wikitool.changeset.steering_scripts import mark_named_scripts
from wikitool.core.config import Settings, parse_settings
from wikitool.core.errors import CommandError
from wikitool.core.paths import (
    PAGE_ROLES,
    SETTINGS_FILE,
    PathRole,
    get_path_role,
    has_index_or_log_name,
)
from wikitool.core.text import count_conflict_markers
from wikitool.git.lfs import read_lfs_content, resolve_lfs_pointer
from wikitool.git.objects import (
    ABSENT_MODE,
    GITLINK_MODE,
    Commit,
    DiffEntry,
    ObjectReader,
    diff_trees,
    is_binary,
    list_intermediate_versions,
)
from wikitool.git.repository import Repository
from wikitool.links.findings import Finding

_MAX_READ_BYTES = 32 << 20


class ChangesetBuilder:
    """Builds changesets for the wiki in the directory `prefix`, from git objects only."""

    def __init__(self, objects: ObjectReader, prefix: str, settings: Settings) -> None:
        self.objects = objects
        self.prefix = prefix
        self.settings = settings
        # Any file small enough to be published without a review must be read.
        self._max_read_bytes = max(_MAX_READ_BYTES, settings.mass_update["file_megabytes"] << 20)

    def build(self, base: str | None, tree: str, commits: list[Commit]) -> Changeset:
        """Return the change from `base` to the tree-ish `tree`, which is pushed with `commits`."""
        repo = self.objects.repo
        entries = diff_trees(repo, base, tree)
        files, trees = self._classify_files(tree, [self._load_and_scan(entry) for entry in entries])
        has_removed_paths = any(change.is_moved or not change.exists for change in files)
        # A single commit of exactly this tree has no intermediate versions.
        is_single_commit = [(commit.id, commit.parents) for commit in commits] == [(tree, [base])]
        intermediate_entries = (
            []
            if is_single_commit
            else list_intermediate_versions(repo, [commit.id for commit in commits], entries)
        )
        history = [self._load_intermediate_version(entry) for entry in intermediate_entries]
        mark_named_scripts(
            self.objects, base, self.prefix, self.settings.directories, files + history
        )
        claims = ClaimFinder(self.objects, trees, files).find_gated_claims()
        return Changeset(
            base=base,
            tree=tree,
            prefix=self.prefix,
            settings=self.settings,
            files=files,
            broken_links=find_broken_links(trees) if has_removed_paths else [],
            claims=claims,
            load_all_claims=cache(partial(self._find_all_claims, tree, files, claims)),
            denied_findings=self._find_denied_findings(base, trees),
            commits=commits,
            intermediate_versions=history,
        )

    def build_for_policy(self, base: str, tree: str, entries: list[DiffEntry]) -> Changeset:
        """Return only what the `policy` rule needs, which is much faster than `build`."""
        files = list(map(self._create_changed_file, entries))
        for change in files:
            if change.was_page or change.is_page:
                self._load_content(change, *self._read_versions(change))
        files = detect_link_only_renames(files)
        trees = TreeComparison(self.objects, self.prefix, self.settings.directories, tree, files)
        findings = self._find_denied_findings(base, trees)
        return Changeset(base, tree, self.prefix, self.settings, files, denied_findings=findings)

    def load_for_counting(self, tree: str, entries: list[DiffEntry]) -> list[ChangedFile]:
        """Return the wiki's files in `entries`, reading only the content that counts need."""
        files = [
            self._create_changed_file(entry)
            for entry in entries
            if entry.path.startswith(self.prefix)
        ]
        losing_files = [change for change in files if _can_lose_text(change)]
        gaining_files = [
            change for change in files if change.is_page and not change.was_index_or_log
        ]
        for change in (losing_files + gaining_files) if losing_files else []:
            if not (change.old or change.new):
                self._load_content(change, *self._read_versions(change))
        files, _ = self._classify_files(tree, files)
        return files

    def _find_all_claims(
        self, tree: str, files: list[ChangedFile], gated_claims: list[Claim]
    ) -> list[Claim]:
        with ObjectReader(self.objects.repo) as objects:  # `self.objects` may be closed by now
            trees = TreeComparison(objects, self.prefix, self.settings.directories, tree, files)
            return ClaimFinder(objects, trees, files).find_all_claims(gated_claims)

    def _find_denied_findings(self, base: str | None, trees: TreeComparison) -> list[Finding]:
        if not (trees.files and any(rule["deny_lint"] for rule in self.settings.rules)):
            return []
        return find_introduced_findings(self.objects, base, trees, self.settings)

    def _classify_files(
        self, tree: str, files: list[ChangedFile]
    ) -> tuple[list[ChangedFile], TreeComparison]:
        """Pair the renames in `files`, then set the kind and the losses of each file."""
        files = detect_link_only_renames(files)
        trees = TreeComparison(self.objects, self.prefix, self.settings.directories, tree, files)
        for change in files:
            change.kind = classify_change(change, trees)
        measure_losses(files, self.settings.scratch_pages)
        return files, trees

    def _load_and_scan(self, entry: DiffEntry) -> ChangedFile:
        change = self._create_changed_file(entry)
        old, new = self._read_versions(change)
        self._load_content(change, old, new)
        change.is_lfs_pointer = resolve_lfs_pointer(self.objects.repo, new) is not None
        change.secrets, change.scan_error = scan_new_version(
            self.objects.repo, entry.path, old, new
        )
        return change

    def _load_intermediate_version(self, entry: DiffEntry) -> ChangedFile:
        change = self._load_and_scan(entry)
        change.kind = classify_change(change)
        measure_losses([change], ())
        if not count_conflict_markers(change.new):
            change.old = change.new = b""  # bounds memory use for a long history
        return change

    def _create_changed_file(self, entry: DiffEntry) -> ChangedFile:
        change = ChangedFile(
            entry.status,
            entry.path,
            entry.old_path,
            entry.old_mode,
            entry.mode,
            entry.old_blob,
            entry.blob,
        )
        change.old_size = self._get_size(entry.old_mode, entry.old_blob)
        change.size = self._get_size(entry.mode, entry.blob)
        change.old_role = self._get_role(entry.old_path, entry.old_blob)
        change.role = (
            self._get_role(entry.path, entry.blob)
            if entry.old_path != entry.path
            else change.old_role
        )
        return change

    def _get_role(self, path: str, blob: str) -> PathRole:
        if not path.startswith(self.prefix):
            return PathRole.FOREIGN
        path = path.removeprefix(self.prefix)
        role = get_path_role(path, self.settings.directories)
        if role is PathRole.PAGE and has_index_or_log_name(path) and blob.strip("0"):
            return get_path_role(path, self.settings.directories, text=self.objects.read(blob))
        return role

    def _get_size(self, mode: str, blob: str) -> int:
        if mode in (ABSENT_MODE, GITLINK_MODE):
            return 0
        size = self.objects.get_size(blob)
        if size is None:
            raise CommandError(
                f"blob {blob} is not in the object database",
                "Run `git fsck` and repair the repository.",
            )
        return size

    def _read_versions(self, change: ChangedFile) -> tuple[bytes, bytes]:
        old = self._read_blob(change.old_blob, change.old_size)
        return old, self._read_blob(change.blob, change.size)

    def _read_blob(self, blob: str, size: int) -> bytes:
        return self.objects.read(blob) if 0 < size <= self._max_read_bytes else b""

    def _load_content(self, change: ChangedFile, old: bytes, new: bytes) -> None:
        old, new = (
            read_lfs_content(self.objects.repo, blob, self._max_read_bytes) for blob in (old, new)
        )
        # A page is treated as text even if it contains a NUL byte.
        is_text = change.old_role in PAGE_ROLES
        change.old = old if is_text or not is_binary(old) else b""
        change.new = new if is_text or not is_binary(new) else b""


def build_changeset(
    repo: Repository,
    base: str | None,
    tree: str,
    prefix: str,
    settings: Settings,
    commits: Sequence[Commit] = (),
) -> Changeset:
    """Return the change between two commits or trees, without daily totals."""
    with ObjectReader(repo) as objects:
        return ChangesetBuilder(objects, prefix, settings).build(base, tree, list(commits))


def load_committed_settings(
    objects: ObjectReader, commit: str | None, prefix: str, default: Settings
) -> tuple[Settings, str]:
    """Return the settings in `commit`, or `default` if it has none, and any parse error."""
    name = f"{commit}:{prefix}{SETTINGS_FILE}"
    if commit is None or objects.get_info(name) is None:
        return default, ""
    try:
        return parse_settings(objects.read(name)), ""
    except CommandError as error:
        return Settings(), error.reason


def _can_lose_text(change: ChangedFile) -> bool:
    if change.was_index_or_log:
        return change.size < change.old_size
    return change.was_page or (change.existed and change.exists)
