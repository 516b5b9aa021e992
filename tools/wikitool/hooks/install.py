"""Installation of the hooks in an agent CLI's settings, and its exact reversal."""

import json
import os
import re
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

from wikitool.agents.adapter import AgentAdapter
from wikitool.agents.project import AgentProject, read_utf8_file
from wikitool.agents.registry import ADAPTER_NAMES, get_adapter, list_adapters, list_hook_files
from wikitool.agents.settings import add_handlers, get_installed_handlers, remove_handlers
from wikitool.core.errors import CommandError
from wikitool.core.paths import WikiPaths, build_exclude_pattern
from wikitool.core.text import JsonObject, detect_newline
from wikitool.hooks.git_hooks import install_pre_push, remove_pre_push
from wikitool.hooks.launcher import (
    build_direct_handlers,
    build_launcher_script,
    build_portable_handlers,
    get_launcher_path,
)
from wikitool.storage.files import write_atomically

_BYTE_ENCODING = "latin-1"  # maps every byte to a character, so JSON can store any file

GIT_HOOK_NAME = "git"
_IMPORT_LINE = b"@AGENTS.md"


class _FileVersions(NamedTuple):
    """A file's content before and after installation. Stored as a JSON pair."""

    original: str | None  # None if the file did not exist
    installed: str | None  # None if someone edited the file between two installs


def is_unpublished_file(project: AgentProject, file: Path) -> bool:
    """Whether `file` is outside the work tree, or untracked and ignored."""
    if not file.resolve().is_relative_to(project.worktree_root):
        return True
    return project.repo.is_untracked_and_ignored(file.resolve())


def list_hook_targets() -> list[str]:
    return [*ADAPTER_NAMES, GIT_HOOK_NAME]


def detect_hook_targets(wiki_paths: WikiPaths) -> list[str]:
    """Return git, and each agent CLI that has an executable or a configuration directory."""
    return [
        *(adapter.name for adapter in list_adapters() if _is_adapter_in_use(wiki_paths, adapter)),
        GIT_HOOK_NAME,
    ]


def install_hooks(wiki_paths: WikiPaths, name: str) -> list[str]:
    """Install the hooks of target `name`, and return the paths that changed."""
    if name == GIT_HOOK_NAME:
        return install_pre_push(wiki_paths)
    return _Installer(wiki_paths, get_adapter(name)).install()


def remove_hooks(wiki_paths: WikiPaths, name: str) -> list[str]:
    """Remove the hooks of target `name`, and return the paths that changed."""
    if name == GIT_HOOK_NAME:
        return remove_pre_push(wiki_paths)
    return _Installer(wiki_paths, get_adapter(name)).remove()


class _InstallBackup:
    """The files that `hooks install` wrote for one adapter, so that removal can revert them."""

    def __init__(self, wiki_paths: WikiPaths, adapter_name: str) -> None:
        self._root = Path(wiki_paths.root)
        self._backup_path = Path(wiki_paths.get_state_path("hooks-undo.json"))
        self._versions_by_adapter: dict[str, dict[str, _FileVersions]] = {}
        with suppress(OSError, ValueError):
            self._versions_by_adapter = json.loads(self._backup_path.read_bytes())
        stored = self._versions_by_adapter.get(adapter_name, {})
        self._versions = {path: _FileVersions(*versions) for path, versions in stored.items()}
        self._versions_by_adapter[adapter_name] = self._versions

    def list_files(self) -> list[Path]:
        return [Path(os.path.normpath(self._root / path)) for path in self._versions]

    def get_original(self, file: Path) -> bytes | None:
        """Return the content of `file` before installation, or None if it was not recorded."""
        versions = self._versions.get(self._get_key(file))
        return (versions.original or "").encode(_BYTE_ENCODING) if versions else None

    def is_generated(self, file: Path) -> bool:
        """Whether `file` is missing, or was created by wikitool and not edited since."""
        versions = self._versions.get(self._get_key(file))
        return not file.exists() or versions == _FileVersions(None, _read_content(file))

    def write(self, file: Path, content: bytes) -> None:
        current = _read_content(file)
        previous = self._versions.get(self._get_key(file))
        if previous is None or current is None:
            previous = _FileVersions(current, current)
        installed = content.decode(_BYTE_ENCODING) if previous.installed == current else None
        self._versions[self._get_key(file)] = _FileVersions(previous.original, installed)
        self._save()
        file.parent.mkdir(parents=True, exist_ok=True)
        write_atomically(file.resolve(), content)

    def revert(self, file: Path) -> bool:
        """Restore the original unless `file` was edited since. Return whether it was restored."""
        versions = self._versions.get(self._get_key(file))
        if (
            versions is None
            or versions.installed is None
            or versions.installed != _read_content(file)
        ):
            return False
        if versions.original is None:
            _delete_with_empty_parents(file)
        else:
            write_atomically(file.resolve(), versions.original.encode(_BYTE_ENCODING))
        return True

    def forget(self, file: Path) -> None:
        if self._versions.pop(self._get_key(file), None):
            self._save()

    def _get_key(self, file: Path) -> str:
        return os.path.relpath(file, self._root)

    def _save(self) -> None:
        write_atomically(self._backup_path, json.dumps(self._versions_by_adapter).encode())


