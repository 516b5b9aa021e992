"""`wikitool run`, with shell commands in the place of an agent."""

import json
import re
import signal
import subprocess
import time
from pathlib import Path

import pytest
import yaml

from support import ACCESS_TOKEN, PROJECT, HookClient, collect_result
from wikitool.jobs.process import LOG_FILE_COUNT, MAX_LOG_BYTES, RotatingLog

PUBLISH = "echo A fact. | wikitool edit p/0 --append && wikitool publish -m Fact"
# One child leaves the process group.
SLEEP = "echo Half done. > draft.md; setsid sleep 60 & echo $$ $! > ../pids; sleep 60"
RECIPES = (PROJECT / "docs/jobs.md").read_text()


def create_job_clone(wiki, name):
    wiki.run_git("clone", "-q", "--depth=1", f"file://{wiki.remote}", wiki.root.parent / name)
    clone = type(wiki)(wiki.root.parent / name, wiki.env)
    clone.allow_remotes({"url": wiki.remote, "proposals": True})
    return clone


def read_events(wiki):
    lines = (wiki.root.parent / "events.jsonl").read_text().splitlines()
    return [json.loads(line)["event"] for line in lines]


def show_proposal(wiki, name):
    return wiki.run_git("show", f"wikitool/{name}", cwd=wiki.remote)


def wait_until(predicate):
    deadline = time.monotonic() + 60
    while not predicate():
        assert time.monotonic() < deadline
        time.sleep(0.05)


def start_sleeping_job(wiki):
    process, pid_file = wiki.start("run", "nightly", "--json"), wiki.root.parent / "pids"
    wait_until(lambda: pid_file.exists() and pid_file.read_text())
    return process


def has_job_processes(wiki):
    pids = (wiki.root.parent / "pids").read_text().split()
    return any(
        subprocess.run(["kill", "-0", pid], capture_output=True).returncode == 0 for pid in pids
    )


def test_run_reports_the_commit_that_its_command_published(publish_job):
    wiki = publish_job(f"CLAUDE_CODE_SESSION_ID=s1 sh -c '{PUBLISH}'")
    result = wiki.run("run", "nightly", "--json").assert_exit_code(0).json
    assert (result["outcome"], result["published"]) == ("completed", [wiki.get_remote_tip()])
    assert (result["proposals"], result["tokens"]) == ([], None)
    assert wiki.run_json("status", "--run", result["run"])["calls"] == 2
    assert "published 1 file" in wiki.read_file(".wikitool/logs/nightly.log")


def test_unpublished_settings_are_not_run(publish_job):
    wiki = publish_job("exit 7")
    wiki.write_settings('[jobs.nightly]\ncommand = "true"\n[jobs.other]\ncommand = "true"\n')
    wiki.run("run", "nightly").assert_exit_code(1, "failed", "exited with 7")
    wiki.run("run", "other").assert_exit_code(1, "has no [jobs.other]; its jobs are: nightly")


@pytest.mark.parametrize("variable", ["CLAUDE_CODE_SESSION_ID", "WIKITOOL_JOB"])
def test_agent_or_job_cannot_start_a_job(publish_job, variable):
    wiki = publish_job("touch ../started")
    wiki.run("run", "nightly", env={variable: "x"}).assert_exit_code(43, "may not start a job")
    assert not (wiki.root.parent / "started").exists()


def test_stalled_run_is_ended_and_proposes_only_its_own_work(publish_job):
    loop = "for n in 1 2 3 4 5 6 7 8; do wikitool read p/1; done; sleep 60"
    plan = "wikitool plan Summarize the diary next"
    wiki = publish_job(f"echo Half done. > draft.md; {plan}; {loop}")
    wiki.write_files(
        {"mine.md": "Mine.\n", "diary.md": "Private.\n", ".git/info/exclude": "diary*"}
    )
    tip = wiki.get_remote_tip()
    result = wiki.run("run", "nightly", "--json").assert_exit_code(43).json
    assert (result["outcome"], wiki.get_remote_tip()) == ("stalled", tip)
    patch = show_proposal(wiki, *result["proposals"])
    assert "+Half done." in patch and f"Hand-over from run {result['run']}" in patch
    assert "Mine." not in patch and "diary" not in patch
    assert wiki.run_git("status", "--short") == "?? mine.md"
    assert read_events(wiki) == ["ask", "hold"]


