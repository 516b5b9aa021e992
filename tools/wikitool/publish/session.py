"""The collaborators that the steps of a publish share."""

from wikitool.agents.caller import Caller, Feedback
from wikitool.core.startup import Record
from wikitool.pages.writer import PageWriter
from wikitool.publish.pending_reviews import PendingReviewStore
from wikitool.sources.citations import CitationTracker
from wikitool.storage.state_store import StateStore
from wikitool.storage.workspace import Workspace


class PublishSession(Record):
    """A function that needs only one or two of these takes them directly instead."""

    workspace: Workspace
    store: StateStore
    caller: Caller
    feedback: Feedback
    writer: PageWriter
    citations: CitationTracker

    @property
    def reviews(self) -> PendingReviewStore:
        return PendingReviewStore(self.store)
