"""Parsing of `[[rules]]`, and the combination of the rules that match a path."""

import pytest

from wikitool.core.config import parse_settings
from wikitool.core.errors import CommandError
from wikitool.core.page_rules import ReviewMode, get_page_rule

RULES = b"""
[[rules]]
paths = ["*.md"]
required_fields = ["title"]
allowed_values = { type = ["concept", "entity"] }
review = "never"

[[rules]]
paths = ["concepts/", "!draft-*"]
required_fields = ["title", "sources"]
allowed_values = { type = ["concept", "term"] }
require_quotes = true
review = "always"
"""


def test_every_matching_rule_applies():
    rule = get_page_rule(parse_settings(RULES).rules, "concepts/tides.md")
    assert rule.required_fields == ["title", "sources"]
    assert rule.allowed_values == {"type": ["concept"]}
    assert rule.require_quotes
    assert rule.review is ReviewMode.ALWAYS


@pytest.mark.parametrize(
    ("path", "expected"),
    [
        ("wiki/Concepts/a/b.md", ReviewMode.ALWAYS),
        ("concepts/draft-1.md", ReviewMode.NEVER),
        ("concepts.md", ReviewMode.NEVER),
        ("a.png", ReviewMode.DEFAULT),
    ],
)
def test_paths_are_gitignore_patterns_in_any_case(path, expected):
    assert get_page_rule(parse_settings(RULES).rules, path).review is expected


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ('[[rules]]\npaths = ["a"]\nrequired_field = []', "line 17: unknown key"),
        ('[[rules]]\npaths = ["a"]\nreview = "often"', "line 17: rules.review must be"),
        ('[[rules]]\npaths = ["a"]\nrequire_quotes = "yes"', "line 17: rules.require_quotes"),
        ('[[rules]]\npaths = ["a"]\ndeny_lint = ["missing"]', "line 17: rules.deny_lint has"),
        ('[[rules]]\npaths = ["a"]\nallowed_values.type = "a"', "line 17: rules.allowed_values"),
        ('[[rules]]\npaths = ["./a"]', "line 16: rules.paths has './a'"),
        ('[[rules]]\npaths = ["!"]', "line 16: rules.paths has '!'"),
        ('[[rules]]\nreview = "never"', "line 15: a rule needs paths"),
        ('[[rule]]\npaths = ["a"]', "line 15: unknown key 'rule'; did you mean 'rules'"),
        ('[mass_update]\nrequired_checks = ["a"]', "line 16: mass_update.required_checks has"),
    ],
)
def test_invalid_rule_names_its_line(text, expected):
    with pytest.raises(CommandError) as raised:
        parse_settings(RULES + b"\n" + text.encode())
    assert expected in raised.value.reason
