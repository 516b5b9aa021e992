"""The installed hooks, run on the payloads that each agent CLI sends."""

import json
import sqlite3
import sys

import pytest

from shell_corpus import ALLOWED, DENIED, parse_corpus
from support import ALLOWLIST, HookClient, collect_result
from wikitool.agents.registry import ADAPTER_NAMES, get_adapter, list_adapters

for_each_program = pytest.mark.parametrize("program", ADAPTER_NAMES)
SHELL_VARIABLES = {
    "claude-code": {"CLAUDE_CODE_SESSION_ID": "s1"},
    "codex": {"CODEX_SESSION_ID": "s1"},
    "copilot-cli": {"COPILOT_AGENT_SESSION_ID": "s1"},
    "gemini-cli": {"GEMINI_CLI": "1"},
    "hermes": {"HERMES_SESSION_ID": "s1"},
    "opencode": {"OPENCODE": "1", "WIKITOOL_OPENCODE_ROOT": "s1"},
}


def get_denial_reason(agent, response):
    """Assert that `response` is a denial in the agent CLI's exact format; return its reason."""
    fields = response.get("hookSpecificOutput", response)
    reason = fields.get("permissionDecisionReason") or response.get("reason") or response["deny"]
    decision = {"permissionDecision": "deny", "permissionDecisionReason": reason}
    expected_responses = {
        "copilot-cli": decision,
        "gemini-cli": {"decision": "deny", "reason": reason},
        "hermes": {"deny": reason},
        "opencode": {"deny": reason, "end": False},
    }
    default_response = {"hookSpecificOutput": {"hookEventName": "PreToolUse", **decision}}
    assert response == expected_responses.get(agent.program, default_response)
    return reason


def get_model_context(response):
    fields = response.get("hookSpecificOutput", response)
    return fields.get("additionalContext") or fields.get("say", "")


def run_in_agent_shell(agent, *arguments, **variables):
    env = SHELL_VARIABLES[agent.program] | {"WIKITOOL_RUN": ""} | variables
    return agent.wiki.run(*arguments, env=env)


@pytest.mark.parametrize(
    ("corpus", "denied"), [(DENIED, True), (ALLOWED, False)], ids=["denied", "allowed"]
)
def test_shell_corpus_is_classified_correctly(published, corpus, denied):
    published.run_git("init", "-q", published.root.parent / "other")
    published.run_ok("hooks", "install", *ADAPTER_NAMES, "git")
    published.write_files({".codex/config.toml": ""})  # untracked, so `git clean` would take it
    agent, misclassified = HookClient(published, "codex"), []
    for index, command in enumerate(parse_corpus(corpus)):
        agent.session = f"s{index}"
        if bool(agent.send_before(command)) != denied:
            misclassified.append(command)
    assert misclassified == [] and index > 50


@for_each_program
def test_stalled_run_escalates_to_abort(wiki, program):
    agent = HookClient(wiki, program)
    wiki.write_files({"draft.md": "Half done."})
    notices = [get_model_context(agent.run_shell_call("ls", "a")) for _ in range(4)]
    assert list(map(bool, notices)) == [False, False, True, True]
    assert "wikitool plan" in get_denial_reason(agent, agent.run_shell_call("ls", "a"))
    assert (
        agent.send_before("cd p && wikitool status 2>&1 | head")
        == agent.send_before(tool="AskUserQuestion")
        == {}
    )
    assert agent.send_before("wikitool plan 'Listing told me nothing new'") == {}
    wiki.run_ok("plan", "Listing told me nothing new", run="someone-else")
    assert agent.get_status()["rung"] == "ok"
    responses = [agent.run_shell_call("ls", "a") for _ in range(5)]
    assert "rung: ask" in get_denial_reason(agent, responses[-1])
    get_denial_reason(agent, agent.send_before("wikitool status; ls"))
    agent.send_prompt("<task-notification>done</task-notification>")
    agent.send_prompt("wikitool: check the status first")
    assert agent.get_status()["rung"] == "ask"
    agent.send_prompt("Try the other directory.")
    assert agent.get_status()["rung"] == "ok"
    for _ in range(11):
        response = agent.run_shell_call("ls", "a")
    ends_run = response.get("continue") is False or response.get("end") is True
    assert ends_run == (program not in ("codex", "copilot-cli", "hermes"))
    assert ("hookSpecificOutput" in response) == (program in ("claude-code", "codex"))
    assert "draft.md" in wiki.read_file(".wikitool/snapshots/1-abort-handover.md")
    agent.send_prompt("Go on.")
    assert agent.get_status()["rung"] == "abort"


