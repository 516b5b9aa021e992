"""`hooks check` against each version of an agent CLI, and the plugin under opencode 2's API."""

import json
import shutil
import subprocess

import pytest

from wikitool.agents.registry import get_adapter
from wikitool.agents.versions import list_version_warnings

# Loads the plugin with a stub of opencode 2's context, and runs one shell call in a sub-agent.
PLUGIN_DRIVER = """
const [pluginPath, command] = process.argv.slice(1)
const hooks = {}
const hook = async (name, callback) => (hooks[name] = callback)
const get = async ({ sessionID }) => ({ parentID: sessionID === "child" ? "root" : undefined })
await (await import(pluginPath)).default.setup({
  location: { directory: process.cwd() },
  session: { hook, get },
  tool: { hook },
  shell: { hook },
  event: { subscribe: () => [] },
})
const env = { OPENCODE_SESSION_ID: "child" }
try {
  await hooks["execute.before"]({ tool: "shell", sessionID: "child", id: "1", input: { command } })
  await hooks["create.before"]({ env })
  console.log(JSON.stringify({ env }))
} catch (error) {
  console.log(JSON.stringify({ error: error.message }))
}
"""


def check_with_executable(wiki, program, script):
    wiki.run_ok("hooks", "install", program)
    bin_directory = wiki.root.parent / "bin"
    bin_directory.mkdir()
    wiki.write_script(bin_directory / get_adapter(program).executable, script)
    env = {"PATH": f"{bin_directory}:{wiki.env['PATH']}"}
    return wiki.run("hooks", "check", program, env=env)


def run_plugin(wiki, command):
    if not shutil.which("node"):
        pytest.skip("node is not on PATH")
    wiki.run_ok("hooks", "install", "opencode")
    plugin_path = shutil.copy(wiki.root / ".opencode/plugins/wikitool.js", wiki.root / "../p.mjs")
    arguments = ["node", "--input-type=module", "-e", PLUGIN_DRIVER, plugin_path, command]
    return json.loads(subprocess.check_output(arguments, cwd=wiki.root, env=wiki.env))


@pytest.mark.parametrize(
    ("program", "output"),
    [
        ("opencode", "1.19.6"),
        ("opencode", "opencode v2.10.0"),
        ("claude-code", "warning: node 20.1.0 is old\n2.1.361 (Claude Code)"),
    ],
)
def test_check_accepts_supported_version(wiki, program, output):
    assert check_with_executable(wiki, program, f"echo '{output}'").stdout == f"{program}: ok\n"


@pytest.mark.parametrize(
    ("script", "expected_error"),
    [
        ("echo opencode v3.0.0", "3.0.0 is untested and may ignore the hooks; update wikitool"),
        ("echo 1.2.0", "1.2.0 is untested and may ignore the hooks; update opencode"),
        ("echo local", "unknown version"),
        ("echo 1.19.6; exit 3", "exit code 3"),
    ],
)
def test_check_rejects_unsupported_version(wiki, script, expected_error):
    check_with_executable(wiki, "opencode", script).assert_exit_code(1, expected_error)


def test_missing_executable_gives_warning(monkeypatch, tmp_path):
    monkeypatch.setenv("PATH", str(tmp_path))
    (warning,) = list_version_warnings(get_adapter("codex"))
    assert "version was not checked" in warning


@pytest.mark.parametrize(
    "path", [".opencode/opencode.jsonc", "../home/.config/opencode/opencode.json"]
)
def test_check_reports_plugin_disabled_in_config(wiki, path):
    wiki.write_files({path: '{"plugins": ["-wikitool"]}'})
    check_with_executable(wiki, "opencode", "echo 2.8.1").assert_exit_code(
        1, 'disabled by "-wikitool"'
    )


def test_opencode_2_plugin_denies_push(wiki):
    assert "only `wikitool publish` may push" in run_plugin(wiki, "git push")["error"]


def test_opencode_2_shell_of_sub_agent_belongs_to_root_run(wiki):
    env = run_plugin(wiki, "sh job.sh")["env"] | {"OPENCODE": "1", "WIKITOOL_RUN": ""}
    assert wiki.run_ok("read", "index", env=env).stderr == ""
    assert [run["run"] for run in wiki.run_json("report")["runs"]][-1] == "root/child"
