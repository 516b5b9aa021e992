"""The generated Hermes plugin, called as Hermes calls it. `live_agents.py` runs the real one."""

import json
import runpy
from types import SimpleNamespace

import pytest

from wikitool.agents.registry import get_adapter


@pytest.fixture
def callbacks(published):
    """Map the name of each Hermes hook to the plugin's callback."""
    published.run_ok("hooks", "install", "hermes")
    plugin = runpy.run_path(published.root / get_adapter("hermes").settings_path)
    registered = {}
    plugin["register"](SimpleNamespace(register_hook=registered.__setitem__))
    return registered


def test_plugin_blocks_a_push(callbacks):
    response = callbacks["pre_tool_call"]("terminal", {"command": "git push"}, session_id="s1")
    assert response["action"] == "block"
    assert "only `wikitool publish` may push" in response["message"]


def test_plugin_adds_recall_to_the_result_after_a_compaction(callbacks):
    call = {"tool_name": "terminal", "args": {"command": "cat p/0.md"}, "session_id": "s1"}
    assert callbacks["pre_tool_call"](**call) is None
    callbacks["post_tool_call"](**call, result='{"output": "Fact.", "exit_code": 0}')
    callbacks["pre_api_request"]("s1", [])
    callbacks["pre_api_request"]("s1", [{"role": "user", "content": "[CONTEXT COMPACTION] So far"}])
    result = json.loads(callbacks["transform_tool_result"]('{"output": "x"}', session_id="s1"))
    assert result["output"] == "x" and "- cat p/0.md" in result["wikitool"]


@pytest.mark.parametrize(
    ("payload", "expected"),
    [
        ({"prompt": "Go on", "source": "cli"}, True),
        ({"prompt": "Go on", "source": "cron"}, False),
        ({"prompt": "[IMPORTANT: Background process 1 exited]"}, False),
        ({"prompt": "[Continuing toward your standing goal]"}, False),
        ({"prompt": "Review the conversation above and consider saving to memory"}, False),
    ],
)
def test_only_a_typed_prompt_is_from_the_user(payload, expected):
    assert get_adapter("hermes").is_from_user(payload) is expected