def test_file_that_may_not_be_pushed_does_not_keep_the_pages_local(publish_job):
    wiki = publish_job("echo Half done. > draft.md; cp ../token keys.md")
    wiki.write_files({"../token": ACCESS_TOKEN})
    result = wiki.run("run", "nightly", "--json").assert_exit_code(0, "in this clone only").json
    remote_history = wiki.run_git("log", "--all", "--patch", cwd=wiki.remote)
    assert "+Half done." in remote_history and ACCESS_TOKEN not in remote_history
    assert len(result["proposals"]) == 1 and len(wiki.run_json("inbox")["holds"]) == 2


def test_timeout_ends_processes_that_ignore_sigterm_or_left_the_group(publish_job):
    wiki = publish_job(f"trap '' TERM; {SLEEP}", timeout_seconds=1)
    result = wiki.run("run", "nightly", "--json").assert_exit_code(43).json
    assert result["outcome"] == "timeout" and not has_job_processes(wiki)
    assert "+Half done." in show_proposal(wiki, *result["proposals"])


def test_sigterm_proposes_the_work_although_the_remote_has_moved(publish_job):
    wiki = publish_job(SLEEP)
    process = start_sleeping_job(wiki)
    wiki.run("run", "nightly").assert_exit_code(1, "another job is running")
    other = wiki.create_clone("other")
    other.write_files({"draft.md": "Theirs.\n"})
    other.commit_all()
    other.run_git("push", "-q")
    process.send_signal(signal.SIGTERM)
    result = collect_result(process).assert_exit_code(1, "SIGTERM").json
    assert "+Half done." in show_proposal(wiki, *result["proposals"])
    assert not has_job_processes(wiki)


def test_next_run_proposes_the_work_of_a_killed_runner_but_not_later_edits(publish_job):
    wiki = publish_job(SLEEP, max_runs_per_day=1)
    process = start_sleeping_job(wiki)
    process.kill()
    process.communicate()  # the supervisor has these pipes open until it exits
    assert not has_job_processes(wiki)
    time.sleep(0.05)
    wiki.write_files({"mine.md": "Mine.\n"})
    wiki.run("run", "nightly").assert_exit_code(43, "max_runs_per_day")
    (pending,) = wiki.run_json("inbox")["holds"]
    assert "+Half done." in show_proposal(wiki, pending["proposal"])
    assert wiki.run_git("status", "--short") == "?? mine.md"


def test_work_waits_for_an_unreachable_remote(publish_job):
    wiki = publish_job("echo Half done. > draft.md; mv ../remote.git ../moved", max_runs_per_day=1)
    result = wiki.run("run", "nightly", "--json").assert_exit_code(1, "still in the work tree")
    assert result.json["outcome"] == "failed"
    wiki.run("run", "nightly").assert_exit_code(1, "cannot reach")
    (wiki.root.parent / "moved").rename(wiki.remote)
    wiki.run("run", "nightly").assert_exit_code(43)
    (pending,) = create_job_clone(wiki, "owner").run_json("inbox")["holds"]
    assert "+Half done." in show_proposal(wiki, pending["proposal"])


def test_fresh_clones_pause_the_job_until_a_user_resumes_it(publish_job):
    wiki = publish_job("true", max_unproductive_runs=2)
    clones = [create_job_clone(wiki, f"night-{index}") for index in range(3)]
    processes = [clone.start("run", "nightly", "--json") for clone in clones[:2]]
    assert [collect_result(process).json["outcome"] for process in processes] == ["no-progress"] * 2
    assert (
        clones[2].run("run", "nightly", "--json").assert_exit_code(43).json["outcome"] == "paused"
    )
    events = read_events(wiki)
    clones[0].run("run", "nightly").assert_exit_code(43, "--job nightly")
    assert set(events) == {"paused"} and read_events(wiki) == events
    inbox = wiki.run("inbox", "--check", "--json").assert_exit_code(1).json
    assert [job["job"] for job in inbox["paused_jobs"]] == ["nightly"]
    outcomes = [run["outcome"] for run in wiki.run_json("review", "--since", "7d")["runs"]]
    assert outcomes.count("no-progress") == 2 and "paused" in outcomes
    arguments = ("--override-budget", "Fixed", "--job", "nightly")
    wiki.run(*arguments).assert_exit_code(43, "only a person")
    wiki.run_in_terminal(*arguments).assert_exit_code(0, "is resumed")
    assert clones[2].run_json("run", "nightly")["outcome"] == "no-progress"


