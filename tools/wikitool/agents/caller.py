"""The caller of a command: its run, and the feedback that the command collects for it."""

import os
import time
from collections.abc import Callable, Collection, Sequence
from functools import cached_property
from typing import NamedTuple

from wikitool.agents.registry import (
    MAX_RUN_NAME_LENGTH,
    RUN_VARIABLE,
    get_agent_session,
    get_missing_hooks_warning,
    resolve_run_name,
)
from wikitool.core.paths import WikiPaths
from wikitool.core.text import escape_unprintable, format_label, hash_values
from wikitool.runs.rejections import has_rejection_notices, pop_rejection_notices
from wikitool.runs.tracker import PinnedSettings, Run, get_current_run_name
from wikitool.storage.state_keys import HOOK_HANDOFF, HookHandoff
from wikitool.storage.state_store import NO_RUN, StateStore

USER_AUTHOR = "a person"  # stored as the author of changes that a user makes at a terminal


class CheckOutcome(NamedTuple):
    name: str
    state: int  # hash of the files that the check ran on
    failure: int  # hash of the failure output; 0 if the check passed


class StallEvidence:
    """What a command reports to the stall gate about its outcome."""

    def __init__(self) -> None:
        # Hashes of the content that was shown. None means a hash of the whole output.
        self.content_hashes: Collection[int] | None = None
        self.written_hashes: set[int] = set()  # file states after the command
        self.previous_hashes: set[int] = set()  # file states before it
        self.line_set_hashes: set[int] = set()
        self.written_paths: set[str] = set()
        self.checks: list[CheckOutcome] = []
        self.milestones: list[tuple[int, str]] = []  # (unique key, label)


class Feedback:
    """Notices and stall evidence, which a command reports whether it succeeds or fails."""

    def __init__(self) -> None:
        self.notices: list[str] = []
        self.evidence = StallEvidence()

    def add_notice(self, notice: str) -> None:
        self.notices.append(escape_unprintable(f"wikitool: {notice}"))


class Caller:
    """A user at a terminal, or an agent with the run that its calls are counted against."""

    def __init__(
        self,
        wiki_paths: WikiPaths,
        store: StateStore,
        arguments: Sequence[str],
        feedback: Feedback,
        load_settings: Callable[[], PinnedSettings],
        *,
        is_user: bool,
    ) -> None:
        self.store = store
        self.is_user = is_user
        self._wiki_paths = wiki_paths
        self._arguments = arguments
        self._feedback = feedback
        self._load_settings = load_settings

    @cached_property
    def run(self) -> Run:
        session, handoff = get_agent_session(), self._handoff
        name = resolve_run_name(session) if session else ""
        if handoff and not (session and session.is_authoritative and name != handoff.run):
            return self.get_run(handoff.run, handoff.agent)
        if not self.is_user and (
            warning := get_missing_hooks_warning(self._wiki_paths, self.store)
        ):
            self._feedback.add_notice(warning)
        if session:
            return self.get_run(name, session.agent)
        name = os.environ.get(RUN_VARIABLE) or get_current_run_name(self.store, self._load_settings)
        return self.get_run(format_label(name, MAX_RUN_NAME_LENGTH))

    @property
    def author(self) -> str:
        return USER_AUTHOR if self.is_user else self.run.name

    @property
    def was_prompted(self) -> bool:
        """Whether the user approved this command line in the agent CLI's permission prompt."""
        return self._handoff is not None and self._handoff.is_approved

    def get_run(self, name: str, agent: str = "") -> Run:
        return Run(self.store, name, agent, self._load_settings)

    def deliver_rejections(self) -> None:
        """Add a notice for each rejection that was not yet reported to this run."""
        if not self.is_user and has_rejection_notices(self.store):
            for rejection in pop_rejection_notices(self.store, self.run.name):
                self._feedback.add_notice(rejection)

    def record_audit(self, event: str, subject: str, **details: object) -> None:
        if self.is_user:
            entry = {"what": event, "at": time.time(), "label": subject, **details}
            self.store.append_journal(NO_RUN, entry)
            return
        with self.run as tracker:
            tracker.append_journal(event, time.time(), subject, **details)

    @cached_property
    def _handoff(self) -> HookHandoff | None:
        """The record that a hook stored for exactly this command line."""
        if self.is_user:
            return None
        return HOOK_HANDOFF.pop(self.store, hash_values(*self._arguments))
