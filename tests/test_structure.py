"""Invariants of the code base as a whole."""

import annotationlib
import ast
import re
import subprocess
import sys
import tomllib
from graphlib import TopologicalSorter

import pytest
import typer
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from support import PROJECT, HookClient
from wikitool.agents.registry import list_adapters, list_adapters_in_environment
from wikitool.commands.app import CommandLine, build_app
from wikitool.core.startup import StoredRecord

ROOT_COMMAND = typer.main.get_command(build_app(CommandLine()))
SOURCE = PROJECT / "tools/wikitool"
# Each may import only from its own layer and those before it.
LAYERS = [
    {"core"},
    {"git"},
    {"markdown"},
    {"storage"},
    {"runs"},
    {"agents"},
    {"pages", "sources", "search", "links"},
    {"changeset"},
    {"gates", "api"},
    {"review"},
    {"publish"},
    {"jobs"},
    {"analysis"},
    {"hooks"},
    {"commands"},
    {"hook", "__main__", "__init__"},
]
REQUIRED_ARGUMENTS = {
    "read": ["x"],
    "run": ["x"],
    "write": ["x"],
    "links": ["x"],
    "rm": ["x"],
    "mv": ["x", "y"],
    "ingest": ["x"],
    "replay": ["x"],
    "propose": ["x"],
    "reject": ["x", "y"],
    "edit": ["x", "--append"],
    "merge": ["x", "y"],
    "verify": ["x", "y"],
}
ARGUMENTS_AFTER_TOKEN = {"review": [], "propose": [], "reject": ["No"]}


def list_leaf_commands(group, path=()):
    for name in group.list_commands(None):
        command = group.get_command(None, name)
        if hasattr(command, "list_commands"):
            yield from list_leaf_commands(command, (*path, name))
        else:
            yield (*path, name), command


def test_aborted_run_can_use_only_free_commands(wiki):
    wiki.run_id = "stuck"
    assert [wiki.run_json("read", "index").get("rung") for _ in range(10)][-1] == "abort"
    initial_state, allowed = wiki.read_all_files(), set()
    for path, _ in list_leaf_commands(ROOT_COMMAND):
        arguments = (REQUIRED_ARGUMENTS | {"plan": ["another way entirely"]}).get(path[0], [])
        if wiki.run(*path, *arguments, stdin="text").exit_code != 43:
            allowed.add(path[0])
    free_commands = {"status", "recall", "report", "plan", "verify", "inbox", "review", "reject"}
    assert allowed == free_commands
    assert wiki.read_all_files() == initial_state


def get_module_name(file):
    return ".".join(file.relative_to(SOURCE).with_suffix("").parts).removesuffix(".__init__")


def build_import_graph():
    """Map each module to the wikitool modules that it imports, lazily or not."""
    files = {get_module_name(file): file for file in SOURCE.rglob("*.py")}
    graph = {name: set() for name in files}
    for name, file in files.items():
        for node in ast.walk(ast.parse(file.read_text())):
            if isinstance(node, ast.ImportFrom) and node.module.startswith("wikitool."):
                module = node.module.removeprefix("wikitool.")
                submodules = {f"{module}.{alias.name}" for alias in node.names}
                graph[name] |= {other if other in files else module for other in submodules}
    return graph


def test_imports_follow_the_layer_order():
    rank = {name: number for number, layer in enumerate(LAYERS) for name in layer}
    for name, imported in build_import_graph().items():
        for other in imported:
            assert rank[other.partition(".")[0]] <= rank[name.partition(".")[0]], (name, other)


def test_imports_have_no_cycle():
    order = list(TopologicalSorter(build_import_graph()).static_order())
    assert order.index("core.errors") < order.index("commands.app")


def test_no_command_pushes_a_change_that_needs_review(published):
    published.allow_remotes({"url": published.remote, "proposals": True})
    initial_state = published.get_remote_tip()
    for path, _ in list_leaf_commands(ROOT_COMMAND):
        if path[0] in ("demo", "hooks"):
            continue  # slow, and they never open the remote
        published.run_git("checkout", "-q", "--", "p")
        published.delete_pages(range(9))
        if path[0] in ARGUMENTS_AFTER_TOKEN:
            arguments = [published.create_pending_review(), *ARGUMENTS_AFTER_TOKEN[path[0]]]
        else:
            arguments = REQUIRED_ARGUMENTS.get(path[0], [])
        published.run(*path, *arguments, stdin="y\n")
        assert published.get_remote_tip() == initial_state, path
    published.run_git("checkout", "-q", "--", "p")
    published.delete_pages(range(9))
    published.approve_publish()
    assert published.get_remote_tip() != initial_state


