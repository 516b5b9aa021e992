"""Which layout changes count as `format`, and that the review shows all the others."""

import random

import pytest

from wikitool.changeset.classify import classify_change
from wikitool.changeset.model import ChangedFile, ChangeKind
from wikitool.core.paths import get_path_role
from wikitool.git.objects import ChangeStatus
from wikitool.review.word_diff import BLANK_LINE, diff_lines

EQUIVALENT_VERSIONS = {
    "rewrapped prose": ("One *two*\nthree.\n", "One\n*two* three.\n"),
    "rewrapped item": ("- one two\n  - three\n", "- one\n  two\n    - three\n"),
    "rewrapped quotation": ("> One two.\n", "> One\n> two.\n"),
    "rewrapped inline code": ("Run `a b`.\n", "Run `a\nb`.\n"),
    "trailing spaces": ("a\nb\n```\nc\n```\n", "a  \nb \n```\nc \n```"),
    "BOM and CRLF": ("---\na: b\n---\n    c\n", "\ufeff---\r\na: b\r\n---\r\n    c\r\n"),
    "padded table": ("|a|b|\n|-|:-|\n|1|2|\n", "| a   | b   |\n| --- | :-- |\n| 1   | 2   |\n"),
    "loose list": ("- a\n- b\n", "- a\n\n- b\n"),
    "blank line after a heading": ("# A\nb\n", "# A\n\nb\n"),
    "reindented YAML": ("---\na:\n- b\nc: [d,e]\n---\n", "---\na:\n  - b\nc: [d, e]\n---\n"),
}
DIFFERENT_VERSIONS = {
    "YAML nesting": ("---\na:\n  b: c\n---\n", "---\na:\nb: c\n---\n"),
    "YAML string": ("---\na: 'b  c'\n---\n", "---\na: 'b c'\n---\n"),
    "invalid YAML": (
        "---\na: [[b]], [[c]]\nd:\n  e: f\n---\n",
        "---\na: [[b]], [[c]]\nd:\ne: f\n---\n",
    ),
    "YAML comment": ("---\na: b # 1 0\n---\n", "---\na: b # 10\n---\n"),
    "displaced front matter": ("---\na: b\n---\n", "\n---\na: b\n---\n"),
    "list nesting": ("- Never\n  - drop it\n", "- Never\n- drop it\n"),
    "list continuation": ("- a\n\n  b\n", "- a\n\nb\n"),
    "task box": ("- [ ] a\n", "- [] a\n"),
    "code indentation": ("```\nif a:\n    b\n```\n", "```\nif a:\nb\n```\n"),
    "code tab": ("```\na:\n\tb\n```\n", "```\na:\n b\n```\n"),
    "code continuation": ("```\na \\\nb\n```\n", "```\na \\ \nb\n```\n"),
    "inline code": ("`rm /a/*`\n", "`rm /a/ *`\n"),
    "prose turned into code": ("a\n\nb\n", "a\n\n    b\n"),
    "joined rows": ("|a|b|\n|-|-|\n|1|2|\n|3|4|\n", "|a|b|\n|-|-|\n|1|2| |3|4|\n"),
    "split table": ("|a|b|\n|-|-|\n|1|2|\n", "|a|b|\n|-|-|\n\n|1|2|\n"),
    "joined rows of a malformed table": ("|a|b|\n|1|2|\n", "|a|b| |1|2|\n"),
    "joined paragraphs": ("`a`\n\nb\n", "`a`\nb\n"),
    "rule turned into an underline": ("a\n\n---\n", "a\n---\n"),
    "callout title": ("> [!note] a\n> b\n", "> [!note] a b\n"),
    "admonition body": ("!!! note\n\n    - a\n      - b\n", "!!! note\n\n    - a\n    - b\n"),
    "wrapped wikilink": ("[[a|b c]]\n", "[[a|b\nc]]\n"),
    "emphasis": ("**a**\n", "** a **\n"),
    "quotation marker": ("> a\n", "a\n"),
    "hyphen": ("a --force\n", "a -force\n"),
}


