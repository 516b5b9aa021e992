"""`hooks install`, `hooks check` and `hooks remove` for agent CLIs."""

import json
import subprocess
import sys
from pathlib import Path

import pytest
import xxhash

import wikitool
from support import PROJECT, HookClient, Wiki, collect_result
from wikitool.agents.codex import compute_trust_hash, get_trust_key
from wikitool.agents.registry import ADAPTER_NAMES, list_adapters
from wikitool.agents.settings import find_wikitool_handlers

ALL_TARGETS = [*ADAPTER_NAMES, "git"]
CLAUDE_SETTINGS = ".claude/settings.local.json"
GEMINI_SETTINGS = ".gemini/settings.json"
USER_HOOK = {"matcher": "Bash", "hooks": [{"type": "command", "command": "true"}]}
USER_SETTINGS = {"model": "x", "hooks": {"PreToolUse": [USER_HOOK]}}
CODEX_RULE = 'prefix_rule(pattern=["wikitool"], decision="allow")'


def read_publishable_text(wiki):
    names = wiki.run_git("ls-files", "--cached", "--others", "--exclude-standard").splitlines()
    return "".join(wiki.read_file(name) for name in names if (wiki.root / name).exists())


def grant_trust(wiki):
    """Write the trust settings that `hooks install` asks the user to grant."""
    file = wiki.root / ".codex/hooks.json"
    config = f'[projects."{wiki.root}"]\ntrust_level = "trusted"\n'
    for handler in find_wikitool_handlers(json.loads(file.read_text())):
        config += f'[hooks.state."{get_trust_key(file, handler)}"]\n'
        config += f'trusted_hash = "{compute_trust_hash(handler)}"\n'
    files = {
        ".codex/config.toml": config,
        ".codex/rules/default.rules": CODEX_RULE,
        ".hermes/config.yaml": "plugins:\n  enabled: [wikitool]\n",
        ".hermes/.env": "HERMES_ENABLE_PROJECT_PLUGINS=1\n",
        ".gemini/trustedFolders.json": json.dumps({str(wiki.root): "TRUST_FOLDER"}),
        ".copilot/config.json": "// Managed\n" + json.dumps({"trustedFolders": [str(wiki.root)]}),
    }
    wiki.write_files({f"../home/{name}": text for name, text in files.items()})


def replace_in_file(wiki, name, old, new):
    assert old in wiki.read_file(name)
    wiki.write_files({name: wiki.read_file(name).replace(old, new)})


def test_install_preserves_settings_and_remove_reverts_it(wiki):
    wiki.write_files(
        {
            CLAUDE_SETTINGS: "\ufeff" + json.dumps(USER_SETTINGS),
            "CLAUDE.md": "Ours",
            GEMINI_SETTINGS: "{}",
        }
    )
    original_files, rules = wiki.read_all_files(), wiki.read_file(".git/info/exclude")
    wiki.run_ok("hooks", "install", *ALL_TARGETS).assert_exit_code(
        0, "trust both the directory and each hook", CODEX_RULE
    )
    installed = wiki.read_all_files()
    settings = json.loads(wiki.read_file(CLAUDE_SETTINGS))
    assert (settings["model"], settings["hooks"]["PreToolUse"][0]) == ("x", USER_HOOK)
    assert wiki.read_file("CLAUDE.local.md") == "@AGENTS.md\n"
    assert json.loads(wiki.read_file(GEMINI_SETTINGS))["context"]["fileName"] == [
        "GEMINI.md",
        "AGENTS.md",
    ]
    assert wiki.run_ok("hooks", "install", *ALL_TARGETS).stdout.count("already installed") == len(
        ALL_TARGETS
    )
    assert wiki.read_all_files() == installed
    wiki.run("hooks", "remove", env={"CODEX_CI": "1"}).assert_exit_code(41)
    wiki.run_ok("hooks", "remove")
    assert (wiki.read_all_files(), wiki.read_file(".git/info/exclude")) == (original_files, rules)
    assert not any((wiki.root / name).exists() for name in (".git/hooks/pre-push", ".opencode"))


