"""Publishing and syncing in repositories as users and agent CLIs really set them up."""

import subprocess

import pytest

from wikitool.git.worktree import find_case_renames


def build_git_config_env(**settings):
    """The environment in which git has these settings, as an agent CLI passes them."""
    env = {"GIT_CONFIG_COUNT": str(len(settings))}
    for number, (key, value) in enumerate(settings.items()):
        env[f"GIT_CONFIG_KEY_{number}"] = key.replace("_", ".")
        env[f"GIT_CONFIG_VALUE_{number}"] = value
    return env


def require_git(*version):
    installed = subprocess.check_output(["git", "version"], text=True).split()[2]
    if tuple(map(int, installed.split(".")[:2])) < version:
        pytest.skip(f"needs git {version}")


def list_last_published_paths(wiki):
    return wiki.run_git("diff", "--name-only", "main~", "main", cwd=wiki.remote).split()


def test_settings_that_gemini_cli_empties(published):
    empty_config_env = build_git_config_env(
        core_hooksPath="", core_sshCommand="", credential_helper=""
    )
    published.write_script(published.root / ".git/hooks/pre-commit", "exit 1")
    published.edit_pages([0])
    published.run_ok("log", "An entry", env=empty_config_env)
    published.run_ok("publish", env=empty_config_env)
    published.run_git("remote", "set-url", "origin", "git@localhost:wiki")
    published.allow_remotes("git@localhost:wiki")
    published.run("sync", env=empty_config_env).assert_exit_code(
        1, "core.sshCommand", "hooks check"
    )


def test_read_only_git_directory_is_reported(published):
    published.edit_pages([0])
    script = "mount --bind -o ro .git .git && echo mounted && wikitool publish"
    result = subprocess.run(
        ["sh", "-c", f"unshare -rm sh -c '{script}'"],
        cwd=published.root,
        env=published.env,
        capture_output=True,
        text=True,
    )
    if "mounted" not in result.stdout:
        pytest.skip("needs user namespaces")
    assert result.returncode == 1
    assert ".git is read-only" in result.stdout + result.stderr


def test_worktree_inside_the_wiki_is_not_published(published):
    published.run_git("worktree", "add", "-q", "-b", "job", ".claude/worktrees/job")
    published.edit_pages([0])
    published.run_ok("publish")
    assert list_last_published_paths(published) == ["p/0.md"]


def test_hooks_and_programs_are_those_of_the_named_remote(published):
    program = published.write_script(
        published.root.parent / "receive", 'touch "$0.ran"; exec git receive-pack "$@"'
    )
    published.run_git("config", "remote.origin.receivepack", program)
    published.write_script(
        published.root / ".git/hooks/pre-push", 'git remote get-url "$1" > ../asked'
    )
    published.edit_pages([0])
    published.run_ok("publish")
    assert published.read_file("../asked").strip() == str(published.remote)
    assert program.with_suffix(".ran").exists()


def test_hook_cannot_move_the_remote_after_the_gate(published):
    elsewhere = published.create_bare_repo("elsewhere.git")
    published.run_git("push", "-q", elsewhere, "main")
    before = published.get_remote_tip()
    hook = published.root / ".git/hooks/pre-commit"
    published.write_script(hook, f"git remote set-url origin {elsewhere}")
    published.edit_pages([0])
    published.run("publish").assert_exit_code(1, "URL changed")
    assert published.get_remote_tip(elsewhere) == before


def test_hook_in_the_configuration_runs(published):
    require_git(2, 54)
    published.run_git("config", "hook.policy.event", "pre-commit")
    published.run_git("config", "hook.policy.command", "echo not today; false")
    published.edit_pages([0])
    published.run("publish").assert_exit_code(1, "not today")


@pytest.mark.parametrize("refs", ["files", "reftable"])
def test_revert_in_progress_blocks_a_publish(published, refs):
    if refs == "reftable":
        require_git(2, 48)
        published.run_git("refs", "migrate", "--ref-format=reftable")
    published.edit_pages([0])
    published.commit_all()
    published.run_git("revert", "--no-commit", "HEAD")
    published.run("publish").assert_exit_code(1, "a revert is under way")


def test_branch_publishes_to_the_upstream_that_it_stands_in_for(published):
    other = published.create_clone("other")
    other.run_git("switch", "-qc", "side", "origin/main")
    published.run_git("branch", "--set-upstream-to=origin/main")
    published.run_git("branch", "-m", "main", "work")
    published.edit_pages([0])
    published.run_ok("publish")
    assert published.get_remote_tip() == published.run_git("rev-parse", "work")
    # `main` is still there in the other clone, so `side` is a branch of its own.
    other.run_ok("sync")
    assert other.read_file("p/0.md") == published.read_file("p/0.md")
    other.edit_pages([1])
    other.run_ok("publish")
    assert (
        published.get_remote_tip(branch="side")
        == other.run_git("rev-parse", "HEAD")
        != published.get_remote_tip()
    )


def test_signing_key_is_asked_for_its_passphrase(published):
    key = published.root.parent / "key"
    subprocess.run(["ssh-keygen", "-q", "-t", "ed25519", "-a1", "-N", "open up", "-f", key])
    published.run_git("config", "gpg.format", "ssh")
    published.run_git("config", "user.signingKey", key)
    published.run_git("config", "commit.gpgSign", "2")
    published.edit_pages([0])
    published.run_interactive("publish", replies={"passphrase": "open up"}).assert_exit_code(0)
    assert "SSH SIGNATURE" in published.run_git("cat-file", "commit", "main", cwd=published.remote)


