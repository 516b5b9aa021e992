"""Conversion of any agent's tool call to a `Call`, and of its result to an `Outcome`.

Tools are classified mainly by their arguments, not their names. An unrecognized tool has unknown
effects, so it counts toward a stall only if it fails or is repeated.
"""

import json
import os
import re
from itertools import filterfalse, pairwise

from wikitool.core.text import JsonObject, format_label, hash_values
from wikitool.runs.fingerprint import (
    build_call,
    build_failure_outcome,
    build_read_outcome,
    build_tool_outcome,
    encode_text,
    hash_file_lines,
    split_nonblank_lines,
    truncate_middle,
)
from wikitool.runs.model import Call, Outcome

_UNCHANGED_HASH = 0

_MIN_WAIT_SECONDS = 2
_MAX_SCRIPT_LENGTH = 4000
_SECONDS_PER_UNIT = {"": 1, "s": 1, "m": 60, "h": 3600}

_VIEW_PROGRAMS = {"cat", "head", "tail", "nl", "less", "sed", "awk", "wc", "diff"}
_FIND_PROGRAMS = {"grep", "egrep", "rg", "ag", "find", "fd", "ls", "pwd", "cd"}
_FILTER_PROGRAMS = {"sort", "uniq", "cut", "tr", "sleep"}
_NOOP_PROGRAMS = {"echo", "printf", "true", ":"}
_READ_ONLY_PROGRAMS = _VIEW_PROGRAMS | _FIND_PROGRAMS | _FILTER_PROGRAMS | _NOOP_PROGRAMS
_READ_ONLY_GIT_COMMANDS = {"log", "show", "diff", "status", "grep", "blame", "ls-files"}
_SIDE_EFFECT_OPTIONS = {"-exec", "-execdir", "-delete", "--exec", "-x", "inplace"}

_HEREDOC_PATTERN = r"<<-?\s*['\"]?(\w+)['\"]?(.*)\n(?:.*+\n)*?(?:[ \t]*\1\b|.*+\Z)"
_DISCARD_REDIRECT_PATTERN = r"[\d&]?>\s*(?:&\d|/dev/null)"
_TOKEN_PATTERN = r"""(?s)(?:[^\s;&|'"\\]+|\\.|'[^']*'|"(?:[^"\\]++|\\.)*+")++|[;&|\n]"""
_SLEEP_PATTERN = r"\bsleep[ (]+(?:(\d{1,9}(?:\.\d+)?)([smh]?)|\"?\$)"
_BLOCKING_SUBCOMMANDS = ("wait", "watch")

_CHECK_KEYWORDS = (
    *("test", "spec", "check", "lint", "tox", "mypy"),
    *("make", "build", "tsc", "mvn", "gradle"),
)
_CHECK_PATTERN = (
    r"(?m)(?:^|[;&|(]|\b(?:-m|run|exec|npx|timeout \S+|python3?|bash|sh)\s|=\S{0,200}\s)"
    r"\s*(?:\S{0,200}/)?"
    r"(pytest|py\.test|unittest|tox|nox|mypy|tsc|eslint|jest|vitest|rspec|phpunit|ctest|make|ninja"
    r"|mvnw?|gradlew?|ruff check"
    r"|(?:cargo|go|npm|pnpm|yarn|dotnet|bazel|swift|mix|manage\.py)(?: run)? "
    r"(?:test|build|check|lint)"
    r"|(?:run_?tests?|test_?\w*|\w+_test)\.(?:py|sh))(?![\w.])([^;&|<>\n]*)"
)

_ERROR_SCAN_LENGTH = 600  # characters scanned at each end of the output
_LEADING_ERROR_PATTERN = (
    r"""(?i)(?:[A-Z]+:\n)?\W*+(?:\w*error|fatal)["']?:(?! ?(?:null|none|false|""|0))"""
)
_TRAILING_ERROR_PATTERN = r"[\w.]*(?:Error|Exception):|(?i:error|fatal):"
_ERROR_PHRASES = (
    "no such file or directory",
    "command not found",
    "syntax error",
    "permission denied",
    "error: ",
)
_FAILED_CHECK_PATTERN = (
    r"(?m)\b[1-9]\d* (?:failed|failing|failures?|errors?)\b|\bFAIL(?:ED|URE)?\b|\bError \d+$"
)
_GREP_PROGRAMS = ("grep", "egrep", "rg", "ag")  # exit code 1 means no match, not failure
_EMPTY_COMMIT_MESSAGES = ("nothing to commit", "no changes added", "nothing added")