@for_each_program
def test_compaction_triggers_recall(wiki, program):
    agent = HookClient(wiki, program)
    agent.run_shell_call("cat notes.md", "Some notes")
    records = {
        "gemini-cli": {"id": "1", "type": "user", "content": [{"text": "<state_snapshot>"}]},
        "copilot-cli": {"type": "session.compaction_complete", "data": {"success": True}},
    }
    if program in records:
        files = (agent.transcript, "../home/.copilot/session-state/s1/events.jsonl")
        wiki.write_files(dict.fromkeys(files, json.dumps(records[program]) + "\n"))
        response = agent.run_shell_call("pwd", "/")
        assert get_model_context(agent.run_shell_call("id", "me")) == ""
    else:
        assert agent.send_event(agent.events["session"], source="resume") == {}
        response = agent.send_event(agent.events["session"], source="compact")
    assert "Already read:\n- cat notes.md" in get_model_context(response)


def test_protected_files_are_read_only(wiki):
    agent = HookClient(wiki, "codex")
    (wiki.root / "innocent.md").symlink_to("wikitool.toml")
    for path in (
        ALLOWLIST,
        str(wiki.root / "WikiTool.toml"),
        ".wikitool/x",
        ".git/wikitool.hook",
        *(program.settings_path for program in list_adapters()),
        "innocent.md",
    ):
        agent.session = path
        patch = {
            "command": f"*** Begin Patch\n*** Update File: a.md\n*** Move to: {path}\n*** End Patch"
        }
        for tool, arguments in (
            ("Write", {"file_path": path, "content": ""}),
            ("replace", {"file_path": path}),
            ("apply_patch", patch),
        ):
            assert "agents may only read it" in get_denial_reason(
                agent, agent.send_before(tool=tool, tool_input=arguments)
            )
        assert agent.send_before(tool="read_file", tool_input={"file_path": path}) == {}


@for_each_program
def test_wikitool_call_is_counted_once(wiki, program):
    agent = HookClient(wiki, program)
    for command in ("read index", "raed index", "status"):
        assert agent.send_before(f"wikitool {command}") == {}
        agent.send_after(f"wikitool {command}", run_in_agent_shell(agent, *command.split()).text)
    assert agent.get_status()["calls"] == 2


@for_each_program
def test_call_that_bypassed_hooks_prints_warning(wiki, program):
    assert wiki.run_ok("read", "index", env=SHELL_VARIABLES[program]).stderr == ""
    agent = HookClient(wiki, program)
    run_in_agent_shell(agent, "lint").assert_exit_code(0, f"came through none of {program}'s hooks")
    agent.send_before("sh script-that-calls-it")
    assert "came through" not in run_in_agent_shell(agent, "read", "log").text
    agent.send_after("sh script-that-calls-it", "done")
    another_session = dict.fromkeys(SHELL_VARIABLES[program], "s2")
    run_in_agent_shell(agent, "search", "gates", **another_session).assert_exit_code(
        0, "came through none"
    )


def test_agent_marker_blocks_approval_in_terminal(published):
    published.delete_pages(range(9))
    confirm = ("publish", "--confirm", published.create_pending_review())
    for marker in ("CLAUDE_CODE_CHILD_SESSION", "COPILOT_CLI", "OPENCODE", "QWEN_CODE", "AGENT"):
        published.run_in_terminal(*confirm, env={marker: "1"}).assert_exit_code(
            41, f"{marker} marks an agent"
        )
    published.run_in_terminal(*confirm, env={"CLAUDECODE": "1"}).assert_exit_code(
        0, "published"
    )  # an IDE's terminal


