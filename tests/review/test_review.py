"""The rendering of a review: in the terminal, as HTML, and by `diff`."""

import re
from html.parser import HTMLParser

import pytest

from support import ACCESS_TOKEN

RENAME_SUMMARY = "1 page renamed; 9 pages deleted; 39 pages: links only; 1 page: text"


@pytest.fixture
def renamed_wiki(published):
    """A rename that rewrites 40 links, with one number changed among them, and nine deletions."""
    linking_pages = {
        f"p/{n}.md": f"{published.build_page(n)}See [[coin]].\n" for n in range(20, 60)
    }
    linking_pages["p/33.md"] += "There will be 21 million of [[coin]] in all.\n"
    published.write_files(linking_pages | {"coin.md": "# Coin\n\nA coin.\n"})
    published.commit_all()
    published.push_with_git("main")
    published.run_ok("mv", "coin", "bitcoin")
    published.write_files(
        {"p/33.md": published.read_file("p/33.md").replace("21 million", "42 million")}
    )
    published.delete_pages(range(9))
    return published


def test_review_shows_changed_number_in_its_first_lines(renamed_wiki):
    token = renamed_wiki.create_pending_review("-m", "Rename coin")
    screen = (
        renamed_wiki.run_in_terminal("review", typed="n\n")
        .assert_exit_code(0, "left as it is")
        .text.splitlines()
    )
    assert screen[screen.index("n") + 1] == RENAME_SUMMARY
    assert "[-21 million-]{+42 million+}" in "\n".join(screen[:12])
    assert not any("p/40.md" in line for line in screen)
    response = renamed_wiki.run_json("review", token)
    assert response["token"] == token and "42 million" in response["review"]
    kinds = {change["path"]: change["kind"] for change in response["changes"]}
    assert [kinds[f"p/{n}.md"] for n in (0, 33, 40)] == ["deleted", "text", "links"]


def test_diff_starts_with_the_summary_and_filters_by_path(renamed_wiki):
    assert renamed_wiki.run_ok("diff").stdout.startswith(RENAME_SUMMARY)
    assert renamed_wiki.run_json("diff", "p/33")["changes"] == [{"path": "p/33.md", "kind": "text"}]


def test_excluding_a_page_omits_its_edit_but_updates_its_links(renamed_wiki):
    renamed_wiki.create_pending_review("-m", "Rename coin")
    keystrokes = "p\nbitcoin\np\n99\np/33.md\ny\n"
    renamed_wiki.run_in_terminal("review", typed=keystrokes).assert_exit_code(
        0,
        "This pick would break 2 links: p/33.md",
        "not a file of this change",
        "waits as a proposal",
    )
    published_text = renamed_wiki.run_git("show", "main:p/33.md", cwd=renamed_wiki.remote)
    assert published_text.endswith("21 million of [[bitcoin]] in all.")
    assert (
        "reviewed base"
        in renamed_wiki.run_git("log", "-1", "main", cwd=renamed_wiki.remote).split(": ")[-1]
    )
    # The excluded edit remains as a proposal, which the next publish does not send.
    renamed_wiki.run_ok("publish").assert_exit_code(0, "nothing to publish")
    [proposal] = renamed_wiki.run_json("inbox")["holds"]
    assert renamed_wiki.run_json("review", proposal["token"])["changes"] == [
        {"path": "p/33.md", "kind": "text"}
    ]


def test_identical_edits_are_grouped_and_the_outlier_is_listed(published):
    published.edit_pages(range(40), "It was checked.")
    published.edit_pages([41], "It was not checked.")
    output = (
        published.run_ok("diff")
        .assert_exit_code(0, "and the same in p/1.md", "36 others", "p/41.md")
        .stdout
    )
    assert output.count("checked.") == 2


