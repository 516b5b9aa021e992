"""The `[jobs.NAME]` settings. Only published ones count, because a user has reviewed those."""

from typing import NamedTuple

from wikitool.changeset.builder import load_committed_settings
from wikitool.core.config import Settings
from wikitool.core.errors import CommandError
from wikitool.core.paths import SETTINGS_FILE
from wikitool.core.text import format_label
from wikitool.git.objects import ObjectReader
from wikitool.git.remote import Remote
from wikitool.git.repository import Repository


class Job(NamedTuple):
    name: str
    command: str
    timeout_seconds: int
    skip_if_no_work: bool
    max_unproductive_runs: int
    max_runs_per_day: int
    max_pending_proposals: int


def get_jobs(settings: Settings) -> dict[str, Job]:
    return {name: Job(name, **table) for name, table in settings.jobs.items()}


def load_published_settings(repo: Repository, commit: str | None) -> Settings:
    """Return the settings in `commit`, or the defaults. Raise `CommandError` if invalid."""
    with ObjectReader(repo) as reader:
        prefix = repo.wiki_paths.prefix
        settings, error_message = load_committed_settings(reader, commit, prefix, Settings())
    if error_message:
        raise CommandError(
            f"the published settings are invalid: {error_message}",
            f"The user corrects {SETTINGS_FILE} in an editor, and publishes it.",
        )
    return settings


def fetch_published_settings(remote: Remote, tip: str | None) -> Settings:
    if tip:
        remote.fetch_if_missing(tip)
    return load_published_settings(remote.repo, tip)


def require_job(published_settings: Settings, name: str) -> Job:
    jobs = get_jobs(published_settings)
    if name not in jobs:
        raise CommandError(
            f"the published {SETTINGS_FILE} has no [jobs.{format_label(name)}]; "
            f"its jobs are: {', '.join(jobs) or 'none'}",
            f"Add the job to {SETTINGS_FILE}, run `wikitool publish`, and approve the review.",
        )
    return jobs[name]
