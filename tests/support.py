"""Runs the real CLI, real git and the installed hooks."""

import base64
import json
import os
import pty
import sqlite3
import subprocess
import sys
import threading
import uuid
from contextlib import closing, contextmanager, suppress
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

from fork_server import STARTUP_VARIABLE_PREFIXES, ForkedProcess, run_forked
from wikitool.agents.registry import get_adapter

PROJECT = Path(__file__).parents[1]
WIKITOOL = str(Path(sys.executable).with_name("wikitool"))
ALLOWLIST = ".wikitool-remotes.json"


def build_clean_environment(directory):
    home = directory / "home"
    home.mkdir(exist_ok=True)
    (home / ".gitconfig").write_text(
        "[user]\nname = Test\nemail = test@example.invalid\n[init]\ndefaultBranch = main\n"
    )
    inherited = {
        name: value
        for name, value in os.environ.items()
        if name.startswith(("COVERAGE", "PYTHONPATH"))
    }
    path = f"{Path(WIKITOOL).parent}:{os.environ['PATH']}"
    return inherited | {
        "PATH": path,
        "HOME": str(home),
        "GIT_CONFIG_NOSYSTEM": "1",
        "LANG": "C.UTF-8",
    }


def enable_coverage(hook_command):
    """Coverage starts from a .pth file, which a hook's -S would skip."""
    return (
        hook_command.replace(" -IS ", " -I ")
        if "COVERAGE_PROCESS_CONFIG" in os.environ
        else hook_command
    )


class CliResult:
    def __init__(self, exit_code, stdout, stderr=""):
        self.exit_code, self.stdout, self.stderr = exit_code, stdout, stderr
        self.text = stdout + stderr
        assert "Traceback" not in stderr and "a bug in wikitool" not in self.text, self.text

    @property
    def json(self):
        return json.loads(self.stdout)

    def assert_exit_code(self, code, *phrases):
        assert self.exit_code == code, self.text
        for phrase in phrases:
            assert phrase in self.text, self.text
        return self


