"""Locates a wiki, and classifies its paths by role. Hooks import this, so it avoids pathlib."""

import os
import re
from collections.abc import Callable, Iterable
from enum import StrEnum

from wikitool.core.startup import Record

SETTINGS_FILE = "wikitool.toml"
ALLOWLIST_FILE = ".wikitool-remotes.json"
STATE_DIRECTORY = ".wikitool"
SOURCE_RECORD_FILE = "ingested.jsonl"  # in the sources directory; one line per source
IN_MEMORY_DATABASE = ":memory:"
HOOK_MARKER = "wikitool.hook"  # occurs in every installed hook command
INDEX_START_MARKER = b"<!-- wikitool index: start"
LOG_HEADING = rb"## +\[?(\d{4}-\d\d-\d\d)"

# The files and directories that the gates depend on, in lower case. They match at any depth.
PROTECTED_PATHS = (
    *(SETTINGS_FILE, ALLOWLIST_FILE, STATE_DIRECTORY),
    *(".claude/settings.json", ".claude/settings.local.json"),
    *(".codex/hooks.json", ".codex/config.toml", ".codex/rules"),
    *(".gemini/settings.json", ".gemini/trustedfolders.json"),
    *(".github/hooks/wikitool.json", ".copilot/config.json", ".copilot/settings.json"),
    *(".github/copilot/settings.json", ".github/copilot/settings.local.json"),
    *(".hermes/plugins/wikitool", ".hermes/config.yaml", ".hermes/.env"),
    *(".opencode/plugins/wikitool.js", ".git/wikitool.hook"),
    *(".git/config", ".git/config.worktree", ".git/hooks/pre-push", ".githooks/pre-push"),
    *("hooks/pre-push", "hooks/pre-push.before-wikitool", "_/pre-push"),
)

_PROTECTED_PARTS = tuple(f"/{name}/" for name in PROTECTED_PATHS)
_INSTRUCTION_FILES = (
    "AGENTS.md",
    "AGENTS.override.md",
    "CLAUDE.md",
    "CLAUDE.local.md",
    "GEMINI.md",
)
_SKILL_FILE = "SKILL.md"
_FOLDED_INSTRUCTION_FILES = {name.lower() for name in _INSTRUCTION_FILES}
_STEERING_NAMES = {
    *(".gitignore", ".gitattributes", ".gitmodules", ".git", ".githooks", ".husky"),
    *(".claude", ".codex", ".gemini", ".agents", ".cursor", ".opencode", ".copilot"),
    *(".hermes", ".hermes.md"),
    *(".mcp.json", ".cursorrules", ".windsurfrules", ".clinerules"),
    *("opencode.json", "opencode.jsonc", ".pre-commit-config.yaml"),
    *(".github", ".gitlab", ".forgejo", ".gitea", ".circleci", ".ci", ".gitlab-ci.yml"),
    *(".travis.yml", "jenkinsfile", "azure-pipelines.yml", "bitbucket-pipelines.yml"),
}
_PLACEHOLDER_FILES = (".gitkeep", ".keep", ".nojekyll")
_PAGE_SUFFIXES = (".md", ".markdown", ".mdx")
_ATTACHMENT_SUFFIXES = (
    *(".txt", ".rst", ".adoc", ".org", ".tex", ".bib", ".html", ".htm"),
    *(".pdf", ".docx", ".odt", ".rtf", ".epub", ".pptx"),
    *(".png", ".jpg", ".jpeg", ".gif", ".webp", ".svg", ".avif"),
    *(".bmp", ".tif", ".tiff", ".ico", ".heic"),
    *(".mp3", ".wav", ".m4a", ".ogg", ".opus", ".flac", ".aac", ".srt", ".vtt"),
    *(".mp4", ".m4v", ".webm", ".mov", ".mkv", ".ogv", ".avi", ".3gp"),
    *(".csv", ".tsv", ".json", ".jsonl", ".yaml", ".yml", ".xml", ".log"),
    *(".xlsx", ".ods", ".parquet"),
    *(".canvas", ".base", ".excalidraw", ".mmd", ".drawio"),
)
_EDITOR_SESSION_PATTERN = (
    r"(?:^|/)(?:\.obsidian/workspace(?:(?:s|-mobile)?\.json)?"
    r"|\.DS_Store|Thumbs\.db|\.[^/]+\.sw[op])\Z"
)
_EDITOR_STATE_PATTERN = (
    r"(?:^|/)\.obsidian/(?:app|appearance|backlink|core-plugins(?:-migration)?|graph|types)\.json\Z"
)
_FRONT_MATTER_PATTERN = rb"(?s)\A\W*?---\r?\n.*?\n---"
_LINK_ITEM_PATTERN = rb"\s*(?:[-*+|]|\d+\.)\W*?\["


