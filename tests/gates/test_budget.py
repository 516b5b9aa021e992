"""Budget/Stall through the CLI, each call in a new process."""

import json
import sqlite3
import uuid
from itertools import count, groupby

import pytest

from support import age, loop_until


@pytest.fixture
def agent(wiki):
    wiki.run_id = "agent"
    return wiki


def test_an_exact_repeat_is_noticed_at_3_and_refused_at_5(agent):
    results = [agent.run("read", "index") for _ in range(5)]
    assert [result.exit_code for result in results] == [0, 0, 0, 0, 43]
    assert ["notice" in result.stderr for result in results[:4]] == [False, False, True, True]
    refusal = agent.run_json("read", "log")
    assert (refusal["gate"], refusal["rung"], refusal["kind"]) == ("budget", "replan", "loop")


def test_an_old_lint_error_does_not_stop_work_on_other_pages(agent):
    agent.write_files(
        {"old.md": "[[nowhere]]"} | {f"{number}.md": "A page." for number in range(20)}
    )
    for number in range(20):
        agent.run_ok("write", number, "--replace", stdin="A better page.")
        assert "notice" not in agent.run("lint").assert_exit_code(1).stderr


def test_a_near_duplicate_is_noticed_at_6_and_refused_at_12(agent):
    levels = [
        agent.run_json("search", f"zebra {uuid.uuid4()} 2027-01-04T10:{n:02}:00Z")["rung"]
        for n in range(12)
    ]
    assert levels == ["ok"] * 5 + ["notice"] * 6 + ["replan"]


def test_retrying_a_refusal_is_a_loop(agent):
    assert [agent.run("publish").exit_code for _ in range(5)] == [42, 42, 42, 42, 43]


def test_stall_without_repeated_calls_escalates_to_abort(agent):
    text = "".join(f"Line {number}\n" for number in range(200))
    agent.run_ok("write", "draft", stdin=text)
    agent.run_ok("read", "draft")
    levels = []
    for n in range(1, 100):
        call = [
            ["read", "draft", "--lines", f"{n}-{n + 9}"],
            ["search", f"absent{'x' * n}"],
            ["write", "./" * n + "draft", "--replace"],
        ]
        result = agent.run_json(*call[n % 3], stdin=text)
        levels.append(result["rung"])
        if result["rung"] == "replan":
            assert result["kind"] == "no-gradient"
            agent.run("plan", "again").assert_exit_code(1, "too short")
            agent.run_ok("plan", "Reading the draft again told me nothing; I will search instead")
        if result["rung"] == "abort":
            break
    assert [rung for rung, _ in groupby(levels)] == [
        "ok",
        "notice",
        "replan",
        "ok",
        "notice",
        "ask",
        "abort",
    ]
    assert agent.read_file("draft.md") == text
    handover = agent.read_file(".wikitool/snapshots/1-abort-handover.md")
    assert all(
        part in handover
        for part in ("write draft", "tried in vain", "--lines", "not published: draft.md")
    )

    agent.write_files({"draft.md": "Lost?", "later.md": "Later"})
    agent.run("restore", "1", run="next").assert_exit_code(0, "to undo: wikitool restore 2-restore")
    assert agent.read_file("draft.md") == text and not (agent.root / "later.md").exists()
    agent.run_ok("restore", "2-restore", run="next")
    assert (agent.read_file("draft.md"), agent.read_file("later.md")) == ("Lost?", "Later")


def test_the_budget_is_60_calls_without_a_milestone(agent):
    agent.write_files({"long.md": "".join(f"Line {number}\n" for number in range(700))})
    exit_codes = [
        agent.run("read", f"long:{n * 10 + 1}-{n * 10 + 10}").exit_code for n in range(61)
    ]
    assert exit_codes == [0] * 60 + [43]
    report = agent.run_json("report")
    assert report["runs"][0]["stalls"] == [] and report["audit"][0]["signal"] == "budget"


def test_ingests_that_keep_publishing_are_never_stopped(published, long):
    published.run_id, pages = "agent", count()
    for calls in [24, 26, 29, 30] * (3 if long else 1):
        for call in range(calls - 1):
            number = next(pages)
            arguments = [
                ("write", f"n/{number}"),
                ("read", f"p/{number % 60}"),
                ("search", f"subject {number % 60}"),
            ]
            published.run_ok(*arguments[call % 3], stdin=f"# New {number}\n")
        published.run_ok("publish")
    assert published.run_json("status")["spent"] == 0


