"""`init --job` and `init --skill`."""

import tomllib

import yaml


def test_job_option_adds_a_job_and_hooks_and_keeps_other_settings(wiki):
    wiki.write_settings('# Ours\n[jobs.weekly]\ncommand = "true"\n')
    wiki.run("init", "--job", "codex").assert_exit_code(0, "codex: wrote", "git: wrote")
    settings = wiki.read_file("wikitool.toml")
    jobs = tomllib.loads(settings)["jobs"]
    assert settings.startswith("# Ours\n") and list(jobs) == ["weekly", "nightly"]
    assert jobs["nightly"]["command"].startswith("codex exec ")
    wiki.run_ok("init", "--job", "opencode")
    assert wiki.read_file("wikitool.toml") == settings


def test_agent_may_not_add_a_job(wiki):
    wiki.run("init", "--job", "codex", env={"CODEX_CI": "1"}).assert_exit_code(41)
    assert "jobs" not in wiki.read_file("wikitool.toml")


def test_skill_follows_the_specification_and_has_the_rules(wiki):
    wiki.run_ok("init", "--skill")
    _, header, body = wiki.read_file(".agents/skills/wikitool/SKILL.md").split("---\n", 2)
    fields = yaml.safe_load(header)
    assert fields["name"] == "wikitool" and 0 < len(fields["description"]) <= 1024
    assert wiki.read_file("AGENTS.md") in body
