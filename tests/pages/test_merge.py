"""`merge`: the merged content, the redirected links and the refusals."""

import pytest

from wikitool.markdown.document import Document
from wikitool.pages.merge import merge_documents


def test_merge_moves_text_lists_and_links_to_the_target(wiki):
    target = "---\ntags:\n  - a\n---\n# Proof\n\nSee [[pow]].\n"
    wiki.write_files(
        {
            "x/pow.md": "---\ntags: [a, b]\nalias: PoW\nsources: raw/s.md\nstatus: draft\n---\n"
            "# Work\n\n[Up](../index.md) [[gone]]\n\n## Cost\n\n```\n# code\n```\n\nMore\n----\n",
            "proof.md": target.replace("\n", "\r\n"),
            "x/other.md": "[[pow#Cost|cost]] [w](pow.md)",
            "raw/s.md": "Source",
        }
    )
    before = wiki.read_all_files()
    result = wiki.run_json("merge", "pow", "proof")
    assert wiki.read_file("proof.md") == (
        "---\ntags:\n  - a\n  - b\naliases:\n  - PoW\nsources:\n  - raw/s.md\n---\n"
        "# Proof\n\nSee [[proof]].\n\n"
        "## Work\n\n[Up](index.md) [[gone]]\n\n### Cost\n\n```\n# code\n```\n\n### More\n"
    ).replace("\n", "\r\n")
    assert wiki.read_file("x/other.md") == "[[proof#Cost|cost]] [w](../proof.md)"
    assert "x/pow.md" not in wiki.read_all_files()
    assert (result["pages"], result["dropped"], result["faults"]) == (
        ["x/other.md"],
        {"status": "draft"},
        [],
    )
    wiki.run_ok("restore", result["snapshot"])
    assert wiki.read_all_files() == before


def test_conflicting_labels_are_renamed(wiki):
    build_page = (
        "Claim[^1], [words][r] and [r]. `[^1]`\n\n[^1]: {0}\n\n[r]: https://{0}.invalid\n".format
    )
    wiki.write_files({"a.md": build_page("a"), "b.md": build_page("b")})
    wiki.run_ok("merge", "a", "b")
    assert wiki.read_file("b.md") == build_page("b") + (
        "\n## a\n\nClaim[^1-2], [words][r-2] and [r][r-2]. `[^1]`\n\n"
        "[^1-2]: a\n\n[r-2]: https://a.invalid\n"
    )


def test_link_to_a_shadowed_heading_is_reported(wiki):
    wiki.write_files(
        {"a.md": "## Notes\n## Own", "b.md": "## Notes", "c.md": "[[a#Own]]\n[[a#Notes]]"}
    )
    diagnostics = wiki.run_json("merge", "a", "b")["faults"]
    assert [(diagnostic["path"], diagnostic["line"]) for diagnostic in diagnostics] == [("c.md", 2)]


def test_duplicates_are_reported(wiki):
    wiki.write_files(
        {
            "a.md": "# A\n\n## Related\n\n- [[b]]\n- [C](c.md), again\n- Same\n- Other\n"
            "## Parts\n- [[c]]\n",
            "b.md": "# B\n\n## Related\n\n- [[c]]\n- Same\n- [[#Related]]\n",
            "c.md": "- [[a]]\n- **[[b]]**\n\nSee [[a]] and [[b]].\n",
        }
    )
    duplicates = wiki.run_json("merge", "a", "b")["doubles"]
    assert ["{path}:{line} {detail}".format(**duplicate) for duplicate in duplicates] == [
        "b.md:11 repeats line 3: the heading Related",
        "b.md:13 links to its own page",
        "b.md:14 repeats line 5: the entry for c.md",
        "b.md:15 repeats line 6: the item Same",
        "c.md:2 repeats line 1: the entry for b.md",
        "c.md:4 links to b.md twice",
    ]


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("", "sources:\n  - title: T\n    year: 2020\n"),
        ("sources: s\n", "sources: [s, {title: T, year: 2020}]\n"),
        ("sources:\n- url: u\n", "sources:\n- url: u\n- title: T\n  year: 2020\n"),
        ("sources: [{title: T, year: 2020}]\n", "sources: [{title: T, year: 2020}]\n"),
    ],
)
def test_mapping_in_sources_is_merged_intact(before, after):
    source = Document(b"---\nsources:\n  - title: T\n    year: 2020\n---\n")
    target = Document(f"---\n{before}---\n".encode())
    assert merge_documents("a.md", source, "b.md", target).decode() == f"---\n{after}---\n"


