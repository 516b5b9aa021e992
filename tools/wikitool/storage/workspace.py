"""`Workspace`, a wiki on disk: reading files, resolving names, and validating write targets."""

import os
import posixpath
import stat
from functools import cached_property
from pathlib import Path

from wikitool.core.config import Settings
from wikitool.core.errors import CommandError
from wikitool.core.paths import (
    PAGE_ROLES,
    PathRole,
    WikiPaths,
    get_path_role,
    has_index_or_log_name,
    is_hidden,
    is_markdown,
)
from wikitool.core.text import escape_unprintable, fold_case
from wikitool.git.repository import Repository
from wikitool.storage.files import read_file_or_link
from wikitool.storage.private_files import PrivateFiles
from wikitool.storage.scan import MAX_DIRECTORY_DEPTH, FileScan

MAX_PAGE_BYTES = 10 << 20
MAX_NAME_BYTES = 240
_ZERO_WIDTH_JOINERS = dict.fromkeys([0x200C, 0x200D])  # required by Persian and Indic scripts
_UNLINKABLE_CHARACTERS = frozenset("#|[]^\\")


class Workspace:
    """The files of one wiki. Paths are relative to the wiki root and use forward slashes."""

    def __init__(
        self, wiki_paths: WikiPaths, settings: Settings, repo: Repository | None = None
    ) -> None:
        self.settings = settings
        self.repo = repo or Repository(wiki_paths)
        self.wiki_paths = wiki_paths
        self.root = Path(wiki_paths.root)
        self.directories = settings.directories
        self.pages_directory = settings.pages
        self.sources_directory = settings.sources
        self._scan: FileScan | None = None

    def scan_files(self) -> FileScan:
        """Return the cached scan. A `FileTransaction` invalidates it."""
        if self._scan is None:
            self._scan = FileScan(self.wiki_paths.root, self.sources_directory)
        return self._scan

    def invalidate_scan(self) -> None:
        self._scan = None

    @cached_property
    def private_files(self) -> PrivateFiles:
        return PrivateFiles(self.wiki_paths)

    def get_role(self, path: str) -> PathRole:
        """Return the role of `path`, whether or not it is private."""
        text = self.read_bytes(path) if has_index_or_log_name(path) else None
        return get_path_role(path, self.directories, text=text)

    def is_page(self, path: str) -> bool:
        return path.startswith(self.pages_directory) and self.is_document(path)

    def is_document(self, path: str) -> bool:
        """Return whether `path` is a Markdown file that commands may modify."""
        return is_markdown(path) and get_path_role(path, self.directories) in PAGE_ROLES

    def read_bytes(self, path: str) -> bytes | None:
        """Return the value for `FileChange.old`: the content of `path`, or None if missing."""
        return read_file_or_link(f"{self.wiki_paths.root}/{path}")

    def read_page(self, path: str) -> bytes:
        """Return the content of a text file, following a symlink only within the wiki."""
        absolute_path = f"{self.wiki_paths.root}/{path}"
        status = os.lstat(absolute_path)
        if stat.S_ISLNK(status.st_mode) and os.path.exists(absolute_path):
            status = os.stat(self.root / self.require_inside_wiki(path))
        if not stat.S_ISREG(status.st_mode):
            raise CommandError(
                f"{escape_unprintable(path)} is a directory, a device or a broken symlink",
                "Name a page.",
            )
        if status.st_size > MAX_PAGE_BYTES:
            raise build_page_size_error(path)
        with open(absolute_path, "rb", buffering=0) as file:
            return require_text(path, file.readall())

    def list_with_sidecar(self, path: str) -> list[str]:
        """Return `path`, and for a source or its Markdown sidecar, the other one if it exists."""
        if not path.startswith(self.sources_directory):
            return [path]
        candidates = dict.fromkeys([path.removesuffix(".md"), path, f"{path}.md"])
        return [name for name in candidates if name == path or (self.root / name).is_file()]

    def list_candidate_paths(self, name: str) -> list[str]:
        """Resolve `name` against the pages directory, the root and the working directory."""
        file_names = [name] if is_markdown(name) else [f"{name}.md", name]
        directories = dict.fromkeys([self.root / self.pages_directory, self.root, Path.cwd()])
        paths = dict.fromkeys(
            self._to_wiki_path(directory, file_name)
            for directory in directories
            for file_name in file_names
        )
        candidates = [path for path in paths if not path.startswith("../")]
        if not candidates:
            raise _build_outside_wiki_error(name)
        return candidates

    def find_existing_path(self, name: str) -> str | None:
        """Return the first candidate path of `name` that exists."""
        return next(iter(self.list_existing_paths(name)), None)

    def list_existing_paths(self, name: str) -> list[str]:
        """Return the candidate paths of `name` that exist."""
        return [
            self.require_inside_wiki(self.match_disk_case(path))
            for path in self.list_candidate_paths(name)
            if os.path.lexists(self.root / path)
        ]

    def resolve_destination(self, name: str, suffix: str = ".md") -> str:
        """Return the validated path at which to create a file called `name`."""
        content_directories = (self.pages_directory, self.sources_directory)
        is_from_root = name.removeprefix("./").startswith(content_directories)
        directory = self.root if is_from_root else self.root / self.pages_directory
        path = self._to_wiki_path(directory, name)
        if path.startswith("../") or path == "..":
            raise _build_outside_wiki_error(name)
        self.require_editable(path)
        if not f"{path}/".startswith(content_directories):
            raise CommandError(
                f"{escape_unprintable(name)} is outside the pages directory",
                f"Give a path inside {self.pages_directory}",
            )
        _require_linkable(name, path)
        return self.require_editable(path if path.lower().endswith(suffix) else path + suffix)

    def require_editable(self, path: str) -> str:
        """Return `path`, or raise if it or its symlink target is hidden or is configuration."""
        for candidate in {path, self.resolve_symlinks(path)}:
            role = get_path_role(candidate, self.directories)
            if role is PathRole.STEERING:
                raise CommandError(
                    f"{escape_unprintable(path)} configures agents, git or CI, "
                    "so no command changes it",
                    "To propose a change of it, edit it with your own file tools, and run "
                    "`wikitool publish --partial`. For a new page, choose another name.",
                )
            if role is PathRole.PROTECTED or (role is PathRole.FOREIGN and is_hidden(candidate)):
                raise CommandError(
                    f"{escape_unprintable(path)} is hidden or configures agents and gates, "
                    "so no command changes it",
                    "Choose another name. If that file must change, ask your user to edit it.",
                )
        return path

    def match_disk_case(self, path: str) -> str:
        """Return `path` with each component in the letter case of its existing directory entry."""
        matched_path = ""
        for name in path.split("/"):
            matched_path = posixpath.join(matched_path, self._match_entry_case(matched_path, name))
        return matched_path

    def find_case_collision(self, path: str) -> str | None:
        """Return the existing path that equals `path` when letter case is ignored."""
        matched_path = self.match_disk_case(path)
        return matched_path if os.path.lexists(self.root / matched_path) else None

    def resolve_symlinks(self, path: str) -> str:
        """Return the real path of `path`. Raise if it is outside the wiki."""
        real_path = os.path.realpath(f"{self.wiki_paths.root}/{path}")
        if not f"{real_path}/".startswith(f"{self.wiki_paths.root}/"):
            raise _build_outside_wiki_error(path)
        return real_path[len(self.wiki_paths.root) + 1 :] or "."

    def require_inside_wiki(self, path: str) -> str:
        self.resolve_symlinks(path)
        return path

    def _match_entry_case(self, directory: str, name: str) -> str:
        path = f"{self.wiki_paths.root}/{directory}/"
        is_exact = os.path.lexists(path + name) and not os.path.lexists(path + name.swapcase())
        if is_exact and name.isascii():
            return name  # listing a directory for each of its files would be quadratic
        try:
            entries = os.listdir(self.root / directory)
        except OSError:
            return name
        if name in entries:
            return name
        folded_name = fold_case(name)
        return next((entry for entry in entries if fold_case(entry) == folded_name), name)

    def _to_wiki_path(self, directory: Path, name: str) -> str:
        path = os.path.normpath(directory / name)
        if os.path.isabs(name):  # the caller may reach the wiki through a symlink
            path = os.path.join(os.path.realpath(os.path.dirname(path)), os.path.basename(path))
        return os.path.relpath(path, self.root)


