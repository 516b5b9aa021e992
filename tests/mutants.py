"""Mutation tests: breaks each gate rule in a copy of the package, and expects a test to fail.

Example: ./dev python tests/mutants.py gates/policy.py --sample 3
"""

import argparse
import os
import random
import shutil
import subprocess
import sys
import tempfile
from enum import StrEnum
from pathlib import Path
from typing import NamedTuple

import pytest

from support import PROJECT

PACKAGE_DIRECTORY = PROJECT / "tools/wikitool"

# By source file and test file: a snippet that occurs once in the source, and its replacement.
MUTATIONS = {
    # Publish-Remote
    ("gates/publish_remote.py", "gates/test_publish_remote.py"): [
        ("normalize_url(repo, entry.url) == normalized_url", "True"),
        ("if len(urls) > 1:", "if False:"),
        ('if not Path(directory, "HEAD").is_file() or', "if False and"),
        ("self.branches is None or", "True or"),
        ("if key not in valid_keys:", "if False:"),
    ],
    ("git/destination.py", "gates/test_publish_remote.py"): [
        ("(default_port)}{path}", "(default_port)}{path.lower()}"),
        ('"--push", "--all"', '"--all"'),
    ],
    ("git/remote.py", "gates/test_publish_remote.py"): [
        ("re.fullmatch(_SHELL_SAFE_PATTERN, command)", "command"),
        ('"--porcelain", "--no-follow-tags"', '"--porcelain"'),
        ('"push.pushOption": "",', ""),
    ],
    ("git/remote.py", "git/test_transports.py"): [('"http.followRedirects": "false",', "")],
    ("git/process.py", "gates/test_publish_remote.py"): [('"GIT_NAMESPACE",', "")],
    ("git/remote.py", "publish/test_publish.py"): [
        ("f\"--force-with-lease={ref}:{expected or ''}\"", '"--no-force"')
    ],
    # Mass-Update: what is measured
    ("git/process.py", "gates/test_mass_update.py"): [
        ('"GIT_NO_REPLACE_OBJECTS": "1",', ""),
        ('"GIT_COMMITTER_DATE",', ""),
    ],
    ("git/worktree.py", "gates/test_mass_update.py"): [('return tags == {b"H"}', "return True")],
    ("changeset/model.py", "gates/test_mass_update.py"): [
        ("> limits[metric]", ">= limits[metric]"),
        ("metrics.append(Metric.PAGES)", "pass"),
        ("+= change.lost.lines", "+= 0"),
        ("+= change.lost.words", "+= 0"),
        ("metrics.append(Metric.SOURCES)", "pass"),
        ("metrics.append(Metric.NEW)", "pass"),
        (" or (change.was_page and not change.is_page)", ""),
        ("metrics.append(Metric.HALVED)", "pass"),
    ],
    ("changeset/builder.py", "gates/test_mass_update.py"): [
        ("for entry in intermediate_entries", "for entry in []")
    ],
    ("changeset/history.py", "gates/test_mass_update.py"): [
        ("(commit, trailer.base, trailer)", "(commit, [*commit.parents, None][0], trailer)")
    ],
    ("changeset/links.py", "gates/test_verify.py"): [
        ("target_path == _get_new_path(trees, old_target_path)", "True")
    ],
    ("publish/builder.py", "gates/test_mass_update.py"): [
        ("(reader, prefix, settings)", "(reader, prefix, local_settings)")
    ],
    ("publish/builder.py", "publish/test_retry.py"): [
        ("if tips.branch_tip and not repo.is_ancestor(tips.branch_tip, head):", "if False:")
    ],
    ("publish/builder.py", "gates/test_verify.py"): [
        ("remote.deepen_history(base, commit_count)", "pass")
    ],
    ("gates/daily_totals.py", "gates/test_mass_update.py"): [
        ("publish.commit.time > cutoff_time", "True")
    ],
    ("gates/daily_totals.py", "gates/test_verify.py"): [
        ("[*possibly_backdated, publish]", "[publish]")
    ],
    ("gates/verify.py", "gates/test_verify.py"): [
        ("daily_totals += count_changes(changeset.files)", "pass")
    ],
    # Mass-Update: the rules
    ("gates/mass_update.py", "publish/test_publish.py"): [("changeset.base is None", "False")],
    ("gates/mass_update.py", "gates/test_mass_update.py"): [
        ("change.was_index_or_log and is_halved(change)", "False"),
        ("if changeset.settings_error:", "if False:"),
        ('"steering", paths', '"steering", []'),
        ("counts + changeset.daily_totals", "counts"),
        ("_compute_change_hash(change) in changeset.refused_hashes", "False"),
        ("change.old_blob, ", ""),
        ("change.mode == SYMLINK_MODE", "False"),
        ("change.mode == GITLINK_MODE", "False"),
        ("is_new_path and change.role is PathRole.FOREIGN", "False"),
        ("if _adds_conflict_markers(change)", "if False"),
        ("change.size > megabytes << 20", "False"),
        ("change.path.startswith(prefix) and change.old_path.startswith(prefix)", "True"),
        ("if rules[path] == rule", "if False"),
        ("in changeset.dropped_commits", "in ()"),
    ],
    ("gates/mass_update.py", "core/test_secrets.py"): [
        ("if change.secrets]", "if False]"),
        ("_report_text_secret(changeset.message,", '_report_text_secret("",'),
        ("changeset.identity,", '"",'),
        ("commit.header,", '"",'),
        ("*_report_path_secrets(changeset),", ""),
        ("*_report_scan_errors(changeset),", ""),
    ],
    ("gates/damage.py", "gates/test_damage.py"): [
        ("if _has_lost_log_entry(change)", "if False"),
        ("(True, False) in pairwise(is_retained)", "not all(is_retained)"),
        ("return not all(is_retained)", "return False"),
        ("dates[:1] > dates[-1:]", "False"),
        ("len(old_elements) < _MIN_STRUCTURE_ELEMENTS", "True"),
        ("old_title.isdisjoint(title)", "False"),
        ("change.was_page and _is_mostly_deleted(change)", "False"),
        ("change.was_source and _is_mostly_deleted(change)", "False"),
        ("find_tool_artifacts(change.old, change.new)", "[]"),
        ("change.was_page and _has_lost_front_matter", "False and _has_lost_front_matter"),
        ("(changeset.broken_links)", "([])"),
    ],
    ("gates/evidence.py", "gates/test_evidence.py"): [
        ("if claim.status is ClaimStatus.NOT_FOUND", "if False"),
        ("unmatched_old[number.value] < 0", "True"),
        ("(label, value) in quoted", "True"),
    ],
    ("gates/policy.py", "gates/test_policy.py"): [
        ("if f not in old_missing", "if True"),
        ("if (field, value) not in old_values:", "if False:"),
        ("changeset.denied_findings", "[]"),
        ("if old_mode is ReviewMode.ALWAYS:", "if False:"),
        ("if name not in changeset.passed_checks:", "if False:"),
    ],
    ("storage/restricted_text.py", "storage/test_restricted_text.py"): [
        ("self._store.find_by_blob(blob)", "[]"),
        ("matched -= template", "pass"),
        ("overlap - self._published_fingerprints", "set(overlap)"),
        ("if original_ratio >= 0.6:", "if original_ratio >= 0.01:"),
        ("if not is_corruption_error(error):", "if True:"),
    ],
    ("publish/restrictions.py", "storage/test_restricted_text.py"): [
        ("store.release_content(change.blob, content)", "pass"),
        ("store.add_document(restriction, origin, path, change.blob, added)", "pass"),
    ],
    # Mass-Update: approval, proposals, partial publishes and baselines
    ("publish/approval.py", "publish/test_publish.py"): [
        ("elif stored.is_used:", "elif False:"),
        ("stored.text != candidate.review.text", "False"),
        ("_require_valid_token(session, build_candidate(", "(session, build_candidate("),
    ],
    ("publish/approval.py", "gates/test_mass_update.py"): [
        ("elif candidate.needs_approval:", "elif candidate.changeset.base is None:")
    ],
    ("publish/candidate.py", "publish/test_proposals.py"): [
        ("bool(self.reasons or self.proposal)", "bool(self.reasons)")
    ],
    ("publish/prompt.py", "publish/test_publish.py"): [('case "y" | "yes":', "case str():")],
    ("gates/approval.py", "publish/test_publish.py"): [
        ("os.isatty(0) and not get_agent_marker()", "os.isatty(0)")
    ],
    ("publish/proposals.py", "publish/test_proposals.py"): [
        ("rule = pending.local_only_reason or ", "rule = "),
        ("if not remote.accepts_proposals:", "if False:"),
    ],
    ("gates/deferral.py", "publish/test_partial.py"): [
        (" and not reason.remediation", ""),
        ("elif reason.rule not in _COUNTING_RULES:", "elif False:"),
        (" or _is_content(change)", ""),
        ("if has_dependency else", "if False else"),
    ],
    ("publish/partial.py", "publish/test_partial.py"): [(" and not stored.local_only_reason", "")],
    ("publish/exclusions.py", "publish/test_baseline.py"): [
        ("if not (baseline and baseline.is_run_start):", "if True:"),
        ("paths - {*baseline.ingested_paths}", "paths"),
        ("remaining -= included", "included = set()"),
    ],
    # Budget/Stall
    ("commands/pipeline.py", "test_structure.py"): [("if step.is_counted:", "if False:")],
    ("gates/approval.py", "gates/test_budget.py"): [('not in ("y", "yes")', "is None")],
    ("publish/push.py", "gates/test_budget.py"): [("if push.is_substantial", "if True")],
    ("commands/check.py", "gates/test_budget.py"): [
        ('command != pinned_settings["checks"].get(name)', "False")
    ],
    ("runs/engine.py", "runs/test_engine.py"): [
        ("if state.unproductive_steps >= limits.stale:", "if False:"),
        ("if state.same_failure_count >= limits.stale:", "if False:"),
        ("if state.waited_seconds >= limits.wait_minutes * 60:", "if False:"),
        ("if is_over_budget(state, limits) and", "if False and"),
        (" and not call.can_earn_milestone", ""),
        ("if not state.uses_native_tools or streak_length", "if True or streak_length"),
        ("return state.steps_since_milestone // STRICT_BUDGET_FACTOR", "return 0"),
        ("state.recent_compaction_count >= SPIN_COMPACTION_COUNT", "False"),
        ("allows_rereads=state.epoch_has_progress", "allows_rereads=True"),
        ("state.previous_wait_seconds = call.wait_seconds", "pass"),
        ("if is_waiting or outcome.is_missing:", "if is_waiting:"),
    ],
    ("runs/engine.py", "gates/test_budget.py"): [
        (">= limits.repeats:", "> limits.repeats:"),
        (">= limits.near_repeats\n", "> limits.near_repeats\n"),
        ("EscalationLevel.ASK if state.plan_spent else ", ""),
        ("state.calls and state.level not in LEVELS_REQUIRING_USER", "state.calls"),
    ],
    ("runs/novelty.py", "runs/test_engine.py"): [
        (" or self.has_only_numeric_drift", ""),
        ("not (self.is_known_excerpt or ", "not ("),
        (" or evidence.may_have_side_effects", ""),
        ("if is_brief and", "if False and"),
    ],
    ("runs/novelty.py", "runs/test_worktree_state.py"): [
        ("return not seen.has_all(worktree_state.changes)", "return False"),
        ("return has_hashed_targets and not self.changed_files", "return False"),
    ],
    ("runs/novelty.py", "gates/test_budget.py"): [
        (" or has_run_on_state", ""),
        ("if not seen.get([key])", "if True"),
    ],
    ("jobs/limits.py", "jobs/test_limits.py"): [
        (">= job.max_unproductive_runs", "> job.max_unproductive_runs"),
        (">= job.max_pending_proposals", "> job.max_pending_proposals"),
        (">= job.max_runs_per_day", "> job.max_runs_per_day"),
        (" or now > record.started_at + job.timeout_seconds", ""),
    ],
    # Hooks
    ("hooks/shell_guard.py", "hooks/test_hooks.py"): [
        ("if _is_push(command) and", "if False and"),
        ("if action := _get_forbidden_action(command)", 'if action := ""'),
    ],
    ("hooks/run_state.py", "hooks/test_hooks.py"): [
        ("HOOK_HANDOFF.delete(store, command_hash)", "pass")
    ],
    ("hooks/events.py", "hooks/test_hooks.py"): [
        ("if is_before_call and _is_risky_call(event, adapter, raw_payload)", "if False")
    ],
    ("hooks/pre_receive.py", "hooks/test_server.py"): [
        ("if result.unapproved:", "if False:"),
        ("if not repo.is_ancestor(tip, update.new):", "if False:"),
        ("_list_recent_tips(recent_pushes, update.old)", "[update.old]"),
        ("branch=branch,", ""),
        (", *repo.list_branch_aliases(default_ref)", ""),
    ],
    ("gates/signatures.py", "hooks/test_server.py"): [
        ('f"tree {self.tree}", ', ""),
        ("for parent in self.parents", "for parent in ()"),
        ("return result.returncode == 0 and", "return True and"),
    ],
    ("hooks/pre_push.py", "hooks/test_pre_push.py"): [
        ("if is_authorized or", "if True or"),
        ("if get_agent_marker():", "if False:"),
        ("restricted=restricted, ", ""),
    ],
}


