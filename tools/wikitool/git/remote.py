"""Fetches from and pushes to one authorized URL, whatever URL rewrites git is configured with."""

import os
import re
from collections.abc import Callable, Mapping
from itertools import batched
from typing import NamedTuple
from urllib.parse import quote, unquote

from wikitool.core.errors import CommandError, GateRefusal
from wikitool.core.text import JsonObject, escape_unprintable
from wikitool.git.destination import (
    Destination,
    check_branch_not_renamed,
    find_dropped_commits,
    format_tracking_ref,
    get_push_urls,
    redact_url,
)
from wikitool.git.lfs import get_lfs_endpoint, list_outgoing_lfs_objects
from wikitool.git.process import GitResult, format_git_error
from wikitool.git.repository import SANDBOX_NEXT_STEP, Repository

# Tells wikitool's pre-push hook which refspec has passed the gates.
AUTHORIZED_PUSH_VARIABLE = "WIKITOOL_PUSH"

_REFUSAL_PREFIX = "wikitool: refused by mass-update on the remote: "
_REASON_PATTERN = r"  \[(\w+)\] (.*)(?:\n    paths: (.*))?"  # each path is percent-encoded
_INHERITED_REMOTE_KEYS = ("proxy", "proxyauthmethod", "serveroption")
_SHELL_SAFE_PATTERN = r"[\w@%+=:,./~ -]+"
_FETCH_OPTIONS = (
    *("--quiet", "--no-tags", "--no-recurse-submodules"),
    *("--no-write-fetch-head", "--no-auto-maintenance"),
)
_MAX_OIDS_PER_UPLOAD = 1000  # they are passed as arguments
_REF_MOVED_PATTERN = (
    rb"stale info|failed to update ref|fetch first|incorrect old value|already exists"
)
_HOOK_REF_MOVED_MESSAGE = b"has moved meanwhile"  # from wikitool's pre-receive hook
_REJECTED_PATTERN = rb"\[remote rejected\]|HTTP 413"
_AUTH_FAILURE_PATTERN = rb"could not read (?:Username|Password)|Authentication failed"


class ServerRefusal(GateRefusal):
    """A refusal by the pre-receive hook. Each of `reasons` is a `Reason` as JSON."""

    def __init__(self, reason: str, next_step: str, reasons: list[JsonObject]) -> None:
        super().__init__("mass-update", reason, next_step, reasons=reasons)
        self.reasons = reasons

    def format_message(self) -> str:
        """Return the text that the hook prints, and that the pushing client parses."""
        lines = []
        for reason in self.reasons:
            lines.append(f"  [{reason['rule']}] {reason['text']}")
            if reason["paths"]:
                lines.append(
                    f"    paths: {' '.join(quote(os.fsencode(p)) for p in reason['paths'])}"
                )
        return "\n".join([_REFUSAL_PREFIX + self.reason, *lines, f"next: {self.next_step}"])


class RemoteMovedError(CommandError):
    """The remote's branch is not at the commit that a publish is based on."""


class PushRejectedError(CommandError):
    """The server declined a push for a reason of its own, such as a size limit."""


class RemoteTips(NamedTuple):
    """The commits of the branch that this checkout publishes to, and of the default branch."""

    branch_tip: str | None
    default_tip: str | None


