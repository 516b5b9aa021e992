"""The review that a user reads before approving a change, and the token that identifies it.

The token is a hash of the brief rendering and is stored, so that text must remain stable.
"""

import posixpath
from collections import Counter, defaultdict
from functools import cached_property
from typing import NamedTuple

from xxhash import xxh3_128_hexdigest

from wikitool.changeset.model import (
    LIMITED_METRICS,
    METRIC_LABELS,
    ChangedFile,
    ChangeKind,
    Changeset,
    Claim,
    Metric,
    count_changeset,
)
from wikitool.core.paths import SOURCE_RECORD_FILE, PathRole
from wikitool.core.secrets import redact_secrets
from wikitool.core.text import BOM, format_count, format_truncated_list
from wikitool.gates.reasons import Reason
from wikitool.git.objects import ChangeStatus
from wikitool.markdown.equivalence import normalize_line_ends
from wikitool.markdown.frontmatter import find_body_start
from wikitool.review.claims import render_claims
from wikitool.review.ranking import NUMBER_CHANGED, ReviewEntry, rank_files
from wikitool.review.render import Style, StyledLine, StyledText, build_line, render_text
from wikitool.review.word_diff import MIN_LOST_WORDS, RenameIndex, Risk, WordDiffer, WordEdit

_SUMMARY_TEMPLATES = {
    ChangeKind.RENAMED: "{} renamed",
    ChangeKind.DELETED: "{} deleted",
    ChangeKind.NEW: "{} added",
    ChangeKind.LINKS: "{}: links only",
    ChangeKind.FORMAT: "{}: white space only",
    ChangeKind.TEXT: "{}: text",
}

_MIN_MOVED_LINE_WORDS = 3  # a shorter line may be in two pages by chance

_UNLIMITED = 10**9
_MAX_LISTED_DIRECTORIES = 15
_STATUS_LABELS = {
    ChangeStatus.ADDED: "new",
    ChangeStatus.MODIFIED: "edited",
    ChangeStatus.DELETED: "deleted",
    ChangeStatus.RENAMED: "renamed",
    ChangeStatus.RETYPED: "retyped",
    ChangeStatus.IN_HISTORY: "in history",
}
_MECHANICAL_LABELS = {ChangeKind.LINKS: "links only", ChangeKind.FORMAT: "white space only"}

TOKEN_LENGTH = 12
_MAX_LISTED_COMMITS = 5


class DetailLevel(NamedTuple):
    """The limits on the size of a rendered review."""

    max_files: int = _UNLIMITED
    max_diffed_files: int = _UNLIMITED
    max_edits: int = 20_000  # in the whole review
    max_edits_per_edited_file: int = _UNLIMITED
    max_edits_per_whole_file: int = _UNLIMITED  # an unflagged new or deleted file
    max_span_length: int = 20_000
    max_names: int = _UNLIMITED  # in a line that summarizes several files
    max_claims_per_file: int = _UNLIMITED


class _FileBlock(NamedTuple):
    lines: list[StyledLine]
    identical_paths: list[str]  # other files with the same edits


BRIEF_DETAIL = DetailLevel(
    max_files=25,
    max_edits=8,
    max_edits_per_edited_file=2,
    max_edits_per_whole_file=0,
    max_span_length=100,
    max_names=2,
    max_claims_per_file=0,
)
DEFAULT_DETAIL = DetailLevel(
    max_diffed_files=600,
    max_edits=600,
    max_edits_per_edited_file=40,
    max_edits_per_whole_file=3,
    max_span_length=2000,
    max_names=3,
    max_claims_per_file=5,
)
FULL_DETAIL = DetailLevel()


def summarize_changeset(changeset: Changeset) -> str:
    """Return a one-line summary. A renamed and edited file is counted under both kinds."""
    counts: Counter[tuple[ChangeKind, str]] = Counter()
    for change in changeset.files:
        counts[change.kind, _get_file_noun(change)] += 1
        if change.is_moved and change.kind is ChangeKind.TEXT:
            counts[ChangeKind.RENAMED, _get_file_noun(change)] += 1
    parts = [
        template.format(format_count(counts[kind, noun], noun))
        for kind, template in _SUMMARY_TEMPLATES.items()
        for noun in ("page", "file")
        if counts[kind, noun]
    ]
    return "; ".join(parts) or f"no file differs; {format_count(len(changeset.commits), 'commit')}"


