"""Compares every command's exit code, JSON, files and stored formats with expected/*.yaml.

After an intended change, run `./dev pytest tests/golden --update-golden` and review the diff.
"""

import difflib
import json
import re
import shutil
from dataclasses import fields
from pathlib import Path

import pytest
import yaml
from recorder import Recorder

from support import WIKITOOL, configure_signer, create_ssh_key
from wikitool.api import Watch

EXPECTED_DIRECTORY = Path(__file__).with_name("expected")
PAGE_COUNT = 14
MINING_PAGE = """\
---
type: concept
tags: [bitcoin]
---
# Mining

Miners find a block every ten minutes. See [[pow]] and [the wallet](../wallet.md).

## Hash rate

It rises.

## Pools

They share rewards.

## Trivia

None.
"""
# By program: its settings file, its shell tool, and its events before a call, after a call, at a
# user's prompt and at the start of a session.
STANDARD_EVENTS = ("PreToolUse", "PostToolUse", "UserPromptSubmit", "SessionStart")
HOOK_PROTOCOLS = {
    "claude-code": (".claude/settings.local.json", "Bash", STANDARD_EVENTS),
    "codex": (".codex/hooks.json", "Bash", STANDARD_EVENTS),
    "copilot-cli": (".github/hooks/wikitool.json", "Bash", STANDARD_EVENTS),
    "gemini-cli": (
        ".gemini/settings.json",
        "run_shell_command",
        ("BeforeTool", "AfterTool", "BeforeAgent", None),
    ),
    "opencode": (".opencode/plugins/wikitool.js", "bash", ("Before", "After", "Prompt", "Session")),
}
TOOL_RESULTS = {
    "claude-code": {"tool_response": {"stdout": "same", "stderr": ""}},
    "codex": {"tool_response": "same"},
    "copilot-cli": {"tool_result": {"text_result_for_llm": "same"}},
    "gemini-cli": {"tool_response": {"llmContent": "Output: same"}},
    "opencode": {"tool_response": {"output": "same", "metadata": {"exit": 0}}},
}


@pytest.fixture
def recorder(empty_directory):
    empty_directory.env["TZ"] = "UTC"
    return Recorder(empty_directory)


@pytest.fixture
def assert_golden(request):
    def compare(name, recorder):
        path = EXPECTED_DIRECTORY / f"{name}.yaml"
        actual = recorder.format_yaml()
        if request.config.getoption("--update-golden"):
            path.write_text(actual)
        expected_lines, actual_lines = path.read_text().splitlines(), actual.splitlines()
        diff = difflib.unified_diff(expected_lines, actual_lines, path.name, "actual", lineterm="")
        if report := "\n".join(diff):
            pytest.fail(f"{report}\nIf this is intended, run with --update-golden.", pytrace=False)

    return compare


def create_published_wiki(wiki, settings=None):
    wiki.run_ok("init")
    wiki.write_files({f"p/{number}.md": wiki.build_page(number) for number in range(PAGE_COUNT)})
    if settings:
        wiki.write_settings(settings)
    wiki.connect_remote()
    wiki.approve_publish()


def create_recording(session_id, outputs):
    """Return an ATIF run that repeats one shell call, once for each of `outputs`."""
    call = {"tool_call_id": "1", "function_name": "Bash", "arguments": {"command": "make"}}
    steps = [
        {
            "source": "agent",
            "timestamp": f"2027-01-04T10:00:{index:02}+00:00",
            "tool_calls": [call],
            "observation": {"results": [{"source_call_id": "1", "content": output}]},
        }
        for index, output in enumerate(outputs)
    ]
    return json.dumps({"session_id": session_id, "steps": steps})


def list_commands(wiki, *group):
    """Return the full name of each command that --help lists."""
    _, _, section = wiki.run_ok(*group, "--help").stdout.partition("\nCommands:\n")
    names = re.findall(r"(?m)^  ([a-z][\w-]*)", section)
    if not names:
        return [" ".join(group)]
    return [command for name in names for command in list_commands(wiki, *group, name)]


def test_every_command_has_a_successful_golden_call(empty_directory):
    successful_calls = [
        f"{step['command']} "
        for path in EXPECTED_DIRECTORY.glob("*.yaml")
        for step in yaml.load(path.read_text(), yaml.CSafeLoader)["steps"]
        if "command" in step and step["exit_code"] == 0
    ]
    commands = list_commands(empty_directory)
    assert {"init", "hooks install"} <= set(commands)
    missing = [c for c in commands if not any(s.startswith(f"{c} ") for s in successful_calls)]
    assert missing == []


