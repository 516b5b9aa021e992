"""The input of the Mass-Update gate: a change, and the options with which to publish it."""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import Enum, auto
from functools import cached_property
from typing import NamedTuple

from wikitool.changeset.model import Changeset
from wikitool.gates.mass_update import evaluate_changeset
from wikitool.gates.reasons import Reason
from wikitool.git.proposal_refs import Proposal
from wikitool.git.remote import Remote
from wikitool.review.render import StyledLine
from wikitool.review.report import DetailLevel, ReviewReport


class PublishMode(Enum):
    PUBLISH = auto()
    DRY_RUN = auto()
    REVIEW = auto()  # the user may answer "no" without causing a refusal


class PublishOptions(NamedTuple):
    """What to publish, and how."""

    mode: PublishMode = PublishMode.PUBLISH
    token: str | None = None  # of the review to approve
    raw_message: str | None = None  # the input of git's commit-msg hook
    message: str | None = None  # its output, or None if the hook has not run yet
    paths: tuple[str, ...] = ()  # relative to the work-tree root; empty selects everything
    # The wiki paths whose uncommitted changes are omitted. None selects the run's baseline.
    excluded_paths: tuple[str, ...] | None = None
    is_partial: bool = False  # the files that need a review of their own are proposed
    proposal: str | None = None  # the name of the proposal to publish instead of the work tree
    signing_key: str | None = None  # the path of the key that signs an approval


@dataclass(frozen=True, eq=False, repr=False)
class PublishCandidate:
    """A change relative to the remote's current tip.

    It is immutable, so the cached `reasons` and `review` always describe `changeset`.
    """

    remote: Remote
    options: PublishOptions
    changeset: Changeset
    local_commit: str | None  # HEAD; differs from `changeset.head` if local commits are omitted
    proposal: "Proposal | None" = None
    conflicts: Sequence[str] = ()  # if any, `changeset` is the proposal on its original base
    picked_from: PublishCandidate | None = None  # the candidate from which a user excluded files
    split_from: PublishCandidate | None = None  # the candidate that includes the deferred files
    server_reasons: Sequence[Reason] = ()  # from an earlier push that the remote refused
    notice: str = ""  # the differences from the review that the user requested

    @property
    def is_empty(self) -> bool:
        return not (self.changeset.files or self.changeset.commits)

    @property
    def needs_approval(self) -> bool:
        """A proposal needs approval even if no rule refuses it."""
        return bool(self.reasons or self.proposal)

    @cached_property
    def reasons(self) -> list[Reason]:
        return evaluate_changeset(self.changeset) or list(self.server_reasons)

    @property
    def reason_text(self) -> str:
        return "; ".join(reason.text for reason in self.reasons) or "it is a proposal"

    @cached_property
    def review(self) -> ReviewReport:
        return ReviewReport(self.changeset, self.reasons)

    @property
    def token(self) -> str:
        return self.review.token

    @cached_property
    def identifying_paths(self) -> list[str]:
        """The changed paths without the index and the log, which unrelated changes share."""
        changes = self.changeset.files
        content_paths = [change.path for change in changes if not change.was_index_or_log]
        return content_paths or [change.path for change in changes]

    def render_lines(self, detail: DetailLevel) -> list[StyledLine]:
        return self.review.render_lines(detail, self.notice)