class WikiDirectories(Record):
    """The page and source directories. Each ends with a slash, or is empty for the wiki's root."""

    pages: str = ""
    sources: str = "raw/"


class WikiPaths:
    """The wiki's `root`, and the `worktree_root` of the git work tree that contains it.

    `prefix` is the path between them. It ends with a slash, or is empty if they are the same.
    """

    def __init__(self, root: str, worktree_root: str) -> None:
        self.root = root
        self.worktree_root = worktree_root
        self.prefix = "" if root == worktree_root else f"{os.path.relpath(root, worktree_root)}/"

    @property
    def is_wiki(self) -> bool:
        return _contains_any(self.root, SETTINGS_FILE, ALLOWLIST_FILE)

    @property
    def is_read_only(self) -> bool:
        directory = f"{self.root}/{STATE_DIRECTORY}"
        return not os.access(directory if os.path.exists(directory) else self.root, os.W_OK)

    def to_wiki_path(self, path: str) -> str:
        """Convert a path relative to `worktree_root` into one relative to `root`."""
        if path.startswith(self.prefix):
            return path.removeprefix(self.prefix)
        return os.path.relpath(f"{self.worktree_root}/{path}", self.root)

    def to_repo_path(self, path: str) -> str:
        return os.path.normpath(self.prefix + path)

    def get_state_path(self, name: str) -> str:
        """Return the path of `name` in the state directory, creating that and its .gitignore."""
        directory = f"{self.root}/{STATE_DIRECTORY}"
        gitignore = f"{directory}/.gitignore"
        is_ready = os.path.exists(gitignore) and os.path.getsize(gitignore) > 0
        if not is_ready and not self.is_read_only:
            os.makedirs(directory, exist_ok=True)
            with open(gitignore, "w") as file:
                file.write("*\n")
        return f"{directory}/{name}"

    def get_database_path(self, name: str) -> str:
        """Return the SQLite path for `name`. A read-only wiki uses an in-memory database."""
        return IN_MEMORY_DATABASE if self.is_read_only else self.get_state_path(name)


class PathRole(StrEnum):
    """The function of a file in the wiki."""

    PAGE = "page"
    INDEX = "index"
    LOG = "log"
    SOURCE = "source"
    ATTACHMENT = "attachment"
    STEERING = "steering"  # configuration or instructions for agents, git or CI
    PROTECTED = "protected"  # configuration of the gates, which agents may only read
    FOREIGN = "foreign"


PAGE_ROLES = (PathRole.PAGE, PathRole.INDEX, PathRole.LOG)
INDEX_AND_LOG_ROLES = (PathRole.INDEX, PathRole.LOG)
STEERING_ROLES = (PathRole.STEERING, PathRole.PROTECTED)

_ROLES_BY_FILE_NAME = {"index.md": PathRole.INDEX, "log.md": PathRole.LOG}
_DEFAULT_DIRECTORIES = WikiDirectories()


def find_wiki_paths(start: str) -> WikiPaths | None:
    """Return the nearest wiki that contains `start`, or else its work tree; None outside git."""
    directory = os.path.realpath(start)
    root = None
    while True:
        if root is None and _contains_any(directory, SETTINGS_FILE, ALLOWLIST_FILE):
            root = directory
        if _contains_any(directory, ".git"):
            return WikiPaths(root or directory, directory)
        parent = os.path.dirname(directory)
        if parent == directory:
            return None
        directory = parent


def get_path_role(
    path: str, directories: WikiDirectories = _DEFAULT_DIRECTORIES, *, text: bytes | None = None
) -> PathRole:
    """Classify `path`, relative to the wiki's root. One outside it starts with `../` or `/`.

    In a subdirectory, only `text` distinguishes an index or a log from a page of the same name.
    """
    folded = path.lower()
    if _is_protected(folded):
        return PathRole.PROTECTED
    if _is_steering(path, folded):
        return PathRole.STEERING
    if path.startswith(("../", "/")):
        return PathRole.FOREIGN
    if is_hidden(path):
        directory, _, name = folded.rpartition("/")
        is_placeholder = name in _PLACEHOLDER_FILES and not is_hidden(directory)
        return PathRole.ATTACHMENT if is_placeholder else PathRole.FOREIGN
    if path.startswith(directories.sources):
        return PathRole.LOG if path == directories.sources + SOURCE_RECORD_FILE else PathRole.SOURCE
    if folded.endswith(_PAGE_SUFFIXES):
        return _get_page_role(path, directories, text)
    return PathRole.ATTACHMENT if folded.endswith(_ATTACHMENT_SUFFIXES) else PathRole.FOREIGN


