"""The `diff` command: shows unpublished changes as a review, without contacting a remote."""

from collections import defaultdict
from collections.abc import Mapping
from functools import partial
from typing import Annotated, NamedTuple

import typer

from wikitool.changeset.builder import build_changeset
from wikitool.changeset.model import Changeset
from wikitool.commands.base import CommandResult, LocalCommand, Request
from wikitool.commands.context import CommandContext
from wikitool.core.secrets import redact_secrets
from wikitool.core.text import JsonObject
from wikitool.gates.mass_update import evaluate_changeset
from wikitool.gates.reasons import Reason
from wikitool.git.objects import apply_diff_entries, diff_trees
from wikitool.git.status import find_published_base
from wikitool.git.worktree import open_worktree_tree
from wikitool.publish.builder import filter_diff_entries, resolve_repo_paths
from wikitool.review.claims import serialize_claim
from wikitool.review.render import StyledLine, build_line, render_text
from wikitool.review.report import DEFAULT_DETAIL, FULL_DETAIL, DetailLevel, ReviewReport
from wikitool.storage.lock import lock_workspace


class DiffResult(NamedTuple):
    changeset: Changeset
    reasons: list[Reason]


class DiffCommand(LocalCommand[DiffResult]):
    paths: list[str]

    is_read_only = True

    def run(self, context: CommandContext) -> DiffResult:
        published_base = find_published_base(context.repo)
        base = published_base.commit if published_base else None
        with (
            lock_workspace(context.wiki_paths),
            open_worktree_tree(context.wiki_paths) as (repo, tree),
        ):
            if self.paths:
                requested_paths = resolve_repo_paths(context.workspace, self.paths)
                changes = filter_diff_entries(diff_trees(repo, base, tree), requested_paths)
                tree = apply_diff_entries(repo, base, changes)
            changeset = build_changeset(repo, base, tree, repo.wiki_paths.prefix, context.settings)
            changeset.load_all_claims()  # cached now, before the temporary objects are deleted
        return DiffResult(changeset, evaluate_changeset(changeset))


def parse_diff_options(
    paths: Annotated[
        list[str] | None,
        typer.Argument(metavar="[PATH]...", help="Only these pages, files or folders, in full."),
    ] = None,
) -> Request[DiffResult]:
    """Show what is unpublished, as a review would show it. Needs no network.

    Example: wikitool diff
    """
    return Request(
        DiffCommand(paths=paths or []),
        partial(_format_result, FULL_DETAIL if paths else DEFAULT_DETAIL),
    )


def serialize_changed_files(changeset: Changeset) -> list[JsonObject]:
    claims_by_path = defaultdict(list)
    for claim in changeset.load_all_claims():
        claims_by_path[claim.path].append(serialize_claim(claim))
    rows = []
    for change in changeset.files:
        row: JsonObject = {"path": redact_secrets(change.path), "kind": change.kind.value}
        if change.is_moved:
            row["from"] = redact_secrets(change.old_path)
        if change.path in claims_by_path:
            row["claims"] = claims_by_path[change.path]
        rows.append(row)
    return rows


def build_paged_result(
    lines: list[StyledLine], data: Mapping[str, object], closing: str = ""
) -> CommandResult:
    """Return a result that renders `lines`, then `closing`, as plain or colored text."""
    if closing:
        lines = [*lines, build_line(0, closing)]
    return CommandResult(
        text=render_text(lines), data=data, colored=lambda: render_text(lines, colored=True)
    )


def _format_result(detail: DetailLevel, diff_result: DiffResult) -> CommandResult:
    changeset, reasons = diff_result
    data: dict[str, object] = {
        "changes": serialize_changed_files(changeset),
        "reasons": [reason.to_json() for reason in reasons],
    }
    if not changeset.files:
        return CommandResult(text="nothing is unpublished", data=data | {"diff": ""})
    result = build_paged_result(ReviewReport(changeset, reasons).render_changes(detail), data)
    return result.replace(data=data | {"diff": result.text})
