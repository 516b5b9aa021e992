"""A wiki in use under version 0.2.0 (commit 4feae50) keeps working after an upgrade in place.

That version wrote everything in formats/0.2.0, so never regenerate it. The archive has the wiki,
its remote, and `signed.git`, a remote with signed approvals and the pre-receive hook. Paths in the
hooks are placeholders, and `manifest.json` has the tokens that the version printed.
"""

import json
import os
import re
import sqlite3
import sys
import sysconfig
import tarfile
import time
import zipfile
from contextlib import closing
from pathlib import Path

import pytest

import wikitool
from support import PROJECT, HookClient, Wiki

FIXTURE_DIRECTORY = PROJECT / "tests/formats/0.2.0"
MANIFEST = json.loads((FIXTURE_DIRECTORY / "manifest.json").read_text())
TOKENS = MANIFEST["tokens"]
# Each pending change, with its commit message and the numbers of the pages that it deletes.
PENDING_CHANGES = {
    "remote_proposal": ("Remote proposal", range(6, 12)),
    "local_proposal": ("Local proposal", range(12, 18)),
    "hold": ("Pending hold", range(20, 26)),
}
PATH_PLACEHOLDERS = {
    "@PYTHON@": sys.executable,
    "@SOURCE@": str(Path(wikitool.__file__).parents[1]),
    "@SITE_PACKAGES@": sysconfig.get_path("purelib"),
}


@pytest.fixture
def upgraded_wiki(empty_directory):
    """The stored wiki, as if the old version had last run a moment ago."""
    parent = empty_directory.root.parent
    extract_repositories(parent)
    offset_seconds = int(time.time()) - MANIFEST["created_at"]
    with closing(sqlite3.connect(empty_directory.root / ".wikitool/ledger.sqlite")) as db:
        sql = (FIXTURE_DIRECTORY / "ledger.sql").read_text()
        db.executescript(shift_timestamps(sql, offset_seconds))
    for path in empty_directory.root.glob(".wikitool/snapshots/*.zip"):
        shift_snapshot_timestamps(path, offset_seconds)
    # The remote has an ssh URL, so that no token depends on a path. This stub serves it locally.
    empty_directory.write_script(
        parent / "bin/ssh", f'for command; do :; done\ncd "{parent}" && eval "$command"'
    )
    empty_directory.env |= {
        "PATH": f"{parent}/bin:{empty_directory.env['PATH']}",
        "GIT_SSH_VARIANT": "simple",
    }
    return empty_directory


def extract_repositories(output_directory):
    with tarfile.open(FIXTURE_DIRECTORY / "repositories.tar.xz") as archive:
        archive.extractall(output_directory)
        paths = [output_directory / member.name for member in archive if member.isfile()]
    for path in paths:
        os.utime(path)
        if b"@PYTHON@" in path.read_bytes():
            path.write_text(
                re.sub(r"@[A-Z_]+@", lambda m: PATH_PLACEHOLDERS[m[0]], path.read_text())
            )


def shift_timestamps(text, offset_seconds):
    """Timestamps are floats in seconds, except in the keys of `work` entries, in nanoseconds."""
    pattern = r"\b\d{10}(?=\.\d)|(?<='work:)\d{10}"
    return re.sub(pattern, lambda match: str(int(match[0]) + offset_seconds), text)


def shift_snapshot_timestamps(path, offset_seconds):
    with zipfile.ZipFile(path) as archive:
        members = [(member, archive.read(member)) for member in archive.infolist()]
    with zipfile.ZipFile(path, "w") as archive:
        for member, content in members:
            if member.filename == "snapshot.json":
                content = shift_timestamps(content.decode(), offset_seconds)
            archive.writestr(member, content)


def list_remote_pages(wiki):
    return set(wiki.run_git("ls-tree", "--name-only", "main", "p/", cwd=wiki.remote).split())


def format_page_paths(numbers):
    return {f"p/{number}.md" for number in numbers}


