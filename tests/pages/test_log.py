"""log: short entries that list the changed pages."""

import time

import pytest

from wikitool.pages.log import ChangeSummary, LogDocument


def test_entry_lists_changes_since_previous_entry(published):
    published.write_files({"new.md": "x"})
    published.edit_pages([1])
    published.commit_all()
    published.delete_pages([2])
    entry = published.run_json("log", "ingest | [[A]]\n## [2020-01-01] forged")
    assert (entry["created"], entry["updated"], entry["deleted"]) == (
        ["new.md"],
        ["p/1.md"],
        ["p/2.md"],
    )
    published.write_files({"new.md": "y"})
    assert published.run_ok("log", "again").stdout.endswith("again\n\n- Updated: `new.md`\n")
    assert len(published.run_json("log")["entries"]) == 2
    assert published.run_json("lint")["errors"] == 0


def test_unpublished_page_is_logged_as_created_then_deleted(published):
    def get_logged_verb():
        return {
            verb: paths
            for verb, paths in published.run_json("log", "x").items()
            if paths == ["p/log.md"]
        }.popitem()[0]

    for _ in range(2):
        published.write_files({"p/log.md": "On write-ahead logs."})
        assert get_logged_verb() == "created"
        published.run_ok("rm", "p/log")
        assert get_logged_verb() == "deleted"


def test_entry_is_prepended_to_newest_first_log(wiki):
    wiki.write_files({"log.md": "# Log\n\n## [2026-02-01] b\n\n## [2026-01-01] a\n"})
    wiki.run_ok("log", "c")
    assert [
        line[-1] for line in wiki.read_file("log.md").splitlines() if line.startswith("##")
    ] == ["c", "b", "a"]


def test_rename_omits_pages_with_link_only_changes(published):
    published.edit_pages(range(10, 15), "See [[p/1]].")
    published.run_ok("publish")
    published.run_ok("mv", "p/1", "p/one")
    published.run_ok("mv", "p/one", "q/one")
    published.edit_pages([10])
    (published.root / "p/2.md").rename(published.root / "two.md")
    assert published.run_ok("log", "tidy").stdout.splitlines()[2:] == [
        "- Updated: `p/10.md`",
        "- Renamed: `p/1.md` to `q/one.md`, `p/2.md` to `two.md`",
    ]
    published.run_ok("mv", "two", "three")
    assert published.run_json("log", "again")["renamed"] == [{"from": "two.md", "to": "three.md"}]
    published.run_ok("merge", "q/one", "three")
    assert published.run_json("log", "merge")["updated"] == ["three.md"]


def test_long_path_list_is_truncated(published):
    published.edit_pages(range(60))
    assert published.run_ok("log", "sweep").stdout.endswith("`p/17.md` and 50 more\n")


def test_long_entry_is_truncated_in_output(published):
    published.write_files({"log.md": "# Log\n\n## [2026-01-01] long\n" + "Many words.\n" * 900})
    output = published.run_ok("log").stdout
    assert len(output) < 600
    assert "wikitool read log.md:3-903" in output


def test_private_pages_are_omitted(published):
    published.write_files({".gitignore": "private/\n", "private/a.md": "A", "private/b.md": "B"})
    published.write_files({"db/index.md": "On database indexes."})
    published.run_ok("mv", "private/a", "out")
    assert published.run_ok("log", "x").stdout.splitlines()[2:] == ["- Created: `db/index.md`"]


@pytest.mark.parametrize(
    ("link", "edit", "is_link_only"),
    [
        ("[t][r]\n\n[r]: p/1.md", ("", ""), True),
        ('<a href="p/1.md">t</a>', ("", ""), True),
        ("[[p/1]] `[[code]]`", ("code", "edited"), False),
        ("[[p/1]] [[p/2]]", ("p/2", "p/3"), False),
    ],
)
def test_log_and_diff_agree_on_link_only_changes(published, link, edit, is_link_only):
    published.write_files({"a.md": f"# A\n\n{link}\n"})
    published.run_ok("publish")
    published.run_ok("mv", "p/1", "p/one")
    published.write_files({"a.md": published.read_file("a.md").replace(*edit)})
    assert ("links only" in published.run_ok("diff").stdout) == is_link_only
    assert published.run_json("log", "rename")["updated"] == ([] if is_link_only else ["a.md"])


