"""One simple command of a shell script: its options, and the commands that it wraps or nests."""

import os
import re
from itertools import takewhile

from wikitool.core.startup import Record

UNKNOWN = "\0"  # placeholder for a value that is known only at run time

_GIT_OPTIONS_WITH_VALUE = (
    *("-C", "-c", "--git-dir", "--work-tree"),
    *("--namespace", "--config-env", "--exec-path"),
)

_SHELL_PROGRAMS = ("sh", "bash", "zsh", "dash", "ksh", "ash", "fish", "su", "script")
_PLAIN_WRAPPERS = (
    *("command", "builtin", "nohup", "time", "setsid", "stdbuf", "unbuffer", "busybox"),
    *("chronic", "caffeinate", "parallel", "torsocks", "proxychains", "unshare"),
)
# Programs that execute their remaining arguments, mapped to their options that take a value.
_WRAPPER_OPTIONS = dict.fromkeys(_PLAIN_WRAPPERS, ()) | {
    "env": ("-u", "--unset", "-C", "--chdir"),
    "sudo": ("-u", "-g", "-C", "-D", "-h", "-p", "--user", "--group", "--chdir"),
    "doas": ("-u",),
    "xargs": (
        *("-I", "-n", "-P", "-L", "-d", "-a", "-s", "-E"),
        *("--max-args", "--max-procs", "--delimiter"),
    ),
    "timeout": ("-s", "-k", "--signal", "--kill-after"),
    "nice": ("-n", "--adjustment"),
    "ionice": ("-c", "-n"),
    "exec": ("-a",),
    "flock": ("-w",),
    "uvx": ("--from", "--with", "--python"),
}
_WRAPPERS_WITH_OPERAND = ("timeout", "flock")
_PYTHON_RUNNERS = ("uv", "pipx", "poetry", "pdm", "hatch", "pipenv")
_RUNNER_OPTIONS = ("--with", "--project", "--python")


class GitCall(Record):
    directory: str  # the working directory after -C
    option_values: list[str]  # of the options before the subcommand
    name: str
    arguments: list[str]


class ShellCommand:
    """A simple command, with its working directory and any statically known `stdin`."""

    def __init__(
        self, words: list[str], directory: str, stdin: str = "", redirect_target: str = ""
    ) -> None:
        self.words = words
        self.program = os.path.basename(words[0]) if words else ""
        self.arguments = words[1:]
        self.directory = directory
        self.stdin = stdin
        self.redirect_target = redirect_target  # a redirection is a command with no words

    def resolve_path(self, word: str) -> str:
        """Return the path that `word` names. An `UNKNOWN` part becomes a name that no file has."""
        return os.path.join(self.directory, os.path.expanduser(word.replace(UNKNOWN, "$")))


def parse_git_call(command: ShellCommand) -> GitCall:
    directory, option_values = command.directory, []
    words = iter(command.arguments)
    name = next(words, "")
    while name.startswith("-"):
        if name in _GIT_OPTIONS_WITH_VALUE:
            option_values.append(next(words, ""))
        if name == "-C":
            directory = os.path.join(directory, option_values[-1])
        elif name.startswith(("--git-dir", "--work-tree")):
            directory = UNKNOWN
        name = next(words, "")
    return GitCall(
        directory=directory, option_values=option_values, name=name, arguments=list(words)
    )


def get_nested_script(command: ShellCommand) -> str | None:
    """Return the script that `command` executes, as with `sh -c` or `eval`, or None."""
    program, words = command.program, command.arguments
    if program in ("eval", "watch") or (program == "env" and "-S" in words):
        return " ".join(_skip_options(words, ("-n",)))
    if program in _SHELL_PROGRAMS or (program == "flock" and "-c" in words):
        return _get_shell_script(command)
    if program == "git":
        return _get_git_script(words)
    return None


def get_wrapped_command(command: ShellCommand) -> list[str] | None:
    """Return the words of the command that a wrapper such as `env` starts, or None."""
    program, words = command.program, command.arguments
    runs_module = program.startswith("python") and "-m" in words[:3]
    if runs_module or (program in _PYTHON_RUNNERS and words[:1] == ["run"]):
        return _skip_options(words[1:], _RUNNER_OPTIONS)
    is_lookup = program == "command" and words[:1] in (["-v"], ["-V"])
    if program not in _WRAPPER_OPTIONS or is_lookup:
        return None
    wrapped_words = _skip_options(words, _WRAPPER_OPTIONS[program])
    if program in _WRAPPERS_WITH_OPERAND:
        return wrapped_words[1:]
    if program == "xargs":
        return wrapped_words + command.stdin.split()
    return wrapped_words


def list_find_actions(words: list[str]) -> list[list[str]]:
    """Return the commands that `find` runs for -delete and -exec, with likely operands."""
    actions = []
    for index, word in enumerate(words):
        if word == "-delete":
            action = ["unlink"]
        elif word in ("-exec", "-execdir", "-ok"):
            template = takewhile(lambda part: part not in (";", "+"), words[index + 1 :])
            action = [part for part in template if part != "{}"]
        else:
            continue
        actions.append(action + _guess_find_results(words[:index]))
    return actions


def get_piped_text(command: ShellCommand) -> str:
    """Return the stdout of `command`, as far as its arguments determine it."""
    if command.program == "find":
        return " ".join(_guess_find_results(command.arguments))
    if command.program in ("echo", "printf", "ls"):
        return " ".join(command.arguments)
    return ""


def _skip_options(words: list[str], options_with_value: tuple[str, ...] = ()) -> list[str]:
    """Return `words` without the leading options, option values and variable assignments."""
    index = 0
    while index < len(words) and _is_option_or_assignment(words[index]):
        index += 2 if words[index] in options_with_value else 1
    return words[index:]


def _is_option_or_assignment(word: str) -> bool:
    return " " not in word and bool(re.match(r"-|\w+=", word))


def _get_shell_script(command: ShellCommand) -> str:
    for index, word in enumerate(command.arguments, 1):
        if re.fullmatch(r"-[abd-z]*c[a-z]*|--command", word):
            return next(iter(_skip_options(command.arguments[index:])), "")
    return command.stdin.replace("\\n", "\n")


def _get_git_script(words: list[str]) -> str | None:
    markers = ("-x", "--exec") if "rebase" in words else ("foreach",)
    scripts = [
        " ".join(_skip_options(words[index:]))
        for index, word in enumerate(words, 1)
        if word in markers
    ]
    return "\n".join(scripts) or None


def _guess_find_results(words: list[str]) -> list[str]:
    """Return glob patterns for the matches of `find` directly under its start paths."""
    start_paths = list(takewhile(lambda word: word[:1] not in "-!(", words)) or ["."]
    names = []
    for index, word in enumerate(words[:-1]):
        is_negated = words[index - 1] in ("-not", "!")
        is_pruned = words[index + 2 : index + 3] == ["-prune"]
        if word in ("-name", "-iname") and not (is_negated or is_pruned):
            names.append(words[index + 1])
    if not names:
        return [start_path for start_path in start_paths if start_path != "."]
    dotfile_names = [f".{name}" for name in names if name.startswith("*")]
    return [f"{start_path}/{name}" for start_path in start_paths for name in names + dotfile_names]
