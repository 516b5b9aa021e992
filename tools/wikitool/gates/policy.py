"""The `policy` rule: the `[[rules]]` and `required_checks` of the wiki's settings.

Only a violation that the change introduces counts, so an old page never blocks a publish.
"""

import re
from collections.abc import Iterator
from typing import NamedTuple

from wikitool.changeset.model import ChangedFile, Changeset, ClaimStatus
from wikitool.core.config import Settings
from wikitool.core.page_rules import PageRule, ReviewMode, get_page_rule
from wikitool.core.paths import PathRole
from wikitool.core.text import (
    escape_unprintable,
    fold_case,
    format_label,
    format_truncated_list,
    hash_values,
)
from wikitool.gates.evidence import find_unquoted_numbers
from wikitool.gates.reasons import Reason, Rule, build_path_reasons, truncate_reasons
from wikitool.links.findings import Finding
from wikitool.markdown.frontmatter import FrontMatter, parse_front_matter

REVIEW_REQUIRED = "policy: the wiki's rules require a review"

_MAX_LISTED_VIOLATIONS = 10
_MAX_LISTED_VALUES = 20
_EMPTY_VALUES = ("", "~", "null")
_VIOLATION_LABEL = "breaks a rule"
_QUOTE_FIX = 'add a footnote `[^a]: [[SOURCE]] "words with the number"`, or `[^a]: Derived: HOW`'
_REMEDIATION = "Fix each policy violation (`wikitool lint --changed` lists all of them)."
# Keyed by `FindingKind` values, so that a wiki without rules does not import that module.
_LINT_FIXES = {
    "front-matter": "correct it; quote a value that has a colon or a link",
    "case-clash": "rename or merge one",
    "windows-name": "rename it",
    "missing-page": "write that page, or correct or remove the link",
    "missing-file": "add that file, or correct or remove the link",
    "missing-heading": "link to a heading that exists",
    "ambiguous": "add the directory to the link",
    "alias": "run `wikitool lint --changed --fix`",
    "case": "run `wikitool lint --changed --fix`",
    "unindexed": "run `wikitool lint --changed --fix`",
    "orphan": "link to it from a related page",
}


class Violation(NamedTuple):
    """A breach of `[[rules]]` that the agent can fix."""

    path: str  # relative to the wiki root
    line_number: int
    description: str  # ends with the fix


def check_policy(changeset: Changeset) -> list[Reason]:
    reasons = []
    for violation in list_violations(changeset):
        path = changeset.prefix + violation.path
        text = escape_unprintable(f"policy: {path}:{violation.line_number} {violation.description}")
        reasons.append(Reason(Rule.POLICY, text, (path,), _REMEDIATION, _VIOLATION_LABEL))
    reviewed_paths = [
        change.path
        for change in changeset.all_versions
        if get_review_mode(changeset, change) is ReviewMode.ALWAYS
    ]
    return [
        *truncate_reasons(reasons, "policy: more in", _MAX_LISTED_VIOLATIONS),
        *_report_required_checks(changeset),
        *build_path_reasons(Rule.POLICY, REVIEW_REQUIRED, reviewed_paths),
    ]


def list_violations(changeset: Changeset) -> list[Violation]:
    """Return the violations of `[[rules]]` that `changeset` introduces."""
    rules, prefix = changeset.settings.rules, changeset.prefix
    violations = list(map(describe_denied_finding, changeset.denied_findings))
    for change in changeset.files if rules else []:
        if change.exists and change.role is PathRole.PAGE:
            path, old_path = change.path.removeprefix(prefix), change.old_path.removeprefix(prefix)
            old_rule = get_page_rule(rules, old_path) if change.was_page else PageRule()
            violations += find_page_violations(
                path, change.new, get_page_rule(rules, path), change.old, old_rule
            )
    for claim in changeset.claims:
        path = claim.path.removeprefix(prefix)
        if claim.status is ClaimStatus.NO_SOURCE and get_page_rule(rules, path).require_quotes:
            description = "quotes a file that is no source; link to an ingested source"
            violations.append(Violation(path, claim.line_number, description))
    return sorted(violations)


def get_review_mode(changeset: Changeset, change: ChangedFile) -> ReviewMode:
    """Return the mode of the file. A move cannot take it out of the reach of `always`."""
    rules, prefix = changeset.settings.rules, changeset.prefix
    if not rules:
        return ReviewMode.DEFAULT
    old_mode, mode = (
        get_page_rule(rules, path.removeprefix(prefix)).review
        if path.startswith(prefix)
        else ReviewMode.DEFAULT
        for path in (change.old_path, change.path)
    )
    if old_mode is ReviewMode.ALWAYS:
        return old_mode
    is_from_outside = not change.old_path.startswith(prefix)
    return ReviewMode.DEFAULT if is_from_outside and mode is ReviewMode.NEVER else mode