@pytest.mark.parametrize("newline", ["\n", "\r\n"])
@pytest.mark.parametrize(
    "template",
    [
        "### 2020-01-01 — Old\n«\n### TODAY — fix | New\n\n- Created: `a.md`\n»",
        "«## TODAY: fix | New\n\n- Created: `a.md`\n\n»## 2020-01-02: B\n## 2020-01-01: A\n",
        "- **2020-01-01**: Old\n  More.\n«- **TODAY**: fix | New (Created: `a.md`)\n»\nFooter.\n",
        "\ufeff«* TODAY fix | New (Created: `a.md`)\n\n»* 2020-01-02 B\n\n* 2020-01-01 A\n",
        "|a|b|c|\n|-|-|-|\n| 2020-01-01 | x | y |\n«| TODAY | fix | New (Created: `a.md`) |\n»",
        "## 2020-01-01\n\n- Old\n«\n## TODAY\n\n- fix | New (Created: `a.md`)\n»",
        "## TODAY\n\n- Old\n«- fix | New (Created: `a.md`)\n»\n## 2020-01-01\n\n- Older\n",
    ],
)
def test_entry_has_form_of_newest_entry(template, newline):
    template = template.replace("TODAY", time.strftime("%Y-%m-%d")).replace("\n", newline)
    before, inserted, after = template.replace("»", "«").split("«")
    log = LogDocument((before + after).encode())
    content, _ = log.add_entry("fix | New", ChangeSummary(["a.md"], [], {}, []))
    assert content.decode() == before + inserted + after
    assert (log.count_entries("fix | New"), LogDocument(content).count_entries("fix | New")) == (
        0,
        1,
    )


def test_publish_with_log_adds_one_entry_across_retries(published):
    published.write_files({"new.md": "[[missing]]\n"})
    published.write_script(published.remote / "hooks/pre-receive", "exit 1")
    assert published.run("publish", "--log", "ingest | New").exit_code
    (published.remote / "hooks/pre-receive").unlink()
    published.edit_pages([1])
    result = published.run_ok("publish", "--log", "ingest | New")
    result.assert_exit_code(0, "1 new lint error: new.md:1")
    assert not published.run_json("publish", "--log", "ingest | New")["published"]
    assert published.run_git("log", "-1", "--format=%s").strip() == "ingest | New"
    assert published.run_git("show", "HEAD:log.md").count("ingest | New") == 1
    assert "new" in published.run_git("show", "HEAD:index.md")


def test_publish_with_log_reports_what_it_added_to_the_index(published):
    published.write_files({"new.md": "# New\n"})
    published.run("publish", "--log", "add | New").assert_exit_code(0, "added 61 pages: new.md")


def test_publish_with_log_prints_a_policy_violation_once(published):
    published.write_settings("[[rules]]\npaths = ['*']\ndeny_lint = ['missing-page']\n")
    published.approve_publish()
    published.write_files({"new.md": "[[missing]]\n"})
    result = published.run("publish", "--log", "add | New").assert_exit_code(41)
    assert result.text.count("new.md:1") == 1


def test_log_with_cr_line_endings_keeps_its_order(wiki):
    entries = "## [2020-01-02] Second\r\r## [2020-01-01] First\r"
    wiki.write_files({"log.md": f"# Log\r\r{entries}"})
    wiki.run_ok("log", "Third")
    assert wiki.read_file("log.md").endswith(f"Third\n\n{entries}")