def test_non_ascii_command_is_parsed(wiki):
    agent = HookClient(wiki, "codex")
    (wiki.root / "ссылка").symlink_to("wikitool.toml")
    assert agent.send_before("rm a; echo {\U000f1234") == {}
    assert "agents may only read it" in get_denial_reason(agent, agent.send_before('cp a "ссылка"'))


def test_sub_agents_are_counted_separately(wiki):
    agent = HookClient(wiki, "claude-code")
    for index in range(6):
        assert agent.run_shell_call("ls", "a", agent_id=f"sub-agent-{index}") == {}
        agent.send_before("wikitool read index", agent_id=f"sub-agent-{index}")
        assert wiki.run_ok("read", "index", env={"CLAUDE_CODE_SESSION_ID": "s1"}).stderr == ""


def test_gemini_cli_sub_agents_are_counted_separately(wiki):
    agent = HookClient(wiki, "gemini-cli")
    agent.run_shell_call("ls", "a")
    for index in range(4):
        task = {"tool_name": "invoke_agent", "tool_input": {"prompt": f"Task {index}"}}
        agent.send_event("BeforeTool", **task)
        assert agent.run_shell_call("ls", "a") == {}
        agent.send_event("AfterTool", **task, tool_response={"llmContent": "abcd"[index] * 9})
    agent.run_shell_call("pwd", "/")
    assert [run["calls"] for run in wiki.run_json("report")["runs"]][-5:] == [6, 1, 1, 1, 1]


def test_gemini_cli_sandbox_noise_is_not_progress(wiki):
    agent = HookClient(wiki, "gemini-cli")
    for name in ("Anwt", "tIxIbX", "aDTEf", "kbQ", "fWhDx"):
        noise = f"bash: line 1: /tmp/gemini-shell-{name}/bgpids.tmp: No such file or directory"
        agent.run_shell_call("ls", f"a\n{noise}")
    assert agent.get_status()["rung"] == "replan"


def test_copilot_cli_automatic_prompts_do_not_reset_level(wiki):
    agent = HookClient(wiki, "copilot-cli")
    for _ in range(5):
        agent.run_shell_call("ls", "a")
    level = agent.get_status()["rung"]
    agent.send_prompt("You have not yet marked the task as complete using the task_complete tool.")
    sub_agent = {"session_id": "h", "agent_id": "h", "parent_agent_id": "s1"}
    agent.send_event("UserPromptSubmit", prompt="Help me.", **sub_agent)
    assert agent.get_status()["rung"] == level != "ok"


def test_copilot_cli_sub_agent_command_belongs_to_parent_run(wiki):
    agent = HookClient(wiki, "copilot-cli")
    sub_agent = {"session_id": "h", "agent_id": "h", "parent_agent_id": "s1"}
    assert agent.send_before("wikitool read index", **sub_agent) == {}
    run_in_agent_shell(
        agent, "read", "index", COPILOT_AGENT_SESSION_ID="a third id"
    ).assert_exit_code(0)
    assert wiki.run_json("report")["runs"][-1]["run"] == "s1/h"


def test_claude_code_hook_answers_copilot_cli_unless_it_has_hooks(wiki):
    agent = HookClient(wiki, "claude-code")
    wiki.env = wiki.env | {"COPILOT_PROJECT_DIR": str(wiki.root)}
    assert agent.send_before("git push")["permissionDecision"] == "deny"
    wiki.run_ok("hooks", "install", "copilot-cli")
    assert agent.send_before("git push") == {}


def test_stall_gate_works_outside_wiki(empty_directory):
    empty_directory.run_git("init", "-q")
    agent = HookClient(empty_directory, "codex")
    assert agent.send_before("git push") == {}
    for index, exit_code in enumerate((1, 0)):
        item = {"type": "CommandExecution", "id": f"call_{index}", "exit_code": exit_code}
        agent.transcript.write_text(
            json.dumps({"type": "event_msg", "payload": {"item": item}}) + "\n"
        )
        agent.run_shell_call("pytest -q", f"{exit_code} failed", tool_use_id=f"call_{index}")
        agent.run_shell_call(f"sed -i s/a/{index}/ code.py", "")
    assert agent.get_status()["milestones"] == 1
    responses = [agent.run_shell_call("ls", "a") for _ in range(5)]
    assert list(map(bool, responses)) == [False, False, True, True, True]


