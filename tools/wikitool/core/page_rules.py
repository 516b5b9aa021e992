"""The `[[rules]]` of `wikitool.toml`, and the combination of those that match a path."""

from collections.abc import Iterable, Mapping, Sequence
from enum import StrEnum
from functools import cache
from typing import Any

from pathspec import GitIgnoreSpec

from wikitool.core.startup import Record
from wikitool.core.text import fold_case


class ReviewMode(StrEnum):
    """The values of `review`, from the weakest to the strongest."""

    DEFAULT = ""
    NEVER = "never"
    ALWAYS = "always"


class PageRule(Record):
    """What the rules require of one file. The defaults require nothing."""

    required_fields: Sequence[str] = ()
    allowed_values: Mapping[str, Sequence[str]] = {}
    deny_lint: Sequence[str] = ()
    require_quotes: bool = False
    review: ReviewMode = ReviewMode.DEFAULT


def get_page_rule(rules: Iterable[Mapping[str, Any]], path: str) -> PageRule:
    """Return the combination of the `rules` that match the wiki path `path`."""
    matching = [rule for rule in rules if matches_patterns(rule["paths"], path)]
    allowed_values: dict[str, list[str]] = {}
    for rule in matching:
        for field, values in rule.get("allowed_values", {}).items():
            folded_values = set(map(fold_case, values))
            previous_values = allowed_values.get(field.lower(), values)
            allowed_values[field.lower()] = [
                value for value in previous_values if fold_case(value) in folded_values
            ]
    modes = [ReviewMode(rule.get("review", "")) for rule in matching]
    return PageRule(
        required_fields=_merge_lists(matching, "required_fields"),
        allowed_values=allowed_values,
        deny_lint=_merge_lists(matching, "deny_lint"),
        require_quotes=any(rule.get("require_quotes") for rule in matching),
        review=max(modes, key=list(ReviewMode).index, default=ReviewMode.DEFAULT),
    )


def matches_patterns(patterns: Sequence[str], path: str) -> bool:
    """Match gitignore `patterns`, ignoring case as macOS does.

    Raise `ValueError` if one is invalid.
    """
    return _compile_patterns(*patterns).match_file(fold_case(path))


@cache
def _compile_patterns(*patterns: str) -> GitIgnoreSpec:
    return GitIgnoreSpec.from_lines(map(fold_case, patterns), backend="simple")


def _merge_lists(rules: list[Mapping[str, Any]], key: str) -> list[str]:
    return list(dict.fromkeys(item.lower() for rule in rules for item in rule.get(key, ())))
