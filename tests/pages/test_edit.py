"""`edit`, and the diagnostics that every write reports."""

import pytest

from wikitool.core.errors import CommandError
from wikitool.links.lookup import PageAddress, resolve_line_range
from wikitool.markdown.links import Span
from wikitool.pages.edit import append_text, replace_passage

PAGE = """---
title: "Bread"  # as sold
tags: [food]
---
# Bread

## Dough

Flour and water.
Then salt.

---

## See also

- [[index]]
"""
LONG_PAGE = "# Long\n\n## Facts\n\n" + "".join(
    f"Fact {n} is about subject{n} alone.\n" for n in range(20)
)
CAT_PAGE = "# A\n\nThe cat sat.\n\n## B\n\nThe cat ran to the “old” mill. aaa\n"


def add_bom_and_crlf(text):
    return "\ufeff" + text.replace("\n", "\r\n")


@pytest.mark.parametrize("encode_page", [str, add_bom_and_crlf])
def test_each_option_changes_only_its_target(wiki, encode_page):
    wiki.write_files({"food/bread.md": encode_page(PAGE)})
    wiki.run_ok(
        "edit", "bread", "--old", "water.\nThen", "--new", "milk.\nNow", "--set", "title=B: 2"
    )
    wiki.run_ok("edit", "bread#see also", "--append", "--add", "tags=a, b", stdin="- [[log]]")
    wiki.run_ok("edit", "bread#Dough", "--append", stdin="\ufeffKnead.\r\n")
    expected = PAGE.replace("water.\nThen salt.\n", "milk.\nNow salt.\n\nKnead.\n") + "- [[log]]\n"
    expected = expected.replace('"Bread"', '"B: 2"').replace("[food]", '[food, "a, b"]')
    assert wiki.read_file("food/bread.md") == encode_page(expected)
    result = wiki.run_json("edit", "bread#Dough", "--replace", stdin="## Dough\n\nRye.\n")
    assert result["before"] == {"lines": 19, "bytes": len(encode_page(expected).encode())}
    expected = expected.replace("Flour and milk.\nNow salt.\n\nKnead.\n", "Rye.\n")
    assert wiki.read_file("food/bread.md") == encode_page(expected)


def test_moving_a_section_preserves_the_separators(wiki):
    def build_page(*sections):
        return add_bom_and_crlf("{}\n\n---\n\n{}\n\n{}".format(*sections))

    a, b, c = "## A\n\nOne.\n### Part\nTwo.", "B\n--\nThree.", "## C\n- four"
    wiki.write_files({"p.md": build_page(a, b, c)})
    wiki.run_ok("edit", "p#B", "--after", "C")
    assert wiki.read_file("p.md") == build_page(a, c, b)
    wiki.run_ok("edit", "p#C", "--before", "a")
    assert wiki.read_file("p.md") == build_page(c, a, b)


@pytest.mark.parametrize(
    ("address", "reference", "exit_code", "message"),
    [
        ("p#A", "B", 0, "unchanged"),
        ("p#A", "Part", 1, "within the section itself"),
        ("p", "A", 2, "PAGE#HEADING"),
        ("p#B", "A", 1, "would turn a heading"),
    ],
)
def test_redundant_or_invalid_move_changes_nothing(wiki, address, reference, exit_code, message):
    page = "## A\n### Part\n\n## B\n```\n"
    wiki.write_files({"p.md": page})
    wiki.run("edit", address, "--before", reference).assert_exit_code(exit_code, message)
    assert wiki.read_file("p.md") == page


@pytest.mark.parametrize(
    ("passages", "messages"),
    [
        (["cat"], ["a.md:3, a.md:7", "--all"]),
        (["aa"], ["more than once"]),
        (['ran to the "old" mill'], ["nearest is at a.md:7", "“old” mill"]),
        (["sat", "zebra"], ["does not have the text"]),
    ],
)
def test_missing_or_ambiguous_passage_changes_nothing(wiki, passages, messages):
    wiki.write_files({"a.md": CAT_PAGE})
    options = [argument for passage in passages for argument in ("--old", passage, "--new", "X")]
    wiki.run("edit", "a", *options).assert_exit_code(1, *messages)
    assert wiki.read_file("a.md") == CAT_PAGE


