"""The typed keys of the state store, each with its value type and its time to live.

Key prefixes and the values of `STORED_KEYS` are a stored format, so they must not change.
"""

from collections.abc import Sequence
from typing import Any

from wikitool.core.durations import DAY, HOUR
from wikitool.core.startup import StoredRecord
from wikitool.storage.state_store import StateStore

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Generic, TypeVar

    T = TypeVar("T")
else:  # a generic class imports typing, which hooks cannot afford
    T = None
    Generic = {T: object}

MONTH = 30 * DAY
FOREVER = float("inf")


class StateKey(Generic[T]):
    """A key prefix in the store. `key_parts`, such as a run name or a token, select an entry."""

    def __init__(
        self, prefix: str, ttl_seconds: float, record_type: type[StoredRecord] | None = None
    ) -> None:
        self._prefix = prefix
        self._ttl_seconds = ttl_seconds
        self._record_type = record_type

    def get(self, store: StateStore, *key_parts: object) -> T | None:
        return self._deserialize(store.get(self._build_key(*key_parts)))

    def pop(self, store: StateStore, *key_parts: object) -> T | None:
        return self._deserialize(store.pop(self._build_key(*key_parts)))

    def list_values(self, store: StateStore, after: object = "") -> list[T]:
        """Return the values in key order, starting at the key part `after`."""
        stored_values = store.get_range(self._build_key(after), f"{self._prefix};")
        return [value for value in map(self._deserialize, stored_values) if value is not None]

    def put(self, store: StateStore, value: T, *key_parts: object) -> None:
        stored_value = value.to_dict() if isinstance(value, StoredRecord) else value
        store.put(self._build_key(*key_parts), stored_value, self._ttl_seconds)

    def delete(self, store: StateStore, *key_parts: object) -> None:
        store.delete(self._build_key(*key_parts))

    def _build_key(self, *key_parts: object) -> str:
        return ":".join([self._prefix, *map(str, key_parts)])

    def _deserialize(self, stored_value: Any) -> T | None:
        if stored_value is not None and self._record_type:
            stored_value = self._record_type.from_dict(stored_value)
        value: T | None = stored_value
        return value


class PendingPush(StoredRecord):
    """A push that has started and is not yet finalized."""

    content_hash: int  # the hash of the commit's inputs
    commit: str
    destination: str
    branch: str
    head: str | None
    tree: str
    file_count: int
    is_substantial: bool
    token: str | None
    run: list[str] | None  # the name and sub-agent of the run that requested the review
    author: str | None = None  # of the command that pushed
    is_path_limited: bool = False  # the publish had PATH arguments
    has_excluded_files: bool = False  # the reviewer excluded some files
    merge_commit: str | None = None  # the new local branch tip, if it is not `commit`
    excluded_paths: Sequence[str] = ()  # as in `PublishOptions`
    proposal: list[str] | None = None  # its name and commit; the local branch does not move

    STORED_KEYS = {
        "content_hash": "what",
        "commit": "commit",
        "destination": "destination",
        "branch": "branch",
        "head": "head",
        "tree": "tree",
        "file_count": "files",
        "is_substantial": "substantial",
        "token": "token",
        "run": "run",
        "author": "author",
        "is_path_limited": "is_part",
        "has_excluded_files": "is_picked",
        "merge_commit": "merge",
        "excluded_paths": "excluded",
        "proposal": "proposal",
    }


class BranchMove(StoredRecord):
    """An update of the local branch, which the next command completes if `sync` is killed."""

    branch: str
    old: str | None
    new: str
    external_paths: list[str]  # the files outside the wiki that the update changes

    STORED_KEYS = {"branch": "branch", "old": "old", "new": "new", "external_paths": "also"}