def render_files(
    changeset: Changeset, entries: list[ReviewEntry], detail: DetailLevel
) -> list[StyledLine]:
    """Return a row for each of `entries`, followed by its edits."""
    differ = WordDiffer(RenameIndex(changeset.files))
    merged_lines = _MergedLineIndex(changeset.files)
    redundant_paths = _find_redundant_paths(changeset)
    remaining_edits = detail.max_edits
    claims_by_path: defaultdict[str, list[Claim]] = defaultdict(list)
    for claim in changeset.load_all_claims() if detail.max_claims_per_file else []:
        claims_by_path[claim.path].append(claim)
    blocks: dict[object, _FileBlock] = {}
    for index, entry in enumerate(entries[: detail.max_files]):
        if index >= detail.max_diffed_files:
            remaining_edits = 0
        max_edits = min(remaining_edits, _get_edit_limit(entry, detail, redundant_paths))
        edits = _compute_edits(differ, entry.change) if max_edits else []
        origins: list[str] = []
        if detail is not FULL_DETAIL and set(entry.flags) <= {NUMBER_CHANGED}:
            edits = merged_lines.sort_lost_first(entry.change, edits)
            edits, origins = merged_lines.split_moved_lines(entry.change, edits)
        visible_edits = [edit for edit in edits if edit.risk is not Risk.LINK][:max_edits]
        claim_lines = render_claims(claims_by_path[entry.change.path], detail.max_claims_per_file)
        lines = [
            render_file_row(entry),
            *(_render_edit(edit, detail.max_span_length) for edit in visible_edits),
            *_render_omitted_edits(edits[len(visible_edits) :]),
            *_render_moved_lines(origins, detail),
            *claim_lines,
        ]
        block = _FileBlock(lines, [])
        group_key = () if origins or claim_lines else _get_group_key(entry, edits)
        first_block = blocks.setdefault(group_key or index, block)
        if first_block is block:
            remaining_edits -= len(visible_edits)
        else:
            first_block.identical_paths.append(entry.change.path)
    lines = []
    for block in blocks.values():
        lines += block.lines
        if block.identical_paths:
            paths = format_truncated_list(block.identical_paths, detail.max_names)
            lines.append(build_line(2, f"and the same in {paths}", Style.DIM))
    if not remaining_edits and detail is not BRIEF_DETAIL:
        notice = "The later files' edits are too many to list; `d` at the prompt shows them all."
        lines.append(build_line(1, notice, Style.FLAG))
    return lines + _render_directory_counts(entries[detail.max_files :])


def render_mechanical_changes(
    changeset: Changeset, entries: list[ReviewEntry], detail: DetailLevel
) -> list[StyledLine]:
    """Return one line for each kind of mechanical change."""
    listed = {entry.change.path for entry in entries}
    lines = []
    for kind, title in _MECHANICAL_LABELS.items():
        paths = {change.path for change in changeset.files if change.kind is kind} - listed
        if paths:
            names = format_truncated_list(paths, detail.max_names)
            lines.append(build_line(1, f"{title}: {names}", Style.DIM))
    return lines


def render_file_row(entry: ReviewEntry) -> StyledLine:
    change = entry.change
    counts = f"+{change.added} -{change.removed}"
    name = f"{change.old_path} -> {change.path}" if change.is_moved else change.path
    spans = [
        StyledText(f"{_STATUS_LABELS[change.status]:<10} {counts:<11} "),
        StyledText(redact_secrets(name), Style.PATH),
    ]
    spans += [StyledText(f" [{flag}]", Style.FLAG) for flag in entry.flags]
    spans += [StyledText(f" ({annotation})", Style.DIM) for annotation in _list_annotations(change)]
    return StyledLine(1, spans)


