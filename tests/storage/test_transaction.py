"""`FileTransaction` applies all of its changes or none, and loses no concurrent write."""

import os

import pytest

from wikitool.core.config import load_settings
from wikitool.core.errors import CommandError
from wikitool.core.paths import WikiPaths
from wikitool.storage.files import FileChange, UnreadContent
from wikitool.storage.snapshots import SnapshotMetadata, read_snapshot_files
from wikitool.storage.transaction import ConcurrentModificationError, FileTransaction
from wikitool.storage.workspace import Workspace


@pytest.fixture
def workspace(wiki):
    wiki.write_files({"a.md": "Old a.", "b.md": "Old b."})
    wiki_paths = WikiPaths(str(wiki.root), str(wiki.root))
    return Workspace(wiki_paths, load_settings(wiki_paths))


def commit_changes(workspace, changes):
    return FileTransaction(workspace, changes, SnapshotMetadata("edit", "before edit")).commit()


def test_stale_old_content_changes_no_file(wiki, workspace):
    files_before = wiki.read_all_files()
    changes = {"a.md": FileChange(b"Old a.", b"New."), "b.md": FileChange(b"Stale.", b"New.")}
    with pytest.raises(ConcurrentModificationError, match=r"b\.md"):
        commit_changes(workspace, changes)
    assert wiki.read_all_files() == files_before


def test_write_that_races_a_rename_rolls_back_and_survives(wiki, workspace, monkeypatch):
    replace = os.replace

    def write_then_replace(source, destination):
        if str(destination).endswith("/b.md"):
            monkeypatch.setattr(os, "replace", replace)
            wiki.write_files({"b.md": "Concurrent."})
        replace(source, destination)

    monkeypatch.setattr(os, "replace", write_then_replace)
    changes = {"a.md": FileChange(b"Old a.", b"New."), "b.md": FileChange(b"Old b.", b"New.")}
    with pytest.raises(ConcurrentModificationError):
        commit_changes(workspace, changes)
    assert (wiki.read_file("a.md"), wiki.read_file("b.md")) == ("Old a.", "Concurrent.")


def test_uncommitted_content_is_saved_in_a_snapshot(workspace):
    snapshot = commit_changes(workspace, {"a.md": FileChange(b"Old a.", None)})
    assert read_snapshot_files(workspace.wiki_paths, snapshot)["a.md"].content == b"Old a."


def test_configuration_file_is_refused_by_default(workspace):
    with pytest.raises(CommandError, match="configures agents"):
        commit_changes(workspace, {"CLAUDE.md": FileChange(None, b"New.")})


def test_scan_is_cached(workspace):
    assert workspace.scan_files() is workspace.scan_files()


def test_transaction_invalidates_the_scan(workspace):
    assert "a.md" in workspace.scan_files().signatures
    changes = {"a.md": FileChange(b"Old a.", None), "x/a.md": FileChange(None, b"Old a.", "a.md")}
    commit_changes(workspace, changes)
    scan = workspace.scan_files()
    assert scan.signatures.keys() & changes.keys() == {"x/a.md"}
    assert "x" in scan.directories


def test_mv_renames_large_attachment_without_copying_it(wiki):
    wiki.write_files({"a.md": "![](media/v.mp4)\n", "media/v.mp4": "x" * (17 << 20)})
    inode = (wiki.root / "media/v.mp4").stat().st_ino
    wiki.run_ok("mv", "media", "film")
    assert (wiki.root / "film/v.mp4").stat().st_ino == inode
    assert not (wiki.root / "media").exists()
    assert wiki.read_file("a.md") == "![](film/v.mp4)\n"


def test_restore_moves_large_attachment_back(wiki):
    wiki.write_files({"a.md": "![](v.mp4)\n", "v.mp4": "x" * (17 << 20)})
    before = wiki.read_all_files()
    wiki.run_ok("mv", "v.mp4", "film/v2.mp4")
    moved = wiki.read_all_files()
    undo_snapshot = wiki.run_json("restore", "1")["saved"]
    assert wiki.read_all_files() == before
    wiki.run_ok("restore", undo_snapshot)
    assert wiki.read_all_files() == moved


@pytest.mark.parametrize("completed_count", [0, 1])
def test_next_call_completes_interrupted_renames(wiki, workspace, monkeypatch, completed_count):
    wiki.write_files({"1.mp4": "First.", "2.mp4": "Second."})
    changes = {"a.md": FileChange(b"Old a.", b"New a.")}
    for name in ("1.mp4", "2.mp4"):
        content = UnreadContent(str(wiki.root / name))
        changes[name] = FileChange(content, None)
        changes[f"film/{name}"] = FileChange(None, content, moved_from=name)
    renames = iter([os.rename] * completed_count)
    with monkeypatch.context() as patch, pytest.raises(StopIteration):
        patch.setattr(os, "rename", lambda *paths: next(renames)(*paths))
        FileTransaction(workspace, changes, SnapshotMetadata("mv", "")).commit()
    wiki.run_ok("status")
    contents = list(map(wiki.read_file, ["a.md", "film/1.mp4", "film/2.mp4"]))
    assert contents == ["New a.", "First.", "Second."] and not list(wiki.root.glob("*.mp4"))
