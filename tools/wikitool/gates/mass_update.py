"""The Mass-Update gate: the rules that decide whether a user must review a change.

Each `check_*` function is pure and implements one rule. `find_restricted_paths` does the I/O that
the rules for private, pending and rejected text need.
"""

from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from wikitool.changeset.history import PublishTrailer, append_trailer
from wikitool.changeset.model import (
    METRIC_LABELS,
    ChangedFile,
    Changeset,
    Metric,
    count_changeset,
    find_exceeded_limits,
    is_changed_source,
    is_deleted_index_or_log,
    is_existing_page,
    is_halved,
)
from wikitool.core.page_rules import ReviewMode
from wikitool.core.paths import STEERING_ROLES, PathRole, is_editor_state, is_hidden, is_markdown
from wikitool.core.secrets import Secret, find_secrets, redact_secrets
from wikitool.core.text import (
    count_conflict_markers,
    escape_unprintable,
    format_truncated_list,
    hash_values,
)
from wikitool.gates.damage import check_damage
from wikitool.gates.evidence import check_evidence
from wikitool.gates.policy import check_policy, get_review_mode
from wikitool.gates.reasons import Reason, Rule, build_path_reasons, truncate_reasons
from wikitool.git.lfs import read_lfs_content
from wikitool.git.objects import GITLINK_MODE, SYMLINK_MODE, ChangeStatus, ObjectReader
from wikitool.git.proposal_refs import list_proposals
from wikitool.git.repository import Repository
from wikitool.markdown.document import mask_code
from wikitool.storage.private_files import MAX_FINGERPRINTED_BYTES, PrivateFiles
from wikitool.storage.restricted_text import (
    CopyDetector,
    Restriction,
    has_fingerprint_store,
    open_fingerprint_store,
)

_FILE_REMEDIATION = "Take the secret out of the file, and tell your user that it was there."
_DOCUMENT_REMEDIATION = (
    "Remove the file or replace it with a redacted copy, and tell your user that it holds a "
    "secret. Editing the text that was extracted from it is not enough."
)
_NAME_REMEDIATION = "Give the file a name without the secret, and tell your user that it was there."
_IDENTITY_REMEDIATION = (
    "Tell your user that the name or address which git commits with holds a secret."
)
_MESSAGE_REMEDIATION = "Give a message without the secret."
_COMMIT_REMEDIATION = (
    "Tell your user that an unpublished commit holds a secret, which must be rewritten."
)

_RESTRICTION_LABELS = {
    Rule.PRIVATE: "private (git ignored it until now)",
    Rule.PENDING: "pending (its text waits in a proposal)",
    Rule.REJECTED: "rejected (it repeats text that was rejected)",
}

_MAX_PERCENT_CUT = 50

_CONFLICT_MARKERS_CAUSE = "conflict markers"
_FOREIGN_REMEDIATIONS = {_CONFLICT_MARKERS_CAUSE: "Resolve the conflict markers."}

MASS_UPDATE_GATE = "mass-update"


class SentBlob(NamedTuple):
    """A blob that a push would send."""

    change: ChangedFile
    content: bytes  # empty if the blob is too large to compare


def evaluate_changeset(changeset: Changeset) -> list[Reason]:
    """Return the reasons for which `changeset` needs a review; empty if it needs none."""
    reasons = [
        *check_first_publish(changeset),
        *check_secrets(changeset),
        *check_private_files(changeset),
        *check_damage(changeset),
        *check_evidence(changeset),
        *check_policy(changeset),
        *(check_size(changeset) or check_slices(changeset)),
        *check_steering_files(changeset),
        *check_foreign_files(changeset),
    ]
    # Any reason may include a path that contains a secret.
    return [reason._replace(text=redact_secrets(reason.text)) for reason in reasons]


def format_refusal_next_step(reasons: list[Reason], approval_step: str) -> str:
    """Return the fixes that the agent can apply, followed by `approval_step`."""
    remediations = dict.fromkeys(reason.remediation for reason in reasons if reason.remediation)
    if not remediations:
        return approval_step
    fixes = " ".join(remediations)
    return f"{fixes} Then publish again. If the change is meant as it is: {approval_step}"


