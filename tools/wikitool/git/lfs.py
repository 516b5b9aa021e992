"""Git LFS: pointers, the local object store, and the settings that choose an upload's server."""

import re
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from wikitool.git.objects import ObjectReader
from wikitool.git.process import split_at_nul
from wikitool.git.repository import Repository, parse_config

MAX_POINTER_BYTES = 1024
_POINTER_PATTERN = (
    rb"\s*version https?://(?:git-lfs\.github\.com/spec/v1|hawser\.github\.com/spec/v1|git-media\.io/v/2)"
    rb"\s+(?:ext-.*\s+)*oid sha256:([0-9a-f]{64})\s+size \d"
)


class LfsObject(NamedTuple):
    oid: str
    path: Path  # in the local store, where it may be missing


def resolve_lfs_pointer(repo: Repository, blob: bytes) -> LfsObject | None:
    """Return the object that `blob` points to, or None if `blob` is not a pointer."""
    match = re.match(_POINTER_PATTERN, blob) if len(blob) <= MAX_POINTER_BYTES else None
    if match is None:
        return None
    oid = match[1].decode()
    store = repo.common_dir / (repo.config.get("lfs.storage") or "lfs")
    return LfsObject(oid, store / "objects" / oid[:2] / oid[2:4] / oid)


def read_lfs_content(repo: Repository, blob: bytes, max_bytes: int) -> bytes:
    """Return the local object that `blob` points to, if it fits `max_bytes`, and else `blob`."""
    if lfs_object := resolve_lfs_pointer(repo, blob):
        with suppress(FileNotFoundError):
            if lfs_object.path.stat().st_size <= max_bytes:
                return lfs_object.path.read_bytes()
    return blob


def list_outgoing_lfs_objects(
    repo: Repository, commit: str, remote_commits: Iterable[str]
) -> dict[LfsObject, str]:
    """Map each object that `commit` and its history add to `remote_commits` to a file's path."""
    # git excludes only the blobs of boundary commits, unless their trees are named too.
    exclusions = "".join(f"^{tip}\n^{tip}^{{tree}}\n" for tip in remote_commits)
    output = repo.git.read_text(
        *("rev-list", "--objects", "--ignore-missing", "--missing=allow-any"),
        *(f"--filter=blob:limit={MAX_POINTER_BYTES + 1}", "--filter=object:type=blob"),
        *(commit, "--stdin"),
        stdin=exclusions.encode(),
    )
    rows = (row.partition(" ") for row in output.split("\n"))
    paths_by_blob = {blob: path for blob, _, path in rows if path}
    if not paths_by_blob:
        return {}
    with ObjectReader(repo) as objects:
        return {
            lfs_object: path
            for blob, path in paths_by_blob.items()
            if (lfs_object := resolve_lfs_pointer(repo, objects.read(blob)))
        }


def get_lfs_endpoint(repo: Repository, remote_name: str) -> str | None:
    """Return the URL that replaces the remote's own for uploads, in git-lfs's order of lookup."""
    settings = _read_lfsconfig(repo) | repo.config
    remote = f"remote.{remote_name}"
    keys = ("lfs.pushurl", "lfs.url", f"{remote}.lfspushurl", f"{remote}.lfsurl")
    return next((settings[key] for key in keys if settings.get(key)), None)


def _read_lfsconfig(repo: Repository) -> dict[str, str]:
    for source in ("--file=.lfsconfig", "--blob=:.lfsconfig", "--blob=HEAD:.lfsconfig"):
        result = repo.git.try_run("config", "--includes", source, "--list", "-z")
        if result.returncode == 0:
            return parse_config(split_at_nul(result.stdout))
    return {}