def test_replace_requires_stdin_and_a_range(wiki):
    wiki.write_files({"a.md": CAT_PAGE})
    wiki.run("edit", "a#B", "--replace").assert_exit_code(1, "stdin is empty")
    wiki.run("edit", "a", "--replace", stdin="x").assert_exit_code(2, "PAGE#HEADING")
    assert wiki.read_file("a.md") == CAT_PAGE


def test_heading_limits_a_replacement_to_its_section(wiki):
    wiki.write_files({"a.md": CAT_PAGE})
    wiki.run_ok("edit", "a#B", "--old", "cat", "--new", "X")
    assert wiki.read_file("a.md") == CAT_PAGE.replace("cat ran", "X ran")


def test_all_replaces_every_occurrence(wiki):
    wiki.write_files({"a.md": CAT_PAGE})
    result = wiki.run("edit", "a", "--old", "The", "--new", "X", "--all")
    result.assert_exit_code(0, "at 2 occurrences")
    assert wiki.read_file("a.md") == CAT_PAGE.replace("The", "X")


def test_section_changed_since_the_read_is_not_replaced(wiki):
    wiki.run_id = "one"
    wiki.write_files({"a.md": "## A\nold\n## B\nb\n"})
    wiki.run_ok("read", "a#A")
    wiki.write_files({"a.md": "## A\nold\ntheirs\n## B\nb\n"})
    wiki.run_ok("edit", "a#B", "--append", stdin="more")
    wiki.run("edit", "a#A", "--replace", stdin="new").assert_exit_code(1, "changed since")
    wiki.run_ok("read", "a#A")
    wiki.run_ok("edit", "a#A", "--delete")
    assert wiki.read_file("a.md") == "## B\nb\n\nmore\n"


def test_line_numbers_select_the_range_to_edit(wiki):
    wiki.run_id = "one"
    wiki.write_files({"a.md": "## B\nb\n\nmore\n"})
    wiki.run_ok("read", "a")
    wiki.run_ok("edit", "a:2", "--append", stdin="c")
    wiki.run_ok("edit", "a:1-2", "--replace", stdin="## C\nd")
    assert wiki.read_file("a.md") == "## C\nd\nc\n\nmore\n"


def test_source_is_not_editable(wiki):
    wiki.write_files({"raw/s.md": "source"})
    wiki.run("edit", "raw/s.md", "--append", stdin="x").assert_exit_code(1, "is a source")


@pytest.mark.parametrize(
    ("page", "heading", "text", "expected"),
    [
        ("", "", "a", "a\n"),
        ("a", "", "b", "a\n\nb\n"),
        ("a\n\n", "", "b", "a\n\nb\n"),
        ("- a\n  more\n", "", "- b", "- a\n  more\n- b\n"),
        ("- a\n", "", "\n- b", "- a\n\n- b\n"),
        ("|a|\n|-|\n\n", "", "|b|", "|a|\n|-|\n|b|\n\n"),
        ("# A\ra\r", "A", "b", "# A\ra\r\rb\r"),
        ("# A\n\n# B\n", "A", "a", "# A\n\na\n\n# B\n"),
        ("# A\na\n\n---\n\n# B\n", "A", "# C", "# A\na\n\n---\n\n# C\n\n# B\n"),
        ("# A\n## X\n# B\n## X\n", "A#X", "x", "# A\n## X\n\nx\n# B\n## X\n"),
        ("## X\n## X\n", "x-1", "x", "## X\n## X\n\nx\n"),
        ("## C\n## C++\n", "C++", "x", "## C\n## C++\n\nx\n"),
    ],
)
def test_append_adds_a_blank_line_unless_it_continues_a_block(page, heading, text, expected):
    line_range = resolve_line_range(
        "a.md", page.encode(), PageAddress("a", heading), require_unique=True
    )
    assert append_text(page.encode(), line_range, text.encode()).decode() == expected