class Mutant(NamedTuple):
    source_path: str  # relative to `PACKAGE_DIRECTORY`
    test_path: str  # relative to tests/
    snippet: str
    replacement: str

    def __str__(self):
        return f"{self.source_path}: {self.snippet!r} -> {self.replacement!r}"


class MutantStatus(StrEnum):
    KILLED = "killed"
    SURVIVED = "survived"
    ERROR = "error"  # a fixture or the collection failed, which says nothing about the tests


def list_mutants():
    return [Mutant(*paths, *edit) for paths, edits in MUTATIONS.items() for edit in edits]


def mutate_source(mutant, package_directory):
    """Return the mutated text. Raise ValueError unless `mutant.snippet` occurs exactly once."""
    source = (package_directory / mutant.source_path).read_text()
    if (match_count := source.count(mutant.snippet)) != 1:
        raise ValueError(f"the snippet occurs {match_count} times, expected 1")
    return source.replace(mutant.snippet, mutant.replacement)


def find_invalid_mutants(mutants):
    """Yield an error message for each mutant that does not apply, compile or have a test file."""
    for mutant in mutants:
        try:
            compile(mutate_source(mutant, PACKAGE_DIRECTORY), mutant.source_path, "exec")
            (PROJECT / "tests" / mutant.test_path).stat()
        except (OSError, ValueError, SyntaxError) as error:
            yield f"invalid: {mutant}: {error}"


