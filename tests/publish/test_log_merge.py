"""Logs are merged by entries, whatever lines the entries share."""

import random

import pytest

from wikitool.git.merge import OURS_MARKER, MergeInputs
from wikitool.publish.log_merge import merge_log


def build_entry(title, body="- Updated: `p/1.md`"):
    return f"## [2026-03-02] {title}\n\n{body}\n"


def build_log(*entries):
    return "\n".join(["# Log\n", *entries])


def merge_entries(base, ours, theirs, encode=str.encode):
    versions = MergeInputs(*(encode(build_log(*side)) for side in (base, ours, theirs)))
    return merge_log(versions, lambda _: pytest.fail("no entry was edited by both sides"))


def sync_logs(wiki, base, ours, theirs):
    wiki.write_files({"log.md": base})
    wiki.run_ok("publish")
    other = wiki.create_clone("other")
    other.write_files({"log.md": theirs})
    other.commit_all()
    other.push_with_git().assert_exit_code(0)
    wiki.write_files({"log.md": ours})
    return wiki.run("sync")


LINT, TIDY, LATER = map(build_entry, ("lint", "tidy", "later"))


@pytest.mark.parametrize(
    "encode",
    [str.encode, lambda text: text.replace("\n", "\r\n").encode("utf-8-sig")],
    ids=["lf", "bom-crlf"],
)
@pytest.mark.parametrize(
    ("base", "ours", "theirs", "expected"),
    [
        ([LINT], [LINT, LATER], [LINT, LINT], [LINT, LINT, LATER]),
        ([LINT, TIDY], [LINT, TIDY, LATER], [LINT], [LINT, LATER]),
        ([LINT, LINT], [LINT, LINT, LINT], [LINT], [LINT, LINT]),
        ([LINT], [LATER, LINT], [TIDY, LINT], [TIDY, LATER, LINT]),
        ([LINT], [LINT + "Note.\n"], [LINT, TIDY], [LINT + "Note.\n", TIDY]),
    ],
    ids=["repeat", "removal", "removal-of-repeat", "newest-first", "edit"],
)
def test_entries_are_kept_or_removed_whole(base, ours, theirs, expected, encode):
    assert merge_entries(base, ours, theirs, encode) == encode(build_log(*expected))


def test_edit_of_removed_entry_conflicts():
    merged = merge_entries([LINT, TIDY], [LINT, TIDY + "Note.\n"], [LINT])
    assert OURS_MARKER + b"\n" + TIDY.encode() + b"Note.\n" in merged


@pytest.mark.parametrize("seed", range(5))
def test_random_appends_are_all_kept_and_merge_is_idempotent(seed):
    rng = random.Random(seed)
    our_entries = [build_entry("lint", body) for body in ("- a", "- b")]
    their_entries = [build_entry("lint", "- a\n- b"), build_entry("tidy", "- a")]
    for _ in range(200):
        base = rng.choices(our_entries + their_entries, k=rng.randrange(6))
        ours, theirs = (
            rng.choices(pool, k=rng.randrange(4)) for pool in (our_entries, their_entries)
        )
        expected = base + theirs + ours
        assert merge_entries(base, base + ours, base + theirs).decode() == build_log(*expected)
        assert merge_entries(base, expected, base + theirs).decode() == build_log(*expected)


def test_sync_keeps_entry_whose_lines_all_occur_earlier(published):
    logs = build_log(LINT), build_log(LINT, LATER), build_log(LINT, LINT)
    sync_logs(published, *logs).assert_exit_code(0)
    assert published.read_file("log.md") == build_log(LINT, LINT, LATER)


def test_sync_merges_by_entries_despite_union_attribute(published):
    published.write_files({".git/info/attributes": "log.md merge=union\n"})
    logs = build_log(LINT), build_log(LINT, LATER), build_log(LINT, TIDY)
    sync_logs(published, *logs).assert_exit_code(0)
    assert published.read_file("log.md") == build_log(LINT, TIDY, LATER)


@pytest.mark.parametrize("base", [build_log(LINT), "# Log\n\n- Updated: `p/1.md`\n"])
def test_sync_keeps_repeated_line_appended_to_same_block(published, base):
    repeated = "- Updated: `p/1.md`\n"
    sync_logs(published, base, base + "- Ours\n", base + repeated).assert_exit_code(0)
    assert published.read_file("log.md") == base + repeated + "- Ours\n"


@pytest.mark.parametrize("command", [["propose"], ["reject", "No"]], ids=["propose", "reject"])
def test_pending_entry_is_removed_whole(published, command):
    published.write_files({"log.md": build_log(LINT)})
    published.run_ok("publish")
    published.delete_pages(range(10, 30))
    published.write_files({"log.md": build_log(LINT, TIDY)})
    token = published.create_pending_review()
    published.write_files({"log.md": build_log(LINT, TIDY, LATER)})
    published.run_ok(command[0], token, *command[1:])
    assert published.read_file("log.md") == build_log(LINT, LATER)


@pytest.mark.parametrize(
    ("base", "prefix"),
    [(b"- 2026-03-01 a\n", b"- 2026-03-02 "), (b"## 2026-03-02\n\n- a\n", b"- ")],
)
def test_list_items_of_both_sides_are_merged(base, prefix):
    ours, theirs = prefix + b"ours\n", prefix + b"theirs\n"
    versions = MergeInputs(base, base + ours, base + theirs)
    assert merge_log(versions, lambda _: pytest.fail("conflict")) == base + theirs + ours