_LIMIT_ARGUMENTS = {"timeout", "max_output_tokens", "yield_time_ms"}
_COMMENT_ARGUMENTS = {"description", "instruction", "justification"}
_BOOKKEEPING_NAME_PARTS = (
    "todo",
    "update_plan",
    "planmode",
    "plan_mode",
    "think",
    "taskcreate",
    "taskupdate",
    "report_intent",
)
_QUESTION_TOOL_PREFIXES = ("askuser", "ask_user", "request_user_input", "send_message_to_user")
_SCHEDULER_NAME_PARTS = ("cron", "schedule", "automation")
_FILE_READ_TOOL_PREFIXES = ("read", "view")
_SEARCH_TOOLS = {"grep", "glob", "ls", "rg", "grep_search", "list_directory", "list_dir"}
_POLL_KEYWORDS = ("wait", "sleep", "poll", "noop")
_POLL_TOOL_SUFFIXES = ("output", "read_bash", "read_agent", "write_stdin")
_WAIT_CODE_FRAGMENTS = ("write_stdin(", "setTimeout(", ".wait")
_INPUT_ARGUMENTS = ("chars", "keystrokes", "command")
_MIN_KEYSTROKE_WAIT_SECONDS = 10  # terminal agents add a shorter wait to every command


def get_text_argument(arguments: JsonObject, *names: str) -> str | None:
    """Return the value of the first of `names` that is a string argument."""
    for name in names:
        value = arguments.get(name)
        if isinstance(value, str):
            return value
    return None


def get_path_argument(arguments: JsonObject) -> str | None:
    return get_text_argument(
        arguments, "file_path", "path", "filePath", "notebook_path", "absolute_path"
    )


def get_patch_argument(arguments: JsonObject) -> str | None:
    patch = get_text_argument(arguments, "input", "patch", "patchText", "command")
    if patch and patch.lstrip().startswith("*** Begin Patch"):
        return patch
    return None


def list_patched_files(patch: str) -> list[str]:
    return re.findall(r"(?m)^\s*\*\*\* (?:\w+ File|Move to): *(.+?)\s*$", patch)


def get_shell_command(arguments: JsonObject) -> str | None:
    """Return the script of a shell call, or None for any other tool."""
    if get_path_argument(arguments) or get_patch_argument(arguments):
        return None
    words = arguments.get("command")
    if not isinstance(words, list) or not words:
        return get_text_argument(arguments, "command", "cmd")
    if words[-2:-1] in (["-c"], ["-lc"]):
        return str(words[-1])
    return " ".join(map(str, words))


def is_question_tool(tool: str) -> bool:
    return tool == "question" or tool.lower().startswith(_QUESTION_TOOL_PREFIXES)


def get_scheduled_prompt(tool: str, arguments: JsonObject) -> str | None:
    """Return the prompt that a call of a scheduling tool will submit later, or None."""
    is_scheduler = any(part in tool.lower() for part in _SCHEDULER_NAME_PARTS)
    return get_text_argument(arguments, "prompt") if is_scheduler else None


def build_tool_call(
    tool: str, arguments: JsonObject, timestamp: float, step: object = None
) -> Call:
    """Classify a call of `tool` for the stall engine."""
    shell_command = get_shell_command(arguments)
    significant_arguments = _get_significant_arguments(arguments, shell_command)
    serialized = json.dumps(significant_arguments, sort_keys=True, ensure_ascii=False, default=str)
    call = build_call(tool, encode_text(serialized), timestamp)
    call.step = step
    call.is_native_tool = True
    name = tool.lower()
    if shell_command:
        call.label = format_label(shell_command)
        _classify_shell_call(call, shell_command)
    else:
        call.label = format_label(f"{tool} {_format_subject(significant_arguments)}")
        call.is_bookkeeping = is_question_tool(tool) or any(
            word in name for word in _BOOKKEEPING_NAME_PARTS
        )
        call.is_read_only = _is_file_read(name, arguments) or name in _SEARCH_TOOLS
        if call.is_read_only and (path := get_path_argument(arguments)):
            call.paths = [path]
        call.wait_seconds = _get_tool_wait_seconds(name, arguments)
    call.has_unknown_effects = not call.is_read_only
    return call


