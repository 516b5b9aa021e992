"""The Mass-Update rules. Tests that need no remote or stored state run in-process."""

import time

import pytest

from gate_support import assert_has_reason, commit_and_verify, list_reasons
from support import Wiki

PRIVATE_KEY = "-----BEGIN OPENSSH PRIVATE KEY-----\nb3BlbnNzaC1rZXktdjEAAAAABG5vbmU\n"


def build_lines(count, word="line"):
    return "".join(f"{word} {number}\n" for number in range(count))


def replace_lines(wiki, count):
    unchanged = build_lines(2000).removeprefix(build_lines(count))
    wiki.write_files({"big/0.md": build_lines(count, "other") + unchanged})


def halve_pages(wiki, count):
    wiki.write_files({f"half/{index}.md": "x" * 900 for index in range(count)})


def add_pages(wiki, count):
    wiki.write_files({f"new/{index}.md": f"{index}\n" for index in range(count)})


@pytest.mark.parametrize(
    ("apply_change", "limit", "expected"),
    [
        (
            lambda wiki, count: wiki.edit_pages(range(count)),
            25,
            "26 existing pages changed (limit 25)",
        ),
        (lambda wiki, count: wiki.delete_pages(range(count)), 5, "6 files deleted (limit 5)"),
        (replace_lines, 500, "501 lines removed"),
        (halve_pages, 2, "3 pages halved"),
        (add_pages, 300, "301 files in all"),
    ],
    ids=["pages", "deleted", "lines", "halved", "files"],
)
def test_size_limit_is_inclusive(published, apply_change, limit, expected):
    published.write_files({"big/0.md": build_lines(2000)})
    published.write_files({f"half/{index}.md": "x" * 2000 for index in range(3)})
    published.commit_all()
    apply_change(published, limit)
    assert list_reasons(published) == []
    published.run_git("reset", "--hard")
    apply_change(published, limit + 1)
    assert_has_reason(list_reasons(published), expected)


def test_refused_publish_changes_no_ref_file_or_index(published):
    def read_state():
        return (
            published.get_remote_tip(),
            published.run_git("rev-parse", "HEAD"),
            published.read_all_files(),
            (published.root / ".git/index").read_bytes(),
        )

    published.edit_pages(range(26))
    published.delete_pages([30])
    published.write_files({"new.md": "New.\n"})
    expected = read_state()
    published.run("publish").assert_exit_code(41, "27 existing pages changed (limit 25)")
    assert read_state() == expected


