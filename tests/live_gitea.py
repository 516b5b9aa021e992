"""Publishing and proposals against a real Gitea on loopback. Not part of the default tests.

With gitea on PATH, as a user other than root, and best with no network but loopback:

    ./dev pytest -n0 tests/live_gitea.py
"""

import base64
import json
import socket
import subprocess
import time
import urllib.request

import pytest

from support import configure_signer, create_ssh_key

PASSWORD = "only-for-this-test"
APP_INI_TEMPLATE = """
WORK_PATH = {directory}
[server]
HTTP_ADDR = 127.0.0.1
HTTP_PORT = {port}
ROOT_URL = http://127.0.0.1:{port}/
DISABLE_SSH = true
OFFLINE_MODE = true
[database]
DB_TYPE = sqlite3
[repository]
ROOT = {directory}/repositories
[security]
INSTALL_LOCK = true
[log]
LEVEL = Warn
"""


class Gitea:
    def __init__(self, directory, env):
        self.directory, self.env = directory, env
        with socket.create_server(("127.0.0.1", 0)) as probe:
            self.port = probe.getsockname()[1]
        directory.mkdir()
        (directory / "app.ini").write_text(
            APP_INI_TEMPLATE.format(directory=directory, port=self.port)
        )
        self.command = ["gitea", "--config", directory / "app.ini"]

    def run(self, *args):
        subprocess.run([*self.command, *args], env=self.env, check=True, capture_output=True)

    def wait_until_listening(self):
        for _ in range(600):
            with socket.socket() as client:
                if client.connect_ex(("127.0.0.1", self.port)) == 0:
                    return
            time.sleep(0.1)
        pytest.fail("Gitea did not listen within 60 seconds")

    def call_api(self, path, body=None, method=None):
        credentials = base64.b64encode(f"owner:{PASSWORD}".encode()).decode()
        headers = {"Authorization": f"Basic {credentials}", "Content-Type": "application/json"}
        data = json.dumps(body).encode() if body else None
        url = f"http://127.0.0.1:{self.port}/api/v1/{path}"
        request = urllib.request.Request(url, data, headers, method=method)
        try:
            with urllib.request.urlopen(request) as response:
                return response.status, json.loads(response.read() or "null")
        except urllib.error.HTTPError as error:
            return error.code, json.load(error)


@pytest.fixture
def gitea(published):
    gitea = Gitea(published.root.parent / "gitea", published.env)
    gitea.run("migrate")
    account = ("--username", "owner", "--password", PASSWORD, "--email", "owner@example.invalid")
    gitea.run("admin", "user", "create", *account, "--must-change-password=false")
    with subprocess.Popen([*gitea.command, "web"], env=gitea.env) as process:
        try:
            gitea.wait_until_listening()
            yield gitea
        finally:
            process.terminate()


def test_server_hook_enforces_gates_for_pushes_and_pull_requests(published, gitea):
    wiki, repository = published, "repos/owner/wiki"
    assert gitea.call_api("user/repos", {"name": "wiki", "default_branch": "main"})[0] == 201
    url = f"http://127.0.0.1:{gitea.port}/owner/wiki.git"
    wiki.run_git("remote", "set-url", "origin", url.replace("//", f"//owner:{PASSWORD}@"))
    wiki.allow_remotes({"url": url, "proposals": True})
    wiki.remote = gitea.directory / "repositories/owner/wiki.git"
    key = create_ssh_key(wiki.root.parent / "key")
    wiki.run_git("config", "wikitool.signingKey", key)
    configure_signer(wiki, key)
    wiki.approve_publish()

    wiki.run("hooks", "install", "server", cwd=wiki.remote).assert_exit_code(
        0, "pre-receive.d/wikitool"
    )
    gitea.run("admin", "regenerate", "hooks")
    wiki.run("hooks", "check", "server", cwd=wiki.remote).assert_exit_code(0, "server: ok")
    protection = {"rule_name": "main", "enable_push": True}
    assert gitea.call_api(f"{repository}/branch_protections", protection)[0] == 201

    wiki.edit_pages([30])
    wiki.run_ok("publish")
    tip = wiki.get_remote_tip()
    wiki.push_with_git("+main~:main").assert_exit_code(1, "protected", "cannot be rewound")
    wiki.delete_pages(range(10))
    wiki.commit_all()
    wiki.push_with_git().assert_exit_code(1, "refused by mass-update", "10 files deleted")
    wiki.run_git("reset", "-q", tip)

    token = wiki.create_pending_review("-m", "Tidy up")
    branch = f"wikitool/{wiki.run_json('propose', token)['proposal']}"
    status, pull = gitea.call_api(
        f"{repository}/pulls", {"base": "main", "head": branch, "title": "T"}
    )
    assert status == 201
    pull_path = f"{repository}/pulls/{pull['number']}"
    assert len(gitea.call_api(f"{pull_path}/files")[1]) == 10
    # Merging through the forge also runs the pre-receive hook.
    for _ in range(100):
        status, response = gitea.call_api(f"{pull_path}/merge", {"Do": "merge"})
        if "try again later" not in response["message"].lower():
            break
        time.sleep(0.2)
    assert status == 409 and "10 files deleted" in response["message"]
    assert wiki.get_remote_tip() == tip

    (pending_review,) = wiki.run_json("inbox")["holds"]
    wiki.run_in_terminal("publish", "--confirm", pending_review["token"]).assert_exit_code(
        0, "published"
    )
    assert wiki.run_git("ls-tree", "main", "p/0.md", cwd=wiki.remote) == ""
    for _ in range(100):
        if gitea.call_api(pull_path)[1]["state"] == "closed":
            return
        time.sleep(0.2)
    pytest.fail("the pull request was still open after 20 seconds")
