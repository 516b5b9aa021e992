"""What users stored with format 1 must open in every later release. Never regenerate formats/1."""

import shutil
import sqlite3

import pytest

from support import ALLOWLIST, PROJECT

FIXTURE_DIRECTORY = PROJECT / "tests/formats/1"


@pytest.fixture
def stored_wiki(wiki):
    (wiki.root / ".wikitool/ledger.sqlite").unlink()
    with sqlite3.connect(wiki.root / ".wikitool/ledger.sqlite") as db:
        db.executescript((FIXTURE_DIRECTORY / "ledger.sql").read_text())
    shutil.copytree(FIXTURE_DIRECTORY / "snapshots", wiki.root / ".wikitool/snapshots")
    shutil.copy(FIXTURE_DIRECTORY / "settings.toml", wiki.root / "wikitool.toml")
    shutil.copy(FIXTURE_DIRECTORY / "remotes.json", wiki.root / ALLOWLIST)
    return wiki


def test_aborted_run_keeps_its_state(stored_wiki):
    status = stored_wiki.run_json("status", "--run", "stored")
    assert (status["rung"], status["budget"], status["milestones"]) == ("abort", 40, 1)
    stored_wiki.run("read", "log", run="stored").assert_exit_code(43)


def test_journal_is_readable(stored_wiki):
    result = stored_wiki.run("recall", run="stored")
    result.assert_exit_code(0, "Reading again did not help", "lint now passes")
    assert stored_wiki.run_json("report", "--run", "stored")["split"]["loop"]["runs"] == 1


def test_snapshot_is_restorable(stored_wiki):
    stored_wiki.run_ok("restore", "2-abort")
    assert stored_wiki.read_file("draft.md") == "Half done.\n"


def test_settings_are_readable(stored_wiki):
    stored_wiki.run("check").assert_exit_code(0, "index: passed")


def test_allowlist_authorizes_its_remote(stored_wiki):
    stored_wiki.run_git("remote", "add", "origin", "https://example.invalid/wiki.git")
    stored_wiki.run("publish", env={"GIT_ALLOW_PROTOCOL": "file"}).assert_exit_code(
        1, "cannot reach"
    )


def test_newer_state_store_is_refused_and_not_modified(stored_wiki):
    with sqlite3.connect(store_path := stored_wiki.root / ".wikitool/ledger.sqlite") as db:
        db.execute("PRAGMA user_version = 2")
    before = store_path.read_bytes()
    stored_wiki.run("status").assert_exit_code(1, "format 2", "Upgrade")
    assert store_path.read_bytes() == before
