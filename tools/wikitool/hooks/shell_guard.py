"""The shell guard: refuses pushes, changes to protected files and impersonation of the user."""

import os
import re
import shlex
import time

from wikitool.agents.adapter import AgentAdapter
from wikitool.core.errors import GateRefusal
from wikitool.core.paths import WikiPaths, find_wiki_paths
from wikitool.core.startup import Record
from wikitool.core.text import JsonObject, escape_unprintable, format_label, hash_values
from wikitool.gates.approval import format_approval_step
from wikitool.gates.budget import (
    FREE_COMMANDS,
    check_budget,
    format_override_command,
    format_override_reason,
    format_override_summary,
)
from wikitool.hooks.protected_files import build_protected_file_refusal
from wikitool.hooks.shell_command import UNKNOWN, GitCall, ShellCommand, parse_git_call
from wikitool.hooks.shell_parser import (
    CommandTooComplexError,
    parse_shell_commands,
    run_with_cpu_limit,
)
from wikitool.hooks.shell_writes import ProtectedFileMatcher
from wikitool.jobs.limits import format_resume_command
from wikitool.runs.model import STOPPED_LEVELS, Call
from wikitool.runs.tracker import Run
from wikitool.storage.state_keys import (
    DEFERRED_CALL,
    HOOK_HANDOFF,
    PROMPTED_COMMAND,
    STORED_REVIEW,
    DeferredCall,
    HookHandoff,
)

_ROOT_OPTIONS_WITH_VALUE = ("--override-budget", "--run", "--job", "--completion")
_IMPERSONATION_PATTERN = (
    r"(?<![\w.-])(?:script|unbuffer|unset|env|sudo|su|export -n)\s"
    r"""|\b[A-Z_]+=(?:''|"")?(?![^\s;&])"""  # a variable is set to the empty string
)
_GUARDED_GIT_SETTINGS = {
    r"core\.hookspath": "change core.hooksPath",
    r"remote\..+\.receivepack": "change remote.*.receivepack",
}

# Constructor arguments of `GateRefusal` and `ShellCommand`, marshalled from the child process.
type _RefusalFields = tuple[str, str, str]
type _CommandFields = tuple[list[str], str, str, str]

_OUTPUT_FILTERS = ("head", "tail", "jq")
_SAFE_REDIRECT_TARGETS = ("1", "2", "/dev/null")


class _ApprovalRequest(Record):
    """What a command line asks the user to approve."""

    gate: str
    mode: str
    command: str  # the command for the user to run
    prompt_text: str = ""  # empty if a prompt cannot show the whole request

    @property
    def needs_key(self) -> bool:
        """Whether approval needs a signature, which only the user's terminal can provide."""
        return self.gate == "mass-update" and self.mode == "signed"


class ShellCall:
    """A shell tool call that passed `check_shell_script`, and the wikitool commands in it."""

    def __init__(self, script: str, directory: str, wiki_paths: WikiPaths) -> None:
        self._wiki_paths = wiki_paths
        self.command_lines: list[list[str]] = []
        self._is_only_wikitool = True
        for command in check_shell_script(script, directory, wiki_paths):
            arguments = _get_wikitool_arguments(command)
            if arguments is not None:
                self.command_lines.append(arguments)
            elif not _is_output_filter(command):
                self._is_only_wikitool = False
        self._approval_commands = list(filter(_requires_approval, self.command_lines))
        self.needs_approval = bool(self._approval_commands)

    def defer_to_cli(self, run: Run, call: Call, adapter: AgentAdapter) -> JsonObject:
        """Let the CLI count `call`, since it knows the outcome. Return any approval prompt."""
        is_free = self._is_only_wikitool and all(map(_is_budget_exempt, self.command_lines))
        prompt = self._build_prompt(run, adapter)
        if run.tracker.state.level in STOPPED_LEVELS and not is_free:
            check_budget(self._wiki_paths, run, call)
        with run as tracker:
            handoff = HookHandoff(run=run.name, agent=run.agent, is_approved=bool(prompt))
            for arguments in self.command_lines:
                HOOK_HANDOFF.put(run.store, handoff, hash_values(*arguments))
            if prompt:
                PROMPTED_COMMAND.put(run.store, hash_values(*self._approval_commands[0]), run.key)
                tracker.append_journal("prompt", time.time(), call.label)
            deferred_call = DeferredCall(call_count=tracker.state.calls, is_exempt=is_free)
            DEFERRED_CALL.put(run.store, deferred_call, call.signature, run.key)
        return prompt

    def _build_prompt(self, run: Run, adapter: AgentAdapter) -> JsonObject:
        # The prompt must show everything that an approval would run.
        is_single_command = self._is_only_wikitool and len(self.command_lines) == 1
        for arguments in self._approval_commands:
            request = _build_approval_request(run, arguments)
            if request.mode == "relayed":
                continue
            prompt = adapter.build_ask_response(request.prompt_text)
            if prompt and request.prompt_text and is_single_command and not request.needs_key:
                return prompt
            next_step = format_approval_step(request.mode, request.command)
            raise GateRefusal(request.gate, "only a person may approve this", next_step)
        return {}


