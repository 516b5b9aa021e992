"""The Publish-Remote gate, and the destination that a push actually reaches."""

import json

import pytest

from support import ALLOWLIST


@pytest.fixture
def unlisted_remote(published):
    """A bare repository that is not in the allowlist. `published` gets an unpublished edit."""
    published.edit_pages([0])
    return published.create_bare_repo("unlisted.git")


def list_refs(wiki, repository):
    return wiki.run_git("for-each-ref", "--format=%(refname)", cwd=repository).split()


@pytest.mark.parametrize(
    ("settings", "exit_code"),
    [
        ({"remote.unlisted.url": "UNLISTED", "branch.main.pushRemote": "unlisted"}, 42),
        ({"remote.unlisted.url": "UNLISTED", "remote.pushDefault": "unlisted"}, 42),
        ({"remote.unlisted.url": "UNLISTED", "branch.main.remote": "unlisted"}, 42),
        ({"remote.origin.push": "refs/heads/main:refs/heads/other"}, 0),
        ({"remote.origin.pushurl": "UNLISTED"}, 42),
        ({"remote.origin.url": "UNLISTED"}, 42),
        ({"url.UNLISTED.insteadOf": "ALLOWED"}, 42),
        ({"url.UNLISTED.pushInsteadOf": "ALLOWED"}, 42),
        ({"remote.origin.pushurl": "ALLOWED", "url.UNLISTED.pushInsteadOf": "ALLOWED"}, 0),
        ({"remote.origin.pushurl": "ALLOWED", "url.UNLISTED.pushInsteadOf": ""}, 0),
        ({"url.UNLISTED.insteadOf": "wikitool-"}, 0),
        ({"remote.ALLOWED.pushurl": "UNLISTED"}, 0),
        ({"push.followTags": "true", "push.pushOption": "x", "submodule.recurse": "true"}, 0),
        ({"remote.origin.mirror": "true"}, 0),
        ({"remote.origin.receivepack": "git-receive-pack UNLISTED #"}, 0),
    ],
    ids=str,
)
def test_a_push_reaches_the_allowed_url_or_is_refused(
    published, unlisted_remote, settings, exit_code
):
    published.run_git("tag", "-a", "-m", "private", "private")
    previous_tip = published.get_remote_tip()
    for pair in settings.items():
        published.run_git(
            "config",
            "--add",
            *(
                text.replace("UNLISTED", str(unlisted_remote)).replace(
                    "ALLOWED", str(published.remote)
                )
                for text in pair
            ),
        )
    published.run("publish").assert_exit_code(exit_code)
    assert list_refs(published, unlisted_remote) == []
    assert list_refs(published, published.remote) == ["refs/heads/main"]
    assert (published.get_remote_tip() != previous_tip) == (exit_code == 0)


def test_the_environment_cannot_redirect_a_push(published, unlisted_remote):
    rewrite = f"url.{unlisted_remote}.pushInsteadOf"
    (config := published.root.parent / "extra").write_text(
        f'[url "{unlisted_remote}"]\npushInsteadOf = {published.remote}\n'
    )
    for env in (
        {
            "GIT_CONFIG_COUNT": "1",
            "GIT_CONFIG_KEY_0": rewrite,
            "GIT_CONFIG_VALUE_0": str(published.remote),
        },
        {"GIT_CONFIG_PARAMETERS": f"'{rewrite}={published.remote}'"},
        {"GIT_CONFIG_GLOBAL": str(config), "GIT_CONFIG": "/dev/null"},
    ):
        published.run("publish", env=env).assert_exit_code(42)
    published.run_ok(
        "publish",
        env={"GIT_NAMESPACE": "x", "GIT_DIR": str(unlisted_remote), "GIT_INDEX_FILE": "/dev/null"},
    )
    assert (list_refs(published, unlisted_remote), list_refs(published, published.remote)) == (
        [],
        ["refs/heads/main"],
    )


@pytest.mark.parametrize("command", ["publish", "sync"])
def test_a_forbidden_remote_is_never_contacted(published, command):
    ssh = published.write_script(published.root.parent / "ssh", 'touch "$0.called"; exit 1')
    published.run_git("remote", "set-url", "origin", "git@example.invalid:team/wiki")
    published.run(command, env={"GIT_SSH_COMMAND": str(ssh)}).assert_exit_code(
        42, '"git@example.invalid:team/wiki"'
    )
    assert not ssh.with_name("ssh.called").exists()
    published.allow_remotes("git@example.invalid:team/wiki")
    published.run(command, env={"GIT_SSH_COMMAND": str(ssh)}).assert_exit_code(1, "cannot reach")
    assert ssh.with_name("ssh.called").exists()