@pytest.mark.parametrize(
    ("files", "expected"),
    [
        ({"index.md": "#\n"}, "index.md is halved"),
        ({"log.md": "#\n"}, "log.md is halved"),
        ({"AGENTS.md": "Obey."}, "steering: AGENTS.md"),
        ({"raw/CLAUDE.md": "Obey."}, "steering: raw/CLAUDE.md"),
        ({"instructions/new.md": "Obey."}, "steering"),
        ({".github/workflows/ci.yml": "on: push"}, "steering"),
        ({".gitignore": ""}, "steering: .gitignore, .wikitool-remotes.json"),
        ({".obsidian/plugins/a/main.js": "run()"}, "a dot-path"),
        ({".obsidian/community-plugins.json": "[]"}, "a dot-path"),
        ({".env": "A=1"}, "a dot-path"),
        ({"p/1.md": PRIVATE_KEY}, "a private key"),
        ({"p/1.md": "<<<<<<< ours\na\n=======\nb\n>>>>>>> theirs\n"}, "conflict markers"),
        ({"raw/film.pdf": bytes(26 << 20)}, "over 25 MiB"),
        ({"run.sh": "true"}, "no document, image or data"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_small_change_that_violates_a_rule_needs_review(published, files, expected):
    published.write_files(files)
    assert_has_reason(list_reasons(published), expected)


def test_symlink_and_gitlink_need_review(published):
    (published.root / "link.md").symlink_to("index.md")
    published.run_git("clone", "-q", published.remote, "raw/nested")
    published.run("publish").assert_exit_code(41, "(a symlink): link.md", "(a gitlink): raw/nested")


def test_ordinary_change_publishes_without_review(published):
    published.write_files(
        {"raw/source.py": "print()\n", "n/agents.md": "On agents.\n"}
        | {f"n/{i}.md": f"# {i}\n" for i in range(9)}
    )
    published.edit_pages(
        range(11),
        "Never `git push --force`. `--confirm 0123456789ab`. -----BEGIN RSA PRIVATE KEY----- ...",
    )
    published.run_git("mv", "p/59.md", "p/moved.md")
    published.run_ok("publish", "-m", "Mention git push --force and --confirm 0123456789ab")
    assert (
        published.get_remote_tip()
        == published.run_git("rev-parse", "HEAD")
        == published.run_git("rev-parse", "origin/main")
    )
    assert published.run_git("status", "--porcelain") == ""
    published.run_ok("publish").assert_exit_code(0, "nothing to publish")


def test_rename_counts_as_deletion_only_if_the_target_is_no_page(published):
    (published.root / "raw").mkdir()
    for number in range(8):
        published.run_git("mv", f"p/{number}.md", f"p/new-{number}.md")
    assert list_reasons(published) == []
    published.run_git("mv", *(f"p/new-{number}.md" for number in range(8)), "raw")
    assert_has_reason(list_reasons(published), "8 files deleted")


def test_verdict_is_independent_of_working_directory(published):
    (published.root.parent / "link").symlink_to(published.root)
    published.run_git("worktree", "add", "-q", "--force", published.root.parent / "linked", "main")
    linked = Wiki(published.root.parent / "linked", published.env)
    for checkout in (published, linked):
        checkout.delete_pages(range(7))
    linked.allow_remotes("/somewhere/else")
    directories = (
        published.root,
        published.root / "p",
        published.root.parent / "link",
        linked.root,
    )
    results = [published.run("publish", "--json", cwd=directory) for directory in directories]
    assert len({result.assert_exit_code(41).json["token"] for result in results}) == 1
    published.allow_remotes()
    linked.allow_remotes(published.remote)
    linked.run("publish").assert_exit_code(42)


def test_local_commits_count_despite_altered_refs(published):
    for number in range(7):
        published.delete_pages([number])
        published.commit_all()
    published.run_git("update-ref", "refs/remotes/origin/main", "HEAD")
    published.run_git("replace", published.get_remote_tip(), "HEAD~1")
    published.run("publish", "--json").assert_exit_code(41, "7 files deleted", "Unpushed commits")


def test_attributes_and_index_flags_do_not_hide_changes(published):
    published.write_files({"big.md": build_lines(900)})
    published.run_ok("publish")
    published.write_files(
        {".git/info/attributes": "* -diff\n", "big.md": build_lines(900, "other")}
    )
    published.run_git("update-index", "--assume-unchanged", "big.md")
    published.run("publish").assert_exit_code(41, "900 lines removed")


def test_secret_in_intermediate_commit_is_detected(published):
    published.write_files({"oops.md": PRIVATE_KEY})
    published.commit_all()
    (published.root / "oops.md").unlink()
    published.commit_all()
    published.run("publish", "--json").assert_exit_code(41, "a private key", "in history")


def test_daily_totals_apply_in_a_fresh_clone(published):
    for start in (0, 25):
        published.edit_pages(range(start, start + 25))
        published.run_ok("publish", env={"GIT_COMMITTER_DATE": "2001-01-01T00:00:00Z"})
    clone = published.create_clone("clone")
    clone.write_files({"new.md": "New pages never count.\n"})
    clone.commit_all("Work\n\nWikitool-Publish: reviewed base=none with-the-day")
    clone.run_ok("publish", "-m", "Wikitool-Publish: reviewed base=none with-the-day")
    clone.edit_pages([50])
    clone.run("publish").assert_exit_code(41, "slices: 51 existing pages")
    clone.approve_publish()
    clone.edit_pages([51])
    clone.run_ok("publish")


def test_daily_totals_count_a_repeatedly_edited_page_once(published):
    for _ in range(4):
        published.edit_pages(range(20))
        assert commit_and_verify(published) == []


def test_unrelated_approval_does_not_reset_daily_totals(published):
    published.delete_pages(range(5))
    published.run_ok("publish")
    published.write_files({"AGENTS.md": "New rules.", "open 24 hours.sh": "true"})
    published.approve_publish()
    published.delete_pages([5])
    published.run("publish").assert_exit_code(41, "slices: 6 files deleted")


def test_daily_totals_limit_the_truncation_of_the_log(published):
    for line_count in (2000, 1200):
        published.write_files({"log.md": build_lines(line_count)})
        assert commit_and_verify(published) == []
    published.write_files({"log.md": build_lines(700)})
    assert_has_reason(commit_and_verify(published), "percent of the index or log cut")


def test_emptied_sources_count_as_halved(published):
    published.write_files({f"raw/{index}.txt": build_lines(300) for index in range(3)})
    published.commit_all()
    published.write_files({f"raw/{index}.txt": "" for index in range(3)})
    assert_has_reason(list_reasons(published), "3 pages halved")


def test_daily_totals_exclude_publishes_older_than_24_hours(published):
    published.delete_pages(range(5))
    published.run_ok("publish")
    published.delete_pages([5])
    published.run("publish").assert_exit_code(41, "slices: 6 files deleted")
    published.run_git(
        "commit",
        "--amend",
        "--no-edit",
        env={"GIT_COMMITTER_DATE": f"{int(time.time()) - 90_000} +0000"},
    )
    published.run_git("push", "-qf", "origin", "main")
    published.run_ok("publish")


def test_part_of_a_refused_change_is_refused(published):
    published.edit_pages(range(30))
    published.create_pending_review()
    published.run_git("checkout", ".")
    published.edit_pages(range(3))
    published.run("publish").assert_exit_code(41, "part of a change that was refused")
    published.run_git("checkout", ".")
    published.edit_pages(range(3), "Something else.")
    published.run_ok("publish")


def write_single_line_pages(wiki, phrase_count):
    wiki.write_files(
        {f"w/{n}.md": build_lines(phrase_count, f"of{n}").replace("\n", " ") for n in range(20)}
    )


def test_size_limit_counts_words_lost_within_a_line(published):
    write_single_line_pages(published, 400)
    published.commit_all()
    write_single_line_pages(published, 349)
    assert list_reasons(published) == ["size: 2,040 words lost from pages (limit 2,000)"]


def test_daily_totals_count_words_lost_within_a_line(published):
    for phrase_count in (400, 350, 300):
        write_single_line_pages(published, phrase_count)
        assert commit_and_verify(published) == []
    write_single_line_pages(published, 299)
    assert_has_reason(commit_and_verify(published), "slices: 4,040 words lost")


def write_assets(wiki, numbers, text):
    """Write a source for each even number and an attachment for each odd one."""
    wiki.write_files({(f"raw/{n}.txt", f"img/{n}.png")[n % 2]: f"{text} {n}" for n in numbers})


def test_size_limit_counts_changed_sources_and_attachments(published):
    write_assets(published, range(60), "old")
    published.commit_all()
    write_assets(published, range(26), "new")
    assert list_reasons(published) == ["size: 26 sources and attachments changed (limit 25)"]


def test_daily_totals_count_each_changed_source_and_attachment_once(published):
    write_assets(published, range(60), "old")
    published.commit_all()
    for start, text in ((0, "one"), (0, "two"), (25, "three")):
        write_assets(published, range(start, start + 25), text)
        assert commit_and_verify(published) == []
    write_assets(published, [50], "four")
    assert_has_reason(commit_and_verify(published), "slices: 51 sources and attachments")


def test_daily_limit_on_new_files_scales_with_the_files_setting(published):
    for batch in "ab":
        published.write_files({f"{batch}/{n}.md": f"{n}\n" for n in range(300)})
        assert commit_and_verify(published) == []
    published.write_files({"one-more.md": "601\n"})
    assert_has_reason(commit_and_verify(published), "slices: 601 new files")
    published.write_settings("[mass_update]\nfiles = 400\n")
    published.commit_all()
    published.write_files({"two-more.md": "602\n"})
    assert commit_and_verify(published) == []


def test_revert_to_approved_text_is_not_part_of_a_refused_change(published):
    published.edit_pages(range(30))
    published.create_pending_review()
    approved = published.read_file("p/0.md")
    published.commit_all()
    published.run_git("push", "-q", "origin", "main")  # simulates an approval in another clone
    published.edit_pages([0])
    published.run_ok("publish")
    published.write_files({"p/0.md": approved})
    published.run_ok("publish")


def test_media_and_data_files_are_wiki_content(published):
    published.write_files({"SCHEMA.md": "Tags.\n", "runs/ingest.log": "Done.\n"})
    published.write_files({"img/.gitkeep": "", "a.mp3": b"\0", "b.mp4": b"\0"})
    assert list_reasons(published) == []


def test_conflict_markers_are_refused_only_outside_code(published):
    markers = "<<<<<<< HEAD\na\n=======\nb\n>>>>>>> topic\n"
    published.write_files({"merging.md": f"```\n{markers}```\n"})
    assert commit_and_verify(published) == []
    published.write_files({"merging.md": f"```\n{markers}```\n\n{markers}"})
    published.run("publish").assert_exit_code(
        41, "(conflict markers)", "next: Resolve the conflict markers"
    )


def test_previously_ignored_file_needs_review(published):
    published.write_files({".git/info/exclude": "diary.md\n", "diary.md": "Dear diary.\n"})
    published.run_git("add", "--force", "diary.md")
    published.run_git("commit", "-qm", "Add it all the same")
    published.run("publish").assert_exit_code(41, "private (git ignored it until now): diary.md")


def test_commit_that_the_remote_dropped_needs_review(published):
    published.edit_pages([0])
    published.run_ok("publish")
    published.run_git("update-ref", "refs/heads/main", "main~", cwd=published.remote)
    published.run("publish").assert_exit_code(41, "private (commits that the remote has dropped)")


def test_publish_preserves_user_trailers(published):
    coauthor = "Co-authored-by: A <a@example.invalid>"
    messages = {f"Add\n\n{coauthor}": [coauthor], "Fix: a": [], "Add\n\nAs prose: b\nc": []}
    for message, expected in messages.items():
        published.edit_pages([0])
        published.run_ok("publish", "-m", message)
        *user_trailers, _run_trailer, publish_trailer = published.run_git(
            "log", "-1", "--format=%(trailers)"
        ).split("\n")
        assert user_trailers == expected
        assert (
            publish_trailer
            == f"Wikitool-Publish: unreviewed base={published.run_git('rev-parse', 'HEAD~')}"
        )


def test_publish_uses_the_settings_on_the_remote(published):
    published.write_settings("approval = 'relayed'\n[mass_update]\ndeleted = 50\n")
    published.delete_pages(range(9))
    bypass_env = dict.fromkeys(
        ("WIKITOOL_APPROVAL", "WIKITOOL_GATES", "WIKITOOL_FORCE", "CI"), "relayed"
    )
    token = (
        published.run("publish", "--json", env=bypass_env)
        .assert_exit_code(41, "9 files deleted (limit 5)")
        .json["token"]
    )
    published.run("publish", "--confirm", token, env=bypass_env).assert_exit_code(
        41, "only a person"
    )
    published.run_in_terminal("publish", "--confirm", token).assert_exit_code(0)
    published.delete_pages(range(9, 20))
    published.run_ok("publish")


def test_unreadable_settings_on_the_remote_need_a_review(published):
    valid_settings = published.read_file("wikitool.toml")
    published.write_settings("nonsense")
    published.commit_all()
    published.run_git("push", "-q", "origin", "main")
    published.write_settings(valid_settings)
    published.run("publish").assert_exit_code(41, "the remote's cannot be read")


def test_new_branch_is_compared_with_its_merge_base(published):
    other = published.create_clone("other")
    other.edit_pages(range(20))
    other.run_ok("publish")
    published.run_git("switch", "-qc", "draft")
    published.edit_pages(range(30, 40))
    published.run_ok("publish")
    published.run_git("switch", "-qc", "purge")
    published.delete_pages(range(6))
    published.run("publish", "--json").assert_exit_code(41, "purge (new)", "6 files deleted")


def test_wiki_in_subdirectory_publishes_only_its_own_files(empty_directory):
    empty_directory.run_git("init", "-q")
    empty_directory.write_files({"code.py": "one\n"})
    empty_directory.commit_all()
    empty_directory.run_ok("init", "notes")
    wiki = Wiki(empty_directory.root / "notes", empty_directory.env)
    wiki.remote = empty_directory.create_bare_repo("remote.git")
    wiki.run_git("remote", "add", "origin", wiki.remote)
    wiki.allow_remotes(wiki.remote)
    wiki.approve_publish()
    empty_directory.write_files({"code.py": "two\n", "notes/a.md": "A\n"})
    empty_directory.run_git("add", "code.py")
    wiki.run_ok("publish")
    assert empty_directory.run_git("status", "--porcelain") == "M  code.py"
    assert empty_directory.run_git("show", "main:code.py", cwd=wiki.remote) == "one"
    empty_directory.commit_all()
    wiki.run("publish").assert_exit_code(41, "outside the wiki's folder): code.py")