def test_setup_and_usage_errors(recorder, assert_golden):
    wiki, run = recorder.wiki, recorder.run
    run("--version")
    run("--completion bash")
    run("--completion csh")
    run("")
    run("no-such-command")
    run("ls")
    run("init")
    run("init")
    run("init ../relayed --approval relayed")
    run("init --approval nobody")
    run("read")
    run("ls --no-such-option")
    run("--run other ls")
    wiki.write_settings("[budget]\nno_such_key = 1\n")
    run("ls")
    assert_golden("setup", recorder)


def test_reading_and_searching(recorder, assert_golden):
    wiki, run = recorder.wiki, recorder.run
    wiki.run_ok("init")
    wiki.write_files(
        {"concepts/mining.md": MINING_PAGE, "wallet.md": "# Wallet\n\n[[mining#Pools]]\n"}
    )
    wiki.write_files({"../talk.html": "<title>Talk</title><h1>Talk</h1><p>On mining.</p>"})
    run("ingest ../talk.html")
    run("ingest ../talk.html")
    run("ingest - --name notes.txt", stdin="Notes on wallets.\n")
    run("ingest missing.pdf")
    run("ls concepts")
    run("ls raw -n 1")
    run("ls missing")
    run("read mining")
    run("read 'mining#Pools' wallet:1-1")
    run("read mining --lines 5-7")
    run("read mining --outline")
    run("read minning")
    run("read 'mining#Missing'")
    run("read ../talk.html")
    run("search miners")
    run("search '\"ten minutes\"' --folder concepts -n 1")
    run("search --exact '[[mining'")
    run("search --tag bitcoin --type concept --where type=concept")
    run("search zebra")
    run("links mining")
    run("links 'mining#Pools'")
    run("links missing")
    assert_golden("reading", recorder)


def test_editing_pages(recorder, assert_golden):
    wiki, run = recorder.wiki, recorder.run
    wiki.run_ok("init")
    run("write concepts/mining", stdin=MINING_PAGE)
    run("write concepts/pow", stdin="---\ntags: [work]\n---\n# PoW\n\nSee [[mining#Pools]].\n")
    run("write wallet", stdin="# Wallet\n\n[Mining](concepts/mining.md#hash-rate)\n")
    run("write wallet", stdin="# Wallet\n")
    run("write wallet --replace", stdin="# Wallet\n\n[Rate](concepts/mining.md#hash-rate)\n")
    run("write ../outside", stdin="# Outside\n")
    run("edit mining --old 'ten minutes' --new 'about ten minutes'")
    run("edit mining --old absent --new present")
    run("edit mining --old Min --new MIN")
    run("edit wallet --old Wallet --new Wallets --all")
    run("edit 'mining#Pools' --append --add tags=hardware", stdin="They take a fee.\n")
    run("edit 'mining#Hash rate' --replace", stdin="It doubles.\n")
    run("edit 'mining#Pools' --before 'Hash rate'")
    run("edit 'mining#Pools' --after 'Hash rate'")
    run("edit 'mining#Trivia' --delete")
    run("edit mining --set status=draft --unset type")
    run("edit mining")
    run("index")
    run("log 'ingest | Mining'")
    run("log")
    run("mv concepts/mining topics/bitcoin-mining")
    run("mv 'bitcoin-mining#Pools' 'bitcoin-mining#Mining pools'")
    run("mv topics archive")
    run("mv wallet concepts/pow")
    run("merge pow bitcoin-mining")
    run("merge wallet wallet")
    run("rm wallet")
    run("rm wallet")
    (snapshot, *_) = run("restore")["snapshots"]
    run(f"restore {snapshot['id']} wallet.md")
    run("restore 999")
    run("read wallet", run="stale-reader")
    wiki.write_files({"wallet.md": "# Changed by another writer\n"})
    run("write wallet --replace", stdin="# Overwritten\n", run="stale-reader")
    assert_golden("editing", recorder)