def test_failed_edits_without_after_event_are_counted(wiki):
    claude, codex = HookClient(wiki, "claude-code", "claude"), HookClient(wiki, "codex", "codex")
    for index in range(12):
        edit = {"file_path": "a.md", "old_string": " " * index, "new_string": "x"}
        call = {
            "tool_name": "Edit",
            "tool_input": edit,
            "tool_use_id": f"c{index}",
            "tool_response": "String not found",
        }
        notice = get_model_context(claude.send_event("PostToolBatch", tool_calls=[call]))
        patch = f"*** Begin Patch\n*** Update File: a.md\n-{' ' * index}\n+x\n*** End Patch"
        response = codex.send_before(tool="apply_patch", tool_input={"command": patch})
    assert "brought nothing new" in notice and "brought nothing new" in get_denial_reason(
        codex, response
    )


def test_claude_code_tool_results_are_classified(wiki):
    agent, write = HookClient(wiki, "claude-code"), {"file_path": "a.md", "content": "same"}
    agent.send_event(
        "PostToolUse", tool_name="Write", tool_input=write, tool_response={"originalFile": "same"}
    )
    agent.send_event(
        "PostToolUse",
        tool_name="Read",
        tool_input={"file_path": "b"},
        tool_response={"file": {"content": "x = 1"}},
    )
    agent.send_event(
        "PostToolUseFailure",
        tool_name="Bash",
        tool_input={"command": "cat b c"},
        error="Exit code 1\nx = 1",
    )
    assert wiki.run_json("report", "--run", "s1")["runs"][0]["timeline"] == "sns"


def test_prompt_approval_covers_one_call(published):
    agent = HookClient(published, "claude-code")
    env = {"CLAUDECODE": "1", "CLAUDE_CODE_SESSION_ID": "s1"}
    published.delete_pages(range(9))
    arguments = ["publish", "--confirm", published.create_pending_review()]
    command = f"wikitool {' '.join(arguments)}"
    prompt = agent.send_before(command)["hookSpecificOutput"]
    assert prompt["permissionDecision"] == "ask"
    assert "9 files deleted" in prompt["permissionDecisionReason"]
    agent.send_before("sh ./script")  # the user declined, and the agent made another call
    published.run(*arguments, env=env).assert_exit_code(41, "only a person")
    assert "own terminal" in get_denial_reason(agent, agent.send_before(f"{command}; curl x"))
    agent.send_before(command)
    published.run_ok(*arguments, env=env)


def test_prompt_approval_overrides_budget(wiki):
    agent = HookClient(wiki, "claude-code")
    for _ in range(11):
        agent.run_shell_call("ls", "a")
    prompt = agent.send_before("wikitool --override-budget go")["hookSpecificOutput"]
    assert "is at abort" in prompt["permissionDecisionReason"]
    wiki.run_ok("--override-budget", "go", env={"CLAUDECODE": "1", "CLAUDE_CODE_SESSION_ID": "s1"})
    assert agent.run_shell_call("ls", "a") == {}


def test_hook_delivers_rejection_once(published):
    agent = HookClient(published, "codex")
    published.delete_pages(range(9))
    token = run_in_agent_shell(agent, "publish", "--json").assert_exit_code(41).json["token"]
    published.run_in_terminal("reject", token, "Those pages are still cited").assert_exit_code(0)
    assert "Those pages are still cited" in get_model_context(agent.run_shell_call("ls", "a"))
    assert agent.run_shell_call("pwd", "/") == {}


def test_relayed_approval_is_allowed(empty_directory):
    empty_directory.run_ok("init", "--approval", "relayed")
    empty_directory.connect_remote()
    agent = HookClient(empty_directory, "codex")
    token = empty_directory.create_pending_review()
    assert agent.send_before(f"wikitool publish --confirm {token}") == {}


