"""`ingest`: stores files as sources, each with its text converted to Markdown."""

from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, NamedTuple

import typer

from wikitool.commands.base import CommandResult, LocalCommand, Request
from wikitool.commands.context import CommandContext
from wikitool.commands.output import read_stdin
from wikitool.core.errors import CommandError, UsageError
from wikitool.core.terminal import track_progress
from wikitool.core.text import JsonObject, format_count, format_truncated_list, hash_values
from wikitool.links.graph import LinkGraph
from wikitool.markdown.document import Section
from wikitool.publish.proposals import map_proposed_sources
from wikitool.runs.baseline import record_ingested_paths
from wikitool.search.related import find_related_pages
from wikitool.sources.convert import is_plain_text
from wikitool.sources.edition_diff import ChangedPassage
from wikitool.sources.ingest import (
    MAX_SOURCE_BYTES,
    IngestPlan,
    IngestPlanner,
    IngestStatus,
    SourceFile,
    build_source_file,
    build_source_outline,
    read_source_file,
)
from wikitool.sources.records import plan_record_append, save_private_record
from wikitool.storage.lock import lock_workspace
from wikitool.storage.snapshots import RetentionPolicy

_STDIN_ARGUMENT = "-"
_INSTRUCTIONS_PATH = "instructions/ingest.md"
_MIN_FILES_FOR_PROGRESS = 3
_MIN_OUTLINED_BYTES = 8000  # a shorter text is read in full, so it needs no outline
_MAX_LISTED_PAGES = 10
_MAX_LISTED_PASSAGES = 12
_MAX_LISTED_RANGES = 30


class IngestedFile(NamedTuple):
    file: str
    plan: IngestPlan
    sha256: str
    byte_count: int  # of the converted text
    line_count: int
    outline: list[Section]
    warnings: list[str]
    related_pages: list[str]
    snapshot_id: str | None  # the snapshot of a replaced sidecar
    proposal: str | None  # the name of the proposal, if the status is PROPOSED

    def to_json(self) -> JsonObject:
        passages = self.plan.passages
        return {
            "file": self.file,
            "status": self.plan.status,
            "source": self.plan.source_path,
            "text": self.plan.text_path,
            "sha256": self.sha256,
            "bytes": self.byte_count,
            "lines": self.line_count,
            "outline": [section.to_json() for section in self.outline],
            "doubts": self.warnings,
            "related": self.related_pages,
            "cited_by": self.plan.citing_pages,
            "replaces": self.plan.replaced_path,
            "passages": list(map(_serialize_passage, (passages or [])[:_MAX_LISTED_PASSAGES])),
            "passage_count": None if passages is None else len(passages),
            "snapshot": self.snapshot_id,
            "proposal": self.proposal,
        }


class FailedIngest(NamedTuple):
    file: str
    error: CommandError

    def to_json(self) -> JsonObject:
        return {"file": self.file, "reason": self.error.reason, "next": self.error.next_step}


class IngestResult(NamedTuple):
    outcomes: list[IngestedFile | FailedIngest]
    has_instructions: bool  # whether the wiki has a page at _INSTRUCTIONS_PATH


class IngestCommand(LocalCommand[IngestResult]):
    files: list[str]
    name: str  # overrides the file name
    replaced_name: str
    stdin: bytes

    def run(self, context: CommandContext) -> IngestResult:
        has_instructions = (context.workspace.root / _INSTRUCTIONS_PATH).is_file()
        files = track_progress(self.files, "Ingesting", _MIN_FILES_FOR_PROGRESS)
        proposed = map_proposed_sources(context.workspace)
        outcomes = [self._ingest_file(context, file, proposed) for file in files]
        context.feedback.evidence.content_hashes = {
            hash_values(item.sha256 if isinstance(item, IngestedFile) else item.error.reason)
            for item in outcomes
        }
        return IngestResult(outcomes, has_instructions)

    def _ingest_file(
        self, context: CommandContext, file: str, proposed: dict[str, str]
    ) -> IngestedFile | FailedIngest:
        try:
            if file == _STDIN_ARGUMENT:
                source = build_source_file(self.stdin, self.name)
            else:
                source = read_source_file(_get_original_file(context, Path(file)), self.name)
            with lock_workspace(context.wiki_paths):
                return context.writer.run_with_retry(
                    lambda: _store_source(context, file, source, proposed, self.replaced_name)
                )
        except CommandError as error:
            return FailedIngest(file, error)


