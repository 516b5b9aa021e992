"""Only a user's message or answer clears the escalation level `ask`."""

import json

import pytest

from support import HookClient

QUESTION = "What next?"
QUESTION_TOOLS = {
    "claude-code": "AskUserQuestion",
    "codex": "request_user_input",
    "copilot-cli": "AskUserQuestion",
    "gemini-cli": "ask_user",
    "opencode": "question",
}
ANSWERED_RESULTS = [
    ("claude-code", {"answers": {QUESTION: "Skip it"}}),
    ("claude-code", {"answers": {}, "response": "Skip it"}),
    ("codex", json.dumps({"answers": {"next": {"answers": ["Skip it"]}}})),
    ("copilot-cli", {"text_result_for_llm": "User selected: Skip it"}),
    ("copilot-cli", {"text_result_for_llm": "User responded: Skip it"}),
    ("gemini-cli", {"returnDisplay": "**User answered:**\n  Next\n    → Skip it"}),
    ("opencode", {"metadata": {"answers": [[], ["Skip it"]]}}),
]
UNANSWERED_RESULTS = {
    "claude-code": [
        {"answers": {}},
        {"answers": {QUESTION: "Skip it"}, "afkTimeoutMs": 60000},
        {"answers": {QUESTION: "[No preference]"}},
        {"answers": {QUESTION: "Closed"}, "annotations": {QUESTION: {"unanswered": "dismissed"}}},
    ],
    "codex": ['{"accepted":true}', '{"answers":{}}', '{"answers":{"next":{"answers":[]}}}'],
    "copilot-cli": [
        {"text_result_for_llm": "User responded: The user is not available to respond."},
        {"text_result_for_llm": "User cancelled the request."},
        {"text_result_for_llm": "User accepted but provided no values."},
    ],
    "gemini-cli": [
        {"returnDisplay": "User dismissed dialog"},
        {"returnDisplay": "User submitted without answering questions."},
    ],
    "opencode": [
        {"output": "User has answered your questions", "metadata": {"answers": [[], []]}},
        {"error": "The user dismissed this question"},
    ],
}


def stall_until_ask(agent):
    for _ in range(8):
        agent.run_shell_call("ls", "a")
        if agent.get_status()["rung"] == "ask":
            return
    pytest.fail("8 identical calls did not reach the level `ask`")


def ask_question(agent, result):
    call = {"tool_name": QUESTION_TOOLS[agent.program], "tool_input": {"question": QUESTION}}
    assert agent.send_event(agent.events["before"], **call) == {}
    result_key = "tool_result" if agent.program == "copilot-cli" else "tool_response"
    agent.send_event(agent.events["after"], **call, **{result_key: result})


def schedule_prompt(agent, tool, **arguments):
    assert agent.send_before(tool=tool, tool_input=arguments) == {}


@pytest.mark.parametrize(("program", "result"), ANSWERED_RESULTS)
def test_answered_question_clears_ask(wiki, program, result):
    agent = HookClient(wiki, program)
    stall_until_ask(agent)
    ask_question(agent, result)
    assert agent.get_status()["rung"] == "ok"


@pytest.mark.parametrize("program", UNANSWERED_RESULTS)
def test_unanswered_question_does_not_clear_ask(wiki, program):
    agent = HookClient(wiki, program)
    stall_until_ask(agent)
    for result in [*UNANSWERED_RESULTS[program], "unknown format", None]:
        ask_question(agent, result)
    assert agent.get_status()["rung"] == "ask"


@pytest.mark.parametrize(
    ("program", "tool"),
    [
        ("claude-code", "CronCreate"),
        ("claude-code", "ScheduleWakeup"),
        ("copilot-cli", "manage_schedule"),
    ],
)
def test_scheduled_prompt_does_not_clear_ask(wiki, program, tool):
    agent = HookClient(wiki, program)
    schedule_prompt(agent, tool, prompt="Carry on\r\n")
    stall_until_ask(agent)
    assert "does not clear" in str(agent.send_prompt("Carry on"))
    assert agent.get_status()["rung"] == "ask"
    agent.send_prompt("Carry on, but skip that file")
    assert agent.get_status()["rung"] == "ok"


@pytest.mark.parametrize(("durable", "expected_level"), [(True, "ask"), (False, "ok")])
def test_only_durable_schedule_applies_to_later_sessions(wiki, durable, expected_level):
    agent = HookClient(wiki, "claude-code")
    schedule_prompt(agent, "CronCreate", prompt="Carry on", durable=durable)
    agent.session = "s2"
    stall_until_ask(agent)
    agent.send_prompt("Carry on")
    assert agent.get_status()["rung"] == expected_level


def test_prompt_marked_as_automatic_does_not_clear_ask(wiki):
    agent = HookClient(wiki, "claude-code")
    stall_until_ask(agent)
    agent.send_event("UserPromptSubmit", prompt="Carry on", source="schedule_wakeup")
    for prefix in ("# Autonomous loop tick", "# /loop tick", "[Scheduled prompt #1]"):
        agent.send_prompt(f"{prefix}\nCarry on")
    assert agent.get_status()["rung"] == "ask"