class ReviewReport:
    """The review of a changeset, rendered on demand."""

    def __init__(self, changeset: Changeset, reasons: list[Reason]) -> None:
        self._changeset = changeset
        self._reasons = reasons

    @cached_property
    def text(self) -> str:
        """The brief rendering, whose hash is the token. Its object ids cover omitted content."""
        return render_text(self.render_lines(BRIEF_DETAIL))

    @cached_property
    def entries(self) -> list[ReviewEntry]:
        return rank_files(self._changeset, self._reasons)

    @cached_property
    def summary(self) -> str:
        return summarize_changeset(self._changeset)

    @property
    def token(self) -> str:
        return compute_review_token(self.text)

    def render_lines(self, detail: DetailLevel, notice: str = "") -> list[StyledLine]:
        header_lines = [build_line(0, self.summary, Style.TITLE)]
        if notice:
            header_lines.append(build_line(0, notice, Style.FLAG))
        return [
            *header_lines,
            *self._render_destination(),
            *self._render_body(detail),
            *self._render_totals(),
            *self._render_ids(),
        ]

    def render_changes(self, detail: DetailLevel) -> list[StyledLine]:
        """Render the summary, reasons and files, without destination, totals and ids."""
        return [build_line(0, self.summary, Style.TITLE), *self._render_body(detail)]

    def _render_destination(self) -> list[StyledLine]:
        changeset = self._changeset
        if not changeset.destination:
            return []
        branch = changeset.branch if changeset.tip else f"{changeset.branch} (new)"
        subject, *body = redact_secrets(changeset.message).split("\n")
        fields = [f"branch   {branch}", f"message  {subject}"]
        fields += [f"       | {text}".rstrip() for text in body]
        return _render_section(
            f"Publish to {changeset.destination}", [build_line(1, field) for field in fields]
        )

    def _render_body(self, detail: DetailLevel) -> list[StyledLine]:
        reason_lines = [build_line(1, reason.text) for reason in self._reasons]
        file_lines = render_files(self._changeset, self.entries, detail)
        file_lines += render_mechanical_changes(self._changeset, self.entries, detail)
        return _render_section("Needs review because", reason_lines) + _render_section(
            "Files, riskiest first", file_lines
        )

    def _render_totals(self) -> list[StyledLine]:
        counts = count_changeset(self._changeset).counts
        metrics = [
            metric for metric in LIMITED_METRICS if metric is not Metric.FILES and counts[metric]
        ]
        parts = [f"{METRIC_LABELS[metric]}: {counts[metric]:,}" for metric in metrics]
        total = "; ".join([format_count(len(self._changeset.files), "file"), *parts])
        return _render_section("Totals", [build_line(1, total)])

    def _render_ids(self) -> list[StyledLine]:
        changeset = self._changeset
        commits = [
            build_line(1, f"{commit.short_id} {redact_secrets(commit.subject)[:100]}")
            for commit in changeset.commits[:_MAX_LISTED_COMMITS]
        ]
        if len(changeset.commits) > len(commits):
            commits.append(build_line(1, f"and {len(changeset.commits) - len(commits):,} more"))
        ids = [
            build_line(1, f"base     {changeset.base or 'none'}", Style.DIM),
            build_line(1, f"local    {changeset.head or 'none'}", Style.DIM),
            build_line(1, f"tree     {changeset.tree}", Style.DIM),
        ]
        return ids + _render_section(
            "Unpushed commits" if changeset.destination else "Commits", commits
        )


def compute_review_token(review: str) -> str:
    return xxh3_128_hexdigest(review.encode())[:TOKEN_LENGTH]


class _MergedLineIndex:
    """Finds the lines that moved from a deleted page to another page."""

    def __init__(self, changes: list[ChangedFile]) -> None:
        self._changes = changes
        self._deleted = [change for change in changes if change.was_page and not change.exists]

    def split_moved_lines(
        self, change: ChangedFile, edits: list[WordEdit]
    ) -> tuple[list[WordEdit], list[str]]:
        """Return the edits that are not moved lines, and the origin path of each moved line."""
        if not change.is_page:
            return edits, []
        own_edits, origins = [], []
        for edit in edits:
            is_new_line = [span.style for span in edit.spans] == [Style.ADDED]
            origin = self._origins.get(_normalize_line(edit.spans[0].text)) if is_new_line else None
            if origin:
                origins.append(origin)
            else:
                own_edits.append(edit)
        return own_edits, origins

    def sort_lost_first(self, change: ChangedFile, edits: list[WordEdit]) -> list[WordEdit]:
        """Sort lost text first, since only a few lines of a deleted page are shown."""
        if change.exists or not change.was_page:
            return edits
        body_start = find_body_start(change.old)
        last_header_line = len(change.old[:body_start].splitlines())

        def is_uninformative(edit: WordEdit) -> bool:
            return (
                edit.line <= last_header_line
                or _normalize_line(edit.spans[0].text) in self._retained_lines
            )

        return sorted(edits, key=is_uninformative)

    @cached_property
    def _retained_lines(self) -> set[str]:
        return {
            text
            for change in self._changes
            if change.is_page
            for text in _list_normalized_lines(change.new)
        }

    @cached_property
    def _origins(self) -> dict[str, str]:
        return {
            text: change.path
            for change in self._deleted
            for text in _list_normalized_lines(change.old)
            if len(text.split()) >= _MIN_MOVED_LINE_WORDS
        }


def _get_file_noun(change: ChangedFile) -> str:
    is_record = change.path.endswith(SOURCE_RECORD_FILE)
    return "page" if (change.is_page or change.was_page) and not is_record else "file"


def _list_normalized_lines(data: bytes) -> list[str]:
    return [
        _normalize_line(line) for line in data.decode("utf-8-sig", errors="replace").split("\n")
    ]


def _normalize_line(line: str) -> str:
    """Strip heading markers, since a merge demotes headings."""
    return line.lstrip("#").strip()


def _list_annotations(change: ChangedFile) -> list[str]:
    annotations = []
    if change.lost.words >= MIN_LOST_WORDS:
        annotations.append(f"{format_count(change.lost.words, 'word')} lost")
    if change.size and not change.new:
        annotations.append(f"{format_count(change.size, 'byte')}, not shown")
    if change.existed and change.exists and change.old_mode != change.mode:
        annotations.append(f"mode {change.old_mode} -> {change.mode}")
    return annotations