def build_commit_message(changeset: Changeset, reasons: list[Reason], *, approved: bool) -> str:
    """Return the commit message with its publish trailer."""
    local_reasons = check_slices(changeset)
    server_reasons = [
        reason for reason in reasons if reason.rule is Rule.SLICES and reason not in local_reasons
    ]
    resets_totals = any(
        reason in reasons for reason in check_daily_limits(changeset) + server_reasons
    )
    trailer = PublishTrailer(changeset.base, reviewed=approved, resets_daily_totals=resets_totals)
    return append_trailer(changeset.message, str(trailer))


def check_first_publish(changeset: Changeset) -> list[Reason]:
    if changeset.base is None:
        return [Reason(Rule.FIRST, "first publish: the remote has none of this history")]
    return []


def check_secrets(changeset: Changeset) -> list[Reason]:
    reasons = [
        *_report_content_secrets(changeset),
        *_report_path_secrets(changeset),
        *_report_commit_secrets(changeset),
        *_report_scan_errors(changeset),
    ]
    return truncate_reasons(reasons, "secret: more in")


def read_sent_blobs(repo: Repository, changeset: Changeset) -> Iterator[SentBlob]:
    """Yield every blob that a push would send, those of intermediate commits included."""
    with ObjectReader(repo) as reader:
        for change in changeset.all_versions:
            if change.exists and change.mode != GITLINK_MODE:
                must_read = not change.new and change.size <= MAX_FINGERPRINTED_BYTES
                blob = reader.read(change.blob) if must_read else change.new
                yield SentBlob(change, read_lfs_content(repo, blob, MAX_FINGERPRINTED_BYTES))


def find_restricted_paths(
    repo: Repository, changeset: Changeset, private: PrivateFiles
) -> dict[str, Rule]:
    """Return the rule that restricts each wiki path, for `Changeset.restricted`."""
    rules = dict.fromkeys(find_private_paths(changeset, private), Rule.PRIVATE)
    for path, rule in _find_restricted_copies(repo, changeset):
        rules[path] = min(rule, rules.get(path, rule), key=list(_RESTRICTION_LABELS).index)
    return rules


def find_private_paths(changeset: Changeset, private: PrivateFiles) -> set[str]:
    """Return the paths of `changeset` that are private whatever their content."""
    sent_paths, added = set(), set()
    for change in changeset.all_versions:
        if change.exists and change.path.startswith(changeset.prefix):
            path = change.path.removeprefix(changeset.prefix)
            sent_paths.add(path)
            if change.is_moved or not change.existed:
                added.add(path)
    return private.filter_private(added) | {path for path in sent_paths if path in private}


def check_private_files(changeset: Changeset) -> list[Reason]:
    sent_paths = [change.path for change in changeset.all_versions if change.exists]
    rules = {
        path: changeset.restricted.get(path.removeprefix(changeset.prefix)) for path in sent_paths
    }
    reasons = []
    for rule, label in _RESTRICTION_LABELS.items():
        reasons += build_path_reasons(rule, label, [path for path in rules if rules[path] == rule])
    dropped = [
        commit.short_id for commit in changeset.commits if commit.id in changeset.dropped_commits
    ]
    if dropped:
        commit_ids = format_truncated_list(sorted(dropped))
        text = f"private (commits that the remote has dropped): {commit_ids}"
        reasons.append(Reason(Rule.PRIVATE, text))
    return reasons


def check_size(changeset: Changeset) -> list[Reason]:
    totals, limits = count_changeset(changeset), changeset.settings.mass_update
    reasons = []
    for metric in find_exceeded_limits(totals, limits):
        text = f"size: {totals.counts[metric]:,} {METRIC_LABELS[metric]} (limit {limits[metric]:,})"
        reasons.append(Reason(Rule.SIZE, text))
    for change in changeset.files:
        if is_deleted_index_or_log(change):
            state = "gone"
        elif change.was_index_or_log and is_halved(change):
            state = "halved"
        else:
            continue
        text = f"size: {escape_unprintable(change.old_path)} is {state}"
        reasons.append(Reason(Rule.SIZE, text, (change.path,), label=state))
    return reasons


def check_slices(changeset: Changeset) -> list[Reason]:
    """Detect a large change that is published in parts."""
    refused_paths = [
        change.path
        for change in changeset.files
        if _compute_change_hash(change) in changeset.refused_hashes
    ]
    label = "slices: part of a change that was refused for its size"
    return check_daily_limits(changeset) + build_path_reasons(Rule.SLICES, label, refused_paths)


