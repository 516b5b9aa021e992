"""Resolves the remote, URL and branch of a publish from local configuration and refs."""

import os
import re
import shlex
from typing import NamedTuple
from urllib.parse import unquote

from wikitool.core.errors import CommandError
from wikitool.core.text import escape_unprintable
from wikitool.git.repository import Repository


class Destination(NamedTuple):
    """An authorized remote, and the branch on it that this checkout publishes to."""

    name: str
    configured_url: str
    url: str  # `configured_url`, with a local path resolved to an absolute, real path
    branch: str
    upstream: str | None
    accepts_proposals: bool


def format_tracking_ref(remote: str, branch: str) -> str:
    return f"refs/remotes/{remote}/{branch}"


def list_tracking_tips(repo: Repository, remote: str) -> list[str]:
    """Return the commits of all remote-tracking refs of `remote`."""
    prefix = format_tracking_ref(remote, "")
    return repo.git.read_text("for-each-ref", "--format=%(objectname)", prefix).split()


def find_dropped_commits(repo: Repository, ref: str, tip: str, head: str) -> list[str]:
    """Return the commits of `tip..head` that were once reachable from the tracking `ref`."""
    commits = repo.list_commits(head, [tip])
    if not commits:
        return []
    never_pushed = set(repo.list_commits(head, [tip, *_list_reflog_commits(repo, ref)]))
    return [commit for commit in commits if commit not in never_pushed]


def get_default_remote(repo: Repository) -> str:
    """Return the remote that `git push` without arguments would use."""
    section = f"branch.{repo.branch}"
    for key in (f"{section}.pushremote", "remote.pushdefault", f"{section}.remote"):
        if key in repo.config:
            return repo.config[key]
    names = re.findall(r"(?m)^remote\.(.+)\.url$", "\n".join(repo.config))
    return names[0] if len(names) == 1 else "origin"


def resolve_remote_name(repo: Repository, name: str) -> str:
    """Return the stored `name`, or the default remote if `name` was renamed or removed."""
    return name if f"remote.{name}.url" in repo.config else get_default_remote(repo)


def get_push_urls(repo: Repository, name: str) -> list[str]:
    output = repo.git.try_run("remote", "get-url", "--push", "--all", "--", name).stdout
    return os.fsdecode(output).split("\n")[:-1]


def get_upstream_branch(repo: Repository, name: str) -> str | None:
    """Return the branch on remote `name` that the current branch tracks."""
    if repo.config.get(f"branch.{repo.branch}.remote") != name:
        return None
    return repo.config.get(f"branch.{repo.branch}.merge", "").removeprefix("refs/heads/") or None


def get_remote_branch(repo: Repository, name: str) -> str:
    """Return the branch on remote `name` that the current branch publishes to.

    That is the upstream if the current branch is its only local counterpart. A topic branch is
    published under its own name.
    """
    upstream = get_upstream_branch(repo, name)
    policy = repo.config.get("push.default")
    if upstream is None or upstream == repo.branch or policy == "current":
        return repo.branch
    if policy in ("upstream", "tracking"):
        return upstream
    has_local_upstream = repo.resolve_commit(f"refs/heads/{upstream}")
    was_published = repo.resolve_commit(format_tracking_ref(name, repo.branch))
    return repo.branch if has_local_upstream or was_published else upstream


def get_tracking_ref(repo: Repository) -> str:
    """Return the remote-tracking ref that records the last publish."""
    name = get_default_remote(repo)
    return format_tracking_ref(name, get_remote_branch(repo, name))


def check_branch_not_renamed(
    repo: Repository, remote: str, branch: str, default_branch: str
) -> None:
    """Raise if `branch`, which `remote` lacks, was its default branch before `default_branch`.

    A push would recreate the old branch, which nobody reads. The new name is not followed, because
    the allowlist and pending reviews name the old one. A deleted side branch may be pushed again.
    """
    branch_ref = format_tracking_ref(remote, branch)
    if not (repo.resolve_commit(branch_ref) or get_upstream_branch(repo, remote) == branch):
        return
    # git does not always record the remote's HEAD, so two weaker signs count too.
    was_default = (
        repo.get_symbolic_ref(format_tracking_ref(remote, "HEAD")) == branch_ref
        or branch in ("main", "master")
        or not repo.resolve_commit(format_tracking_ref(remote, default_branch))
    )
    if was_default:
        commands = " && ".join(
            map(shlex.join, _list_rename_commands(repo, remote, branch, default_branch))
        )
        raise CommandError(
            escape_unprintable(
                f"branch {branch} no longer exists on {redact_url(remote)}, "
                f"whose default branch is now {default_branch}"
            ),
            escape_unprintable(f"To follow the rename, run `{commands}`, then `wikitool sync`."),
        )


def is_local_url(url: str) -> bool:
    return url.startswith("file:///") or ":" not in url.partition("/")[0]


def normalize_url(repo: Repository, url: str) -> str:
    """Return a canonical form, equal only for URLs that certainly name the same repository."""
    if is_local_url(url):
        return _resolve_git_directory(repo, url)
    match = re.fullmatch(r"(https?)://(?:[^/?#\\@]*@)?([^/?#\\@]+)(/.*)?", url)
    if not match:
        return url
    scheme, host, path = match.groups("")
    default_port = {"http": ":80", "https": ":443"}[scheme]
    return f"{scheme}://{host.lower().removesuffix(default_port)}{path}"


def redact_url(url: str) -> str:
    """Mask credentials and query values. A user name can be a token, except in an ssh URL."""
    if "://" not in url:
        return escape_unprintable(url)
    if not re.fullmatch(r"[^@]*ssh://[^:/@]*@[^@]*", url):
        url = re.sub(r"://.*@", "://***@", url)
    return escape_unprintable(re.sub(r"([?&][^=&]*=)[^&]*", r"\1***", url))


def _list_reflog_commits(repo: Repository, ref: str) -> set[str]:
    commits = (repo.git.try_read_text("rev-list", "--walk-reflogs", ref, "--") or "").split()
    # `git clone` writes no reflog entry, so the initial tip is the old value of the first one.
    endpoints = map(repo.resolve_commit, (ref, f"{ref}@{{{len(commits)}}}"))
    return {*commits, *filter(None, endpoints)}


def _list_rename_commands(
    repo: Repository, remote: str, old_name: str, new_name: str
) -> list[list[str]]:
    """Return the git commands that make this clone use `new_name` wherever it used `old_name`."""
    new_ref = f"refs/heads/{new_name}"
    commands = [["git", "fetch", remote, f"+{new_ref}:{format_tracking_ref(remote, new_name)}"]]
    if repo.resolve_commit(f"refs/heads/{old_name}"):
        commands.append(["git", "branch", "--move", "--", old_name, new_name])
        commands.append(["git", "config", f"branch.{new_name}.merge", new_ref])
    if repo.branch != old_name:
        commands.append(["git", "config", f"branch.{repo.branch}.merge", new_ref])
    return commands


def _resolve_git_directory(repo: Repository, url: str) -> str:
    if url.startswith("file://"):
        path = unquote(url.removeprefix("file://"))
    else:
        path = os.path.join(repo.working_directory, os.path.expanduser(url))
    if os.path.isdir(f"{path}/.git"):
        path += "/.git"
    return os.path.realpath(path)
