"""Detection of the scripts that CI or the instructions reference, which are steering files."""

import os
import posixpath
import re
from collections import defaultdict
from collections.abc import Iterator

from wikitool.changeset.model import ChangedFile
from wikitool.core.paths import STEERING_ROLES, PathRole, WikiDirectories, get_path_role
from wikitool.git.objects import ObjectReader, list_tree_blobs

_SCRIPT_SUFFIXES = {
    *(".sh", ".bash", ".zsh", ".fish", ".ps1", ".psm1", ".bat", ".cmd", ".mk", ".awk", ".sed"),
    *(".py", ".js", ".mjs", ".cjs", ".ts", ".mts", ".cts", ".rb", ".pl", ".php", ".lua", ".r"),
    *(".go", ".rs", ".swift", ".kts", ".groovy", ".jl", ".exs", ".nu", ".jq", ".sql"),
}
# The files that a task runner reads without being given their names.
_RUNNER_FILES = {
    "make": ("makefile", "gnumakefile"),
    "just": ("justfile",),
    **dict.fromkeys(("npm", "pnpm", "yarn", "bun"), ("package.json",)),
}
_RUNNER_COMMAND_PATTERN = rf"(?m)(?:^|[`\"$;&]|run:|^[ \t]*+-)[ \t]*+({'|'.join(_RUNNER_FILES)})\b"
_PYTHON_MODULE_PATTERN = r"(?m)(?:^[ \t]*+(?:import|from)| -m) +([\w.]+)(?: +import +\(?([\w, ]+))?"
_DIRECTORY_VARIABLE_PATTERN = r"\$\w++/"
_PATH_TOKEN_PATTERN = r"[\w./@+-]+"
_QUOTED_PATH_PATTERN = r"""(?<=["'`])[\w./-]++(?: [\w./-]++)++(?=["'`])"""
_PATTERN_FILES = (".gitignore", ".gitattributes", ".gitmodules")  # they run nothing


def mark_named_scripts(
    objects: ObjectReader,
    base: str | None,
    prefix: str,
    directories: WikiDirectories,
    changes: list[ChangedFile],
) -> None:
    """Set the role of each script in `changes` to STEERING if a steering file names it.

    The steering files are those of `base` and of `changes`. A named script names others in turn.
    """
    script_changes = [
        change for change in changes if _is_script(change.path) or _is_script(change.old_path)
    ]
    if not script_changes:
        return
    versions = defaultdict(set)
    for path, blob in (list_tree_blobs(objects.repo, base, "") if base else {}).items():
        versions[path].add(blob)
    for change in changes:
        if change.exists:
            versions[change.path].add(change.blob)
    named_paths = _find_named_scripts(objects, versions, prefix, directories)
    for change in script_changes:
        if change.old_path in named_paths and change.old_role not in STEERING_ROLES:
            change.old_role = PathRole.STEERING
        if change.path in named_paths and change.role not in STEERING_ROLES:
            change.role = PathRole.STEERING


def _find_named_scripts(
    objects: ObjectReader, versions: dict[str, set[str]], prefix: str, directories: WikiDirectories
) -> set[str]:
    """Return the transitively referenced scripts. `versions` maps each path to its blob ids."""
    roles = {path: get_path_role(path.removeprefix(prefix), directories) for path in versions}
    scripts_by_name = defaultdict(list)
    for path in filter(_is_script, versions):
        name = posixpath.basename(path).lower()
        for key in {name, posixpath.splitext(name)[0]}:
            scripts_by_name[key].append(path)
    pending = [
        path
        for path, role in roles.items()
        if role in STEERING_ROLES and not path.endswith(_PATTERN_FILES)
    ]
    visited = set(pending)
    while pending:
        text = "\n".join(os.fsdecode(objects.read(blob)) for blob in versions[pending.pop()])
        for reference in set(_extract_references(text)):
            for path in scripts_by_name.get(posixpath.basename(reference), ()):
                if path not in visited and _is_reference_to(reference, path, roles[path]):
                    visited.add(path)
                    pending.append(path)
    return set(filter(_is_script, visited))


def _is_script(path: str) -> bool:
    name = posixpath.basename(path).lower()
    suffix = posixpath.splitext(name)[1]
    has_no_suffix = not suffix and not name.startswith(".")
    return suffix in _SCRIPT_SUFFIXES or has_no_suffix or name == "package.json"


def _extract_references(text: str) -> Iterator[str]:
    """Yield the lower-case paths that `text` may refer to. A bare word is prose, not a path."""
    for runner in re.findall(_RUNNER_COMMAND_PATTERN, text):
        yield from _RUNNER_FILES[runner]
    text = re.sub(_DIRECTORY_VARIABLE_PATTERN, "./", text.lower().replace("\\", "/"))
    for token in re.findall(_PATH_TOKEN_PATTERN, text) + re.findall(_QUOTED_PATH_PATTERN, text):
        token = token.rstrip(".")
        if "/" in token or "." in token:
            yield token
    for module, imported_names in re.findall(_PYTHON_MODULE_PATTERN, text):
        module_path = module.strip(".").replace(".", "/")
        yield f"{module_path}.py"
        for name in ("__init__", "__main__", *imported_names.replace(",", " ").split()):
            yield posixpath.join(module_path, f"{name}.py")


def _is_reference_to(reference: str, path: str, role: PathRole) -> bool:
    """Compare trailing path segments, as the working directory of a command is unknown."""
    *reference_directories, _ = (part for part in reference.split("/") if part.strip("."))
    *directories, _ = path.lower().split("/")
    if role is PathRole.SOURCE and not reference_directories:
        return False  # archived code has common file names, such as main.py
    directory_pairs = zip(reversed(reference_directories), reversed(directories), strict=False)
    return all(expected == actual for expected, actual in directory_pairs)
