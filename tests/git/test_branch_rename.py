"""Syncing and publishing after a branch was renamed or deleted on the remote."""

import re
import subprocess

import pytest


def rename_remote_branch(wiki, old_name="main", new_name="trunk"):
    wiki.run_git("branch", "--move", old_name, new_name, cwd=wiki.remote)


def list_remote_branches(wiki):
    return wiki.run_git("branch", "--format=%(refname:short)", cwd=wiki.remote).split()


def run_suggested_commands(wiki, result):
    commands = re.search(r"`(git .*?)`", result.text)[1]
    subprocess.run(commands, shell=True, cwd=wiki.root, env=wiki.env, check=True)


@pytest.mark.parametrize("is_pruned", [False, True])
def test_renamed_default_branch_is_named_and_not_recreated(published, is_pruned):
    published.run_git("branch", "--set-upstream-to=origin/main")
    rename_remote_branch(published)
    if is_pruned:
        published.run_git("fetch", "-q", "--prune")
    published.edit_pages([0])
    published.run("sync").assert_exit_code(1, "default branch is now trunk")
    published.run("publish").assert_exit_code(1, "default branch is now trunk")
    assert list_remote_branches(published) == ["trunk"]


def test_renamed_default_branch_with_unusual_name_is_detected(published):
    rename_remote_branch(published, "main", "pages")
    clone = published.create_clone("other")
    rename_remote_branch(published, "pages", "trunk")
    clone.edit_pages([0])
    clone.run("publish").assert_exit_code(1, "branch pages no longer exists")


@pytest.mark.parametrize("local_branch", ["main", "work"])
def test_suggested_commands_follow_the_rename(published, local_branch):
    clone = published.create_clone("other", "--single-branch")
    clone.run_git("branch", "--move", local_branch)
    rename_remote_branch(published)
    clone.edit_pages([0])
    run_suggested_commands(clone, clone.run("publish").assert_exit_code(1))
    clone.run_ok("publish")
    assert list_remote_branches(published) == ["trunk"]
    assert published.get_remote_tip(branch="trunk") == clone.run_git("rev-parse", "HEAD")


def test_side_branch_stays_a_side_branch_after_its_upstream_is_renamed(published):
    published.run_git("switch", "-qc", "topic", "--track", "origin/main")
    rename_remote_branch(published)
    run_suggested_commands(published, published.run("sync").assert_exit_code(1, "now trunk"))
    published.edit_pages([0])
    published.run_ok("publish")
    assert list_remote_branches(published) == ["topic", "trunk"]


def test_deleted_side_branch_can_be_published_again(published):
    published.run_git("switch", "-qc", "topic")
    published.edit_pages([0])
    published.run_ok("publish")
    published.run_git("branch", "-D", "topic", cwd=published.remote)
    published.edit_pages([1])
    published.run_ok("publish")
    assert list_remote_branches(published) == ["main", "topic"]