def analyze_tool_result(
    call: Call,
    arguments: JsonObject,
    output: str | None,
    *,
    failed: bool,
    at: float,
    previous_content: str | None = None,
) -> Outcome:
    """Return the outcome of `call`, which ended at Unix time `at`.

    `output` is None if no result was recorded. `previous_content` is the content of a written
    file before the call, if known.
    """
    if output is None and not failed:
        return Outcome(timestamp=at, is_missing=True)
    output = output or ""
    write_outcome = _build_write_outcome(
        arguments, previous_content, failed or _starts_with_error(output), at
    )
    if write_outcome:
        return write_outcome
    failed = _has_failed(call, get_shell_command(arguments), output, reported_failure=failed)
    path = get_path_argument(arguments)
    if path and not failed and _is_file_read(call.tool.lower(), arguments):
        return build_read_outcome(path, output, at)
    query = " ".join(map(str, arguments.values()))
    return build_tool_outcome(call, query, output, failed=failed, at=at)


def _build_write_outcome(
    arguments: JsonObject, previous_content: str | None, failed: bool, timestamp: float
) -> Outcome | None:
    """Return the outcome of a file write, or None if `arguments` do not describe one."""
    path = get_path_argument(arguments)
    patch = get_patch_argument(arguments)
    if path is not None:
        state_hashes = _hash_file_writes(path, arguments)
    elif patch:
        path = " ".join(list_patched_files(patch))
        state_hashes = _hash_patch_writes(patch)
    else:
        return None
    if not state_hashes:
        return None
    if failed:  # the error message quotes the edit, so hash only the path to detect repeats
        return build_failure_outcome(f"write {path}", timestamp)
    previous_hashes = [_UNCHANGED_HASH]
    if previous_content is not None:
        previous_hashes.append(_hash_file_content(path, previous_content))
    return Outcome(
        timestamp=timestamp,
        output_hash=hash_values("write"),
        written_hashes=set(state_hashes),
        previous_hashes=previous_hashes,
        written_paths=[path],
    )


def _hash_file_writes(path: str, arguments: JsonObject) -> list[int]:
    content = get_text_argument(arguments, "content", "file_text", "new_source")
    if content is not None:
        return [_hash_file_content(path, content)]
    edits = arguments.get("edits")
    if not isinstance(edits, list):
        edits = [arguments]
    state_hashes = []
    for edit in edits:
        if not isinstance(edit, dict):
            continue
        old = get_text_argument(edit, "old_string", "old_str", "oldString") or ""
        new = get_text_argument(edit, "new_string", "new_str", "newString")
        if new is not None:
            state_hashes.append(_hash_edit(path, old, new))
    return state_hashes


def _hash_patch_writes(patch: str) -> list[int]:
    state_hashes = []
    for section in patch.split("\n*** ")[1:]:
        header, _, body = section.partition("\n")
        action, _, path = header.partition(": ")
        if action.startswith(("Update", "Add")):
            state_hashes.append(
                _hash_edit(path, _join_diff_lines("-", body), _join_diff_lines("+", body))
            )
        elif path:
            state_hashes.append(hash_values(header))
    return state_hashes


def _join_diff_lines(prefix: str, hunks: str) -> str:
    return "\n".join(line[1:] for line in hunks.splitlines() if line.startswith(prefix))


def _hash_edit(path: str, old: str, new: str) -> int:
    """Hash an edit so that it equals its inverse, since both return to an earlier state."""
    if old == new:
        return _UNCHANGED_HASH
    return hash_values("edit", path, *sorted((old, new)))


def _hash_file_content(path: str, content: str) -> int:
    data = truncate_middle(encode_text(content))
    return hash_file_lines(path, split_nonblank_lines(data))