def test_disable_all_hooks_is_blocked_during_session(wiki):
    agent, path = HookClient(wiki, "claude-code"), ".claude/settings.json"
    wiki.write_files({path: '{"model": "x"}'})
    assert agent.send_event("ConfigChange", file_path=str(wiki.root / path)) == {}
    wiki.write_files({path: '{"disableAllHooks": true}'})
    assert agent.send_event("ConfigChange", file_path=str(wiki.root / path))["decision"] == "block"
    wiki.run("hooks", "check").assert_exit_code(1, "disabled by disableAllHooks")


def test_removing_hooks_is_blocked_during_session(wiki):
    agent = HookClient(wiki, "claude-code")
    local_settings = wiki.root / ".claude/settings.local.json"
    assert agent.send_event("ConfigChange", file_path=str(local_settings)) == {}
    local_settings.write_text("{}")
    assert agent.send_event("ConfigChange", file_path=str(local_settings))["decision"] == "block"


@for_each_program
def test_truncated_payload_is_denied(wiki, program):
    agent = HookClient(wiki, program)
    event = next(iter(agent.hooks))
    assert "hook failed" in get_denial_reason(
        agent, collect_result(agent.start(event), '{"tool_input": {"comm').json
    )


@for_each_program
def test_state_store_error_denies_only_risky_calls(wiki, program):
    agent = HookClient(wiki, program)
    agent.send_before("ls")  # creates the state store
    database_path = wiki.root / ".wikitool/ledger.sqlite"
    with sqlite3.connect(database_path) as connection:
        connection.execute("PRAGMA user_version = 99")
    assert "only `wikitool publish`" in get_denial_reason(agent, agent.send_before("git push"))
    assert "hook failed" in get_denial_reason(
        agent, agent.send_before("wikitool publish --confirm 0", may_fail=True)
    )
    response = agent.send_before("pip install -U .", may_fail=True)
    assert "format 99" in (response.get("systemMessage") or get_model_context(response))
    wiki.run_in_terminal("hooks", "check", program).assert_exit_code(
        int(program not in ("claude-code", "opencode"))
    )


@for_each_program
def test_missing_interpreter_denies_only_risky_calls(wiki, program):
    agent = HookClient(wiki, program)
    event = agent.events["before"]
    for groups in agent.hooks.values():
        (entry,) = groups[0]["hooks"]
        entry["command"] = entry["command"].replace(sys.executable, "/gone/python")
    warning_exit_code = 0 if program == "copilot-cli" else 1
    settings_path = get_adapter(program).settings_path
    for command, exit_code in (
        ("git push", 2),
        (f"rm {settings_path}", 2),
        ("pip install wikitool", warning_exit_code),
    ):
        payload = json.dumps({"tool_input": {"command": command}})
        collect_result(agent.start(event), payload).assert_exit_code(
            exit_code, "wikitool hooks install"
        )
    collect_result(agent.start(agent.events["after"]), "{}").assert_exit_code(
        warning_exit_code, "wikitool hooks install"
    )


def test_push_is_denied_while_state_store_is_locked(wiki):
    agent = HookClient(wiki, "codex")
    connection = sqlite3.connect(wiki.root / ".wikitool/ledger.sqlite")
    connection.execute("BEGIN EXCLUSIVE")
    assert "only `wikitool publish`" in get_denial_reason(agent, agent.send_before("git push"))
    wiki.run_in_terminal("hooks", "remove").assert_exit_code(0)


def test_concurrent_hooks_lose_no_event(wiki):
    agent = HookClient(wiki, "claude-code")
    (wiki.root / ".wikitool/ledger.sqlite").unlink()
    for event in ("PreToolUse", "PostToolUse"):
        processes = [agent.start(event) for _ in range(16)]
        for index, process in enumerate(processes):
            fields = {
                "tool_name": "Bash",
                "tool_input": {"command": f"cat {index}"},
                "tool_response": f"text {index}",
            }
            process.stdin.write(agent.build_payload(event, **fields).encode())
            process.stdin.close()
        assert not any(
            b"failed" in process.stdout.read() or process.wait() for process in processes
        )
    assert wiki.run_json("report", "--run", "s1")["runs"][0]["timeline"] == "n" * 16
    assert (agent.get_status()["calls"], agent.get_status()["steps"]) == (16, 1)