def test_external_file_change_counts_as_progress(agent):
    for number in range(8):
        agent.write_files({"elsewhere.md": f"Version {number}\n"})
        assert agent.run_json("read", "index")["rung"] == "ok"
    agent.write_files({f"gone/{number}.md": "x" for number in range(8)})
    for number in range(8):
        (agent.root / f"gone/{number}.md").unlink()
        assert agent.run_json("read", "index")["rung"] == "ok"


def test_lint_after_each_write_is_not_a_loop(agent):
    agent.write_files({"a.md": "A"})
    for number in range(20):
        agent.run_ok("write", "a", "--replace", stdin=f"Version {number}")
        assert agent.run_json("lint")["rung"] == "ok"


def test_alternating_writes_are_refused(agent):
    exit_codes = [
        agent.run("write", "a", "--replace", stdin="AB"[number % 2]).exit_code
        for number in range(12)
    ]
    assert 43 in exit_codes


def test_repeated_append_of_one_line_is_refused(agent):
    agent.write_files({"a.md": "# A\n"})
    results = (agent.run("edit", "a", "--append", stdin="- Cite.\n") for _ in range(12))
    assert any(result.exit_code == 43 for result in results)


def test_growing_log_file_does_not_count_as_progress(agent):
    exit_codes = []
    for number in range(5):
        agent.write_files({"agent.log": f"Step {number}\n"})
        exit_codes.append(agent.run("read", "index").exit_code)
    assert exit_codes == [0, 0, 0, 0, 43]


def test_each_run_is_counted_separately_and_users_are_exempt(wiki):
    for _ in range(4):
        wiki.run_ok("read", "index", run="one")
        wiki.run_ok("read", "index", run="one", env={"CLAUDE_CODE_SESSION_ID": "two"})
    for _ in range(6):
        wiki.run_in_terminal("read", "index").assert_exit_code(0)
    wiki.run("read", "index", run="one").assert_exit_code(43)
    wiki.run("read", "index", run="other", env={"CLAUDE_CODE_SESSION_ID": "two"}).assert_exit_code(
        43
    )
    assert [
        wiki.run_in_terminal("read", "index", env={"GEMINI_CLI": "1"}).exit_code for _ in range(5)
    ] == [0, 0, 0, 0, 43]


def test_idle_time_clears_replan_but_not_ask(agent):
    loop_until(agent, "replan")
    age(agent, 1801)
    agent.run_ok("read", "index")
    loop_until(agent, "ask")
    age(agent, 10**6)
    agent.run_ok("plan", "Reading the index failed; I will read the log").assert_exit_code(
        0, "stays at ask"
    )
    agent.run("read", "log").assert_exit_code(43, "rung: ask")


def test_stopped_unnamed_run_does_not_expire(wiki):
    unnamed_run_env = {"WIKITOOL_RUN": ""}
    first = wiki.run_json("status", env=unnamed_run_env)["run"]
    wiki.run_ok("read", "index", env=unnamed_run_env)
    age(wiki, 1801)
    assert wiki.run_json("status", env=unnamed_run_env)["run"] != first
    assert [wiki.run_json("read", "index", env=unnamed_run_env).get("rung") for _ in range(7)][
        -1
    ] == "ask"
    age(wiki, 1801)
    wiki.run("read", "log", env=unnamed_run_env).assert_exit_code(43)


def test_override_requires_a_user_and_is_recorded(agent):
    loop_until(agent, "abort")
    agent.write_settings("approval = 'relayed'\n")
    agent.run("--override-budget", "I am sure", "read", "log").assert_exit_code(43, "only a person")
    agent.run_in_terminal("--override-budget", "no", typed="n\n").assert_exit_code(43)
    agent.run_in_terminal("--override-budget", "It was waiting for me").assert_exit_code(
        0, "run agent", "changed approval"
    )
    agent.run_ok("read", "index")
    assert not agent.run_json("status")["recalibrate"]
    for _ in range(2):
        agent.run_ok("--override-budget", "They said yes", "--run", "agent", "read", "log")
    agent.run_ok("status").assert_exit_code(0, "needs measuring again")
    agent.run_ok("report").assert_exit_code(0, "It was waiting for me")


def test_run_limits_are_pinned_at_its_start(agent):
    agent.run_ok("read", "log")
    agent.write_settings("[budget]\nmode = 'observe'\n")
    loop_until(agent, "replan")
    for _ in range(9):
        agent.run_ok("read", "index", run="observed")
    assert [event["what"] for event in agent.run_json("report", "--run", "observed")["audit"]] == [
        "would-refuse"
    ]