class Remote:
    """A connection to `destination`.

    `authorize_url` raises `GateRefusal` unless content may be sent to the URL that it is given.
    """

    def __init__(
        self,
        repo: Repository,
        destination: Destination,
        timeout_seconds: float,
        authorize_url: Callable[[str], None],
    ) -> None:
        self.repo = repo
        self.name = destination.name
        self.branch = destination.branch  # may differ from the local branch's name
        self.accepts_proposals = destination.accepts_proposals
        self.display_url = redact_url(destination.url)
        self.branches: dict[str, str] = {}  # the commit of each, set by `list_branches`
        self._default_branch: str | None = None  # the target of the remote's HEAD
        self._destination = destination
        self._timeout_seconds = timeout_seconds
        self._authorize_url = authorize_url
        # Fetching by the remote's name would use its fetch URL, so reads use a temporary alias.
        # git rewrites a URL only once, by the longest matching prefix, which is the alias's.
        self._alias = f"wikitool-{os.urandom(12).hex()}"
        settings = {
            f"remote.{self._alias}.url": f"{self._alias}:",
            f"url.{destination.url}.insteadOf": f"{self._alias}:",
            f"remote.{self.name}.mirror": "false",
            "http.followRedirects": "false",
            "push.pushOption": "",
        }
        for key in _INHERITED_REMOTE_KEYS:
            if (value := repo.config.get(f"remote.{self.name}.{key}")) is not None:
                settings[f"remote.{self._alias}.{key}"] = value
        self._env = _build_config_variables(repo.git.env, settings)

    def list_branches(self) -> RemoteTips:
        """Query the remote, update `branches`, and return the two tips."""
        output = self._run_read_command(
            "ls-remote", "--symref", self._alias, "HEAD", "refs/heads/*"
        )
        head, self.branches = None, {}
        for row in output.split("\n")[:-1]:
            commit, ref = row.split("\t")
            if commit.startswith("ref: "):
                if ref == "HEAD":
                    self._default_branch = commit.removeprefix("ref: refs/heads/")
            elif ref == "HEAD":
                head = commit
            elif ref.startswith("refs/heads/"):
                self.branches[ref.removeprefix("refs/heads/")] = commit
        self._check_branch_not_renamed()
        # A bare repository's HEAD often names a branch that was never pushed.
        candidates = [head, *map(self.branches.get, ["main", "master", *sorted(self.branches)])]
        return RemoteTips(self.branches.get(self.branch), next(filter(None, candidates), None))

    def find_sync_tip(self) -> str | None:
        """Return the commit to merge. For an unpublished branch, switch to its upstream."""
        if self.list_branches().branch_tip is None and self._destination.upstream:
            self.branch = self._destination.upstream
            self._check_branch_not_renamed()
        return self.branches.get(self.branch)

    def fetch(self, commit: str, head: str | None) -> None:
        """Fetch `commit`, unless it is reachable from `head`."""
        if not self.repo.is_ancestor(commit, head):
            self._run_read_command(
                "fetch", *_FETCH_OPTIONS, self._alias, f"+{commit}:refs/wikitool/tip"
            )

    def fetch_if_missing(self, commit: str) -> None:
        """Fetch `commit`, unless the clone has it."""
        self.fetch(commit, self.repo.resolve_commit(commit))

    def fetch_refs(self, commits: Mapping[str, str]) -> None:
        """Fetch each commit into the ref that maps to it in `commits`, in one git process."""
        refspecs = [f"+{commit}:{ref}" for ref, commit in commits.items()]
        self._run_read_command("fetch", *_FETCH_OPTIONS, self._alias, *refspecs)

    def deepen_history(self, tip: str, commit_count: int) -> None:
        """Extend a shallow clone's history of `tip` by `commit_count` commits."""
        self._run_read_command(
            "fetch", *_FETCH_OPTIONS, f"--deepen={commit_count}", self._alias, tip
        )

    def find_dropped_commits(self, tip: str | None, head: str | None) -> list[str]:
        """Return the commits of `head` that were once on the remote branch, and are not now."""
        if tip is None or head is None or head == tip:
            return []
        self.fetch(tip, head)
        return find_dropped_commits(self.repo, self._tracking_ref, tip, head)

    def push(
        self, commit: str, expected: str | None, branch: str | None = None, *, has_lfs: bool = True
    ) -> None:
        """Move `branch`, by default `self.branch`, to `commit` if it is still at `expected`.

        `has_lfs=False` states that no outgoing blob is an LFS pointer, which saves a tree walk.
        """
        # An empty id would delete the branch, and a matching lease lets a forced update through.
        is_commit_id = re.fullmatch(r"[0-9a-f]{40,64}", commit)
        if not is_commit_id or (expected and not self.repo.is_ancestor(expected, commit)):
            raise AssertionError(f"{commit!r} does not descend from {expected}")
        self._push_ref(f"refs/heads/{branch or self.branch}", expected, commit, has_lfs=has_lfs)

    def require_push_access(self) -> None:
        """Authenticate for a push, with a dry run whose refspec matches no ref."""
        receive_pack = f"--receive-pack={self._get_service_command('receive-pack')}"
        options = ("--dry-run", "--no-verify", "--no-follow-tags", "--recurse-submodules=no")
        refspec = "refs/wikitool/none/*:refs/wikitool/none/*"
        result = self._try_run("push", *options, receive_pack, "--", self.name, refspec)
        if result.returncode and b"No refs in common" not in result.stderr:
            summary = f"{self.display_url} does not accept a push"
            raise self._build_error(result, summary, "Give git credentials that may push to it.")

    def delete_branch(self, branch: str, expected: str) -> None:
        self._push_ref(f"refs/heads/{branch}", expected, "", has_lfs=False)

    def replace_ref(self, ref: str, expected: str | None, commit: str) -> None:
        """Set `ref` to `commit` if it is still at `expected`, even if that is no fast-forward."""
        assert ref != f"refs/heads/{self.branch}" and commit
        self._push_ref(ref, expected, commit, has_lfs=True)

    def resolve_ref(self, ref: str) -> str | None:
        """Query the remote for the commit of `ref`."""
        rows = self._run_read_command("ls-remote", self._alias, ref).splitlines()
        return next((row.partition("\t")[0] for row in rows if row.endswith(f"\t{ref}")), None)

    def has_ref(self, ref: str) -> bool:
        return self.resolve_ref(ref) is not None

    def update_tracking_ref(self, commit: str) -> None:
        """Move the remote-tracking ref, whose reflog `find_dropped_commits` reads."""
        self.repo.git.try_run("update-ref", "--create-reflog", self._tracking_ref, commit)

    @property
    def _tracking_ref(self) -> str:
        return format_tracking_ref(self.name, self.branch)

    def _check_branch_not_renamed(self) -> None:
        default_branch = self._default_branch
        if self.branch not in self.branches and default_branch and default_branch in self.branches:
            check_branch_not_renamed(self.repo, self.name, self.branch, default_branch)

    def _push_ref(self, ref: str, expected: str | None, commit: str, *, has_lfs: bool) -> None:
        # The push uses the remote's name, which the user's pre-push hook expects. Other hooks have
        # run since the gate checked the URL, so it is checked again.
        if get_push_urls(self.repo, self.name) != [self._destination.configured_url]:
            raise CommandError("the remote's URL changed during the publish", "Publish again.")
        if has_lfs:
            self._upload_lfs_objects(commit)
        options = ("--porcelain", "--no-follow-tags", "--recurse-submodules=no")
        lease = f"--force-with-lease={ref}:{expected or ''}"
        receive_pack = f"--receive-pack={self._get_service_command('receive-pack')}"
        refspec = f"{commit}:{ref}"
        arguments = (*options, lease, receive_pack, "--", self.name, refspec)
        result = self._try_run("push", *arguments, env={AUTHORIZED_PUSH_VARIABLE: refspec})
        if result.returncode:
            raise self._build_push_error(result)

    def _upload_lfs_objects(self, commit: str) -> None:
        """Upload before the push, since git-lfs's pre-push hook may be missing or disabled."""
        paths_by_object = list_outgoing_lfs_objects(self.repo, commit, self.branches.values())
        if not paths_by_object:
            return
        for lfs_object, path in paths_by_object.items():
            if not lfs_object.path.is_file():
                raise CommandError(
                    f"{escape_unprintable(path)} is a Git LFS pointer whose object "
                    f"{lfs_object.oid[:12]} is not in this clone, so nothing was pushed",
                    "Replace the pointer with the file's content, or run `git lfs fetch --all` "
                    "on a remote that has the object; then try again.",
                )
        url = self._destination.configured_url
        endpoint = get_lfs_endpoint(self.repo, self.name)
        if endpoint and endpoint not in (url, f"{url.removesuffix('.git')}.git/info/lfs"):
            self._authorize_url(endpoint)
        oids = sorted({lfs_object.oid for lfs_object in paths_by_object})
        for batch in batched(oids, _MAX_OIDS_PER_UPLOAD, strict=False):
            result = self._try_run("lfs", "push", "--object-id", "--", self.name, *batch)
            if result.returncode:
                raise self._build_error(
                    result,
                    f"the Git LFS upload to {self.display_url} failed, so nothing was pushed",
                    "Check that git-lfs is installed and that the remote supports it; try again.",
                )

    def _build_push_error(self, result: GitResult) -> CommandError:
        if re.search(_REF_MOVED_PATTERN, result.stdout) or _HOOK_REF_MOVED_MESSAGE in result.stderr:
            return build_remote_moved_error(self.display_url)
        if refusal := _parse_server_refusal(result.stderr.decode(errors="replace")):
            return refusal
        result.stderr += b"\n".join(re.findall(rb"\[.*rejected\].*", result.stdout))
        error = self._build_error(
            result,
            f"the push to {self.display_url} did not complete",
            "Fix the cause, then run the same command again; it checks whether the push completed.",
        )
        is_rejected = re.search(_REJECTED_PATTERN, result.stderr)
        return PushRejectedError(error.reason, error.next_step) if is_rejected else error

    def _run_read_command(self, subcommand: str, *args: str) -> str:
        upload_pack = f"--upload-pack={self._get_service_command('upload-pack')}"
        result = self._try_run(subcommand, upload_pack, *args)
        if result.returncode:
            raise self._build_error(
                result,
                f"cannot reach {self.display_url}",
                "Check the connection and the credentials, then try again. "
                "If it has moved, tell your user.",
            )
        return os.fsdecode(result.stdout)

    def _get_service_command(self, service: str) -> str:
        """Return the configured command, unless its shell syntax could substitute another path."""
        command = self.repo.config.get(f"remote.{self.name}.{service.replace('-', '')}", "")
        return command if re.fullmatch(_SHELL_SAFE_PATTERN, command) else f"git-{service}"

    def _try_run(self, *args: str, env: Mapping[str, str] = {}) -> GitResult:
        env = {**self._env, **env}
        result = self.repo.git.try_run(
            *args, env=env, timeout_seconds=self._timeout_seconds, allow_prompt=True
        )
        result.stderr = result.stderr.replace(
            os.fsencode(self._destination.url), self.display_url.encode()
        )
        return result

    def _build_error(self, result: GitResult, summary: str, next_step: str) -> CommandError:
        """Return an error with git's output, and with the cause if that output obscures it."""
        reason = f"{summary}: {format_git_error(result)}"
        if config_key := self._find_empty_config_key(result):
            cause = f"{config_key} is set to an empty value, as in Gemini CLI's shell"
            reason = f"{summary}: {cause} ({format_git_error(result)})"
            return CommandError(reason, SANDBOX_NEXT_STEP)
        if re.search(rb"returned error: 30[1278]", result.stderr):
            return CommandError(
                f"{reason}. That is a redirect, which could lead anywhere, so it is not followed",
                "The user puts the redirect's target URL in the git remote and the allowlist. "
                "It is often the same URL with .git appended.",
            )
        if b"shallow update not allowed" in result.stderr:
            return CommandError(
                f"{summary}: this clone is shallow, and the remote lacks its older history",
                "Run `git fetch --unshallow` on the remote that it was cloned from; try again.",
            )
        return CommandError(reason, next_step)

    def _find_empty_config_key(self, result: GitResult) -> str | None:
        config = self.repo.config
        if config.get("core.sshcommand") == "" and b"cannot run :" in result.stderr:
            return "core.sshCommand"
        if config.get("credential.helper") == "" and re.search(
            _AUTH_FAILURE_PATTERN, result.stderr
        ):
            return "credential.helper"
        return None


