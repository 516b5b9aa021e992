"""The section or block that a name selects, in every command that takes one."""

import random

import pytest

from wikitool.core.errors import CommandError
from wikitool.links.lookup import PageAddress, resolve_line_range
from wikitool.markdown.chunks import MIN_CHUNKED_PAGE_BYTES
from wikitool.markdown.document import Document
from wikitool.pages.edit import append_text, delete_range, get_range_span, replace_range

BOATS = "# Boats\n\n## Ketch\n\n### Rig\n\nTwo masts.\n\n## Sloop\n\n### Rig\n\nOne mast.\n"


def find_target(page, name):
    return resolve_line_range("a.md", page.encode(), PageAddress("a", name), require_unique=True)


def read_target(page, name):
    start, end = get_range_span(page.encode(), find_target(page, name))
    return page.encode()[start:end].decode()


def apply_edit(page, name, operation, *text):
    return operation(page.encode(), find_target(page, name), *map(str.encode, text)).decode()


@pytest.mark.parametrize(
    ("before", "block", "after"),
    [
        ("- a\n", "- b ^id\n", "- c\n"),
        ("- a\n", "- b ^id\n  - child\n", "\nText\n"),
        ("- a\n", "  - b ^id\n", "  - c\n"),
        ("- a\n", "\t- b ^id\n", "\t- c\n"),
        ("1. a\n\n", "2. b ^id\n\n   more\n", "\n3. c\n"),
        ("- a\n\n", "  more ^id\n", "\n- c\n"),
        ("# A\n", "One\ntwo ^ID\n", "## B\n"),
        ("---\na: b\n---\n", "Text ^id\n", ""),
        ("Text\n\n", "- a\n\n- b\n\n^id\n", "\nText\n"),
        ("Text\n\n", "> a\n>\n> b\n^id\n", "\nText\n"),
        ("> a\n>\n", "> b ^id\n", ">\n> c\n"),
        ("Text\n\n", "```\na\n\nb\n```\n^id\n", ""),
        ("Text\n\n", "$$\na\n=\nb\n$$\n^id\n", ""),
        ("```\ncode ^id\n```\n\n%%\nnote ^id\n%%\n\nx^id\n\n", "Text ^id\n", ""),
        ("Text\n", "## Heading ^id\n", "Text\n"),
    ],
)
def test_block_id_selects_its_own_block(before, block, after):
    assert read_target(before + block + after, "^id") == block


