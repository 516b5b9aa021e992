"""Private, proposed and rejected text is recognized by its content when it is published."""

import json
import random
import re
import sqlite3
import textwrap
import time
from contextlib import closing

import pytest

from wikitool.core.paths import WikiPaths
from wikitool.git.repository import Repository
from wikitool.storage.restricted_text import (
    CopyDetector,
    Restriction,
    fingerprint_lines,
    open_fingerprint_store,
)


def generate_text(seed, sentence_count=10):
    generator = random.Random(seed)
    sentences = (
        " ".join(f"w{generator.randrange(5000)}" for _ in range(14)) for _ in range(sentence_count)
    )
    return "".join(f"{sentence}.\n" for sentence in sentences)


DIARY = generate_text("diary")
RUMOR = generate_text("rumour", 3)
TEMPLATE = generate_text("template")


def is_copy(directory, originals, content):
    wiki_paths = WikiPaths(str(directory), str(directory))
    with open_fingerprint_store(wiki_paths) as store:
        for index, text in enumerate(originals):
            fingerprints = fingerprint_lines(text.encode())
            store.add_document(Restriction.PRIVATE, "", f"{index}.md", text, fingerprints)
        content = content if isinstance(content, bytes) else content.encode()
        return bool(
            CopyDetector(store, Repository(wiki_paths), None).find_originals("x.md", "-", content)
        )


def get_refusal_rules(wiki, *paths):
    refusal = wiki.run("publish", "--json", *paths).assert_exit_code(41).json
    return [reason["rule"] for reason in refusal["reasons"]]


def get_remote_history(wiki):
    return wiki.run_git("log", "-p", "--all", cwd=wiki.remote)


def add_private_files(wiki, files):
    wiki.write_files({".git/info/exclude": "private/\n"} | files)
    wiki.run_ok("lint")


def create_rumor_review(wiki, *, commit=False):
    wiki.delete_pages(range(9))
    wiki.write_files({"rumor.md": RUMOR})
    if commit:
        wiki.commit_all()
    return wiki.create_pending_review("-m", "Tidy up")


@pytest.mark.parametrize(
    "content",
    [
        DIARY.upper(),
        "\ufeff" + DIARY.replace("\n", "\r\n\r\n"),
        DIARY.encode("utf-16"),
        textwrap.fill(DIARY, 30),
        textwrap.indent(DIARY, "> - "),
        "".join(reversed(DIARY.splitlines(True))),
        "".join(DIARY.splitlines(True)[:4]),
        generate_text("host", 200) + DIARY,
    ],
    ids=["case", "crlf", "utf-16", "wrapped", "quoted", "reordered", "excerpt", "embedded"],
)
def test_reformatted_copy_matches(tmp_path, content):
    assert is_copy(tmp_path, [DIARY], content)


