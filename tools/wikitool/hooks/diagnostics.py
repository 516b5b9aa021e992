"""`hooks check`: runs each installed hook on a sample payload, and reports its problems."""

import json
import os
import subprocess
from collections.abc import Iterable, Iterator
from pathlib import Path

from wikitool.agents.adapter import AgentAdapter
from wikitool.agents.project import AgentProject
from wikitool.agents.registry import get_adapter, list_hook_files
from wikitool.agents.settings import get_installed_handlers
from wikitool.agents.versions import list_version_errors, list_version_warnings
from wikitool.core.errors import CommandError
from wikitool.core.paths import ALLOWLIST_FILE, WikiPaths
from wikitool.core.text import JsonObject
from wikitool.git.repository import Repository
from wikitool.hooks.git_hooks import diagnose_pre_push, is_pre_push_installed
from wikitool.hooks.install import GIT_HOOK_NAME, is_unpublished_file
from wikitool.hooks.launcher import (
    MOVED_HOOK_MESSAGE,
    build_direct_handlers,
    build_launcher_script,
    build_portable_handlers,
    format_reinstall_step,
    get_launcher_path,
)


def has_hooks_installed(wiki_paths: WikiPaths, name: str) -> bool:
    if name == GIT_HOOK_NAME:
        return is_pre_push_installed(wiki_paths)
    return bool(list_hook_files(wiki_paths, get_adapter(name)))


def diagnose_hooks(wiki_paths: WikiPaths, name: str) -> list[str]:
    """Return the problems that keep the hooks of target `name` from working."""
    if not has_hooks_installed(wiki_paths, name):
        return [f"missing; {format_reinstall_step(name)}"]
    if name == GIT_HOOK_NAME:
        return diagnose_pre_push(wiki_paths)
    problems = _collect_problems(
        _find_adapter_problems(AgentProject(wiki_paths), get_adapter(name))
    )
    return list(dict.fromkeys(problems + list_missing_permissions(wiki_paths, name)))


def list_missing_permissions(wiki_paths: WikiPaths, name: str) -> list[str]:
    """Return the sandbox permissions that the user must grant before the agent can publish."""
    if name == GIT_HOOK_NAME or not wiki_paths.is_wiki:
        return []
    return _collect_problems(get_adapter(name).list_missing_permissions(AgentProject(wiki_paths)))


def list_hook_warnings(wiki_paths: WikiPaths, name: str) -> list[str]:
    """Return the problems that do not keep the hooks from working."""
    if name == GIT_HOOK_NAME:
        return []
    project = AgentProject(wiki_paths)
    warnings = list(list_version_warnings(get_adapter(name)))
    for file in map(Path, list_hook_files(wiki_paths, get_adapter(name))):
        has_local_paths = "sys.path" in project.read_text(file)
        if has_local_paths and not is_unpublished_file(project, file):
            path = os.path.relpath(file, wiki_paths.root)
            warnings.append(
                f"{path} would publish this machine's paths; {format_reinstall_step(name)}"
            )
    return warnings + list_publish_steps(wiki_paths, name)


def list_publish_steps(wiki_paths: WikiPaths, name: str) -> list[str]:
    """Return the step that publishes the hook files of `name` that git does not ignore."""
    if name == GIT_HOOK_NAME or not wiki_paths.is_wiki:
        return []
    repo = Repository(wiki_paths)
    files = list_hook_files(wiki_paths, get_adapter(name))
    paths = [os.path.relpath(file, wiki_paths.worktree_root) for file in files]
    return [
        f"publish and approve {path}, or it sends the agent's next publish to review"
        for path in paths
        if not path.startswith("../") and repo.get_status(path)
    ]


def _collect_problems(problem_iterator: Iterable[str]) -> list[str]:
    """Exhaust `problem_iterator`, reporting invalid settings as one more problem."""
    problems = []
    try:
        for problem in problem_iterator:
            problems.append(problem)
    except CommandError as error:
        problems.append(f"{error.reason}. {error.next_step}")
    except ValueError as error:
        problems.append(f"its settings are not valid: {error}")
    return problems


def _find_adapter_problems(project: AgentProject, adapter: AgentAdapter) -> Iterator[str]:
    file = Path(list_hook_files(project.wiki_paths, adapter)[0])
    installed = get_installed_handlers(adapter.read_settings(project, file))
    missing = [event for event in adapter.events if event not in installed]
    if missing:
        yield f"missing for {', '.join(missing)}; {format_reinstall_step(adapter.name)}"
    commands = {event: installed[event]["command"] for event in installed.keys() & adapter.events}
    # Run only the exact commands that wikitool generates: the caller could have written others.
    if not _are_expected_commands(project, adapter, commands):
        yield f"{MOVED_HOOK_MESSAGE}; {format_reinstall_step(adapter.name)}"
    elif not missing:
        yield from _run_samples(project, adapter, commands)
    yield from list_version_errors(adapter, project.wiki_paths.root)
    yield from adapter.find_problems(project)


def _are_expected_commands(
    project: AgentProject, adapter: AgentAdapter, commands: dict[str, str]
) -> bool:
    handler_sets = [build_direct_handlers(adapter)]
    launcher = get_launcher_path(project)
    if launcher.is_file() and launcher.read_bytes() == build_launcher_script():
        handler_sets.append(build_portable_handlers(adapter))
    return any(
        all(command == handlers[event]["command"] for event, command in commands.items())
        for handlers in handler_sets
    )


def _run_samples(
    project: AgentProject, adapter: AgentAdapter, commands: dict[str, str]
) -> Iterator[str]:
    before_event, after_event, *_ = adapter.events
    forbidden_call = {"tool_name": "Bash", "tool_input": {"command": f"rm {ALLOWLIST_FILE}"}}
    samples: list[tuple[str, JsonObject, str]] = [
        (before_event, forbidden_call | {"hook_event_name": before_event}, ALLOWLIST_FILE),
        (after_event, {"hook_event_name": "Sample"}, ""),
    ]
    for event, payload, expected in samples:
        result = _run_hook(project, adapter, commands[event], payload)
        if result.returncode or result.stderr or expected not in result.stdout:
            output = (result.stderr or result.stdout).strip()[-300:]
            yield f"{event} returned an unexpected response to a sample payload: {output}"


def _run_hook(
    project: AgentProject, adapter: AgentAdapter, command: str, payload: JsonObject
) -> subprocess.CompletedProcess[str]:
    env = dict(os.environ)
    if adapter.project_variable:
        env[adapter.project_variable] = project.wiki_paths.root
    sample = json.dumps(payload | {"cwd": project.wiki_paths.root})
    return subprocess.run(
        command, shell=True, input=sample, capture_output=True, text=True, env=env, cwd=project.root
    )
