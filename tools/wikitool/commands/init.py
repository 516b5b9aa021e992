"""`init`: creates a wiki, or adopts an existing one. It adds files and never changes a page."""

import json
import re
import shlex
from pathlib import Path
from typing import Annotated, Literal, NamedTuple

import tomli_w
import tomlkit
import typer

from wikitool.agents.registry import ADAPTER_NAMES, get_adapter, get_agent_marker
from wikitool.commands.base import CommandResult, LocalCommand, Request
from wikitool.commands.context import CommandContext
from wikitool.commands.hooks import Installation, format_installations, install_target
from wikitool.core.config import DEFAULT_SETTINGS, SETTINGS_FORMAT, load_settings, parse_settings
from wikitool.core.errors import GateRefusal, UsageError
from wikitool.core.paths import (
    ALLOWLIST_FILE,
    SETTINGS_FILE,
    WikiPaths,
    detect_directories,
    find_wiki_paths,
)
from wikitool.core.text import detect_newline, escape_unprintable
from wikitool.gates.approval import require_approval
from wikitool.git.repository import Repository
from wikitool.hooks.install import GIT_HOOK_NAME
from wikitool.storage.files import FileChange, read_file_or_link
from wikitool.storage.snapshots import SnapshotMetadata
from wikitool.storage.state_store import StateStore
from wikitool.storage.transaction import FileTransaction
from wikitool.storage.workspace import Workspace

TEMPLATES_DIRECTORY = Path(__file__).parents[1] / "templates"
_SKILL_PATH = ".agents/skills/wikitool/SKILL.md"
_JOB_NAME = "nightly"
_JOB_PROMPT = "Run wikitool todo, and do what it lists"
# Files that would otherwise send ordinary publishes to review.
_IGNORED_EDITOR_FILES = ".DS_Store\n.trash/\n**/.obsidian/workspace*.json\n"


def ensure_repository(directory: Path) -> WikiPaths:
    directory.mkdir(parents=True, exist_ok=True)
    root = str(directory.resolve())
    enclosing = find_wiki_paths(root)
    if enclosing:
        return WikiPaths(root, enclosing.worktree_root)
    repo = Repository(WikiPaths(root, root))
    repo.initialize()
    return repo.wiki_paths


def install_wiki_files(
    wiki_paths: WikiPaths, approval: str | None, *, job_command: str = "", with_skill: bool = False
) -> list[str]:
    """Write the files that are missing, and return their paths."""
    root = Path(wiki_paths.root)
    settings_change = _plan_settings_file(wiki_paths, approval)
    if job_command:
        settings_change = FileChange(
            settings_change.old, _add_job(settings_change.new or b"", job_command)
        )
    workspace = Workspace(wiki_paths, parse_settings(settings_change.new or b""))
    changes = {
        path: FileChange(None, content) for path, content in _list_missing_files(workspace).items()
    }
    if with_skill and workspace.read_bytes(_SKILL_PATH) is None:
        changes[_SKILL_PATH] = FileChange(None, _build_skill())
    if settings_change.new != settings_change.old:
        changes[SETTINGS_FILE] = settings_change
    allowlist_rule_pattern = rf"^/?{re.escape(ALLOWLIST_FILE)}\s*$"
    changes |= plan_append(
        root, ".gitignore", allowlist_rule_pattern, f"/{ALLOWLIST_FILE}\n{_IGNORED_EDITOR_FILES}"
    )
    changes |= _plan_source_attributes(workspace)
    rules = (TEMPLATES_DIRECTORY / "agents-gates.md").read_text()
    changes |= plan_append(root, "AGENTS.md", r"instructions/gates\.md", rules)
    FileTransaction(
        workspace, changes, SnapshotMetadata("init", "before init"), allow_config_files=True
    ).commit()
    return sorted(changes)


def plan_append(root: Path, name: str, existing_pattern: str, text: str) -> dict[str, FileChange]:
    """Return the change that appends `text` to `name`, unless it matches `existing_pattern`."""
    file = (root / name).resolve()  # AGENTS.md is often a symlink, which must be preserved
    old = read_file_or_link(str(file)) or b""
    if re.search(existing_pattern.encode(), old, re.M):
        return {}
    if old:
        text = f"\n{text}" if old.endswith(b"\n") else f"\n\n{text}"
    new = old + text.encode().replace(b"\n", detect_newline(old))
    path = str(file.relative_to(root)) if file.is_relative_to(root) else name
    return {path: FileChange(read_file_or_link(str(root / path)), new)}


def plan_settings_change(wiki_paths: WikiPaths, values: dict[str, object]) -> FileChange:
    """Return the change that sets the dotted keys of `values`, preserving comments and order."""
    old = read_file_or_link(f"{wiki_paths.root}/{SETTINGS_FILE}")
    document = tomlkit.parse((old or b"").decode("utf-8-sig"))
    for name, value in values.items():
        section, _, key = name.rpartition(".")
        table = document.setdefault(section, {}) if section else document
        table[key] = value
    return FileChange(old, tomlkit.dumps(document).encode())


def _plan_settings_file(wiki_paths: WikiPaths, approval: str | None) -> FileChange:
    file = Path(wiki_paths.root, SETTINGS_FILE)
    if not file.exists():
        return FileChange(None, _build_initial_settings(file.parent, approval))
    if approval and approval != load_settings(wiki_paths).approval:
        return plan_settings_change(wiki_paths, {"approval": approval})
    return FileChange(file.read_bytes(), file.read_bytes())


def _build_initial_settings(root: Path, approval: str | None) -> bytes:
    detected = detect_directories(lambda path: (root / path).is_dir())
    directories = {
        "pages": detected.pages.rstrip("/") or ".",
        "sources": detected.sources.rstrip("/"),
    }
    approval = approval or DEFAULT_SETTINGS["approval"]
    values = {"format": SETTINGS_FORMAT, "approval": approval, "folders": directories}
    return tomli_w.dumps(values).encode()