def build_remote_moved_error(url: str) -> RemoteMovedError:
    return RemoteMovedError(
        f"the remote has moved: {url} has commits that this checkout lacks",
        "Run `wikitool sync`, then publish again.",
    )


def _parse_server_refusal(output: str) -> ServerRefusal | None:
    """Parse the text of `ServerRefusal.format_message` out of the stderr of `git push`."""
    lines = [line.removeprefix("remote: ").rstrip() for line in output.split("\n")]
    text = "\n".join(map(escape_unprintable, lines))
    match = re.search(rf"(?m)^{_REFUSAL_PREFIX}(.*)\n((?:  .*\n)*)next: (.*)", text)
    if not match:
        return None
    headline, reason_lines, next_step = match.groups()
    reasons: list[JsonObject] = [
        {"rule": rule, "text": reason_text, "paths": list(map(unquote, paths.split()))}
        for rule, reason_text, paths in re.findall(_REASON_PATTERN, reason_lines)
    ]
    summary = "; ".join(reason["text"] for reason in reasons) or headline
    return ServerRefusal(f"the remote says: {summary}", next_step, reasons)


def _build_config_variables(env: Mapping[str, str], settings: Mapping[str, str]) -> dict[str, str]:
    """Return the GIT_CONFIG_* variables that append `settings` to those already in `env`."""
    count = int(env.get("GIT_CONFIG_COUNT") or 0)
    variables = {"GIT_CONFIG_COUNT": str(count + len(settings))}
    for index, (key, value) in enumerate(settings.items(), count):
        variables[f"GIT_CONFIG_KEY_{index}"] = key
        variables[f"GIT_CONFIG_VALUE_{index}"] = value
    return variables
