"""`index`: lists every page in an index."""

from wikitool.commands.base import CommandResult, FileCommand, Request
from wikitool.commands.context import CommandContext
from wikitool.core.text import format_count, format_truncated_list
from wikitool.pages.index import IndexUpdate, plan_index_update
from wikitool.publish.exclusions import list_omitted_paths


class IndexCommand(FileCommand[IndexUpdate]):
    def apply(self, context: CommandContext) -> IndexUpdate:
        return update_index(context, list_omitted_paths(context.publish_session))


def update_index(context: CommandContext, omitted_paths: set[str]) -> IndexUpdate:
    """The caller holds the workspace lock."""
    plan = context.citations.run_with_link_graph(
        lambda graph: plan_index_update(graph, context.store, omitted_paths)
    )
    context.writer.save_changes(plan.changes)
    context.writer.warn_if_unpublishable(plan.changes)
    return plan


def parse_index_options() -> Request[IndexUpdate]:
    """List every page in the index, keeping what people wrote there.

    Example: wikitool index
    """
    return Request(IndexCommand(), format_index_update)


def format_index_update(update: IndexUpdate) -> CommandResult:
    updated = sorted(update.changes)
    text = "the index is up to date"
    if updated:
        text = f"updated {format_truncated_list(updated, 10)}"
    if update.added:
        page_count = format_count(len(update.added), "page")
        text += f"; added {page_count}: {format_truncated_list(update.added, 10)}"
    return CommandResult(text=text, data={"updated": updated, "added": update.added})
