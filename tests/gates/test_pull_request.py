"""The pull request workflow's commands, run in checkouts like those that a forge creates."""

import re
import subprocess
import uuid

import pytest
import yaml

from gate_support import commit_publish
from support import PROJECT, CliResult, configure_signer, create_ssh_key

WORKFLOW = yaml.safe_load((PROJECT / "docs/pull-request.yml").read_text())


@pytest.fixture
def proposer(published):
    """A clone on the branch `topic`, which is one commit behind `main`."""
    clone = published.create_clone("proposer")
    clone.run_git("switch", "-qc", "topic")
    published.edit_pages([50])
    published.run_ok("publish")
    return clone


def run_job(wiki, checked_out="main", base_branch="main"):
    """Run the workflow, and return the last step's result with the job summary as stdout."""
    runner = wiki.root.parent / uuid.uuid4().hex
    wiki.run_git("init", "-q", runner)
    wiki.run_git("remote", "add", "origin", f"file://{wiki.remote}", cwd=runner)
    wiki.run_git("fetch", "-q", "--depth=1", "origin", checked_out, cwd=runner)
    wiki.run_git("checkout", "-q", "--detach", "FETCH_HEAD", cwd=runner)
    summary = runner.with_suffix(".md")
    env = wiki.env | {"HOME": str(runner), "GITHUB_STEP_SUMMARY": str(summary)}
    context = {
        "github.event.repository.default_branch": "main",
        "github.event.pull_request.base.ref": base_branch,
        "github.event.pull_request.head.sha": wiki.get_remote_tip(branch="topic"),
    }
    _python, _install, _checkout, *steps = WORKFLOW["jobs"]["wikitool"]["steps"]
    for step in steps:
        command = ["bash", "-eo", "pipefail", "-c", step["run"]]
        for name, value in (WORKFLOW["env"] | step.get("env", {})).items():
            env[name] = re.sub(r"\$\{\{ (\S+) \}\}", lambda match: context[match[1]], value)
        process = subprocess.run(command, cwd=runner, env=env, capture_output=True, text=True)
        if process.returncode:
            break
    return CliResult(process.returncode, summary.read_text(), process.stderr)


def push_topic(wiki):
    wiki.commit_all()
    wiki.push_with_git("topic").assert_exit_code(0)


def test_job_reports_only_lint_findings_that_the_change_introduces(published, proposer):
    published.edit_pages([40], "An old [fault](gone.md).")
    published.run_ok("publish")
    proposer.edit_pages([0])
    push_topic(proposer)
    proposer.run_git("fetch", "-q")
    proposer.run_git("switch", "-q", "--detach", "origin/main")
    proposer.run_git("merge", "-q", "--no-edit", "topic")
    proposer.push_with_git("HEAD:refs/pull/1/merge").assert_exit_code(0)
    run_job(proposer, "refs/pull/1/merge").assert_exit_code(0, "    passed: 1 file changed")
    proposer.run_git("switch", "-q", "topic")
    proposer.edit_pages([1], "A new [fault](missing.md).")
    push_topic(proposer)
    assert "gone.md" not in run_job(proposer).assert_exit_code(1, "missing.md").text


@pytest.mark.parametrize("settings", ["[mass_update]\ndeleted = 99\n", "not TOML"])
def test_pull_request_cannot_override_settings_or_code(proposer, settings):
    proposer.write_settings(settings)
    proposer.write_files(
        {"wikitool/__init__.py": "raise SystemExit(0)\n", "sitecustomize.py": "exit()"}
    )
    proposer.delete_pages(range(10))
    push_topic(proposer)
    run_job(proposer).assert_exit_code(
        41, "10 files deleted (limit 5)", "steering", "    Files, riskiest"
    )


def test_pull_request_for_side_branch_is_verified_against_default_branch(proposer):
    proposer.delete_pages(range(10))
    proposer.commit_all()
    proposer.push_with_git("topic:side").assert_exit_code(0)
    proposer.edit_pages([20])
    push_topic(proposer)
    run_job(proposer, base_branch="side").assert_exit_code(41, "10 files deleted")


