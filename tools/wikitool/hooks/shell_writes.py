"""Detection of the protected files that a shell command would modify."""

import os
import re
from collections.abc import Iterator
from functools import cache, cached_property
from glob import iglob

from wikitool.agents.tool_calls import list_patched_files
from wikitool.core.paths import PROTECTED_PATHS, STATE_DIRECTORY, WikiPaths
from wikitool.git.repository import Repository
from wikitool.hooks.protected_files import is_protected_path, list_protected_parents
from wikitool.hooks.shell_command import UNKNOWN, GitCall, ShellCommand, parse_git_call

_READ_ONLY_PROGRAMS = {
    *("cat", "head", "tail", "less", "more", "bat", "nl", "tac", "wc", "cut", "column"),
    *("od", "xxd", "hexdump", "strings", "grep", "egrep", "fgrep", "rg", "ag", "jq", "json.tool"),
    *("diff", "cmp", "comm", "ls", "tree", "stat", "file", "du", "find", "fd", "zipinfo"),
    *("test", "[", "echo", "printf", "readlink", "realpath", "basename", "dirname"),
    *("md5sum", "sha256sum", "shasum", "sha1sum", "man", "which", "type", "true", "sleep"),
    "wikitool",
    *("eval", "watch", "env"),  # the command that they run is checked separately
}
# These programs are read-only unless an argument matches the pattern.
_WRITING_OPTIONS = {"sed": r"-\w*i|--in-place", "awk": "inplace", "sort": "-o", "yq": r"-\w*i"}
_COPY_PROGRAMS = ("cp", "install", "rsync", "scp", "mv")
_WRITING_GIT_COMMANDS = ("checkout", "restore", "rm", "mv", "stash", "update-index")
_EXCLUDE_OPTION_PATTERN = r"--(?:extend-)?(?:exclude|ignore)(?:-(?:dir|from|path|pattern|glob))?"
_SQL_QUERY_PATTERN = r"(?is)\s*(select|\.tables|\.schema)[^;]*+;?\s*"

_INTERPRETERS = ("python", "node", "perl", "ruby", "php", "deno", "bun", "awk")

_DELETE_CODE_PATTERN = r"unlink|(?<!\.)remove\(|(?:os|Deno|fs)\.remove|rm(?:tree|Sync)|\brm "
_WRITE_CODE_PATTERN = (
    r"""['"](?:[wa][bt]?\+?b?|r[bt]?\+b?|>>?)['"]|write|appendFile|O_WRONLY|O_RDWR"""
    r"|rename|os\.replace|\.replace\([^,()]{1,300}\)|truncate|copy|chmod|remove\("
)
# What precedes a path in code. In prose, a space precedes it.
_PATH_PREFIX_PATTERN = r"""['"/>]|> |\brm (?:-\w+ )?"""
_PATH_SEPARATOR_PATTERN = r"""\W{1,8}(?:joinpath\W+)?"""
_PATH_JOIN_PATTERN = r"path\.join\([^()]{0,300}\)"
# Code that names the state directory only to exclude it from a directory walk.
_STATE_DIRECTORY_FILTER_PATTERN = (
    r"""(?:[\[{]|['"],|[=!]=|\b(?:if|not|or|and|in)\b ?\(?|(?:starts[wW]ith|includes|remove)\(+)"""
    rf"""\s*['"](?:\.?/)?{re.escape(STATE_DIRECTORY)}/?(?=['"])"""
)

_DESTRUCTIVE_PROGRAMS = ("rm", "rmdir", "mv", "chmod", "chown", "shred", "trash")
_LONG_FLAGS = {"--all": "a", "--include-untracked": "u", "--dry-run": "n"}
_MAX_PATH_LENGTH = 1000


