"""The resources of one command. Each is opened on first use."""

import os
from collections.abc import Sequence
from functools import cached_property

from wikitool.agents.caller import Caller, Feedback
from wikitool.core.config import Settings, load_settings
from wikitool.core.errors import CommandError
from wikitool.core.paths import SETTINGS_FILE, WikiPaths, find_wiki_paths
from wikitool.core.text import escape_unprintable, format_label
from wikitool.gates.approval import is_interactive_user
from wikitool.git.repository import Repository
from wikitool.pages.read_versions import ReadVersions
from wikitool.pages.writer import PageWriter
from wikitool.publish.session import PublishSession
from wikitool.runs.model import STOPPED_LEVELS
from wikitool.runs.tracker import Run
from wikitool.sources.citations import CitationTracker
from wikitool.storage.state_store import StateStore
from wikitool.storage.workspace import Workspace

_RECENT_RUN_COUNT = 10


class CommandContext:
    def __init__(self, arguments: Sequence[str], started: float) -> None:
        self.arguments = arguments
        self.started = started
        self.command_name = ""  # such as "read" or "hooks install"
        self.is_user = is_interactive_user()
        self.feedback = Feedback()
        self.level: str | None = None  # the run's escalation level after this call
        self.run_name: str | None = None  # the value of --run

    @cached_property
    def optional_wiki_paths(self) -> WikiPaths | None:
        return find_wiki_paths(os.getcwd())

    @property
    def wiki_paths(self) -> WikiPaths:
        if self.optional_wiki_paths is None:
            raise CommandError(
                "the current directory is not in a git repository",
                "Change to the wiki's directory, or run `wikitool init` to create a wiki here.",
            )
        return self.optional_wiki_paths

    @property
    def is_in_wiki(self) -> bool:
        return self.optional_wiki_paths is not None and self.optional_wiki_paths.is_wiki

    @property
    def label(self) -> str:
        """The command line from the command's name on, truncated and with secrets masked."""
        words = [word for word in self.arguments if word not in ("--json", "--verbose")]
        name_index = words.index(self.command_name.split()[0]) if self.command_name else 0
        return format_label(" ".join(words[name_index:]))

    @cached_property
    def settings(self) -> Settings:
        return load_settings(self.wiki_paths)

    @cached_property
    def repo(self) -> Repository:
        return Repository(self.wiki_paths)

    @cached_property
    def workspace(self) -> Workspace:
        if not self.wiki_paths.is_wiki:
            _require_no_nested_wiki(self.repo)
        return Workspace(self.wiki_paths, self.settings, self.repo)

    @cached_property
    def store(self) -> StateStore:
        store = StateStore(self.wiki_paths)
        if store.warning:
            self.feedback.add_notice(store.warning)
        return store

    @cached_property
    def caller(self) -> Caller:
        return Caller(
            self.wiki_paths,
            self.store,
            self.arguments,
            self.feedback,
            lambda: self.settings.get_pinned_settings(),
            is_user=self.is_user,
        )

    @cached_property
    def writer(self) -> PageWriter:
        return PageWriter(self.workspace, self.caller, self.feedback, self.command_name, self.label)

    @cached_property
    def read_versions(self) -> ReadVersions:
        return ReadVersions(self.caller)

    @cached_property
    def citations(self) -> CitationTracker:
        return CitationTracker(self.workspace, self.store, self.feedback)

    @cached_property
    def publish_session(self) -> PublishSession:
        return PublishSession(
            workspace=self.workspace,
            store=self.store,
            caller=self.caller,
            feedback=self.feedback,
            writer=self.writer,
            citations=self.citations,
        )

    def switch_run(self, run_name: str, settings: Settings) -> PublishSession:
        """Act as the run `run_name` under `settings`, and drop what is cached of the checkout."""
        for name in ("repo", "workspace", "writer", "citations", "publish_session"):
            vars(self).pop(name, None)
        self.settings = settings
        self.caller.is_user = False
        self.caller.run = self.caller.get_run(run_name)
        return self.publish_session

    @cached_property
    def selected_run(self) -> Run:
        """The run named by --run, else an agent's own; for a user, the latest stopped run."""
        if not (self.run_name or self.is_user):
            return self.caller.run
        rows = [row for row in self.store.list_runs() if self.run_name in (None, row.name)]
        if self.run_name and not rows:
            raise CommandError(
                f"there is no run {format_label(self.run_name)}",
                "Run `wikitool report` to see the runs.",
            )
        if not rows:
            return self.caller.run
        stopped_rows = [row for row in rows[:_RECENT_RUN_COUNT] if row.level in STOPPED_LEVELS]
        row = (stopped_rows or rows)[0]
        return self.caller.get_run(row.name, row.agent)


def _require_no_nested_wiki(repo: Repository) -> None:
    for path in repo.find_nested_files(SETTINGS_FILE):
        directory = escape_unprintable(os.path.dirname(path))
        raise CommandError(
            f"the current directory is not a wiki, but {directory} is one",
            f"Run the command in {directory}.",
        )
