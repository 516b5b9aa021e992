"""Records the text of proposed and rejected changes, and checks a publish against it."""

from wikitool.changeset.builder import build_changeset
from wikitool.changeset.model import Changeset
from wikitool.core.paths import INDEX_AND_LOG_ROLES
from wikitool.gates.mass_update import find_restricted_paths, read_sent_blobs
from wikitool.gates.reasons import Rule
from wikitool.git.objects import ObjectReader, list_unpublished_commits
from wikitool.git.repository import Repository
from wikitool.storage.restricted_text import (
    Restriction,
    fingerprint_content,
    fingerprint_lines,
    has_fingerprint_store,
    open_fingerprint_store,
)
from wikitool.storage.state_keys import LEGACY_PRIVATE_PATHS
from wikitool.storage.state_store import StateStore
from wikitool.storage.workspace import Workspace


def find_restricted(
    workspace: Workspace, store: StateStore, changeset: Changeset
) -> dict[str, Rule]:
    """Map each path of `changeset` that contains restricted text to the rule that refuses it."""
    rules = find_restricted_paths(workspace.repo, changeset, workspace.private_files)
    # Earlier releases stored only the paths of proposed or rejected private files.
    changes = [*changeset.files, *changeset.intermediate_versions]
    added = {change.path.removeprefix(changeset.prefix) for change in changes if not change.existed}
    return rules | dict.fromkeys(
        added.intersection(LEGACY_PRIVATE_PATHS.get(store) or []), Rule.PRIVATE
    )


def restrict_change(
    workspace: Workspace,
    restriction: Restriction,
    origin: str,
    base: str | None,
    tree: str,
    head: str | None = None,
) -> None:
    """Store the fingerprints of what `tree`, and the commits up to `head`, add to `base`."""
    repo, prefix = workspace.repo, workspace.wiki_paths.prefix
    with ObjectReader(repo) as reader:
        commits = list_unpublished_commits(reader, head, base)
    changeset = build_changeset(repo, base, tree, prefix, workspace.settings, commits)
    with open_fingerprint_store(workspace.wiki_paths) as store:
        for change, content in read_sent_blobs(repo, changeset):
            # Unrelated changes regenerate the same lines of an index or a log.
            is_generated = change.role in INDEX_AND_LOG_ROLES or change.is_mechanical
            if is_generated or change.blob == change.old_blob:
                continue
            old_content = change.old or (repo.read_blob(change.old_blob) if change.existed else b"")
            added = fingerprint_lines(content) - fingerprint_content(old_content)
            if added or (change.size and not fingerprint_content(content)):
                path = change.path.removeprefix(prefix)
                store.add_document(restriction, origin, path, change.blob, added)
        store.expire_documents(Restriction.REJECTED, ())


def release_change(repo: Repository, changeset: Changeset) -> None:
    """Lift the restrictions on the text of `changeset`, which a user has published."""
    if has_fingerprint_store(repo.wiki_paths):
        with open_fingerprint_store(repo.wiki_paths) as store:
            for change, content in read_sent_blobs(repo, changeset):
                store.release_content(change.blob, content)
