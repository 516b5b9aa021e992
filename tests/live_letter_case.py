"""wikitool on a case-insensitive file system, such as macOS's. Not in the default tests.

It needs Linux with FUSE, and the fusepy package:

    ./dev pip install fusepy && ./dev pytest tests/live_letter_case.py
"""

import os
import subprocess
import sys
import time

import fuse
import pytest

from support import Wiki

_STAT_FIELDS = ("st_mode", "st_nlink", "st_uid", "st_gid", "st_size", "st_ino")


def wrap_with_resolved_path(function):
    return lambda self, path, *args: function(self.resolve_path(path), *args)


class CaseInsensitiveFileSystem(fuse.Operations):
    """Exposes `backing_directory` with case-insensitive name lookup."""

    use_ns = True
    chmod, mkdir, rmdir = (
        wrap_with_resolved_path(os.chmod),
        wrap_with_resolved_path(os.mkdir),
        wrap_with_resolved_path(os.rmdir),
    )
    open, readlink, unlink = (
        wrap_with_resolved_path(os.open),
        wrap_with_resolved_path(os.readlink),
        wrap_with_resolved_path(os.unlink),
    )

    def __init__(self, backing_directory):
        self.backing_directory = backing_directory

    def resolve_path(self, path):
        resolved_path = self.backing_directory
        for part in filter(None, path.split("/")):
            names = os.listdir(resolved_path) if os.path.isdir(resolved_path) else []
            resolved_path += "/" + next(
                (name for name in names if name.lower() == part.lower()), part
            )
        return resolved_path

    def getattr(self, path, handle=None):
        stat_result = os.lstat(self.resolve_path(path))
        times = {f"st_{kind}time": getattr(stat_result, f"st_{kind}time_ns") for kind in "amc"}
        return times | {name: getattr(stat_result, name) for name in _STAT_FIELDS}

    def readdir(self, path, handle):
        return [".", "..", *os.listdir(self.resolve_path(path))]

    def create(self, path, mode):
        return os.open(self.resolve_path(path), os.O_RDWR | os.O_CREAT, mode)

    def rename(self, old, new):
        directory, name = os.path.split(new)
        is_case_only_rename = self.resolve_path(old) == self.resolve_path(new)
        os.rename(
            self.resolve_path(old),
            f"{self.resolve_path(directory)}/{name}"
            if is_case_only_rename
            else self.resolve_path(new),
        )

    def read(self, path, size, offset, handle):
        return os.pread(handle, size, offset)

    def write(self, path, data, offset, handle):
        return os.pwrite(handle, data, offset)

    def truncate(self, path, length, handle=None):
        os.truncate(self.resolve_path(path), length)

    def utimens(self, path, times=None):
        os.utime(self.resolve_path(path), ns=times)

    def release(self, path, handle):
        os.close(handle)


@pytest.fixture
def clone(published):
    """A clone of the published wiki on a case-insensitive file system."""
    backing_directory, mount_point = (
        published.root.parent / "store",
        published.root.parent / "mounted",
    )
    backing_directory.mkdir()
    mount_point.mkdir()
    server = subprocess.Popen([sys.executable, __file__, backing_directory, mount_point])
    while not mount_point.is_mount():
        assert server.poll() is None
        time.sleep(0.05)
    try:
        published.run_git("clone", "-q", published.remote, mount_point / "wiki")
        wiki = Wiki(mount_point / "wiki", published.env)
        wiki.allow_remotes(published.remote)
        assert wiki.run_git("config", "core.ignorecase") == "true"
        yield wiki
    finally:
        subprocess.run(["fusermount", "-uz", mount_point], check=True)
        server.wait()


def test_configuration_file_is_protected_in_any_letter_case(clone):
    clone.write_files({"p/AGENTS.md": "Rules."})
    before = clone.read_all_files()
    for name in ("agents", "p/agents", "Instructions/gates"):
        clone.run("rm", name).assert_exit_code(1, "configures agents")
        clone.run("write", name, "--replace", stdin="x").assert_exit_code(1, "configures agents")
        clone.run("edit", name, "--append", stdin="x").assert_exit_code(1, "configures agents")
        clone.run("mv", "p/0", name).assert_exit_code(1)
    assert clone.read_all_files() == before


def test_edits_resolve_to_the_path_on_disk(clone):
    clone.run("write", "P/1", stdin="x").assert_exit_code(1, "p/1.md exists")
    clone.run("merge", "P/1", "p/1").assert_exit_code(1, "two different pages")
    assert clone.run_json("write", "P/New", stdin="[t](1.md)")["path"] == "p/New.md"
    assert clone.run_json("edit", "P/NEW", "--set", "a=b")["path"] == "p/New.md"
    assert clone.run_json("merge", "P/1", "P/2")["pages"] == ["p/New.md"]
    assert clone.run_json("rm", "P/2")["broken"] == [
        {"path": "p/New.md", "line": 4, "target": "p/2.md"}
    ]


def test_move_uses_the_path_on_disk(clone, published):
    clone.write_files({"one.md": "One.", "hub.md": "[t](one.md)"})
    clone.run_ok("publish")
    clone.run_ok("mv", "one", "One")
    assert "One.md" in clone.read_all_files()
    assert clone.read_file("hub.md") == "[t](One.md)"
    clone.run_ok("publish")
    published.run_ok("sync")
    assert published.read_all_files().keys() & {"one.md", "One.md"} == {"One.md"}
    clone.run_ok("mv", "ONE", "two")
    assert clone.read_file("hub.md") == "[t](two.md)"


def test_sync_and_restore_apply_case_only_rename(clone, published):
    published.write_files({"one.md": "One."})
    published.run_ok("publish")
    clone.run_ok("sync")
    published.run_ok("mv", "one", "One")
    published.run_ok("publish")
    clone.run_ok("sync")
    assert clone.read_all_files()["One.md"] == b"One."
    assert clone.run_git("status", "--porcelain") == ""
    snapshot = clone.run_json("rm", "P/0", run="agent")["snapshot"]
    clone.run_ok("mv", "One", "ONE", run="agent")
    clone.run_ok("publish", run="agent")
    clone.run_ok("restore", snapshot)
    assert {"One.md", "p/0.md"} <= clone.read_all_files().keys()


if __name__ == "__main__":
    no_caching = {"entry_timeout": 0, "attr_timeout": 0, "negative_timeout": 0}
    fuse.FUSE(
        CaseInsensitiveFileSystem(sys.argv[1]),
        sys.argv[2],
        foreground=True,
        use_ino=True,
        **no_caching,
    )