def check_daily_limits(changeset: Changeset) -> list[Reason]:
    counts = count_changeset(changeset)
    daily_totals = counts + changeset.daily_totals
    reasons = []
    for metric, limit in _get_daily_limits(changeset.settings.mass_update).items():
        if counts.counts[metric] and daily_totals.counts[metric] > limit:
            amount = f"{daily_totals.counts[metric]:,} {METRIC_LABELS[metric]}"
            text = f"slices: {amount} in 24 hours of unreviewed publishes (limit {limit:,})"
            reasons.append(Reason(Rule.SLICES, text))
    return reasons


def get_change_hashes(changeset: Changeset) -> set[int]:
    """Return hashes of the file changes that count toward a size limit, for `check_slices`."""
    exceeds_file_limit = Metric.FILES in find_exceeded_limits(
        count_changeset(changeset), changeset.settings.mass_update
    )
    return {
        _compute_change_hash(change)
        for change in changeset.files
        if not change.is_mechanical and (exceeds_file_limit or _counts_toward_content_limit(change))
    }


def check_steering_files(changeset: Changeset) -> list[Reason]:
    paths = [
        change.path
        for change in changeset.all_versions
        if change.role in STEERING_ROLES or change.old_role in STEERING_ROLES
    ]
    reasons = build_path_reasons(Rule.STEERING, "steering", paths)
    if changeset.settings_error:
        text = f"settings: the remote's cannot be read ({changeset.settings_error})"
        reasons.append(Reason(Rule.STEERING, text))
    return reasons


def check_foreign_files(changeset: Changeset) -> list[Reason]:
    paths_by_cause = defaultdict(list)
    for change in changeset.all_versions:
        for cause in _list_foreign_causes(change, changeset):
            is_allowed = get_review_mode(changeset, change) is ReviewMode.NEVER
            if not is_allowed or cause == _CONFLICT_MARKERS_CAUSE:
                paths_by_cause[cause].append(change.path)
    reasons = []
    for cause in sorted(paths_by_cause):
        reasons += build_path_reasons(
            Rule.FOREIGN,
            f"not wiki content ({cause})",
            paths_by_cause[cause],
            _FOREIGN_REMEDIATIONS.get(cause, ""),
        )
    return reasons


def _report_content_secrets(changeset: Changeset) -> Iterator[Reason]:
    files_with_secrets = [change for change in changeset.files if change.secrets]
    yield from map(_build_secret_reason, files_with_secrets)
    current_values = {secret.value for change in files_with_secrets for secret in change.secrets}
    for change in changeset.intermediate_versions:
        if any(secret.value not in current_values for secret in change.secrets):
            yield _build_secret_reason(change)


def _report_scan_errors(changeset: Changeset) -> Iterator[Reason]:
    for change in changeset.all_versions:
        if change.scan_error:
            path = escape_unprintable(change.path)
            text = f"secret: cannot scan {path}, since it {change.scan_error}"
            yield Reason(Rule.SECRET, text, (change.path,), label="not scanned for secrets")


def _report_path_secrets(changeset: Changeset) -> Iterator[Reason]:
    remediations = {
        change.path: _COMMIT_REMEDIATION
        for change in changeset.intermediate_versions
        if not change.existed
    }
    for change in changeset.files:
        if change.is_moved or not change.existed:
            remediations.setdefault(change.path, _NAME_REMEDIATION)
    for path, remediation in remediations.items():
        for secret in find_secrets(path)[:1]:
            text = f"secret: {_format_secret(secret)} in the name of {escape_unprintable(path)}"
            yield Reason(Rule.SECRET, text, (path,), remediation, secret.name)


def _report_commit_secrets(changeset: Changeset) -> Iterator[Reason]:
    yield from _report_text_secret(changeset.message, "the message", _MESSAGE_REMEDIATION)
    yield from _report_text_secret(
        changeset.identity, "git's user name or address", _IDENTITY_REMEDIATION
    )
    for commit in changeset.commits:
        name = commit.short_id
        yield from _report_text_secret(
            commit.message, f"the message of {name}", _COMMIT_REMEDIATION
        )
        yield from _report_text_secret(
            commit.header, f"the author or committer of {name}", _COMMIT_REMEDIATION
        )


def _report_text_secret(text: str, location: str, remediation: str) -> Iterator[Reason]:
    for secret in find_secrets(text)[:1]:
        yield Reason(
            Rule.SECRET, f"secret: {_format_secret(secret)} in {location}", remediation=remediation
        )


