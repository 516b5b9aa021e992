"""File primitives: the description of a change, symlink-aware reads and atomic writes."""

import os
import stat
from collections.abc import Mapping
from contextlib import suppress
from typing import NamedTuple, Self

from wikitool.core.text import hash_bytes, hash_file


class FileChange(NamedTuple):
    """A change to one file. A content of None means that the file does not exist."""

    old: bytes | None  # the expected current content
    new: bytes | None
    moved_from: str | None = None  # the path from which the file inherits its mode and privacy
    mode: int | None = None  # an `st_mode`; None preserves the current mode


type FileChanges = Mapping[str, FileChange]  # keyed by path relative to the wiki root


class UnreadContent(bytes):
    """Stands for the content of a moved file, which is renamed instead of held in memory."""

    content_hash: int

    def __new__(cls, path: str) -> Self:
        content_hash = hash_file(path)
        content = super().__new__(cls, b"%d" % content_hash)
        content.content_hash = content_hash
        return content


def hash_content(content: bytes | None) -> int:
    """Return the hash of `content`, or 0 for a missing file."""
    if isinstance(content, UnreadContent):
        return content.content_hash
    return 0 if content is None else hash_bytes(content)


def read_file_or_link(path: str) -> bytes | None:
    """Return a file's content or a symlink's target, as git stores them, or else None."""
    try:
        mode = os.lstat(path).st_mode
        if stat.S_ISLNK(mode):
            return os.readlink(os.fsencode(path))
        if not stat.S_ISREG(mode):
            return None
        with open(path, "rb", buffering=0) as file:
            return file.readall()
    except FileNotFoundError, NotADirectoryError:
        return None


def write_atomically(path: str | os.PathLike[str], content: bytes) -> None:
    """Replace `path` by rename, preserving its mode. Wiki content uses `FileTransaction`."""
    directory, name = os.path.split(path)
    temporary_path = os.path.join(directory, f".{name}.{os.getpid()}.tmp")
    try:
        create_file(temporary_path, content, get_regular_file_mode(path))
        os.replace(temporary_path, path)
    finally:
        with suppress(FileNotFoundError):
            os.unlink(temporary_path)


def create_file(path: str, content: bytes, mode: int | None) -> None:
    """Create a regular file, or a symlink to `content` if `mode` is that of a symlink."""
    if mode is not None and stat.S_ISLNK(mode):
        os.symlink(content, path)
        return
    with open(path, "wb") as file:
        file.write(content)
    if mode is not None:
        os.chmod(path, stat.S_IMODE(mode))


def get_regular_file_mode(
    path: str | os.PathLike[str], *, follow_symlinks: bool = True
) -> int | None:
    """Return the `st_mode` of `path`, or None if it is not a regular file."""
    try:
        mode = os.stat(path, follow_symlinks=follow_symlinks).st_mode
    except OSError:
        return None
    return mode if stat.S_ISREG(mode) else None