def check_shell_script(script: str, directory: str, wiki_paths: WikiPaths) -> list[ShellCommand]:
    """Return the commands of `script`. Raise `GateRefusal` if an agent may not run one."""
    try:
        refusal, commands = run_with_cpu_limit(
            lambda: _evaluate_script(script, directory, wiki_paths)
        )
    except CommandTooComplexError as error:
        raise GateRefusal(*_build_complexity_refusal(str(error))) from None
    if refusal:
        raise GateRefusal(*refusal)
    return [ShellCommand(*fields) for fields in commands]


def _get_wikitool_arguments(command: ShellCommand) -> list[str] | None:
    return command.arguments if command.program in ("wikitool", "wikitool.__main__") else None


def _get_subcommand(arguments: list[str]) -> list[str]:
    """Return wikitool's `arguments` from the subcommand onward, without global flags."""
    words = iter(word for word in arguments if word not in ("--json", "--verbose"))
    for word in words:
        if word in _ROOT_OPTIONS_WITH_VALUE:
            next(words, "")
        elif not word.startswith("-"):
            return [word, *words]
    return []


def _get_option_value(arguments: list[str], name: str) -> str | None:
    """Return the last value of option `name`: empty if it has none, None if it is absent."""
    words, value = iter(arguments), None
    for word in words:
        if word == name:
            value = next(words, "")
        elif word.startswith(f"{name}="):
            value = word.partition("=")[2]
        elif word in ("-m", "--message"):
            next(words, "")
    return value


def _evaluate_script(
    script: str, directory: str, wiki_paths: WikiPaths
) -> tuple[_RefusalFields | None, list[_CommandFields]]:
    matcher = ProtectedFileMatcher(wiki_paths)
    try:
        commands = parse_shell_commands(script, directory)
        for command in commands:
            _check_command(command, wiki_paths, matcher)
        _check_impersonation(script, commands)
    except GateRefusal as refusal:
        return (refusal.gate, refusal.reason, refusal.next_step), []
    except CommandTooComplexError as error:
        return _build_complexity_refusal(str(error)), []
    except RecursionError:
        return _build_complexity_refusal("it is nested too deeply"), []
    return None, [
        (command.words, command.directory, command.stdin, command.redirect_target)
        for command in commands
    ]


def _build_complexity_refusal(cause: str) -> _RefusalFields:
    reason = f"this command cannot be checked: {cause}"
    return "publish-remote", reason, "Split it into simpler commands."


def _check_command(
    command: ShellCommand, wiki_paths: WikiPaths, matcher: ProtectedFileMatcher
) -> None:
    if _is_push(command) and _is_wiki_directory(parse_git_call(command).directory, wiki_paths):
        raise GateRefusal(
            "publish-remote",
            "in a wiki, only `wikitool publish` may push",
            'Run: wikitool publish -m "WHAT CHANGED"',
        )
    if path := matcher.find_changed_file(command):
        raise build_protected_file_refusal(path)
    if action := _get_forbidden_action(command):
        raise _build_forbidden_refusal(action)


def _check_impersonation(script: str, commands: list[ShellCommand]) -> None:
    """Refuse a fake terminal or environment, in which `review` and `undo` act as the user."""
    names = [_get_subcommand(_get_wikitool_arguments(command) or [])[:1] for command in commands]
    for name in ("review", "undo"):
        if [name] in names and re.search(_IMPERSONATION_PATTERN, script):
            action = f"run `wikitool {name}` with a pseudo-terminal or a modified environment"
            raise _build_forbidden_refusal(action)


def _build_forbidden_refusal(action: str) -> GateRefusal:
    next_step = "If it must be done, ask your user to do it."
    return GateRefusal("mass-update", f"an agent may not {action}", next_step)