def _build_secret_reason(change: ChangedFile) -> Reason:
    secret = min(change.secrets, key=lambda secret: (secret.member, secret.position))
    name = escape_unprintable(change.path)
    if change.status is ChangeStatus.IN_HISTORY:
        location, remediation = f"an earlier version of {name}", _COMMIT_REMEDIATION
    elif secret.member:
        location = f"{name} ({escape_unprintable(secret.member)})"
        remediation = _DOCUMENT_REMEDIATION
    else:
        location, remediation = name, _FILE_REMEDIATION
        if change.new:
            line_number = change.new.decode(errors="replace").count("\n", 0, secret.position) + 1
            location += f":{line_number}"
    text = f"secret: {_format_secret(secret)} in {location}"
    if len(change.secrets) > 1:
        text += f", and {len(change.secrets) - 1:,} more there"
    return Reason(Rule.SECRET, text, (change.path,), remediation, secret.name)


def _format_secret(secret: Secret) -> str:
    return f"{secret.name} ({secret.prefix}…)"


def _find_restricted_copies(repo: Repository, changeset: Changeset) -> Iterator[tuple[str, Rule]]:
    if not changeset.all_versions or not has_fingerprint_store(repo.wiki_paths):
        return
    with open_fingerprint_store(repo.wiki_paths) as store:
        store.expire_documents(Restriction.REJECTED, ())
        if not store.has_documents():
            return
        open_names = set()
        if store.has_documents(Restriction.PENDING):
            open_names = {proposal.name for proposal in list_proposals(repo)}
            store.expire_documents(Restriction.PENDING, open_names)
        detector = CopyDetector(store, repo, changeset.base)
        for change in changeset.files:
            detector.add_published_content(change.old)
        for change, content in read_sent_blobs(repo, changeset):
            path = change.path.removeprefix(changeset.prefix)
            for document in detector.find_originals(path, change.blob, content):
                store.renew_document(document)
                rule = Rule(document.restriction)
                # A closed proposal whose text is not public was rejected, here or elsewhere.
                is_closed = rule is Rule.PENDING and document.origin not in open_names
                yield path, Rule.REJECTED if is_closed else rule


def _get_daily_limits(limits: dict[str, int]) -> dict[Metric, int]:
    return {
        Metric.PAGES: limits["daily_pages"],
        Metric.DELETED: limits["deleted"],
        Metric.LINES: limits["lines"],
        Metric.WORDS: 2 * limits["words"],
        Metric.HALVED: limits["halved"],
        Metric.SOURCES: 2 * limits["sources"],
        Metric.NEW: limits["daily_files"],
        Metric.CUT: _MAX_PERCENT_CUT,
    }


def _counts_toward_content_limit(change: ChangedFile) -> bool:
    return not change.exists or is_existing_page(change) or is_changed_source(change)


def _compute_change_hash(change: ChangedFile) -> int:
    """Hash both versions, so that a revert to approved text has a different hash."""
    return hash_values(change.old_path, change.path, change.old_blob, change.blob)


def _list_foreign_causes(change: ChangedFile, changeset: Changeset) -> Iterator[str]:
    prefix = changeset.prefix
    megabytes = changeset.settings.mass_update["file_megabytes"]
    is_new_path = change.exists and (change.is_moved or not change.existed)
    if not (change.path.startswith(prefix) and change.old_path.startswith(prefix)):
        yield "outside the wiki's folder"
    elif is_new_path and change.role is PathRole.FOREIGN and not is_editor_state(change.path):
        is_dot_path = is_hidden(change.path.removeprefix(prefix))
        yield "a dot-path" if is_dot_path else "no document, image or data"
    if change.mode == SYMLINK_MODE:
        yield "a symlink"
    if change.mode == GITLINK_MODE:
        yield "a gitlink"
    if change.size > megabytes << 20:
        yield f"over {megabytes} MiB"
    if _adds_conflict_markers(change):
        yield _CONFLICT_MARKERS_CAUSE


def _adds_conflict_markers(change: ChangedFile) -> bool:
    if count_conflict_markers(change.new) <= count_conflict_markers(change.old):
        return False
    if not is_markdown(change.path):
        return True
    old_prose, new_prose = mask_code(change.old), mask_code(change.new)
    return count_conflict_markers(new_prose) > count_conflict_markers(old_prose)
