"""The Publish-Remote gate: checks the push URL against the allowlist before any contact."""

import json
from difflib import get_close_matches
from pathlib import Path
from typing import Any, NamedTuple

from wikitool.core.errors import CommandError, GateRefusal
from wikitool.core.paths import ALLOWLIST_FILE
from wikitool.core.text import escape_unprintable
from wikitool.gates.approval import can_prompt_user
from wikitool.git.destination import (
    Destination,
    get_default_remote,
    get_push_urls,
    get_remote_branch,
    get_upstream_branch,
    is_local_url,
    normalize_url,
    redact_url,
)
from wikitool.git.remote import Remote
from wikitool.git.repository import Repository

ALLOWLIST_EXAMPLE = '{"remotes": ["URL", {"url": "URL", "branches": ["main"]}]}'
MAX_ALLOWLIST_BYTES = 1 << 20
_JSON_SYNTAX_HINT = "JSON has double quotes, no comments, and no comma after a last item"

PUBLISH_REMOTE_GATE = "publish-remote"


class AllowlistEntry(NamedTuple):
    """One allowed remote."""

    url: str
    branches: list[str] | None  # None allows every branch
    proposals: bool

    def allows(self, branch: str) -> bool:
        return self.branches is None or branch in map(str.strip, self.branches)


class MalformedAllowlistError(Exception):
    pass


def get_allowlist_path(repo: Repository) -> Path:
    """Return the allowlist's path. A linked worktree uses that of the main worktree."""
    is_linked = repo.common_dir != repo.git_dir and repo.common_dir.name == ".git"
    worktree_root = repo.common_dir.parent if is_linked else Path(repo.wiki_paths.worktree_root)
    return worktree_root / repo.wiki_paths.prefix / ALLOWLIST_FILE


def read_allowlist(path: Path) -> list[AllowlistEntry]:
    """Parse the allowlist at `path`. A missing or empty file has no entries."""
    data = _read_allowlist_bytes(path)
    if not data.strip():
        return []
    try:
        document = json.loads(data)
    except json.JSONDecodeError as error:
        position = f"line {error.lineno}, column {error.colno}"
        raise MalformedAllowlistError(f"{position}: {error.msg} ({_JSON_SYNTAX_HINT})") from None
    except ValueError, RecursionError:
        raise MalformedAllowlistError("it is not JSON in UTF-8") from None
    remotes = _validate_fields(data, document, required="remotes")["remotes"]
    if not isinstance(remotes, list):
        raise _build_syntax_error(data, "remotes", '"remotes" must be a list')
    return [_parse_entry(data, entry) for entry in remotes]


def authorize_remote(repo: Repository, name: str | None, timeout: float) -> Remote:
    """Return the remote `name`, or the default one. Raise GateRefusal if it is not allowed."""
    name = name or get_default_remote(repo)
    branch = get_remote_branch(repo, name)
    allowlist = _load_allowlist_or_refuse(repo)
    url = _get_single_push_url(repo, name)
    entries = _require_matching_entries(repo, allowlist, url, branch)
    target = Destination(
        name=name,
        configured_url=url,
        url=_resolve_local_repository(repo, url) if is_local_url(url) else url,
        branch=branch,
        upstream=get_upstream_branch(repo, name),
        accepts_proposals=any(entry.proposals for entry in entries),
    )
    repo.require_writable()
    return Remote(repo, target, timeout, lambda lfs_url: require_allowed_url(repo, lfs_url, branch))


def require_allowed_url(repo: Repository, url: str, branch: str) -> None:
    """Raise GateRefusal unless the allowlist permits a push to `branch` at `url`."""
    _require_matching_entries(repo, _load_allowlist_or_refuse(repo), url, branch)


def _read_allowlist_bytes(path: Path) -> bytes:
    try:
        if path.stat().st_size > MAX_ALLOWLIST_BYTES:
            raise MalformedAllowlistError("it is larger than 1 MiB")
        return path.read_bytes()
    except FileNotFoundError:
        return b""
    except OSError as error:
        raise MalformedAllowlistError(error.strerror) from None


def _parse_entry(data: bytes, entry: object) -> AllowlistEntry:
    if isinstance(entry, str):
        entry = {"url": entry}
    fields = _validate_fields(data, entry, required="url", optional=("branches", "proposals"))
    url = fields["url"]
    if not (isinstance(url, str) and url.strip() and url.isprintable()):
        raise _build_syntax_error(data, "url", 'each "url" must be a URL in quotes')
    branches = fields.get("branches", [])
    if not (isinstance(branches, list) and all(isinstance(name, str) for name in branches)):
        raise _build_syntax_error(data, "branches", '"branches" must be a list of names in quotes')
    proposals = fields.get("proposals", False)
    if not isinstance(proposals, bool):
        raise _build_syntax_error(
            data, "proposals", '"proposals" must be true or false, without quotes'
        )
    return AllowlistEntry(url.strip(), fields.get("branches"), proposals)


