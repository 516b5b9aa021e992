"""The data model of a change, and the counts that the size limits apply to."""

import posixpath
from collections import Counter
from collections.abc import Callable, Container, Iterable, Mapping
from dataclasses import dataclass, field
from enum import StrEnum
from typing import NamedTuple

from wikitool.core.config import Settings
from wikitool.core.paths import INDEX_AND_LOG_ROLES, PAGE_ROLES, PathRole
from wikitool.core.secrets import Secret
from wikitool.git.objects import ABSENT_MODE, Commit, DiffEntry
from wikitool.links.findings import Finding
from wikitool.sources.passages import Passage

MIN_HALVED_BYTES = 1024


class ChangeKind(StrEnum):
    """The class of a file's change, derived only from its two versions."""

    LINKS = "links"  # only link targets changed, and each resolves to the same file
    FORMAT = "format"  # only whitespace changed, and the parse result is the same
    RENAMED = "renamed"  # with LINKS or FORMAT changes at most; otherwise TEXT
    NEW = "new"
    DELETED = "deleted"
    TEXT = "text"


class Metric(StrEnum):
    """A quantity that Mass-Update limits. The values are stored in the counts cache."""

    PAGES = "pages"
    DELETED = "deleted"
    LINES = "lines"
    WORDS = "words"
    HALVED = "halved"
    SOURCES = "sources"
    FILES = "files"
    NEW = "new"
    CUT = "cut"


# Each has a `[mass_update]` setting of the same name.
LIMITED_METRICS = (
    *(Metric.PAGES, Metric.DELETED, Metric.LINES, Metric.WORDS),
    *(Metric.HALVED, Metric.SOURCES, Metric.FILES),
)
METRIC_LABELS = {
    Metric.PAGES: "existing pages changed",
    Metric.DELETED: "files deleted",
    Metric.LINES: "lines removed from pages",
    Metric.WORDS: "words lost from pages",
    Metric.HALVED: "pages halved",
    Metric.SOURCES: "sources and attachments changed",
    Metric.FILES: "files in all",
    Metric.NEW: "new files",
    Metric.CUT: "percent of the index or log cut",
}


class TextLoss(NamedTuple):
    """The text that was removed from a file and that no other file of the change contains."""

    lines: int = 0
    words: int = 0
    total_words: int = 0  # in the old version; 0 if the loss is too small to need it
    binary_size: int = 0  # of a replaced source whose words cannot be compared


@dataclass
class ChangedFile(DiffEntry):
    """One changed file. `old` and `new` are empty if absent, binary or too large to read."""

    old_role: PathRole = PathRole.FOREIGN
    role: PathRole = PathRole.FOREIGN
    old: bytes = b""
    new: bytes = b""
    old_size: int = 0
    size: int = 0
    kind: ChangeKind = ChangeKind.TEXT
    added: int = 0  # line count, including moved lines
    removed: int = 0  # line count, including moved lines
    lost: TextLoss = field(default_factory=TextLoss)
    secrets: list[Secret] = field(default_factory=list)  # not in the old version
    scan_error: str = ""  # why part of the content could not be scanned for secrets
    is_lfs_pointer: bool = False  # of the new blob; `new` has the object's content

    @property
    def existed(self) -> bool:
        return self.old_mode != ABSENT_MODE

    @property
    def exists(self) -> bool:
        return self.mode != ABSENT_MODE

    @property
    def is_moved(self) -> bool:
        return self.old_path != self.path

    @property
    def was_page(self) -> bool:
        """Whether the old version is a page, an index or a log."""
        return self.existed and self.old_role in PAGE_ROLES

    @property
    def is_page(self) -> bool:
        return self.exists and self.role in PAGE_ROLES

    @property
    def was_source(self) -> bool:
        return self.existed and self.old_role is PathRole.SOURCE

    @property
    def is_source(self) -> bool:
        return self.exists and self.role is PathRole.SOURCE

    @property
    def was_index_or_log(self) -> bool:
        return self.existed and self.old_role in INDEX_AND_LOG_ROLES

    @property
    def is_mechanical(self) -> bool:
        return self.kind in (ChangeKind.LINKS, ChangeKind.FORMAT)

    @property
    def is_substantial(self) -> bool:
        """Whether the change adds or removes anything other than whitespace."""
        if self.kind in (ChangeKind.NEW, ChangeKind.DELETED):
            text = self.old or self.new
            return bool(text.strip()) if text else self.old_size + self.size > 0
        return self.kind is not ChangeKind.FORMAT


class BrokenLink(NamedTuple):
    """A link that resolved before the change's deletions and renames, and no longer does."""

    page: str
    line: int
    previous_target: str


class ClaimKind(StrEnum):
    """The values are part of the JSON output."""

    CITATION = "citation"  # a quoted citation
    QUOTATION = "quotation"  # any other passage in quotation marks
    NUMBER = "number"


class ClaimStatus(StrEnum):
    """Whether a cited source has a claim, worst first. The values are part of the JSON output."""

    NOT_FOUND = "not-found"
    NO_SOURCE = "no-source"  # the links of a quoted citation lead to no source
    UNREADABLE = "unreadable"  # not found, but a cited source has no readable text
    FOUND = "found"


class Claim(NamedTuple):
    """A quotation or a number that a change adds to the page at `path`."""

    kind: ClaimKind
    path: str
    line_number: int
    text: str
    status: ClaimStatus
    passage: "Passage | None"  # where a source has `text`, or else `replaced_text`
    sources: tuple[str, ...] = ()  # those that a quoted citation links to
    replaced_text: str = ""