class StoredReview(StoredRecord):
    """The review that a token identifies."""

    text: str
    message: str
    raw_message: str | None  # the message before git's commit-msg hook ran
    remote: str | None
    approval: str
    run: list[str] | None
    is_used: bool = False
    pending_id: str = ""
    branch: str = ""
    paths: Sequence[str] = ()
    base: str | None = None
    tree: str = ""
    local_commit: str | None = None  # the checkout's commit
    private_paths: Sequence[str] = ()
    excluded_paths: Sequence[str] = ()  # as in `PublishOptions`
    local_only_reason: str = ""  # the rule that prevents pushing it as a proposal

    STORED_KEYS = {
        "text": "review",
        "message": "message",
        "raw_message": "typed",
        "remote": "remote",
        "approval": "approval",
        "run": "run",
        "is_used": "spent",
        "pending_id": "hold",
        "branch": "branch",
        "paths": "paths",
        "base": "base",
        "tree": "tree",
        "local_commit": "local",
        "private_paths": "private",
        "excluded_paths": "excluded",
        "local_only_reason": "stays_here",
    }


class PendingReview(StoredRecord):
    """A publish that awaits approval, as of its last evaluation."""

    id: str  # its first token, or the name of a proposal that another clone made
    created_at: float
    remote: str
    branch: str
    run: list[str] | None
    proposal: str | None = None
    token: str = ""
    message: str = ""
    raw_message: str | None = None
    summary: str = ""
    reasons: Sequence[dict[str, str]] = ()
    # Set for a change that is still in the work tree:
    paths: Sequence[str] = ()
    files: Sequence[str] = ()
    excluded_paths: Sequence[str] = ()
    # Set for a proposal:
    evaluated_commits: Sequence[str | None] = ()  # its commit and the remote's
    conflicts: Sequence[str] = ()
    local_only_reason: str = ""

    STORED_KEYS = {
        "id": "id",
        "created_at": "since",
        "remote": "remote",
        "branch": "branch",
        "run": "run",
        "proposal": "proposal",
        "token": "token",
        "message": "message",
        "raw_message": "typed",
        "summary": "summary",
        "reasons": "reasons",
        "paths": "paths",
        "files": "files",
        "excluded_paths": "excluded",
        "evaluated_commits": "measured",
        "conflicts": "conflicts",
        "local_only_reason": "stays_here",
    }


class ClosedReview(StoredRecord):
    """The outcome of a review that is no longer pending."""

    outcome: str
    proposal: str | None

    STORED_KEYS = {"outcome": "outcome", "proposal": "proposal"}


class ProposalCheckout(StoredRecord):
    """A proposal that `sync --proposal` has applied to the work tree."""

    commit: str
    paths: list[str]  # relative to the work-tree root

    STORED_KEYS = {"commit": "commit", "paths": "paths"}


class RejectionRecord(StoredRecord):
    """The reason for which a review was rejected."""

    name: str  # of the proposal, or else the review's first token
    message: str  # the commit message
    reason: str
    timestamp: float
    is_local_only: bool = False  # the change may not be pushed, so neither may this record

    STORED_KEYS = {
        "name": "name",
        "message": "message",
        "reason": "reason",
        "timestamp": "at",
        "is_local_only": "local_only",
    }


class JobRunRecord(StoredRecord):
    """One entry of a job's history. Clones share it, so `STORED_KEYS` is also a wire format."""

    job: str
    run: str
    started_at: float
    duration_seconds: float | None  # None until the run has reported its end
    outcome: str
    published: list[str]  # commits
    proposals: list[str]  # names
    tokens: int | None

    STORED_KEYS = {
        "job": "job",
        "run": "run",
        "started_at": "at",
        "duration_seconds": "seconds",
        "outcome": "outcome",
        "published": "published",
        "proposals": "proposals",
        "tokens": "tokens",
    }


class ActiveJobRun(StoredRecord):
    """A run of a job in this checkout, whose unpublished work has not been proposed yet."""

    run: str
    base: str | None  # the published commit at its start

    STORED_KEYS = {"run": "run", "base": "base"}


