"""The reasons for which a change needs a review."""

from collections.abc import Iterable
from enum import StrEnum
from typing import NamedTuple

from wikitool.core.secrets import redact_secrets
from wikitool.core.text import JsonObject, format_truncated_list


class Rule(StrEnum):
    """A Mass-Update rule. The values are part of the JSON output."""

    FIRST = "first"
    SECRET = "secret"
    PRIVATE = "private"
    PENDING = "pending"
    REJECTED = "rejected"
    DAMAGE = "damage"
    SIZE = "size"
    SLICES = "slices"
    STEERING = "steering"
    FOREIGN = "foreign"
    POLICY = "policy"
    EVIDENCE = "evidence"


class Reason(NamedTuple):
    """One violation of a rule."""

    rule: Rule
    text: str  # one printable line that starts with the rule's name
    paths: tuple[str, ...] = ()  # empty if the reason applies to the whole change
    remediation: str = ""  # a sentence that describes a fix that needs no user
    label: str = ""  # shown beside each of `paths` in a review

    def to_json(self) -> JsonObject:
        paths = [redact_secrets(path) for path in self.paths]
        return {"rule": self.rule.value, "text": self.text, "paths": paths}


def build_path_reasons(
    rule: Rule, label: str, paths: Iterable[str], remediation: str = ""
) -> list[Reason]:
    """Return one reason that covers all of `paths`, or none if `paths` is empty."""
    sorted_paths = sorted(set(paths))
    if not sorted_paths:
        return []
    text = f"{label}: {format_truncated_list(sorted_paths)}"
    return [Reason(rule, text, tuple(sorted_paths), remediation, label)]


def truncate_reasons(
    reasons: list[Reason], summary_prefix: str, max_count: int = 5
) -> list[Reason]:
    """Return the first `max_count` reasons, and one that lists the paths of the others."""
    if len(reasons) <= max_count + 1:
        return reasons
    omitted = reasons[max_count:]
    paths = sorted({path for reason in omitted for path in reason.paths})
    rule = omitted[0].rule
    text = f"{summary_prefix} {format_truncated_list(paths) or 'the messages'}"
    return [
        *reasons[:max_count],
        Reason(rule, text, tuple(paths), omitted[0].remediation, rule.value),
    ]