def _classify_shell_call(call: Call, shell_command: str) -> None:
    if "<<" in shell_command:  # the body of a here-document is data, not commands
        shell_command = re.sub(_HEREDOC_PATTERN, r"<< \2", shell_command)
    script = shell_command[:_MAX_SCRIPT_LENGTH]
    commands = _split_commands(script)
    if script == shell_command and "$(" not in script and "`" not in script:
        call.is_read_only = all(map(_is_read_only_command, commands))
        if not call.is_read_only:
            call.edit_targets = _list_edit_targets(commands)
        operands = (word.strip("'\"") for _, *words in commands for word in words)
        call.paths = list(
            filter(_is_file_name, operands if call.is_read_only else call.edit_targets)
        )
        call.is_noop = call.is_read_only and _is_noop_script(script, commands)
    call.wait_seconds = _get_shell_wait_seconds(script, commands)
    if call.is_read_only:
        return
    call.commits = any(map(_is_git_commit, commands))
    call.check = _get_check_name(script)


def _get_sleep_seconds(code: str) -> float:
    """Return the total sleep time of `code`, which may be shell or another language."""
    if "sleep" not in code:
        return 0.0
    matches = re.findall(_SLEEP_PATTERN, code[:_MAX_SCRIPT_LENGTH])
    seconds = sum(
        float(number or _MIN_WAIT_SECONDS) * _SECONDS_PER_UNIT[unit] for number, unit in matches
    )
    return seconds if seconds >= _MIN_WAIT_SECONDS else 0.0


def _split_commands(script: str) -> list[list[str]]:
    """Return the words of each simple command, with quotes preserved."""
    if ">" in script:
        script = re.sub(_DISCARD_REDIRECT_PATTERN, "", script)
    commands: list[list[str]] = [[]]
    for token in re.findall(_TOKEN_PATTERN, script[:_MAX_SCRIPT_LENGTH]):
        if token in ";&|\n":
            commands.append([])
        else:
            commands[-1].append(token)
    return [words for words in commands if words]


def _is_read_only_command(words: list[str]) -> bool:
    program, *operands = words
    if _is_in_place_edit(words) or _SIDE_EFFECT_OPTIONS.intersection(operands):
        return False
    if any(map(_is_redirection, operands)):
        return False
    if program == "git":
        return bool(operands) and operands[0] in _READ_ONLY_GIT_COMMANDS
    return program in _READ_ONLY_PROGRAMS


def _is_in_place_edit(words: list[str]) -> bool:
    program, *operands = words
    if program not in ("sed", "perl"):
        return False
    return any(re.match(r"-[Elnprsuz0]*i|--in-place", word) for word in operands)


def _is_redirection(word: str) -> bool:
    return ">" in word and word[0] not in "'\""


def _is_noop_script(script: str, commands: list[list[str]]) -> bool:
    has_expansion = "$" in script or "*" in script
    return not has_expansion and all(words[0] in _NOOP_PROGRAMS for words in commands)


def _is_file_name(word: str) -> bool:
    stem, _, extension = word.rpartition(".")
    return bool(stem) and extension.isalnum()


def _list_edit_targets(commands: list[list[str]]) -> list[str]:
    """Return the candidate paths of in-place edits and redirections.

    Return [] if a command has other effects.
    """
    directory = ""
    targets = []
    for words in commands:
        program, *operands = words
        if program == "cd":
            directory = os.path.join(directory, *(word.strip("'\"") for word in operands))
            continue
        candidates = [
            word.rpartition(">")[2] or next_word
            for word, next_word in pairwise([*operands, ""])
            if _is_redirection(word)
        ]
        if _is_in_place_edit(words):
            candidates += operands
        elif not _is_read_only_command([program, *filterfalse(_is_redirection, operands)]):
            return []
        targets += [os.path.join(directory, word.strip("'\"")) for word in candidates]
    return targets


def _is_git_commit(words: list[str]) -> bool:
    return words[0] == "git" and "commit" in words[1:6] and "--allow-empty" not in words


def _get_shell_wait_seconds(script: str, commands: list[list[str]]) -> float:
    effectful_commands = [words for words in commands if not _is_read_only_command(words)]
    if any(word in _BLOCKING_SUBCOMMANDS for words in effectful_commands for word in words[1:3]):
        return _MIN_WAIT_SECONDS
    return _get_sleep_seconds(script)


def _get_check_name(script: str) -> str:
    """Return the test, build or lint command in `script`, with its targets."""
    if not any(keyword in script for keyword in _CHECK_KEYWORDS):
        return ""
    match = re.search(_CHECK_PATTERN, script)
    if not match:
        return ""
    runner, operands = match.groups()
    targets = [word for word in operands.split() if not (word.startswith("-") or word.isdigit())]
    return format_label(" ".join([runner, *targets]))


