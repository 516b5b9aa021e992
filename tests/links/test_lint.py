"""lint of some files, of new work, and as a milestone."""

import shutil

import pytest


def list_findings(wiki, *options):
    findings = wiki.run_json("lint", "--all", *options)["findings"]
    return sorted((finding["kind"], finding["path"], finding["line"]) for finding in findings)


def list_errors(wiki, *options):
    return [
        finding
        for finding in list_findings(wiki, *options)
        if finding[0] not in ("orphan", "unindexed")
    ]


@pytest.fixture
def wiki_with_errors(published):
    """A published wiki that has errors."""
    published.write_files(
        {
            "x/old.md": "[[gone]]\n[t](../none.md)\n[[1#Absent]]\n[[2#Page 2]] [[3]] [[4]]\n",
            "x/kept.md": "[[gone]] once\n[t](../.hidden/h.txt)",
            ".hidden/h.txt": "",
        }
    )
    published.commit_all()
    published.run_git("push", "-q", "--no-verify", "origin", "main")
    return published


def test_paths_and_exclude_narrow_the_findings(wiki):
    pages = ["a.md", "x/b.md", "x/c.draft.md", "xy/d.md", "y/x/e.md"]
    wiki.write_files(dict.fromkeys(pages, "[[gone]] [[b]] [t](/A.md)") | {"fine.md": ""})

    def list_broken_pages(*options):
        return [path for kind, path, _ in list_errors(wiki, *options) if kind == "missing-page"]

    assert list_broken_pages("x", "a") == ["a.md", "x/b.md", "x/c.draft.md"]
    assert list_broken_pages(".") == pages
    assert wiki.run_ok("lint", "fine", "--json").json["errors"] == 0
    wiki.run("lint", "fime").assert_exit_code(1, "no page fime", "fine.md")
    wiki.write_settings('[lint]\nexclude = ["*.draft.md", "y/**", "/x/b.md"]\n')
    assert list_broken_pages() == ["a.md", "xy/d.md"] and wiki.run_json("lint")["errors"] == 2
    assert wiki.run_json("lint", "--fix", "xy")["fixed"] == ["index.md", "xy/d.md"]


def test_exclude_must_be_a_list(wiki):
    wiki.write_settings('[lint]\nexclude = "x"\n')
    wiki.run("lint").assert_exit_code(1, "line 2", "must be a list")


def test_changed_reports_only_introduced_findings(wiki_with_errors):
    assert list_findings(wiki_with_errors, "--changed") == []
    wiki_with_errors.run_ok("mv", "x/old", "y/z/moved")
    wiki_with_errors.run_ok("mv", "p/1", "p/one")
    assert list_errors(wiki_with_errors, "--changed") == []
    wiki_with_errors.write_files(
        {
            "x/kept.md": "[[gone]] again\n" + wiki_with_errors.read_file("x/kept.md"),
            "p/2.md": "# Two",
        }
    )
    wiki_with_errors.commit_all()
    wiki_with_errors.write_files(
        {"new.md": "[[lost]]", "y/z/moved.md": wiki_with_errors.read_file("y/z/moved.md")[:-7]}
    )
    wiki_with_errors.delete_pages([3])
    shutil.rmtree(wiki_with_errors.root / ".hidden")
    all_findings = list_findings(wiki_with_errors)
    assert list_findings(wiki_with_errors, "--changed") == [
        ("missing-file", "x/kept.md", 3),
        ("missing-heading", "y/z/moved.md", 4),
        ("missing-page", "new.md", 1),
        ("missing-page", "x/kept.md", 1),
        ("missing-page", "y/z/moved.md", 4),
        ("orphan", "new.md", 1),
        ("orphan", "p/4.md", 1),
        ("orphan", "y/z/moved.md", 1),
        ("unindexed", "new.md", 1),
        ("unindexed", "y/z/moved.md", 1),
    ]
    assert list_findings(wiki_with_errors) == all_findings
    wiki_with_errors.run("lint").assert_exit_code(
        1, "new since the last publish: 4 errors", "missing-page: lost"
    )


def test_base_works_in_a_shallow_detached_checkout(wiki_with_errors):
    wiki_with_errors.run_git("switch", "-qc", "topic")
    wiki_with_errors.write_files({"p/5.md": "[[lost]]"})
    wiki_with_errors.commit_all()
    wiki_with_errors.run_git("push", "-q", "--no-verify", "origin", "topic")
    checkout = wiki_with_errors.root.parent / "ci"
    wiki_with_errors.run_git(
        "clone", "-q", "--depth=1", "-b", "topic", f"file://{wiki_with_errors.remote}", checkout
    )
    wiki_with_errors.root = checkout
    wiki_with_errors.run_git("switch", "-q", "--detach")
    wiki_with_errors.run("lint", "--changed").assert_exit_code(1, "detached", "--base")
    wiki_with_errors.run("lint", "--changed", "--base", "origin/main").assert_exit_code(
        1, "git fetch --depth=1"
    )
    wiki_with_errors.run_git("fetch", "-q", "--depth=1", "origin", "main")
    assert list_errors(wiki_with_errors, "--changed", "--base", "FETCH_HEAD") == [
        ("missing-page", "p/5.md", 1)
    ]


@pytest.mark.parametrize("options", [(), ("--changed",)])
def test_fixing_introduced_errors_is_a_milestone(wiki_with_errors, options):
    def count_milestones():
        wiki_with_errors.run("lint", *options)
        return wiki_with_errors.run_ok("recall").stdout.count("lint now passes")

    wiki_with_errors.run_id = "mender"
    assert count_milestones() == 0
    wiki_with_errors.write_files({"new.md": "[[lost]]"})
    assert count_milestones() == 0
    wiki_with_errors.write_files({"new.md": "[[1]]"})
    assert count_milestones() == 1


def test_case_collision_is_an_error(wiki):
    wiki.write_files({"Kite.md": "", "x/a.md": ""})
    if (wiki.root / "kite.md").exists():
        pytest.skip("this file system ignores letter case")
    wiki.write_files({"kite.md": "", "X/b.md": ""})
    assert list_errors(wiki) == [("case-clash", "Kite.md", 1), ("case-clash", "kite.md", 1)]
    wiki.run("lint").assert_exit_code(1, "Kite.md:1  and kite.md")
    wiki.run_ok("mv", "kite.md", "other")
    assert list_errors(wiki) == []


def test_a_sparse_checkout_has_no_false_errors(published):
    published.write_files({"a.md": "[[1#Page 1]] [t](p/2.md) [[gone]]"})
    published.run_git("sparse-checkout", "set", "instructions")
    assert list_errors(published) == [("missing-page", "a.md", 1)]


def test_mv_refuses_paths_outside_sparse_checkout(published):
    published.write_files({"a.md": "[[1]]"})
    published.run_git("sparse-checkout", "set", "instructions")
    published.run("mv", "1", "one").assert_exit_code(1, "p/1.md lies outside this sparse checkout")
    published.run("mv", "a", "p/3").assert_exit_code(1, "outside this sparse checkout")
    published.run_ok("mv", "a", "b").assert_exit_code(0, "are not rewritten")
