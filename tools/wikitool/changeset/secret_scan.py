"""Detection of the secrets that a file's new version adds, including in Git LFS objects."""

from contextlib import suppress
from typing import NamedTuple

from wikitool.core.secrets import PRIVATE_KEY_MARKER, Secret, find_secrets, is_public_secret
from wikitool.git.lfs import resolve_lfs_pointer
from wikitool.git.repository import Repository
from wikitool.sources.extraction import (
    MAX_EXTRACTED_BYTES,
    ExtractionError,
    extract_texts,
    is_unpacked_text,
)


class ScanResult(NamedTuple):
    secrets: list[Secret]
    error: str = ""  # why part of the content was not scanned; completes "it ..."


def scan_new_version(repo: Repository, path: str, old_blob: bytes, new_blob: bytes) -> ScanResult:
    """Return the secrets of `new_blob` that `old_blob` lacks, following Git LFS pointers."""
    if old_blob == new_blob:
        return ScanResult([])
    secrets, error = _scan_blob(repo, new_blob, old_blob)
    if secrets:
        published_values = {secret.value for secret in _scan_blob(repo, old_blob).secrets}
        secrets = [
            secret
            for secret in secrets
            if secret.value not in published_values and not is_public_secret(secret, path)
        ]
    return ScanResult(secrets, error)


def _scan_blob(repo: Repository, blob: bytes, old_blob: bytes = b"") -> ScanResult:
    secrets: dict[str, Secret] = {}
    try:
        content, default_member = _read_content(repo, blob)
        if old_blob and not _may_add_secrets(old_blob, content):
            return ScanResult([])
        for member, text in extract_texts(content):
            for secret in find_secrets(text):
                secrets.setdefault(secret.value, secret.replace(member=member or default_member))
    except ExtractionError as error:
        return ScanResult([*secrets.values()], str(error))
    return ScanResult([*secrets.values()])


def _read_content(repo: Repository, blob: bytes) -> tuple[bytes, str]:
    """Return the content that `blob` stands for, and its name if that is not `blob` itself."""
    if lfs_object := resolve_lfs_pointer(repo, blob):
        # An object that is missing here cannot be uploaded from here.
        with suppress(FileNotFoundError):
            if lfs_object.path.stat().st_size > MAX_EXTRACTED_BYTES:
                raise ExtractionError(f"is over {MAX_EXTRACTED_BYTES >> 20} MiB")
            return lfs_object.path.read_bytes(), "its Git LFS object"
    return blob, ""


def _may_add_secrets(old: bytes, new: bytes) -> bool:
    """A token is on one line, so an edit of plain text costs only as much as the lines it adds."""
    if PRIVATE_KEY_MARKER.encode() in new or not is_unpacked_text(new):
        return True
    added_lines = set(new.split(b"\n")).difference(old.split(b"\n"))
    return bool(find_secrets(b"\n".join(added_lines).decode(errors="replace")))
