"""With real hooks, the work tree determines whether a call changed files."""

import subprocess

import pytest

from support import HookClient


@pytest.fixture
def agent(wiki):
    wiki.write_files({f"p{number}.md": f"# Page {number}\n" for number in range(16)})
    wiki.commit_all()
    return HookClient(wiki, "claude-code")


def run_until_refusal(agent, commands):
    """Execute `commands`. Return the 1-based number of the first refused one, or None."""
    for number, command in enumerate(commands, 1):
        if agent.send_before(command):
            return number
        result = subprocess.run(
            command, shell=True, cwd=agent.wiki.root, env=agent.wiki.env, capture_output=True
        )
        agent.send_after(command, (result.stdout + result.stderr).decode())
    return None


@pytest.mark.parametrize(
    "command",
    [
        "wc -l p1.md >> p1.md; echo Updated.",
        "rm $(ls p*.md | head -1)",
        "echo more >> p1.md; git commit -qam again",
    ],
)
def test_repeated_call_that_changes_files_is_not_refused(agent, command):
    assert run_until_refusal(agent, [command] * 8) is None


@pytest.mark.parametrize(
    "command",
    [
        "echo more >> p1.md; echo Updated.",
        "echo more | tee -a p1.md",
        "date +%N | tee -a run.log >&-",
    ],
)
def test_repeated_append_of_one_line_or_to_a_log_is_refused(agent, command):
    assert run_until_refusal(agent, [command] * 9) is not None


def test_distinct_commands_that_alternate_between_two_file_states_are_refused(agent):
    commands = [f"echo {'AB'[n % 2]} > p1.md; true {n}" for n in range(14)]
    assert run_until_refusal(agent, commands) == 12


def test_file_that_a_read_does_not_name_does_not_reset_repeat_count(agent):
    refusals = []
    for number in range(5):
        agent.wiki.write_files({"transcript.txt": f"Step {number}\n"})
        refusals.append(run_until_refusal(agent, ["cat p1.md"]))
    assert refusals == [None, None, None, None, 1]


def test_alternating_between_two_file_states_is_refused(agent):
    swap = "tr ab ba < p1.md > ../swapped; mv ../swapped p1.md"
    assert run_until_refusal(agent, [swap] * 14) is not None


def test_in_place_edits_of_ignored_files_count_only_if_content_changes(agent):
    agent.wiki.write_files(
        {".gitignore": "ignored/\n"} | {f"ignored/{n}.md": "A page.\n" for n in range(14)}
    )
    assert run_until_refusal(agent, [f"sed -i s/A/The/ ignored/{n}.md" for n in range(14)]) is None
    assert (
        run_until_refusal(agent, [f"cd ignored && sed -i s/zebra/x/ {n}.md" for n in range(14)])
        == 10
    )


def test_no_op_edits_of_uncommitted_pages_are_refused_without_writing_to_git(agent):
    def get_git_mtimes():
        return {path: path.stat().st_mtime_ns for path in (agent.wiki.root / ".git").rglob("*")}

    agent.wiki.write_files({f"p{number}.md": "Not committed.\n" for number in range(14)})
    original_mtimes = get_git_mtimes()
    assert run_until_refusal(agent, [f"sed -i s/zebra/x/ p{n}.md" for n in range(14)]) == 10
    assert get_git_mtimes() == original_mtimes


def test_edits_are_not_refused_when_git_index_is_corrupt(agent):
    agent.wiki.write_files({".git/index": "damaged"})
    commands = ["cat p1.md", "cat p1.md", *(f"touch p{n}.md" for n in range(10))]
    assert run_until_refusal(agent, commands) is None


def test_external_file_change_resets_repeat_count(agent):
    assert run_until_refusal(agent, ["cat p1.md"] * 4) is None
    agent.wiki.write_files({"p1.md": "Someone has answered.\n"})
    assert run_until_refusal(agent, ["cat p1.md"]) is None
