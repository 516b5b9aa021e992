"""Snapshots save what a command overwrites, and a restore reverts only its run's changes."""

import os
import time
from hashlib import sha256

import pytest


@pytest.fixture
def agent_wiki(published):
    published.run_id = "agent"
    return published


def create_milestone_snapshot(wiki):
    """Reach a milestone and return its snapshot id."""
    wiki.write_files({"broken.md": "[[nowhere]]"})
    wiki.run("lint").assert_exit_code(1)
    (wiki.root / "broken.md").unlink()
    wiki.run_ok("lint")
    newest = wiki.run_json("restore")["snapshots"][0]
    assert newest["kind"] == "milestone"
    return newest["id"]


def test_only_uncommitted_content_is_snapshotted(agent_wiki):
    first, second = (
        agent_wiki.build_page(0).replace("Fact 1", word) for word in ("First", "Second")
    )
    agent_wiki.run_ok("write", "p/0", "--replace", stdin=first)
    assert agent_wiki.run_json("restore")["snapshots"] == []
    agent_wiki.run_ok("write", "p/0", "--replace", stdin=second)
    agent_wiki.edit_pages([1])
    assert agent_wiki.run_json("restore", "1-write")["changed"] == ["p/0.md"]
    assert agent_wiki.read_file("p/0.md") == first
    agent_wiki.run_ok("restore", "2-restore")
    assert agent_wiki.read_file("p/0.md") == second


def test_snapshots_are_retained_for_30_days_regardless_of_count(wiki):
    directory = wiki.root / ".wikitool/snapshots"
    wiki.write_files({"a.md": "Draft."})
    wiki.run_ok("rm", "a")
    for number in range(2, 31):
        (directory / f"{number}-rm.zip").write_bytes((directory / "1-rm.zip").read_bytes())
    expired_mtime = time.time() - 31 * 86400
    os.utime(directory / "1-rm.zip", (expired_mtime, expired_mtime))
    wiki.write_files({"a.md": "Draft."})
    wiki.run_ok("rm", "a")
    assert {file.stem for file in directory.glob("*.zip")} == {f"{n}-rm" for n in range(2, 32)}


def test_restore_reverts_only_commands_and_publishes_of_its_run(agent_wiki):
    agent_wiki.run_ok("rm", "p/0")
    agent_wiki.edit_pages([1])
    agent_wiki.run_ok("publish")
    agent_wiki.run_ok("write", "own", stdin="Own.")
    agent_wiki.run_ok("write", "beta", stdin="Beta.", run="other")
    agent_wiki.edit_pages([2], "Beta.")
    agent_wiki.run_ok("publish", run="other")
    agent_wiki.edit_pages([3], "Typed by a person.")
    restored = agent_wiki.run_json("restore", "1")
    assert restored["changed"] == ["own.md", "p/0.md", "p/1.md"]
    assert restored["kept"] == ["beta.md", "p/2.md", "p/3.md"]
    assert agent_wiki.read_file("p/0.md") == agent_wiki.build_page(0)
    assert agent_wiki.read_file("p/1.md") == agent_wiki.build_page(1)


def test_milestone_restore_reverts_external_edits(agent_wiki):
    snapshot = create_milestone_snapshot(agent_wiki)
    before = agent_wiki.read_all_files()
    agent_wiki.edit_pages([1])
    agent_wiki.delete_pages([2])
    agent_wiki.write_files({"new.md": "New."})
    agent_wiki.run_ok("write", "beta", stdin="Beta.", run="other")
    agent_wiki.write_settings("[budget]\ncalls = 9\n")
    agent_wiki.run_ok("restore", snapshot)
    assert agent_wiki.read_all_files() == before | {
        "beta.md": b"Beta.",
        "wikitool.toml": b"[budget]\ncalls = 9\n",
    }


@pytest.mark.parametrize("route", ["sync", "squash"])
def test_restore_preserves_changes_published_by_others(agent_wiki, route):
    other = agent_wiki.create_clone("other")
    snapshot = create_milestone_snapshot(agent_wiki)
    other.edit_pages([1], "Theirs.")
    other.run_ok("publish")
    if route == "sync":
        agent_wiki.run_ok("sync")
    else:
        agent_wiki.run_git("pull", "--squash", "origin", "main")
        agent_wiki.commit_all()
    assert agent_wiki.run_json("restore", snapshot)["kept"] == ["p/1.md"]
    assert "Theirs." in agent_wiki.read_file("p/1.md")
    agent_wiki.run_ok("restore", snapshot, "1", "p/9").assert_exit_code(
        0, "discards all that others changed"
    )
    assert agent_wiki.read_file("p/1.md") == agent_wiki.build_page(1)


def test_restore_of_unknown_path_is_refused(agent_wiki):
    snapshot = agent_wiki.run_json("rm", "p/0")["snapshot"]
    agent_wiki.run("restore", snapshot, "p/typo").assert_exit_code(1, "p/typo names 0 files")


