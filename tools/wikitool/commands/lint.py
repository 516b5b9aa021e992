"""`lint`: reports findings in the wiki, in some of its files, or since a commit."""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import Annotated, NamedTuple

import typer

from wikitool.agents.caller import CheckOutcome
from wikitool.changeset.builder import build_changeset
from wikitool.commands.base import CommandResult, LocalCommand, Request
from wikitool.commands.context import CommandContext
from wikitool.commands.index import update_index
from wikitool.core.errors import CommandError, UsageError
from wikitool.core.text import escape_unprintable, format_count, format_truncated_list, hash_values
from wikitool.gates.policy import list_violations
from wikitool.git.repository import Repository
from wikitool.git.status import DiffBase, find_published_base, resolve_diff_base
from wikitool.git.worktree import open_worktree_tree
from wikitool.links.findings import FIXABLE_LINK_KINDS, Finding, FindingKind
from wikitool.links.graph import LinkGraph
from wikitool.links.lint import (
    FindingList,
    LintScope,
    WikiFindings,
    find_changed_files,
    find_new_errors,
    find_new_findings,
)
from wikitool.links.lookup import find_page_in_graph
from wikitool.links.rewrite import LinkRewrite, plan_link_fixes
from wikitool.publish.exclusions import list_omitted_paths
from wikitool.search.duplicates import find_duplicate_pages
from wikitool.storage.lock import lock_workspace

_MAX_FINDINGS_PER_KIND = 50
_MAX_HASHED_ERRORS = 20
_PUBLISHED_CHECK_NAME = "lint of the published pages"
_MAX_IMPLICITLY_COMPARED_FILES = 1000  # above this, only --changed separates new errors
_MAX_CHARACTERS_PER_KIND = 2000
_MAX_DETAIL_LENGTH = 200


class LintReport(NamedTuple):
    counts: dict[FindingKind, int]
    listed: dict[FindingKind, list[Finding]]
    page_count: int
    base: str | None  # the name of the commit that findings are compared with
    new_errors: list[Finding] | None = None  # set if a whole-wiki lint compared with `base`
    fixed: Sequence[str] = ()

    @property
    def error_count(self) -> int:
        return sum(count for kind, count in self.counts.items() if kind.is_error)


class LintCommand(LocalCommand[LintReport]):
    paths: Sequence[str]
    changed: bool
    base: str | None
    fix: bool
    kinds: Sequence[FindingKind]
    everything: bool

    def run(self, context: CommandContext) -> LintReport:
        fixed: list[str] = []
        if self.fix:
            with lock_workspace(context.wiki_paths):
                fixed = context.writer.run_with_retry(lambda: self._apply_fixes(context))
        violations = self._find_violations(context)
        report = context.citations.run_with_link_graph(
            lambda graph: _LintPass(self, context, graph, violations).build_report()
        )
        return report._replace(fixed=fixed)

    @property
    def is_whole_wiki(self) -> bool:
        return not (self.paths or self.changed)

    def resolve_base(self, repo: Repository) -> DiffBase | None:
        return resolve_diff_base(repo, self.base) if self.base else find_published_base(repo)

    def _find_violations(self, context: CommandContext) -> list[Finding]:
        """Evaluate `[[rules]]` on git objects, so that the result is the one of a publish."""
        if not (self.changed and context.settings.rules) or context.wiki_paths.is_read_only:
            return []
        base = self.resolve_base(context.repo)
        wiki_paths, commit = context.wiki_paths, base.commit if base else None
        with lock_workspace(wiki_paths), open_worktree_tree(wiki_paths) as (repo, tree):
            changeset = build_changeset(repo, commit, tree, wiki_paths.prefix, context.settings)
        return [Finding(FindingKind.POLICY, *violation) for violation in list_violations(changeset)]

    def _apply_fixes(self, context: CommandContext) -> list[str]:
        # A fixed file would no longer match the run's baseline, and would be published.
        omitted_paths = list_omitted_paths(context.publish_session)
        if omitted_pages := list(filter(context.workspace.is_page, omitted_paths)):
            names = format_truncated_list(sorted(omitted_pages))
            context.feedback.add_notice(f"--fix skips what this run does not publish: {names}")

        def plan_fixes(graph: LinkGraph) -> tuple[LinkRewrite, bool]:
            findings = _LintPass(self, context, graph, []).findings
            fixable_pages = {
                finding.path
                for kind in FIXABLE_LINK_KINDS
                for finding in findings.get_first(kind, None)
            }
            needs_index = self.is_whole_wiki or findings.counts[FindingKind.UNINDEXED] > 0
            return plan_link_fixes(graph, sorted(fixable_pages - omitted_paths)), needs_index

        link_fixes, needs_index = context.citations.run_with_link_graph(plan_fixes)
        context.writer.save_changes(link_fixes.changes)
        index_changes = update_index(context, omitted_paths).changes if needs_index else {}
        return sorted({*link_fixes.changes, *index_changes})