def _delete_with_empty_parents(file: Path) -> None:
    file.unlink()
    with suppress(OSError):
        os.removedirs(file.parent)


def _read_content(file: Path) -> str | None:
    return file.read_bytes().decode(_BYTE_ENCODING) if file.exists() else None


def _add_local_exclude(project: AgentProject, file: Path) -> bool:
    """Add `file` to info/exclude. Return False if it is tracked or `.gitignore` includes it."""
    if not file.resolve().is_relative_to(project.worktree_root):
        return True
    rules, rule = _read_excludes(project), _build_exclude_rule(project, file)
    if rule not in rules:
        if rules and not rules.endswith(b"\n"):
            rules += b"\n"
        _write_excludes(project, rules + rule)
    if is_unpublished_file(project, file):
        return True
    _write_excludes(project, _read_excludes(project).replace(rule, b""))
    return False


def _remove_local_exclude(project: AgentProject, file: Path) -> None:
    """Remove the rule for a deleted `file`, unless other worktrees share info/exclude."""
    if file.exists() or not file.resolve().is_relative_to(project.worktree_root):
        return
    rules, rule = _read_excludes(project), _build_exclude_rule(project, file)
    if rule in rules and not (project.repo.common_dir / "worktrees").exists():
        _write_excludes(project, rules.replace(rule, b""))


def _build_exclude_rule(project: AgentProject, file: Path) -> bytes:
    pattern = build_exclude_pattern(str(file.resolve().relative_to(project.worktree_root)))
    return os.fsencode(f"# Kept on this machine by `wikitool hooks install`\n{pattern}\n")


def _read_excludes(project: AgentProject) -> bytes:
    file = project.repo.common_dir / "info/exclude"
    return file.read_bytes() if file.exists() else b""


def _write_excludes(project: AgentProject, rules: bytes) -> None:
    file = (project.repo.common_dir / "info/exclude").resolve()
    file.parent.mkdir(exist_ok=True)
    write_atomically(file, rules)


