"""Stores the reasons for rejected publishes, and reports each one once to every run."""

import time

from wikitool.core.text import format_label
from wikitool.storage.state_keys import (
    MONTH,
    REJECTIONS,
    REPORTED_REJECTIONS,
    UNDELIVERED_REJECTIONS,
    RejectionRecord,
)
from wikitool.storage.state_store import StateStore

MAX_REPORTED_REJECTIONS = 3
MAX_REASON_LENGTH = 400
_MAX_MESSAGE_LENGTH = 60


def save_rejection(store: StateStore, rejection: RejectionRecord) -> None:
    """Store `rejection`. This function is idempotent."""
    REJECTIONS.put(store, rejection, rejection.timestamp, rejection.name)


def list_recent_rejections(store: StateStore) -> list[RejectionRecord]:
    """Return the rejections of the last 30 days, oldest first."""
    return REJECTIONS.list_values(store, after=int(time.time() - MONTH))


def format_rejection(rejection: RejectionRecord) -> str:
    message = format_label(rejection.message, _MAX_MESSAGE_LENGTH)
    reason = format_label(rejection.reason, MAX_REASON_LENGTH)
    return f'the publish "{message}" was rejected: {reason}'


def has_rejection_notices(store: StateStore) -> bool:
    """Return False if `pop_rejection_notices` is empty for every run."""
    return bool(REJECTIONS.list_values(store) or UNDELIVERED_REJECTIONS.list_values(store))


def pop_rejection_notices(store: StateStore, run_name: str) -> list[str]:
    """Return the rejections that were not yet reported to `run_name`, and mark them as reported.

    These are all of its own, with their recovery hints, and the latest ones of other runs.
    """
    with store:
        own_notices = UNDELIVERED_REJECTIONS.pop(store, run_name) or []
        latest = list_recent_rejections(store)[-MAX_REPORTED_REJECTIONS:]
        reported = (REPORTED_REJECTIONS.get(store, run_name) or []) if latest else []
        unreported = [rejection for rejection in latest if rejection.timestamp not in reported]
        if unreported:
            REPORTED_REJECTIONS.put(store, [rejection.timestamp for rejection in latest], run_name)
    return [
        text
        for text in map(format_rejection, unreported)
        if not any(notice.startswith(text) for notice in own_notices)
    ] + own_notices