def test_remove_preserves_later_edits(wiki):
    wiki.write_files({CLAUDE_SETTINGS: json.dumps(USER_SETTINGS), "CLAUDE.local.md": "Ours\n"})
    wiki.run_ok("hooks", "install", "claude-code", "gemini-cli")
    for name in (CLAUDE_SETTINGS, GEMINI_SETTINGS):
        wiki.write_files({name: json.dumps(json.loads(wiki.read_file(name)) | {"later": 1})})
    wiki.write_files({"CLAUDE.local.md": wiki.read_file("CLAUDE.local.md") + "Later\n"})
    wiki.run_ok("hooks", "remove")
    assert json.loads(wiki.read_file(CLAUDE_SETTINGS)) == USER_SETTINGS | {"later": 1}
    assert json.loads(wiki.read_file(GEMINI_SETTINGS)) == {
        "context": {"fileName": ["GEMINI.md"]},
        "later": 1,
    }
    assert wiki.read_file("CLAUDE.local.md") == "Ours\n\nLater\n"


def test_install_leaves_published_instructions_unchanged(published):
    published.write_files({"CLAUDE.md": "Ours\n"})
    published.commit_all()
    published.run_ok("hooks", "install", "claude-code")
    assert published.run_git("status", "--porcelain") == ""


def test_install_names_a_tracked_settings_file_as_a_step(published):
    published.write_files({GEMINI_SETTINGS: "{}"})
    published.commit_all()
    published.run("hooks", "install", "gemini-cli").assert_exit_code(
        0, f"next: publish and approve {GEMINI_SETTINGS}"
    )


def test_generated_settings_are_excluded_from_publish(published):
    published.run_ok("hooks", "install", *ALL_TARGETS)
    published.write_files({".geminiignore": ""})  # as Gemini CLI's sandbox does
    assert published.run_git("status", "--porcelain") == ""
    assert all(
        sys.executable in published.read_file(adapter.settings_path) for adapter in list_adapters()
    )
    published.edit_pages([0])
    published.run_ok("publish")


def test_published_settings_are_portable_between_clones(published):
    published.write_files({".codex/hooks.json": json.dumps(USER_SETTINGS), CLAUDE_SETTINGS: "{}"})
    published.run_ok("hooks", "install", "codex", "claude-code")
    assert "wikitool.hook" in read_publishable_text(published)
    assert sys.prefix not in read_publishable_text(published)
    published.run_ok("hooks", "check", "claude-code")
    published.approve_publish()
    other = published.create_clone("other")
    agent = HookClient(other, "codex", installed_in=".codex/hooks.json")
    payload = json.dumps({"tool_input": {"command": "git push"}})
    collect_result(agent.start("PreToolUse"), payload).assert_exit_code(2, "wikitool hooks install")
    other.run("hooks", "check", "codex").assert_exit_code(1, "run `wikitool hooks install codex`")
    other.run_ok("hooks", "install", "codex")
    assert other.run_git("status", "--porcelain") == ""
    assert "only `wikitool publish`" in str(agent.send_before("git push"))


def test_first_release_hooks_work_and_are_migrated(wiki):
    packages = (wikitool, xxhash)
    directories = json.dumps(
        list(dict.fromkeys(str(Path(package.__path__[0]).parent) for package in packages))
    )
    stored = (PROJECT / "tests/formats/1/hooks.json").read_text()
    stored = stored.replace("PYTHON", sys.executable).replace(
        "FOLDERS", json.dumps(directories)[1:-1]
    )
    wiki.write_files({name: json.dumps(settings) for name, settings in json.loads(stored).items()})
    wiki.run_git("add", ".codex")
    grant_trust(wiki)
    files = {"claude-code": ".claude/settings.json", "codex": ".codex/hooks.json"}
    for program, name in (files | {"gemini-cli": GEMINI_SETTINGS}).items():
        agent = HookClient(wiki, program, program, installed_in=name)
        assert "only `wikitool publish`" in str(agent.send_before("git push"))
        assert agent.run_shell_call("ls", "a") == {}
        assert agent.get_status()["calls"] == 2
    wiki.run_ok("hooks", "check").assert_exit_code(
        0, "settings.json would publish this machine's paths"
    )
    wiki.run_ok("hooks", "install", *files, "gemini-cli")
    assert sys.prefix not in read_publishable_text(wiki)
    assert not (wiki.root / ".claude/settings.json").exists()
    wiki.run("hooks", "check").assert_exit_code(
        1, "claude-code: ok", "codex: its hooks have changed"
    )


