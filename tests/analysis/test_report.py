"""`report`: stalls, segments, the audit list and the HTML page."""

import json

import pytest

from scenarios import (
    HEALTHY_RUNS,
    STALLED_RUNS,
    build_trajectory,
    edit_call,
    repeat_steps,
    shell_call,
)


def format_recording(name, *steps):
    return json.dumps(build_trajectory(*steps) | {"session_id": name}) + "\n"


def test_report_classifies_stalls_with_evidence(empty_directory):
    names = ["amnesia", "ranges and commands", "edit and undo"]
    empty_directory.write_files(
        {
            "r.jsonl": "".join(format_recording(n, *STALLED_RUNS[n][0]) for n in names)
            + format_recording("fine", *HEALTHY_RUNS["paging"])
        }
    )
    report = empty_directory.run_json("report", "r.jsonl")
    assert [[stall["kind"] for stall in run["stalls"]] for run in report["runs"]] == [
        ["amnesia"],
        ["no-gradient"],
        ["loop"],
        [],
    ]
    assert report["runs"][0]["stalls"][0]["evidence"][0] == "Read 0.py: re-read across compaction 2"
    assert report["split"]["no-gradient"] == {
        "runs": 1,
        "calls": 40,
        "seconds": 120,
        "tokens": None,
    }
    empty_directory.run_in_terminal("report", "r.jsonl", "--run", "amnesia").assert_exit_code(
        0, "1 run", "?????"
    )


def test_long_productive_run_neither_stalls_nor_exceeds_the_budget(empty_directory):
    long_run = HEALTHY_RUNS["a long run of new pages"]
    over_budget_run = STALLED_RUNS["a short stretch past the budget"][0]
    empty_directory.write_files(
        {
            "long.jsonl": format_recording("long", *long_run),
            "t.jsonl": format_recording("t", *over_budget_run),
        }
    )
    runs = empty_directory.run_json("report", "long.jsonl", "t.jsonl")["runs"]
    assert runs[0]["stalls"] == []
    assert [(stall["first_call"], stall["calls"]) for stall in runs[1]["stalls"]] == [(151, 4)]
    assert [run["segments"][0]["refused_under"] for run in runs] == [1, 154]
    (steps,) = empty_directory.run_json("calibrate", "long.jsonl")["proposals"]
    assert (steps["distribution"]["max"], steps["current_trips"]) == (400, 0)


def test_segment_scores_are_discounted_rewards(empty_directory):
    fix_steps = [
        shell_call("pytest", "1 failed", True),
        edit_call("a", "b"),
        shell_call("pytest", "ok"),
    ]
    empty_directory.write_files(
        {
            "r.jsonl": format_recording(
                "first", *fix_steps, shell_call("ls", "a"), shell_call("pwd", "b")
            )
            + format_recording("second", shell_call("ls", "a"), *fix_steps)
        }
    )
    report = empty_directory.run_json("report", "r.jsonl")
    (first_segment, tail), (second_run_segment,) = (run["segments"] for run in report["runs"])
    assert (first_segment["rewards"], first_segment["score"], first_segment["baseline"]) == (
        [0.9025, 0.95, 1],
        0.9508,
        None,
    )
    assert (tail["rewards"], tail["score"]) == ([0, 0], 0)
    assert (second_run_segment["score"], second_run_segment["baseline"]) == (0.9275, 0.9508)
    assert report["ended_in_tail"] == 0.5


def test_html_report_escapes_text_and_masks_secrets(empty_directory):
    secrets = (
        "curl -u me:pw1 -H 'Authorization: Bearer pw2pw2pw2' "
        "https://me:pw3@x API_KEY=pw4 --password pw5"
    )
    empty_directory.write_files(
        {
            "r.jsonl": format_recording(
                '"><script>',
                *repeat_steps(
                    9,
                    lambda _: [
                        shell_call("<script>$a"),
                        shell_call(secrets),
                        shell_call("echo ghp_pw6pw6pw6pw6pw6"),
                    ],
                ),
            )
        }
    )
    output = empty_directory.run_ok(
        "report", "r.jsonl", "--html", "r.html", "--json"
    ).stdout + empty_directory.read_file("r.html")
    assert (
        "&lt;script&gt;$a" in output
        and "<script" not in empty_directory.read_file("r.html")
        and "pw" not in output
    )


@pytest.mark.parametrize(("path", "cause"), [("index.md", "extension"), ("a/r.html", "directory")])
def test_invalid_html_path_is_a_usage_error(empty_directory, path, cause):
    empty_directory.run("report", "r.jsonl", "--html", path).assert_exit_code(2, "--html", cause)


def test_audit_lists_refusal_and_approval_with_reasons(published):
    published.delete_pages(range(9))
    published.approve_publish()
    entries = published.run_json("report")["audit"][-2:]
    assert [(event["what"], event["reason"]) for event in entries] == [
        (what, "size: 9 files deleted (limit 5)") for what in ("refusal", "approval")
    ]
    assert entries[1]["by"] == "terminal"


@pytest.mark.parametrize(
    "call",
    [
        ("mcp__db__connect", {"user": "me", "password": "hunter2"}, "", False),
        shell_call("docker login -u me -p hunter2"),
        shell_call("aws configure set aws_secret_access_key hunter2"),
        shell_call(f"git clone https://{'hunter2' * 99}@localhost/w"),
    ],
    ids=lambda call: str(call[1])[:30],
)
def test_call_labels_mask_secrets(empty_directory, call):
    empty_directory.write_files({"r.jsonl": format_recording("run", *[call] * 6)})
    assert (
        "hunter2"
        not in empty_directory.run("report", "r.jsonl", "--json").assert_exit_code(0, "***").stdout
    )


def test_html_report_overwrites_only_a_report_and_is_never_published(published):
    published.write_files({"raw/talk.html": "<p>A talk.</p>"})
    published.run("report", "--html", "raw/talk.html").assert_exit_code(2, "it exists")
    assert published.read_file("raw/talk.html") == "<p>A talk.</p>"
    published.run_ok("report", "--html", "report.html").assert_exit_code(0, "never published")
    published.run_ok("report", "--html", "report.html")
    assert "report.html" not in published.run_git("status", "--porcelain")