def _starts_with_error(output: str) -> bool:
    head = output[:_ERROR_SCAN_LENGTH]
    return _contains_error_keyword(head) and bool(re.match(_LEADING_ERROR_PATTERN, head))


def _has_failed(
    call: Call, shell_command: str | None, output: str, *, reported_failure: bool
) -> bool:
    """Combine the agent CLI's `reported_failure` with the evidence in `output`."""
    if not call.is_read_only:
        return reported_failure or _output_indicates_failure(call, output)
    if shell_command is None:
        return reported_failure
    programs = {words[0] for words in _split_commands(shell_command)}
    if _has_program_error(programs, output):
        return True
    return reported_failure and programs.isdisjoint(_GREP_PROGRAMS)


def _output_indicates_failure(call: Call, output: str) -> bool:
    if call.commits:
        return any(phrase in output for phrase in _EMPTY_COMMIT_MESSAGES)
    tail = output.rstrip()[-_ERROR_SCAN_LENGTH:]
    if call.check and re.search(_FAILED_CHECK_PATTERN, tail):
        return True
    last_line = tail.rpartition("\n")[2]
    if any(phrase in last_line.lower() for phrase in _ERROR_PHRASES):
        return True
    if _contains_error_keyword(last_line) and re.match(_TRAILING_ERROR_PATTERN, last_line):
        return True
    return _starts_with_error(output)


def _has_program_error(programs: set[str], output: str) -> bool:
    """Whether a line has the form `program: operand: message`; other errors are file content."""
    for line in output[:_ERROR_SCAN_LENGTH].splitlines():
        program, _, message = line.partition(": ")
        if program in programs and ": " in message:
            return True
    return False


def _contains_error_keyword(text: str) -> bool:
    """A cheap filter that saves most hook calls from compiling a regular expression."""
    lowercase_text = text.lower()
    return "error" in lowercase_text or "fatal" in lowercase_text or "exception" in lowercase_text


def _get_significant_arguments(arguments: JsonObject, shell_command: str | None) -> JsonObject:
    """Drop limits, and drop descriptions if a command or a path identifies the call."""
    ignored_keys = _LIMIT_ARGUMENTS
    if shell_command or get_path_argument(arguments):
        ignored_keys = _LIMIT_ARGUMENTS | _COMMENT_ARGUMENTS
    return {key: value for key, value in arguments.items() if key not in ignored_keys}


def _is_file_read(name: str, arguments: JsonObject) -> bool:
    return name.startswith(_FILE_READ_TOOL_PREFIXES) or arguments.get("command") == "view"


def _format_subject(arguments: JsonObject) -> str:
    patch = get_patch_argument(arguments)
    if patch:
        return " ".join(list_patched_files(patch))
    query = get_text_argument(arguments, "pattern", "query", "url")
    subject = query or get_path_argument(arguments)
    # Include the keys, so that redaction can recognize a password.
    return subject or " ".join(f"{key}={value!r}" for key, value in arguments.items())


def _get_tool_wait_seconds(name: str, arguments: JsonObject) -> float:
    duration = arguments.get("duration")
    if (
        "keystrokes" in arguments
        and isinstance(duration, int | float)
        and duration >= _MIN_KEYSTROKE_WAIT_SECONDS
    ):
        return duration
    if _is_poll(name, arguments):
        return _MIN_WAIT_SECONDS
    if get_patch_argument(arguments):
        return 0.0
    code = get_text_argument(arguments, "code", "input", "keystrokes", "chars") or ""
    if any(fragment in code for fragment in _WAIT_CODE_FRAGMENTS):
        return _MIN_WAIT_SECONDS
    return _get_sleep_seconds(code)


def _is_poll(name: str, arguments: JsonObject) -> bool:
    """Whether the call only polls a running process."""
    input_text = get_text_argument(arguments, *_INPUT_ARGUMENTS)
    if input_text is not None:
        return not input_text.strip()
    if name.endswith(_POLL_TOOL_SUFFIXES):
        return True
    action = get_text_argument(arguments, "action") or name
    return any(word in action for word in _POLL_KEYWORDS)