class RunBaseline(StoredRecord):
    """The uncommitted files when wikitool first saw a run."""

    hashes: dict[str, int]
    is_run_start: bool  # a job or a hook saw the run start
    ingested_paths: list[str]

    STORED_KEYS = {"hashes": "hashes", "is_run_start": "run_start", "ingested_paths": "ingested"}


class HookHandoff(StoredRecord):
    """The context that a hook passes to the wikitool command that is about to start."""

    run: str
    agent: str
    is_approved: bool

    STORED_KEYS = {"run": "run", "agent": "agent", "is_approved": "approved"}


class DeferredCall(StoredRecord):
    """A shell call that a hook left for the CLI to count."""

    call_count: int  # the run's call count before this call
    is_exempt: bool

    STORED_KEYS = {"call_count": "calls", "is_exempt": "free"}


class OutstandingCall(StoredRecord):
    """A tool call whose result no hook has received yet."""

    label: str
    signature: int

    STORED_KEYS = {"label": "label", "signature": "signature"}


class Delegation(StoredRecord):
    """Active sub-agents whose calls carry no agent id."""

    agent: str
    active_count: int

    STORED_KEYS = {"agent": "agent", "active_count": "open"}


class ChangeRecord(StoredRecord):
    """The content hashes of files before and after one command. A missing file has hash 0."""

    author: str
    old_hashes: dict[str, int]
    new_hashes: dict[str, int]
    moves: dict[str, str]

    STORED_KEYS = {"author": "run", "old_hashes": "before", "new_hashes": "after", "moves": "moves"}


PENDING_PUSH: StateKey[PendingPush] = StateKey("push", 400 * DAY, PendingPush)
BRANCH_MOVE: StateKey[BranchMove] = StateKey("branch-move", 400 * DAY, BranchMove)
# Keyed by token.
STORED_REVIEW: StateKey[StoredReview] = StateKey("review", MONTH, StoredReview)
# Both are keyed by pending review id.
PENDING_REVIEW: StateKey[PendingReview] = StateKey("hold", FOREVER, PendingReview)
CLOSED_REVIEW: StateKey[ClosedReview] = StateKey("settled", MONTH, ClosedReview)
# Keyed by proposal name: the hash of each proposed file that was not reverted in the work tree.
RETAINED_FILES: StateKey[dict[str, int]] = StateKey("retained-files", 400 * DAY)
# Keyed by proposal name.
PROPOSAL_CHECKOUT: StateKey[ProposalCheckout] = StateKey("checkout", MONTH, ProposalCheckout)
# Keyed by remote and branch: the token of the files that `publish --partial` is proposing.
PENDING_DEFERRAL: StateKey[str] = StateKey("deferral", MONTH)
# Keyed by `hash_check`: whether the latest run of a check on a tree passed.
PASSED_CHECKS: StateKey[bool] = StateKey("passed-checks", 7 * DAY)
# Keyed by snapshot id: a commit whose diff is what `reject`, `propose` or `undo` changed.
REVERT_COMMIT: StateKey[str] = StateKey("revert-commit", 400 * DAY)
# The private files that went into proposals or were rejected. Only earlier releases wrote this.
LEGACY_PRIVATE_PATHS: StateKey[list[str]] = StateKey("private-aside", FOREVER)
# Keyed by run name: the rejections that have not been reported to the run.
UNDELIVERED_REJECTIONS: StateKey[list[str]] = StateKey("unheard", MONTH)
# Keyed by timestamp and name.
REJECTIONS: StateKey[RejectionRecord] = StateKey("rejection", MONTH, RejectionRecord)
# Keyed by run name: the timestamps of the `REJECTIONS` that were last reported to the run.
REPORTED_REJECTIONS: StateKey[list[float]] = StateKey("reported-rejections", MONTH)
# The hash and timestamp of each file change in a publish that was refused for its size.
REFUSED_CHANGE_HASHES: StateKey[list[tuple[int, float]]] = StateKey("refused-pieces", DAY)
# Keyed by base and tree: the reasons for which the remote's hook refused that change.
SERVER_REASONS: StateKey[list[dict[str, Any]]] = StateKey("objections", DAY)
# Keyed by run name: the commit of its latest publish.
LAST_PUBLISH: StateKey[str] = StateKey("published", MONTH)
# Keyed by run name: its job and its agent CLI, either of which may be empty.
RUN_ORIGIN: StateKey[list[str]] = StateKey("run-origin", 400 * DAY)
# Keyed by commit: the name of the run that published it.
PUBLISHING_RUN: StateKey[str] = StateKey("publisher", 400 * DAY)