class _LintPass:
    """The findings that `command` selects, for one state of the graph."""

    def __init__(
        self,
        command: LintCommand,
        context: CommandContext,
        graph: LinkGraph,
        violations: list[Finding],
    ) -> None:
        self._violations = violations
        self._command = command
        self._context = context
        self._graph = graph
        self._repo = repo = context.repo
        paths = sorted({find_page_in_graph(graph, name) for name in command.paths})
        self._scope = LintScope([] if "." in paths else paths, context.settings.lint_exclude)
        self._base = command.resolve_base(repo)
        self._changed_files = self._base and find_changed_files(
            graph.page_cache, repo, self._base.commit
        )
        self.findings = self._collect_findings()

    def build_report(self) -> LintReport:
        command, findings = self._command, self.findings
        counts = {kind: findings.counts[kind] for kind in FindingKind if findings.counts[kind]}
        limit = None if command.everything else _MAX_FINDINGS_PER_KIND
        listed_kinds = [kind for kind in counts if kind in command.kinds or not command.kinds]
        report = LintReport(
            counts=counts,
            listed={kind: findings.get_first(kind, limit) for kind in listed_kinds},
            page_count=len(self._graph.pages),
            base=self._base.name if self._base else None,
        )
        if FindingKind.DUPLICATE_PAGE in command.kinds and (duplicates := self._find_duplicates()):
            report.counts[FindingKind.DUPLICATE_PAGE] = len(duplicates)
            report.listed[FindingKind.DUPLICATE_PAGE] = duplicates[:limit]
        if report.error_count and command.is_whole_wiki:
            report = report._replace(new_errors=self._find_new_errors())
        self._context.feedback.evidence.checks += self._build_check_outcomes(report)
        return report

    def _collect_findings(self) -> FindingList:
        changed_files = self._changed_files
        if not (self._command.changed and changed_files):
            may_have_private = changed_files.may_have_private if changed_files else True
            return WikiFindings(self._graph, self._scope, may_have_private=may_have_private)
        if changed_files.blobs:
            findings = self._filter_by_scope(
                find_new_findings(self._graph, self._repo, changed_files)
            )
            return FindingList(findings + self._filter_by_scope(self._violations))
        if not self._command.base and not self._repo.get_symbolic_ref("HEAD"):
            raise CommandError(
                "HEAD is detached and no file differs from it, so there is no work to compare",
                "Pass the commit that the work started from, as in --base origin/main.",
            )
        return FindingList([])

    def _find_duplicates(self) -> list[Finding]:
        """Return the pairs with a selected page, unless `lint.exclude` matches either page."""
        linted = LintScope([], self._context.settings.lint_exclude)
        selected = set(self._scope.filter_paths(self._graph.page_cache.signatures))
        if self._command.changed and self._changed_files:
            selected.intersection_update(self._changed_files.blobs)
        return [
            Finding(FindingKind.DUPLICATE_PAGE, pair.source, 1, pair.format_merge_command())
            for pair in find_duplicate_pages(self._graph.page_cache)
            if selected & {pair.source, pair.target}
            and all(map(linted.contains_path, (pair.source, pair.target)))
        ]

    def _find_new_errors(self) -> list[Finding] | None:
        changed_files = self._changed_files
        if not changed_files or len(changed_files.blobs) > _MAX_IMPLICITLY_COMPARED_FILES:
            return None
        return (
            self._filter_by_scope(find_new_errors(self._graph, self._repo, changed_files))
            if changed_files.blobs
            else []
        )

    def _filter_by_scope(self, findings: list[Finding]) -> list[Finding]:
        return [finding for finding in findings if self._scope.contains_path(finding.path)]

    def _build_check_outcomes(self, report: LintReport) -> list[CheckOutcome]:
        """Report the run's errors as one check, and the published errors as another."""
        fingerprint = self._graph.compute_fingerprint()
        run_errors, run_error_count = report.new_errors, len(report.new_errors or [])
        if run_errors is None:
            kinds = [kind for kind in report.counts if kind.is_error]
            run_errors = [
                error
                for kind in kinds
                for error in self.findings.get_first(kind, _MAX_HASHED_ERRORS)
            ]
            run_error_count = report.error_count
        name = " ".join(["lint", *self._scope.paths])
        outcomes = [
            CheckOutcome(
                name, fingerprint, _hash_failure(run_error_count, run_errors[:_MAX_HASHED_ERRORS])
            )
        ]
        if self._command.is_whole_wiki and (
            report.new_errors is not None or not report.error_count
        ):
            outcomes.append(
                CheckOutcome(
                    _PUBLISHED_CHECK_NAME,
                    fingerprint,
                    _hash_failure(report.error_count - run_error_count, []),
                )
            )
        return outcomes