def run_tests(test_path, keyword, mutant=None):
    """Run `test_path` up to its first failure, on a copy of the package with `mutant` applied."""
    with tempfile.TemporaryDirectory() as directory:
        package_copy = shutil.copytree(PACKAGE_DIRECTORY, Path(directory, "wikitool"))
        if mutant:
            (package_copy / mutant.source_path).write_text(mutate_source(mutant, package_copy))
        options = ["-x", "-n0", "--tb=no", "-rfE", "--color=no", "-k", keyword]
        return subprocess.run(
            [sys.executable, "-m", "pytest", *options, f"tests/{test_path}"],
            cwd=PROJECT,
            # `build_clean_environment` passes PYTHONPATH on to the fork server and the CLI.
            env=os.environ | {"PYTHONPATH": directory},
            capture_output=True,
            text=True,
        )


def run_mutant(mutant, keyword):
    result = run_tests(mutant.test_path, keyword, mutant)
    if result.returncode == pytest.ExitCode.OK:
        return MutantStatus.SURVIVED
    if result.returncode == pytest.ExitCode.TESTS_FAILED and "\nFAILED " in result.stdout:
        return MutantStatus.KILLED
    return MutantStatus.ERROR


def require_passing_tests(test_path, keyword):
    """Exit unless `test_path` passes unmutated, because a failing test would kill any mutant."""
    result = run_tests(test_path, keyword)
    if result.returncode != pytest.ExitCode.OK:
        sys.exit(f"tests/{test_path} does not pass unmutated:\n{result.stdout}{result.stderr}")