# Keyed by timestamp in nanoseconds.
CHANGE_RECORDS: StateKey[ChangeRecord] = StateKey("work", 90 * DAY, ChangeRecord)
# Keyed by run name and sub-agent: the version of each page that it last read or wrote.
READ_VERSIONS: StateKey[dict[str, int]] = StateKey("known-pages", MONTH)
# Keyed likewise: for each page that has changed since, a newer version and the line ranges read.
PARTIAL_READS: StateKey[dict[str, tuple[int, list[tuple[int, int]]]]] = StateKey(
    "partial-reads", MONTH
)
# The version of each unpublished page that the log has named.
LOGGED_PAGES: StateKey[dict[str, int]] = StateKey("logged-pages", 400 * DAY)
# The hashes of the entry texts and headings that this checkout generated.
GENERATED_INDEX_TEXT: StateKey[list[int]] = StateKey("generated-index-text", FOREVER)
# The name keys of the link targets of each page in `LOGGED_PAGES`.
LOGGED_LINK_KEYS: StateKey[dict[str, list[str]]] = StateKey("logged-link-keys", 400 * DAY)
# The sources that pages cited when citation milestones were last credited.
CITED_SOURCES: StateKey[list[str]] = StateKey("cited-sources", FOREVER)

# Keyed by run name.
RUN_BASELINE: StateKey[RunBaseline] = StateKey("baseline", MONTH, RunBaseline)
# Keyed by start time and run name.
JOB_RUNS: StateKey[JobRunRecord] = StateKey("job-run", 400 * DAY, JobRunRecord)
ACTIVE_JOB_RUN: StateKey[ActiveJobRun] = StateKey("active-job-run", 400 * DAY, ActiveJobRun)
# Keyed by run name: the paths of the transcripts that the hooks of a job's run reported.
JOB_TRANSCRIPTS: StateKey[list[str]] = StateKey("job-transcripts", MONTH)

# The run name for callers that specify none.
CURRENT_RUN: StateKey[str] = StateKey("current-run", FOREVER)
# Keyed by the hash of a command line.
HOOK_HANDOFF: StateKey[HookHandoff] = StateKey("handoff", 900, HookHandoff)
# Keyed by run key: the hash of the command line that its user was asked to approve.
PROMPTED_COMMAND: StateKey[int] = StateKey("prompted", DAY)
# Keyed by call signature and run key.
DEFERRED_CALL: StateKey[DeferredCall] = StateKey("handed", DAY, DeferredCall)
# Keyed by run key: a patch whose result is outstanding.
OUTSTANDING_CALL: StateKey[OutstandingCall] = StateKey("unanswered", DAY, OutstandingCall)
# Keyed by prompt hash and run name: the agent scheduled that prompt for itself.
SCHEDULED_PROMPT: StateKey[bool] = StateKey("scheduled-prompt", MONTH + DAY)
# Keyed by run name: set when a hook has recently received a call of the run.
HOOK_HEARTBEAT: StateKey[bool] = StateKey("hooked", HOUR)
# Keyed by agent CLI, if its shell has no session id: the signature of the running command.
RUNNING_COMMAND: StateKey[int] = StateKey("running", HOUR)
# Keyed by run name.
DELEGATION: StateKey[Delegation] = StateKey("delegation", DAY, Delegation)
# Keyed by transcript path and run key: the offset up to which hooks have read it.
TRANSCRIPT_POSITION: StateKey[int] = StateKey("read", MONTH)
