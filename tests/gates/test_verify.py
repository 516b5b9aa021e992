"""The `verify` command: change kinds, ranges of publishes, and daily totals."""

import pytest

from gate_support import (
    build_staged_changeset,
    create_commit,
    format_publish_message,
    open_repository,
)
from support import ACCESS_TOKEN, WIKITOOL
from wikitool.gates.daily_totals import HistoryTrust
from wikitool.gates.verify import verify_commits


def commit_and_get_kinds(wiki, base="origin/main"):
    wiki.commit_all()
    changes = wiki.run("verify", base, "HEAD", "--json").assert_exit_code(0).json["changes"]
    return {change["path"]: change["kind"] for change in changes}


def commit_and_push(wiki, message="Work", age_hours=0):
    create_commit(wiki, message, age_hours)
    wiki.run_git("push", "-q", "origin", "main")
    return wiki.get_remote_tip()


def test_link_only_changes_do_not_count_toward_limits(published):
    forms = ["[[hub]]", "[[hub#Top|the hub]]", "[hub](../hub.md#top)", '<a href="../hub.md">x</a>']
    pages = {f"l/{n}.md": f"21 million, says {forms[n % 4]}.\n" for n in range(320)}
    published.write_files(pages | {"hub.md": "# Top\n[a](p/1.md) [b](gone.py)\n"})
    base = commit_and_push(published)
    published.run_ok("mv", "hub", "deep/centre")
    published.write_files({"l/2.md": published.read_file("l/2.md").replace("21", "42")})
    kinds = commit_and_get_kinds(published)
    assert (kinds.pop("deep/centre.md"), kinds.pop("l/2.md")) == ("renamed", "text")
    assert {kind for path, kind in kinds.items() if path.startswith("l/")} == {"links"}
    published.run_ok("publish")
    assert published.get_remote_tip() != base
    published.edit_pages(range(25))
    published.run_ok("publish")  # link-only changes do not count toward the daily totals


def test_only_equivalent_changes_are_classified_as_mechanical(published):
    versions = {
        "wrapped": ("One two\nthree.\n", "\ufeffOne  two three.\r\n\r\n", "format"),
        "table": ("|a|b|\n", "| a | b |\n", "format"),
        "joined": ("Doses 1 0.\n", "Doses 10.\n", "text"),
        "flattened": ("# A\n\nB\n\n## C\n", "# A B ## C\n", "text"),
        "decimal": ("Give 3. 5 failed.\n", "Give 3.5 failed.\n", "text"),
        "negative": ("Range - 5\n", "Range -5\n", "text"),
        "tagged": ("# A\n", "#A\n", "text"),
        "unlinked": ("[a](p/1.md)\n", "[a] (p/1.md)\n", "text"),
        "unkeyed": ("---\ntitle: A\n---\n", "---\ntitle:A\n---\n", "text"),
        "unlisted": ("- a\n- b\n", "- a - b\n", "text"),
        "heading": ("[[p/1#Old]]\n", "[[p/1#New]]\n", "links"),
        "respelled": ("[[Page 1]]\n", "[[p/1|Page 1]]\n", "links"),
        "elsewhere": ("[[p/1]]\n", "[[p/2]]\n", "text"),
        "label": ("[[p/1|safe]]\n", "[[p/1|unsafe]]\n", "text"),
        "outside": ("[a](https://a.invalid)\n", "[a](https://b.invalid)\n", "text"),
        "missing": ("[[nowhere]]\n", "[[anywhere]]\n", "text"),
        "code": ("`[[1]]`\n", "`[[p/1]]`\n", "text"),
    }
    published.write_files({f"{name}.md": old for name, (old, _, _) in versions.items()})
    published.commit_all()
    published.write_files({f"{name}.md": new for name, (_, new, _) in versions.items()})
    published.edit_pages([3])
    published.run_git("mv", "p/3.md", "p/edited.md")
    published.delete_pages([4])
    published.write_files({"fresh.md": "New.\n"})
    expected = {f"{name}.md": kind for name, (_, _, kind) in versions.items()}
    expected |= {"p/edited.md": "text", "p/4.md": "deleted", "fresh.md": "new"}
    changes = build_staged_changeset(published).files
    assert {change.path: change.kind for change in changes} == expected


def test_verify_runs_in_pre_receive_hook_without_creating_state(published):
    hook = f'read old new ref; exec {WIKITOOL} verify "$old" "$new"'
    published.write_script(published.remote / "hooks/pre-receive", hook)
    published.edit_pages([0])
    published.run_ok("publish")
    published.delete_pages(range(6))
    published.commit_all()
    with pytest.raises(AssertionError, match="6 files deleted"):
        published.run_git("push", "origin", "main")
    assert not list(published.remote.rglob(".wikitool"))


def test_commit_cannot_approve_itself_by_settings_or_trailer(published):
    message = format_publish_message(published, "reviewed")
    published.write_settings("[mass_update]\ndeleted = 99\n")
    published.delete_pages(range(6))
    published.commit_all(message)
    published.write_settings("broken, and never read")
    refusal = published.run("verify", "HEAD~", "HEAD", "--json").assert_exit_code(41).json
    assert [reason["rule"] for reason in refusal["reasons"]] == ["size", "steering"]
    assert "p/5.md" in refusal["review"]