def test_whitespace_change_and_repeated_tree_are_not_milestones(published):
    published.run_id, first = "agent", published.read_file("p/0.md")
    milestone_counts = []
    for text in (
        first + "\n",
        first + "\n\n",
        first + "More.\n",
        first + "Other.\n",
        first + "More.\n",
    ):
        published.write_files({"p/0.md": text})
        published.run_ok("publish")
        milestone_counts.append(published.run_json("status")["milestones"])
    assert milestone_counts == [0, 0, 1, 2, 2]


def test_abort_retains_the_last_milestone_snapshot(published):
    published.run_id = "agent"
    published.edit_pages([0])
    published.run_ok("publish")
    milestone_files = published.read_all_files()
    published.edit_pages([1])
    loop_until(published, "abort")
    assert [row["id"] for row in published.run_json("restore", run="next")["snapshots"]] == [
        "2-abort",
        "1-milestone",
    ]
    published.run_ok("hooks", "install", "codex", run="next")
    published.run_ok("restore", "1", run="next")
    assert published.read_all_files() == milestone_files | {
        ".codex/hooks.json": published.read_all_files()[".codex/hooks.json"]
    }


def test_user_approval_is_a_milestone_of_the_agent_run(published):
    published.run_id = "agent"
    published.delete_pages(range(9))
    published.approve_publish()
    assert published.run_json("status")["milestones"] == 1


@pytest.mark.parametrize("command", ["lint", "check"])
def test_repeatedly_fixed_check_is_one_milestone(agent, command):
    agent.write_settings("[checks]\nlinks = '! grep nowhere a.md'\n")
    milestone_counts = []
    for text, exit_code in (
        ("Fine", 0),
        ("[[nowhere]]", 1),
        ("Fine", 0),
        ("[[nowhere]]", 1),
        ("Mended", 0),
        ("[[nowhere]]", 1),
        ("Again", 0),
    ):
        agent.write_files({"a.md": text})
        agent.run(command).assert_exit_code(exit_code)
        milestone_counts.append(agent.run_json("status")["milestones"])
    assert milestone_counts == [0, 0, 0, 0, 1, 1, 1]
    assert [snapshot["kind"] for snapshot in agent.run_json("restore")["snapshots"]] == [
        "milestone"
    ]


def test_check_added_during_a_run_needs_an_override(agent):
    agent.run("check").assert_exit_code(1, "no checks")
    agent.write_settings("[checks]\nmine = 'touch ran'\nslow = 'sleep 30'\n[timeouts]\ncheck = 1\n")
    agent.run("check", "mine").assert_exit_code(43, "after this run began")
    assert not (agent.root / "ran").exists()
    agent.run_in_terminal("--override-budget", "I wrote it").assert_exit_code(0, "touch ran")
    agent.run("check").assert_exit_code(1, "mine: passed", "slow: failed", "timeouts.check")


def test_polling_is_limited_by_elapsed_time(published):
    published.run_id, exit_codes = "agent", []
    for _ in range(9):
        exit_codes.append(published.run("sync").exit_code)
        age(published, 300)
    assert exit_codes[:7] == [0] * 7 and exit_codes[7] == 43


def test_recall_output_size_is_bounded(agent):
    agent.run_ok("plan", "Read everything. " * 200)
    agent.run_ok("read", "index")
    agent.run("read", "nothing")
    agent.run_ok("recall").assert_exit_code(
        0, "Plan:\n- Read everything.", "Already read:\n- read index", "in vain:\n- read nothing"
    )
    with sqlite3.connect(agent.root / ".wikitool/ledger.sqlite") as db:
        for number in range(3000):
            entry = {
                "label": f"{number} 漢字" * 15,
                "mark": "ns"[number % 2],
                "reads": True,
                "wrote": True,
            }
            db.execute(
                "INSERT INTO journal SELECT NULL, key, ?, 0, ? FROM runs",
                (["call", "call", "milestone"][number % 3], json.dumps(entry)),
            )
    assert len(agent.run_ok("recall").stdout.encode()) < 4500


@pytest.mark.parametrize(
    ("content", "phrase"),
    [(None, "no ledger was found"), (b"garbage" * 999, "was corrupt")],
    ids=["deleted", "corrupt"],
)
def test_missing_or_corrupt_state_store_affects_no_page(agent, content, phrase):
    before, database_path = agent.read_all_files(), agent.root / ".wikitool/ledger.sqlite"
    database_path.write_bytes(content) if content else database_path.unlink()
    agent.run("read", "index").assert_exit_code(0, phrase, "no page is affected")
    assert agent.read_all_files() == before and agent.run_ok("read", "log").stderr == ""
