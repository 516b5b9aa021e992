"""Selects the files of a refused change that `publish --partial` moves into a proposal."""

from dataclasses import replace

from wikitool.changeset.model import ChangedFile, Changeset
from wikitool.core.paths import STEERING_ROLES, PathRole, defines_git_filters
from wikitool.gates.mass_update import check_size, check_slices
from wikitool.gates.reasons import Reason, Rule

_DEFERRABLE_RULES = (Rule.STEERING, Rule.FOREIGN, Rule.POLICY)
_COUNTING_RULES = (Rule.SIZE, Rule.SLICES)
_NON_CONTENT_ROLES = (*STEERING_ROLES, PathRole.FOREIGN)


def select_deferred_files(changeset: Changeset, reasons: list[Reason]) -> list[ChangedFile]:
    """Return the files that need a review on their own account; none if a split cannot help.

    The other files must still pass the gate as a change of their own.
    """
    paths: set[str] = set()
    for reason in reasons:
        # A reason with a remediation is the agent's to fix, so it never reaches the inbox.
        if reason.rule in _DEFERRABLE_RULES and reason.paths and not reason.remediation:
            paths.update(reason.paths)
        elif reason.rule not in _COUNTING_RULES:
            return []
    if not all(_is_in_wiki(change, changeset.prefix) for change in changeset.all_versions):
        return []
    # Deferred content still counts, so that a split never brings a mass update below a limit.
    counted = [
        change for change in changeset.files if change.path not in paths or _is_content(change)
    ]
    counted_changeset = replace(changeset, files=counted)
    if check_size(counted_changeset) or check_slices(counted_changeset):
        return []
    deferred = [change for change in changeset.files if change.path in paths]
    has_dependency = any(defines_git_filters(change.path) for change in deferred)
    return list(changeset.files) if has_dependency else deferred


def _is_in_wiki(change: ChangedFile, prefix: str) -> bool:
    return change.path.startswith(prefix) and change.old_path.startswith(prefix)


def _is_content(change: ChangedFile) -> bool:
    return (change.old_role if change.existed else change.role) not in _NON_CONTENT_ROLES
