"""The shell commands that start `hook.py` of this installation.

They are stored in users' settings, and Codex asks for trust again after any change to them.
"""

import json
import shlex
import sys
from importlib import import_module
from pathlib import Path

from wikitool.agents.adapter import AgentAdapter
from wikitool.agents.project import AgentProject
from wikitool.core.paths import HOOK_MARKER
from wikitool.core.text import JsonObject

BROKEN_HOOK_MESSAGE = (
    "wikitool: its hook cannot run. A person reinstalls wikitool, then runs: wikitool hooks install"
)
MOVED_HOOK_MESSAGE = "moved: it calls another copy of wikitool than this one"
_REQUIRED_PACKAGES = ("wikitool", "xxhash", "tree_sitter")

# While the hook is broken, a call is denied if its payload contains one of these.
_RISKY_WORDS = (
    *("push", "send-pack", ".wikitool", "wikitool.toml"),
    *("settings.json", "settings.local", "hooks.json"),
    *("--confirm", "--override-budget", "--approval"),
)


def build_launcher_command() -> str:
    """-I stops project files from shadowing Python's modules; -S saves a sixth of the time."""
    directories = [str(Path(import_module(name).__path__[0]).parent) for name in _REQUIRED_PACKAGES]
    search_path = json.dumps(list(dict.fromkeys(directories)), ensure_ascii=False)
    code = f"import sys; sys.path += {search_path}; import {HOOK_MARKER} as hook; hook.main()"
    return f"{shlex.quote(sys.executable)} -IS -X utf8 -c {shlex.quote(code)}"


def format_reinstall_step(target: str) -> str:
    return f"run `wikitool hooks install {target}`"


def list_risky_words(adapter: AgentAdapter) -> tuple[str, ...]:
    settings_name = adapter.settings_path.rpartition("/")[2]
    if any(word in settings_name for word in _RISKY_WORDS):
        return _RISKY_WORDS
    return (*_RISKY_WORDS, settings_name)


def build_direct_handlers(adapter: AgentAdapter) -> dict[str, JsonObject]:
    """Return the handler for each event, with absolute paths, for an unpublished file."""
    return _build_handlers(adapter, build_launcher_command())


def build_portable_handlers(adapter: AgentAdapter) -> dict[str, JsonObject]:
    """Return handlers for a publishable file. They run each clone's own launcher script."""
    git_command = "git"
    if adapter.project_variable:
        git_command += f' -C "${{{adapter.project_variable}:-.}}"'
    git_directory = f"$({git_command} rev-parse --path-format=absolute --git-common-dir)"
    return _build_handlers(adapter, f'sh "{git_directory}/{HOOK_MARKER}"')


def get_launcher_path(project: AgentProject) -> Path:
    """Return a path in the git directory, which is never published and which sandboxes protect."""
    return project.repo.common_dir / HOOK_MARKER


def build_launcher_script() -> bytes:
    return (
        f'# Written by `wikitool hooks install`.\nexec {build_launcher_command()} "$@"\n'.encode()
    )


def _build_handlers(adapter: AgentAdapter, launch_command: str) -> dict[str, JsonObject]:
    return {
        event: {
            "type": "command",
            "command": _build_hook_command(
                adapter, launch_command, is_before_call=kind == "before"
            ),
            "timeout": adapter.timeout,
        }
        for event, kind in adapter.events.items()
    }


def _build_hook_command(adapter: AgentAdapter, launch_command: str, *, is_before_call: bool) -> str:
    """Append a fallback for a hook that fails to start. Exit code 2 denies in every agent CLI.

    Such a hook has not read its stdin, so the shell can still search the payload for risky words.
    """
    print_error = f"echo '{BROKEN_HOOK_MESSAGE}' >&2"
    exit_with_warning = f"exit {adapter.warning_exit_code}"
    if not is_before_call:
        return f"{launch_command} {adapter.name} || {{ {print_error}; {exit_with_warning}; }}"
    patterns = "|".join(["''", *(f"*{word}*" for word in list_risky_words(adapter))])
    deny_if_risky = f"case $(cat) in {patterns}) exit 2;; esac"
    fallback = f"{print_error}; {deny_if_risky}; {exit_with_warning}"
    return f"{launch_command} {adapter.name} before || {{ {fallback}; }}"