def parse_lint_options(
    paths: Annotated[
        list[str] | None,
        typer.Argument(metavar="[PATH]...", help="Only these pages or directories."),
    ] = None,
    changed: Annotated[
        bool, typer.Option("--changed", help="Only the findings that unpublished work introduced.")
    ] = False,
    base: Annotated[
        str | None,
        typer.Option(metavar="REF", help="Only the findings introduced since this commit, for CI."),
    ] = None,
    fix: Annotated[
        bool, typer.Option("--fix", help="First fix the index, and alias and case links.")
    ] = False,
    kind: Annotated[list[str] | None, typer.Option(help="List only this kind; may repeat.")] = None,
    everything: Annotated[
        bool, typer.Option("--all", help="List every finding, not the first few.")
    ] = False,
) -> Request[LintReport]:
    """Find broken links, bad front matter, orphans and uncited sources. Exits 1 on errors.

    Example: wikitool lint --changed
    """
    if base == "":
        raise UsageError("--base is empty", "Pass a commit, as in --base origin/main.")
    command = LintCommand(
        paths=paths or [],
        changed=changed or base is not None,
        base=base,
        fix=fix,
        kinds=[_parse_kind(name) for name in kind or []],
        everything=everything,
    )
    return Request(command, partial(_format_report, command))


def _hash_failure(count: int, errors: list[Finding]) -> int:
    return hash_values(count, *[(error.path, error.detail) for error in errors]) if count else 0


def _parse_kind(name: str) -> FindingKind:
    try:
        return FindingKind(name)
    except ValueError:
        error_message = f"there is no kind {escape_unprintable(name)}"
        raise UsageError(error_message, f"Name one of: {', '.join(FindingKind)}") from None


def _format_report(command: LintCommand, report: LintReport) -> CommandResult:
    warnings = sum(report.counts.values()) - report.error_count
    lines = [f"fixed {format_count(len(report.fixed), 'page')}"] if command.fix else []
    for kind, findings in report.listed.items():
        count = report.counts[kind]
        lines.append(f"{kind.severity}: {kind} ({count:,}): {kind.description}")
        lines += _format_findings(command, findings, count, f"--kind {kind}")
    lines += _format_new_errors(command, report)
    totals = f"{format_count(report.error_count, 'error')}, {format_count(warnings, 'warning')}"
    lines.append(escape_unprintable(f"{totals} {_format_scope(command, report)}"))
    data = {
        "errors": report.error_count,
        "warnings": warnings,
        "counts": report.counts,
        "findings": [
            _serialize_finding(finding) for group in report.listed.values() for finding in group
        ],
        "fixed": report.fixed,
    }
    if report.new_errors is not None:
        data["new"] = list(map(_serialize_finding, report.new_errors[:_MAX_FINDINGS_PER_KIND]))
    return CommandResult(text="\n".join(lines), data=data, failed=report.error_count > 0)


def _format_new_errors(command: LintCommand, report: LintReport) -> Iterator[str]:
    new = report.new_errors
    if new is None or len(new) == report.error_count:
        return
    if not new:
        yield f"no error is new since {report.base}; `wikitool lint --changed` leaves the old out"
        return
    yield f"new since {report.base}: {format_count(len(new), 'error')}"
    labeled = [error._replace(detail=f"{error.kind}: {error.detail}") for error in new]
    yield from _format_findings(command, labeled, len(new), "--changed")


def _format_findings(
    command: LintCommand, findings: list[Finding], count: int, options: str
) -> list[str]:
    rows, remaining_characters = [], _MAX_CHARACTERS_PER_KIND
    for finding in findings:
        text = f"{finding.path}:{finding.line_number}  {finding.detail[:_MAX_DETAIL_LENGTH]}"
        if finding.kind is FindingKind.DUPLICATE_PAGE:
            text = finding.detail  # a command, which has the path and must not be truncated
        row = escape_unprintable(f"  {text}".rstrip())
        remaining_characters -= len(row)
        if remaining_characters < 0 and not command.everything:
            break
        rows.append(row)
    if count > len(rows):
        is_narrowed = command.paths or command.changed
        prefix = "add" if is_narrowed else "wikitool lint"
        rows.append(f"  and {count - len(rows):,} more: {prefix} {options} --all")
    return rows


def _format_scope(command: LintCommand, report: LintReport) -> str:
    if command.changed and report.base:
        return f"new since {report.base}"
    if command.paths:
        return f"in {command.paths[0] if len(command.paths) == 1 else 'those paths'}"
    return f"in {format_count(report.page_count, 'page')}"


def _serialize_finding(finding: Finding) -> dict[str, object]:
    return {
        "kind": finding.kind,
        "path": finding.path,
        "line": finding.line_number,
        "detail": finding.detail,
        "severity": finding.kind.severity,
    }