def test_tag_that_needs_quotes_keeps_them():
    source, target = (
        Document(b"---\ntags: ['b', 'no', '2024']\n---\n"),
        Document(b"---\ntags: [a]\n---\n"),
    )
    assert (
        merge_documents("a.md", source, "b.md", target) == b"---\ntags: [a, b, 'no', '2024']\n---\n"
    )


def test_url_with_trailing_slash_is_not_duplicated():
    target = b"---\nsources: [https://a.invalid/x]\n---\n"
    assert (
        merge_documents("a.md", Document(target.replace(b"/x", b"/x/")), "b.md", Document(target))
        == target
    )


def test_linked_title_becomes_an_alias(wiki):
    wiki.write_files(
        {"a.md": "---\ntitle: Old\nby: [x, y]\n---\n", "b.md": "B\n", "c.md": "[[Old]]"}
    )
    wiki.run_ok("merge", "a", "b").assert_exit_code(0, "by: [x, y]")
    assert wiki.read_file("b.md") == "---\naliases: [Old]\n---\nB\n"


@pytest.mark.parametrize(
    ("source", "target", "messages"),
    [
        ("a", "open", ["open.md:2", "never closed"]),
        ("toml", "a", ["TOML"]),
        ("private/p", "a", ["is private"]),
        ("a", "private/p", ["would publish its name"]),
        ("a", "a.md", ["two different pages"]),
        ("a", "bad", ["invalid YAML"]),
        ("bad", "a", ["invalid YAML"]),
    ],
)
def test_refused_merge_changes_nothing(wiki, source, target, messages):
    wiki.write_files({".gitignore": "private/\n", "private/p.md": "Secret", "links.md": "[[a]]"})
    wiki.write_files({"a.md": "---\ntags: [x]\n---\nA", "bad.md": "---\na: b: c\n---\nB"})
    wiki.write_files({"open.md": "Text\n```\ncode\n", "toml.md": "+++\na = 1\n+++\n"})
    before = wiki.read_all_files()
    wiki.run("merge", source, target).assert_exit_code(1, *messages)
    assert wiki.read_all_files() == before


def test_merge_is_published_without_a_review(published):
    published.edit_pages([3], "See [[p/1]].")
    published.run_ok("publish")
    published.run_ok("merge", "p/1", "p/2").assert_exit_code(0, "rewrote 1 link in 1 other page")
    published.run_ok("publish")


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("- [[a]] — Old\n- [[b]] — New\n- [[c]]\n", "- [[b]] — New\n- [[c]]\n"),
        ("* [B](b.md)\r\n  * **[A](a.md)**, like [B](b.md)\r\n", "* [B](b.md)\r\n"),
        (
            "| n | Page |\n|---|---|\n| 1 | [[b\\|B]] |\n| 2 | [[a\\|A]] |\n",
            "| n | Page |\n|---|---|\n| 1 | [[b\\|B]] |\n",
        ),
        ("- [[a]] — Old\n- [[c]], like [[b]]\n", "- [[b]] — Old\n- [[c]], like [[b]]\n"),
        ("- [[b]]\n- [[a]], [[c]]\n", "- [[b]]\n- [[b]], [[c]]\n"),
        ("- [[b]]\n- [[a]]\n  - Note\n", "- [[b]]\n- [[b]]\n  - Note\n"),
        ("Start at [[a]].\n\n- [[b]]\n", "Start at [[b]].\n\n- [[b]]\n"),
    ],
    ids=["list", "nested", "table", "unlisted-target", "third-page", "parent-item", "prose"],
)
def test_merge_removes_only_the_redundant_index_entry(wiki, before, after):
    wiki.write_files({"a.md": "A.\n", "b.md": "B.\n", "c.md": "C.\n", "index.md": before})
    wiki.run_ok("merge", "a", "b")
    assert (wiki.root / "index.md").read_bytes() == after.encode()


def test_generated_index_is_current_after_a_merge(wiki):
    wiki.write_files({"old/a.md": "# A\n", "new/b.md": "# B\n"})
    wiki.run_ok("index")
    assert wiki.run_json("merge", "a", "b")["doubles"] == []
    assert wiki.read_file("index.md").count("[[") == 1
    wiki.run_ok("index")
    assert "## old" not in wiki.read_file("index.md")


def test_index_keeps_the_emptied_heading_of_a_subsection(wiki):
    wiki.write_files({"old/a.md": "# A\n", "new/b.md": "# B\n"})
    wiki.run_ok("index")
    index = wiki.read_file("index.md").replace("|A]]\n", "|A]]\n\n### Notes\n\nText.\n")
    wiki.write_files({"index.md": index})
    wiki.run_ok("merge", "a", "b")
    wiki.run_ok("index")
    assert "## old\n" in wiki.read_file("index.md")