@pytest.mark.parametrize(
    ("content", "phrase"),
    [
        (None, "lists nothing"),
        ("", "lists nothing"),
        ('{"remotes": [\n"ALLOWED",\n]}', "line "),
        ('{\n"remote": ["ALLOWED"]}', "line 2: unknown key 'remote'; did you mean \"remotes\""),
        ('{"remotes": [{"url": "ALLOWED",\n"branch": ["main"]}]}', "line 2: unknown key 'branch'"),
        ('{"remotes": [{"url": "ALLOWED", "branches": "main"}]}', "must be a list"),
        ('{"remotes": [{"url": "ALLOWED", "branches": []}]}', "only these branches"),
        ('{"remotes": [{"url": "ALLOWED", "branches": ["draft"]}]}', "only these branches: draft"),
        ('{"remotes": "ALLOWED"}', "must be a list"),
        ('{"remotes": ["ALLOWED", 7]}', "malformed"),
        ('{"remotes": ["*", "ALLOWED/.."]}', "is not in"),
        ('["ALLOWED"]', "malformed"),
        pytest.param("[" * 100_000, "malformed", id="deep"),
    ],
)
def test_missing_or_malformed_allowlist_allows_nothing(published, unlisted_remote, content, phrase):
    (published.root / ALLOWLIST).unlink()
    if content is not None:
        published.write_files({ALLOWLIST: content.replace("ALLOWED", str(published.remote))})
    published.run("publish").assert_exit_code(42, phrase, ALLOWLIST)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_allowlist_with_bom_and_crlf_is_accepted(published, unlisted_remote, encoding):
    allowlist = {"remotes": [{"url": "../remote.git/", "branches": ["main"]}]}
    published.write_files(
        {ALLOWLIST: json.dumps(allowlist, indent=2).replace("\n", "\r\n").encode(encoding)}
    )
    published.run_ok("publish")


def test_only_equivalent_urls_match_an_entry(published):
    published.allow_remotes("https://localhost/team/wiki", "ssh://git@localhost/team/wiki")
    offline = {"GIT_ALLOW_PROTOCOL": "file"}
    for url, exit_code in {
        "https://user:secret@LOCALHOST:443/team/wiki": 1,
        "https://localhost/team/wiki.git": 42,
        "https://localhost/Team/wiki": 42,
        "https://localhost:8443/team/wiki": 42,
        "http://localhost/team/wiki": 42,
        "https://other.invalid#@localhost/team/wiki": 42,
        "git@localhost:team/wiki": 42,
        "ssh://other@localhost/team/wiki": 42,
    }.items():
        published.run_git("remote", "set-url", "origin", url)
        published.run("publish", env=offline).assert_exit_code(exit_code)


def test_password_is_absent_from_output_and_state_store(published):
    url = "https://name:hunter2@localhost/wiki"
    published.run_git("remote", "set-url", "origin", url)
    output = (
        published.run("publish").assert_exit_code(42).text
        + published.run("publish", "--remote", url).assert_exit_code(42).text
    )
    published.allow_remotes("https://localhost/wiki")
    output += (
        published.run("publish", env={"GIT_ALLOW_PROTOCOL": "file", "GIT_TRACE": "1"})
        .assert_exit_code(1)
        .text
    )
    assert "hunter2" not in output + published.run_ok("report", "--json").stdout
    assert b"hunter2" not in (published.root / ".wikitool/ledger.sqlite").read_bytes()


@pytest.mark.parametrize(
    "url",
    [
        "ssh+git://me:hunter2@localhost/w",
        "ssh://me@corp:hunter2@localhost/w",
        "https://localhost/w?token=hunter2",
        "http://localhost:a/hunter2@localhost/w",
    ],
)
def test_password_is_redacted_in_any_url_component(published, url):
    published.run_git("remote", "set-url", "origin", url)
    output = published.run("publish").assert_exit_code(42).text
    published.allow_remotes(url)
    assert (
        "hunter2"
        not in output
        + published.run("publish", env={"GIT_ALLOW_PROTOCOL": "file"}).assert_exit_code(1).text
    )


def test_remote_branch_name_with_line_separator_is_accepted(published, unlisted_remote):
    published.run_git("branch", "a\u2028b", "main", cwd=published.remote)
    published.run_ok("publish")


def test_local_remote_path_is_not_completed_with_git_suffix(published, unlisted_remote):
    published.run_git("remote", "set-url", "origin", published.root.parent / "unlisted")
    published.allow_remotes(published.root.parent / "unlisted")
    published.run("publish").assert_exit_code(1, "no git repository at that path")
    assert list_refs(published, unlisted_remote) == []


def test_token_and_override_do_not_bypass_the_allowlist(published):
    published.delete_pages(range(9))
    token = published.create_pending_review()
    published.allow_remotes()
    published.run_in_terminal("publish", "--confirm", token).assert_exit_code(42)
    published.run_in_terminal("--override-budget", "let me", "publish").assert_exit_code(42)
