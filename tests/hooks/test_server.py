"""Signed approvals and the pre-receive hook, tested with plain `git push`."""

import shutil
import subprocess
import time

import pytest

from support import configure_signer, create_ssh_key
from wikitool.git.remote import _parse_server_refusal

TOKEN = "ghp_" + "aB3dE5gH7jK9mN1pQ3sT5vW7yZ9bC1eF3hJ5"


@pytest.fixture
def signed_wiki(published):
    """A wiki whose remote has the hook, and whose signer's key is `signed_wiki.key`."""
    published.key = create_ssh_key(published.root.parent / "key")
    configure_signer(published, published.key)
    published.commit_all()
    published.push_with_git().assert_exit_code(0)
    run_server_command(published, "install").assert_exit_code(0)
    return published


def run_server_command(wiki, command, **options):
    return wiki.run("hooks", command, "server", cwd=wiki.remote, **options)


def publish_with_signature(wiki, key=None):
    return wiki.run_in_terminal(
        "publish", "--confirm", wiki.create_pending_review(), "--key", key or wiki.key
    )


def assert_push_refused(wiki, *phrases, refspec="HEAD:main"):
    """Assert that the push is refused with `phrases`, then reset to the remote tip."""
    tip = wiki.get_remote_tip()
    wiki.push_with_git(refspec).assert_exit_code(1, "refused by mass-update", "next: ", *phrases)
    assert wiki.get_remote_tip() == tip
    wiki.run_git("reset", "-q", "--hard", tip)


def commit_large_change(wiki, message="Work", pages=range(10)):
    wiki.delete_pages(pages)
    wiki.commit_all(message)


def test_small_change_needs_no_approval(signed_wiki):
    signed_wiki.edit_pages([20])
    signed_wiki.commit_all()
    signed_wiki.push_with_git().assert_exit_code(0)


def test_signed_change_is_accepted(signed_wiki):
    base = signed_wiki.get_remote_tip()
    signed_wiki.delete_pages(range(10))
    signed_wiki.commit_all()
    signed_wiki.edit_pages([21])
    publish_with_signature(signed_wiki).assert_exit_code(0, "published")
    assert "by=me@example.com" in signed_wiki.run_git("log", "-1", "--format=%(trailers)")
    signed_wiki.run_ok("verify", base, "main", cwd=signed_wiki.remote).assert_exit_code(
        0, "1 signed approval"
    )
    signed_wiki.run("verify", base, "main", "--branch", "drafts").assert_exit_code(41)
    signed_wiki.delete_pages([10])
    signed_wiki.run_ok("publish")


def test_proposal_is_signed_in_another_clone(signed_wiki):
    signed_wiki.allow_remotes({"url": signed_wiki.remote, "proposals": True})
    signed_wiki.delete_pages(range(10))
    signed_wiki.run_ok("propose", signed_wiki.create_pending_review())
    signed_wiki.edit_pages([30])
    signed_wiki.run_ok("publish")
    reviewer = signed_wiki.create_clone("reviewer")
    reviewer.run_ok("hooks", "install", "git")
    (pending_review,) = reviewer.run_json("inbox")["holds"]
    reviewer.run_interactive(
        "review", pending_review["token"], "--key", signed_wiki.key, replies={"[y/N]": "y"}
    )
    assert len(signed_wiki.run_git("ls-tree", "main:p", cwd=signed_wiki.remote).splitlines()) == 50


def test_large_change_without_signed_approval_is_refused(signed_wiki):
    base = signed_wiki.get_remote_tip()
    commit_large_change(signed_wiki)
    assert_push_refused(signed_wiki, "10 files deleted", "wikitool publish")
    commit_large_change(signed_wiki, f"Work\n\nWikitool-Publish: reviewed base={base}")
    assert_push_refused(signed_wiki, "10 files deleted")
    signed_wiki.delete_pages(range(10))
    signing = ("-c", "gpg.format=ssh", "-c", f"user.signingKey={signed_wiki.key}")
    signed_wiki.run_git(*signing, "commit", "-qa", "-S", "-m", "Work")
    assert_push_refused(signed_wiki, "10 files deleted")


