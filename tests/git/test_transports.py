"""Publishing over real HTTP and real ssh, to servers on loopback."""

import getpass
import os
import shutil
import socket
import subprocess
import time

import pytest

from support import serve_http_remote


@pytest.fixture
def http_port(published):
    with serve_http_remote(published) as port:
        yield port


def publish_and_sync(wiki, **options):
    other = wiki.create_clone("other")
    other.edit_pages([20])
    other.run_ok("publish")
    wiki.run_ok("sync", **options)
    wiki.delete_pages(range(9))
    refusal = wiki.run("publish", "--json", **options).assert_exit_code(41)
    output = (
        wiki.run_in_terminal("publish", "--confirm", refusal.json["token"], **options)
        .assert_exit_code(0)
        .text
    )
    assert wiki.get_remote_tip() == wiki.run_git("rev-parse", "HEAD")
    return refusal.text + output


def test_publish_and_sync_over_http(published, http_port):
    published.allow_remotes(
        *(f"http://127.0.0.1:{http_port}/{name}.git" for name in ("remote", "old"))
    )
    for url, phrase in (("{}/remote.git", "prompts disabled"), ("name:hunter2@{}/old.git", "301")):
        published.run_git(
            "remote", "set-url", "origin", "http://" + url.format(f"127.0.0.1:{http_port}")
        )
        assert (
            "hunter2"
            not in published.run("publish").assert_exit_code(1, "cannot reach", phrase).text
        )
    published.run_git(
        "remote", "set-url", "origin", f"http://name:hunter2@127.0.0.1:{http_port}/remote.git"
    )
    assert "hunter2" not in publish_and_sync(published)
    assert b"hunter2" not in (published.root / ".wikitool/ledger.sqlite").read_bytes()


def test_publish_and_sync_over_ssh(published):
    sshd = shutil.which("sshd", path=f"{os.environ['PATH']}:/usr/sbin")
    if not sshd or (os.geteuid() == 0 and not os.path.isdir("/run/sshd")):
        pytest.skip("needs OpenSSH's server")
    directory = published.root.parent
    subprocess.run(
        ["ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", directory / "key"], check=True
    )
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    settings = f"ListenAddress 127.0.0.1:{port}\nHostKey {directory}/key\n"
    settings += f"AuthorizedKeysFile {directory}/key.pub\n"
    (directory / "sshd_config").write_text(
        f"{settings}StrictModes no\nPidFile {directory}/pid\nUsePAM yes\n"
    )
    url = f"ssh://{getpass.getuser()}@127.0.0.1:{port}{published.remote}"
    published.run_git("remote", "set-url", "origin", url)
    published.allow_remotes(url)
    client = f"ssh -F /dev/null -i {directory}/key -o UserKnownHostsFile={directory}/hosts"
    with subprocess.Popen([sshd, "-D", "-f", directory / "sshd_config"]) as server:
        try:
            while not (directory / "pid").exists():
                assert server.poll() is None
                time.sleep(0.02)
            # ssh would ask about the unknown host, if it had anywhere to ask.
            published.run("publish", env={"GIT_SSH_COMMAND": client}).assert_exit_code(
                1, "Host key verification failed"
            )
            publish_and_sync(
                published, env={"GIT_SSH_COMMAND": f"{client} -o StrictHostKeyChecking=accept-new"}
            )
        finally:
            server.terminate()