def test_block_id_selects_a_list_that_spans_several_chunks():
    block = "".join(f"- item {index}\n" for index in range(MIN_CHUNKED_PAGE_BYTES // 8)) + "\n^id\n"
    assert read_target(f"Text\n\n{block}", "^id") == block


def test_duplicate_block_id_is_refused():
    with pytest.raises(CommandError, match=r"a\.md:1-1, a\.md:3-3"):
        find_target("a ^id\n\nb ^id\n", "^id")


@pytest.mark.parametrize(
    ("operation", "text", "expected"),
    [
        (replace_range, "- b", "- b\n\n^id\n\nEnd\n"),
        (replace_range, "- b\n\n^id\n", "- b\n\n^id\n\nEnd\n"),
        (append_text, "- b", "- a\n- b\n\n^id\n\nEnd\n"),
        (append_text, "Text", "- a\n\n^id\n\nText\n\nEnd\n"),
    ],
)
def test_id_on_its_own_line_stays_with_its_block(operation, text, expected):
    assert apply_edit("- a\n\n^id\n\nEnd\n", "^id", operation, text) == expected


@pytest.mark.parametrize(
    ("operation", "text", "expected"),
    [
        (replace_range, ["New"], "> ## A\n> New\n"),
        (replace_range, ["> ## A\n> New\n"], "> ## A\n> New\n"),
        (append_text, ["New"], "> ## A\n> Old\n>\n> New\n"),
        (delete_range, [], ""),
    ],
)
def test_section_in_a_callout_is_edited_within_the_callout(operation, text, expected):
    page = "> [!note]\n{}>\n> ## B\n\nOutside\n".format
    assert apply_edit(page("> ## A\n> Old\n"), "A", operation, *text) == page(expected)


def test_edit_does_not_join_a_paragraph_to_a_setext_heading():
    assert apply_edit("Text\n## A\nB\n--\n", "A", delete_range) == "Text\n\nB\n--\n"
    assert apply_edit("## A\nB\n--\n", "A", append_text, "New") == "## A\n\nNew\n\nB\n--\n"


def test_section_in_a_callout_ends_with_the_callout():
    assert read_target("> # A\n> Text\n\nOutside\n", "A") == "> # A\n> Text\n"


@pytest.mark.parametrize("delimiter", ["$$", "%%"])
def test_delimiters_in_prose_hide_no_heading(delimiter):
    page = f"## A\n\nPrice: {delimiter}\n\n## B\n\nPrice: {delimiter}\n"
    assert read_target(page, "A") == f"## A\n\nPrice: {delimiter}\n\n"


@pytest.mark.parametrize("delimiter", ["$$", "%%"])
def test_unpaired_delimiter_does_not_pair_with_a_later_block(delimiter):
    section = f"## A\n\nPrice: {delimiter}\n\n"
    page = f"{section}## B\n\n{delimiter}\n# Hidden\n{delimiter}\n"
    assert read_target(page, "A") == section
    assert [heading.text for heading in Document(page.encode()).headings] == ["A", "B"]


@pytest.mark.parametrize(
    ("heading", "name"),
    [("C++", "C"), ("C++", "c"), ("C", "C#"), ("Release 11.0", "Release 1.10"), ("Café", "Cafe")],
)
def test_edit_never_selects_a_similar_heading(heading, name):
    for prefix in ("", "Top#"):
        with pytest.raises(CommandError, match="Its headings"):
            find_target(f"# Top\n## {heading}\n", prefix + name)


@pytest.mark.parametrize(
    ("heading", "name"),
    [
        ("Hash rate", "hash-rate"),
        ("The `mv` command", "The mv command"),
        ("The `mv` command", "Top#The `mv` command"),
        ("Why? {#reason}", "why?"),
        ("Why? {#reason}", "reason"),
        ("C# tips", "Top#C# tips"),
        ("C#", "Top#C#"),
        ("Notes", "## Notes"),
    ],
)
def test_edit_accepts_each_exact_name_of_a_heading(heading, name):
    assert find_target(f"# Top\n## {heading}\n", name).first_line == 2


def test_heading_path_selects_the_same_section_in_each_command(wiki):
    wiki.write_files({"a.md": BOATS, "r.md": "[[a#Ketch#Rig]]\n[[a#Sloop#Rig]]\n[[a#Rig]]\n"})
    assert wiki.run_ok("read", "a#Sloop#Rig").stdout == "### Rig\n\nOne mast.\n"
    assert [link["line"] for link in wiki.run_json("links", "a#Sloop#Rig")["in"]] == [2]
    wiki.run("mv", "a#Sloop#Rig", "a#Ketch#Sails").assert_exit_code(1, "not under Ketch")
    wiki.run_ok("mv", "a#Sloop#Rig", "a#Sloop#Sails")
    assert wiki.read_file("r.md") == "[[a#Ketch#Rig]]\n[[a#Sloop#Sails]]\n[[a#Rig]]\n"
    assert wiki.read_file("a.md") == BOATS.replace("Rig\n\nOne", "Sails\n\nOne")
    for command in (["read"], ["links"], ["edit", "--delete"]):
        wiki.run(*command, "a#Sloop#Rig").assert_exit_code(1, "no heading")


def test_lint_checks_a_heading_path_again_when_only_a_level_changes(wiki):
    wiki.write_files({"a.md": BOATS, "r.md": "[[a#Boats#Sloop#Rig]]\n"})
    assert "missing-heading" not in wiki.run("lint").stdout
    wiki.write_files({"a.md": BOATS.replace("### Rig\n\nOne", "## Rig\n\nOne")})
    wiki.run("lint").assert_exit_code(0, "missing-heading", "a#Boats#Sloop#Rig")


def test_section_is_not_moved_into_or_out_of_a_callout(wiki):
    wiki.write_files({"a.md": "## A\n\n> [!note]\n> ## B\n\n## C\n"})
    wiki.run("edit", "a#C", "--before", "B").assert_exit_code(1, "nothing was moved")
    wiki.run("edit", "a#B", "--after", "C").assert_exit_code(1, "nothing was moved")


def test_merge_renames_a_block_id_that_both_pages_have(wiki):
    wiki.write_files(
        {
            "a.md": "# A\n\nFive. ^dose\n\nSee [[#^dose]]. ^own\n",
            "b.md": "# B\n\nFifty. ^dose\n\nOther. ^dose-2\n",
            "c.md": "![[a#^dose]] [[b#^dose]] [[a#^own]] [t](a.md#%5Edose)\n",
        }
    )
    assert wiki.run_json("merge", "a", "b")["faults"] == []
    assert wiki.read_file("b.md").endswith("## A\n\nFive. ^dose-3\n\nSee [[#^dose-3]]. ^own\n")
    assert wiki.read_file("c.md") == "![[b#^dose-3]] [[b#^dose]] [[b#^own]] [t](b.md#^dose-3)\n"


# Each is (text before the block, the block with the id {0}, text after it).
BLOCK_TEMPLATES = [
    ("", "Line\nline ^{0}\n", ""),
    ("Intro\n\n- a\n", "- b ^{0}\n  - child\n", "- c\n"),
    ("Intro\n\n1. a\n", "   - b ^{0}\n", "   - c\n"),
    ("Intro\n\n", "- a\n- b\n\n^{0}\n", ""),
    ("", "| a |\n|---|\n| b |\n^{0}\n", ""),
    ("", "> [!note]\n> # Nested\n> text\n\n^{0}\n", ""),
    ("", "$$\na\n=\nb\n\n# c\n$$\n\n^{0}\n", ""),
    ("%%\n# Hidden\n\nnote ^{0}\n%%\n\n", "Text ^{0}\n", ""),
    ("```\n# Code\ncode ^{0}\n```\n\n", "Text ^{0}\n", ""),
    ("<!--\n# Hidden\n-->\n\n!!! note\n\n    # Nested\n\n", "Text ^{0}\n", ""),
    ("Intro\n\n- item\n  # Nested\n\n", "Text ^{0}\n", ""),
]


def generate_page(rng):
    """Return a page, and the character range of each section and block by its name."""
    page, ranges, sections = rng.choice(["", "---\ntitle: T\n---\n"]), {}, []
    for index in range(rng.randint(1, 5)):
        name, level = f"Section {index}", rng.randint(1, 3)
        sections.append((name, level, len(page)))
        is_setext = level == 2 and rng.random() < 0.3
        page += f"{name}\n---\n\n" if is_setext else f"{'#' * level} {name}\n\n"
        for _ in range(rng.randint(0, 3)):
            block_id = f"b{len(ranges)}"
            before, block, after = (text.format(block_id) for text in rng.choice(BLOCK_TEMPLATES))
            ranges[f"^{block_id}"] = (len(page + before), len(page + before + block))
            page += before + block + after + "\n"
    for index, (name, level, start) in enumerate(sections):
        ends = (end for _, next_level, end in sections[index + 1 :] if next_level <= level)
        ranges[name] = (start, next(ends, len(page)))
    return page, ranges


@pytest.mark.parametrize("seed", range(4))
def test_edit_of_one_target_changes_nothing_outside_it(seed, long):
    rng = random.Random(seed)
    for _ in range(1000 if long else 25):
        text, ranges = generate_page(rng)
        bom, newline = rng.choice(["", "\ufeff"]), rng.choice(["\n", "\r\n"])
        page = bom + text.replace("\n", newline)
        for name, (start, end) in ranges.items():
            before, after = (side.replace("\n", newline) for side in (text[:start], text[end:]))
            assert apply_edit(page, name, delete_range) == bom + before + after, (page, name)
            other_names = [other for other in ranges if not start <= ranges[other][0] < end]
            for operation in (replace_range, append_text):
                result = apply_edit(page, name, operation, "New")
                assert result.startswith(bom + before) and result.endswith(after), (page, name)
                assert "New" in result[len(bom + before) : len(result) - len(after)]
                anchors = Document(result.encode()).get_anchors()
                assert not anchors.find_missing(other_names, ignore_punctuation=False), (page, name)
