"""Evaluates the Mass-Update rules in-process, on changesets built from real git objects."""

import time

from wikitool.changeset.builder import build_changeset
from wikitool.core.config import Settings
from wikitool.core.paths import WikiPaths
from wikitool.gates.mass_update import evaluate_changeset
from wikitool.gates.verify import verify_commits
from wikitool.git.repository import Repository


def open_repository(wiki):
    return Repository(WikiPaths(str(wiki.root), str(wiki.root)))


def build_staged_changeset(wiki):
    """Stage all files, and return their change from HEAD under the default settings."""
    wiki.run_git("add", "-A")
    return build_changeset(
        open_repository(wiki), "HEAD", wiki.run_git("write-tree"), "", Settings()
    )


def list_reasons(wiki):
    """Return the text of each reason to review the uncommitted files, without daily totals."""
    return [reason.text for reason in evaluate_changeset(build_staged_changeset(wiki))]


def format_publish_message(wiki, state):
    return f"Work\n\nWikitool-Publish: {state} base={wiki.run_git('rev-parse', 'HEAD')}"


def create_commit(wiki, message="Work", age_hours=0):
    date = f"{int(time.time()) - age_hours * 3600} +0000"
    wiki.run_git("add", "-A")
    wiki.run_git("commit", "-qm", message, env={"GIT_COMMITTER_DATE": date})


def commit_publish(wiki, age_hours=0):
    """Commit all files with the trailer of an unreviewed publish."""
    create_commit(wiki, format_publish_message(wiki, "unreviewed"), age_hours)


def commit_and_verify(wiki):
    """Commit all files as a publish, and return the text of its reasons, with daily totals."""
    commit_publish(wiki)
    return [
        reason.text for reason in verify_commits(open_repository(wiki), "HEAD~", "HEAD").reasons
    ]


def assert_has_reason(reasons, expected):
    assert any(expected in reason for reason in reasons), reasons