def classify_versions(old, new, path="page.md"):
    role = get_path_role(path)
    change = ChangedFile(
        ChangeStatus.MODIFIED, path, path, "100644", "100644", "old", "new", role, role
    )
    change.old, change.new = old.encode(), new.encode()
    return classify_change(change)


@pytest.mark.parametrize("name", EQUIVALENT_VERSIONS)
def test_same_parse_is_format(name):
    old, new = EQUIVALENT_VERSIONS[name]
    assert classify_versions(old, new) is classify_versions(new, old) is ChangeKind.FORMAT


@pytest.mark.parametrize("name", DIFFERENT_VERSIONS)
def test_different_parse_is_text_and_has_a_diff(name):
    old, new = DIFFERENT_VERSIONS[name]
    assert classify_versions(old, new) is classify_versions(new, old) is ChangeKind.TEXT
    assert list(diff_lines(old, new)) and list(diff_lines(new, old))


@pytest.mark.parametrize(
    ("path", "old", "new", "expected"),
    [
        ("raw/a.py", "if a:\n    b\n", "if a:\nb\n", ChangeKind.TEXT),
        ("a.yaml", "a:\n  b: c\n", "a:\nb: c\n", ChangeKind.TEXT),
        ("a.csv", "a,\nb\n", "a, b\n", ChangeKind.TEXT),
        ("a.csv", "a,b\n", "a,b\r\n", ChangeKind.FORMAT),
        ("a.canvas", '{"a":[1]}', '{\n\t"a": [1]\n}\n', ChangeKind.FORMAT),
        ("a.json", '{"a":"b, c"}', '{"a":"b,c"}', ChangeKind.TEXT),
    ],
)
def test_other_file_types_keep_their_structure(path, old, new, expected):
    assert classify_versions(old, new, path) is expected


def test_any_change_of_indentation_or_blank_lines_has_a_diff():
    rng = random.Random(0)
    for _ in range(500):
        lines = rng.choices(["- a", "b", "---", "```", "|c|"], k=rng.randrange(1, 9))
        old, new = (
            "".join(rng.choice(["", "", "", "\n", "  "]) + line + "\n" for line in lines)
            for _ in range(2)
        )
        assert bool(list(diff_lines(old, new))) == (old != new), (old, new)


@pytest.mark.parametrize("new", ["a\n\nc\n", "b\n\nc\n", "a\n\nb\n", "", "a\n\nx\n\nb\n\nc\n\ny\n"])
def test_blank_lines_around_an_added_or_removed_paragraph_are_not_listed(new):
    texts = {text for pair in diff_lines("a\n\nb\n\nc\n", new) for text in pair}
    assert BLANK_LINE not in texts


def test_reordered_lines_of_a_long_file_have_a_diff():
    lines = [f"step {number}\n" for number in range(5000)]
    reordered = [lines[-1], *lines[1:-1], lines[0]]
    assert list(diff_lines("".join(lines), "".join(reordered))) == [
        (1, "step 0", "step 4999"),
        (5000, "step 4999", "step 0"),
    ]


def test_diff_shows_whitespace_that_alters_structure(published):
    published.write_files({"a.md": "- Never\n  - drop it\n\nText\n\n---\n\nOld\n"})
    published.run_ok("publish")
    published.write_files({"a.md": "- Never\r\n- drop it\r\n\r\nText\r\n---\r\n\r\nNew\r\n"})
    assert published.run_ok("diff").stdout.splitlines()[-3:] == [
        "    2: [-··-]- drop it",
        "    5: [-(blank line)-]",
        "    7: [-Old-]{+New+}",
    ]


def test_diff_shows_the_text_of_a_new_page_before_its_front_matter(published):
    published.write_files({"a.md": "---\ntitle: A\ntags: [b]\n---\n\n# A\n\nOtters fly.\n"})
    published.run_ok("diff").assert_exit_code(
        0, "6: {+# A+}\n    8: {+Otters fly.+}\n    1: {+---+}"
    )
