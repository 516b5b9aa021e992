"""Decides which run, job and agent CLI the `Wikitool-Run` trailer of a commit names."""

from wikitool.agents.caller import Caller
from wikitool.agents.registry import detect_calling_adapters, get_current_job
from wikitool.changeset.history import RunTrailer, parse_run_trailer
from wikitool.publish.candidate import PublishCandidate
from wikitool.publish.session import PublishSession
from wikitool.storage.state_keys import RUN_ORIGIN
from wikitool.storage.state_store import StateStore


def save_run_origin(caller: Caller) -> None:
    """Store the job and agent CLI of `caller.run`, which are unknown when a user approves."""
    job = get_current_job()
    agent = next((adapter.name for adapter in detect_calling_adapters()), "")
    if not caller.is_user and (job or agent):
        RUN_ORIGIN.put(caller.store, [job, agent], caller.run.name)


def load_run_trailer(store: StateStore, run: list[str] | None) -> RunTrailer:
    """`run` is a run's name and sub-agent, or None for a user's change."""
    return RunTrailer(run[0], *RUN_ORIGIN.get(store, run[0]) or ()) if run else RunTrailer()


def find_author_trailer(session: PublishSession, candidate: PublishCandidate) -> RunTrailer:
    """Return the run that made the change, which for an approval is not the caller's."""
    if candidate.proposal:
        return parse_run_trailer(candidate.proposal.raw_message)
    if stored := session.reviews.get_stored(candidate.options.token):
        return load_run_trailer(session.store, stored.run)
    caller = session.caller
    return load_run_trailer(session.store, None if caller.is_user else [caller.run.name])