@dataclass
class ChangeCounts:
    """The value of each metric for one change, or for a sum of changes."""

    counts: Counter[Metric] = field(default_factory=Counter)
    # Paths, so that a sum counts a repeatedly edited file once.
    pages: set[str] = field(default_factory=set)
    sources: set[str] = field(default_factory=set)

    def __add__(self, other: ChangeCounts) -> ChangeCounts:
        totals = ChangeCounts(
            self.counts + other.counts, self.pages | other.pages, self.sources | other.sources
        )
        totals.counts[Metric.PAGES] = len(totals.pages)
        totals.counts[Metric.SOURCES] = len(totals.sources)
        return totals


@dataclass(frozen=True, eq=False, repr=False)
class Changeset:
    """The immutable input of the rules. Paths are relative to the repository root."""

    base: str | None  # the commit to compare with; None for a first publish
    tree: str
    prefix: str  # the wiki directory: empty, or with a trailing slash
    settings: Settings  # from the published commit, so the change cannot loosen them
    files: list[ChangedFile]
    broken_links: list[BrokenLink] = field(default_factory=list)
    claims: list[Claim] = field(default_factory=list)  # those that the rules evaluate
    load_all_claims: Callable[[], list[Claim]] = list  # reads every cited source, for a review
    # The lint findings that the change introduces and `deny_lint` denies. They have wiki paths.
    denied_findings: "list[Finding]" = field(default_factory=list)
    message: str = ""
    commits: list[Commit] = field(default_factory=list)  # the commits to push, newest first
    # The file versions that exist only in `commits`.
    intermediate_versions: list[ChangedFile] = field(default_factory=list)
    # The unreviewed publishes of the last 24 hours.
    daily_totals: ChangeCounts = field(default_factory=ChangeCounts)
    settings_error: str = ""

    # The remaining fields are set only when publishing from a checkout.
    identity: str = ""  # the names and addresses that git would put in the commit
    destination: str = ""
    branch: str = ""
    tip: str | None = None  # the current commit of the remote branch
    head: str | None = None
    restricted: Mapping[str, str] = field(default_factory=dict)  # maps wiki paths to rules
    dropped_commits: frozenset[str] = frozenset()  # commits removed from the remote
    refused_hashes: Container[int] = frozenset()  # of file changes refused by the size rule
    passed_checks: Container[str] | None = None  # the names of those in `required_checks`

    @property
    def all_versions(self) -> list[ChangedFile]:
        """The final and the intermediate version of each changed file."""
        return self.files + self.intermediate_versions


def count_changeset(changeset: Changeset) -> ChangeCounts:
    """Return the counts of `changeset`, including files only in intermediate commits."""
    totals = count_changes(changeset.files)
    history_paths = {change.path for change in changeset.intermediate_versions}
    totals.counts[Metric.FILES] += len(history_paths - {change.path for change in changeset.files})
    return totals


def count_changes(files: Iterable[ChangedFile]) -> ChangeCounts:
    """Return the counts of `files`, ignoring mechanical changes."""
    totals = ChangeCounts()
    for change in files:
        if change.is_mechanical:
            continue
        totals.counts.update(_list_metrics(change))
        if is_existing_page(change):
            totals.pages.add(change.path)
            totals.counts[Metric.LINES] += change.lost.lines
            totals.counts[Metric.WORDS] += change.lost.words
        if is_changed_source(change):
            totals.sources.add(change.path)
        totals.counts[Metric.CUT] = max(totals.counts[Metric.CUT], _compute_percent_cut(change))
    return totals


def find_exceeded_limits(totals: ChangeCounts, limits: Mapping[str, int]) -> list[Metric]:
    return [metric for metric in LIMITED_METRICS if totals.counts[metric] > limits[metric]]


def is_existing_page(change: ChangedFile) -> bool:
    """Exclude indexes and logs, which change with every ingest and have a separate rule."""
    return change.was_page and not change.was_index_or_log


def is_changed_source(change: ChangedFile) -> bool:
    is_asset = change.old_role in (PathRole.SOURCE, PathRole.ATTACHMENT)
    return is_asset and change.kind is ChangeKind.TEXT


def is_halved(change: ChangedFile) -> bool:
    if change.kind is not ChangeKind.TEXT or change.old_size == 0:
        return False
    if change.was_page and 3 * change.lost.words < change.lost.total_words:
        return False  # most of its text moved to other pages
    return 2 * change.size <= change.old_size


def is_deleted(change: ChangedFile) -> bool:
    """Return whether the file was deleted, or is a page renamed to a non-page path."""
    return not change.exists or (change.was_page and not change.is_page)


def is_deleted_index_or_log(change: ChangedFile) -> bool:
    has_other_name = posixpath.basename(change.path) != posixpath.basename(change.old_path)
    return change.was_index_or_log and (is_deleted(change) or has_other_name)


def _list_metrics(change: ChangedFile) -> list[Metric]:
    metrics = [Metric.FILES]
    if change.kind is ChangeKind.NEW:
        metrics.append(Metric.NEW)
    if is_deleted(change):
        metrics.append(Metric.DELETED)
    if is_existing_page(change):
        metrics.append(Metric.PAGES)
    if is_changed_source(change):
        metrics.append(Metric.SOURCES)
    can_be_halved = is_existing_page(change) or change.old_role is PathRole.SOURCE
    if can_be_halved and change.old_size >= MIN_HALVED_BYTES and is_halved(change):
        metrics.append(Metric.HALVED)
    return metrics


def _compute_percent_cut(change: ChangedFile) -> int:
    if not change.was_index_or_log or change.old_size < MIN_HALVED_BYTES:
        return 0
    percent_shrunk = 100 * (change.old_size - change.size) // change.old_size
    if change.lost.total_words == 0:
        return percent_shrunk
    return min(percent_shrunk, 100 * change.lost.words // change.lost.total_words)