class ProtectedFileMatcher:
    """Checks the commands of one script, caching file system and git lookups between them."""

    def __init__(self, wiki_paths: WikiPaths) -> None:
        self._wiki_paths = wiki_paths
        self._resolve_directory = cache(os.path.realpath)
        self._list_untracked_cached = cache(self._list_untracked)

    def find_changed_file(self, command: ShellCommand) -> str | None:
        """Return the path of a protected file that `command` would modify, or None."""
        is_code = command.program.startswith(_INTERPRETERS)
        if is_code and (target := _find_inline_code_target(command)):
            return target
        if command.program == "git" and (
            target := self._find_cleaned_file(parse_git_call(command))
        ):
            return target
        is_destructive = command.program in _DESTRUCTIVE_PROGRAMS
        for word in dict.fromkeys(_list_write_targets(command)):
            for path in _expand_word(command, word):
                real_path = self._resolve_path(path)
                if is_protected_path(path, real_path) or (
                    is_destructive and real_path in self._protected_parents
                ):
                    return os.path.relpath(path, self._wiki_paths.root)
        return None

    @cached_property
    def _protected_parents(self) -> set[str]:
        return list_protected_parents(self._wiki_paths.root)

    def _resolve_path(self, path: str) -> str:
        directory, name = os.path.split(path)
        if name in ("", ".", "..") or os.path.islink(path):
            return os.path.realpath(path)
        return os.path.join(self._resolve_directory(directory), name)

    def _find_cleaned_file(self, call: GitCall) -> str | None:
        """Return an untracked protected file that `git clean` or `git stash -u` would delete."""
        flags = _parse_flags(call.arguments)
        if call.name == "clean" and "n" not in flags:
            include_ignored = "x" in flags or "X" in flags
        elif call.name == "stash" and flags & {"a", "u"} and not _preserves_worktree(call):
            include_ignored = "a" in flags
        else:
            return None
        prefixes = tuple(f"{directory}/" for directory in self._list_cleaned_directories(call))
        for path in self._list_untracked_cached(include_ignored):
            if f"{self._wiki_paths.worktree_root}/{path}/".startswith(prefixes):
                return path
        return None

    def _list_cleaned_directories(self, call: GitCall) -> list[str]:
        words = call.arguments
        if "--" in words:
            pathspecs = words[words.index("--") + 1 :]
        elif call.name == "clean":
            pathspecs = [word for word in words if not word.startswith("-")]
        else:
            pathspecs = []
        if call.name == "stash" and not pathspecs:
            return [self._wiki_paths.worktree_root]
        paths = (os.path.join(call.directory, word) for word in pathspecs or ["."])
        return [os.path.realpath(path.replace(UNKNOWN, "$")) for path in paths]

    def _list_untracked(self, include_ignored: bool) -> list[str]:
        paths = [self._wiki_paths.prefix + name for name in PROTECTED_PATHS]
        repo = Repository(self._wiki_paths)
        return repo.list_untracked_files(paths, include_ignored=include_ignored, ignore_case=True)


def _list_write_targets(command: ShellCommand) -> list[str]:
    if command.redirect_target:
        return [command.redirect_target]
    if _is_read_only(command):
        return []
    program, words = command.program, command.arguments
    if program == "apply_patch":
        return list_patched_files("\n".join([*words, command.stdin]))
    operands = _list_operands(words)
    if program == "sed" and "-e" not in words:
        return operands[1:]  # the first is its script
    if _is_archive_creation(command):
        return [word for word in operands if "." in word][:1]  # the archive
    if program in _COPY_PROGRAMS and operands:
        return _list_copy_targets(command, operands)
    return operands


def _preserves_worktree(call: GitCall) -> bool:
    """Return whether `call` only shows a stash, or restores only the index."""
    if call.name == "restore":
        options = call.arguments[: [*call.arguments, "--"].index("--")]
        return _has_option(options, r"(?:--staged|-S)$") and not _has_option(
            options, r"--[wn]|-\w*W"
        )
    return call.name == "stash" and call.arguments[:1] in (["show"], ["list"])


