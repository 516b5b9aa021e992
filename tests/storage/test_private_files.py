"""A file that git ignores or ignored cannot be published without a review."""

import shutil

import pytest

PRIVATE_TEXT = "# Salaries\n\nA made-up private figure.\n"


@pytest.fixture
def private_wiki(published):
    published.write_files({".git/info/exclude": "p/private/\n", "p/private/hr.md": PRIVATE_TEXT})
    published.run_ok("lint")
    return published


def remove_ignore_rule(wiki):
    wiki.write_files({".git/info/exclude": ""})


def rename_file(wiki):
    (wiki.root / "p/private/hr.md").rename(wiki.root / "hr.md")


def copy_file(wiki):
    shutil.copy(wiki.root / "p/private/hr.md", wiki.root / "hr.md")


def move_page(wiki):
    wiki.run_ok("mv", "p/private/hr", "hr").assert_exit_code(0, "was private")
    wiki.write_files({"hr.md": "Edited since."})


def move_directory(wiki):
    wiki.run_ok("mv", "p/private", "open")


def force_add_file(wiki):
    wiki.run_git("add", "--force", "p/private")
    wiki.commit_all()


def commit_and_delete(wiki):
    rename_file(wiki)
    wiki.commit_all()
    wiki.run_git("rm", "hr.md")
    wiki.commit_all()


def ingest_file(wiki):
    wiki.run_ok("ingest", "p/private/hr.md")


@pytest.mark.parametrize(
    "expose",
    [
        remove_ignore_rule,
        rename_file,
        copy_file,
        move_page,
        move_directory,
        force_add_file,
        commit_and_delete,
        ingest_file,
    ],
)
def test_formerly_ignored_file_requires_review(private_wiki, expose):
    expose(private_wiki)
    refusal = private_wiki.run("publish", "--json").assert_exit_code(41).json
    assert "private" in [reason["rule"] for reason in refusal["reasons"]]


def test_approved_page_is_no_longer_private(private_wiki):
    rename_file(private_wiki)
    private_wiki.run_ok("index")
    assert "Salaries" not in private_wiki.read_file("index.md")
    private_wiki.approve_publish()
    private_wiki.write_files({"hr.md": PRIVATE_TEXT + "More.\n"})
    private_wiki.run_ok("index")
    assert "Salaries" in private_wiki.read_file("index.md")
    private_wiki.run_ok("publish")


def test_ignored_copy_or_sibling_does_not_make_page_private(private_wiki):
    private_wiki.write_files({".git/info/exclude": "p/private/\nsite/\n*.tmp\n", "new/x.tmp": "x"})
    private_wiki.write_files({"fresh.md": "Fresh."})
    private_wiki.run_ok("lint")
    private_wiki.write_files({"site/fresh.md": "Fresh.", "new/page.md": "A page."})
    private_wiki.run_ok("publish")
    assert "fresh.md" in private_wiki.run_git("ls-tree", "-r", private_wiki.get_remote_tip())


def test_write_to_ignored_path_warns(private_wiki):
    private_wiki.run_ok("write", "p/private/new", stdin="x").assert_exit_code(
        0, "git ignores p/private/new.md"
    )


@pytest.fixture
def sparse_wiki(published):
    published.run_git("sparse-checkout", "set", "instructions")
    return published


def test_write_warns_only_outside_sparse_checkout(sparse_wiki):
    result = sparse_wiki.run("write", "far/new", stdin="x")
    result.assert_exit_code(0, "outside this sparse checkout")
    assert "sparse" not in sparse_wiki.run_ok("write", "near", stdin="x").text


def test_write_refuses_page_that_exists_outside_sparse_checkout(sparse_wiki):
    result = sparse_wiki.run("write", "p/1", stdin="x")
    result.assert_exit_code(1, "exists outside this sparse checkout")


@pytest.mark.parametrize("directory", ["p/private/.hidden", "p/private/repository"])
def test_copy_from_directory_that_the_scan_skips_is_private(private_wiki, directory):
    text = "Another confidential figure, in a directory that holds no pages.\n"
    private_wiki.run_git("init", "-q", "p/private/repository")
    private_wiki.write_files({f"{directory}/a.md": text})
    private_wiki.write_files({"copy.md": text})
    refusal = private_wiki.run("publish", "--json").assert_exit_code(41).json
    assert "private" in [reason["rule"] for reason in refusal["reasons"]]


def test_ignored_copy_does_not_make_published_page_private(published):
    published.write_files({".git/info/exclude": "site/\n", "site/0.md": published.build_page(0)})
    published.run_ok("mv", "p/0", "p/zero")
    published.run_ok("publish")