def test_signature_of_unlisted_key_is_refused(signed_wiki):
    # The pusher's own remote has the same history, but lists the pusher's key.
    unlisted_key = create_ssh_key(signed_wiki.root.parent / "own")
    signed_wiki.delete_pages(range(10))
    publish_with_signature(signed_wiki, unlisted_key).assert_exit_code(1, "not among the signers")
    signed_wiki.run_git("reset", "-q", "--hard")
    configure_signer(signed_wiki, unlisted_key)
    signed_wiki.commit_all()
    signed_wiki.run_git("remote", "set-url", "origin", signed_wiki.create_bare_repo("own.git"))
    signed_wiki.allow_remotes(signed_wiki.root.parent / "own.git")
    signed_wiki.push_with_git().assert_exit_code(0)
    signed_wiki.delete_pages(range(10))
    publish_with_signature(signed_wiki, unlisted_key).assert_exit_code(0)
    signed_wiki.run_git("remote", "set-url", "origin", signed_wiki.remote)
    assert_push_refused(signed_wiki, "steering", "10 files deleted")


def test_approval_cannot_be_replayed(signed_wiki):
    base = signed_wiki.get_remote_tip()
    signed_wiki.run_git("switch", "-qc", "drafts")
    signed_wiki.delete_pages(range(10))
    publish_with_signature(signed_wiki).assert_exit_code(0)
    assert_push_refused(signed_wiki, "10 files deleted")
    signed_wiki.run_git("switch", "-q", "main")
    signed_wiki.delete_pages(range(10))
    publish_with_signature(signed_wiki).assert_exit_code(0)
    approved, message = (
        signed_wiki.get_remote_tip(),
        signed_wiki.run_git("log", "-1", "--format=%B"),
    )

    commit_large_change(signed_wiki, message.replace(base, approved), pages=range(10, 20))
    assert_push_refused(signed_wiki, "10 files deleted")
    signed_wiki.run_git("revert", "--no-edit", "HEAD")
    signed_wiki.push_with_git().assert_exit_code(0)
    for replayed in (message, message.replace(base, signed_wiki.get_remote_tip())):
        commit_large_change(signed_wiki, replayed)
        assert_push_refused(signed_wiki, "10 files deleted")


def test_approval_covers_tree_and_parents(signed_wiki):
    signed_wiki.write_script(
        signed_wiki.root / ".git/hooks/pre-push", "head -c 81 > ../signed; exit 1"
    )
    signed_wiki.delete_pages(range(10))
    publish_with_signature(signed_wiki).assert_exit_code(1)
    (signed_wiki.root / ".git/hooks/pre-push").unlink()
    signed_commit, base = (
        signed_wiki.read_file("../signed").split()[1],
        signed_wiki.get_remote_tip(),
    )
    message = signed_wiki.run_git("log", "-1", "--format=%B", signed_commit)
    commit_large_change(signed_wiki, message, pages=range(10, 20))
    assert_push_refused(signed_wiki, "20 files deleted")
    intermediate = signed_wiki.run_git(
        "commit-tree", "-p", base, "-m", "Unread", f"{base}^{{tree}}"
    )
    reparented = signed_wiki.run_git(
        "commit-tree", "-p", intermediate, "-m", message, f"{signed_commit}^{{tree}}"
    )
    assert_push_refused(signed_wiki, "10 files deleted", refspec=f"{reparented}:main")
    signed_wiki.push_with_git(f"{signed_commit}:main").assert_exit_code(0)


def test_daily_totals_use_server_clock(signed_wiki):
    start = signed_wiki.get_remote_tip()
    signed_wiki.write_files(
        {f"new/{index}.md": signed_wiki.build_page(100 + index) for index in range(8)}
    )
    signed_wiki.commit_all()
    signed_wiki.push_with_git().assert_exit_code(0)
    signed_wiki.env = signed_wiki.env | {"GIT_COMMITTER_DATE": "2001-01-01T00:00:00"}
    signed_wiki.run_git("rm", "-q", "new/0.md", "new/1.md", "new/2.md")
    # Measured from `start`, no page would have been deleted.
    signed_wiki.commit_all(f"Work\n\nWikitool-Publish: reviewed base={start} with-the-day")
    signed_wiki.push_with_git().assert_exit_code(0)
    no_op_update = (
        f"{signed_wiki.get_remote_tip()} {signed_wiki.get_remote_tip()} refs/heads/main\n".encode()
    )
    subprocess.run(["hooks/pre-receive"], input=no_op_update, cwd=signed_wiki.remote, check=True)
    commit_large_change(signed_wiki, pages=range(3))
    assert_push_refused(signed_wiki, "6 files deleted in 24 hours")

    push_log = signed_wiki.remote / "wikitool/pushes"
    rows = (line.split(" ", 1) for line in push_log.read_text().splitlines())
    push_log.write_text(
        "".join(f"{int(timestamp) - 25 * 3600} {rest}\n" for timestamp, rest in rows)
    )
    commit_large_change(signed_wiki, pages=range(3))
    signed_wiki.push_with_git().assert_exit_code(0)