class Wiki:
    def __init__(self, root, env):
        self.root, self.env = root, env
        self.remote = root.parent / "remote.git"
        self.run_id = None  # without one, each call is a run of its own
        # Most tests write the agent's files before its first call, which puts them in its baseline.
        self.keeps_baselines = False

    def build_environment(self, env=None, run=None):
        return self.env | {"WIKITOOL_RUN": run or self.run_id or uuid.uuid4().hex} | (env or {})

    def start(self, *args, env=None, cwd=None, run=None, **streams):
        """Execute the installed script, with its real start-up and lazy imports."""
        self._clear_baselines(args)
        streams = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE) | streams
        command = [WIKITOOL, *map(str, args)]
        return subprocess.Popen(
            command, cwd=cwd or self.root, env=self.build_environment(env, run), **streams
        )

    def run(self, *args, stdin="", env=None, cwd=None, run=None, **popen_options):
        """Use the fork server, unless `env` or `popen_options` affect how the process starts."""
        if popen_options or any(name.startswith(STARTUP_VARIABLE_PREFIXES) for name in env or {}):
            return collect_result(
                self.start(*args, env=env, cwd=cwd, run=run, **popen_options), stdin
            )
        self._clear_baselines(args)
        exit_code, stdout, stderr = run_forked(
            [WIKITOOL, *map(str, args)],
            cwd=cwd or self.root,
            env=self.build_environment(env, run),
            stdin=stdin if isinstance(stdin, bytes) else stdin.encode(),
        )
        return CliResult(exit_code, stdout.decode(), stderr.decode())

    def _clear_baselines(self, args):
        if self.keeps_baselines or not {"propose", "reject"} & {*args}:
            return
        ledger = f"file:{self.root}/.wikitool/ledger.sqlite?mode=rw"
        with suppress(sqlite3.DatabaseError), closing(sqlite3.connect(ledger, uri=True)) as db, db:
            db.execute("DELETE FROM notes WHERE key GLOB 'baseline:*'")

    def run_ok(self, *args, **options):
        return self.run(*args, **options).assert_exit_code(0)

    def run_json(self, *args, **options):
        return self.run(*args, "--json", **options).json

    def run_in_terminal(self, *args, typed="y\n", env=None):
        """Run at a terminal."""
        primary_fd, secondary_fd = pty.openpty()
        env = {"WIKITOOL_RUN": "", "TERM": "xterm", "NO_COLOR": "1"} | (env or {})
        argv, env = [WIKITOOL, *map(str, args)], self.build_environment(env)
        process = ForkedProcess(argv, cwd=self.root, env=env, streams=[secondary_fd] * 3)
        os.close(secondary_fd)
        os.write(primary_fd, typed.encode())
        output = b""
        try:
            while chunk := os.read(primary_fd, 65536):
                output += chunk
        except OSError:
            pass
        os.close(primary_fd)
        return CliResult(process.wait(), "", output.decode())

    def run_interactive(self, *args, replies, env=None):
        """Run at a terminal that programs can open as /dev/tty, replying to phrases in turn."""
        primary_fd, secondary_fd = pty.openpty()
        env = {"WIKITOOL_RUN": "", "TERM": "xterm", "NO_COLOR": "1", "PAGER": "cat"} | (env or {})
        process = self.start(*args, env=env, preexec_fn=lambda: os.login_tty(secondary_fd))
        os.close(secondary_fd)
        output, replied_offset, pending_replies = "", 0, list(replies.items())
        with suppress(OSError), open(primary_fd, "r+b", buffering=0) as device:
            while chunk := device.read(65536):
                output += chunk.decode(errors="replace")
                if pending_replies and pending_replies[0][0] in output[replied_offset:]:
                    device.write(f"{pending_replies.pop(0)[1]}\n".encode())
                    replied_offset = len(output)
        process.communicate()
        return CliResult(process.returncode, "", output)

    def run_git(self, *args, cwd=None, env=None):
        result = subprocess.run(
            ["git", *map(str, args)],
            cwd=cwd or self.root,
            env=self.env | (env or {}),
            capture_output=True,
            text=True,
        )
        assert result.returncode == 0, result.stderr
        return result.stdout.strip()

    def push_with_git(self, *refspecs, remote="origin", env=None):
        """A plain `git push`, with no terminal."""
        hooks = (self.root / ".git/hooks/pre-push", self.remote / "hooks/pre-receive")
        installed = {hook: hook.read_text() for hook in hooks if hook.exists()}
        for hook, text in installed.items():
            hook.write_text(enable_coverage(text))
        result = subprocess.run(
            ["git", "push", remote, *(refspecs or ["main"])],
            cwd=self.root,
            env=self.env | (env or {}),
            capture_output=True,
            text=True,
        )
        for hook, text in installed.items():
            hook.write_text(text)
        return CliResult(result.returncode, result.stdout, result.stderr)

    def commit_all(self, message="Work"):
        self.run_git("add", "-A")
        self.run_git("commit", "-qm", message)

    def write_files(self, files):
        for name, content in files.items():
            (self.root / name).parent.mkdir(parents=True, exist_ok=True)
            (self.root / name).write_bytes(
                content if isinstance(content, bytes) else content.encode()
            )

    def read_file(self, name):
        return (self.root / name).read_bytes().decode()

    def read_all_files(self):
        visible = (
            p
            for p in self.root.rglob("*")
            if p.is_file() and not {".git", ".wikitool"} & {*p.parts}
        )
        return {str(path.relative_to(self.root)): path.read_bytes() for path in visible}

    def build_page(self, number):
        return f"# Page {number}\n\n" + "".join(
            f"Fact {line} of subject {number}.\n" for line in range(5)
        )

    def edit_pages(self, indexes, note="An edit."):
        self.write_files({f"p/{n}.md": self.read_file(f"p/{n}.md") + note + "\n" for n in indexes})

    def delete_pages(self, indexes):
        for number in indexes:
            (self.root / f"p/{number}.md").unlink()

    def write_settings(self, text):
        self.write_files({"wikitool.toml": text})

    def create_bare_repo(self, name):
        self.run_git("init", "-q", "--bare", self.root.parent / name)
        return self.root.parent / name

    def allow_remotes(self, *entries):
        self.write_files({ALLOWLIST: json.dumps({"remotes": entries}, default=str)})

    def connect_remote(self):
        self.run_git("remote", "add", "origin", self.create_bare_repo("remote.git"))
        self.allow_remotes(self.remote)

    def create_pending_review(self, *args):
        return self.run("publish", "--json", *args).assert_exit_code(41).json["token"]

    def approve_publish(self, *args):
        return self.run_in_terminal(
            "publish", "--confirm", self.create_pending_review(*args)
        ).assert_exit_code(0, "published")

    def get_remote_tip(self, remote=None, branch="main"):
        return self.run_git(
            "for-each-ref",
            "--format=%(objectname)",
            f"refs/heads/{branch}",
            cwd=remote or self.remote,
        )

    def create_clone(self, name, *options):
        self.run_git("clone", "-q", *options, self.remote, self.root.parent / name)
        other = Wiki(self.root.parent / name, self.env)
        other.allow_remotes(self.remote)
        return other

    def write_script(self, path, body):
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(f"#!/bin/sh\n{body}\n")
        path.chmod(0o755)
        return path