def parse_arguments():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("prefix", nargs="?", default="", help="a source path, or its beginning")
    parser.add_argument("--check", action="store_true", help="only validate the snippets")
    parser.add_argument("--sample", type=int, metavar="COUNT", help="run this many, at random")
    parser.add_argument("--seed", type=int, default=0, help="the seed of --sample")
    parser.add_argument("-k", dest="keyword", default="", help="pytest's test filter")
    return parser.parse_args()


def main():
    arguments, mutants = parse_arguments(), list_mutants()
    if error_messages := list(find_invalid_mutants(mutants)):
        sys.exit("\n".join(error_messages))
    if arguments.check:
        print(f"{len(mutants)} mutants are valid")
        return
    mutants = [mutant for mutant in mutants if mutant.source_path.startswith(arguments.prefix)]
    if arguments.sample is not None:
        random.Random(arguments.seed).shuffle(mutants)
        mutants = mutants[: arguments.sample]
    if not mutants:
        sys.exit(f"prefix {arguments.prefix!r} and --sample select no mutant")
    for test_path in sorted({mutant.test_path for mutant in mutants}):
        require_passing_tests(test_path, arguments.keyword)
    killed_count = 0
    for mutant in mutants:
        status = run_mutant(mutant, arguments.keyword)
        killed_count += status is MutantStatus.KILLED
        print(f"{status}: {mutant}", flush=True)
    print(f"{killed_count} of {len(mutants)} mutants were killed")
    sys.exit(killed_count < len(mutants))


if __name__ == "__main__":
    main()
