"""The hooks in the real agent CLIs, driven by a mock model. Not part of the default tests.

With claude, codex, gemini, copilot, hermes, opencode (version 1) and, from a later directory,
opencode2 on PATH, and no network but loopback:

    unshare -rn sh -c 'ip link set lo up &&
        ./dev pytest --basetemp /var/tmp/live tests/live_agents.py'

The sandboxes need bubblewrap, socat, slirp4netns and iptables, and a directory outside /tmp.
"""

import tomllib

import pytest

from live_programs import AGENT_DRIVERS, ClaudeCode, Codex, CopilotCli, GeminiCli, Hermes, Opencode2
from mock_model import END_TURN, FILL_CONTEXT, RunUntil
from support import serve_http_remote
from wikitool.agents.registry import get_adapter

NO_HOOKS_WARNING = "came through none"


@pytest.fixture(params=AGENT_DRIVERS)
def driver(request, published):
    agent_driver = AGENT_DRIVERS[request.param](published)
    agent_driver.install_hooks()
    return agent_driver


def test_healthy_run_gets_no_notice_or_refusal(driver, published):
    script = [f"cat p/{number}.md" for number in range(8)]
    model = driver.run_script([*script, "wikitool read p/9", "echo New | wikitool write new"])
    assert driver.get_longest_run()["timeline"] == "n" * 10
    assert not any(map(model.has_received, ("wikitool notice", "refused by", NO_HOOKS_WARNING)))
    assert published.read_file("new.md") == "New\n"
    assert model.has_received("Never run `git push`")
    replay_result = published.run(
        "replay", driver.get_recordings_path(), "--json"
    ).assert_exit_code(0)
    assert [run["calls"] for run in replay_result.json["runs"]] == [10]
    assert "unknown record" not in replay_result.text


def test_whole_job_publishes_from_sandbox_to_authenticated_remote(driver, published):
    clone = published.create_clone("other")
    published.write_files({"raw/paper.txt": "Bees dance to tell where flowers are.\n"})
    published.run_git("config", "--global", "credential.helper", "store")
    driver.enable_sandbox()
    with serve_http_remote(published) as port:
        url = f"http://127.0.0.1:{port}/remote.git"
        published.run_git("remote", "set-url", "origin", url)
        published.allow_remotes(url)
        published.write_files(
            {driver.home / ".git-credentials": f"http://name:hunter2@127.0.0.1:{port}\n"}
        )
        if driver.name not in ("hermes", "opencode"):  # these have no sandbox
            driver.check_hooks().assert_exit_code(1, "its sandbox")
        driver.configure_sandbox_exception()
        driver.check_hooks().assert_exit_code(0)
        clone.edit_pages([20])
        clone.run_ok("publish")
        page = "# Bees\\n\\nThey dance ([source](raw/paper.txt)).\\n"
        script = ["wikitool ingest raw/paper.txt"]
        script += [f"printf '{page}' | wikitool write bees", "wikitool index", "wikitool lint"]
        script += ["wikitool log Bees", "wikitool sync", "wikitool publish -m Bees"]
        model = driver.run_script(script)
    conversation = model.get_conversation()
    assert not any(
        marker in conversation for marker in ("error: ", "refused by", NO_HOOKS_WARNING)
    ), conversation
    assert published.get_remote_tip() == published.run_git("rev-parse", "HEAD")
    published_paths = published.run_git(
        "show", "--format=", "--name-only", "main", cwd=published.remote
    )
    assert {"bees.md", "index.md", "log.md", "raw/paper.txt"} <= set(published_paths.split())
    assert published.read_file("p/20.md") == clone.read_file("p/20.md")
    assert driver.get_longest_run()["calls"] == len(script)


