"""The files that the gates depend on. An agent's tools may read them but not modify them."""

import os

from wikitool.agents.tool_calls import (
    get_patch_argument,
    get_path_argument,
    get_text_argument,
    list_patched_files,
)
from wikitool.core.errors import GateRefusal
from wikitool.core.paths import (
    ALLOWLIST_FILE,
    PROTECTED_PATHS,
    SETTINGS_FILE,
    STATE_DIRECTORY,
    PathRole,
    find_wiki_paths,
    get_path_role,
)
from wikitool.core.text import JsonObject, escape_unprintable
from wikitool.runs.model import Call

_PROTECTED_DOTFILES = {name.partition("/")[0] for name in PROTECTED_PATHS if name.startswith(".")}
_GUARDED_KEYWORDS = (
    "push",
    "send-pack",
    "wikitool",
    "hookspath",
    "receivepack",
    *_PROTECTED_DOTFILES,
)
_DESTRUCTIVE_WORDS = {
    *("rm", "rmdir", "mv", "cp", "tee", "truncate", "chmod", "shred", "dd"),
    *("clean", "stash", "-i", "-delete", "gh"),
}
_READ_ONLY_TOOL_PREFIXES = ("read", "view", "grep", "glob", "search", "list", "ls", "find")
_STRIP_SYNTAX_TABLE = str.maketrans(";&|()`", "      ", "'\"\\")


def is_protected_path(path: str, real_path: str | None = None) -> bool:
    """Whether `path`, or `real_path` (its target after resolving symlinks), is protected."""
    real_path = real_path or os.path.realpath(path)
    candidates = (os.path.normpath(path), real_path)
    if all(get_path_role(candidate) is not PathRole.PROTECTED for candidate in candidates):
        return False
    # A copy of the settings outside any repository has no effect.
    is_copy = all(
        candidate.lower().endswith((SETTINGS_FILE, ALLOWLIST_FILE)) for candidate in candidates
    )
    return not is_copy or find_wiki_paths(os.path.dirname(real_path)) is not None


def list_protected_parents(root: str) -> set[str]:
    """Return all ancestor directories of the protected files that exist under `root`."""
    directories = set()
    for name in PROTECTED_PATHS:
        path = f"{root}/{name}"
        if os.path.lexists(path):
            while path != "/":
                path = os.path.dirname(path)
                directories.add(path)
    return directories


def build_protected_file_refusal(path: str) -> GateRefusal:
    return GateRefusal(
        _get_gate_name(path),
        f"this would change {escape_unprintable(path)}, which the gates depend on; "
        "agents may only read it",
        "If it must change, ask your user to do it in an editor.",
    )


def needs_shell_check(script: str, directory: str) -> bool:
    """A keyword filter that lets most commands skip the parser, which doubles a hook's time."""
    normalized = script.replace("\\\n", "").translate(_STRIP_SYNTAX_TABLE).lower()
    has_escapes = "$'" in script
    in_dot_directory = "/." in directory
    if has_escapes or in_dot_directory or any(word in normalized for word in _GUARDED_KEYWORDS):
        return True
    words = {word.rpartition("/")[2] for word in normalized.split()}
    redirects_to_glob = ">" in normalized and "*" in normalized
    has_git_variable = "git" in words and "$" in normalized
    return redirects_to_glob or has_git_variable or not _DESTRUCTIVE_WORDS.isdisjoint(words)


def check_written_files(call: Call, arguments: JsonObject, directory: str) -> None:
    """Raise `GateRefusal` if a tool other than the shell would write a protected file."""
    for path in _list_written_paths(call, arguments):
        expanded = os.path.expanduser(path.replace("\0", ""))
        if is_protected_path(os.path.join(directory, expanded)):
            raise build_protected_file_refusal(path)


def _get_gate_name(path: str) -> str:
    if ALLOWLIST_FILE in path:
        return "publish-remote"
    if STATE_DIRECTORY in path:
        return "budget"
    return "mass-update"


def _list_written_paths(call: Call, arguments: JsonObject) -> list[str]:
    if patch := get_patch_argument(arguments):
        return list_patched_files(patch)
    tool = call.tool.lower().rpartition("__")[2]
    if call.is_read_only or tool.startswith(_READ_ONLY_TOOL_PREFIXES):
        return []
    move_paths = [get_text_argument(arguments, key) for key in ("source", "destination")]
    return list(filter(None, [get_path_argument(arguments), *move_paths]))
