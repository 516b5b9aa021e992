"""Setup, settings and the general behavior of the command line."""

import os
import re
import signal
import subprocess
import sys
import time

import pytest

from support import ALLOWLIST, PROJECT, collect_result


def test_demo_triggers_every_gate(empty_directory):
    steps = empty_directory.run_json("demo", env={"CLAUDECODE": "1"})["steps"]
    assert {step["exit"] for step in steps} == {0, 41, 42, 43}
    assert {"propose", "inbox", "review"} < {step["command"].split()[1] for step in steps}
    assert steps[-1] == {"command": "wikitool publish -m 'Add fees'", "exit": 0}
    assert empty_directory.read_all_files() == {}


def test_init_adopts_a_wiki_without_changing_it(empty_directory):
    empty_directory.write_files(
        {
            "wiki/a.md": "# A\r\n",
            "AGENTS.md": "Our own rules.\r\n",
            "instructions/lint.md": "Ours.\n",
        }
    )
    empty_directory.run_ok("init")
    files_after = empty_directory.read_all_files()
    assert (files_after["wiki/a.md"], files_after["instructions/lint.md"]) == (
        b"# A\r\n",
        b"Ours.\n",
    )
    assert files_after["AGENTS.md"].startswith(b"Our own rules.\r\n\r\n## Gates\r\n")
    assert empty_directory.run_git(
        "check-ignore", ALLOWLIST, ".wikitool/ledger.sqlite"
    ).split() == [ALLOWLIST, ".wikitool/ledger.sqlite"]
    assert (
        empty_directory.run_json("init")["written"] == []
        and empty_directory.read_all_files() == files_after
    )
    assert empty_directory.run_ok("read", "a").stdout == "# A\n"


def test_agent_cannot_loosen_approval_with_init(wiki):
    wiki.run("init", "--approval", "relayed").assert_exit_code(41, "only a person")
    wiki.run_in_terminal("init", "--approval", "relayed").assert_exit_code(0)
    assert 'approval = "relayed"' in wiki.read_file("wikitool.toml")


@pytest.mark.parametrize(
    ("text", "phrases"),
    [
        ("[budget]\n\ncals = 3\n", ["line 3", "'budget.cals'", "did you mean 'budget.calls'"]),
        ("calls = 3\n", ["line 1", "did you mean 'budget.calls'"]),
        ("[mass_update]\npages = '9'\n", ["line 2", "whole number"]),
        ("[mass_update]\npages = true\n", ["line 2", "whole number"]),
        ("[mass_update]\npages = -1\n", ["line 2", "between 0"]),
        ("approval = 'anyone'\n", ["line 1", "'terminal' or 'relayed'"]),
        ("\napproval = terminal\n", ["line 2"]),
        ("[folders]\npages = '../up'\n", ["line 2", "inside the wiki"]),
        ("[budget]\nwindow = 5\n", ["line 2", "larger than"]),
        ("format = 2\n", ["format 2", "Upgrade"]),
        ("a = " + "[" * 5000, ["wikitool.toml"]),
        ("approval = 'x'".encode("utf-16"), ["not UTF-8"]),
    ],
    ids=lambda value: str(value)[:30],
)
def test_invalid_setting_error_names_line_and_key(wiki, text, phrases):
    wiki.write_settings(text)
    wiki.run("read", "index").assert_exit_code(1, "wikitool.toml", "next:", *phrases)


def test_settings_accept_bom_and_crlf(wiki):
    wiki.write_settings("\ufeffapproval = 'Relayed'\r\n\r\n[budget]\r\ncalls = 7\r\n")
    assert wiki.run_json("status")["budget"] == 7


def test_output_is_utf8_in_any_locale(wiki):
    wiki.write_files({"café.md": "Über"})
    ascii_only = {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}
    assert wiki.run_ok("search", "über", env=ascii_only).stdout == "café.md:1  café\n    Über\n"


def test_json_flag_works_before_the_command(wiki):
    assert wiki.run("--json", "read", "index").json == wiki.run_json("read", "index")


def test_json_flag_covers_errors(wiki):
    for arguments, exit_code in (
        (["read", "nothing"], 1),
        (["read"], 2),
        (["raed"], 2),
        ([], 2),
        (["publish"], 42),
    ):
        result = wiki.run("--json", *arguments).assert_exit_code(exit_code).json
        assert result["ok"] is False and result["reason"] and result["next"]


def test_command_outside_a_repository_fails_without_writing(empty_directory):
    empty_directory.run("read", "a").assert_exit_code(1, "not in a git repository", "wikitool init")
    assert list(empty_directory.root.iterdir()) == []


