"""The supported agent CLIs: their adapters, and the detection of the one that is calling."""

import os
from collections.abc import Callable, Iterator
from functools import cache

from wikitool.agents.adapter import AgentAdapter, AgentSession
from wikitool.agents.claude_code import ClaudeCode
from wikitool.agents.codex import Codex
from wikitool.agents.copilot_cli import CopilotCli
from wikitool.agents.gemini_cli import GeminiCli
from wikitool.agents.hermes import Hermes
from wikitool.agents.opencode import Opencode
from wikitool.core.paths import HOOK_MARKER, WikiPaths
from wikitool.core.text import format_label
from wikitool.storage.state_keys import HOOK_HEARTBEAT, RUNNING_COMMAND
from wikitool.storage.state_store import StateStore

# The lambdas keep the imports lazy, so that a hook loads only its own adapter.
_ADAPTER_FACTORIES: dict[str, Callable[[], AgentAdapter]] = {
    "claude-code": lambda: ClaudeCode(),
    "codex": lambda: Codex(),
    "copilot-cli": lambda: CopilotCli(),
    "gemini-cli": lambda: GeminiCli(),
    "hermes": lambda: Hermes(),
    "opencode": lambda: Opencode(),
}
ADAPTER_NAMES = tuple(_ADAPTER_FACTORIES)
MAX_RUN_NAME_LENGTH = 200
JOB_VARIABLE = "WIKITOOL_JOB"
RUN_VARIABLE = "WIKITOOL_RUN"

# Set in the shells of agent CLIs that have no adapter.
_OTHER_AGENT_MARKERS = (
    *("AI_AGENT", "AGENT", "ANTIGRAVITY_AGENT", "AUGMENT_AGENT", "CLINE_ACTIVE"),
    *("COPILOT_AGENT", "CURSOR_AGENT", "GOOSE_TERMINAL", "QWEN_CODE"),
)


@cache
def get_adapter(name: str) -> AgentAdapter:
    return _ADAPTER_FACTORIES[name]()


def list_adapters() -> Iterator[AgentAdapter]:
    return map(get_adapter, ADAPTER_NAMES)


def list_adapters_in_environment() -> Iterator[AgentAdapter]:
    """Yield the adapters whose name's first word occurs in an environment variable's name.

    The filter saves each command from importing the other adapters.
    """
    variables = " ".join(os.environ).lower()
    return (get_adapter(name) for name in ADAPTER_NAMES if name.partition("-")[0] in variables)


def get_agent_marker() -> str:
    """Return the name of a variable that marks this shell as an agent's, if one is set."""
    markers = [marker for adapter in list_adapters_in_environment() for marker in adapter.markers]
    return _find_set_variable((*markers, *_OTHER_AGENT_MARKERS))


def detect_calling_adapters() -> list[AgentAdapter]:
    """Return the adapters whose markers are set: several if one agent CLI started another."""
    return [
        adapter for adapter in list_adapters_in_environment() if _find_set_variable(adapter.markers)
    ]


def get_current_job() -> str:
    """Return the name of the job whose command started this process, or ""."""
    return os.environ.get(JOB_VARIABLE, "")


def resolve_run_name(session: AgentSession) -> str:
    """A job is one run, whatever session ids its agent reports."""
    job_run = get_current_job() and os.environ.get(RUN_VARIABLE)
    return format_label(job_run or session.run, MAX_RUN_NAME_LENGTH)


def get_agent_session() -> AgentSession | None:
    for adapter in list_adapters_in_environment():
        if session := adapter.get_shell_session():
            return session.replace(is_authoritative=adapter.has_session_variables)
    return None


def list_hook_files(wiki_paths: WikiPaths, adapter: AgentAdapter) -> list[str]:
    """Return the settings files of `adapter` that contain a wikitool hook."""
    directory = adapter.get_settings_directory(wiki_paths)
    files = [
        f"{directory}/{name}" for name in (adapter.settings_path, *adapter.legacy_settings_paths)
    ]
    return [file for file in files if _contains_hook_marker(file)]


def get_missing_hooks_warning(wiki_paths: WikiPaths, store: StateStore) -> str:
    """Return a warning if the calling agent CLI has hooks installed but did not run them."""
    adapters = detect_calling_adapters()
    if any(_has_recent_hook_call(adapter, store) for adapter in adapters):
        return ""
    for adapter in adapters:
        if list_hook_files(wiki_paths, adapter):
            return (
                f"this call came through none of {adapter.name}'s hooks, so they are not running; "
                f"perhaps {adapter.missing_hooks_cause}. "
                "Tell your user to run: wikitool hooks check"
            )
    return ""


def _find_set_variable(names: tuple[str, ...]) -> str:
    return next((name for name in names if os.environ.get(name)), "")


def _has_recent_hook_call(adapter: AgentAdapter, store: StateStore) -> bool:
    session = adapter.get_shell_session()
    if session and HOOK_HEARTBEAT.get(store, resolve_run_name(session)):
        return True
    return RUNNING_COMMAND.get(store, adapter.name) is not None


def _contains_hook_marker(path: str) -> bool:
    if not os.path.isfile(path):
        return False
    with open(path, "rb") as file:
        return HOOK_MARKER.encode() in file.read()
