"""The base classes of commands. The base class decides which gates the pipeline applies."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping
from typing import Annotated, Any, ClassVar, Self

import typer

from wikitool.commands.context import CommandContext
from wikitool.core.startup import Record
from wikitool.core.text import escape_unprintable
from wikitool.git.remote import Remote
from wikitool.publish.approval import AuthorizedCommit, SkippedPublish
from wikitool.publish.candidate import PublishCandidate
from wikitool.storage.lock import lock_workspace


class Command[T](Record):
    """The fields are the command's arguments, and `T` is the type that `run` returns."""

    is_read_only: ClassVar[bool] = False  # the command only displays wiki content
    is_polling: ClassVar[bool] = False  # a repeat after a pause counts as waiting, not as a loop
    needs_wiki: ClassVar[bool] = True
    uses_checkout: ClassVar[bool] = True  # if False, neither files nor the ledger are accessed

    def is_approval(self) -> bool:
        """Return whether the call approves a review, which a user's budget does not count."""
        return False

    def is_scheduled_call(self, context: CommandContext) -> bool:
        """Return whether a scheduler makes the call for a user, so that it belongs to no run."""
        return False


class LocalCommand[T](Command[T], ABC):
    @abstractmethod
    def run(self, context: CommandContext) -> T: ...


class _CommandWithRemote[T](Command[T]):
    remote: str | None = None

    def get_remote_name(self, context: CommandContext) -> str | None:
        return self.remote


class RemoteCommand[T](_CommandWithRemote[T], ABC):
    """A command that receives its remote from Publish-Remote."""

    @abstractmethod
    def run(self, context: CommandContext, remote: Remote) -> T: ...


type RemoteOpener = Callable[[str | None], Remote]


class OnDemandRemoteCommand[T](Command[T], ABC):
    """A command that needs a remote only in some cases, or that can finish without one."""

    max_remote_timeout_seconds: ClassVar[float] = float("inf")

    @abstractmethod
    def run(self, context: CommandContext, open_remote: RemoteOpener) -> T:
        """`open_remote(name)` applies Publish-Remote. Call it with the workspace lock held."""


class PublishingCommand[T](_CommandWithRemote[T], ABC):
    """A command that submits a candidate to Mass-Update and pushes only the authorized commit."""

    def can_merge_remote(self) -> bool:
        """Return whether to merge a remote that has moved, and retry. An approval never does."""
        return False

    @abstractmethod
    def build_candidate(self, context: CommandContext, remote: Remote) -> PublishCandidate | T:
        """Return the candidate, or the command's result if there is nothing to publish."""

    @abstractmethod
    def run(self, context: CommandContext, decision: AuthorizedCommit | SkippedPublish) -> T: ...


class FileCommand[T](LocalCommand[T]):
    """A command that changes files under the lock, and retries after a concurrent edit."""

    def run(self, context: CommandContext) -> T:
        with lock_workspace(context.wiki_paths):
            return context.writer.run_with_retry(lambda: self.apply(context))

    @abstractmethod
    def apply(self, context: CommandContext) -> T:
        """Compute the change from the current files, and save it with `context.writer`."""


type AnyCommand[T] = (
    LocalCommand[T] | RemoteCommand[T] | OnDemandRemoteCommand[T] | PublishingCommand[T]
)


class CommandResult(Record):
    """A rendered result: `text` for agents and people, `data` for programs."""

    text: str = ""
    data: Mapping[str, Any] = {}
    failed: bool = False
    verbatim: bool = False  # `text` is page content, so it is not styled
    styled: Callable[[], object] | None = None  # builds the rich renderable for a terminal
    colored: Callable[[], str] | None = None  # builds ANSI-colored text for the pager

    @classmethod
    def from_lines(
        cls, lines: Iterable[str], data: Mapping[str, Any], *, failed: bool = False
    ) -> Self:
        """Escape each of `lines`, so that a path or a title in one cannot start another."""
        return cls(text="\n".join(map(escape_unprintable, lines)), data=data, failed=failed)


class Request[T]:
    """A parsed command line: the command, and the function that renders its result."""

    def __init__(self, command: AnyCommand[T], render: Callable[[T], CommandResult]) -> None:
        self.command = command
        self.render = render


RemoteName = Annotated[
    str | None, typer.Option(metavar="NAME", help="A git remote; by default the one git pushes to.")
]
