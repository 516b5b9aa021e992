"""Shares job history and rejections between clones, through one ref on the remote.

Both are sets of records, so a merge is their union. The ref is replaced only if it has not moved.
"""

import json
import re
import time
from collections import defaultdict
from collections.abc import Iterable, Mapping
from typing import Any

from wikitool.core.durations import DAY, HOUR
from wikitool.core.errors import CommandError
from wikitool.git.objects import ObjectReader, write_single_file_tree
from wikitool.git.remote import Remote
from wikitool.git.worktree import create_commit
from wikitool.runs.rejections import list_recent_rejections, save_rejection
from wikitool.storage.state_keys import JOB_RUNS, JobRunRecord, RejectionRecord
from wikitool.storage.state_store import StateStore

# It is no branch, so it starts no CI run and no forge offers a pull request for it.
STATE_REF = "refs/wikitool/state"

_FETCHED_REF = "refs/wikitool/fetched-state"
_STATE_FILE = "state.json"
_STATE_FORMAT = 1
_MAX_STATE_BYTES = 16 << 20
_MAX_RUNS_PER_JOB = 1000
_MAX_PUSH_ATTEMPTS = 8
_RUN_RETENTION_SECONDS = 400 * DAY
_SURROGATE_PATTERN = r"[\ud800-\udfff]"  # SQLite cannot encode these
_NUMBER = (int, float)
_RUN_TYPES = {
    **dict.fromkeys(("job", "run", "outcome"), (str,)),
    **dict.fromkeys(("published", "proposals"), (list,)),
    "at": _NUMBER,
    "seconds": (*_NUMBER, type(None)),
    "tokens": (int, type(None)),
}
_REJECTION_TYPES = {**dict.fromkeys(("name", "message", "reason"), (str,)), "at": _NUMBER}


def save_job_record(store: StateStore, record: JobRunRecord) -> None:
    """Store `record`, replacing an earlier version of it."""
    JOB_RUNS.put(store, record, f"{record.started_at:017.6f}", record.run)


class SharedState:
    """Remembers the ref's last known value, so that a second `sync` only needs to push."""

    def __init__(self, store: StateStore) -> None:
        self._store = store
        self._commit: str | None = None
        self._remote_state: dict[str, Any] | None = None

    def sync(self, remote: Remote) -> str:
        """Import the remote's records and, if the allowlist permits, push those that it lacks.

        Return an error message, or "" on success. The next call pushes what this one could not.
        """
        try:
            if self._remote_state is None:
                self._pull_state(remote)
            for attempts_left in reversed(range(_MAX_PUSH_ATTEMPTS)):
                try:
                    self._push_state(remote)
                    break
                except CommandError:
                    # Servers report a lost race in many ways, so compare the ref instead.
                    expected_commit = self._commit
                    self._pull_state(remote)
                    if self._commit == expected_commit or not attempts_left:
                        raise
        except CommandError as error:
            return f"job history and rejections were not synced with the remote: {error.reason}"
        return ""

    def _pull_state(self, remote: Remote) -> None:
        commit = remote.resolve_ref(STATE_REF)
        self._commit, self._remote_state = commit, _fetch_state(remote, commit)
        _import_state(self._store, self._remote_state)

    def _push_state(self, remote: Remote) -> None:
        state = _export_state(self._store)
        if remote.accepts_proposals and _has_new_records(state, self._remote_state or {}):
            commit = _commit_state(remote, state)
            remote.replace_ref(STATE_REF, self._commit, commit)
            self._commit, self._remote_state = commit, state


def sync_shared_state(store: StateStore, remote: Remote) -> str:
    return SharedState(store).sync(remote)