def test_restore_reverts_rename_with_links_and_mode(agent_wiki):
    agent_wiki.write_files({"hub.md": "[[p/1]]"})
    (agent_wiki.root / "p/1.md").chmod(0o755)
    before = agent_wiki.read_all_files()
    agent_wiki.run_ok("rm", "p/0")
    agent_wiki.run_ok("mv", "p/1", "q")
    assert os.access(agent_wiki.root / "q.md", os.X_OK)
    agent_wiki.run_ok("publish")
    agent_wiki.run_ok("restore", "1")
    assert agent_wiki.read_all_files() == before
    assert os.access(agent_wiki.root / "p/1.md", os.X_OK)


def test_page_changed_by_others_keeps_new_path_and_links_are_rewritten(agent_wiki):
    other = agent_wiki.create_clone("other")
    agent_wiki.write_files({"hub.md": "[[p/1]]"})
    agent_wiki.run_ok("rm", "hub")
    other.edit_pages([1], "Theirs.")
    other.run_ok("publish")
    agent_wiki.run_ok("sync")
    agent_wiki.run_ok("mv", "p/1", "q")
    agent_wiki.run_ok("publish")
    agent_wiki.run_ok("restore", "1")
    assert "Theirs." in agent_wiki.read_file("q.md")
    assert agent_wiki.read_file("hub.md") == "[[q]]"
    assert not (agent_wiki.root / "p/1.md").exists()


def test_restore_follows_rename_by_others(agent_wiki):
    other = agent_wiki.create_clone("other")
    snapshot = create_milestone_snapshot(agent_wiki)
    agent_wiki.edit_pages([1], "A mistake.")
    agent_wiki.run_ok("publish")
    other.run_ok("sync")
    other.run_ok("mv", "p/1", "q")
    other.run_ok("publish")
    agent_wiki.run_ok("sync")
    assert agent_wiki.run_json("restore", snapshot)["changed"] == ["q.md"]
    assert agent_wiki.read_file("q.md") == agent_wiki.build_page(1)


def test_page_linked_by_others_is_preserved_with_its_link_targets(agent_wiki):
    agent_wiki.run_ok("rm", "p/0")
    for name, text in {"a": "[[b]]", "b": "B.", "c": "C."}.items():
        agent_wiki.run_ok("write", name, stdin=text)
    agent_wiki.run_ok("write", "theirs", stdin="[[a]]", run="other")
    assert agent_wiki.run_json("restore", "1")["changed"] == ["c.md", "p/0.md"]
    agent_wiki.run_ok("lint")


@pytest.mark.parametrize("deleted", [["ours"], ["ours", "raw/notes.txt"]])
def test_restored_page_cites_original_source_after_name_collision(agent_wiki, deleted):
    other = agent_wiki.create_clone("other")
    for wiki, name in ((other, "theirs"), (agent_wiki, "ours")):
        wiki.write_files({"../notes.txt": name, f"{name}.md": "From [[notes.txt]]."})
        wiki.run_ok("ingest", "../notes.txt")
    other.run_ok("publish")
    snapshot = agent_wiki.run_json("rm", *deleted)["snapshot"]
    agent_wiki.run_ok("sync")
    agent_wiki.run_ok("restore", snapshot)
    expected_name = f"notes-{sha256(b'ours').hexdigest()[:8]}.txt"
    assert agent_wiki.read_file("ours.md") == f"From [[{expected_name}]]."
    assert agent_wiki.read_file(f"raw/{expected_name}") == "ours"
    assert agent_wiki.read_file("raw/notes.txt") == "theirs"


def test_file_too_large_for_snapshot_survives_restore(wiki):
    wiki.write_files({"a.md": "A", "film.bin": ""})
    os.truncate(wiki.root / "film.bin", 101 << 20)
    wiki.run_ok("rm", "a")
    assert wiki.run_json("restore", "1")["changed"] == ["a.md"]
    assert (wiki.root / "film.bin").exists()


def test_corrupt_snapshot_is_refused_and_listed_as_damaged(wiki):
    wiki.write_files({"a.md": "A"})
    wiki.run_ok("rm", "a")
    wiki.run_ok("restore", "1")
    wiki.write_files({".wikitool/snapshots/1-rm.zip": "junk"})
    wiki.run("restore", "1").assert_exit_code(1, "damaged")
    wiki.run_ok("restore").assert_exit_code(0, "2-restore", "damaged")


def test_snapshots_share_contents_until_the_last_one_expires(wiki):
    directory, text = wiki.root / ".wikitool/snapshots", "A long draft.\n" * 100
    wiki.commit_all()
    wiki.write_files({"a.md": text, "b.md": "Old " + text})
    wiki.run_ok("rm", "b")
    wiki.run_ok("rm", "a")
    assert len(list(directory.glob("objects/*"))) == 2
    for number in range(3, 22):
        (directory / f"{number}-rm.zip").write_bytes((directory / "2-rm.zip").read_bytes())
    os.utime(directory / "1-rm.zip", (0, 0))
    wiki.write_files({"c.md": "Short."})
    wiki.run_ok("rm", "c")
    assert len(list(directory.glob("objects/*"))) == 1
    wiki.run_ok("restore", "2", "a.md")
    assert wiki.read_file("a.md") == text