def test_submodules_are_not_set_back_or_dropped_by_a_sync(published):
    library = published.create_clone("library")
    other = published.create_clone("other")
    local_urls = build_git_config_env(protocol_file_allow="always")
    for name in ("first", "second"):
        published.run_git("submodule", "-q", "add", library.root, name, env=local_urls)
        published.commit_all()
        published.run_git("push", "-q", "origin", "main")
        other.run_ok("sync")
    other.run_git("submodule", "-q", "update", "--init", "first", env=local_urls)
    published.run_git("-C", "first", "commit", "-q", "--allow-empty", "-m", "Move on")
    published.commit_all()
    published.run_git("push", "-q", "origin", "main")
    other.run_ok("sync")
    other.edit_pages([0])
    other.run_ok("publish")
    assert list_last_published_paths(published) == ["p/0.md"]
    other.run_git("-C", "first", "commit", "-q", "--allow-empty", "-m", "New work")
    other.run("publish").assert_exit_code(41, "first")


@pytest.mark.parametrize(
    "sparse_arguments", [("--sparse-index", "notes"), ("--no-cone", "/notes/", "/*.*")], ids=str
)
def test_sparse_checkout_publishes_and_syncs_what_it_shows(published, sparse_arguments):
    other = published.create_clone("other")
    other.run_git("sparse-checkout", "set", *sparse_arguments)
    published.edit_pages([0])
    published.write_files({"notes/a.md": "# A\n"})
    published.run_ok("publish")
    other.run_ok("sync")
    assert other.read_file("notes/a.md") == "# A\n"
    assert not (other.root / "p").exists()
    other.write_files({"notes/b.md": "# B\n", "unseen/c.md": "# C\n"})
    other.run_ok("publish")
    assert list_last_published_paths(published) == ["notes/b.md"]


def test_shallow_clone_syncs_and_publishes(published):
    published.edit_pages([0])
    published.run_ok("publish")
    other = published.create_clone("other", "--depth=1", "--no-local")
    published.edit_pages([1])
    published.run_ok("publish")
    other.edit_pages([2])
    other.run_ok("sync")
    other.run_ok("publish")
    assert list_last_published_paths(published) == ["p/2.md"]
    shallow = published.create_clone("shallow", "--depth=1", "--no-local")
    empty = shallow.create_bare_repo("empty.git")
    shallow.run_git("remote", "set-url", "origin", empty)
    shallow.allow_remotes(empty)
    shallow.run_in_terminal(
        "publish", "--confirm", shallow.create_pending_review()
    ).assert_exit_code(1, "--unshallow")


def test_tracked_file_that_is_ignored_stays_on_its_machine(published):
    state = ".obsidian/workspace.json"
    published.write_files({state: "{}\n", ".git/info/exclude": f"{state}\np/0.md\n"})
    published.run_git("add", "-f", state)
    published.commit_all()
    published.run_git("push", "-q", "origin", "main")
    published.write_files({state: '{"pane": 1}\n'})
    published.run_ok("publish").assert_exit_code(0, "nothing to publish")
    published.edit_pages([0])
    published.run_ok("publish")
    assert list_last_published_paths(published) == ["p/0.md"]
    assert published.read_file(state) == '{"pane": 1}\n'


def test_rename_of_letter_case_alone_is_found(tmp_path):
    for path in ("One.md", "Deep/a.md", "Deep/b/c.md", "same/caf\u00e9.md", "twin.md"):
        (tmp_path / path).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / path).touch()
    renamed = ["one.md", "deep/a.md", "deep/b/c.md"]
    others = ["same/cafe\u0301.md", "twin.md", "Twin.md", "gone/x.md"]
    assert find_case_renames(str(tmp_path), renamed + others) == renamed


def test_purge_is_noticed_after_a_plain_fetch(published):
    published.edit_pages([0], "A leak.")
    published.run_ok("publish")
    other = published.create_clone("other")
    published.run_git("update-ref", "refs/heads/main", "main~", cwd=published.remote)
    other.run_git("fetch", "-q")
    other.edit_pages([1])
    other.run("publish").assert_exit_code(41, "the remote has dropped")


def test_publish_leaves_the_index_fresh(published):
    published.edit_pages([0])
    published.write_files({"p/new.md": "# New\n"})
    published.run_ok("publish")
    # Unlike `status`, these commands do not refresh the index.
    assert published.run_git("diff-index", "--cached", "--name-only", "HEAD").strip() == ""
    assert published.run_git("diff-files", "--name-only").strip() == ""
    assert not (published.root / ".git/index.lock").exists()


def test_mark_that_the_index_gets_during_the_push_is_kept(published):
    marking = "git update-index --assume-unchanged p/1.md"
    published.write_script(published.root / ".git/hooks/pre-push", marking)
    published.edit_pages([0])
    published.run_ok("publish")
    assert published.run_git("ls-files", "-v", "p/1.md").strip() == "h p/1.md"
    assert published.run_git("status", "--porcelain").strip() == ""


def test_edit_during_the_push_is_published_next(published):
    published.write_files({"p/0.md": published.read_file("p/0.md") + "one\n"})
    published.write_script(published.root / ".git/hooks/pre-push", "printf two 1<> p/0.md")
    published.run_ok("publish")
    assert published.run_git("status", "--porcelain").split() == ["M", "p/0.md"]