def detect_directories(is_directory: Callable[[str], bool]) -> WikiDirectories:
    """Return the most likely layout of a wiki that has no settings."""
    if not is_directory("wiki"):
        return WikiDirectories()
    has_nested_sources = is_directory("wiki/raw") and not is_directory("raw")
    return WikiDirectories(pages="wiki/", sources="wiki/raw/" if has_nested_sources else "raw/")


def has_index_or_log_name(path: str) -> bool:
    """Whether the path's role may depend on its text."""
    return path.rpartition("/")[2].lower() in _ROLES_BY_FILE_NAME


def has_instructions_name(path: str) -> bool:
    """Whether an agent CLI could load `path` as instructions on a case-insensitive file system."""
    name = path.rpartition("/")[2].lower()
    return name in _FOLDED_INSTRUCTION_FILES or name == _SKILL_FILE.lower()


def is_editor_session_file(path: str) -> bool:
    """Whether `path` is one machine's window layout, which may name private files."""
    return re.search(_EDITOR_SESSION_PATTERN, path) is not None


def is_editor_state(path: str) -> bool:
    """Whether an editor or a file manager writes `path` by itself. No such file is executed."""
    return is_editor_session_file(path) or re.search(_EDITOR_STATE_PATTERN, path) is not None


def defines_git_filters(path: str) -> bool:
    """Whether git needs `path` to check other files out correctly."""
    return path.rpartition("/")[2] in (".gitattributes", ".lfsconfig")


def build_exclude_pattern(repo_path: str) -> str:
    """Return the gitignore pattern that matches only `repo_path`."""
    return "/" + re.sub(r"[\\*?\[ ]", r"\\\g<0>", repo_path)


def is_markdown(path: str) -> bool:
    return path[-3:].lower() == ".md"


def is_hidden(path: str) -> bool:
    """A file named ".md" is not hidden: it is a page with an empty name, and its links count."""
    return "/." in f"/{path.removesuffix('.md')}"


def include_parent_directories(files: Iterable[str]) -> set[str]:
    """Return `files` and all of their ancestor directories."""
    paths = set(files)
    parents = paths
    while parents:
        parents = {path.rpartition("/")[0] for path in parents} - paths - {""}
        paths |= parents
    return paths


def _contains_any(directory: str, *names: str) -> bool:
    return any(os.path.exists(f"{directory}/{name}") for name in names)


def _is_protected(folded: str) -> bool:
    delimited_path = f"/{folded}/"
    if not (
        "/." in delimited_path or "pre-push" in delimited_path or SETTINGS_FILE in delimited_path
    ):
        return False  # fast path for ordinary pages
    return any(part in delimited_path for part in _PROTECTED_PARTS)


def _is_steering(path: str, folded: str) -> bool:
    parts = folded.split("/")
    if not _STEERING_NAMES.isdisjoint(parts) or folded.startswith("instructions/"):
        return True
    # At the root, any letter case matches, as on macOS. In a subdirectory, `claude.md` and
    # `agents.md` are common page names.
    if folded in _FOLDED_INSTRUCTION_FILES:
        return True
    return path.rpartition("/")[2] in (*_INSTRUCTION_FILES, _SKILL_FILE, "HERMES.md")


def _get_page_role(path: str, directories: WikiDirectories, text: bytes | None) -> PathRole:
    directory, slash, name = path.rpartition("/")
    role = _ROLES_BY_FILE_NAME.get(name.lower(), PathRole.PAGE)
    if role is PathRole.PAGE or directory + slash in ("", directories.pages):
        return role
    if text is not None and _content_matches_role(role, text):
        return role
    return PathRole.PAGE


def _content_matches_role(role: PathRole, text: bytes) -> bool:
    if role is PathRole.INDEX and INDEX_START_MARKER in text:
        return True
    if role is PathRole.LOG and re.search(b"(?m)^" + LOG_HEADING, text):
        return True
    body = re.sub(_FRONT_MATTER_PATTERN, b"", text).splitlines()
    lines = [line for line in body if line.strip(b" \t\xef\xbb\xbf#") and b"# " not in line[:9]]
    if not lines:
        return True  # only a heading, with no entries yet
    link_items = [line for line in lines if re.match(_LINK_ITEM_PATTERN, line)]
    return role is PathRole.INDEX and 2 * len(link_items) >= len(lines)
