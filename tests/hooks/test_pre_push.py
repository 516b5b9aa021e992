"""git's pre-push hook, for pushes from agents' scripts and graphical git clients."""

import pytest

from support import Wiki

AGENT_ENV = {"AI_AGENT": "1"}


@pytest.fixture
def hooked_wiki(published):
    published.run_ok("hooks", "install", "git")
    return published


def commit_small_edit(wiki, page_number=0):
    wiki.edit_pages([page_number])
    wiki.commit_all()


def test_agent_may_publish_but_not_push(hooked_wiki):
    commit_small_edit(hooked_wiki)
    result = hooked_wiki.push_with_git(env=AGENT_ENV)
    result.assert_exit_code(1, "only `wikitool publish` may push")
    hooked_wiki.run_ok("publish", env=AGENT_ENV)


def test_previous_hook_is_chained_and_then_restored(published):
    script = 'echo "$(basename "$0") $(cat)" > ../previous-hook.log'
    hook = published.write_script(published.root / ".git/hooks/pre-push", script)
    original_text = hook.read_text()
    published.run_ok("hooks", "install", "git")
    assert published.run_ok("hooks", "install", "git").stdout == "git: already installed\n"
    commit_small_edit(published)
    published.run_ok("publish", env=AGENT_ENV)
    log = published.read_file("../previous-hook.log")
    assert log.startswith(f"pre-push {published.get_remote_tip()}")
    published.run_ok("hooks", "remove")
    assert hook.read_text() == original_text


def test_client_may_push_small_change_to_any_ref(hooked_wiki):
    commit_small_edit(hooked_wiki)
    hooked_wiki.push_with_git().assert_exit_code(0)
    hooked_wiki.run_git("tag", "v1")
    commit_small_edit(hooked_wiki, 1)
    hooked_wiki.push_with_git("v1", "main:side").assert_exit_code(0)


def test_client_cannot_push_to_unlisted_remote(hooked_wiki):
    result = hooked_wiki.push_with_git("main", remote=hooked_wiki.create_bare_repo("other.git"))
    result.assert_exit_code(1, "refused by publish-remote")


def test_client_cannot_rewind_or_delete_branch(hooked_wiki):
    commit_small_edit(hooked_wiki)
    hooked_wiki.push_with_git("main", "main:side").assert_exit_code(0)
    for refspec in ("+main~:main", ":side"):
        hooked_wiki.push_with_git(refspec).assert_exit_code(1, "delete or rewind")


def test_client_cannot_push_large_change_to_any_ref(hooked_wiki):
    hooked_wiki.delete_pages(range(10, 20))
    hooked_wiki.commit_all()
    hooked_wiki.run_git("tag", "v2")
    for refspec in ("main", "main:new", "v2"):
        result = hooked_wiki.push_with_git(refspec)
        result.assert_exit_code(1, "10 files deleted", "wikitool publish")


def test_client_cannot_push_commit_that_remote_dropped(hooked_wiki):
    commit_small_edit(hooked_wiki)
    hooked_wiki.push_with_git().assert_exit_code(0)
    hooked_wiki.run_git("update-ref", "refs/heads/main", "main~", cwd=hooked_wiki.remote)
    hooked_wiki.push_with_git().assert_exit_code(1, "the remote has dropped")


def test_client_cannot_push_private_file(hooked_wiki):
    hooked_wiki.write_files({".git/info/exclude": "diary.md\n", "diary.md": "# Diary\n"})
    hooked_wiki.run_git("add", "-f", "diary.md")
    hooked_wiki.commit_all()
    hooked_wiki.push_with_git().assert_exit_code(1, "private", "diary.md")


def test_agent_may_push_code_outside_wiki_directory(empty_directory):
    empty_directory.run_git("init", "-q")
    empty_directory.run_git(
        "remote", "add", "origin", empty_directory.create_bare_repo("remote.git")
    )
    empty_directory.run_ok("init", "notes")
    empty_directory.commit_all()
    empty_directory.push_with_git().assert_exit_code(0)
    Wiki(empty_directory.root / "notes", empty_directory.env).run_ok("hooks", "install", "git")
    for path, exit_code in (("code.py", 0), ("notes/a.md", 1)):
        empty_directory.write_files({path: "x"})
        empty_directory.commit_all()
        empty_directory.push_with_git(env=AGENT_ENV).assert_exit_code(exit_code)