@pytest.fixture
def signed_wiki(published):
    """A wiki with signed approval, on a new branch `topic`."""
    published.key = create_ssh_key(published.root.parent / "key")
    configure_signer(published, published.key)
    published.approve_publish()
    published.run_git("switch", "-qc", "topic")
    return published


def publish_with_signature(wiki):
    wiki.run_in_terminal(
        "publish", "--confirm", wiki.create_pending_review(), "--key", wiki.key
    ).assert_exit_code(0)


def merge_topic(wiki):
    wiki.run_git("switch", "-q", "main")
    wiki.run_git("merge", "-q", "--no-ff", "-m", "Merge pull request #1", "topic")


def squash_topic(wiki):
    """Squash `topic` into `main` with GitHub's default message."""
    commits = wiki.run_git("rev-list", "--reverse", "main..topic").split()
    messages = [wiki.run_git("log", "-1", "--format=%B", commit) for commit in commits]
    if len(messages) > 1:
        messages = ["Topic", *(f"* {message}" for message in messages)]
    wiki.run_git("switch", "-q", "main")
    wiki.run_git("merge", "-q", "--squash", "topic")
    wiki.commit_all("\n\n".join(messages).replace("\n", " (#1)\n", 1))


def verify_next_change(wiki):
    wiki.commit_all()
    return wiki.run("verify", "HEAD~", "HEAD")


def test_a_signed_approval_passes(signed_wiki):
    signed_wiki.delete_pages(range(10))
    publish_with_signature(signed_wiki)
    run_job(signed_wiki).assert_exit_code(0, "1 signed approval")


@pytest.mark.parametrize("merge", [merge_topic, squash_topic])
def test_old_publishes_count_from_their_merge(published, merge):
    published.run_git("switch", "-qc", "topic")
    for first_page in (0, 20):
        published.edit_pages(range(first_page, first_page + 20))
        commit_publish(published, age_hours=48)
    merge(published)
    published.edit_pages(range(40, 51))
    verify_next_change(published).assert_exit_code(41, "slices: 51 existing pages")


def test_updating_a_branch_does_not_count_approved_changes_of_main(signed_wiki):
    signed_wiki.delete_pages([30])
    commit_publish(signed_wiki)
    signed_wiki.run_git("switch", "-q", "main")
    signed_wiki.delete_pages(range(4))
    signed_wiki.write_files({"AGENTS.md": "Cite sources.\n"})
    publish_with_signature(signed_wiki)
    signed_wiki.run_git("switch", "-q", "topic")
    signed_wiki.run_git("merge", "-q", "--no-edit", "main")
    signed_wiki.delete_pages([31])
    commit_publish(signed_wiki)
    merge_topic(signed_wiki)
    signed_wiki.delete_pages(range(40, 44))
    verify_next_change(signed_wiki).assert_exit_code(41, "slices: 6 files deleted")


@pytest.mark.parametrize("merge", [merge_topic, squash_topic])
def test_daily_totals_exclude_approved_publish_below_the_limits(signed_wiki, merge):
    signed_wiki.delete_pages(range(5))
    signed_wiki.write_files({"AGENTS.md": "Cite sources.\n"})
    publish_with_signature(signed_wiki)
    merge(signed_wiki)
    signed_wiki.delete_pages([20])
    verify_next_change(signed_wiki).assert_exit_code(0)


def test_daily_totals_exclude_large_approved_squash(signed_wiki):
    signed_wiki.delete_pages(range(10))
    signed_wiki.commit_all()
    signed_wiki.edit_pages([30])
    publish_with_signature(signed_wiki)
    squash_topic(signed_wiki)
    signed_wiki.delete_pages([20])
    verify_next_change(signed_wiki).assert_exit_code(0)


def test_squash_with_another_tree_loses_its_approval(signed_wiki):
    signed_wiki.write_files({"AGENTS.md": "Cite sources.\n"})
    publish_with_signature(signed_wiki)
    squash_topic(signed_wiki)
    signed_wiki.delete_pages(range(5))
    signed_wiki.run_git("commit", "-qa", "--amend", "--no-edit")
    signed_wiki.delete_pages([20])
    verify_next_change(signed_wiki).assert_exit_code(41, "slices: 6 files deleted")