def test_linting(recorder, assert_golden):
    wiki, run = recorder.wiki, recorder.run
    create_published_wiki(wiki)
    wiki.run_ok("index")
    run("lint")
    wiki.run_ok("publish")
    wiki.run_ok("ingest", "-", "--name", "uncited.txt", stdin="A source.\n")
    wiki.write_files(
        {
            "broken.md": "# Broken\n\n[[missing]] [[p/1#Absent]] [case](P/2.md) [[twin]]\n",
            "bad-yaml.md": "---\ntags: [a\n---\n# Bad\n",
            "a/twin.md": "# Twin\n",
            "b/twin.md": "# Twin\n\n<<<<<<< ours\none\n=======\ntwo\n>>>>>>> theirs\n",
        }
    )
    for options in ("--all", "broken.md", "--changed", "--base HEAD", "--kind orphan", "--fix"):
        run(f"lint {options}")
    run("lint --kind no-such-kind")
    run("lint --base no-such-ref")
    assert_golden("linting", recorder)


def test_publishing_and_syncing(recorder, assert_golden):
    wiki, run = recorder.wiki, recorder.run
    wiki.run_ok("init")
    wiki.write_files({f"p/{number}.md": wiki.build_page(number) for number in range(PAGE_COUNT)})
    run("publish")
    wiki.run_git("remote", "add", "origin", wiki.create_bare_repo("remote.git"))
    for command in ("publish", "sync", "inbox"):
        run(command)
    wiki.allow_remotes(wiki.remote)
    token = run("publish -m 'First pages'")["token"]
    run(f"publish --confirm {token}")
    recorder.run_in_terminal(f"publish --confirm {token}", typed="n\n")
    recorder.run_in_terminal(f"publish --confirm {token}")
    recorder.run_in_terminal(f"publish --confirm {token}")
    run("publish")
    wiki.edit_pages([0, 1])
    run("diff")
    run("diff p/0.md")
    run("publish --dry-run")
    run("publish p/0.md -m 'One page' --remote origin")
    run("publish --remote missing")
    run("publish")
    run("undo")
    run("undo no-such-commit")
    run("publish -m 'Undo'")
    other = wiki.create_clone("other")
    other.edit_pages([2, 3], "Their edit.")
    other.run_ok("publish", "-m", "Their edits")
    wiki.edit_pages([3], "Our edit.")
    run("publish")
    run("sync --remote origin")
    run("publish")
    wiki.write_files({"p/3.md": wiki.build_page(3) + "Their edit.\nOur edit.\n"})
    run("publish -m 'Resolve'")
    run("sync")
    run("verify HEAD~1 HEAD --folder . --branch main")
    run("verify HEAD no-such-commit")
    recorder.record_repository("remote", wiki.remote)
    recorder.record_repository("clone", wiki.root)
    wiki.remote.rename(wiki.root.parent / "moved.git")
    run("sync")
    assert_golden("publishing", recorder)


def test_doctor_and_published_work(recorder, assert_golden):
    wiki, run = recorder.wiki, recorder.run
    wiki.run_ok("init")
    wiki.run_ok("hooks", "install", "git")
    run("doctor")
    wiki.connect_remote()
    recorder.run_in_terminal(f"publish --confirm {run('publish')['token']}")
    run("doctor --remote origin")
    wiki.write_files({"note.md": "Text.\n"})
    wiki.run_in_terminal("publish")
    run("review HEAD")
    assert_golden("doctor", recorder)


def test_mass_update_rules(recorder, assert_golden):
    wiki, run = recorder.wiki, recorder.run
    create_published_wiki(wiki)
    changes = [
        {"keys.md": "ghp_" + "aB3dE5gH7jK9mN1pQ3sT5vW7yZ9bC1eF3hJ5\n"},
        {"AGENTS.md": "New instructions.\n"},
        {"wikitool.toml": "[mass_update]\ndeleted = 99\n"},
        {"run.sh": "echo hello\n"},
    ]
    for files in changes:
        wiki.write_files(files)
        run("publish --dry-run")
        wiki.run_git("stash", "--include-untracked")
    wiki.write_files({".git/info/exclude": "private/\n.wikitool-remotes.json\n"})
    wiki.write_files({"private/pay.md": "# Pay\n\nA private figure.\n"})
    run("ingest private/pay.md")
    run("mv private/pay pay")
    run("publish --dry-run")
    assert_golden("mass_update", recorder)


