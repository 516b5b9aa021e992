"""`edit`: changes a passage, a section or the front matter of one page or many."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from enum import StrEnum
from itertools import takewhile
from typing import Annotated, NamedTuple

import typer

from wikitool.commands.base import CommandResult, FileCommand, Request
from wikitool.commands.context import CommandContext
from wikitool.commands.output import read_stdin
from wikitool.commands.page_result import (
    Diagnostic,
    WriteResult,
    render_with_diagnostics,
    render_write_result,
    save_page,
    save_pages,
)
from wikitool.core.errors import CommandError, UsageError
from wikitool.core.paths import PathRole
from wikitool.core.text import (
    BOM,
    decode_text,
    escape_unprintable,
    format_count,
    format_label,
    format_truncated_list,
    normalize_carriage_returns,
)
from wikitool.links.lookup import (
    LineRange,
    MissingHeadingError,
    PageAddress,
    find_exact_page,
    parse_page_address,
    resolve_line_range,
)
from wikitool.markdown.frontmatter_editor import (
    add_list_item,
    remove_key,
    remove_list_item,
    set_key,
)
from wikitool.markdown.links import Span
from wikitool.markdown.tags import TAG_NAME, rename_tag
from wikitool.pages.edit import (
    append_text,
    delete_range,
    get_range_span,
    has_passage,
    insert_after,
    insert_before,
    insert_lines,
    move_section,
    prepend_text,
    replace_passage,
    replace_range,
)
from wikitool.pages.writer import require_editable_page
from wikitool.search.query import SearchFilters
from wikitool.storage.files import FileChange
from wikitool.storage.snapshots import RetentionPolicy
from wikitool.storage.workspace import Workspace, require_text

_MAX_LISTED_PAGES = 10
_PREVIEW_CONTEXT_CHARACTERS = 30

_RepeatedOption = list[str] | None


class Operation(StrEnum):
    """An operation on whole lines. The value is the name of its option."""

    APPEND = "append"
    PREPEND = "prepend"
    INSERT_BEFORE = "insert-before"
    INSERT_AFTER = "insert-after"
    REPLACE = "replace"
    DELETE = "delete"
    BEFORE = "before"
    AFTER = "after"


_INSERTIONS: dict[Operation, Callable[[bytes, LineRange, bytes], bytes]] = {
    Operation.APPEND: append_text,
    Operation.PREPEND: prepend_text,
    Operation.INSERT_BEFORE: insert_before,
    Operation.INSERT_AFTER: insert_after,
}


class Substitution(NamedTuple):
    """A pair of `--old` and `--new`, or the two names of `--rename-tag`."""

    old: str
    new: str


class KeyValue(NamedTuple):
    """A `KEY=VALUE` argument. `value` is None for a bare key."""

    key: str
    value: str | None


class PageEdit(NamedTuple):
    """The one page that was saved, and how many passages and tags were replaced."""

    write_result: WriteResult
    replacement_count: int


class BatchEdit(NamedTuple):
    """The result of a dry run, or of an edit that may select many pages."""

    changes: dict[str, FileChange]
    replacement_count: int
    is_dry_run: bool
    diagnostics: Sequence[Diagnostic] = ()
    snapshot_id: str | None = None


type EditResult = PageEdit | BatchEdit


class _Selection(NamedTuple):
    """A part of a page. `address.page` is its real path."""

    address: PageAddress
    is_in_directory: bool  # a directory selected it, so it need not have the heading


class EditCommand(FileCommand[EditResult]):
    """Applies the substitutions, then the line operation, then tag and front matter changes."""

    pages: Sequence[str]
    tags: Sequence[str]
    where: Sequence[str]
    dry_run: bool
    substitutions: Sequence[Substitution]
    replace_all: bool
    operation: Operation | None
    text: bytes
    reference_heading: str  # the argument of --before or --after
    tag_renames: Sequence[Substitution]
    fields_to_set: Sequence[KeyValue]
    items_to_add: Sequence[KeyValue]
    fields_to_unset: Sequence[KeyValue]

    def apply(self, context: CommandContext) -> EditResult:
        selections = _select_pages(context.workspace, self.pages)
        is_batch = len(self.pages) > 1 or bool(self.tags or self.where)
        is_batch |= all(selection.is_in_directory for selection in selections)
        match_counts: Counter[Substitution] = Counter()
        changes = self._plan_changes(context, selections, match_counts, is_batch=is_batch)
        self._require_matches(changes, match_counts)
        if not (is_batch or self.dry_run):
            return PageEdit(save_page(context, next(iter(changes)), changes), match_counts.total())
        changes = {path: change for path, change in changes.items() if change.old != change.new}
        result = BatchEdit(changes, match_counts.total(), self.dry_run)
        if self.dry_run:
            return result
        diagnostics, snapshot_id = save_pages(
            context, list(changes), changes, retention=RetentionPolicy.CHANGED_FILES
        )
        return result._replace(diagnostics=diagnostics, snapshot_id=snapshot_id)

    def _plan_changes(
        self,
        context: CommandContext,
        selections: list[_Selection],
        match_counts: Counter[Substitution],
        *,
        is_batch: bool,
    ) -> dict[str, FileChange]:
        """Return a change for each page that is not skipped, and update `match_counts`."""
        changes: dict[str, FileChange] = {}
        filters = (
            SearchFilters(tags=self.tags, where=self.where) if self.tags or self.where else None
        )
        for address, is_in_directory in selections:
            path = address.page
            old = changes[path].old or b"" if path in changes else context.workspace.read_page(path)
            if filters and not filters.matches_page(normalize_carriage_returns(old)):
                continue
            try:
                line_range = resolve_line_range(path, old, address, require_unique=True)
            except MissingHeadingError:
                if is_in_directory:
                    continue
                raise
            data, new_range = old, line_range
            if path in changes:
                data = changes[path].new or b""
                new_range = resolve_line_range(path, data, address, require_unique=True)
            new = self._edit_page(address, data, new_range, match_counts, is_batch=is_batch)
            if new is None:
                continue
            if address.lines or self.operation in (Operation.REPLACE, Operation.DELETE):
                context.read_versions.require_current(
                    path, old, (line_range.first_line - 1, line_range.last_line)
                )
            changes[path] = FileChange(old, require_text(path, new))
        return changes

    def _edit_page(
        self,
        address: PageAddress,
        data: bytes,
        line_range: LineRange,
        match_counts: Counter[Substitution],
        *,
        is_batch: bool,
    ) -> bytes | None:
        """Return the new content, or None if the page has nothing of what is to be replaced."""
        path, previous_count = address.page, match_counts.total()
        span = Span(0, len(data)) if address.is_whole_page else get_range_span(data, line_range)
        for substitution in self.substitutions:
            old, new = (text.encode(errors="surrogateescape") for text in substitution)
            if is_batch and not has_passage(data, span, old):
                continue
            new_data, occurrence_count = replace_passage(
                path, data, span, old, new, replace_all=self.replace_all
            )
            span = span._replace(end=span.end + len(new_data) - len(data))
            data = new_data
            match_counts[substitution] += occurrence_count
        for tag_rename in self.tag_renames:
            data, occurrence_count = rename_tag(path, data, *(tag[1:] for tag in tag_rename))
            match_counts[tag_rename] += occurrence_count
        if self.substitutions or self.tag_renames:
            if match_counts.total() == previous_count:
                return None
            if self.operation:
                line_range = resolve_line_range(path, data, address, require_unique=True)
        return self._edit_front_matter(path, self._apply_operation(address, data, line_range))

    def _require_matches(
        self, changes: dict[str, FileChange], match_counts: Counter[Substitution]
    ) -> None:
        for substitution in (*self.substitutions, *self.tag_renames):
            if not match_counts[substitution]:
                raise CommandError(
                    f"no selected page has {format_label(substitution.old)!r}, "
                    "so nothing was changed",
                    "Find it with `wikitool search --exact TEXT`.",
                )
        if not changes:
            raise CommandError(
                "no page matches the selection, so nothing was changed",
                "List the pages with `wikitool search --tag TAG` or `--where KEY=VALUE`.",
            )

    def _apply_operation(self, address: PageAddress, data: bytes, line_range: LineRange) -> bytes:
        path, operation = address.page, self.operation
        if not operation:
            return data
        if operation in (Operation.BEFORE, Operation.AFTER):
            return self._move_section(path, data, address, line_range)
        if address.is_whole_page and operation not in (Operation.APPEND, Operation.PREPEND):
            raise UsageError(
                f"--{operation} needs a part of the page, as PAGE#HEADING or PAGE:10-12",
                "Name the part. For a whole page, use --prepend, --append, "
                "`wikitool write --replace` or `wikitool rm`.",
            )
        if operation is Operation.DELETE:
            return delete_range(data, line_range)
        text = require_text("stdin", self.text).removeprefix(BOM)
        if not text.strip():
            error_message = f"stdin is empty, so {escape_unprintable(path)} was not changed"
            raise CommandError(error_message, "Pipe the text in. To remove a part, use --delete.")
        if operation is Operation.REPLACE:
            return replace_range(data, line_range, text)
        is_before = operation in (Operation.PREPEND, Operation.INSERT_BEFORE)
        if address.lines:
            line_number = line_range.first_line if is_before else line_range.last_line + 1
            return insert_lines(data, line_number, text)
        if is_before and address.heading and not line_range.heading:
            return insert_before(data, line_range, text)  # a block has no heading to skip
        return _INSERTIONS[operation](data, line_range, text)

    def _move_section(
        self, path: str, data: bytes, address: PageAddress, section: LineRange
    ) -> bytes:
        if not address.heading:
            raise UsageError(f"--{self.operation} moves a section", "Name it as PAGE#HEADING.")
        reference = resolve_line_range(
            path, data, PageAddress(path, self.reference_heading), require_unique=True
        )
        if section.prefix or reference.prefix:
            error_message = (
                "a heading is inside a quote, list item or footnote, so nothing was moved"
            )
            raise CommandError(
                error_message, "Name headings outside it, or edit its lines as PAGE:10-12."
            )
        is_before = self.operation is Operation.BEFORE
        line_number = reference.first_line if is_before else reference.last_line + 1
        return move_section(path, data, section, line_number)

    def _edit_front_matter(self, path: str, data: bytes) -> bytes:
        for key, value in self.fields_to_unset:
            if value is None:
                data = remove_key(path, data, key)
            else:
                data = remove_list_item(path, data, key, value)
        for key, value in self.fields_to_set:
            data = set_key(path, data, key, value or "")
        for key, value in self.items_to_add:
            data = add_list_item(path, data, key, value or "")
        return data


def parse_edit_options(
    pages: Annotated[
        _RepeatedOption,
        typer.Argument(
            metavar="[PAGE]...", help="Paths, names or directories; add #Heading or :10-12."
        ),
    ] = None,
    old: Annotated[
        _RepeatedOption,
        typer.Option(metavar="TEXT", help="Text that occurs once; may repeat, with --new."),
    ] = None,
    new: Annotated[
        _RepeatedOption, typer.Option(metavar="TEXT", help="The replacement for --old.")
    ] = None,
    every: Annotated[
        bool, typer.Option("--all", help="Replace the old text wherever it occurs.")
    ] = False,
    append: Annotated[
        bool, typer.Option("--append", help="Add stdin at the end of the page or section.")
    ] = False,
    prepend: Annotated[
        bool, typer.Option("--prepend", help="Add stdin below the page's title or the heading.")
    ] = False,
    insert_before: Annotated[
        bool, typer.Option("--insert-before", help="Add stdin before the section.")
    ] = False,
    insert_after: Annotated[
        bool, typer.Option("--insert-after", help="Add stdin after the section.")
    ] = False,
    replace: Annotated[
        bool, typer.Option("--replace", help="Replace the section's body with stdin.")
    ] = False,
    delete: Annotated[
        bool, typer.Option("--delete", help="Delete the section, with its heading.")
    ] = False,
    before: Annotated[
        str | None, typer.Option(metavar="HEADING", help="Move the section before this heading.")
    ] = None,
    after: Annotated[
        str | None, typer.Option(metavar="HEADING", help="Move the section after this one.")
    ] = None,
    to_set: Annotated[
        _RepeatedOption,
        typer.Option("--set", metavar="KEY=VALUE", help="Set a key of the front matter."),
    ] = None,
    to_add: Annotated[
        _RepeatedOption,
        typer.Option("--add", metavar="KEY=VALUE", help="Add an item to a key's list."),
    ] = None,
    to_unset: Annotated[
        _RepeatedOption,
        typer.Option("--unset", metavar="KEY[=VALUE]", help="Remove a key, or one item."),
    ] = None,
    tag_renames: Annotated[
        _RepeatedOption,
        typer.Option(
            "--rename-tag", metavar="OLD=NEW", help="Rename a tag in front matter and text."
        ),
    ] = None,
    tag: Annotated[_RepeatedOption, typer.Option(help="Only pages with this tag.")] = None,
    where: Annotated[
        _RepeatedOption,
        typer.Option(metavar="KEY=VALUE", help="Only pages with this front matter."),
    ] = None,
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="Show the changes, but write nothing.")
    ] = False,
) -> Request[EditResult]:
    """Change a passage, a section or the front matter of pages, and no other byte.

    Options can be combined, and all take effect or none. Of several pages, those without the
    old text or tag are skipped. With --tag, --where or --rename-tag, PAGE defaults to the wiki.

    Example: wikitool edit --rename-tag ml=machine-learning

    Example: wikitool edit concepts/mining --old "ten minutes" --new "about ten minutes"

    Example: echo '- [[asics]]' | wikitool edit "mining#See also" --append --add tags=hardware
    """
    requested = {
        Operation.APPEND: append,
        Operation.PREPEND: prepend,
        Operation.INSERT_BEFORE: insert_before,
        Operation.INSERT_AFTER: insert_after,
        Operation.REPLACE: replace,
        Operation.DELETE: delete,
        Operation.BEFORE: before,
        Operation.AFTER: after,
    }
    operations = [operation for operation, is_requested in requested.items() if is_requested]
    if len(operations) > 1:
        raise UsageError(
            f"--{operations[0]} and --{operations[1]} are mutually exclusive", "Pass one."
        )
    if not (pages or tag or where or tag_renames):
        raise UsageError("no PAGE is specified", "Name pages or directories, or . for all pages.")
    if not (operations or old or new or to_set or to_add or to_unset or tag_renames):
        raise UsageError("no option specifies a change", "Run `wikitool edit --help`.")
    if any(not _parse_key_value(text).value for text in to_add or []):
        raise UsageError("--add needs a non-empty VALUE", "Pass it as in --add tags=history.")
    command = EditCommand(
        pages=pages or ["."],
        tags=tag or [],
        where=where or [],
        dry_run=dry_run,
        tag_renames=[_parse_tag_rename(text) for text in tag_renames or []],
        substitutions=_parse_substitutions(old or [], new or []),
        replace_all=every,
        operation=next(iter(operations), None),
        reference_heading=before or after or "",
        fields_to_set=[_parse_key_value(text) for text in to_set or []],
        items_to_add=[_parse_key_value(text) for text in to_add or []],
        fields_to_unset=[_parse_key_value(text, needs_value=False) for text in to_unset or []],
        text=read_stdin() if replace or _INSERTIONS.keys() & operations else b"",
    )
    return Request(command, _render_result)


def _select_pages(workspace: Workspace, names: Sequence[str]) -> list[_Selection]:
    """Resolve `names`. A page that several of them select in the same way is listed once."""
    selections: dict[PageAddress, bool] = {}
    for name in names:
        address = parse_page_address(workspace, name)
        path = find_exact_page(workspace, address.page)
        if not (workspace.root / path).is_dir():
            selections[address._replace(page=require_editable_page(workspace, path))] = False
            continue
        for page in _iter_directory_pages(workspace, workspace.resolve_symlinks(path)):
            selections.setdefault(address._replace(page=page), True)
    part_counts = Counter(address.page for address in selections)
    for address in selections:
        if part_counts[address.page] > 1 and not address.heading:
            raise UsageError(
                f"{escape_unprintable(address.page)} is selected more than once",
                "Name it once, or name each of its parts as PAGE#HEADING.",
            )
    return list(map(_Selection._make, selections.items()))


def _iter_directory_pages(workspace: Workspace, directory: str) -> Iterator[str]:
    """A log is excluded, since it records what was true at the time."""
    prefix, scan = "" if directory == "." else f"{directory}/", workspace.scan_files()
    for path in sorted(scan.all_signatures):
        is_page = path.startswith(prefix) and path not in scan.symlinks and workspace.is_page(path)
        if (
            is_page
            and path not in scan.directories
            and workspace.get_role(path) is not PathRole.LOG
        ):
            yield path


def _parse_tag_rename(text: str) -> Substitution:
    """Return both tags with a `#`, which distinguishes them from a passage in messages."""
    old_tag, _, new_tag = (part.strip().removeprefix("#") for part in text.partition("="))
    if not (old_tag and new_tag and TAG_NAME.fullmatch(new_tag)) or new_tag.isdigit():
        raise UsageError(
            f"--rename-tag {format_label(text)!r} is not OLD=NEW with a valid new tag",
            "Use letters, digits, _, - and /, as in --rename-tag ml=machine-learning.",
        )
    return Substitution(f"#{old_tag}", f"#{new_tag}")


def _parse_substitutions(old: list[str], new: list[str]) -> list[Substitution]:
    if len(old) != len(new):
        raise UsageError("each --old needs one --new", 'To delete the text, pass --new "".')
    if not all(old):
        raise UsageError("--old is empty", "Pass the text to replace, or use --append.")
    return [Substitution(*texts) for texts in zip(old, new, strict=True)]


def _parse_key_value(text: str, *, needs_value: bool = True) -> KeyValue:
    key, equals, value = text.partition("=")
    if not key.strip() or (needs_value and not equals):
        raise UsageError(f"{format_label(text)!r} is not KEY=VALUE", "Pass it as in status=draft.")
    return KeyValue(key.strip(), value.strip() if equals else None)


def _render_result(result: EditResult) -> CommandResult:
    if isinstance(result, BatchEdit):
        return _render_batch(result)
    write_result, replacement_count = result
    status = "edited" if write_result.is_changed else "unchanged"
    summary = f"{status} {write_result.path}"
    if replacement_count > 1:
        summary += f" at {replacement_count:,} occurrences"
    changed = [write_result.path] if write_result.is_changed else []
    data = {"status": status, "replaced": replacement_count, "changed": changed}
    return render_write_result(summary, write_result, data)


def _render_batch(result: BatchEdit) -> CommandResult:
    paths = sorted(result.changes)
    summary = format_count(len(paths), "page")
    if result.replacement_count:
        summary += f" at {format_count(result.replacement_count, 'occurrence')}"
    if result.is_dry_run:
        status, lines = "dry-run", [f"dry run: this would edit {summary}"]
        lines += [_format_preview(path, result.changes[path]) for path in paths[:_MAX_LISTED_PAGES]]
        if len(paths) > _MAX_LISTED_PAGES:
            lines.append(f"and {len(paths) - _MAX_LISTED_PAGES:,} more; --json lists them")
    elif paths:
        status = "edited"
        lines = [
            f"edited {summary}: {format_truncated_list(paths, _MAX_LISTED_PAGES)}",
            f"`wikitool restore {result.snapshot_id}` reverts this edit",
        ]
    else:
        status, lines = "unchanged", ["unchanged: the selected pages already have this change"]
    data = {
        "status": status,
        "changed": paths,
        "replaced": result.replacement_count,
        "snapshot": result.snapshot_id,
    }
    return render_with_diagnostics(lines, data, result.diagnostics, None)


def _format_preview(path: str, change: FileChange) -> str:
    """Return the location of the first difference, and the new text from shortly before it."""
    old, new = decode_text(change.old or b""), decode_text(change.new or b"")
    offset = sum(takewhile(bool, map(str.__eq__, old, new, strict=False)))
    start = max(new.rfind("\n", 0, offset) + 1, offset - _PREVIEW_CONTEXT_CHARACTERS)
    line = new[start:].lstrip("\n").partition("\n")[0]
    return f"{path}:{new.count('\n', 0, offset) + 1}  {format_label(line)}"
