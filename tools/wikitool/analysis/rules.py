"""Suggests `[[rules]]` from a wiki's pages, and replays rules on its git history."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, replace

from wikitool.analysis.calibrate import diff_ordinary_commits
from wikitool.changeset.builder import ChangesetBuilder
from wikitool.changeset.model import Changeset
from wikitool.core.config import Settings, SettingsTable
from wikitool.core.page_rules import get_page_rule
from wikitool.core.paths import PathRole, include_parent_directories
from wikitool.core.terminal import track_progress
from wikitool.core.text import JsonObject, fold_case
from wikitool.gates.policy import check_policy, list_field_values
from wikitool.git.objects import ObjectReader
from wikitool.git.repository import Repository
from wikitool.links.findings import FindingKind
from wikitool.links.graph import LinkGraph
from wikitool.links.index_locator import IndexLocator

_MIN_PAGE_COUNT = 10
_MIN_CONFORMING_RATIO = 0.95
_MAX_ALLOWED_VALUES = 8
_MIN_PAGES_PER_VALUE = 5
_MAX_SUGGESTIONS = 10
_MAX_REPLAYED_COMMITS = 100
_MIN_COMMITS_FOR_PROGRESS = 20
_CATEGORY_PATTERN = r"[^\W\d]+(?:[-_][^\W\d]+)*"  # excludes dates, names, paths and links
_SUGGESTED_KINDS = (FindingKind.FRONT_MATTER, FindingKind.MISSING_PAGE, FindingKind.MISSING_FILE)

type _FieldValues = dict[str, list[str]]  # the case-folded values of each non-empty field


@dataclass
class RuleReplay:
    """How many of the recent commits one `[[rules]]` table would have refused."""

    rule: SettingsTable
    is_configured: bool
    commit_count: int = 0
    refusal_count: int = 0

    def to_json(self) -> JsonObject:
        return {
            "rule": self.rule,
            "configured": self.is_configured,
            "commits": self.commit_count,
            "refused": self.refusal_count,
        }


def suggest_rules(graph: LinkGraph, settings: Settings) -> list[SettingsTable]:
    """Return rules that nearly all pages already follow, and that `settings` lacks."""
    paths = graph.list_by_role(PathRole.PAGE)
    if len(paths) < _MIN_PAGE_COUNT:
        return []
    pages_by_directory: dict[str, dict[str, _FieldValues]] = defaultdict(dict)
    for path in paths:
        front_matter = graph.load_document(path).front_matter
        if front_matter.error_message:
            continue
        field_values = {
            field: list(map(fold_case, values))
            for field in front_matter.fields
            if (values := list_field_values(front_matter, field))
        }
        for directory in ("", *include_parent_directories([path]) - {path}):
            if f"{directory}/".startswith(settings.pages):
                pages_by_directory[directory][path] = field_values
    rules: list[SettingsTable] = []
    if kinds := _suggest_denied_kinds(graph, paths, settings):
        rules.append({"paths": [_format_pattern(settings.pages.rstrip("/"))], "deny_lint": kinds})
    # A directory precedes its subdirectories, whose rules then need not repeat its own.
    for directory, pages in sorted(
        pages_by_directory.items(), key=lambda item: (-len(item[1]), item[0])
    ):
        if len(pages) < _MIN_PAGE_COUNT or len(rules) == _MAX_SUGGESTIONS:
            break
        if requirements := dict(_suggest_field_requirements(pages, [*settings.rules, *rules])):
            rules.append({"paths": [_format_pattern(directory)], **requirements})
    return rules


def replay_rules(
    repo: Repository, settings: Settings, suggested: list[SettingsTable]
) -> list[RuleReplay]:
    """Evaluate each configured and each `suggested` rule alone on the recent commits."""
    replays = [
        RuleReplay({key: value for key, value in rule.items() if value}, is_configured=True)
        for rule in settings.rules
    ]
    replays += [RuleReplay(rule, is_configured=False) for rule in suggested]
    if not replays:
        return []
    with ObjectReader(repo) as objects:
        all_rules = settings.replace_rules([replay.rule for replay in replays])
        builder = ChangesetBuilder(objects, repo.wiki_paths.prefix, all_rules)
        diffs = diff_ordinary_commits(objects, _MAX_REPLAYED_COMMITS)
        for commit, entries in track_progress(diffs, "Replaying rules", _MIN_COMMITS_FOR_PROGRESS):
            changeset = builder.build_for_policy(commit.parents[0], commit.id, entries)
            for replay in replays:
                replay.commit_count += 1
                replay.refusal_count += _is_refused(changeset, replay.rule)
    return replays


def _is_refused(changeset: Changeset, rule: SettingsTable) -> bool:
    findings = [
        finding
        for finding in changeset.denied_findings
        if finding.kind in get_page_rule([rule], finding.path).deny_lint
    ]
    settings = changeset.settings.replace_rules([rule])
    return bool(check_policy(replace(changeset, settings=settings, denied_findings=findings)))


def _suggest_denied_kinds(graph: LinkGraph, paths: list[str], settings: Settings) -> list[str]:
    affected_pages = {kind: list(graph.list_with_finding(kind)) for kind in _SUGGESTED_KINDS}
    if (locator := IndexLocator(graph)).indexes:
        affected_pages[FindingKind.UNINDEXED] = locator.find_unlisted_pages()
    return [
        kind.value
        for kind, pages in affected_pages.items()
        if len(paths) - len(pages) >= _MIN_CONFORMING_RATIO * len(paths)
        and not any(kind in rule["deny_lint"] for rule in settings.rules)
    ]


def _suggest_field_requirements(
    pages: dict[str, _FieldValues], rules: list[SettingsTable]
) -> Iterator[tuple[str, object]]:
    """Yield the keys and values of a rule for `pages` that adds to `rules`."""
    page_counts: Counter[str] = Counter()
    unrequired: set[str] = set()
    unrestricted: set[str] = set()
    for path, field_values in pages.items():
        rule = get_page_rule(rules, path)
        page_counts.update(field_values.keys())
        unrequired |= field_values.keys() - rule.required_fields
        unrestricted |= field_values.keys() - rule.allowed_values
    fields = [f for f, count in page_counts.items() if count >= _MIN_CONFORMING_RATIO * len(pages)]
    value_counts = {
        field: Counter(value for values in pages.values() for value in values.get(field, []))
        for field in fields
    }
    if required_fields := [field for field in fields if field in unrequired]:
        yield "required_fields", required_fields
    allowed_values = {
        field: sorted(value_counts[field])
        for field in fields
        if field in unrestricted and _is_closed_vocabulary(value_counts[field], len(pages))
    }
    if allowed_values:
        yield "allowed_values", allowed_values


def _is_closed_vocabulary(value_counts: Counter[str], page_count: int) -> bool:
    """A value that occurs only once suggests that new pages will bring more."""
    return (
        len(value_counts) <= min(_MAX_ALLOWED_VALUES, page_count // _MIN_PAGES_PER_VALUE)
        and min(value_counts.values()) > 1
        and all(re.fullmatch(_CATEGORY_PATTERN, value) for value in value_counts)
    )


def _format_pattern(directory: str) -> str:
    return "/" + re.sub(r"[\[\]*?\\]", r"\\\g<0>", directory) + "/**" if directory else "*.md"
