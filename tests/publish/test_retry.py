"""The automatic retries of `publish`: after the remote has moved, or has rejected a commit."""

import pytest

from support import HookClient
from wikitool.publish.retry import MAX_PUBLISH_ATTEMPTS, compute_retry_delay

SIZE_LIMIT_HOOK = """read old new ref
git rev-list --objects $new --not --all | git cat-file --batch-check='%(objectsize) %(rest)' |
  awk '$1 > 100000 { print $2 " is too large"; exit 1 }'"""


def push_from_other_clone(wiki, files):
    other = wiki.create_clone("other")
    other.write_files(files)
    other.commit_all()
    other.run_git("push", "-q")
    return wiki.get_remote_tip()


def commit_and_delete_large_file(wiki):
    wiki.write_script(wiki.remote / "hooks/pre-receive", SIZE_LIMIT_HOOK)
    wiki.write_files({"talk.mp4": "\0" * 200_000})
    wiki.commit_all()
    (wiki.root / "talk.mp4").unlink()


def test_retry_delay_is_jittered_and_bounded():
    assert compute_retry_delay(0) == 0
    assert len({compute_retry_delay(3) for _ in range(5)}) > 1
    assert sum(map(compute_retry_delay, range(MAX_PUBLISH_ATTEMPTS))) < 70


@pytest.mark.parametrize("path", ["p/0.md", ".gitignore"])
def test_merge_that_is_not_clean_changes_nothing(published, path):
    tip = push_from_other_clone(published, {path: "Theirs.\n"})
    published.edit_pages([0])
    before = published.read_all_files()
    published.run("publish").assert_exit_code(1, "remote has moved", "wikitool sync")
    assert (published.read_all_files(), published.get_remote_tip()) == (before, tip)


def test_gates_evaluate_the_merged_change(published):
    tip = push_from_other_clone(published, {"theirs.md": "Theirs.\n"})
    published.delete_pages(range(9))
    published.run("publish").assert_exit_code(41)
    assert published.get_remote_tip() == tip


def test_approved_publish_is_never_merged(published):
    published.delete_pages(range(9))
    token = published.create_pending_review()
    tip = push_from_other_clone(published, {"theirs.md": "Theirs.\n"})
    published.run_in_terminal("publish", "--confirm", token).assert_exit_code(1, "remote has moved")
    assert published.get_remote_tip() == tip and not (published.root / "theirs.md").exists()


def test_deleted_file_that_the_server_rejects_blocks_no_publish(published):
    commit_and_delete_large_file(published)
    published.edit_pages([0])
    published.run("publish").assert_exit_code(0, "talk.mp4", "squashed")
    assert published.run_git("rev-parse", "HEAD") == published.get_remote_tip()
    assert published.run_git("status", "--porcelain") == ""


def test_approved_publish_is_never_squashed(published):
    commit_and_delete_large_file(published)
    published.delete_pages(range(9))
    tip, token = published.get_remote_tip(), published.create_pending_review()
    result = published.run_in_terminal("publish", "--confirm", token)
    result.assert_exit_code(1, f"git reset --soft {tip[:12]}")
    assert published.get_remote_tip() == tip


def test_local_commits_remain_if_the_squashed_push_is_rejected_too(published):
    commit_and_delete_large_file(published)
    published.write_script(published.remote / "hooks/pre-receive", "exit 1")
    published.edit_pages([0])
    head = published.run_git("rev-parse", "HEAD")
    published.run("publish").assert_exit_code(1, "did not complete")
    assert published.run_git("rev-parse", "HEAD") == head


def test_merge_does_not_make_an_earlier_draft_part_of_the_run(published):
    published.keeps_baselines = True
    published.edit_pages([1, 2], "The owner's draft.")
    HookClient(published, "claude-code").send_event("SessionStart", source="startup")
    published.run_id = "s1"
    other = published.create_clone("other")
    other.write_files({"p/1.md": other.build_page(1).replace("Page", "Title")})
    other.run_ok("mv", "p/2.md", "moved.md")
    other.run_ok("publish")
    published.edit_pages([0])

    result = published.run_json("publish")
    assert (result["files"], result["excluded"]) == (1, ["moved.md", "p/1.md"])