class _Installer:
    """Installs or removes the hooks of one agent CLI."""

    def __init__(self, wiki_paths: WikiPaths, adapter: AgentAdapter) -> None:
        self._adapter = adapter
        self._project = AgentProject(wiki_paths)
        self._backup = _InstallBackup(wiki_paths, adapter.name)
        self._changed_files: list[Path] = []

    def install(self) -> list[str]:
        file = self._adapter.get_settings_file(self._project)
        self._add_hooks(file)
        for legacy_file in self._list_hook_files():
            if legacy_file != file:
                self._remove_hooks(legacy_file)
        for name, text in self._adapter.companion_files.items():
            self._add_companion(self._project.root / name, text)
        if instructions_file := self._adapter.get_instructions_file(self._project):
            self._add_import(self._project.root / instructions_file)
        for placeholder in self._list_placeholders():
            if not self._project.read_text(placeholder):
                _add_local_exclude(self._project, placeholder)
        return self._list_changed_paths()

    def remove(self) -> list[str]:
        for file in self._list_hook_files():
            self._remove_hooks(file)
        for file in self._backup.list_files():
            self._remove_import(file)
        for placeholder in self._list_placeholders():
            _remove_local_exclude(self._project, placeholder)
        return self._list_changed_paths()

    def _add_hooks(self, file: Path) -> None:
        adapter = self._adapter
        settings = adapter.read_settings(self._project, file)
        expected_handlers = self._prepare_handlers(file)
        if get_installed_handlers(settings) != expected_handlers:
            remove_handlers(settings)
            add_handlers(settings, expected_handlers)
        with _report_invalid_settings(file):
            adapter.configure(settings)
            content = adapter.serialize_settings(settings, read_utf8_file(file)).encode()
        if not file.exists() or file.read_bytes() != content:
            self._backup.write(file, content)
            self._changed_files.append(file)

    def _add_companion(self, file: Path, text: str) -> None:
        _add_local_exclude(self._project, file)
        if self._project.read_text(file) != text:
            self._backup.write(file, text.encode())
            self._changed_files.append(file)

    def _prepare_handlers(self, file: Path) -> dict[str, JsonObject]:
        """Return direct handlers if `file` can stay unpublished; else write the launcher."""
        can_exclude = self._backup.is_generated(file) or is_unpublished_file(self._project, file)
        if can_exclude and _add_local_exclude(self._project, file):
            return build_direct_handlers(self._adapter)
        launcher, script = get_launcher_path(self._project), build_launcher_script()
        if not launcher.exists() or launcher.read_bytes() != script:
            write_atomically(launcher, script)
            self._changed_files.append(launcher)
        return build_portable_handlers(self._adapter)

    def _remove_hooks(self, file: Path) -> None:
        if self._backup.revert(file):
            self._changed_files.append(file)
        if file in self._list_hook_files():
            self._remove_handlers(file)
        self._forget_file(file)

    def _remove_handlers(self, file: Path) -> None:
        """Remove only wikitool's settings from a file that was edited after installation."""
        adapter = self._adapter
        settings = adapter.read_settings(self._project, file)
        if not remove_handlers(settings):
            return
        with _report_invalid_settings(file):
            original = self._backup.get_original(file)
            if original is not None:
                adapter.unconfigure(settings, adapter.parse_settings(original.decode("utf-8-sig")))
            text = adapter.serialize_settings(settings, read_utf8_file(file))
        if text.strip("{} \r\n") or file.is_symlink():
            write_atomically(file.resolve(), text.encode())
        else:
            _delete_with_empty_parents(file)
        self._changed_files.append(file)

    def _add_import(self, file: Path) -> None:
        content = file.read_bytes() if file.exists() else b""
        newline = detect_newline(content)
        if not file.exists():
            _add_local_exclude(self._project, file)
        elif not content.endswith(b"\n"):
            content += newline
        separator = newline if content else b""
        self._backup.write(file, content + separator + _IMPORT_LINE + newline)
        self._changed_files.append(file)

    def _remove_import(self, file: Path) -> None:
        if self._backup.revert(file):
            self._changed_files.append(file)
        elif file.is_file():
            text, count = re.subn(
                rb"(?m)^%b\r?\n" % re.escape(_IMPORT_LINE), b"", file.read_bytes()
            )
            if count:
                write_atomically(file.resolve(), text)
                self._changed_files.append(file)
        self._forget_file(file)

    def _forget_file(self, file: Path) -> None:
        self._backup.forget(file)
        _remove_local_exclude(self._project, file)

    def _list_placeholders(self) -> list[Path]:
        return [self._project.root / name for name in self._adapter.placeholder_files]

    def _list_hook_files(self) -> list[Path]:
        return [Path(file) for file in list_hook_files(self._project.wiki_paths, self._adapter)]

    def _list_changed_paths(self) -> list[str]:
        return [
            os.path.relpath(file, self._project.root) for file in dict.fromkeys(self._changed_files)
        ]


def _is_adapter_in_use(wiki_paths: WikiPaths, adapter: AgentAdapter) -> bool:
    if shutil.which(adapter.executable):
        return True
    config_name = f".{adapter.executable}"
    return Path(wiki_paths.root, config_name).is_dir() or Path(Path.home(), config_name).is_dir()


@contextmanager
def _report_invalid_settings(file: Path) -> Iterator[None]:
    try:
        yield
    except ValueError as error:
        reason = f"{file} cannot be changed: {error}"
        raise CommandError(reason, "Fix the file, then try again.") from None