def _validate_fields(
    data: bytes, value: object, *, required: str, optional: tuple[str, ...] = ()
) -> dict[str, Any]:
    fields = value if isinstance(value, dict) else {}
    valid_keys = [required, *optional]
    for key in fields:
        if key not in valid_keys:
            suggestion = get_close_matches(key.lower(), valid_keys, n=1, cutoff=0)[0]
            raise _build_syntax_error(
                data, key, f'unknown key {redact_url(key)!r}; did you mean "{suggestion}"?'
            )
    if required not in fields:
        raise _build_syntax_error(
            data, "remotes", f'an object with the key "{required}" is expected'
        )
    return fields


def _build_syntax_error(data: bytes, key: str, error_message: str) -> MalformedAllowlistError:
    """Return an error that names the first line of `data` that contains `key`."""
    start = max(0, data.find(json.dumps(key).encode()))
    line_number = len(data[: start + 1].splitlines())
    return MalformedAllowlistError(f"line {line_number}: {error_message}")


def _load_allowlist_or_refuse(repo: Repository) -> list[AllowlistEntry]:
    path = get_allowlist_path(repo)
    try:
        return read_allowlist(path)
    except MalformedAllowlistError as error:
        raise _build_refusal(
            f"{ALLOWLIST_FILE} is malformed, so it allows nothing: {error}",
            f"A person corrects {path} in an editor. Its form is {ALLOWLIST_EXAMPLE}",
        ) from None


def _get_single_push_url(repo: Repository, name: str) -> str:
    urls = get_push_urls(repo, name)
    if not urls:
        raise _build_refusal(
            f"git has no remote named {redact_url(name)!r}",
            "A person runs `git remote add NAME URL`, "
            f"and adds that URL to {get_allowlist_path(repo)} in an editor.",
        )
    if len(urls) > 1:
        display_urls = ", ".join(map(redact_url, urls))
        raise _build_refusal(
            f"{redact_url(name)!r} pushes to {len(urls)} URLs ({display_urls}); the limit is one",
            "A person gives each URL a remote of its own.",
        )
    return urls[0]


def _require_matching_entries(
    repo: Repository, allowlist: list[AllowlistEntry], url: str, branch: str
) -> list[AllowlistEntry]:
    normalized_url = normalize_url(repo, url)
    location = f"in {get_allowlist_path(repo)}, in an editor"
    url_entries = [entry for entry in allowlist if normalize_url(repo, entry.url) == normalized_url]
    if not url_entries:
        quoted_url = json.dumps(redact_url(normalized_url), ensure_ascii=False)
        raise _build_refusal(
            f"{redact_url(url)} is not in {ALLOWLIST_FILE}, "
            f"which lists {len(allowlist) or 'nothing'}",
            f'If it is right, a person adds this to "remotes" {location}: {quoted_url}',
        )
    branch_entries = [entry for entry in url_entries if entry.allows(branch)]
    if not branch_entries:
        branch_names = (
            ", ".join(name for entry in url_entries for name in entry.branches or []) or "none"
        )
        raise _build_refusal(
            f"{ALLOWLIST_FILE} allows {redact_url(url)} only these branches: "
            f"{branch_names}; this is {branch}",
            f'If it is right, a person adds {json.dumps(branch)} to its "branches" {location}.',
        )
    return branch_entries


def _resolve_local_repository(repo: Repository, url: str) -> str:
    """Require a repository at exactly `url`; git would also try other paths, such as `url`.git."""
    directory = normalize_url(repo, url)
    if not Path(directory, "HEAD").is_file() or Path(directory, ".git").exists():
        raise CommandError(
            f"cannot reach {redact_url(url)}: there is no git repository at that path",
            f"If it has moved, a person updates the git remote and {ALLOWLIST_FILE}.",
        )
    return directory


def _build_refusal(reason: str, next_step: str) -> GateRefusal:
    if not can_prompt_user():
        next_step = f"Stop and tell your user. {next_step}"
    return GateRefusal(
        PUBLISH_REMOTE_GATE, escape_unprintable(reason), escape_unprintable(next_step)
    )
