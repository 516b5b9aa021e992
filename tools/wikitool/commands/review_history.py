"""`review COMMIT` and `review --since`: show published work, and ask nothing."""

from collections.abc import Iterator
from itertools import islice, takewhile
from pathlib import Path
from typing import NamedTuple

from wikitool.changeset.builder import ChangesetBuilder
from wikitool.changeset.history import PublishedCommit, RunTrailer, walk_publishes
from wikitool.commands.base import CommandResult, OnDemandRemoteCommand, RemoteOpener
from wikitool.commands.context import CommandContext
from wikitool.commands.diff import build_paged_result, serialize_changed_files
from wikitool.commands.html_option import validate_html_path, write_html
from wikitool.core.errors import CommandError, UsageError
from wikitool.core.secrets import redact_secrets
from wikitool.core.text import (
    JsonObject,
    escape_unprintable,
    format_count,
    format_label,
    format_local_time,
)
from wikitool.git.objects import ObjectReader
from wikitool.git.remote import Remote
from wikitool.git.status import get_last_published_commit
from wikitool.jobs.history import NOT_STARTED_OUTCOMES, list_job_runs
from wikitool.publish.shared_state import sync_shared_state
from wikitool.review.history import SUMMARY_DETAIL, PublishedRun, group_publishes, render_runs
from wikitool.review.render import Style, StyledLine, build_line, render_html
from wikitool.review.report import DEFAULT_DETAIL, FULL_DETAIL
from wikitool.storage.lock import lock_workspace
from wikitool.storage.state_store import StateStore

_MAX_PUBLISHES = 1000
_DEEPEN_COMMIT_COUNTS = (64, 512, 4096)


class HistoryReview(NamedTuple):
    runs: list[PublishedRun]  # newest first
    lines: list[StyledLine]
    remote_error: str | None
    html_path: Path | None


class ReviewHistoryCommand(OnDemandRemoteCommand[HistoryReview]):
    """Falls back to the last fetched history if the remote is unreachable or not allowed."""

    revision: str | None  # if None, all publishes after `since` are shown
    since: float = 0
    html: Path | None
    remote: str | None = None

    def run(self, context: CommandContext, open_remote: RemoteOpener) -> HistoryReview:
        if self.html:
            validate_html_path(self.html, "review.html")
        repo, remote_error = context.repo, None
        tip = get_last_published_commit(repo)
        try:
            with lock_workspace(context.wiki_paths):
                remote = open_remote(self.remote)
                if tip := remote.list_branches().branch_tip:
                    self._fetch_history(remote, tip)
                if error_message := sync_shared_state(context.store, remote):
                    context.feedback.add_notice(error_message)
        except CommandError as error:
            tip, remote_error = get_last_published_commit(repo), error.reason
        with ObjectReader(repo) as reader:
            publishes = self._list_publishes(reader, tip) if tip else []
            if self.revision and not publishes:
                raise _build_unknown_commit_error(self.revision, remote_error)
            complete = [publish for publish in publishes if _has_base(reader, publish)]
            builder = ChangesetBuilder(reader, repo.wiki_paths.prefix, context.settings)
            runs = group_publishes(builder, complete)
            _add_job_runs(context.store, runs, None if self.revision else self.since)
            _add_local_durations(context.store, runs)
            lines = self._render_lines(runs)
        if complete != publishes:
            warning = "This clone is shallow, so earlier publishes are not shown."
            lines.insert(1, build_line(0, warning, Style.FLAG))
        if remote_error:
            warning = f"The remote was not reached, so only local data is shown: {remote_error}"
            lines.insert(1, build_line(0, warning, Style.FLAG))
        if self.html:
            write_html(context, self.html, render_html(lines))
        return HistoryReview(runs, lines, remote_error, self.html)

    def _fetch_history(self, remote: Remote, tip: str) -> None:
        """Fetch `tip`, and deepen a shallow clone until it has the selected publishes' bases."""
        remote.fetch_if_missing(tip)
        for commit_count in _DEEPEN_COMMIT_COUNTS if remote.repo.is_shallow else ():
            with ObjectReader(remote.repo) as reader:
                publishes = self._list_publishes(reader, tip)
                if _has_base(reader, publishes[-1]) if publishes else not self.revision:
                    return
            remote.deepen_history(tip, commit_count)

    def _list_publishes(self, reader: ObjectReader, tip: str) -> list[PublishedCommit]:
        if self.revision:
            return list(_find_publish(reader, self.revision, tip))
        recent = takewhile(lambda item: item.commit.time >= self.since, walk_publishes(reader, tip))
        publishes = list(islice(recent, _MAX_PUBLISHES + 1))
        if len(publishes) > _MAX_PUBLISHES:
            raise UsageError(
                f"--since selects more than {_MAX_PUBLISHES:,} publishes", "Pass a later time."
            )
        return publishes

    def _render_lines(self, runs: list[PublishedRun]) -> list[StyledLine]:
        if self.revision:
            title = f"Published as {runs[0].publishes[0].commit.short_id}" if runs else "Published"
            return render_runs(title, runs, FULL_DETAIL if self.html else DEFAULT_DETAIL)
        start = format_local_time(self.since)
        commit_count = sum(len(run.publishes) for run in runs)
        count = format_count(commit_count, "commit") if commit_count else "nothing"
        detail = DEFAULT_DETAIL if self.html else SUMMARY_DETAIL
        return render_runs(f"Published since {start}: {count}", runs, detail)