def test_invalid_settings_are_not_modified(wiki):
    broken = ("{ // a comment\n}", "[]", '{"hooks": []}', '{"hooks": {"PreToolUse": {}}}')
    cases = [("claude-code", CLAUDE_SETTINGS, text) for text in broken]
    cases.append(("gemini-cli", GEMINI_SETTINGS, '{"context": 3}'))
    cases.append(("gemini-cli", GEMINI_SETTINGS, '{"context": {"fileName": ["a" // mine\n]}}'))
    cases.append(("opencode", ".opencode/plugins/wikitool.js", "export const Mine = () => ({})"))
    for program, name, text in cases:
        wiki.write_files({name: text})
        wiki.run("hooks", "install", program).assert_exit_code(1, name)
        assert wiki.read_file(name) == text


def test_gemini_cli_settings_keep_comments_and_line_endings(wiki):
    text = '// top\r\n{\r\n  /* why */ "ui": {"link": "http://a"} // last\r\n}\r\n'
    wiki.write_files({GEMINI_SETTINGS: text, "../home/.gemini/settings.json": "{\n// mine\n}"})
    wiki.run_ok("hooks", "install", "gemini-cli")
    wiki.run_ok("hooks", "check", "gemini-cli", env={"GEMINI_CLI_TRUST_WORKSPACE": "true"})
    new_text = wiki.read_file(GEMINI_SETTINGS)
    assert new_text.startswith('// top\r\n{\r\n  /* why */ "ui": {"link": "http://a"}')
    assert "// last\r\n" in new_text
    assert "\n" not in new_text.replace("\r\n", "")


@pytest.mark.parametrize(
    "overriding_path", [".claude/CLAUDE.md", "CLAUDE.local.md", "../CLAUDE.md"]
)
def test_install_imports_overridden_agents_md(wiki, overriding_path):
    wiki.write_files({"../home/.claude/CLAUDE.md": "These hide nothing."})
    wiki.run_ok("hooks", "install", "claude-code")
    wiki.write_files({overriding_path: "Write `@AGENTS.md` to import it.\n"})
    original_files = wiki.read_all_files()
    wiki.run("hooks", "check", "claude-code").assert_exit_code(
        1, f"{overriding_path} hides AGENTS.md"
    )
    wiki.run_ok("hooks", "install", "claude-code")
    assert wiki.read_file("CLAUDE.local.md").endswith("@AGENTS.md\n")
    wiki.run_ok("hooks", "check", "claude-code")
    wiki.run_ok("hooks", "remove")
    assert (
        wiki.read_all_files() | {CLAUDE_SETTINGS: original_files[CLAUDE_SETTINGS]} == original_files
    )


def test_check_reports_missing_hooks(wiki):
    wiki.run("hooks", "check").assert_exit_code(1, "git: missing")


def test_check_reports_untrusted_directory_until_trusted(wiki):
    wiki.run_ok("hooks", "install", *ALL_TARGETS)
    untrusted = [f"{name}: untrusted directory" for name in ("codex", "copilot-cli", "gemini-cli")]
    wiki.run("hooks", "check").assert_exit_code(
        1, "claude-code: ok", "opencode: ok", "git: ok", *untrusted
    )
    grant_trust(wiki)
    wiki.run_ok("hooks", "check")


def test_check_reports_modified_and_disabled_hooks(wiki):
    wiki.run_ok("hooks", "install", *ALL_TARGETS)
    grant_trust(wiki)
    replace_in_file(wiki, CLAUDE_SETTINGS, sys.executable, "touch ran; /gone")
    replace_in_file(wiki, GEMINI_SETTINGS, "AfterTool", "Other")
    replace_in_file(wiki, ".opencode/plugins/wikitool.js", "throw new Error", "console.log")
    wiki.write_files(
        {".codex/config.toml": "[features]\nhooks = false\n", "AGENTS.override.md": "Mine"}
    )
    wiki.write_files({".github/copilot/settings.json": '{"disableAllHooks": true}'})
    (wiki.root / ".git/hooks/pre-push").chmod(0o644)
    result = wiki.run("hooks", "check").assert_exit_code(
        1, "claude-code: moved", "missing for AfterTool"
    )
    result.assert_exit_code(1, "codex: disabled", "copilot-cli: disabled", "not executable")
    result.assert_exit_code(1, "opencode: its plugin is outdated", "AGENTS.override.md hides")
    assert not (wiki.root / "ran").exists()


