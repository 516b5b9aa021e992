"""Edits of front matter keys and list items."""

import random

import pytest
import yaml

from wikitool.core.errors import CommandError
from wikitool.markdown.frontmatter_editor import (
    add_list_item,
    remove_key,
    remove_list_item,
    set_key,
)


def convert_to_crlf(text):
    return text.replace("\n", "\r\n")


@pytest.mark.parametrize(
    ("before", "operation", "arguments", "after"),
    [
        ("a: 'x' # c\n", set_key, ("A", "it's"), "a: 'it''s' # c\n"),
        ("a:\nb: 1\n", set_key, ("a", "true"), "a: true\nb: 1\n"),
        ('a: "x"\n', set_key, ("b", "y"), 'a: "x"\nb: "y"\n'),
        ("a: >\n  x\n  y\nb: 1\n", set_key, ("a", "[[P]]"), 'a: "[[P]]"\nb: 1\n'),
        ("é: x\n", set_key, ("b", "[1, 2]"), "é: x\nb: [1, 2]\n"),
        ("a:\n- x\n- y\nb: 1\n", set_key, ("a", "z"), "a:\n- z\nb: 1\n"),
        ("a:\n  - x # c\n\nb: 1\n", add_list_item, ("a", "y"), "a:\n  - x # c\n  - y\n\nb: 1\n"),
        ('a: [\n  "x",\n  "y"\n]\n', add_list_item, ("a", "z"), 'a: [\n  "x",\n  "y",\n  "z"\n]\n'),
        ("a: []\n", add_list_item, ("a", "x"), "a: [x]\n"),
        ("a: [x]\n", add_list_item, ("a", "x"), "a: [x]\n"),
        ("a: x, y\n", add_list_item, ("a", "z"), 'a: ["x, y", z]\n'),
        ("tags: x, y\n", add_list_item, ("tags", "z"), "tags: x, y, z\n"),
        ("a:\n  - x\n", add_list_item, ("b", "y"), "a:\n  - x\nb:\n  - y\n"),
        ("a:\n  - x\n# c\nb: 1\n", remove_key, ("a",), "# c\nb: 1\n"),
        ("a: [x, y, z]\n", remove_list_item, ("a", "x"), "a: [y, z]\n"),
        ("a:\n  - x\n  - y\n", remove_list_item, ("a", "y"), "a:\n  - x\n"),
        ("a:\n  - x\n", remove_list_item, ("a", "x"), "a: []\n"),
    ],
)
def test_edit_preserves_yaml_style(before, operation, arguments, after):
    page = "---\n{}---\nText\n".format
    for convert_newlines in (str, convert_to_crlf):
        result = operation("a.md", convert_newlines(page(before)).encode(), *arguments)
        assert result.decode() == convert_newlines(page(after))


@pytest.mark.parametrize(
    "page", ["---\na: [x\n---\n", "---\na: &k x\nb: *k\n---\n", "---\na: 1\na: 2\n---\n", "+++\n"]
)
def test_unsupported_front_matter_is_refused(page):
    with pytest.raises(CommandError, match="--old"):
        set_key("a.md", page.encode(), "a", "y")


def test_any_value_round_trips():
    rng = random.Random(3)
    alphabet = [*"ab :#,'\"\\\n\t{}]&*!|>%@`-?é😀\x85\u2028", "---"]
    for original in ("Text\n", "---\nk: 'x'\nl: [x]\n---\n", "---\nk: x\nl:\n- x\n---\n"):
        for _ in range(150):
            value = "".join(rng.choices(alphabet, k=rng.randint(1, 5)))
            page = set_key("a.md", original.encode(), "k", value)
            page = add_list_item("a.md", page, "l", value).decode()
            fields = yaml.load(page[4 : page.index("\n---\n")], yaml.BaseLoader)
            assert (fields["k"], fields["l"][-1]) == (value, value)


@pytest.mark.parametrize(
    ("before", "key", "value", "expected"),
    [
        *(("k: text", "k", value, value) for value in ("007", "1.10", "no", "null", "2027-01-09")),
        ("k: 3", "k", "4", 4),
        ("k: false", "k", "true", True),
        ("k: text", "new", "4", 4),
        ("k: text", "new", "1.10", "1.10"),
        ("k: text", "title", "1984", "1984"),
        ("k: [a]", "k", "12:30", ["12:30"]),
        ("k: [1]", "k", "[2, '3']", [2, "3"]),
    ],
)
def test_set_keeps_the_type_of_a_value(before, key, value, expected):
    page = set_key("a.md", f"---\n{before}\n---\n".encode(), key, value)
    assert yaml.safe_load(page.split(b"---")[1])[key] == expected


def test_add_keeps_a_list_of_strings():
    page = add_list_item("a.md", b"---\nk: [a]\n---\n", "k", "1e3")
    assert page == b'---\nk: [a, "1e3"]\n---\n'


def test_zero_width_non_joiner_is_not_escaped():
    word = "\u0645\u06cc\u200c\u0631\u0648\u0645"
    assert set_key("a.md", b"", "title", word).decode() == f"---\ntitle: {word}\n---\n"