def collect_result(process, stdin=""):
    out, err = process.communicate(
        stdin if isinstance(stdin, bytes) else stdin.encode(), timeout=120
    )
    return CliResult(process.returncode, out.decode(), err.decode())


class GitOverHttp(BaseHTTPRequestHandler):
    """Serves the repositories beside a wiki to name:hunter2. /old.git has moved."""

    def do_GET(self):
        path, _, query = self.path.partition("?")
        if path.startswith("/old.git"):
            return self.send_raw(301, f"Location: {self.path.replace('old', 'remote')}".encode())
        if self.headers["Authorization"] != f"Basic {base64.b64encode(b'name:hunter2').decode()}":
            return self.send_raw(401, b'WWW-Authenticate: Basic realm="wiki"')
        wiki = self.server.wiki
        cgi = {"GIT_PROJECT_ROOT": str(wiki.root.parent), "GIT_HTTP_EXPORT_ALL": "1"}
        cgi |= {"REQUEST_METHOD": self.command, "PATH_INFO": path, "QUERY_STRING": query}
        cgi |= {"REMOTE_USER": "name", "CONTENT_TYPE": self.headers["Content-Type"] or ""}
        body = self.rfile.read(int(self.headers["Content-Length"] or 0))
        backend = ["git", "http-backend"]
        result = subprocess.run(backend, input=body, env=wiki.env | cgi, capture_output=True)
        return self.send_raw(200, *result.stdout.split(b"\r\n\r\n", 1))

    do_POST = do_GET

    def send_raw(self, status, headers, body=b""):
        self.wfile.write(b"HTTP/1.0 %d -\r\n%b\r\n\r\n%b" % (status, headers, body))


@contextmanager
def serve_http_remote(wiki):
    with HTTPServer(("127.0.0.1", 0), GitOverHttp) as server:
        server.wiki = wiki
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield server.server_port
        finally:
            server.shutdown()


