"""Properties of the recording reader and the report on generated JSON."""

import json

from hypothesis import strategies as st

from fuzzing import build_json_strategy, check_property
from wikitool.agents.tool_output import unwrap_tool_output
from wikitool.analysis.recordings import RecordingReader
from wikitool.analysis.render import render_report_html
from wikitool.analysis.replay import replay_recordings
from wikitool.analysis.report import analyze_run

OPTIONAL_STEP_KEYS = [
    *("extra", "observation", "results", "content", "type", "payload", "sessionId"),
    *("message", "id", "toolCalls", "metrics"),
]
JSON_VALUES = build_json_strategy(
    ["steps", "source", "tool_calls", "function_name", "arguments", "command", *OPTIONAL_STEP_KEYS]
)
TOOL_CALLS = st.fixed_dictionaries({"function_name": JSON_VALUES, "arguments": JSON_VALUES})
STEPS = st.fixed_dictionaries(
    {"tool_calls": st.lists(TOOL_CALLS, max_size=2)},
    optional=dict.fromkeys(OPTIONAL_STEP_KEYS, JSON_VALUES),
)
TRAJECTORIES = st.fixed_dictionaries({"steps": st.lists(STEPS, max_size=3)})
HEADER_RECORDS = st.sampled_from(
    [{"sessionId": "s", "type": "user"}, {"sessionId": "s"}, {"type": "x", "payload": {}}]
)
RECORDINGS = st.lists(JSON_VALUES | HEADER_RECORDS | TRAJECTORIES, min_size=1, max_size=4)


def test_any_recording_yields_a_run_or_an_error(tmp_path, long):
    recording_path = tmp_path / "recording.jsonl"

    def assert_run_or_error(records):
        recording_path.write_text("\n".join(map(json.dumps, records)))
        reader = RecordingReader([str(recording_path)])
        analyses = [analyze_run(journal) for journal in replay_recordings(reader)]
        assert render_report_html(analyses, [])
        assert analyses or reader.errors

    check_property(assert_run_or_error, RECORDINGS, long)


def test_any_records_unwrap_to_text(long):
    def assert_unwraps_to_text(records):
        assert isinstance(unwrap_tool_output(records)[0], str)

    check_property(assert_unwraps_to_text, RECORDINGS, long)