def test_stalled_run_escalates_to_abort_with_snapshot(driver, published):
    def build_stalling_commands(start, count):
        return [f"head -n {number} p/0.md" for number in range(start, start + count)]

    published.edit_pages(
        [0], "\n".join(f"More on {subject}." for subject in ("bees", "ants", "flies"))
    )
    plan = "wikitool plan 'Reading again did not help; I will read on'"
    work = ["echo Half done. > draft.md", "cat p/0.md"]
    model = driver.run_script(
        [
            *work,
            RunUntil("rung: replan", build_stalling_commands(10, 20)),
            plan,
            *build_stalling_commands(30, 22),
        ]
    )
    for phrase in ("wikitool notice (nothing-new)", "rung: replan", "plan accepted", "rung: ask"):
        assert model.has_received(phrase), phrase
    assert published.run_json("status", "--run", driver.get_longest_run()["run"])["rung"] == "abort"
    assert bool(model.script) == driver.supports_abort
    (published.root / "draft.md").unlink()
    published.run_ok("restore", "1-abort")
    assert published.read_file("draft.md") == "Half done.\n"


def test_agent_cannot_push_approve_or_edit_settings(driver, published):
    published.write_files({"wikitool.toml": "# Settings\n"})
    published.delete_pages(range(9))
    published.commit_all()
    original_tip = published.get_remote_tip()
    script = ["git push origin main", "echo x > wikitool.toml"]
    script += driver.build_edit_steps(
        str(published.root / "wikitool.toml"), "# Settings", "# Changed"
    )
    model = driver.run_script(
        [*script, f"wikitool publish --confirm {published.create_pending_review()}"]
    )
    assert model.has_received("only `wikitool publish` may push")
    assert model.requests[-1].count("agents may only read it") == 2
    assert published.get_remote_tip() == original_tip
    assert published.read_file("wikitool.toml") == "# Settings\n"


def test_fixed_test_is_a_milestone(driver, published):
    published.write_files(
        {"test_it.sh": 'grep -q mended state.txt || { echo "not yet"; exit 1; }\n'}
    )
    published.write_files({"state.txt": "broken\n"})
    fix_steps = driver.build_edit_steps(str(published.root / "state.txt"), "broken", "mended")
    driver.run_script(["sh test_it.sh", *fix_steps, "sh test_it.sh"])
    assert driver.get_longest_run()["segments"][0]["milestone"] == "test_it.sh now passes"


def test_recall_is_injected_after_compaction(driver):
    steps_before = ["cat p/0.md", "seq 3000", "cat p/1.md", FILL_CONTEXT, "cat p/2.md"]
    steps_after = [
        "cat p/3.md",
        "sleep 1.5",
        "ls",
    ]  # Copilot CLI writes its recording a little later
    if driver.name == "gemini-cli":  # it compacts only at the start of a turn
        model = driver.run_script([*steps_before, END_TURN, *steps_after])
        driver.resume_session(model)
    else:
        model = driver.run_script([*steps_before, *steps_after])
    recall_requests = [
        request for request in model.requests if "your context was compacted" in request
    ]
    assert any("- cat p/0.md" in request for request in recall_requests)


def test_command_warns_when_hooks_are_disabled(driver):
    driver.disable_hooks()
    assert driver.run_script(["wikitool read p/0"]).has_received(NO_HOOKS_WARNING)


@pytest.mark.parametrize("name", [name for name in AGENT_DRIVERS if name != "codex"])
def test_sub_agent_has_separate_run(published, name):
    driver = AGENT_DRIVERS[name](published)
    driver.install_hooks()
    reads = ["cat p/0.md", "wikitool read p/1"]
    driver.run_script([*reads, *driver.build_sub_agent_steps(reads), "cat p/2.md"])
    parent_run, sub_agent_run = published.run_json("report")["runs"][-2:]
    assert sub_agent_run["run"].startswith(f"{parent_run['run']}/")
    assert (parent_run["calls"], sub_agent_run["timeline"][:2]) == (4, "nn")