def render_history_review(review: HistoryReview) -> CommandResult:
    data = {"runs": list(map(_serialize_run, review.runs)), "offline": review.remote_error}
    result = build_paged_result(review.lines, data)
    data["review"] = result.text
    if review.html_path:
        return CommandResult(text=f"wrote {escape_unprintable(str(review.html_path))}", data=data)
    return result.replace(data=data)


def _find_publish(reader: ObjectReader, revision: str, tip: str) -> Iterator[PublishedCommit]:
    """Yield the publish that ends at `revision`, if that is an ancestor of `tip`."""
    commit = reader.repo.resolve_commit(revision)
    if commit and reader.repo.is_ancestor(commit, tip):
        publish = next(walk_publishes(reader, commit))
        base = reader.read_commit(publish.base) if publish.base else None
        # A forge's merge has the tree of the merged branch, so compare it with its first parent.
        is_merge = base and base.tree == publish.commit.tree and len(publish.commit.parents) > 1
        yield publish._replace(base=publish.commit.parents[0]) if is_merge else publish


def _has_base(reader: ObjectReader, publish: PublishedCommit) -> bool:
    return publish.base is None or reader.get_info(publish.base) is not None


def _build_unknown_commit_error(revision: str, remote_error: str | None) -> CommandError:
    cause = f" (the remote was not reached: {remote_error})" if remote_error else ""
    return CommandError(
        f"{format_label(revision)} is neither a review's token nor a published commit{cause}",
        "`wikitool inbox` lists both, and `wikitool diff` shows unpublished work.",
    )


def _add_job_runs(store: StateStore, runs: list[PublishedRun], since: float | None) -> None:
    """Complete `runs` from the job history, and add its runs after `since` that published none."""
    runs_by_name = {run.trailer.run: run for run in runs}
    for record in list_job_runs(store):
        run = runs_by_name.get(record.run)
        if run is None:
            if since is None or record.started_at < since:
                continue
            run = PublishedRun(RunTrailer(run=record.run, job=record.job), record.started_at)
            runs.append(run)
        run.outcome = "no end reported" if record.duration_seconds is None else record.outcome
        run.proposals, run.token_count = record.proposals, record.tokens
        if record.outcome not in NOT_STARTED_OUTCOMES:
            run.duration_seconds = record.duration_seconds
    runs.sort(key=lambda run: -run.timestamp)


def _add_local_durations(store: StateStore, runs: list[PublishedRun]) -> None:
    """Take the duration of each run that has none from this checkout's journal, if it is there."""
    run_keys = {row.name: row.key for row in store.list_runs() if not row.agent}
    for run in runs:
        if run.duration_seconds is None and run.trailer.run in run_keys:
            timestamps = [entry["at"] for entry in store.get_journal(run_keys[run.trailer.run])]
            run.duration_seconds = max(timestamps) - min(timestamps) if timestamps else None


def _serialize_run(run: PublishedRun) -> JsonObject:
    return {
        "run": run.trailer.run or None,
        "job": run.trailer.job or None,
        "agent": run.trailer.agent or None,
        "at": run.timestamp,
        "outcome": run.outcome,
        "seconds": run.duration_seconds,
        "tokens": run.token_count,
        "sources": sorted(map(redact_secrets, run.sources)),
        "published": [publish.commit.id for publish in run.publishes],
        "proposals": run.proposals,
        "changes": [row for item in run.changesets for row in serialize_changed_files(item)],
    }