def parse_ingest_options(
    files: Annotated[
        list[str], typer.Argument(metavar="FILE...", help="Files, or - for stdin with --name.")
    ],
    name: Annotated[
        str,
        typer.Option(
            help="The name to keep one file under, such as talk.html.", show_default=False
        ),
    ] = "",
    replaces: Annotated[
        str,
        typer.Option(
            metavar="SOURCE", help="Keep one file as a new edition of SOURCE.", show_default=False
        ),
    ] = "",
) -> Request[IngestResult]:
    """Keep PDF, Office, EPUB, HTML, text or image files as sources, with readable Markdown.

    Example: wikitool ingest ~/Downloads/paper.pdf
    """
    if _STDIN_ARGUMENT in files and not name:
        raise UsageError(
            "reading stdin requires --name", "Add a name with the format's suffix: --name talk.html"
        )
    if (name or replaces) and len(files) > 1:
        option = "--name" if name else "--replaces"
        raise UsageError(
            f"{option} applies to one file, but {len(files)} were passed",
            "Ingest the files one at a time.",
        )
    stdin = read_stdin(MAX_SOURCE_BYTES) if _STDIN_ARGUMENT in files else b""
    command = IngestCommand(files=files, name=name, replaced_name=replaces, stdin=stdin)
    return Request(command, _format_result)


def _get_original_file(context: CommandContext, file: Path) -> Path:
    """Return the stored source if `file` is its sidecar, which is no edition of its own."""
    directory = context.workspace.root / context.workspace.sources_directory
    is_stored_text = file.suffix == ".md" and file.resolve().is_relative_to(directory)
    return file.with_suffix("") if is_stored_text and file.with_suffix("").is_file() else file


def _store_source(
    context: CommandContext,
    file: str,
    source: SourceFile,
    proposed: dict[str, str],
    replaced_name: str,
) -> IngestedFile:
    def plan_ingest(graph: LinkGraph) -> tuple[IngestPlan, list[str]]:
        plan = IngestPlanner(graph, source, replaced_name).build_plan()
        return plan, find_related_pages(graph.page_cache, source.converted.text)

    plan, related_pages = context.citations.run_with_link_graph(plan_ingest)
    proposal = proposed.get(source.sha256) if plan.record else None
    if proposal:
        plan = plan._replace(status=IngestStatus.PROPOSED, text_path=None, changes={}, record=None)
    snapshot_id = _apply_plan(context, plan)
    if not context.is_user:
        paths = context.workspace.list_with_sidecar(plan.source_path)
        record_ingested_paths(context.store, context.caller.run.name, paths)
    text = (context.workspace.read_bytes(plan.text_path) if plan.text_path else None) or b""
    return IngestedFile(
        file=file,
        plan=plan._replace(changes={}),  # release the file contents before the next file is read
        sha256=source.sha256,
        byte_count=len(text),
        line_count=len(text.splitlines()),
        outline=build_source_outline(text, is_plain=is_plain_text(plan.source_path, source.data)),
        warnings=source.converted.warnings,
        related_pages=related_pages,
        snapshot_id=snapshot_id,
        proposal=proposal,
    )


def _apply_plan(context: CommandContext, plan: IngestPlan) -> str | None:
    """Write the files of `plan`, and return the id of the snapshot if one was created."""
    workspace = context.workspace
    changes = dict(plan.changes)
    if plan.is_private:
        private_files = workspace.private_files
        private_files.mark_paths(changes.keys() - private_files.filter_ignored(changes))
    elif plan.record:
        changes |= plan_record_append(workspace, [plan.record])
    # A replaced sidecar may have manual edits, so it always gets a snapshot.
    policy = RetentionPolicy.CHANGED_FILES if plan.replaces_text else RetentionPolicy.IF_UNCOMMITTED
    snapshot = context.writer.save_changes(changes, retention=policy)
    if plan.is_private and plan.record:
        save_private_record(workspace, plan.record)
    if plan.changes:
        context.writer.warn_if_unpublishable(plan.changes)
    return snapshot.id if snapshot else None