def test_duplicate_heading_is_refused():
    with pytest.raises(CommandError, match=r"a\.md:1-2, a\.md:3-3"):
        resolve_line_range("a.md", b"## X\na\n## X\n", PageAddress("a", "X"), require_unique=True)


def test_edit_reports_only_new_broken_links(wiki):
    wiki.write_files({"topics/mining.md": "## Hash rate\n", "a.md": "[[long-gone]]\n"})
    text = "[[minning]] [[mining#Hash rates]] [[mining]]"
    assert wiki.run_ok("edit", "a", "--append", stdin=text).stdout.splitlines() == [
        "edited a.md (1 -> 3 lines, 14 -> 60 bytes)",
        "warning: a.md:3 the link to minning leads to no page; did you mean topics/mining.md?",
        "warning: a.md:3 the link to mining#Hash rates leads to no heading; "
        "did you mean topics/mining.md#Hash rate?",
    ]


def test_write_reports_invalid_front_matter(wiki):
    diagnostics = wiki.run_json("write", "b", stdin="---\na: b: c\n---\n[[b]]")["faults"]
    assert [(diagnostic["kind"], diagnostic["line"]) for diagnostic in diagnostics] == [
        ("front-matter", 2)
    ]


def test_edit_reports_inbound_links_to_a_removed_heading(wiki):
    wiki.write_files({"mining.md": "## Hash rate\n", "b.md": "[[mining#Hash rate]]"})
    diagnostics = wiki.run_json("edit", "mining", "--old", "Hash", "--new", "Error")["faults"]
    assert [(diagnostic["kind"], diagnostic["path"]) for diagnostic in diagnostics] == [
        ("missing-heading", "b.md")
    ]


def test_edit_reports_unclosed_fence_and_lost_footnote(wiki):
    wiki.write_files({"a.md": "Claim[^1] [r](a.md)\n\n## End\n\n[^1]: Note\n\n[r]: a.md\n"})
    diagnostics = wiki.run_json("edit", "a#End", "--replace", stdin="```\ncode")["faults"]
    actual = [(diagnostic["kind"], diagnostic["line"]) for diagnostic in diagnostics]
    assert actual == [("open-fence", 5), ("lost-definition", 1)]


def test_punctuation_distinguishes_headings():
    assert resolve_line_range("a.md", b"## C++\n## C\n", PageAddress("a", "c")).first_line == 2
    for name in ("C++", "C#"):
        with pytest.raises(CommandError):
            resolve_line_range("a.md", b"## C\n", PageAddress("a", name), require_unique=True)


def test_passage_matches_in_nfc_and_nfd():
    page = "Caf\u00e9 Cafe\u0301".encode()
    result = replace_passage("a.md", page, Span(0, len(page)), page[:5], b"Tea", replace_all=True)
    assert result == (b"Tea Tea", 2)


def test_damage_warning_names_a_restorable_snapshot(wiki):
    wiki.run_id = "one"
    wiki.write_files({"a.md": LONG_PAGE})
    wiki.commit_all()
    result = wiki.run_ok("edit", "a#Facts", "--replace", stdin="Nothing much.")
    result.assert_exit_code(0, "warning: damage: a.md lost", "`wikitool restore 1-edit` reverts")
    wiki.run_ok("restore", "1-edit")
    assert wiki.read_file("a.md") == LONG_PAGE


def test_write_to_an_ignored_directory_warns(wiki):
    wiki.write_files({".gitignore": "build/\n"})
    wiki.run_ok("write", "build/a", stdin="x").assert_exit_code(0, "will not be published")
    wiki.run_ok("edit", "build/a", "--append", stdin="y").assert_exit_code(
        0, "will not be published"
    )


def test_broken_link_is_never_corrected_to_its_own_page(wiki):
    result = wiki.run_json("write", "long-running-agent", stdin="See [[long-running-agents]].\n")
    [fault] = result["faults"]
    assert fault["nearest"] != "long-running-agent.md"