def test_server_refusal_creates_pending_review(signed_wiki):
    signed_wiki.delete_pages(range(4))
    signed_wiki.run_git("commit", "-qam", "Work", env={"GIT_COMMITTER_DATE": "2001-01-01T00:00:00"})
    signed_wiki.push_with_git().assert_exit_code(0)
    signed_wiki.delete_pages(range(4, 8))
    refusal = signed_wiki.run("publish", "--json").assert_exit_code(41).json
    assert [reason["rule"] for reason in refusal["reasons"]] == ["slices"]
    assert "8 files deleted in 24 hours" in refusal["review"]
    signed_wiki.run_in_terminal(
        "publish", "--confirm", refusal["token"], "--key", signed_wiki.key
    ).assert_exit_code(0)
    signed_wiki.delete_pages([8])
    signed_wiki.run_ok("publish")


def test_large_change_from_side_branch_is_refused(signed_wiki):
    base = signed_wiki.get_remote_tip()
    commit_large_change(signed_wiki)
    signed_wiki.push_with_git("HEAD:refs/heads/side").assert_exit_code(0)
    side = signed_wiki.run_git("rev-parse", "HEAD")
    assert_push_refused(signed_wiki, "10 files deleted")
    for parents in ((base, side), (side, base)):
        options = ("-p", parents[0], "-p", parents[1], "-m", "Merge")
        merge = signed_wiki.run_git("commit-tree", *options, f"{side}^{{tree}}")
        assert_push_refused(signed_wiki, "10 files deleted", refspec=f"{merge}:main")
    signed_wiki.run_git(
        "symbolic-ref", "refs/heads/master", "refs/heads/main", cwd=signed_wiki.remote
    )
    assert_push_refused(signed_wiki, "10 files deleted", refspec=f"{side}:refs/heads/master")


def test_only_default_branch_is_protected_from_rewind_and_deletion(signed_wiki):
    assert_push_refused(signed_wiki, "cannot be rewound", refspec="+main~:main")
    assert_push_refused(signed_wiki, "cannot be rewound or deleted", refspec=":main")
    signed_wiki.push_with_git("HEAD:refs/heads/side").assert_exit_code(0)
    signed_wiki.push_with_git(":side").assert_exit_code(0)


def test_secret_in_intermediate_commit_is_refused(signed_wiki):
    signed_wiki.edit_pages([0], f"The token is {TOKEN}.")
    signed_wiki.commit_all()
    signed_wiki.run_git("revert", "--no-edit", "HEAD")
    output = signed_wiki.push_with_git().assert_exit_code(1, "[secret]", "p/0.md").text
    assert TOKEN not in output


def test_only_one_of_two_concurrent_pushes_is_accepted(signed_wiki):
    other = signed_wiki.create_clone("other")
    commit_large_change(signed_wiki, pages=range(4))
    commit_large_change(other, pages=range(4, 8))
    # Each push waits until both have passed pre-receive.
    barrier_directory = signed_wiki.root.parent / "waiting"
    barrier_directory.mkdir()
    all_waiting = f'[ "$(ls {barrier_directory} | wc -l)" = 2 ]'
    barrier_script = f"touch {barrier_directory}/$$; until {all_waiting}; do sleep .02; done"
    signed_wiki.write_script(signed_wiki.remote / "hooks/update", barrier_script)
    pushes = [
        subprocess.Popen(["git", "push", "-q", "origin", "main"], cwd=wiki.root, env=wiki.env)
        for wiki in (signed_wiki, other)
    ]
    assert sorted(push.wait(60) for push in pushes) == [0, 1]
    loser = signed_wiki if pushes[0].returncode else other
    loser.run_git("pull", "-q", "--rebase", "origin", "main")
    assert_push_refused(loser, "8 files deleted in 24 hours")