def _fetch_state(remote: Remote, commit: str | None) -> dict[str, Any]:
    """Return the state in `commit`. Corrupt content counts as empty, so a push replaces it."""
    if commit is None:
        return {}
    if not remote.repo.resolve_commit(commit):
        # By name, because a server may refuse a commit that a concurrent push has replaced.
        remote.fetch_refs({_FETCHED_REF: STATE_REF})
        commit = _FETCHED_REF
    name = f"{commit}:{_STATE_FILE}"
    with ObjectReader(remote.repo) as reader:
        size = reader.get_size(name)
        content = reader.read(name) if size and size <= _MAX_STATE_BYTES else b""
    try:
        state = json.loads(content)
    except ValueError, RecursionError:
        return {}
    if not isinstance(state, dict):
        return {}
    if state.get("format") != _STATE_FORMAT:
        raise CommandError(f"{STATE_REF} has an unknown format; upgrade wikitool", "")
    return state


def _import_state(store: StateStore, state: Mapping[str, Any]) -> None:
    with store:
        known_runs = {record.run: record for record in JOB_RUNS.list_values(store)}
        for record in map(JobRunRecord.from_dict, _filter_valid(state.get("runs"), _RUN_TYPES)):
            known = known_runs.get(record.run)
            if known is None or _get_version(record) > _get_version(known):
                save_job_record(store, record)
        known_rejections = [rejection.to_dict() for rejection in list_recent_rejections(store)]
        for entry in _filter_valid(state.get("rejections"), _REJECTION_TYPES):
            if entry not in known_rejections:
                save_rejection(store, RejectionRecord.from_dict(entry))


def _export_state(store: StateStore) -> dict[str, list[dict[str, Any]]]:
    runs_by_job = defaultdict(list)
    for entry in _filter_valid([run.to_dict() for run in JOB_RUNS.list_values(store)], _RUN_TYPES):
        runs_by_job[entry["job"]].append(entry)
    rejections = [record for record in list_recent_rejections(store) if not record.is_local_only]
    return {
        "runs": [entry for runs in runs_by_job.values() for entry in runs[-_MAX_RUNS_PER_JOB:]],
        "rejections": _filter_valid([record.to_dict() for record in rejections], _REJECTION_TYPES),
    }


def _has_new_records(state: Mapping[str, list[Any]], remote_state: Mapping[str, Any]) -> bool:
    def serialize(entries: Iterable[object]) -> set[str]:
        return {json.dumps(entry, sort_keys=True) for entry in entries}

    return any(
        serialize(state[key]) - serialize(_filter_valid(remote_state.get(key), types))
        for key, types in (("runs", _RUN_TYPES), ("rejections", _REJECTION_TYPES))
    )


def _commit_state(remote: Remote, state: Mapping[str, object]) -> str:
    """The commit has no parent, so a fresh clone fetches only the current state."""
    blob = remote.repo.write_blob(json.dumps({"format": _STATE_FORMAT, **state}).encode())
    tree = write_single_file_tree(remote.repo, _STATE_FILE, blob)
    return create_commit(remote.repo, tree, [], "Record job runs and rejections", sign=False)


def _filter_valid(entries: object, types: Mapping[str, tuple[type, ...]]) -> list[dict[str, Any]]:
    """Return the fields in `types` of each entry that has them all and a plausible timestamp."""
    now = time.time()
    return [
        {key: entry[key] for key in types}
        for entry in (entries if isinstance(entries, list) else [])
        if isinstance(entry, dict)
        and all(key in entry and _has_type(entry[key], types[key]) for key in types)
        and now - _RUN_RETENTION_SECONDS < entry["at"] < now + HOUR
    ]


def _has_type(value: object, types: tuple[type, ...]) -> bool:
    if isinstance(value, list):
        return list in types and all(_has_type(item, (str,)) for item in value)
    if isinstance(value, (int, float)) and not 0 <= value < 1 << 53:
        return False
    if isinstance(value, str) and re.search(_SURROGATE_PATTERN, value):
        return False
    return type(value) in types


def _get_version(record: JobRunRecord) -> tuple[bool, int]:
    """A run's record is saved at its start, at its end, and after a recovery."""
    return record.duration_seconds is not None, len(record.published) + len(record.proposals)