def test_inbox_lists_pending_review_and_both_proposals(upgraded_wiki):
    inbox = upgraded_wiki.run_json("inbox")
    assert inbox["offline"] is None
    assert [
        (review["message"], review["run"], bool(review["proposal"])) for review in inbox["holds"]
    ] == [
        ("Remote proposal", "proposer", True),
        ("Local proposal", "proposer", True),
        ("Pending hold", "holder", False),
    ]


def test_inbox_finds_unreviewed_publishes_by_their_trailers(upgraded_wiki):
    published = upgraded_wiki.run_json("inbox", "--since", "2020-01-01")["published"]
    assert [commit["message"] for commit in published] == ["Remove a page", "A small edit"]


@pytest.mark.parametrize("change", PENDING_CHANGES)
def test_pending_change_is_reviewed_and_approved_by_its_old_token(upgraded_wiki, change):
    message, deleted_numbers = PENDING_CHANGES[change]
    pages_before = list_remote_pages(upgraded_wiki)
    upgraded_wiki.run_in_terminal("review", TOKENS[change]).assert_exit_code(0, message)
    assert pages_before - list_remote_pages(upgraded_wiki) == format_page_paths(deleted_numbers)
    assert (
        upgraded_wiki.run_git("log", "-1", "--format=%s", "main", cwd=upgraded_wiki.remote)
        == message
    )
    assert message not in [review["message"] for review in upgraded_wiki.run_json("inbox")["holds"]]


@pytest.mark.parametrize("change", PENDING_CHANGES)
def test_pending_change_is_rejected_by_its_old_token(upgraded_wiki, change):
    tip = upgraded_wiki.get_remote_tip()
    upgraded_wiki.run_in_terminal("reject", TOKENS[change], "Not now").assert_exit_code(0)
    messages = [review["message"] for review in upgraded_wiki.run_json("inbox")["holds"]]
    assert len(messages) == 2 and PENDING_CHANGES[change][0] not in messages
    assert upgraded_wiki.get_remote_tip() == tip


def test_pending_review_can_become_a_proposal(upgraded_wiki):
    assert upgraded_wiki.run_json("propose", TOKENS["hold"])["pushed"]
    assert upgraded_wiki.read_file("p/20.md") == upgraded_wiki.build_page(20)


def test_new_clone_finds_the_remote_proposal(upgraded_wiki):
    clone = upgraded_wiki.create_clone("clone")
    clone.allow_remotes({"url": upgraded_wiki.remote, "proposals": True})
    assert [review["message"] for review in clone.run_json("inbox")["holds"]] == ["Remote proposal"]


def test_rejection_reaches_its_run(upgraded_wiki):
    (rejection,) = upgraded_wiki.run_json("recall", run="night")["rejected"]
    assert "Keep these pages" in rejection


def test_rejected_work_can_be_restored(upgraded_wiki):
    assert set(upgraded_wiki.run_json("restore", "1-reject")["changed"]) == format_page_paths(
        range(6)
    )
    assert not (upgraded_wiki.root / "p/0.md").exists()


def test_all_snapshots_are_listed(upgraded_wiki):
    assert [snapshot["id"] for snapshot in upgraded_wiki.run_json("restore")["snapshots"]] == [
        *("7-abort", "6-rm", "5-milestone", "4-propose", "3-milestone", "2-propose", "1-reject")
    ]


def test_removed_page_can_be_restored(upgraded_wiki):
    upgraded_wiki.run_ok("restore", "6-rm")
    assert upgraded_wiki.read_file("p/30.md") == upgraded_wiki.build_page(30)


def test_publish_can_be_undone(upgraded_wiki):
    upgraded_wiki.run_ok("undo", run="cleaner")
    assert upgraded_wiki.read_file("p/30.md") == upgraded_wiki.build_page(30)


def test_file_known_only_from_private_json_stays_private(upgraded_wiki):
    (upgraded_wiki.root / "private/pay.md").rename(upgraded_wiki.root / "pay.md")
    refusal = upgraded_wiki.run("publish", "pay.md", "--json").assert_exit_code(41).json
    assert "private" in [reason["rule"] for reason in refusal["reasons"]]