def test_version_prints_three_numbers(empty_directory):
    assert re.fullmatch(r"wikitool \d+\.\d+\.\d+\n", empty_directory.run_ok("--version").stdout)


def test_help_lists_commands(empty_directory):
    empty_directory.run().assert_exit_code(2, "publish", "Example")
    empty_directory.run("hooks", "--help").assert_exit_code(0, "install")


def test_typo_gets_a_suggestion(empty_directory):
    empty_directory.run("pubish").assert_exit_code(2, "Did you mean 'publish'")
    empty_directory.run("publish", "--dryrun").assert_exit_code(2, "--dry-run")


def test_bash_completion_completes_a_command(empty_directory):
    empty_directory.run_ok("--completion", "bash").assert_exit_code(0, "complete -o default")
    env = {"_WIKITOOL_COMPLETE": "complete_bash", "COMP_WORDS": "wikitool pu", "COMP_CWORD": "1"}
    assert empty_directory.run_ok(env=env).stdout.split() == ["publish"]


def test_color_needs_a_terminal_without_no_color(wiki):
    color_pattern = re.compile(r"\x1b\[[\d;]*3\dm")
    assert color_pattern.search(wiki.run_in_terminal("publish", env={"NO_COLOR": ""}).text)
    assert not color_pattern.search(wiki.run_in_terminal("publish").text)
    assert "\x1b" not in wiki.run("publish").text


def test_page_cannot_send_terminal_escapes(wiki):
    wiki.write_files({"a.md": "plain \x1b]0;title\x07 [bold]x[/bold]\n"})
    assert (
        "\x1b]" not in wiki.run_in_terminal("read", "a").assert_exit_code(0, "[bold]x[/bold]").text
    )


def test_closed_pipe_exits_141_without_output(wiki):
    wiki.write_files({"long.md": "line\n" * 200_000})
    process = wiki.start("read", "long")
    process.stdout.close()
    assert (process.stderr.read(), process.wait()) == (b"", 141)


def test_ctrl_c_exits_130_and_stops_the_check(wiki):
    wiki.write_settings("[checks]\nslow = 'echo $$ > ../pid; exec sleep 60'\n")
    pid = wiki.root.parent / "pid"
    # A background job ignores SIGINT, and its children inherit that.
    process = wiki.start("check", preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL))
    while not (pid.exists() and pid.read_text()):
        time.sleep(0.02)
    process.send_signal(signal.SIGINT)
    collect_result(process).assert_exit_code(130)
    status = subprocess.run(
        ["ps", "-o", "stat=", "-p", pid.read_text().strip()], capture_output=True, text=True
    )
    assert status.stdout.strip()[:1] in ("", "Z")


def test_api_example_prints_its_documented_output():
    example = re.search(
        r"```python\n(.*?)```.*?```text\n(.*?)```", (PROJECT / "docs/api.md").read_text(), re.S
    )
    assert (
        subprocess.run([sys.executable, "-c", example[1]], capture_output=True, text=True).stdout
        == example[2]
    )


def test_readme_commands_succeed(empty_directory):
    """This skips installation, the tests, and the job's set-up, which needs a person."""
    blocks = re.findall(r"```sh\n(.*?)```", (PROJECT / "README.md").read_text(), re.S)
    blocks = [block for block in blocks if "crontab" not in block]
    lines = [line.removeprefix("./dev ") for block in blocks for line in block.splitlines()]
    commands = [line for line in lines if not line.startswith(("pytest", "pip", "uv"))]
    assert commands[0].startswith("wikitool demo") and len(commands) > 5
    (empty_directory.root.parent / "paper.txt").write_text("A paper.\n")
    env = empty_directory.env | {
        "PATH": f"{os.path.dirname(sys.executable)}:/usr/bin:/bin:/usr/local/bin"
    }
    result = subprocess.run(
        ["sh", "-e", "-c", "\n".join(commands)],
        cwd=empty_directory.root.parent,
        env=env,
        capture_output=True,
    )
    assert result.returncode == 0, result.stderr


@pytest.mark.parametrize("package", ["typer", "turbohtml"])
def test_missing_package_is_reported_as_incomplete_installation(wiki, package):
    missing = f"raise ModuleNotFoundError(name='{package}')"
    wiki.write_files({f"../packages/{package}.py": missing, "../a.html": "<p>Text"})
    result = wiki.run("ingest", "../a.html", env={"PYTHONPATH": str(wiki.root.parent / "packages")})
    result.assert_exit_code(1, "installation is incomplete", package)