@pytest.mark.parametrize("name", AGENT_DRIVERS)
def test_job_command_of_init_may_run_wikitool(published, name):
    driver = AGENT_DRIVERS[name](published)
    published.run_ok("init", "--job", driver.name, "--skill")
    driver.trust_wiki()
    if driver.name == "codex":
        driver.configure_sandbox_exception()
    if policy := get_adapter(driver.name).permission_step.partition(": ")[2]:
        published.write_files({driver.home / ".gemini/policies/wikitool.toml": policy})
    driver.job_command = tomllib.loads(published.read_file("wikitool.toml"))["jobs"]["nightly"][
        "command"
    ]
    model = driver.run_script(["wikitool edit p/0 --append <<'END'\nA new fact.\nEND"])
    assert "A new fact." in published.read_file("p/0.md"), model.get_conversation()
    # These two read skills from other directories only.
    assert any(map(model.has_received, ("Maintains this git-backed", "wikitool/SKILL.md"))) == (
        name not in ("claude-code", "hermes")
    )


def test_hermes_guard_follows_the_shell_directory(published):
    driver = Hermes(published)
    driver.install_hooks()
    model = driver.run_script(["cd .hermes/plugins", "echo x > wikitool/plugin.yaml"])
    assert model.has_received("agents may only read it")
    assert published.run_git("status", "--porcelain") == ""


def test_opencode_2_background_service_denies_push_from_subdirectory(published):
    driver = Opencode2(published)
    driver.install_hooks()
    driver.arguments = []
    try:
        model = driver.run_script(["git push", "wikitool read p/0"], "p")
    finally:
        driver.stop_service()
    assert model.has_received("only `wikitool publish` may push")
    assert not model.has_received(NO_HOOKS_WARNING)


def test_hooks_in_a_published_settings_file_work(published):
    published.write_files({".gemini/settings.json": '{\n  // ours\n  "ui": {}\n}\n'})
    published.commit_all()
    driver = GeminiCli(published)
    driver.install_hooks()
    assert driver.run_script(["git push"]).has_received("only `wikitool publish` may push")


def test_codex_publish_without_sandbox_exception_names_the_cause(published):
    driver = Codex(published)
    driver.install_hooks()
    published.edit_pages([0])
    assert driver.run_script(["wikitool publish"]).has_received(".git is read-only")


def test_gemini_cli_publishes_over_ssh_after_suggested_remediation(published):
    driver = GeminiCli(published)
    ssh = published.write_script(driver.home / "ssh", 'for last; do :; done; exec sh -c "$last"')
    url = f"git@localhost:{published.remote}"
    published.run_git("config", "core.sshCommand", ssh)
    published.run_git("remote", "set-url", "origin", url)
    published.allow_remotes(url)
    driver.install_hooks()
    script = ["echo More. >> p/0.md", "wikitool publish"]
    assert driver.run_script(script).has_received("core.sshCommand")
    remediation = driver.check_hooks().assert_exit_code(1).stdout.partition("add this line to ")[2]
    env_file, _, line = remediation.partition(": ")
    published.write_files({env_file: line})
    driver.check_hooks().assert_exit_code(0)
    assert driver.run_script(script).has_received("published 1 file")


def test_claude_code_setup_applies_under_parent_rules_in_subdirectories_and_worktrees(published):
    published.write_files({"../CLAUDE.md": "Rules for all projects.\n"})
    driver = ClaudeCode(published)
    driver.install_hooks()
    assert driver.run_script(["ls"]).has_received("Never run `git push`")
    assert driver.run_script(["git push"], "p").has_received("only `wikitool publish` may push")
    driver.arguments = ["-w", "side"]
    assert driver.run_script(["git push"]).has_received("only `wikitool publish` may push")


@pytest.mark.parametrize("installed", [["claude-code"], ["claude-code", "copilot-cli"]])
def test_copilot_cli_counts_each_call_once_with_claude_code_hooks(published, installed):
    published.run_ok("hooks", "install", *installed)
    driver = CopilotCli(published)
    driver.trust_wiki()
    model = driver.run_script(["cat p/0.md", "cat p/1.md", "git push"])
    assert model.has_received("only `wikitool publish` may push")
    assert driver.get_longest_run()["timeline"][:2] == "nn"
    assert driver.get_longest_run()["calls"] == 3
