"""The `--html` option: validates its path, and writes a page that is never published."""

from pathlib import Path

from wikitool.commands.context import CommandContext
from wikitool.core.errors import UsageError
from wikitool.core.paths import build_exclude_pattern
from wikitool.core.text import escape_unprintable
from wikitool.hooks.protected_files import is_protected_path
from wikitool.review.render import REVIEW_HTML_MARKER
from wikitool.storage.files import write_atomically

_MAX_MARKER_OFFSET_BYTES = 300
_MARKERS = (REVIEW_HTML_MARKER, "<title>wikitool report</title>")


def validate_html_path(path: Path, example_name: str) -> None:
    target = path.resolve()
    if target.suffix.lower() not in (".html", ".htm"):
        cause = "the extension must be .html or .htm"
    elif not str(target).isprintable():
        cause = "it contains unprintable characters"
    elif not target.parent.is_dir():
        cause = "its directory does not exist"
    elif is_protected_path(str(path.absolute())):
        cause = "it is a protected path"
    elif path.exists() and not _is_empty_or_generated(path):
        cause = "it exists, and is not an earlier review or report"
    else:
        return
    raise UsageError(
        f"invalid --html path '{escape_unprintable(str(path))}': {cause}",
        f"Pass a path such as --html {example_name}.",
    )


def write_html(context: CommandContext, path: Path, html: str) -> None:
    target = path.resolve()
    if context.is_in_wiki and target.is_relative_to(context.wiki_paths.root):
        # An unignored file would make a token stale, and be published with all that it quotes.
        _add_exclude_rule(context, str(target.relative_to(context.wiki_paths.root)))
    write_atomically(target, html.encode(errors="replace"))


def _is_empty_or_generated(path: Path) -> bool:
    if not path.is_file():
        return False
    with path.open("rb") as file:
        header = file.read(_MAX_MARKER_OFFSET_BYTES)
    return not header or any(marker.encode() in header for marker in _MARKERS)


def _add_exclude_rule(context: CommandContext, path: str) -> None:
    if context.workspace.private_files.filter_ignored([path]):
        return
    exclude_file = context.repo.common_dir / "info/exclude"
    exclude_file.parent.mkdir(exist_ok=True)
    pattern = build_exclude_pattern(context.wiki_paths.to_repo_path(path))
    with exclude_file.open("a", encoding="utf-8") as file:
        file.write(f"\n{pattern}\n")
    context.feedback.add_notice(
        f"{path} is now in .git/info/exclude, so that it is never published"
    )