def _add_job(settings: bytes, command: str) -> bytes:
    """Return `settings` with a nightly job that runs `command`. An existing one is kept."""
    document = tomlkit.parse(settings.decode("utf-8-sig"))
    jobs = document.setdefault("jobs", tomlkit.table(is_super_table=True))
    if _JOB_NAME in jobs:
        return settings
    jobs[_JOB_NAME] = {"command": command, "skip_if_no_work": True}
    return tomlkit.dumps(document).encode()


def _build_skill() -> bytes:
    """Return an Agent Skill. It refers to `instructions/`, so the workflows exist only once."""
    names = ("skill-header.md", "agents-gates.md")
    return b"\n".join((TEMPLATES_DIRECTORY / name).read_bytes() for name in names)


def _list_missing_files(workspace: Workspace) -> dict[str, bytes]:
    contents = {ALLOWLIST_FILE: b'{\n  "remotes": []\n}\n'}
    for file in (TEMPLATES_DIRECTORY / "instructions").iterdir():
        contents[f"instructions/{file.name}"] = file.read_bytes()
    paths = workspace.scan_files().signatures
    has_pages = any(workspace.is_page(path) and path != "README.md" for path in paths)
    if not has_pages:
        contents[f"{workspace.pages_directory}index.md"] = b"# Index\n"
        contents[f"{workspace.pages_directory}log.md"] = b"# Log\n"
    return {
        path: content for path, content in contents.items() if workspace.read_bytes(path) is None
    }


def _plan_source_attributes(workspace: Workspace) -> dict[str, FileChange]:
    """Disable line-ending conversion for sources, since it would change their hashes."""
    directory = workspace.wiki_paths.prefix + workspace.sources_directory
    if workspace.repo.list_tracked_files([directory]):
        return {}  # the new rule would rewrite the sources that git already tracks
    pattern = json.dumps(f"/{workspace.sources_directory}**", ensure_ascii=False)
    rule = f"{pattern} -text"
    return plan_append(workspace.root, ".gitattributes", re.escape(rule), f"{rule}\n")


class InitResult(NamedTuple):
    root: str
    written: list[str]
    had_instructions: bool
    installations: list[Installation]


class InitCommand(LocalCommand[InitResult]):
    directory: Path
    approval: str | None
    job_agent: str | None
    with_skill: bool

    needs_wiki = False

    def run(self, context: CommandContext) -> InitResult:
        if self.job_agent and get_agent_marker():
            next_step = f"Ask your user to run: wikitool init --job {self.job_agent}"
            raise GateRefusal("mass-update", "an agent may not add a job", next_step)
        wiki_paths = ensure_repository(self.directory)
        if self.approval == "relayed" and Path(wiki_paths.root, SETTINGS_FILE).exists():
            mode = load_settings(wiki_paths).approval
            command = "wikitool init --approval relayed"
            prompt_text = f"Let agents pass tokens on your behalf in {wiki_paths.root}"
            require_approval("mass-update", mode, command, prompt_text, prompted=False)
        had_instructions = Path(wiki_paths.root, "instructions").is_dir()
        template = get_adapter(self.job_agent).job_command if self.job_agent else ""
        job_command = template.format(prompt=shlex.quote(_JOB_PROMPT))
        written = install_wiki_files(
            wiki_paths, self.approval, job_command=job_command, with_skill=self.with_skill
        )
        StateStore(wiki_paths)
        targets = (self.job_agent, GIT_HOOK_NAME) if self.job_agent else ()
        installations = [install_target(wiki_paths, name) for name in targets]
        return InitResult(wiki_paths.root, written, had_instructions, installations)


_APPROVAL_HELP = "Who approves: a user at a terminal, or the agent once its user agrees in chat."


def parse_init_options(
    directory: Annotated[
        Path, typer.Argument(metavar="[DIR]", help="The wiki's directory.")
    ] = Path(),
    approval: Annotated[
        Literal["terminal", "relayed"] | None, typer.Option(help=_APPROVAL_HELP)
    ] = None,
    job: Annotated[
        str | None,
        typer.Option(metavar="PROGRAM", help="Add a nightly job and the hooks for this agent CLI."),
    ] = None,
    skill: Annotated[
        bool, typer.Option("--skill", help="Also offer the workflows as an Agent Skill.")
    ] = False,
) -> Request[InitResult]:
    """Create a wiki, or adopt an existing one without changing a page.

    Example: wikitool init my-wiki
    """
    if job is not None and job not in ADAPTER_NAMES:
        raise UsageError(
            f"invalid --job value '{escape_unprintable(job)}': it is not a supported agent CLI",
            f"Pass one of: {', '.join(ADAPTER_NAMES)}",
        )
    command = InitCommand(directory=directory, approval=approval, job_agent=job, with_skill=skill)
    return Request(command, _render_result)


def _render_result(result: InitResult) -> CommandResult:
    written = ", ".join(result.written) or "nothing, as no file was missing"
    lines = [f"wiki ready in {escape_unprintable(result.root)}; wrote {written}"]
    if result.installations:
        lines.append(format_installations(result.installations).text)
    is_new = ALLOWLIST_FILE in result.written
    if is_new and result.had_instructions:
        lines.append(
            "note: the files that were in instructions/ count as rules for agents, not as pages"
        )
    if is_new:
        lines.append(
            f"next: a person adds the remote's URL to {ALLOWLIST_FILE} in an editor; "
            "then `wikitool publish`"
        )
    return CommandResult(
        text="\n".join(lines), data={"root": result.root, "written": result.written}
    )