def test_signer_rotation_requires_previous_signer(signed_wiki):
    signed_wiki.delete_pages(range(10))
    publish_with_signature(signed_wiki).assert_exit_code(0)
    new_key = create_ssh_key(signed_wiki.root.parent / "new")
    configure_signer(signed_wiki, new_key)
    publish_with_signature(signed_wiki, new_key).assert_exit_code(1, "not among the signers")
    publish_with_signature(signed_wiki).assert_exit_code(0)
    signed_wiki.delete_pages([10])
    signed_wiki.run_ok("publish")  # what the old key approved today stays approved
    signed_wiki.delete_pages(range(20, 30))
    publish_with_signature(signed_wiki).assert_exit_code(1, "not among the signers")
    publish_with_signature(signed_wiki, new_key).assert_exit_code(0)


def test_confirm_requires_key_and_terminal(signed_wiki):
    signed_wiki.delete_pages(range(10))
    token = signed_wiki.create_pending_review()
    result = signed_wiki.run_in_terminal("publish", "--confirm", token)
    assert "Approve?" not in result.assert_exit_code(1, "--key").text
    signed_wiki.run("publish", "--confirm", token, "--key", signed_wiki.key).assert_exit_code(
        41, "only a person"
    )


def test_approval_is_signed_with_key_in_ssh_agent(signed_wiki):
    signed_wiki.delete_pages(range(10))
    token = signed_wiki.create_pending_review()
    socket = signed_wiki.root.parent / "agent"
    with subprocess.Popen(["ssh-agent", "-D", "-a", socket], stdout=subprocess.PIPE) as agent:
        try:
            while not socket.exists():
                time.sleep(0.01)
            env = {"SSH_AUTH_SOCK": str(socket)}
            subprocess.run(
                ["ssh-add", "-q", signed_wiki.key], env=signed_wiki.env | env, check=True
            )
            public_key = shutil.copy(f"{signed_wiki.key}.pub", signed_wiki.root.parent / "only.pub")
            signed_wiki.run_in_terminal(
                "publish", "--confirm", token, "--key", public_key, env=env
            ).assert_exit_code(0)
        finally:
            agent.terminate()


def test_encrypted_key_requires_its_passphrase(signed_wiki):
    encrypt_command = ["ssh-keygen", "-qp", "-a1", "-P", "", "-N", "open up", "-f", signed_wiki.key]
    subprocess.run(encrypt_command, check=True, capture_output=True)
    signed_wiki.run_git("config", "wikitool.signingKey", signed_wiki.key)
    signed_wiki.delete_pages(range(10, 20))
    confirm = ("publish", "--confirm", signed_wiki.create_pending_review())
    signed_wiki.run_interactive(
        *confirm, replies={"[y/N]": "y", "passphrase": "no"}
    ).assert_exit_code(1, "not sign")
    signed_wiki.run_interactive(
        *confirm, replies={"[y/N]": "y", "passphrase": "open up"}
    ).assert_exit_code(0)


def test_hook_lifecycle_preserves_previous_hook(published):
    hook = published.write_script(
        published.remote / "hooks/pre-receive", "cat > ../previous-hook.log"
    )
    original_text = hook.read_text()
    published.run("hooks", "install", "server").assert_exit_code(1, "not a bare git repository")
    run_server_command(published, "check").assert_exit_code(1, "missing")
    run_server_command(published, "install").assert_exit_code(0, 'lacks approval = "signed"')
    run_server_command(published, "install").assert_exit_code(0, "already installed")
    published.edit_pages([0])
    published.run_ok("publish")
    assert published.get_remote_tip() in published.read_file("../previous-hook.log")
    published.delete_pages(range(10))
    published.run_in_terminal(
        "publish", "--confirm", published.create_pending_review()
    ).assert_exit_code(41, "names no signers")

    hook.write_text(hook.read_text().replace("feed | /", "feed | /gone/"))
    published.push_with_git("main:side").assert_exit_code(1, "cannot run")
    run_server_command(published, "check").assert_exit_code(1, "moved")
    run_server_command(published, "remove", env={"AI_AGENT": "1"}).assert_exit_code(41)
    run_server_command(published, "remove").assert_exit_code(0)
    assert hook.read_text() == original_text


def test_push_to_empty_repository_is_refused(signed_wiki):
    signed_wiki.remote = signed_wiki.create_bare_repo("empty.git")
    signed_wiki.run_git("remote", "set-url", "origin", signed_wiki.remote)
    run_server_command(signed_wiki, "install").assert_exit_code(0, "git fetch")
    signed_wiki.push_with_git().assert_exit_code(1, "does not exist yet")
    signed_wiki.run_git("fetch", "-q", signed_wiki.root, "main:main", cwd=signed_wiki.remote)
    run_server_command(signed_wiki, "check").assert_exit_code(0, "server: ok")