def _serialize_passage(passage: ChangedPassage) -> JsonObject:
    return {
        "first": passage.first_line,
        "last": passage.last_line,
        "old": passage.old,
        "new": passage.new,
    }


def _format_result(result: IngestResult) -> CommandResult:
    lines, sources, failures = [], [], []
    for outcome in result.outcomes:
        if isinstance(outcome, FailedIngest):
            error = outcome.error
            lines.append(f"error: {outcome.file}: {error.reason}. {error.next_step}")
            failures.append(outcome.to_json())
        else:
            lines += _format_ingested_file(outcome)
            lines.append(f"  next: {_format_next_step(outcome.plan, result.has_instructions)}")
            sources.append(outcome.to_json())
    data = {"sources": sources, "failed": failures}
    return CommandResult.from_lines(lines, data, failed=bool(failures))


def _format_ingested_file(source: IngestedFile) -> list[str]:
    plan = source.plan
    lines = [f"{_format_status(plan)} {plan.source_path}"]
    if source.proposal:
        lines.append(f"  proposal: {source.proposal}")
    if plan.text_path:
        size = format_count(source.byte_count, "byte")
        lines.append(f"  text: {format_count(source.line_count, 'line')}, {size}")
    if source.snapshot_id:
        command = f"`wikitool restore {source.snapshot_id} {plan.text_path}`"
        lines.append(f"  replaced: its previous text, with any manual edits; {command} restores it")
    if source.byte_count > _MIN_OUTLINED_BYTES:
        lines += [f"    {section}" for section in source.outline]
    lines += [f"  doubt: {warning}" for warning in source.warnings]
    if plan.replaced_path:
        lines += _format_edition(plan)
    if plan.citing_pages:
        lines.append(f"  cited by: {format_truncated_list(plan.citing_pages, _MAX_LISTED_PAGES)}")
    if source.related_pages:
        lines.append(f"  related: {', '.join(source.related_pages)}")
    return lines


def _format_edition(plan: IngestPlan) -> Iterator[str]:
    if plan.replaced_path != plan.source_path:
        yield f"  replaces: {plan.replaced_path}"
    if plan.passages is None:
        yield "  passages: not compared, because the text of one edition is unavailable"
        return
    yield f"  passages: {len(plan.passages):,} changed"
    ranges = [f"{passage.first_line}-{passage.last_line}" for passage in plan.passages]
    for line_range, passage in zip(ranges, plan.passages[:_MAX_LISTED_PASSAGES], strict=False):
        yield f"    lines {line_range}"
        excerpts = {"-": passage.old, "+": passage.new}
        yield from (f"      {sign} {text}" for sign, text in excerpts.items() if text)
    if unlisted := ranges[_MAX_LISTED_PASSAGES:]:
        rest = ", ".join(unlisted[:_MAX_LISTED_RANGES])
        yield f"    also lines {rest}{', …' if len(unlisted) > _MAX_LISTED_RANGES else ''}"


def _format_status(plan: IngestPlan) -> str:
    if plan.is_reconverted:
        return "converted again"
    return "already have" if plan.status is IngestStatus.KNOWN else plan.status


def _format_next_step(plan: IngestPlan, has_instructions: bool) -> str:
    if plan.status is IngestStatus.PROPOSED:
        return "nothing; that proposal has this source, and waits for a user's review"
    prefix = f"read {plan.text_path or plan.source_path}, then"
    if not plan.citing_pages:
        reference = f" ({_INSTRUCTIONS_PATH})" if has_instructions else ""
        return f"{prefix} write a page with `sources: [{plan.source_path}]`{reference}"
    if plan.is_reconverted:
        return f"{prefix} check the pages that were written from its earlier text"
    if plan.status is IngestStatus.CHANGED:
        if plan.passages:
            prefix = f"read lines of {plan.text_path} only if the excerpts are not enough, then"
        citation = "" if plan.replaced_path == plan.source_path else f", citing {plan.source_path}"
        return f"{prefix} update the pages that cite its earlier version{citation}"
    return "nothing; it is ingested and cited"