def test_history_stays_local_unless_the_allowlist_permits_proposals(publish_job):
    wiki = publish_job("true", max_unproductive_runs=1)
    wiki.allow_remotes(wiki.remote)
    assert [wiki.run_json("run", "nightly")["outcome"] for _ in "12"] == ["no-progress", "paused"]
    assert wiki.run_git("for-each-ref", "--format=%(refname)", cwd=wiki.remote) == "refs/heads/main"


def test_proposal_covers_its_task_until_it_is_rejected(publish_job, published):
    published.write_files({"raw/bees.txt": "Bees dance.\n"})
    wiki = publish_job("echo 'They sing [[bees.txt]].' > bees.md", skip_if_no_work=True)
    (name,) = wiki.run_json("run", "nightly")["proposals"]
    owner = create_job_clone(wiki, "owner")
    assert owner.run_json("run", "nightly")["outcome"] == "skipped"
    owner.run_in_terminal("reject", name, "Bees do not sing").assert_exit_code(0)
    todo = create_job_clone(wiki, "next").run_json("todo")
    task = {"kind": "ingest-source", "path": "raw/bees.txt", "next": "wikitool ingest raw/bees.txt"}
    assert todo["tasks"] == [task]
    assert [rejection["reason"] for rejection in todo["rejections"]] == ["Bees do not sing"]


def test_todo_lists_outdated_pages_first_in_under_2_kb(wiki):
    wiki.write_files({"raw/a.txt": "First.\n", "a.md": "See [[a.txt]].\n"})
    wiki.run_ok("ingest", "raw/a.txt")
    wiki.write_files({f"raw/источник-{index}.txt": "Text.\n" for index in range(200)})
    wiki.write_files({"raw/a.txt": "Second.\n"})
    result = wiki.run_ok("todo", "--json")
    assert len(result.text.encode()) < 2000
    assert result.json["tasks"][0]["kind"] == "update-page"
    assert len(result.json["tasks"]) + result.json["more"] == 201
    assert len(wiki.run_json("todo", "--all")["tasks"]) == 201


def test_hooks_count_all_sessions_of_a_job_as_one_run(wiki):
    wiki.env |= {"WIKITOOL_JOB": "nightly", "WIKITOOL_RUN": "nightly-1"}
    agent = HookClient(wiki, "claude-code")
    for agent.session in ("s1", "s2"):
        agent.send_prompt("Work")
        agent.run_shell_call(f"ls {agent.session}", agent.session)
    assert wiki.run_json("status", "--run", "nightly-1")["spent"] == 2


def test_log_is_capped(tmp_path):
    log = RotatingLog(tmp_path / "job.log")
    for _ in range(4 * LOG_FILE_COUNT):
        log.append(b"x" * (MAX_LOG_BYTES // 2))
    assert [file.stat().st_size for file in tmp_path.iterdir()] == [MAX_LOG_BYTES] * LOG_FILE_COUNT


def test_command_finishes_if_its_log_cannot_be_written(publish_job):
    wiki = publish_job("seq 100000; echo Done. > draft.md")
    wiki.write_files({".wikitool/logs": "not a directory"})
    assert wiki.run_json("run", "nightly")["outcome"] == "completed"


@pytest.mark.parametrize("pattern", [r"(?m)^17 3 \* \* \* (.*)", r"ExecStart=(.*)"])
def test_scheduler_recipe_runs_the_job(publish_job, pattern):
    wiki = publish_job("echo Done. > draft.md")
    command = re.search(pattern, RECIPES)[1].replace("/home/me/wiki", str(wiki.root))
    subprocess.run(command, shell=True, cwd=wiki.root, env=wiki.env, check=True)
    assert wiki.run_git("branch", "--list", "wikitool/*", cwd=wiki.remote)


def test_workflow_publishes_from_a_depth_1_clone(publish_job):
    wiki = publish_job(PUBLISH)
    tip, clone = wiki.get_remote_tip(), create_job_clone(wiki, "runner")
    Path(clone.root, ".wikitool-remotes.json").unlink()
    Path(wiki.env["HOME"], ".gitconfig").unlink()
    workflow = yaml.safe_load((PROJECT / "docs/nightly.yml").read_text())
    env = {"GITHUB_SERVER_URL": f"file://{wiki.remote.parent}", "GITHUB_REPOSITORY": "remote.git"}
    for step in workflow["jobs"]["nightly"]["steps"][3:]:  # those after the checkout
        command = ["bash", "-eo", "pipefail", "-c", step["run"]]
        subprocess.run(command, cwd=clone.root, env=wiki.env | workflow["env"] | env, check=True)
    assert wiki.run_git("rev-parse", "main^", cwd=wiki.remote) == tip