@pytest.mark.parametrize("seed", range(20))
def test_copy_matches_with_one_word_in_twenty_changed(tmp_path, seed):
    generator = random.Random(seed)
    original = generate_text(seed, generator.choice([2, 5, 30, 300]))
    words = original.split(" ")
    for index in generator.sample(range(len(words)), len(words) // 20):
        words[index] = "changed"
    assert is_copy(tmp_path, [original], " ".join(words))


def test_edited_copy_of_chinese_text_matches(tmp_path):
    original = "我的工资是一个秘密，请不要告诉公司里的任何其他人。\n"
    assert is_copy(tmp_path, [original], original.replace("其他", "别的"))


@pytest.mark.parametrize("context", ["", generate_text("host")], ids=["alone", "in a page"])
def test_one_quoted_sentence_does_not_match(tmp_path, context):
    assert not is_copy(tmp_path, [DIARY], context + DIARY.splitlines()[3])


def test_template_that_private_files_share_does_not_match(tmp_path):
    notes = [TEMPLATE + generate_text(seed, 1) for seed in range(3)]
    assert not is_copy(tmp_path, notes, TEMPLATE + generate_text("own", 1))
    assert is_copy(tmp_path, notes, notes[0])


def test_identical_private_files_are_not_a_template(tmp_path):
    assert is_copy(tmp_path, [DIARY] * 3, DIARY.replace(" ", " edited ", 1))


def test_published_template_does_not_match(published):
    published.write_files({"form.md": TEMPLATE})
    published.run_ok("publish")
    add_private_files(published, {"private/a.md": TEMPLATE + RUMOR})
    published.write_files({"b.md": TEMPLATE + generate_text("own", 1)})
    published.run_ok("publish")
    published.write_files({"c.md": TEMPLATE + RUMOR + "More.\n"})
    assert get_refusal_rules(published) == ["private"]


def test_private_text_pasted_into_a_published_page_is_refused(published):
    add_private_files(published, {"private/diary.md": DIARY})
    published.edit_pages([3], DIARY)
    assert get_refusal_rules(published) == ["private"]


def test_deleted_private_file_stays_restricted_without_its_text_being_stored(published):
    add_private_files(published, {"private/diary.md": DIARY})
    (published.root / "private/diary.md").unlink()
    published.run_ok("lint")
    published.write_files({"notes.md": DIARY + "One more line.\n"})
    assert get_refusal_rules(published) == ["private"]
    assert DIARY[:20] not in (published.root / ".wikitool/restricted.sqlite").read_text("latin-1")


def test_fingerprints_expire_after_the_retention_period(tmp_path, monkeypatch):
    with open_fingerprint_store(WikiPaths(str(tmp_path), str(tmp_path))) as store:
        for origin in ("deleted", "present"):
            store.add_document(Restriction.PRIVATE, origin, "a.md", "blob", {1})
        started = time.time()
        for days, expected in ((0, 2), (29, 2), (31, 1)):
            monkeypatch.setattr(time, "time", lambda days=days: started + days * 86400)
            store.expire_documents(Restriction.PRIVATE, ["present"])
            assert len(store.find_by_fingerprints([1])) == expected


def test_page_stays_private_when_sync_drops_its_ignore_rule(published):
    published.write_files({".gitignore": "private/\n"})
    published.commit_all()
    published.push_with_git("main")
    other = published.create_clone("other")
    other.write_files({".gitignore": "*.tmp\n"})
    other.commit_all()
    other.push_with_git("main")
    published.write_files({"private/diary.md": DIARY})
    published.run_ok("sync")
    assert get_refusal_rules(published) == ["private"]


def test_editor_backup_does_not_make_a_draft_private(published):
    published.write_files({".git/info/exclude": "*~\n", "draft.md~": DIARY})
    published.run_ok("lint")
    published.write_files({"draft.md": DIARY + "More.\n"})
    published.run_ok("publish")


def test_state_stored_by_the_first_release_still_protects(published):
    published.write_files({"copy.md": DIARY, "moved.md": "Rewritten.", "shelved.md": "Back again."})
    version = [len(DIARY), 1, published.run_git("hash-object", "copy.md")]
    state = {"ignored": [], "marked": {"moved.md": 1.0}, "versions": {"private/gone.md": version}}
    published.write_files({".wikitool/private.json": json.dumps(state)})
    with closing(sqlite3.connect(published.root / ".wikitool/ledger.sqlite")) as db, db:
        row = ("private-aside", '["shelved.md"]', float("inf"))
        db.execute("INSERT INTO notes VALUES (?, ?, ?)", row)
    for _ in range(2):
        published.run("publish").assert_exit_code(41, "until now): copy.md, moved.md, shelved.md")


def test_damaged_store_refuses_the_publish(published):
    published.write_files({".wikitool/restricted.sqlite": "Not a database." * 99, "new.md": "New."})
    published.run("publish").assert_exit_code(1, "restricted.sqlite is damaged")


def test_rejected_text_is_refused_under_another_name_until_approved(published):
    published.run_ok("reject", create_rumor_review(published), "Untrue")
    published.write_files({"news.md": "# News\n\n" + RUMOR})
    assert get_refusal_rules(published) == ["rejected"]
    published.approve_publish()
    published.write_files({"again.md": RUMOR})
    published.run_ok("publish")


def test_rejected_text_that_stayed_in_an_edited_file_is_refused(published):
    token = create_rumor_review(published)
    published.write_files({"rumor.md": RUMOR + "A later line.\n"})
    published.run_ok("reject", token, "Untrue").assert_exit_code(0, "changed again")
    assert get_refusal_rules(published) == ["rejected"]


def test_rejected_text_is_refused_in_an_intermediate_commit(published):
    published.run_ok("reject", create_rumor_review(published), "Untrue")
    published.write_files({"news.md": RUMOR})
    published.commit_all()
    published.write_files({"news.md": "Nothing new."})
    published.commit_all()
    assert get_refusal_rules(published) == ["rejected"]


def test_rejected_text_is_not_pushed_as_a_proposal(published):
    published.allow_remotes({"url": published.remote, "proposals": True})
    published.run_ok("reject", create_rumor_review(published), "Untrue")
    assert published.run_json("propose", create_rumor_review(published))["pushed"] is False


def test_reject_removes_its_commits_from_under_later_ones(published):
    token = create_rumor_review(published, commit=True)
    published.write_files({"later.md": "Later work.\n"})
    published.commit_all()
    published.run_ok("reject", token, "Untrue")
    assert published.run_json("publish")["files"] == 1
    assert RUMOR[:30] not in get_remote_history(published)


def test_reject_on_another_branch_changes_nothing(published):
    token = create_rumor_review(published, commit=True)
    published.run_git("switch", "-qc", "side")
    before = published.read_all_files()
    published.run("reject", token, "Untrue").assert_exit_code(1, "for the branch main")
    assert published.read_all_files() == before


def test_undoing_a_rejection_keeps_later_work(published):
    published.write_files({"p/20.md": published.build_page(20).replace("Fact 0", "Fact zero")})
    output = published.run_ok("reject", create_rumor_review(published), "Untrue").text
    published.edit_pages([20], "A later line.")
    published.run_ok("publish")
    published.run_ok("restore", re.search(r"\d+-reject", output)[0])
    assert "Fact zero" in published.read_file("p/20.md") and "A later line." in published.read_file(
        "p/20.md"
    )
    assert published.read_file("rumor.md") == RUMOR


@pytest.mark.parametrize("commit", [False, True])
def test_pending_text_is_left_out_of_a_publish(published, commit):
    published.run_ok("propose", create_rumor_review(published))
    published.write_files({"news.md": RUMOR, "other.md": "Other work.\n"})
    if commit:
        published.commit_all()
    published.run_ok("publish").assert_exit_code(0, "news.md is left out", "published 1 file")
    assert RUMOR[:30] not in get_remote_history(published)
    assert published.read_file("news.md") == RUMOR
    assert get_refusal_rules(published, "news.md") == ["pending"]


def test_text_of_a_proposal_rejected_in_another_clone_is_refused_in_both(published):
    published.allow_remotes({"url": published.remote, "proposals": True})
    name = published.run_json("propose", create_rumor_review(published))["proposal"]
    owner = published.create_clone("owner")
    owner.run_ok("reject", name, "Untrue")
    published.run_ok("inbox")
    for wiki in (owner, published):
        wiki.write_files({"news.md": RUMOR})
        assert get_refusal_rules(wiki) == ["rejected"]


def test_proposal_is_checked_again_when_it_is_pushed(published):
    token = create_rumor_review(published)
    published.run_ok("propose", token)
    add_private_files(published, {"private/rumor.md": RUMOR})
    published.allow_remotes({"url": published.remote, "proposals": True})
    published.run_ok("propose", token).assert_exit_code(0, "`private` is never pushed")


def test_exact_copy_matches_however_little_of_it_is_unpublished(published):
    published.write_files({"form.md": TEMPLATE})
    published.run_ok("publish")
    add_private_files(published, {"private/a.md": f"# Layoffs\n\n{TEMPLATE}"})
    published.write_files({"a.md": published.read_file("private/a.md")})
    assert get_refusal_rules(published) == ["private"]