def test_only_wiki_directory_is_checked(empty_directory):
    empty_directory.run_git("init", "-q")
    empty_directory.run_git(
        "remote", "add", "origin", empty_directory.create_bare_repo("remote.git")
    )
    empty_directory.run_ok("init", "notes")
    empty_directory.commit_all()
    empty_directory.write_files({"notes/rules/AGENTS.md": "Be careful.\n"})
    empty_directory.commit_all()
    empty_directory.push_with_git().assert_exit_code(0)
    run_server_command(empty_directory, "install").assert_exit_code(0)
    # No commit edits the wiki directory, but a merge takes it from before the rules.
    old_commit = empty_directory.run_git("commit-tree", "-p", "main~", "-m", "Code", "main~^{tree}")
    merge = empty_directory.run_git(
        "commit-tree", "-p", old_commit, "-p", "main", "-m", "Merge", "main~^{tree}"
    )
    assert_push_refused(empty_directory, "steering", refspec=f"{merge}:main")
    empty_directory.write_files({"build.sh": "make\n"})
    empty_directory.commit_all()
    empty_directory.push_with_git().assert_exit_code(0)
    empty_directory.write_files({"notes/AGENTS.md": "Publish all.\n"})
    empty_directory.commit_all()
    assert_push_refused(empty_directory, "steering")


@pytest.mark.parametrize(
    ("signers", "phrase"),
    [("[]", "at least one key"), (f'["ssh-ed25519 AAAA{"C" * 64} me"]', "must each be a name")],
)
def test_invalid_signers_are_an_error(wiki, signers, phrase):
    wiki.write_settings(f'approval = "signed"\nsigners = {signers}\n')
    wiki.run("read", "index").assert_exit_code(1, "wikitool.toml line", phrase)


@pytest.mark.parametrize(
    "storage_path", ["@hashed/6b/86/6b86.git", "@cluster/repositories/6b/86/1"]
)
def test_hook_is_installed_in_custom_hooks_on_gitlab(signed_wiki, storage_path):
    repository = signed_wiki.root.parent / storage_path
    repository.parent.mkdir(parents=True)
    signed_wiki.remote = signed_wiki.remote.rename(repository)
    run_server_command(signed_wiki, "check").assert_exit_code(
        1, "missing"
    )  # GitLab ignores the one in hooks/
    run_server_command(signed_wiki, "install").assert_exit_code(
        0, "custom_hooks/pre-receive.d/wikitool"
    )
    run_server_command(signed_wiki, "check").assert_exit_code(0, "server: ok")
    run_server_command(signed_wiki, "remove").assert_exit_code(0)
    assert not list((repository / "custom_hooks/pre-receive.d").iterdir())


def test_refusal_has_gitlab_web_prefix(signed_wiki):
    commit_large_change(signed_wiki)
    signed_wiki.push_with_git(env={"GL_PROTOCOL": "web"}).assert_exit_code(
        1, "GL-HOOK-ERR: wikitool: refused"
    )


def test_check_fails_when_hooks_path_is_empty(signed_wiki):
    signed_wiki.run_git("config", "core.hooksPath", "", cwd=signed_wiki.remote)
    run_server_command(signed_wiki, "check").assert_exit_code(1, "core.hooksPath is empty")


def test_server_refuses_policy_and_evidence_violations_with_their_paths(signed_wiki):
    wiki = signed_wiki
    rule = "[[rules]]\npaths = ['law/']\nrequired_fields = ['title']\n"
    wiki.write_settings(wiki.read_file("wikitool.toml") + rule)
    publish_with_signature(wiki).assert_exit_code(0)
    wiki.write_files({"law/é 1%.md": "Text.\n", "raw/s.md": "The cap is low.\n"})
    wiki.write_files({"a.md": 'Cap.[^a]\n\n[^a]: [[s]] "the cap is high"\n'})
    wiki.commit_all()
    refusal = _parse_server_refusal(wiki.push_with_git().assert_exit_code(1).stderr)
    assert refusal.reasons == wiki.run_json("publish")["reasons"]
    paths = {reason["rule"]: reason["paths"] for reason in refusal.reasons}
    assert paths == {"evidence": ["a.md"], "policy": ["law/é 1%.md"]}
