"""Runs git subprocesses. This module is private to the `git` package."""

import os
import shlex
import signal
import subprocess
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress

from wikitool.core.errors import CommandError
from wikitool.core.logging import is_debug_log_enabled, log_debug
from wikitool.core.secrets import mask_secrets
from wikitool.core.text import escape_unprintable

GIT_ERROR_NEXT_STEP = "Fix the error that git reports, then try again."
MAX_PATH_ARGUMENTS = 100  # above this, listing all files is faster, and argv stays short

# In a pre-receive hook, these variables locate the pushed objects until the hook accepts them.
_QUARANTINE_VARIABLES = {
    "GIT_DIR",
    "GIT_OBJECT_DIRECTORY",
    "GIT_ALTERNATE_OBJECT_DIRECTORIES",
    "GIT_QUARANTINE_PATH",
    "GIT_SHALLOW_FILE",
}
_REMOVED_VARIABLES = {
    "GIT_WORK_TREE",
    "GIT_COMMON_DIR",
    "GIT_INDEX_FILE",
    "GIT_NAMESPACE",
    "GIT_CONFIG",
    "GIT_CURL_VERBOSE",
    "GIT_LITERAL_PATHSPECS",
    "GIT_GLOB_PATHSPECS",
    "GIT_NOGLOB_PATHSPECS",
    "GIT_ICASE_PATHSPECS",
    "GIT_COMMITTER_DATE",  # a backdated publish would not count toward the daily totals
}
_WRITE_SUBCOMMANDS = ("add", "commit-tree", "hash-object", "reset", "update-ref", "write-tree")
_EMPTY: Mapping[str, str] = frozendict()
_MAX_ERROR_LENGTH = 600
_FATAL_EXIT_CODE = 128

type Environment = Mapping[str, str]
type GitResult = subprocess.CompletedProcess[bytes]


class GitProcess:
    """Runs git in `directory` with the environment `env`.

    `check_writable` is called when a subcommand that writes has failed, so that it can raise a
    more specific error. Each method's `env` holds additional variables.
    """

    def __init__(
        self, directory: str, env: Environment, check_writable: Callable[[], None]
    ) -> None:
        self.env = dict(env)
        self._directory = directory
        self._check_writable = check_writable

    def try_run(
        self,
        *args: str,
        stdin: bytes = b"",
        env: Environment = _EMPTY,
        timeout_seconds: float | None = None,
        allow_prompt: bool = False,
    ) -> GitResult:
        """Run git and return the result, whatever its exit code."""
        start_time = time.monotonic()
        with self.start(*args, env=env, allow_prompt=allow_prompt) as process:
            try:
                stdout, stderr = process.communicate(stdin, timeout_seconds)
                exit_code = process.returncode
            except subprocess.TimeoutExpired:
                with suppress(ProcessLookupError):
                    os.killpg(process.pid, signal.SIGTERM)
                process.terminate()
                exit_code, stdout = _FATAL_EXIT_CODE, b""
                stderr = f"no answer in {timeout_seconds} seconds (timeouts.remote)".encode()
        log_git_command(args, exit_code, start_time)
        return subprocess.CompletedProcess(args, exit_code, stdout, stderr)

    def run(
        self, *args: str, stdin: bytes = b"", env: Environment = _EMPTY, allow_prompt: bool = False
    ) -> bytes:
        """Run git and return its stdout. Raise `CommandError` if it fails."""
        result = self.try_run(*args, stdin=stdin, env=env, allow_prompt=allow_prompt)
        if result.returncode:
            raise self.build_error(result)
        return result.stdout

    def read_text(self, *args: str, stdin: bytes = b"", env: Environment = _EMPTY) -> str:
        """Return the decoded stdout without its final newline."""
        return os.fsdecode(self.run(*args, stdin=stdin, env=env)).removesuffix("\n")

    def try_read_text(self, *args: str) -> str | None:
        """Return the stripped stdout, or None if it is empty. The exit code is ignored."""
        return os.fsdecode(self.try_run(*args).stdout).strip() or None

    def read_fields(self, *args: str, stdin: bytes = b"", env: Environment = _EMPTY) -> list[str]:
        """Return the NUL-terminated fields of stdout, for a subcommand that is given `-z`."""
        return split_at_nul(self.run(*args, stdin=stdin, env=env))

    def start(
        self, *args: str, env: Environment = _EMPTY, allow_prompt: bool = False
    ) -> subprocess.Popen[bytes]:
        """Start git with pipes for all three standard streams."""
        # In a new session git cannot prompt, and it removes its lock files even if we are killed.
        keep_terminal = allow_prompt and os.isatty(0)
        try:
            return subprocess.Popen(
                ["git", *args],
                cwd=self._directory,
                env={**self.env, **env},
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=subprocess.PIPE,
                start_new_session=not keep_terminal,
            )
        except FileNotFoundError:
            raise CommandError("git is not installed", "Install git 2.38 or later.") from None

    def build_error(self, result: GitResult) -> CommandError:
        """Return the error that describes the failed `result`."""
        subcommand = next(arg for arg in result.args if not arg.startswith("-") and "=" not in arg)
        if subcommand in _WRITE_SUBCOMMANDS:
            self._check_writable()
        return CommandError(
            f"git {subcommand} failed: {format_git_error(result)}", GIT_ERROR_NEXT_STEP
        )


def build_git_environment(*, keep_quarantine: bool) -> dict[str, str]:
    """Return `os.environ` without the variables that redirect git or change its output."""
    removed = _REMOVED_VARIABLES if keep_quarantine else _REMOVED_VARIABLES | _QUARANTINE_VARIABLES
    env = {
        name: value
        for name, value in os.environ.items()
        if name not in removed and not name.startswith("GIT_TRACE")
    }
    env |= {
        "GIT_NO_REPLACE_OBJECTS": "1",
        "GIT_GRAFT_FILE": f"{os.devnull}/none",
        "GIT_OPTIONAL_LOCKS": "0",
        "LANGUAGE": "en",
    }
    if not os.isatty(0):
        env |= {
            "GIT_TERMINAL_PROMPT": "0",
            "GCM_INTERACTIVE": "never",
            "SSH_ASKPASS_REQUIRE": "never",
        }
    return env


def log_git_command(args: Sequence[str], exit_code: int, start_time: float) -> None:
    """Log a finished git command. `start_time` is a value of `time.monotonic()`."""
    if is_debug_log_enabled():
        milliseconds = (time.monotonic() - start_time) * 1000
        log_debug(f"git {shlex.join(args)}: exit {exit_code} in {milliseconds:.0f} ms")


def format_git_error(result: GitResult) -> str:
    """Return git's error output as one printable line, without hints or secrets."""
    lines = (result.stderr or result.stdout).decode(errors="replace").splitlines()
    messages = [line.strip() for line in lines if line.strip() and not line.startswith("hint:")]
    return escape_unprintable(mask_secrets("; ".join(messages))[:_MAX_ERROR_LENGTH])


def build_pathspecs(paths: Iterable[str], *, ignore_case: bool = False) -> list[str]:
    """Return a literal pathspec for each of `paths`. An empty path matches every file."""
    magic = "literal,icase" if ignore_case else "literal"
    return [f":({magic}){path}" if path else "." for path in paths]


def join_with_nul(fields: Iterable[str]) -> bytes:
    return b"".join(os.fsencode(field) + b"\0" for field in fields)


def split_at_nul(output: bytes) -> list[str]:
    return os.fsdecode(output).split("\0")[:-1]