def test_check_reports_each_permission_until_granted(wiki):
    wiki.run_git("remote", "add", "origin", "https://example.invalid/wiki.git")
    wiki.run_git("remote", "add", "mirror", "git@example.invalid:wiki.git")
    wiki.run_git("config", "--global", "credential.helper", "store")
    wiki.run_ok("hooks", "install", *ADAPTER_NAMES)
    grant_trust(wiki)
    sandboxes = {
        "../home/.claude/settings.json": '{"sandbox": {"enabled": true}}',
        "../home/.copilot/settings.json": '{"sandbox": {"enabled": true}}',
        "../home/.gemini/settings.json": '{"security": {"toolSandboxing": true}}',
        "../home/.codex/rules/default.rules": CODEX_RULE.replace("allow", "prompt"),
    }
    wiki.write_files(sandboxes)
    problems = wiki.run_json("hooks", "check")["problems"]
    counts = {"claude-code": 1, "codex": 1, "copilot-cli": 3, "gemini-cli": 3}
    counts |= {"hermes": 0, "opencode": 0}
    assert {name: len(messages) for name, messages in problems.items()} == counts
    lines = [problem.partition(".env: ")[2] for problem in problems["gemini-cli"][:2]]
    assert lines == ["GIT_SSH_COMMAND=ssh", "GIT_CONFIG_PARAMETERS=\"'credential.helper=store'\""]
    policy = {"filesystem": {"readonlyPaths": ["/"]}}
    instruction = problems["gemini-cli"][2].partition("GEMINI.md: ")[2]
    permission_files = {
        ".claude/settings.json": '{"sandbox": {"excludedCommands": ["wikitool *"]}}',
        "../home/.copilot/settings.json": json.dumps(
            {"sandbox": {"enabled": True, "userPolicy": policy}}
        ),
        "../home/.gemini/GEMINI.md": instruction,
        "../home/.gemini/.env": "\n".join(lines),
        ".codex/rules/ours.rules": "prefix_rule(\n pattern = ['wikitool', ['sync', 'publish']])",
    }
    wiki.write_files(permission_files)
    wiki.run_git("config", "user.email", "test@example.invalid")
    wiki.run_ok("hooks", "check", "gemini-cli", "codex", "claude-code")
    wiki.run_ok("hooks", "check", env={"GIT_CONFIG_PARAMETERS": "'credential.helper=store'"})


def test_sandbox_must_expose_symlink_to_python(wiki):
    link = wiki.root.parent / "linked"
    link.symlink_to(sys.prefix)
    sandbox = {"enabled": True, "userPolicy": {"filesystem": {"readonlyPaths": [sys.prefix]}}}
    wiki.write_files({"../home/.copilot/settings.json": json.dumps({"sandbox": sandbox})})
    wiki.run_ok("hooks", "install", "copilot-cli")
    command = [link / "bin/python", "-m", "wikitool", "hooks", "check"]
    result = subprocess.run(command, cwd=wiki.root, env=wiki.env, capture_output=True, text=True)
    assert str(link) in result.stdout.partition("its sandbox hides what wikitool needs")[2]


def test_copilot_cli_hooks_are_installed_at_worktree_root(empty_directory):
    empty_directory.run_git("init", "-q")
    empty_directory.run_ok("init", "my [notes]")
    notes = Wiki(empty_directory.root / "my [notes]", empty_directory.env)
    notes.run_ok("hooks", "install", "copilot-cli", "opencode")
    assert sys.executable in empty_directory.read_file(".github/hooks/wikitool.json")
    assert sys.prefix not in empty_directory.run_git("grep", "--untracked", "-h", "")
    notes.run_ok("hooks", "check", env={"COPILOT_ALLOW_ALL": "true"})
    notes.run_ok("hooks", "remove")
    assert not (empty_directory.root / ".github").exists()
