"""A project's files and its user's configuration, as an agent CLI reads them."""

import os
import sys
import tomllib
from collections.abc import Callable
from functools import cached_property
from pathlib import Path
from urllib.parse import urlsplit

import wikitool
from wikitool.agents.settings import has_valid_hooks, parse_json_with_comments
from wikitool.core.errors import CommandError
from wikitool.core.paths import WikiPaths
from wikitool.core.text import JsonObject
from wikitool.git.repository import Repository
from wikitool.markdown.frontmatter import parse_yaml_mapping


class AgentProject:
    """The file system and git access that adapters use to install and diagnose hooks."""

    def __init__(self, wiki_paths: WikiPaths) -> None:
        self.wiki_paths = wiki_paths
        self.root = Path(wiki_paths.root)
        self.worktree_root = Path(wiki_paths.worktree_root)
        self.repo = Repository(wiki_paths)

    def read_hook_settings(self, file: Path, parse: Callable[[str], JsonObject]) -> JsonObject:
        settings = _parse_file(file, parse)
        if not has_valid_hooks(settings):
            raise CommandError(f'{file} has no valid "hooks" object', "Fix it, then try again.")
        return settings

    def read_json(self, file: Path) -> JsonObject:
        return _parse_file(file, parse_json_with_comments)

    def read_toml(self, file: Path) -> JsonObject:
        return _parse_file(file, tomllib.loads)

    def read_yaml(self, file: Path) -> JsonObject:
        return _parse_file(file, parse_yaml_mapping)

    def read_text(self, file: Path) -> str:
        return file.read_bytes().decode("utf-8-sig", "replace") if file.is_file() else ""

    def get_user_directory(self, variable: str, default: str) -> Path:
        """Return the directory in the environment `variable`, or else `~/default`."""
        return Path(os.environ.get(variable) or Path.home() / default)

    @cached_property
    def remote_urls(self) -> list[str]:
        return self.repo.list_remote_urls()

    def uses_ssh(self) -> bool:
        return any(map(_is_ssh_url, self.remote_urls))

    def get_credential_helper_variable(self) -> str:
        """Return the variable assignment that restores a remote's credential helper, if it has one.

        Agent CLIs clear the helper with GIT_CONFIG_KEY_n, and git reads this variable after those.
        """
        for url in self.remote_urls:
            if not url.startswith(("http://", "https://")) or urlsplit(url).password:
                continue
            if helper := self.repo.get_credential_helper(url):
                escaped = helper.replace("'", "'\\''")
                return f"GIT_CONFIG_PARAMETERS=\"'credential.helper={escaped}'\""
        return ""

    def list_credential_files(self) -> list[Path]:
        """Return the paths in which ssh and git's `store` helper keep the remotes' credentials."""
        names = []
        if self.uses_ssh():
            names.append(".ssh")
        if "helper=store'" in self.get_credential_helper_variable():
            names.append(".git-credentials")
        return [(Path.home() / name).resolve() for name in names]

    def list_installation_directories(self) -> list[Path]:
        """Return the directories that a sandbox must expose for wikitool to run.

        Symlinks are not resolved, because the sandbox must expose each link too.
        """
        directories = {Path(sys.prefix), Path(sys.base_prefix), Path(wikitool.__file__).parents[1]}
        return sorted(
            directory for directory in directories if directories.isdisjoint(directory.parents)
        )


def read_utf8_file(file: Path) -> str:
    try:
        return file.read_bytes().decode("utf-8-sig") if file.exists() else ""
    except UnicodeDecodeError:
        raise CommandError(
            f"{file} is not UTF-8 text", "Save it as UTF-8, then try again."
        ) from None


def _parse_file(file: Path, parse: Callable[[str], JsonObject]) -> JsonObject:
    try:
        return parse(read_utf8_file(file))
    except (ValueError, RecursionError) as error:
        raise CommandError(
            f"{file} cannot be parsed ({error})", "Fix it, then try again."
        ) from None


def _is_ssh_url(url: str) -> bool:
    if "://" in url:
        return "ssh" in url.partition("://")[0]
    host, colon, path = url.partition(":")
    return bool(colon) and "/" not in host and not path.startswith(":")