def test_run_keeps_its_counters(upgraded_wiki):
    status = upgraded_wiki.run_json("status", "--run", "looping")
    assert (status["rung"], status["calls"], status["nothing_new"]) == ("notice", 4, 3)


def test_page_read_before_the_upgrade_is_not_new_to_its_run(upgraded_wiki):
    upgraded_wiki.run_ok("read", "p/31", run="reader")
    assert upgraded_wiki.run_json("status", "--run", "reader")["nothing_new"] == 1


def test_aborted_run_stays_stopped_until_it_is_overridden(upgraded_wiki):
    assert [run["run"] for run in upgraded_wiki.run_json("inbox")["stopped"]] == ["stuck"]
    upgraded_wiki.run("read", "p/28", run="stuck").assert_exit_code(43)
    upgraded_wiki.run_in_terminal("--override-budget", "Go on", "--run", "stuck").assert_exit_code(
        0
    )
    upgraded_wiki.run_ok("read", "p/28", run="stuck")


@pytest.mark.parametrize(("changed_numbers", "exit_code"), [([], 0), ([31], 1)])
def test_stored_read_version_blocks_only_a_stale_write(upgraded_wiki, changed_numbers, exit_code):
    upgraded_wiki.edit_pages(changed_numbers)
    upgraded_wiki.run("write", "p/31", "--replace", stdin="# New\n", run="reader").assert_exit_code(
        exit_code
    )


def test_search_works_with_old_page_cache(upgraded_wiki):
    results = upgraded_wiki.run_json("search", '"subject 31"')["results"]
    assert [result["path"] for result in results] == ["p/31.md"]


@pytest.mark.parametrize(
    ("agent_cli", "settings_path"),
    {
        "claude-code": ".claude/settings.local.json",
        "codex": ".codex/hooks.json",
        "copilot-cli": ".github/hooks/wikitool.json",
        "gemini-cli": ".gemini/settings.json",
        "opencode": ".opencode/plugins/wikitool.js",
    }.items(),
)
def test_old_agent_hook_denies_and_counts_calls(upgraded_wiki, agent_cli, settings_path):
    agent = HookClient(upgraded_wiki, agent_cli, installed_in=settings_path)
    assert "deny" in str(agent.send_before("git push"))
    assert agent.run_shell_call("ls", "a") == {}
    assert agent.get_status()["calls"] == 2


def test_old_hooks_can_be_removed(upgraded_wiki):
    upgraded_wiki.run_ok("hooks", "remove")
    assert not (upgraded_wiki.root / ".git/hooks/pre-push").exists()
    assert not any(
        b"wikitool.hook" in content for content in upgraded_wiki.read_all_files().values()
    )


def test_old_pre_push_hook_refuses_only_a_large_change(upgraded_wiki):
    upgraded_wiki.edit_pages([28])
    upgraded_wiki.run_git("commit", "-qm", "Small", "p/28.md")
    upgraded_wiki.push_with_git().assert_exit_code(0)
    upgraded_wiki.commit_all()
    upgraded_wiki.push_with_git().assert_exit_code(1, "refused by mass-update")


def test_old_signed_approval_verifies(upgraded_wiki):
    server_directory = upgraded_wiki.root.parent / "signed.git"
    result = upgraded_wiki.run_json(
        "verify", "main~1", "main", "--branch", "main", cwd=server_directory
    )
    assert result["ok"] and len(result["changes"]) == 6


def test_old_pre_receive_hook_refuses_only_a_large_change(upgraded_wiki):
    clone = Wiki(upgraded_wiki.root.parent / "clone", upgraded_wiki.env)
    clone.remote = upgraded_wiki.root.parent / "signed.git"
    upgraded_wiki.run_git("clone", "-q", clone.remote, clone.root)
    clone.edit_pages([6])
    clone.commit_all()
    clone.push_with_git().assert_exit_code(0)
    clone.delete_pages(range(6, 12))
    clone.commit_all()
    clone.push_with_git().assert_exit_code(1, "refused by mass-update")
