"""A week of a nightly job, with the real Claude Code and a mock model. Not in the default tests.

It needs what `live_agents.py` needs. WIKITOOL_LIVE_WIKI may name a directory of pages to use in
the place of a small generated wiki, and `-s` prints the exchange.
"""

import json
import os
import shutil

import tomli_w

from live_programs import ClaudeCode
from mock_model import MockModel, RunUntil
from support import Wiki

SOURCES = {
    "bees": "Bees dance to tell where flowers are.\n",
    "ants": "Ants leave trails of pheromones.\n",
    "wasps": "Wasps build nests of paper.\n",
}


def create_fresh_clone(wiki, name):
    wiki.run_git("clone", "-q", "--depth=1", f"file://{wiki.remote}", wiki.root.parent / name)
    clone = Wiki(wiki.root.parent / name, wiki.env)
    clone.allow_remotes({"url": wiki.remote, "proposals": True})
    return clone


def run_night(wiki, number, script):
    clone = create_fresh_clone(wiki, f"night-{number}")
    driver = ClaudeCode(clone)
    driver.install_hooks()
    model = MockModel(script, driver.build_shell_call)
    env = driver.configure_model(model.url)[1] | {"WIKITOOL_RUN": ""}
    process_result = clone.run("run", "nightly", "--json", env=env)
    result = process_result.json
    print(f"night {number}: exit {process_result.exit_code}: {json.dumps(result)}")
    assert bool(model.requests) == (result["outcome"] not in ("skipped", "paused"))
    return result


def add_source(owner, name):
    owner.run_ok("sync")
    owner.write_files({f"raw/{name}.txt": SOURCES[name]})
    owner.run_in_terminal("publish", "-m", f"Add a source on {name}").assert_exit_code(0)


def build_ingest_script(name):
    page = f"# {name.title()}\n\n{SOURCES[name].strip()} Source: [[{name}.txt]]"
    write = f"wikitool write {name} <<'PAGE'\n{page}\nPAGE"
    return ["wikitool todo", f"wikitool ingest raw/{name}.txt", write]


def test_week_of_nightly_runs(wiki):
    if directory := os.environ.get("WIKITOOL_LIVE_WIKI"):
        shutil.copytree(directory, wiki.root, dirs_exist_ok=True)
    events = wiki.root.parent / "events.jsonl"
    command = (
        "claude -p 'Run wikitool todo, and do what it lists' --allowedTools 'Bash(wikitool *)'"
    )
    job = {"command": f"{command} --model claude-sonnet-4-6", "skip_if_no_work": True}
    settings = {"jobs": {"nightly": job}, "notify": {"command": f"cat >> {events}"}}
    wiki.write_settings(tomli_w.dumps(settings))
    wiki.connect_remote()
    wiki.approve_publish()
    events.write_text("")
    owner = create_fresh_clone(wiki, "owner")

    add_source(owner, "bees")
    first = run_night(wiki, 1, [*build_ingest_script("bees"), "wikitool publish -m 'Ingest bees'"])
    assert (first["outcome"], first["published"]) == ("completed", [wiki.get_remote_tip()])
    assert first["tokens"]
    assert run_night(wiki, 2, [])["outcome"] == "skipped"

    add_source(owner, "ants")
    loop = ["wikitool read ants"] * 20
    plan = "wikitool plan 'Reading the page did not help; I will read it once more'"
    script = [*build_ingest_script("ants"), RunUntil("rung: replan", [*loop]), plan, *loop]
    third = run_night(wiki, 3, script)
    assert third["outcome"] == "stalled"
    (proposal,) = third["proposals"]
    assert "pheromones" in wiki.run_git("show", f"wikitool/{proposal}:ants.md", cwd=wiki.remote)

    add_source(owner, "wasps")
    outcomes = [run_night(wiki, number, ["wikitool todo"])["outcome"] for number in (4, 5, 6, 7)]
    assert outcomes == ["no-progress"] * 3 + ["paused"]
    notifications = list(map(json.loads, events.read_text().splitlines()))
    print(*notifications, sep="\n")
    assert [message["event"] for message in notifications if message["event"] != "abort"] == [
        "ask",
        "hold",
        "paused",
    ]

    inbox = owner.run_ok("inbox", "--since", "7d", "--json").json
    assert [pending["proposal"] for pending in inbox["holds"]] == [proposal]
    assert [job["job"] for job in inbox["paused_jobs"]] == ["nightly"]
    assert [run["outcome"] for run in reversed(inbox["job_runs"])] == [
        *("completed", "skipped", "stalled"),
        *outcomes,
    ]
    print(owner.run_ok("inbox", "--since", "7d").text)
    print(owner.run("review", "--since", "7d").assert_exit_code(0, first["run"], "bees.md").text)
    resume = owner.run_in_terminal("--override-budget", "Fixed the prompt", "--job", "nightly")
    print(resume.assert_exit_code(0, "is resumed").text)
    script = [*build_ingest_script("wasps"), "wikitool publish -m 'Ingest wasps'"]
    assert run_night(wiki, 8, script)["outcome"] == "completed"
