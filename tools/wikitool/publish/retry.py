"""Retries an unapproved publish after another clone has pushed."""

import random
import time
from collections.abc import Callable

from wikitool.core.text import format_count
from wikitool.git.remote import Remote, RemoteMovedError
from wikitool.publish.session import PublishSession
from wikitool.publish.sync import sync_worktree
from wikitool.storage.lock import suspend_lock

# An attempt fails only if another clone's succeeded, so this many concurrent clones all finish.
MAX_PUBLISH_ATTEMPTS = 20
_BASE_DELAY_SECONDS = 0.5
_MAX_DELAY_SECONDS = 4


def publish_with_retry[T](session: PublishSession, remote: Remote, publish: Callable[[], T]) -> T:
    """Call `publish`, which applies the gates. While the remote has moved, merge and call it again.

    Raise `RemoteMovedError` if a merge is not clean, or after `MAX_PUBLISH_ATTEMPTS` attempts.
    """
    merged_paths: set[str] = set()
    try:
        for retry_count in range(MAX_PUBLISH_ATTEMPTS - 1):
            try:
                return publish()
            except RemoteMovedError:
                with suspend_lock(remote.repo.wiki_paths):
                    time.sleep(compute_retry_delay(retry_count))
                tip = remote.list_branches().branch_tip
                merged_paths.update(sync_worktree(session, remote, tip, only_if_clean=True).changed)
        return publish()
    finally:
        if merged_paths:
            files = format_count(len(merged_paths), "file")
            session.feedback.add_notice(f"the remote had new commits; merging them updated {files}")


def compute_retry_delay(retry_count: int) -> float:
    """Return an exponential backoff with full jitter, in seconds. The first retry has no delay."""
    return random.uniform(0, min(_BASE_DELAY_SECONDS * (2**retry_count - 1), _MAX_DELAY_SECONDS))
