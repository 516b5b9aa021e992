"""The three-way merge of a page's front matter."""

import json
import random

import pytest
import yaml

from wikitool.markdown.frontmatter_merge import merge_front_matter_versions


def merge_sources(*sources, newline="\n"):
    pages = [f"---\n{source}\n---\nBody\n".replace("\n", newline).encode() for source in sources]
    merged = merge_front_matter_versions(*pages)
    if merged is None:
        return None
    assert merged.count(b"\n") == merged.count(newline.encode())
    return "\n".join(merged.decode().splitlines()[1:-1])


@pytest.mark.parametrize("newline", ["\n", "\r\n"])
@pytest.mark.parametrize(
    ("base", "ours", "theirs", "expected"),
    [
        ("a: 1\nb: 1", "a: 2 # é\nb: 1", "a: 1\nb: '2'", "a: 2 # é\nb: '2'"),
        ("a: 1", "a: 1\nb: 2", "a: 1\nc: 3", "a: 1\nb: 2\nc: 3"),
        ("a: 1\nb: 1", "b: 1", "a: 1\nb: |\n  x", "b: |\n  x"),
        ("tags: [a, b]", "tags: [a, b, c]", "tags: [b, d]", "tags: [b, c, d]"),
        ("tags:\n- a", "tags:\n- a\n- b", "tags:\n- a\n- c", "tags:\n- a\n- b\n- c"),
        ("a: 1", "a: 1\ntags: [x]", "a: 1\ntags: [y]", "a: 1\ntags: [x, y]"),
        (
            "updated: 2026-01-01",
            "updated: 2026-03-01",
            "updated: 2026-02-01",
            "updated: 2026-03-01",
        ),
    ],
)
def test_independent_edits_are_merged(base, ours, theirs, expected, newline):
    assert merge_sources(base, ours, theirs, newline=newline) == expected


@pytest.mark.parametrize(
    ("base", "ours", "theirs"),
    [
        ("a: 1", "a: 2", "a: 3"),
        ("due: 2026-01-01", "due: 2026-03-01", "due: 2026-02-01"),
        ("a: 1\nb: 1", "b: 1", "a: 2\nb: 1"),
        ("status: [draft]", "status: [done]", "status: [dropped]"),
        ("steps: [a, b]", "steps: [a, b, c]", "steps: [b, a]"),
        ("a: [{x: 1}]", "a: [{x: 2}]", "a: [{x: 1}, y]"),
        ("a: &x 1\nb: 1", "a: 1\nb: 1", "a: &x 1\nb: *x"),
        ("a: 1\nb: 1", "a: [\nb: 1", "a: 1\nb: 2"),
        ("a: 1\nb: 1", "a: 1\nA: 2\nb: 1", "a: 1\nb: 2"),
    ],
)
def test_dependent_edits_and_invalid_yaml_are_conflicts(base, ours, theirs):
    assert merge_sources(base, ours, theirs) is None


def test_random_edits_of_different_keys_are_all_retained():
    generator = random.Random(1)
    values = ["text", "a: b", "two\nlines", 3, ["x", "y"], {"nested": ["z"]}]
    for _ in range(50):
        base = {key: generator.choice(values) for key in "abcd"}
        keys = generator.sample("abcdef", 6)
        ours, theirs = (
            {key: generator.choice(values) for key in part} for part in (keys[:3], keys[3:])
        )
        versions = (base, base | ours, base | theirs)
        # The round trip through JSON removes shared objects, which YAML would write as anchors.
        sources = [yaml.dump(json.loads(json.dumps(version))).strip() for version in versions]
        assert yaml.safe_load(merge_sources(*sources)) == base | ours | theirs