def is_explicit_path(name: str) -> bool:
    """Return whether `name` has a directory or an extension, and so identifies one file."""
    return "/" in name or is_markdown(name) or get_path_role(name) is PathRole.ATTACHMENT


def require_text(path: str, data: bytes) -> bytes:
    """Return `data`, or raise if it is binary or larger than `MAX_PAGE_BYTES`."""
    if len(data) > MAX_PAGE_BYTES:
        raise build_page_size_error(path)
    if b"\0" in data:
        raise CommandError(
            f"{escape_unprintable(path)} is binary or UTF-16, not UTF-8 text",
            "Save it as UTF-8 text.",
        )
    return data


def build_page_size_error(path: str) -> CommandError:
    return CommandError(
        f"{escape_unprintable(path)} is over the limit of {MAX_PAGE_BYTES >> 20} MiB for a page",
        "Split it.",
    )


def _require_linkable(name: str, path: str) -> None:
    is_printable = path.translate(_ZERO_WIDTH_JOINERS).isprintable()
    has_valid_characters = is_printable and _UNLINKABLE_CHARACTERS.isdisjoint(path)
    if not has_valid_characters or not name.strip() or name.endswith("/"):
        raise CommandError(
            f"{escape_unprintable(name)!r} cannot name a page, since no link could point to it",
            "Choose a name without control characters, a final slash or any of # | [ ] ^ \\",
        )
    name_bytes = max(len(os.fsencode(component)) for component in path.split("/"))
    if path.count("/") >= MAX_DIRECTORY_DEPTH or name_bytes > MAX_NAME_BYTES:
        raise CommandError(
            f"the path is over {MAX_DIRECTORY_DEPTH} directories deep "
            f"or has a name over {MAX_NAME_BYTES} bytes",
            "Shorten it.",
        )


def _build_outside_wiki_error(name: str) -> CommandError:
    return CommandError(f"{escape_unprintable(name)} is outside the wiki", "Give a path inside it.")