class HookClient:
    """Sends payloads to the very commands that `hooks install` wrote."""

    def __init__(self, wiki, program, session="s1", installed_in=None):
        self.wiki, self.program, self.session = wiki, program, session
        if not installed_in:
            wiki.run_ok("hooks", "install", program)
        adapter = get_adapter(program)
        self.hooks = adapter.parse_settings(wiki.read_file(installed_in or adapter.settings_path))[
            "hooks"
        ]
        self.events = {kind: event for event, kind in reversed(adapter.events.items())}
        self.is_gemini = program == "gemini-cli"
        self.shell_tool = "run_shell_command" if self.is_gemini else "Bash"
        self.transcript = wiki.root.parent / "transcript.jsonl"

    def get_hook_command(self, event):
        return enable_coverage(self.hooks[event][-1]["hooks"][0]["command"])

    def start(self, event):
        streams = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
        return subprocess.Popen(
            self.get_hook_command(event),
            shell=True,
            cwd=self.wiki.root,
            env=self.wiki.env,
            **streams,
        )

    def build_payload(self, event, **fields):
        common = {
            "session_id": self.session,
            "cwd": str(self.wiki.root),
            "transcript_path": str(self.transcript),
        }
        return json.dumps(common | {"hook_event_name": event} | fields)

    def send_event(self, event, **fields):
        result = collect_result(
            self.start(event), self.build_payload(event, **fields)
        ).assert_exit_code(0)
        assert "hook failed" not in result.stdout or fields.get("may_fail"), result.stdout
        response = result.json if result.stdout else {}
        if "no ledger" in response.get("systemMessage", ""):
            del response["systemMessage"]
        return response

    def send_before(self, command=None, tool=None, **fields):
        fields.setdefault("tool_input", {"command": command})
        return self.send_event(self.events["before"], tool_name=tool or self.shell_tool, **fields)

    def send_after(self, command, output, **fields):
        process_id = uuid.uuid4().int % 999
        for_gemini = f"Output: {output}\nProcess Group PGID: {process_id}"
        for_copilot = f"{output}\n<shellId: {process_id} completed with exit code 0>"
        response = {
            "claude-code": {"stdout": output, "stderr": ""},
            "codex": output,
            "copilot-cli": {"text_result_for_llm": for_copilot},
            "gemini-cli": {
                "llmContent": f"<untrusted_context>\n{for_gemini}\n</untrusted_context>"
            },
            "hermes": json.dumps({"output": output, "exit_code": 0}),
            "opencode": {"output": output or "(no output)", "metadata": {"exit": 0}},
        }[self.program]
        fields["tool_result" if self.program == "copilot-cli" else "tool_response"] = response
        call = {"tool_name": self.shell_tool, "tool_input": {"command": command}}
        return self.send_event(self.events["after"], **call, **fields)

    def run_shell_call(self, command, output, **fields):
        """Run both hooks of a call. Return the denial if there is one, else the second response."""
        return self.send_before(command, **fields) or self.send_after(command, output, **fields)

    def send_prompt(self, prompt):
        return self.send_event(self.events["prompt"], prompt=prompt)

    def get_status(self):
        return self.wiki.run_json("status", "--run", self.session)


def create_ssh_key(path):
    subprocess.run(["ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", path], check=True)
    return path


def configure_signer(wiki, key):
    """Make `key` the wiki's one signer."""
    public = key.with_suffix(".pub").read_text().strip()
    wiki.write_settings(f'approval = "signed"\nsigners = ["me@example.com {public}"]\n')


def age(wiki, seconds):
    """Move every run's last activity `seconds` into the past."""
    with sqlite3.connect(wiki.root / ".wikitool/ledger.sqlite") as db:
        aged_state = "json_set(state, '$.active_at', json_extract(state, '$.active_at') - ?)"
        db.execute(f"UPDATE runs SET state = {aged_state}", (seconds,))


def loop_until(wiki, rung):
    for _ in range(30):
        if wiki.run_json("read", "index").get("rung") == rung:
            return
    raise AssertionError(f"never reached {rung}")


ACCESS_TOKEN = "ghp_" + "k3Vd9QzT1mXw7LbN5cRy2HfJ8sGp4AeU6oWi"
