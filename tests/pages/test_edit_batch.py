"""`edit` on many pages, the rename of a tag, and insertions."""

import pytest

from wikitool.links.lookup import PageAddress, resolve_line_range
from wikitool.markdown.tags import rename_tag
from wikitool.pages.edit import append_text, insert_after, insert_before, prepend_text

PAGES = {
    "p/a.md": "---\nstatus: draft\ntags: [ml]\n---\n# A\n\nBuilt in 1990.\n\n## Links\n\n- x\n",
    "p/b.md": "# B\n\nBuilt in 1990. #ml\n",
    "p/c.md": "# C\n\nNothing.\n",
    "log.md": "# Log\n\n## [2026-01-01] Built in 1990 #ml\n",
}


@pytest.fixture
def small_wiki(wiki):
    wiki.write_files(PAGES)
    return wiki


def test_directory_edit_skips_log_and_pages_without_old_text(small_wiki):
    arguments = ("edit", ".", "--old", "1990", "--new", "1991", "--set", "updated=today")
    files = small_wiki.read_all_files()
    assert small_wiki.run_json(*arguments, "--dry-run")["changed"] == ["p/a.md", "p/b.md"]
    assert small_wiki.read_all_files() == files
    result = small_wiki.run_json(*arguments)
    assert result["changed"] == ["p/a.md", "p/b.md"]
    assert small_wiki.read_file("p/b.md") == "---\nupdated: today\n---\n# B\n\nBuilt in 1991. #ml\n"
    small_wiki.run_ok("restore", result["snapshot"])
    assert small_wiki.read_all_files() == files


def test_error_on_one_page_changes_no_page(small_wiki):
    small_wiki.write_files({"p/c.md": "1990 and 1990\n"})
    files = small_wiki.read_all_files()
    small_wiki.run("edit", "p", "--old", "1990", "--new", "x").assert_exit_code(1, "p/c.md:1")
    result = small_wiki.run("edit", "a", "b", "--old", "1990", "--new", "x", "--old=zz", "--new=")
    result.assert_exit_code(1, "no selected page has 'zz'")
    assert small_wiki.read_all_files() == files


def test_filters_and_heading_select_pages(small_wiki):
    assert small_wiki.run_json("edit", "--where", "status=draft", "--set", "x=1")["changed"] == [
        "p/a.md"
    ]
    result = small_wiki.run_json("edit", "p#Links", "--tag", "ml", "--append", stdin="- [[gone]]")
    assert result["changed"] == ["p/a.md"]
    assert [fault["path"] for fault in result["faults"]] == ["p/a.md"]
    assert small_wiki.run_json("edit", "--rename-tag", "ml=ai")["changed"] == ["p/a.md", "p/b.md"]


@pytest.mark.parametrize("newline", ["\n", "\r\n"])
@pytest.mark.parametrize(
    ("page", "expected"),
    [
        ("---\ntags: [a, ML, ml/x, html]\n---\n", "---\ntags: [a, ai, ai/x, html]\n---\n"),
        (
            '---\ntags:\n- "#ml" # ml\n- b\nx: ml\n---\n',
            '---\ntags:\n- "#ai" # ml\n- b\nx: ml\n---\n',
        ),
        ("---\nTags: ml ops, ml\n---\n", "---\nTags: ml ops, ai\n---\n"),
        ("---\ntags: [ml, ai]\n---\n", "---\ntags: [ai]\n---\n"),
        (
            "---\nx: [[a]], [[b]]\ntags:\n  - ml\n---\n",
            "---\nx: [[a]], [[b]]\ntags:\n  - ai\n---\n",
        ),
        ("a\u00a0#ml\u3000#ml é#ml\n", "a\u00a0#ai\u3000#ai é#ml\n"),
        ("\ufeff#ml\n", "\ufeff#ai\n"),
        ("#ml, #ml/é #mlops #ml-x a#ml `#ml` ml\n", "#ai, #ai/é #mlops #ml-x a#ml `#ml` ml\n"),
    ],
)
def test_rename_tag_changes_only_that_tag(page, expected, newline):
    page, expected = (text.replace("\n", newline).encode() for text in (page, expected))
    assert rename_tag("a.md", page, "ml", "ai")[0] == expected


@pytest.mark.parametrize("newline", ["\n", "\r\n"])
@pytest.mark.parametrize(
    ("insert", "heading", "text", "template"),
    [
        (append_text, "B", "- y", "## B\n\n- x\n«- y\n»\n[^1]: One\nline.\n\n    More.\n[a]: b\n"),
        (append_text, "B", "## B\n\n- y", "## B\n\n- x\n«- y\n»"),
        (append_text, "", "[^2]: Two", "Text.\n\n[^1]: One\n«\n[^2]: Two\n»"),
        (append_text, "", "## C", "Text.\n«\n## C\n»\n## Notes\n\n[^1]: One\n"),
        (append_text, "", "New.", "[^1]: One\n\nText.\n«\nNew.\n»"),
        (append_text, "", "New.", "```\n[a]: b\n```\n«\nNew.\n»"),
        (prepend_text, "", "New.", "---\na: b\n---\n# A\n\n«New.\n\n»Text.\n"),
        (prepend_text, "", "New.", "---\na: b\n---\n«New.\n\n»Text.\n"),
        (prepend_text, "", "New.", "A\n===\n\n«New.\n\n»Text.\n"),
        (prepend_text, "", "New.", "\ufeff«New.\n\n»Text.\n"),
        (prepend_text, "B", "## B\n- y", "## B\n\n«- y\n»- x\n"),
        (prepend_text, "B", "| y |", "## B\n\n| h |\n|---|\n«| y |\n»| x |\n"),
        (prepend_text, "B", "New.", "> ## B\n«> New.\n>\n»> Text.\n"),
        (insert_before, "B", "## C", "Text.\n«\n## C\n\n»## B\n"),
        (insert_after, "B", "## C", "## B\n\n### D\n«\n## C\n»\n## E\n"),
    ],
)
def test_insertion_position(insert, heading, text, template, newline):
    before, inserted, after = template.replace("\n", newline).replace("»", "«").split("«")
    page = (before + after).encode()
    line_range = resolve_line_range("a.md", page, PageAddress("a.md", heading))
    assert insert(page, line_range, text.encode()).decode() == before + inserted + after


def test_where_selects_a_page_with_cr_line_endings(wiki):
    wiki.write_files({"a.md": "---\rtype: x\r---\r"})
    assert wiki.run_json("edit", "--where", "type=x", "--set", "b=c")["changed"] == ["a.md"]