def _is_push(command: ShellCommand) -> bool:
    program, words = command.program, command.arguments
    if program in ("git-push", "git-send-pack", "git-http-push"):
        return True
    if program == "gh":
        return "--push" in words or words[:2] == ["repo", "sync"]
    may_be_git = program in ("git", "hub") or UNKNOWN in program
    return may_be_git and _is_git_push(parse_git_call(command))


def _is_git_push(call: GitCall) -> bool:
    words = call.arguments
    if any(
        re.match(r"(?is)alias\.[^=]*=.*\b(push|send-pack)\b", value) for value in call.option_values
    ):
        return True
    if words[:1] in (["--help"], ["-h"]):
        return False
    if call.name == "config":
        sets_alias = any(word.startswith("alias.") for word in words)
        return sets_alias and bool(re.search(r"\bpush\b", words[-1]))
    if call.name in ("subtree", "lfs"):
        return "push" in words
    return call.name in ("push", "send-pack", "http-push")


def _is_wiki_directory(directory: str, wiki_paths: WikiPaths) -> bool:
    """Whether `directory` is in a wiki. If it cannot be inspected, assume `wiki_paths`."""
    exists = UNKNOWN not in directory and os.path.isdir(directory)
    target = find_wiki_paths(directory) if exists else None
    if target is None:
        return wiki_paths.is_wiki
    return target.is_wiki or (
        target.worktree_root == wiki_paths.worktree_root and wiki_paths.is_wiki
    )


def _get_forbidden_action(command: ShellCommand) -> str | None:
    if command.program == "git":
        return _get_forbidden_git_action(parse_git_call(command))
    if _is_hook_invocation(command):
        return "send events to the hook entry point"
    words = _get_subcommand(_get_wikitool_arguments(command) or [])
    if words[:2] == ["hooks", "remove"] and "--help" not in words:
        return "remove the hooks"
    if words[:1] == ["init"] and _get_option_value(words, "--approval") is not None:
        return "choose who approves"
    return None


def _get_forbidden_git_action(call: GitCall) -> str | None:
    words = call.arguments
    if call.name == "update-ref" and any(word.startswith("refs/wikitool/") for word in words):
        return "update refs under refs/wikitool/"
    if call.name != "config" or any(word.startswith(("get", "--get")) for word in words):
        return None
    unsets = any("unset" in word for word in words)
    changed_keys = words if unsets else words[:-1]  # a key without a value is only read
    for pattern, action in _GUARDED_GIT_SETTINGS.items():
        if any(re.fullmatch(pattern, word.lower()) for word in changed_keys):
            return action
    return None


def _is_hook_invocation(command: ShellCommand) -> bool:
    if command.program.startswith("python"):
        return any(re.search(r"wikitool[./]hook", word) for word in command.words)
    return command.program == "wikitool.hook"


def _is_output_filter(command: ShellCommand) -> bool:
    return command.program in _OUTPUT_FILTERS or command.redirect_target in _SAFE_REDIRECT_TARGETS


def _requires_approval(arguments: list[str]) -> bool:
    if _get_subcommand(arguments)[:1] == ["calibrate"] and "--write" in arguments:
        return True
    return any(
        _get_option_value(arguments, name) is not None
        for name in ("--confirm", "--override-budget")
    )


def _is_budget_exempt(arguments: list[str]) -> bool:
    words = _get_subcommand(arguments)
    if not words or words[0] in FREE_COMMANDS:
        return True
    return arguments[-1] in ("--help", "-h") or _requires_approval(arguments)


def _build_approval_request(run: Run, arguments: list[str]) -> _ApprovalRequest:
    token = _get_option_value(arguments, "--confirm")
    reason = _get_option_value(arguments, "--override-budget")
    command = escape_unprintable(shlex.join(["wikitool", *arguments]))
    request = _ApprovalRequest(gate="budget", mode=run.pinned_settings["approval"], command=command)
    if token is not None:
        request.gate = "mass-update"
        if review := STORED_REVIEW.get(run.store, token.strip().lower()):
            request.mode = review.approval
            request.prompt_text = review.text if reason is None else ""
    elif reason is not None:
        request.command = format_override_command(run)
        targets_this_run = _get_option_value(arguments, "--run") in (None, run.name)
        if job_name := _get_option_value(arguments, "--job"):
            request.command = format_resume_command(format_label(job_name))
        elif targets_this_run and "--write" not in arguments:
            request.prompt_text = format_override_summary(run, format_override_reason(reason))
    return request
