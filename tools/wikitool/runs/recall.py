"""Summaries of a run from its journal: the recall after a compaction, and the handover note."""

from pathlib import Path

from wikitool.core.paths import STATE_DIRECTORY, WikiPaths
from wikitool.core.text import escape_unprintable
from wikitool.runs.model import UNPRODUCTIVE_MARKS, BudgetVerdict, NoveltyMark
from wikitool.runs.rejections import (
    MAX_REPORTED_REJECTIONS,
    format_rejection,
    list_recent_rejections,
)
from wikitool.runs.tracker import Run
from wikitool.storage.snapshots import (
    ABORT_SNAPSHOT,
    MILESTONE_SNAPSHOT,
    Snapshot,
    SnapshotMetadata,
    create_snapshot,
    snapshot_commit,
)
from wikitool.storage.state_keys import LAST_PUBLISH
from wikitool.storage.state_store import JournalEntry

_MAX_CALLS = 500
_MAX_MILESTONES = 50
# Each section's title and byte limit. Together they stay under 1,500 tokens at three bytes a token.
_SECTIONS = {
    "plan": ("Plan", 800),
    "rejected": ("Rejected", 500),
    "milestones": ("Milestones", 500),
    "changed": ("Changed", 600),
    "read": ("Already read", 1100),
    "in_vain": ("Tried in vain", 800),
}
_MAX_HANDOVER_FILES = 50
_BULLET = "\n- "


def build_recall(run: Run) -> dict[str, list[str]]:
    """Return the labels of each recall section, newest first."""
    with run:
        calls = run.store.get_latest_entries(run.key, "call", _MAX_CALLS)
        entries = {
            "plan": run.store.get_latest_entries(run.key, "plan", 1),
            "rejected": get_recent_rejections(run),
            "milestones": run.store.get_latest_entries(run.key, "milestone", _MAX_MILESTONES),
            "changed": [call for call in calls if call.get("wrote")],
            "read": [call for call in calls if _is_productive_read(call)],
            "in_vain": [
                call for call in calls if call.get("failed") or call["mark"] in UNPRODUCTIVE_MARKS
            ],
        }
    return {
        section: _truncate_labels(entries[section], max_bytes)
        for section, (_, max_bytes) in _SECTIONS.items()
    }


def get_recent_rejections(run: Run) -> list[JournalEntry]:
    """Return the latest rejections of the run's own publishes, and then those of other runs."""
    own_entries = run.store.get_latest_entries(run.key, "rejection", MAX_REPORTED_REJECTIONS)
    labels = [entry["label"] for entry in own_entries]
    labels += map(format_rejection, reversed(list_recent_rejections(run.store)))
    return [{"label": label} for label in dict.fromkeys(labels)][:MAX_REPORTED_REJECTIONS]


def format_recall(recall: dict[str, list[str]]) -> str:
    parts = [
        _BULLET.join([f"{title}:", *recall[section]])
        for section, (title, _) in _SECTIONS.items()
        if recall[section]
    ]
    return "\n".join(parts) or "Nothing is recorded for this run yet."


def _is_productive_read(call: JournalEntry) -> bool:
    return "reads" in call and "failed" not in call and call["mark"] == NoveltyMark.NEW


def _truncate_labels(entries: list[JournalEntry], remaining_bytes: int) -> list[str]:
    labels = list(dict.fromkeys(entry["label"] for entry in entries))
    included: list[str] = []
    for label in labels:
        data = label.encode(errors="replace")
        size = len(data) + len(_BULLET)
        if size > remaining_bytes and not included:
            return [data[:remaining_bytes].decode(errors="ignore")]
        if size > remaining_bytes:
            return [*included, f"(and {len(labels) - len(included)} earlier)"]
        included.append(label)
        remaining_bytes -= size
    return included


def write_handover(wiki_paths: WikiPaths, run: Run, verdict: BudgetVerdict) -> str:
    """Snapshot the run's work, write the handover note, and return a sentence that names both."""
    # Other milestones were snapshotted when they occurred; a publish only has its commit.
    published = LAST_PUBLISH.get(run.store, run.name)
    if published:
        last_publish = SnapshotMetadata(
            MILESTONE_SNAPSHOT, f"the last publish of run {run.name}", run.name
        )
        snapshot_commit(wiki_paths, last_publish, published)
    snapshot = create_snapshot(
        wiki_paths, SnapshotMetadata(ABORT_SNAPSHOT, f"unfinished work of run {run.name}", run.name)
    )
    name = f"snapshots/{snapshot.id}-handover.md"
    text = _format_handover(run, verdict, snapshot)
    Path(wiki_paths.get_state_path(name)).write_text(text, encoding="utf-8", errors="replace")
    note_path = f"{STATE_DIRECTORY}/{name}"
    return f"The work is kept as snapshot {snapshot.id}; the hand-over note is {note_path}."


def _format_handover(run: Run, verdict: BudgetVerdict, snapshot: Snapshot) -> str:
    recall = build_recall(run)
    remaining_work = [f"plan: {plan}" for plan in recall["plan"]]
    remaining_work += [
        f"not published: {escape_unprintable(path)}"
        for path in snapshot.paths[:_MAX_HANDOVER_FILES]
    ]
    sections = {
        "What was done": recall["milestones"] + recall["changed"],
        "What was tried in vain": recall["in_vain"],
        "What is left": remaining_work,
    }
    lines = [
        f"# Hand-over from run {escape_unprintable(run.name)}",
        "",
        f"Stopped: {verdict.reason} ({verdict.kind}).",
        "The files are as the run left them. "
        f"`wikitool restore {snapshot.id}` brings that state back.",
    ]
    for title, items in sections.items():
        lines += ["", f"## {title}", ""]
        lines += [f"    {item}" for item in items or ["nothing"]]
    return "\n".join(lines) + "\n"