@pytest.mark.parametrize("event", ["PreToolUse", "PostToolUse"])
def test_hook_imports_no_slow_module(wiki, event):
    agent = HookClient(wiki, "claude-code")
    agent.run_shell_call("ls", "a")
    command = agent.hooks[event][0]["hooks"][0]["command"].replace(" -IS ", " -IS -X importtime ")
    payload = agent.build_payload(
        event, tool_name="Bash", tool_input={"command": "git status"}, tool_response="clean"
    )
    result = subprocess.run(
        command, shell=True, input=payload, capture_output=True, text=True, cwd=wiki.root
    )
    imported = {line.rpartition("|")[2].strip() for line in result.stderr.splitlines()}
    assert "sqlite3" in imported
    assert not imported & {
        "typer",
        "rich",
        "dataclasses",
        "tomllib",
        "subprocess",
        "typing",
        "tree_sitter",
        "pathlib",
        "logging",
    }


def test_ordinary_publish_imports_no_parser_and_starts_few_git_processes(published):
    published.run_ok("status")  # the first call of a run also records its baseline
    published.write_files({"note.md": "# Note\n\nText.\n"})
    published.run_ok("publish")
    published.write_files({"note.md": "# Note\n\nText.\n\nMore text.\n"})
    stderr = published.run_ok("publish", "--verbose", env={"PYTHONPROFILEIMPORTTIME": "1"}).stderr
    imported = {line.rpartition("|")[2].strip() for line in stderr.splitlines()}
    assert "sqlite3" in imported
    # Coverage imports much of the standard library, so only other modules can be checked.
    assert not imported & {"pyromark", "wikitool.markdown.document", "wikitool.sources.passages"}
    assert 0 < stderr.count("debug: git ") <= 22


def test_each_marker_selects_its_adapter(monkeypatch):
    for adapter in list_adapters():
        for marker in adapter.markers:
            monkeypatch.setattr("os.environ", {marker: "1"})
            assert list(list_adapters_in_environment()) == [adapter]


def test_project_instructions_match_the_templates(wiki):
    for file in (PROJECT / "instructions").iterdir():
        assert wiki.read_file(f"instructions/{file.name}") == file.read_text()
    assert wiki.read_file("AGENTS.md") in (PROJECT / "AGENTS.md").read_text()


def test_every_help_page_has_an_example():
    for path, command in [((), ROOT_COMMAND), *list_leaf_commands(ROOT_COMMAND)]:
        assert "Example: " in command.help and f"wikitool {' '.join(path)}" in command.help


def test_command_reference_is_current():
    generated = subprocess.run(
        [sys.executable, PROJECT / "docs/reference.py"], capture_output=True, text=True
    )
    assert generated.stdout == (PROJECT / "docs/commands.md").read_text(), (
        "run: ./dev python docs/reference.py"
    )


def test_only_the_git_package_runs_git():
    for file in SOURCE.rglob("*.py"):
        if file.parent.name == "git":
            continue
        source = file.read_text()
        assert "wikitool.git.process" not in source, file
        assert not re.search(r"(?<!wikitool)\.git\.\w+\(|:\((literal|glob)|\[\"git\",", source), (
            file
        )


@pytest.mark.parametrize("record", StoredRecord.__subclasses__(), ids=lambda cls: cls.__name__)
def test_stored_record_has_a_distinct_key_for_each_field(record):
    fields = annotationlib.get_annotations(record, format=annotationlib.Format.STRING)
    assert record.STORED_KEYS.keys() == fields.keys()
    assert len(set(record.STORED_KEYS.values())) == len(fields)


def test_lock_file_pins_every_declared_dependency():
    project = tomllib.loads((PROJECT / "pyproject.toml").read_text())["project"]
    pins = re.findall(r"(?m)^([\w.-]+)==(\S+)", (PROJECT / "requirements-dev.lock").read_text())
    versions = {canonicalize_name(name): version for name, version in pins}
    declared = [*project["dependencies"], *project["optional-dependencies"]["dev"]]
    for requirement in map(Requirement, declared):
        assert versions[canonicalize_name(requirement.name)] in requirement.specifier