def test_each_publish_of_a_range_is_evaluated_separately(published):
    start = published.get_remote_tip()
    for first in (0, 20, 40):
        published.edit_pages(range(first, first + 20))
        commit_and_push(
            published, format_publish_message(published, "unreviewed"), age_hours=200 - 2 * first
        )
    published.run_ok("verify", start, "HEAD~")
    published.run("verify", start, "HEAD").assert_exit_code(41, "slices: 60 existing pages")
    published.run_ok("verify", "HEAD~", "HEAD")  # the earlier publishes are older than 24 hours
    merge = published.run_git(
        "commit-tree", "-m", "Merge", "-p", start, "-p", "HEAD~", "HEAD~^{tree}"
    )
    assert published.run_json("verify", start, merge)["publishes"] == 3


def test_grouped_plain_commits_are_still_scanned_for_secrets(published):
    original_text = published.read_file("p/0.md")
    published.write_files({"p/0.md": "# Gutted\n"})
    published.commit_all()
    published.write_files({"p/0.md": original_text + "Mended.\n"})
    published.commit_all()
    published.run_ok("verify", "origin/main", "HEAD")
    published.write_files({"oops.md": ACCESS_TOKEN})
    published.commit_all()
    (published.root / "oops.md").unlink()
    published.commit_all(f"Remove {ACCESS_TOKEN}")
    refusal = published.run("verify", "origin/main", "HEAD")
    refusal.assert_exit_code(41, "in an earlier version of oops.md", "in the message of")
    assert ACCESS_TOKEN not in refusal.text


def test_daily_totals_ignore_counts_in_trailers(published):
    published.delete_pages(range(3))
    commit_and_push(
        published,
        format_publish_message(published, "unreviewed") + " pages=0 deleted=0 lines=0 ids:",
    )
    published.delete_pages(range(3, 5))
    commit_and_push(published)
    published.delete_pages(range(10, 30))
    commit_and_push(published, "Too large for any gate, so a person pushed it")
    published.delete_pages([5])
    published.run("publish").assert_exit_code(41, "slices: 6 files deleted")
    published.write_files({".wikitool/day.json": '{"1": [3]}'})
    published.run("publish").assert_exit_code(41, "slices: 6 files deleted")


def test_daily_totals_include_backdated_commit(published):
    published.delete_pages(range(3))
    published.run_ok("publish")
    published.delete_pages(range(3, 5))
    commit_and_push(published, age_hours=100)
    published.delete_pages([5])
    published.run("publish").assert_exit_code(41, "slices: 6 files deleted")


def test_server_tips_override_dates_and_trailers(published):
    start = published.get_remote_tip()
    published.delete_pages(range(3))
    commit_and_push(published, age_hours=100)
    published.delete_pages(range(3, 5))
    base = commit_and_push(
        published, format_publish_message(published, "reviewed") + " with-the-day"
    )
    published.delete_pages([5])
    published.commit_all()
    repo = open_repository(published)
    assert verify_commits(repo, base, "HEAD").reasons == []
    (reason,) = verify_commits(repo, base, "HEAD", trust=HistoryTrust(tips=[start, base])).reasons
    assert reason.text.startswith("slices: 6 files deleted")


def test_shallow_clone_is_deepened_by_publish_and_reported_by_verify(published):
    published.delete_pages(range(5))
    published.run_ok("publish")
    published.edit_pages([10])
    published.run_ok("publish")
    clone = type(published)(published.root.parent / "shallow", published.env)
    published.run_git("clone", "-q", "--depth=1", f"file://{published.remote}", clone.root)
    clone.run_git("remote", "set-url", "origin", published.remote)
    clone.allow_remotes(published.remote)
    clone.delete_pages([5])
    clone.commit_all()
    clone.run("verify", "HEAD~", "HEAD").assert_exit_code(0, "the day's sum may be too low")
    clone.run("publish").assert_exit_code(41, "slices: 6 files deleted")


@pytest.fixture
def plain_repository(empty_directory):
    """A repository with two commits, whose wiki is in kb/ and has no settings file."""
    empty_directory.run_git("init", "-q")
    entries = "".join(f"Entry {n} of the index.\n" for n in range(9))
    empty_directory.write_files({"kb/wiki/index.md": entries, "kb/wiki/raw/a.py": "A\n"})
    empty_directory.commit_all()
    empty_directory.write_files({"kb/wiki/raw/b.py": "B\n"})
    empty_directory.commit_all()
    yield empty_directory
    assert not (empty_directory.root / ".wikitool").exists()


def test_wiki_without_settings_uses_detected_directories(plain_repository):
    plain_repository.run_ok("verify", "HEAD~", "HEAD", "--folder", "./kb/")
    plain_repository.write_files({"kb/wiki/index.md": "Entry.\n"})
    plain_repository.commit_all()
    result = plain_repository.run("verify", "HEAD~", "HEAD", "--folder", "kb")
    result.assert_exit_code(41, "index.md is halved")


def test_change_outside_the_wiki_directory_is_refused(plain_repository):
    result = plain_repository.run("verify", "HEAD", "HEAD~", "--folder", "other")
    result.assert_exit_code(41, "outside the wiki's")


@pytest.mark.parametrize(
    ("arguments", "exit_code", "expected"),
    [
        (["HEAD~", "HEAD", "--folder", "../kb"], 2, "outside the repository"),
        (["0" * 40, "HEAD"], 1, "has no commit 0000"),
        (["--", "--all", "a\nb"], 1, "has no commit a\\nb"),
    ],
)
def test_invalid_argument_is_reported(plain_repository, arguments, exit_code, expected):
    plain_repository.run("verify", *arguments).assert_exit_code(exit_code, expected)


def test_verify_outside_a_repository_is_an_error(empty_directory):
    empty_directory.run("verify", "a", "b").assert_exit_code(1, "not in a git repository")
