"""A write that depends on text which the run has not seen is refused."""

import pytest

PAGE = "## A\nalpha\n## B\nbeta\n## C\ngamma\n"
UPDATED_PAGE = PAGE.replace("beta\n", "beta\nunseen\n")
STALE_ERROR = "has changed since"


@pytest.fixture
def stale_wiki(wiki):
    """The run has read PAGE, and an editor has since saved UPDATED_PAGE."""
    wiki.run_id = "reader"
    wiki.write_files({"a.md": PAGE})
    wiki.run_ok("read", "a")
    wiki.write_files({"a.md": UPDATED_PAGE})
    return wiki


def replace_page(wiki, name="a"):
    return wiki.run("write", name, "--replace", stdin="Replacement.\n")


def test_sync_does_not_advance_read_version(published):
    published.run_id = "reader"
    published.run_ok("read", "p/0")
    other = published.create_clone("other")
    other.write_files({"p/0.md": "Unseen.\n" + other.build_page(0)})
    other.run_ok("publish")
    published.run_ok("sync")
    replace_page(published, "p/0").assert_exit_code(1, STALE_ERROR)
    published.run("edit", "p/0:1", "--delete").assert_exit_code(1, STALE_ERROR)
    published.run_ok("read", "p/0")
    published.run_ok("edit", "p/0:1", "--delete")


def test_page_that_sync_changed_must_be_read_before_it_is_replaced(published):
    published.run_id = "reader"
    other = published.create_clone("other")
    other.write_files({"p/0.md": "Unseen.\n" + other.build_page(0)})
    other.run_ok("publish")
    published.run_ok("sync")
    replace_page(published, "p/0").assert_exit_code(1, STALE_ERROR)
    replace_page(published, "p/1").assert_exit_code(0)


def test_undo_does_not_advance_read_version(published):
    published.run_id = "reader"
    published.run_ok("edit", "p/0:3", "--delete")
    published.run_ok("publish")
    published.run_ok("read", "p/0")
    published.run_ok("undo")
    replace_page(published, "p/0").assert_exit_code(1, STALE_ERROR)


def test_restore_does_not_advance_read_version(stale_wiki):
    snapshot = stale_wiki.run_json("rm", "a")["snapshot"]
    stale_wiki.run_ok("write", "a", stdin=PAGE)
    stale_wiki.run_ok("restore", snapshot, "a")
    assert stale_wiki.read_file("a.md") == UPDATED_PAGE
    replace_page(stale_wiki).assert_exit_code(1, STALE_ERROR)


def test_read_version_survives_deletion(stale_wiki):
    stale_wiki.run_ok("restore", stale_wiki.run_json("rm", "a")["snapshot"])
    replace_page(stale_wiki).assert_exit_code(1, STALE_ERROR)


@pytest.mark.parametrize("arguments", [["a#A"], ["a:1-2"], ["a", "--outline"]])
def test_partial_read_does_not_cover_other_lines(stale_wiki, arguments):
    stale_wiki.run_ok("read", *arguments)
    replace_page(stale_wiki).assert_exit_code(1, STALE_ERROR)
    for target in ("a#B", "a:5", "a:2-3"):
        stale_wiki.run("edit", target, "--delete").assert_exit_code(1, STALE_ERROR)
    assert stale_wiki.read_file("a.md") == UPDATED_PAGE


def test_partial_reads_stay_valid_across_own_edits(stale_wiki):
    stale_wiki.run_ok("read", "a#A", "a#C")
    stale_wiki.run_ok("edit", "a#A", "--replace", stdin="one\ntwo\nthree\n")
    stale_wiki.run_ok("edit", "a:3", "--delete")
    stale_wiki.run_ok("edit", "a#C", "--delete")
    stale_wiki.run("edit", "a#B", "--delete").assert_exit_code(1, STALE_ERROR)
    replace_page(stale_wiki).assert_exit_code(1, STALE_ERROR)


def test_partial_reads_of_all_lines_advance_read_version(stale_wiki):
    stale_wiki.run_ok("read", "a:4-")
    stale_wiki.run_ok("read", "a:1-3")
    replace_page(stale_wiki).assert_exit_code(0)


def test_partial_reads_of_different_versions_are_not_combined(stale_wiki):
    stale_wiki.run_ok("read", "a:1-3")
    stale_wiki.write_files({"a.md": UPDATED_PAGE.replace("alpha", "delta")})
    stale_wiki.run_ok("read", "a:4-")
    replace_page(stale_wiki).assert_exit_code(1, STALE_ERROR)


def test_line_numbers_from_stale_outline_are_refused(wiki):
    wiki.run_id = "reader"
    wiki.write_files({"a.md": PAGE})
    wiki.run_ok("read", "a", "--outline")
    wiki.write_files({"a.md": UPDATED_PAGE})
    wiki.run("edit", "a:5-6", "--delete").assert_exit_code(1, STALE_ERROR)


@pytest.mark.parametrize(("read_pages", "exit_code"), [(["a"], 1), (["a", "b"], 0)])
def test_merge_advances_read_version_only_if_source_was_read(wiki, read_pages, exit_code):
    wiki.run_id = "reader"
    wiki.write_files({"a.md": PAGE, "b.md": "# B\n\nOther text.\n"})
    wiki.run_ok("read", *read_pages)
    wiki.run_ok("merge", "b", "a")
    replace_page(wiki).assert_exit_code(exit_code)


def test_line_numbers_from_reverted_version_are_refused(stale_wiki):
    stale_wiki.run_ok("read", "a:5")
    stale_wiki.write_files({"a.md": PAGE})
    stale_wiki.run("edit", "a:5", "--delete").assert_exit_code(1, STALE_ERROR)
    stale_wiki.run_ok("read", "a:5")
    stale_wiki.run_ok("edit", "a:5", "--delete")