def test_diff_summarizes_moved_lines_and_omits_redundant_source_files(published, tmp_path):
    name = "the-long-name-of-a-page-about-falling-water-near-shores"
    published.write_files(
        {f"{name}.md": "# Ebb\n\nThe ebb lasts six hours.\n", "hub.md": f"[[{name}]]\n"}
    )
    published.write_files({"tides.md": "# Tides\n\nMeasured on 2026-04-14.\n"})
    published.run_ok("publish")
    published.run_ok("merge", name, "tides")
    published.write_files(
        {"tides.md": published.read_file("tides.md").replace("2026-04-14", "2027-01-04")}
    )
    (tmp_path / "s.html").write_text("<p>A saved page.</p>")
    published.run_ok("ingest", str(tmp_path / "s.html"))
    output = published.run_ok("diff").stdout
    assert output.startswith("1 page deleted; 3 files added; 2 pages: text")
    assert "[-2026-04-14-]{+2027-01-04+}" in output
    assert f"1 line moved here from {name}.md" in output and "{+The ebb" not in output
    assert "words lost" not in output and "<p>" not in output and "sha256" not in output
    assert "{+The ebb lasts six hours.+}" in published.run_ok("diff", "tides").stdout
    published.run_ok("publish")


def test_deleted_page_lists_lost_text_first(published):
    published.write_files(
        {"old.md": "---\ntitle: Old\n---\nThis line lives on.\nThis one is cut.\n"}
    )
    published.run_ok("publish")
    (published.root / "old.md").unlink()
    published.write_files({"p/1.md": published.build_page(1) + "This line lives on.\n"})
    published.run("diff").assert_exit_code(0, "lost)\n    5: [-This one is cut.-]\n")


def test_terminal_output_is_colored_and_paged(published):
    published.delete_pages(range(9))
    published.create_pending_review()
    env = {"NO_COLOR": "", "PAGER": "sed s/^/paged:/"}
    result = published.run_in_terminal("review", typed="d\nn\n", env=env)
    result.assert_exit_code(
        0, "paged:\x1b[1m9 pages deleted", "paged:\x1b[31m-Fact 4 of subject 8."
    )
    published.run_in_terminal("diff", env=env).assert_exit_code(0, "paged:\x1b[1m9 pages deleted")
    published.run_in_terminal("diff", env={"PAGER": "no-such-pager"}).assert_exit_code(
        0, "9 pages deleted"
    )


class HtmlCollector(HTMLParser):
    def __init__(self, page):
        super().__init__()
        self.names, self.text = set(), ""
        self.feed(page)

    def handle_starttag(self, tag, attributes):
        self.names |= {tag, *(name for name, _ in attributes)}

    def handle_data(self, data):
        self.text += data


def test_review_escapes_markup_and_redacts_secrets(published):
    markup = '<script src="x">$body</script>\x1b]0;title\x07\u202e[bold]'
    published.write_files({"<img src=x onerror=y>.md": markup})
    published.edit_pages([0], f"{markup} {ACCESS_TOKEN}")
    token = published.create_pending_review("-m", f"{markup} {ACCESS_TOKEN}")
    published.run_ok("review", "--html", "review.html").assert_exit_code(0, "never published")
    page = HtmlCollector(published.read_file("review.html"))
    assert not page.names & {"script", "img", "a", "link", "src", "href", "onerror"}
    assert '<script src="x">$body</script>' in page.text
    assert published.run_json("review")["token"] == token
    published.run("review", "--html", "p/1.md").assert_exit_code(2, "must be .html")
    published.write_files({"site.html": "<p>Mine"})
    published.run("review", "--html", "site.html").assert_exit_code(2, "not an earlier review")
    screens = [
        published.run_in_terminal(name, typed="d\np\n\nn\n").text
        for name in ("review", "inbox", "diff")
    ]
    for text in (page.text, *screens):
        assert not re.search("\x1b]|\x07|\u202e", text) and ACCESS_TOKEN[8:] not in text


def test_diff_needs_no_remote_and_changes_nothing(wiki):
    wiki.commit_all()
    object_counts = wiki.run_git("count-objects")
    wiki.run_ok("diff").assert_exit_code(0, "nothing is unpublished")
    wiki.write_files({"a.md": "".join(f"Line {n}\r\n" for n in range(9)), "b.png": b"\x89\0\xff"})
    wiki.run_ok("diff").assert_exit_code(
        0, "1 page added; 1 file added", "and 6 more", "3 bytes, not shown"
    )
    wiki.run_ok("diff", "a").assert_exit_code(0, "9: {+Line 8+}")
    assert wiki.run_git("status", "--porcelain") == "?? a.md\n?? b.png"
    assert wiki.run_git("count-objects") == object_counts