def _get_group_key(entry: ReviewEntry, edits: list[WordEdit]) -> tuple[object, ...]:
    """Return a key shared by files with identical edits, so that an outlier is listed alone."""
    change = entry.change
    is_plain = change.status is ChangeStatus.MODIFIED and change.old_mode == change.mode
    if entry.flags or not is_plain:
        return ()
    return tuple(tuple(edit.spans) for edit in edits if edit.risk is not Risk.LINK)


def _find_redundant_paths(changeset: Changeset) -> set[str]:
    """Return the new source records, and the new sources that have a text sidecar."""
    new = [change for change in changeset.files if change.kind is ChangeKind.NEW]
    sources = {change.path for change in new if change.role is PathRole.SOURCE}
    records = {change.path for change in new if change.path.endswith(f"/{SOURCE_RECORD_FILE}")}
    return records | {path for path in sources if f"{path}.md" in sources}


def _get_edit_limit(entry: ReviewEntry, detail: DetailLevel, redundant_paths: set[str]) -> int:
    if entry.flags or entry.change.kind is ChangeKind.TEXT:
        return detail.max_edits_per_edited_file
    if entry.change.path in redundant_paths and detail is not FULL_DETAIL:
        return 0
    is_whole_file = entry.change.kind in (ChangeKind.NEW, ChangeKind.DELETED)
    return detail.max_edits_per_whole_file if is_whole_file else 0


def _compute_edits(differ: WordDiffer, change: ChangedFile) -> list[WordEdit]:
    if change.size and not change.new:
        return []
    edits = differ.diff_texts(_decode_for_display(change.old), _decode_for_display(change.new))
    # Truncation drops the end of the list, so low-risk edits are sorted last.
    if not change.existed and (change.is_page or change.is_source):
        header = change.new[: find_body_start(change.new)].removeprefix(BOM)
        header_line_count = len(header.splitlines())
        return sorted(edits, key=lambda edit: edit.line <= header_line_count)
    return sorted(edits, key=lambda edit: edit.risk)


def _decode_for_display(data: bytes) -> str:
    return redact_secrets(normalize_line_ends(data).decode(errors="replace"))


def _render_omitted_edits(edits: list[WordEdit]) -> list[StyledLine]:
    links = [edit for edit in edits if edit.risk is Risk.LINK]
    parts = []
    if len(edits) > len(links):
        parts.append(f"{len(edits) - len(links):,} more")
    if links:
        parts.append(f"links to renamed pages in {format_count(len(links), 'place')}")
    return [build_line(2, f"and {', and '.join(parts)}", Style.DIM)] if parts else []


def _render_moved_lines(origins: list[str], detail: DetailLevel) -> list[StyledLine]:
    if not origins:
        return []
    paths = format_truncated_list(set(origins), detail.max_names)
    text = f"and {format_count(len(origins), 'line')} moved here from {paths}"
    return [build_line(2, text, Style.DIM)]


def _render_edit(edit: WordEdit, max_span_length: int) -> StyledLine:
    spans = [StyledText(f"{edit.line}: ", Style.DIM)]
    for span in edit.spans:
        if len(span.text) > max_span_length:
            span = span._replace(text=f"{span.text[:max_span_length]}…")
        spans.append(_format_whitespace(span))
    return StyledLine(2, spans)


def _format_whitespace(span: StyledText) -> StyledText:
    """Make a whitespace-only edit visible. `escape_unprintable` later escapes its tabs."""
    if span.style is not Style.PLAIN and span.text.isspace():
        return span._replace(text=span.text.replace(" ", "·"))
    return span._replace(text=span.text.replace("\t", " "))


def _render_directory_counts(entries: list[ReviewEntry]) -> list[StyledLine]:
    counts_by_directory: defaultdict[str, Counter[str]] = defaultdict(Counter)
    for entry in entries:
        directory = f"{posixpath.dirname(entry.change.path) or '.'}/"
        if (
            directory not in counts_by_directory
            and len(counts_by_directory) >= _MAX_LISTED_DIRECTORIES
        ):
            directory = "other folders"
        counts_by_directory[directory][_STATUS_LABELS[entry.change.status]] += 1
    lines = []
    for directory, status_counts in counts_by_directory.items():
        counts = ", ".join(f"{count:,} {label}" for label, count in status_counts.items())
        lines.append(build_line(1, f"and in {directory}: {counts}"))
    return lines


def _render_section(title: str, lines: list[StyledLine]) -> list[StyledLine]:
    return [build_line(0, title, Style.HEADING), *lines] if lines else []
