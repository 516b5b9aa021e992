"""Checks that the installed version of an agent CLI is one in which the hooks are known to run."""

import re
import shutil
from collections.abc import Iterator

from wikitool.agents.adapter import AgentAdapter, Version
from wikitool.core.process import run_shell_command

_VERSION_TIMEOUT_SECONDS = 90
_VERSION_PATTERN = re.compile(rb"(?m)^[A-Za-z -]*(\d{1,9})\.(\d{1,9})\.(\d{1,9})")


def list_version_errors(adapter: AgentAdapter, directory: str) -> Iterator[str]:
    """Run `adapter.executable --version` in `directory`, and yield why it is unsupported."""
    if not shutil.which(adapter.executable):
        return
    command = f"{adapter.executable} --version"
    process_result = run_shell_command(command, directory, _VERSION_TIMEOUT_SECONDS)
    match = _VERSION_PATTERN.search(process_result.output)
    if process_result.timed_out:
        yield f"unknown version: `{command}` timed out after {_VERSION_TIMEOUT_SECONDS} s; retry"
    elif process_result.exit_code or not match:
        yield (
            f"unknown version: `{command}` reported none (exit code {process_result.exit_code}); "
            "repair its installation"
        )
    elif not _is_supported_version(version := tuple(map(int, match.groups())), adapter):
        is_newer = version > max(adapter.minimum_versions)
        yield (
            f"version {_format_version(version)} is untested and may ignore the hooks; "
            f"update {'wikitool' if is_newer else adapter.name}, "
            f"or use {_format_supported_versions(adapter)}"
        )


def list_version_warnings(adapter: AgentAdapter) -> Iterator[str]:
    """Yield a warning if the executable is not on PATH, as when an IDE extension bundles it."""
    if not shutil.which(adapter.executable):
        yield (
            f"`{adapter.executable}` is not on PATH, so its version was not checked; "
            f"the hooks need {_format_supported_versions(adapter)}"
        )


def _is_supported_version(version: Version, adapter: AgentAdapter) -> bool:
    return any(
        version[0] == minimum[0] and version >= minimum for minimum in adapter.minimum_versions
    )


def _format_supported_versions(adapter: AgentAdapter) -> str:
    return ", or ".join(
        f"{_format_version(minimum)} or a later {minimum[0]}.x"
        for minimum in adapter.minimum_versions
    )


def _format_version(version: Version) -> str:
    return ".".join(map(str, version))