def _is_read_only(command: ShellCommand) -> bool:
    program, words = command.program, command.arguments
    if program in _WRITING_OPTIONS:
        return not _has_option(words, _WRITING_OPTIONS[program])
    if program == "git":
        call = parse_git_call(command)
        return call.name not in _WRITING_GIT_COMMANDS or _preserves_worktree(call)
    if program == "unzip":
        return _has_option(words, r"-[lptvZ]\w*$")
    if program == "sqlite3" and words:
        return "-readonly" in words or bool(re.fullmatch(_SQL_QUERY_PATTERN, words[-1]))
    return program in _READ_ONLY_PROGRAMS


def _is_archive_creation(command: ShellCommand) -> bool:
    words = command.arguments
    if command.program == "tar" and words:
        create_or_list_option = re.fullmatch(r"-?[vzjJf]*[ct][vzjJf]*", words[0])
        return bool(create_or_list_option) and "--remove-files" not in words
    return command.program == "zip" and not _has_option(words, r"-\w*m|--move")


def _list_copy_targets(command: ShellCommand, operands: list[str]) -> list[str]:
    if "-t" in command.arguments:
        target, *sources = operands
    else:
        *sources, target = operands
    targets = [target]
    if os.path.isdir(command.resolve_path(target)):
        targets = [os.path.join(target, os.path.basename(source)) for source in sources]
    if command.program == "mv":
        targets += sources
    return targets


def _list_operands(words: list[str]) -> list[str]:
    """Return the operands and the values after `=`, except those of exclude options."""
    operands = []
    word_iterator = iter(words)
    for word in word_iterator:
        name, has_value, _ = word.partition("=")
        if name.startswith("--") and re.fullmatch(_EXCLUDE_OPTION_PATTERN, name):
            if not has_value:
                next(word_iterator, None)
        elif has_value or not word.startswith("-"):
            operands.append(word.rpartition("=")[2])
    return operands


def _has_option(words: list[str], pattern: str) -> bool:
    return any(re.match(pattern, word) for word in words)


def _find_inline_code_target(command: ShellCommand) -> str | None:
    """Return the protected path that an interpreter's inline code writes or deletes, if any."""
    code = " ".join([*command.arguments, command.stdin]).replace("stdout.write", "")
    if not re.search(_DELETE_CODE_PATTERN, code):
        redirects = command.program in ("awk", "perl") and ">" in code
        if not (redirects or re.search(_WRITE_CODE_PATTERN, code)):
            return None
        code = re.sub(f"({_PATH_JOIN_PATTERN})|{_STATE_DIRECTORY_FILTER_PATTERN}", r"\1", code)
    lowercase_code = code.lower()
    return next((name for name in PROTECTED_PATHS if _contains_path(lowercase_code, name)), None)


def _contains_path(code: str, name: str) -> bool:
    """Whether `code` contains the path `name`, as one string or as components to join."""
    parts = name.split("/")
    if not all(part in code for part in parts):
        return False
    path = _PATH_SEPARATOR_PATTERN.join(map(re.escape, parts))
    return bool(re.search(rf"(?:{_PATH_PREFIX_PATTERN}){path}(?![\w-])", code))


def _parse_flags(words: list[str]) -> set[str]:
    letters: set[str] = set()
    for word in words:
        if word.startswith("--"):
            letters.update(_LONG_FLAGS.get(word, ""))
        elif word.startswith("-"):
            letters.update(word[1:])
    return letters


def _expand_word(command: ShellCommand, word: str) -> Iterator[str]:
    """Yield the paths that `word` names after brace and glob expansion."""
    if "\n" in word or len(word) > _MAX_PATH_LENGTH:
        return
    alternatives = [word]
    if braces := re.fullmatch(r"([^{]*)\{([^{}]*)\}(.*)", word):
        prefix, body, suffix = braces.groups()
        alternatives = [prefix + alternative + suffix for alternative in body.split(",")]
    for alternative in filter(None, alternatives):
        yield command.resolve_path(alternative)
        if re.search(r"[*?[]", alternative):
            pattern = os.path.expanduser(alternative.replace(UNKNOWN, "$"))
            yield from map(command.resolve_path, iglob(pattern, root_dir=command.directory))