def test_holds_and_proposals(recorder, assert_golden):
    wiki, run = recorder.wiki, recorder.run
    create_published_wiki(wiki, '[notify]\ncommand = "cat >> ../notifications.jsonl"\n')
    run("inbox --check")
    run("review")
    wiki.delete_pages(range(6))
    token = run("publish -m 'Delete six'", run="night")["token"]
    run("inbox --check --since 3d --remote origin")
    run("inbox --since soon")
    run("status", run="night")
    run(f"review {token}")
    run(f"review {token} --html ../review.html --remote origin")
    run("review 000000000000")
    run(f"reject {token} 'Keep them'")
    run(f"reject {token} 'Again'")
    run("recall", run="night")
    run(f"review {token}")
    wiki.delete_pages(range(1, 7))
    token = run("publish -m 'Local proposal'")["token"]
    run(f"propose {token}")
    run("propose 000000000000")
    recorder.record_repository("clone with a local proposal", wiki.root)
    recorder.run_in_terminal("review", typed="n\n")
    recorder.run_in_terminal("review")
    wiki.allow_remotes({"url": wiki.remote, "proposals": True})
    wiki.delete_pages(range(7, 13))
    token = run("publish -m 'Shared proposal'")["token"]
    run(f"propose {token}")
    recorder.record_repository("remote with a proposal", wiki.remote)
    reviewer = wiki.create_clone("reviewer")
    reviewer.allow_remotes({"url": wiki.remote, "proposals": True})
    (hold,) = run("inbox", wiki=reviewer)["holds"]
    recorder.run_in_terminal(f"publish --confirm {hold['token']}", wiki=reviewer)
    recorder.record_repository("remote after the approval", wiki.remote)
    run("inbox")
    run("report")
    notifications = wiki.read_file("../notifications.jsonl").splitlines()
    recorder.record_value("notifications", list(map(json.loads, notifications)), ["text"])
    assert_golden("holds", recorder)


def test_relayed_approval(recorder, assert_golden):
    wiki, run = recorder.wiki, recorder.run
    create_published_wiki(wiki, 'approval = "relayed"\n')
    wiki.delete_pages(range(6))
    token = run("publish", run="chat")["token"]
    run(f"publish --confirm {token}", run="chat")
    recorder.record_repository("remote", wiki.remote)
    assert_golden("relayed", recorder)


def test_signed_approval_and_git_hooks(recorder, assert_golden):
    wiki, run = recorder.wiki, recorder.run
    create_published_wiki(wiki)
    key_path = create_ssh_key(wiki.root.parent / "key")
    configure_signer(wiki, key_path)
    wiki.approve_publish()
    run("hooks install server", cwd=wiki.remote)
    run("hooks check server", cwd=wiki.remote)
    wiki.edit_pages([13])
    wiki.commit_all()
    recorder.push("small change")
    wiki.delete_pages(range(6))
    wiki.commit_all()
    recorder.push("large change, pre-receive hook")
    run("verify HEAD~1 HEAD")
    run("hooks install git")
    recorder.push("large change, pre-push hook")
    token = run("publish")["token"]
    recorder.run_in_terminal(f"publish --confirm {token} --key {key_path}")
    run("verify HEAD~2 HEAD --branch main")
    recorder.record_repository("remote", wiki.remote)
    run("hooks remove git")
    run("hooks remove server", cwd=wiki.remote)
    assert_golden("signed", recorder)


def test_budget_and_stalls(recorder, assert_golden):
    wiki, run = recorder.wiki, recorder.run
    wiki.run_ok("init")
    wiki.write_settings('[checks]\ndraft = "test -e draft.md"\n')
    wiki.write_files({"page.md": "# Page\n"})
    run("status", run="agent")
    run("check", run="agent")
    run("check missing")
    run("write draft", stdin="# Draft\n", run="agent")
    run("check draft", run="agent")
    run("write scratch", stdin="# Scratch\n", run="agent")
    for _ in range(5):
        run("read page", run="agent")
    run("plan 'Reading again did not help'", run="agent")
    for _ in range(12):
        if run("read page", run="agent")["rung"] == "abort":
            break
    run("status --run agent")
    run("recall --run agent")
    run("status --run missing")
    run("inbox")
    run("report --run agent --html ../report.html")
    run("--override-budget 'Go on' --run agent")
    recorder.run_in_terminal("--override-budget 'Go on' --run agent")
    run("read draft", run="agent")
    snapshots = run("restore")["snapshots"]
    for snapshot in sorted(snapshots, key=lambda snapshot: snapshot["id"]):
        run(f"restore {snapshot['id']}")
    assert_golden("budget", recorder)


def test_replay_report_and_calibrate(recorder, assert_golden):
    wiki, run = recorder.wiki, recorder.run
    wiki.run_ok("init")
    wiki.write_files({"../runs/loop.json": create_recording("loop", ["same"] * 9)})
    wiki.write_files({"../runs/healthy.json": create_recording("healthy", ["one", "two", "three"])})
    run("replay ../runs")
    run("replay missing.json")
    run("report ../runs")
    run("calibrate ../runs")
    run("calibrate --write")
    recorder.run_in_terminal("calibrate --write")
    assert_golden("measuring", recorder)


