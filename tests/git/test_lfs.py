"""Git LFS content is scanned for secrets, and is uploaded whenever its pointer is pushed."""

import random
import shutil
import string

import pytest

pytestmark = pytest.mark.skipif(not shutil.which("git-lfs"), reason="git-lfs is not installed")

TOKEN = "ghp_" + "".join(random.Random(0).choices(string.ascii_letters, k=36))


@pytest.fixture
def lfs_wiki(published):
    """A published wiki that stores raw/*.txt in LFS, without git-lfs's pre-push hook."""
    published.run_git("lfs", "install", "--skip-repo")
    published.write_files({".git/info/attributes": "raw/*.txt filter=lfs -text\n"})
    return published


def read_remote_objects(remote):
    return [path.read_text() for path in remote.glob("lfs/objects/*/*/*")]


@pytest.mark.parametrize("storage", ["lfs", "other-storage"])
def test_secret_in_lfs_object_needs_a_review(lfs_wiki, storage):
    lfs_wiki.run_git("config", "lfs.storage", storage)
    lfs_wiki.write_files({"raw/a.txt": f"Deploy with {TOKEN}\n"})
    lfs_wiki.run("publish").assert_exit_code(41, "in raw/a.txt (its Git LFS object)")
    assert read_remote_objects(lfs_wiki.remote) == []


def test_secret_in_lfs_object_of_an_earlier_commit_needs_a_review(lfs_wiki):
    lfs_wiki.write_files({"raw/a.txt": f"Deploy with {TOKEN}\n"})
    lfs_wiki.commit_all()
    lfs_wiki.write_files({"raw/a.txt": "Redacted.\n"})
    lfs_wiki.run("publish").assert_exit_code(41, "in an earlier version of raw/a.txt")


def test_publish_uploads_objects_of_every_commit_with_hooks_disabled(lfs_wiki):
    lfs_wiki.write_files({"raw/a.txt": "First.\n"})
    lfs_wiki.commit_all()
    lfs_wiki.write_files({"raw/a.txt": "Second.\n"})
    lfs_wiki.run_git("config", "core.hooksPath", "")
    lfs_wiki.run_ok("publish", env={"GIT_LFS_SKIP_PUSH": "1"})
    assert sorted(read_remote_objects(lfs_wiki.remote)) == ["First.\n", "Second.\n"]


def test_proposal_uploads_its_objects(lfs_wiki):
    lfs_wiki.allow_remotes({"url": lfs_wiki.remote, "proposals": True})
    lfs_wiki.run_git("config", "core.hooksPath", "")
    lfs_wiki.write_files({"raw/a.txt": "Proposed.\n"})
    lfs_wiki.delete_pages(range(20))
    lfs_wiki.run_ok("propose", lfs_wiki.create_pending_review())
    assert read_remote_objects(lfs_wiki.remote) == ["Proposed.\n"]


def test_pointer_without_its_object_is_not_pushed(lfs_wiki):
    initial_tip = lfs_wiki.get_remote_tip()
    pointer = f"version https://git-lfs.github.com/spec/v1\noid sha256:{'ab' * 32}\nsize 5\n"
    lfs_wiki.write_files({"raw/a.txt": pointer})
    lfs_wiki.run("publish").assert_exit_code(1, "raw/a.txt is a Git LFS pointer")
    assert lfs_wiki.get_remote_tip() == initial_tip


def test_moving_a_published_pointer_needs_no_local_object(lfs_wiki):
    lfs_wiki.write_files({"raw/a.txt": "Text.\n"})
    lfs_wiki.run_ok("publish")
    clone = lfs_wiki.create_clone("clone")  # it lacks the attributes, so it checks out the pointer
    clone.run_git("mv", "raw/a.txt", "raw/b.txt")
    clone.run_ok("publish")


def test_failed_upload_pushes_nothing(lfs_wiki):
    initial_tip = lfs_wiki.get_remote_tip()
    (lfs_wiki.remote / "lfs").write_text("A file in place of the object store.")
    lfs_wiki.write_files({"raw/a.txt": "Text.\n"})
    lfs_wiki.run("publish").assert_exit_code(1, "Git LFS upload", "nothing was pushed")
    assert lfs_wiki.get_remote_tip() == initial_tip


@pytest.mark.parametrize("config_file", [".git/config", ".lfsconfig"])
def test_separate_lfs_server_must_be_in_the_allowlist(lfs_wiki, config_file):
    server = lfs_wiki.create_bare_repo("server.git")
    lfs_wiki.write_files({".git/info/exclude": ".lfsconfig\n", "raw/a.txt": "Text.\n"})
    lfs_wiki.run_git("config", "--file", config_file, "lfs.url", server.as_uri())
    lfs_wiki.run("publish").assert_exit_code(42, "server.git is not in")
    assert read_remote_objects(server) == []
    lfs_wiki.allow_remotes(lfs_wiki.remote, server.as_uri())
    lfs_wiki.run_ok("publish")
    assert read_remote_objects(server) == ["Text.\n"]


def test_objects_go_to_the_push_url_and_not_the_fetch_url(lfs_wiki):
    mirror = lfs_wiki.create_bare_repo("mirror.git")
    lfs_wiki.run_git("remote", "set-url", "origin", mirror.as_uri())
    lfs_wiki.run_git("remote", "set-url", "--push", "origin", lfs_wiki.remote)
    lfs_wiki.write_files({"raw/a.txt": "Text.\n"})
    lfs_wiki.run_ok("publish")
    assert read_remote_objects(mirror) == []
    assert read_remote_objects(lfs_wiki.remote) == ["Text.\n"]


def test_publish_works_with_the_lfs_pre_push_hook(lfs_wiki):
    lfs_wiki.run_git("lfs", "install")
    lfs_wiki.write_files({"raw/a.txt": "Text.\n"})
    lfs_wiki.run_ok("publish")
    assert read_remote_objects(lfs_wiki.remote) == ["Text.\n"]


def test_copy_of_a_private_file_in_lfs_needs_a_review(lfs_wiki):
    text = "".join(
        f"Private diary entry {number} describes day {number}.\n" for number in range(20)
    )
    lfs_wiki.write_files({".git/info/exclude": "diary.md\n", "diary.md": text})
    lfs_wiki.write_files({"raw/a.txt": f"Copied.\n{text}"})
    lfs_wiki.run("publish").assert_exit_code(41, "private")
    assert read_remote_objects(lfs_wiki.remote) == []


def test_review_shows_the_content_of_an_lfs_object(lfs_wiki):
    lfs_wiki.write_files({"raw/a.txt": "The supply is 21 million.\n"})
    lfs_wiki.run_ok("publish")
    lfs_wiki.write_files({"raw/a.txt": "The supply is 42 million.\n"})
    lfs_wiki.run_ok("diff").assert_exit_code(0, "[-21 million-]{+42 million+}")
