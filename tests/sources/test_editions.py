"""New editions of sources: their detection, changed passages and citing pages."""

import random

import pytest

from documents import build_docx, build_text_run
from wikitool.sources.edition_diff import find_changed_passages

SPEC = "# Spec\n\nThe timeout is 30 seconds.\n\n" + " ".join(f"word{n}" for n in range(80))
NEW_SPEC = SPEC.replace("30 seconds", "90 seconds")
PAGE = "---\nsources: [spec.md]\n---\n# Timeouts\n"
PASSAGE = {
    "first": 3,
    "last": 3,
    "old": "The timeout is 30 seconds.",
    "new": "The timeout is 90 seconds.",
}


@pytest.fixture
def adopted_wiki(wiki):
    wiki.write_files({"raw/spec.md": SPEC, "timeouts.md": PAGE})
    wiki.commit_all()
    return wiki


def ingest_file(wiki, *arguments):
    (source,) = wiki.run_json("ingest", *arguments)["sources"]
    return source


def list_finding_paths(wiki, kind):
    return [finding["path"] for finding in wiki.run_json("lint", "--kind", kind)["findings"]]


@pytest.mark.parametrize(
    ("path", "is_committed"), [("raw/spec.md", False), ("raw/spec.md", True), ("../spec.md", False)]
)
def test_new_edition_of_unrecorded_source_is_detected(adopted_wiki, path, is_committed):
    adopted_wiki.write_files({path: NEW_SPEC})
    if is_committed:
        adopted_wiki.commit_all()
    source = ingest_file(adopted_wiki, path)
    assert (source["status"], source["replaces"]) == ("changed", "raw/spec.md")
    assert (source["passages"], source["cited_by"]) == ([PASSAGE], ["timeouts.md"])
    assert list_finding_paths(adopted_wiki, "changed-source") == ["timeouts.md"]


def test_lint_reports_modified_unrecorded_source(adopted_wiki):
    adopted_wiki.write_files({"raw/spec.md": NEW_SPEC})
    assert list_finding_paths(adopted_wiki, "changed-source") == ["timeouts.md"]


def test_unrelated_file_with_equal_name_is_no_edition(adopted_wiki):
    adopted_wiki.write_files({"../spec.md": "# Spec\n\nAnother product.\n"})
    assert ingest_file(adopted_wiki, "../spec.md")["status"] == "added"


def test_editions_form_one_chain(adopted_wiki):
    wiki = adopted_wiki
    wiki.write_files({"../v2.md": NEW_SPEC, "../v3.md": "Rewritten."})
    assert ingest_file(wiki, "../v2.md", "--replaces", "spec.md")["passages"] == [PASSAGE]
    assert ingest_file(wiki, "../v2.md", "--replaces", "spec.md")["status"] == "known"
    assert ingest_file(wiki, "../v3.md", "--replaces", "raw/v2.md")["cited_by"] == ["timeouts.md"]
    wiki.run("ingest", "raw/spec.md", "--replaces", "v3").assert_exit_code(1, "earlier edition")
    wiki.write_files({"timeouts.md": PAGE.replace("spec.md", "v3.md")})
    assert list_finding_paths(wiki, "uncited-source") == []


def test_replaces_requires_a_source(adopted_wiki):
    result = adopted_wiki.run("ingest", "raw/spec.md", "--replaces", "timeouts.md")
    result.assert_exit_code(1, "names no source")


def test_new_edition_of_binary_source_needs_no_review(published):
    editions = {f"../{n}.docx": build_docx(build_text_run(f"Limit {n}")) for n in (1, 2)}
    published.write_files(editions)
    published.run_ok("ingest", "../1.docx")
    published.run_ok("publish")
    result = published.run_ok("ingest", "../2.docx", "--replaces", "raw/1.docx")
    result.assert_exit_code(0, "- Limit 1", "+ Limit 2")
    published.run_ok("publish")


def test_new_edition_of_private_source_is_private(wiki):
    wiki.write_files({".gitignore": "raw/old.md\n", "raw/old.md": SPEC, "../new.md": NEW_SPEC})
    wiki.run_ok("ingest", "../new.md", "--replaces", "raw/old.md")
    assert not (wiki.root / "raw/ingested.jsonl").exists()


def test_links_lists_each_form_of_citation(wiki):
    pages = {"a.md": "---\nsources: [s.txt]\n---\n", "b.md": "\nraw/s.txt", "c.md": "[[s.txt.md]]"}
    wiki.write_files(pages | {"raw/s.txt": "Text.", "raw/s.txt.md": "Text."})
    incoming = wiki.run_json("links", "raw/s.txt")["in"]
    assert [tuple(link.values()) for link in incoming] == [("a.md", 2), ("b.md", 2), ("c.md", 1)]


def test_merge_does_not_report_citations_as_old_names(wiki):
    wiki.write_files(dict.fromkeys(["a/spec.md", "a/into.md", "a/other.md"], PAGE))
    wiki.write_files({"raw/spec.md": SPEC, "a/stale.md": "---\nparent: spec.md\n---\n"})
    result = wiki.run_json("merge", "a/spec.md", "a/into.md")
    assert [reference["path"] for reference in result["left"]] == ["a/stale.md"]


def test_rewrapped_text_has_no_changed_passage():
    assert find_changed_passages("one two\nthree\n", "one\r\n\r\ntwo  three") == []


def test_excerpt_of_long_line_contains_the_change():
    text = "start " * 200 + "30" + " end" * 200
    (passage,) = find_changed_passages(text, text.replace("30", "90"))
    assert ("30" in passage.old, "90" in passage.new, len(passage.new) < 120) == (True,) * 3


@pytest.mark.parametrize("seed", range(5))
def test_passages_cover_exactly_the_edited_lines(seed):
    edited = set(random.Random(seed).sample(range(1, 301), 20))
    old = "\n".join(f"row {n}" for n in range(1, 301))
    new = "\n".join(f"row {n}{'!' * (n in edited)}" for n in range(1, 301))
    passages = find_changed_passages(old, new)
    assert {n for first, last, *_ in passages for n in range(first, last + 1)} == edited


def test_long_table_with_many_changed_rows_is_aligned():
    old = "\n".join(f"row {n}" for n in range(20_000))
    new = "\n".join(f"row {n}{'!' * (n % 2)}" for n in range(20_000))
    assert len(find_changed_passages(old, new)) == 10_000


def test_edited_sidecar_is_no_edition(wiki):
    wiki.write_files({"raw/spec.txt": SPEC})
    wiki.run_ok("ingest", "raw/spec.txt")
    wiki.write_files({"raw/spec.txt.md": NEW_SPEC})
    source = ingest_file(wiki, "raw/spec.txt.md")
    assert (source["status"], source["source"]) == ("known", "raw/spec.txt")


def test_command_that_todo_names_dismisses_an_update_task(adopted_wiki):
    adopted_wiki.write_files({"raw/spec.md": NEW_SPEC})
    adopted_wiki.run_ok("ingest", "raw/spec.md")
    result = adopted_wiki.run("todo").assert_exit_code(0, "update-page timeouts.md")
    options = result.text.partition("wikitool edit PAGE")[2].split()
    adopted_wiki.run_ok("edit", "timeouts.md", *options)
    assert adopted_wiki.run_json("todo")["tasks"] == []