def test_jobs(recorder, assert_golden):
    wiki, run = recorder.wiki, recorder.run
    job = "command = 'mv ../draft.md . || true'\nmax_unproductive_runs = 1\nskip_if_no_work = true"
    create_published_wiki(wiki, f"[jobs.nightly]\n{job}\n")
    wiki.allow_remotes({"url": wiki.remote, "proposals": True})
    run("run nightly")
    wiki.write_files({"raw/paper.txt": "A paper.\n", "../draft.md": "A draft.\n"})
    run("todo")
    for _ in range(3):
        run("run nightly")
    run("inbox")
    recorder.run_in_terminal("--override-budget Fixed --job nightly")
    recorder.record_repository("remote", wiki.remote)
    assert_golden("jobs", recorder)


def test_demo(recorder, assert_golden):
    recorder.run("demo")
    assert_golden("demo", recorder)


@pytest.mark.parametrize("program", HOOK_PROTOCOLS)
def test_agent_hooks(recorder, assert_golden, program):
    wiki, run = recorder.wiki, recorder.run
    settings_path, shell_tool, (before, after, prompt, session) = HOOK_PROTOCOLS[program]
    # `hooks check` runs the agent programs on PATH, so hide any that are installed.
    bin_directory = wiki.root.parent / "bin"
    bin_directory.mkdir()
    for executable in ("git", "sh", "cat"):
        (bin_directory / executable).symlink_to(shutil.which(executable))
    wiki.env["PATH"] = f"{Path(WIKITOOL).parent}:{bin_directory}"
    wiki.run_ok("init")
    run(f"hooks check {program}")
    run(f"hooks install {program}")
    run(f"hooks check {program}")
    settings_text = wiki.read_file(settings_path).rpartition("const settings = ")[2]
    hooks = json.JSONDecoder().raw_decode(settings_text)[0]["hooks"]

    def send_event(event, label, **payload):
        payload |= {"hook_event_name": event, "session_id": "session", "cwd": str(wiki.root)}
        return recorder.send_hook_event(hooks[event][-1]["hooks"][0]["command"], label, payload)

    def send_shell_event(event, command, **payload):
        payload |= {"tool_name": shell_tool, "tool_input": {"command": command}}
        return send_event(event, f"{event}: {command}", **payload)

    send_event(prompt, prompt, prompt="Begin.")
    for command in ("git push", "rm -r .wikitool", "wikitool --override-budget yes", "wikitool ls"):
        send_shell_event(before, command)
    if session in hooks:
        send_event(session, f"{session} after compaction", source="compact")
    for _ in range(11):
        if not send_shell_event(before, "make"):
            send_shell_event(after, "make", **TOOL_RESULTS[program])
    recorder.send_hook_event(hooks[before][-1]["hooks"][0]["command"], "invalid JSON", "{")
    run("status --run session")
    run(f"hooks remove {program}")
    run("hooks install no-such-program")
    assert_golden(f"hooks_{program.replace('-', '_')}", recorder)


def test_python_api(recorder, assert_golden):
    journal = []
    watch = Watch(repeats=4, record=journal.append)

    def record_decision(label, decision):
        names = [field.name for field in fields(decision) if not field.name.startswith("_")]
        recorder.record_value(label, {n: getattr(decision, n) for n in names}, ["message"])

    def call_tool(count, **options):
        for _ in range(count):
            decision = watch.ask("shell", {"command": "cat notes.md"}, at=1.0, **options)
            record_decision("ask", decision)
            if decision.allowed:
                record_decision("report", watch.report(decision, "Same.", at=1.0, tokens=10))

    call_tool(4)
    call_tool(2, agent="sub-agent", step=1)
    watch.planned("Try another file", at=1.0)
    watch.compacted(at=1.0)
    call_tool(5)
    watch.user_spoke(at=1.0)
    watch.override("Go on", at=1.0)
    watch.milestone("tests pass", at=1.0)
    call_tool(1)
    recorder.record_value("journal", journal)
    for limits in ({"mode": "obsrve"}, {"no_such_limit": 1}):
        with pytest.raises((TypeError, ValueError)) as error:
            Watch(**limits)
        recorder.record_value("invalid limits", limits | {"is_type_error": error.type is TypeError})
    assert_golden("api", recorder)