def find_page_violations(
    path: str, new: bytes, rule: PageRule, old: bytes, old_rule: PageRule
) -> list[Violation]:
    """Return the new violations of the rules that depend on the page alone."""
    violations = find_field_violations(path, new, rule, old, old_rule)
    if rule.require_quotes:
        unquoted = find_unquoted_numbers(new, old if old_rule.require_quotes else b"")
        for line_number, numbers in unquoted.items():
            description = f"states {format_label(', '.join(numbers))}; {_QUOTE_FIX}"
            violations.append(Violation(path, line_number, description))
    return violations


def find_field_violations(
    path: str, new: bytes, rule: PageRule, old: bytes, old_rule: PageRule
) -> list[Violation]:
    """Return the violations of `rule` in `new`, except those of `old_rule` that `old` had."""
    if not (rule.required_fields or rule.allowed_values):
        return []
    front_matter, old_front_matter = parse_front_matter(new), parse_front_matter(old)
    if old_front_matter.error_message and (old_rule.required_fields or old_rule.allowed_values):
        return []  # its earlier violations are unknown
    if front_matter.error_message:
        description = f"has {front_matter.error_message}; {_LINT_FIXES['front-matter']}"
        return [Violation(path, front_matter.error_line, description)]
    violations = []
    old_missing = _list_missing_fields(old_front_matter, old_rule)
    if missing := [f for f in _list_missing_fields(front_matter, rule) if f not in old_missing]:
        description = f"has no value for {', '.join(missing)}; add that to the front matter"
        violations.append(Violation(path, 1, description))
    old_values = set(_find_disallowed_values(old_front_matter, old_rule))
    for field, value in _find_disallowed_values(front_matter, rule):
        if (field, value) not in old_values:
            allowed = format_truncated_list(list(rule.allowed_values[field]), _MAX_LISTED_VALUES)
            description = f"has {field}: {format_label(value)}; use one of: {allowed}"
            violations.append(Violation(path, _find_field_line(new, field), description))
    return violations


def list_field_values(front_matter: FrontMatter, field: str) -> list[str]:
    """Return the scalar or the items of `field`, without empty ones."""
    value = front_matter.fields.get(field, [])
    items = (item.strip() for item in ([value] if isinstance(value, str) else value))
    return [item for item in items if item.lower() not in _EMPTY_VALUES]


def describe_denied_finding(finding: Finding) -> Violation:
    summary = f"has the denied finding {finding.kind}"
    if finding.detail:
        summary += f" ({format_label(finding.detail)})"
    description = "; ".join(filter(None, [summary, _LINT_FIXES.get(finding.kind)]))
    return Violation(finding.path, finding.line_number, description)


def hash_check(settings: Settings, name: str, tree: str) -> int:
    """Identify a run of the check `name` on `tree`. Another command is another check."""
    return hash_values(name, settings.checks[name], tree)


def _report_required_checks(changeset: Changeset) -> Iterator[Reason]:
    if changeset.passed_checks is None or not changeset.files:
        return
    for name in changeset.settings.required_checks:
        if name not in changeset.passed_checks:
            text = f"policy: the check {escape_unprintable(name)} has not passed on these files"
            remediation = (
                "Run `wikitool check` until it passes, and then publish the whole work tree "
                "without another edit."
            )
            yield Reason(Rule.POLICY, text, remediation=remediation)


def _list_missing_fields(front_matter: FrontMatter, rule: PageRule) -> list[str]:
    return [field for field in rule.required_fields if not list_field_values(front_matter, field)]


def _find_disallowed_values(front_matter: FrontMatter, rule: PageRule) -> Iterator[tuple[str, str]]:
    for field, allowed_values in rule.allowed_values.items():
        allowed = set(map(fold_case, allowed_values))
        for value in dict.fromkeys(map(fold_case, list_field_values(front_matter, field))):
            # Some wikis write a list as one comma-separated string.
            if value not in allowed and not {part.strip() for part in value.split(",")} <= allowed:
                yield field, value


def _find_field_line(page: bytes, field: str) -> int:
    match = re.search(rb"""(?im)^["']?%b["']?[ \t]*:""" % re.escape(field.encode()), page)
    return page.count(b"\n", 0, match.start()) + 1 if match else 1
