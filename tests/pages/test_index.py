"""index: every page is listed, and hand-written text is preserved."""

import random
import sqlite3
from contextlib import closing

import pytest

from wikitool.core.text import hash_values
from wikitool.pages.index_document import BLOCK_END, BLOCK_START, IndexDocument

START, END = BLOCK_START.decode(), BLOCK_END.decode()


def test_index_adds_unlisted_pages_and_preserves_manual_text(wiki):
    original = "# Our index\r\n\r\nStart with [[n0]], [n1](n1.md) and [[n2|two]].\r\n"
    wiki.write_files(
        {f"n{n}.md": f"# Note [{n}] | <b>\n" for n in range(40)} | {"index.md": original}
    )
    wiki.run_ok("lint").assert_exit_code(0, "unindexed (37)", *(f"n{n}.md:1" for n in range(3, 40)))
    wiki.run_ok("index").assert_exit_code(0, "added 37 pages")
    assert wiki.read_file("index.md").startswith(original) and "\n" not in wiki.read_file(
        "index.md"
    ).replace("\r\n", "")
    assert wiki.run_json("lint")["counts"] == {"orphan": 37}
    assert wiki.run_json("index")["updated"] == []
    wiki.write_files(
        {
            "index.md": wiki.read_file("index.md").replace("## Pages", "Typed inside.\r\n## Pages")
            + "The end.\r\n"
        }
    )
    (wiki.root / "n39.md").unlink()
    wiki.run_ok("index")
    assert "n39" not in wiki.read_file("index.md")
    assert (
        wiki.read_file("index.md").count("Typed inside.")
        == wiki.read_file("index.md").count("The end.")
        == 1
    )


def test_entry_goes_to_nearest_index_in_prevailing_link_syntax(wiki):
    wiki.write_files(
        {
            "ru/index.md": "# Ru\n",
            "ru/a b.md": "---\nsummary: <i>x\n---\n[i](index.md)",
            "c.md": "# C",
        }
    )
    wiki.run_ok("index")
    assert "- [a b](a%20b.md) — \\<i>x\n" in wiki.read_file("ru/index.md")
    assert "- [C](c.md)\n" in wiki.read_file("index.md") and "a b" not in wiki.read_file("index.md")


def build_page(title, description):
    return f"---\ndescription: {description}\n---\n# {title}\n"


def test_manual_lines_in_generated_block_are_preserved(wiki):
    wiki.write_files({f"a/{name}.md": build_page(name.upper(), "Old.") for name in "bcde"})
    wiki.run_ok("index")
    manual_lines = (
        "- [[a/b|B]] — Old. My note\n"
        "- [Elsewhere](https://example.invalid)\n"
        "- [ ] A task\n"
        "- [[yet-to-write]]\n"
        "## My heading\n"
    )
    before = wiki.read_file("index.md").replace("- [[a/b|B]] — Old.\n", manual_lines)
    before = before.replace("[[a/e|E]] — Old.\n", "[[a/e|E]] — Old.\n  - A thought on E\n")
    wiki.write_files({"index.md": before, "a/c.md": build_page("C", "New.")})
    for name in "bde":
        (wiki.root / f"a/{name}.md").unlink()
    wiki.run_ok("index")
    expected = before.replace("C]] — Old.", "C]] — New.").replace("- [[a/d|D]] — Old.\n", "")
    assert wiki.read_file("index.md") == expected


def test_clone_distinguishes_generated_from_manual_entries(published):
    published.write_files({"q/x.md": build_page("X", "Old."), "r/y.md": build_page("Y", "Old.")})
    published.run_ok("index")
    annotated = published.read_file("index.md").replace("Page 1]]", "Page 1]] — my favourite")
    published.write_files({"index.md": annotated})
    published.run_ok("publish")
    other = published.create_clone("other")
    other.write_files({"q/x.md": build_page("X", "New."), "p/1.md": "# One\n"})
    (other.root / "r/y.md").unlink()
    other.run_ok("index")
    expected = annotated.replace("X]] — Old.", "X]] — New.")
    assert other.read_file("index.md") == expected.replace("## r\n\n- [[r/y|Y]] — Old.\n\n", "")


def test_incremental_update_equals_full_rebuild(wiki):
    rng = random.Random(7)
    names = [
        f"{directory}n{number}.md" for directory in ("", "a/", "a/b/", "z/") for number in range(3)
    ]
    wiki.write_files({"links.md": "[[links]]"})
    for step in range(4):
        for name in rng.sample(names, 6):
            if rng.random() < 0.4:
                (wiki.root / name).unlink(missing_ok=True)
            else:
                wiki.write_files({name: build_page(f"T{step}", f"D{rng.random()}")})
        wiki.run_ok("index")
    wiki.write_files({"a/n0.md": build_page("Moved", "D")})
    wiki.run_ok("index")
    wiki.run_ok("mv", "a", "m")
    wiki.run_ok("index")
    updated = wiki.read_file("index.md")
    wiki.write_files({"index.md": "# Index\n"})
    wiki.run_ok("index")
    assert "## m\n" in updated
    assert updated == wiki.read_file("index.md")


def test_only_conflicts_between_generated_entries_are_resolved(wiki):
    wiki.write_files({"a.md": "# A", "b.md": "# B"})
    wiki.run_ok("index")
    clean = wiki.read_file("index.md")
    conflict = "<<<<<<< yours\n{}\n=======\n{}\n>>>>>>> theirs".format
    entries = ("- [[a|A]]", "- [[b|B]]")
    wiki.write_files({"index.md": clean.replace("\n".join(entries), conflict(*entries))})
    wiki.run_ok("index")
    assert wiki.read_file("index.md") == clean
    prose_conflict = clean.replace(entries[1], conflict(f"{entries[1]} yes", f"{entries[1]} no"))
    wiki.write_files({"index.md": prose_conflict})
    assert wiki.run_json("index")["updated"] == []
    wiki.write_files({"index.md": conflict(clean, clean)})
    wiki.run("index").assert_exit_code(1, "conflict")


def test_a_private_page_is_never_listed(wiki):
    wiki.write_files({f"later/{name}.md": build_page("Secret", "Secret.") for name in "ab"})
    wiki.write_files({".gitignore": "private/\n", "private/hr.md": "# Secret", "open.md": "# Open"})
    assert wiki.run_json("index")["added"] == ["later/a.md", "later/b.md", "open.md"]
    wiki.write_files(
        {"index.md": wiki.read_file("index.md").replace("Secret.", "Secret. Ask Bo", 1)}
    )
    wiki.write_files({".gitignore": "later/\n"})
    wiki.run_ok("index")
    assert "Secret" not in wiki.read_file("index.md")
    assert "- Ask Bo\n" in wiki.read_file("index.md")
    assert "unindexed" not in wiki.run_json("lint")["counts"]


def test_entries_outside_sparse_checkout_are_preserved(published):
    published.run_ok("index")
    published.commit_all()
    listed = published.read_file("index.md")
    published.run_git("sparse-checkout", "set", "instructions")
    assert published.run_json("index")["updated"] == []
    published.write_files({"new.md": "# New"})
    published.run_ok("index")
    assert published.read_file("index.md").replace("## Pages\n\n- [[new|New]]\n\n", "") == listed
    published.run("write", "p/1", stdin="x").assert_exit_code(1, "outside this sparse checkout")
    published.run_ok("write", "p/new", stdin="x").assert_exit_code(0, "will not be published")


def test_an_article_named_index_is_an_ordinary_page(wiki):
    article = "# Index\n\nA database index speeds up queries.\n"
    wiki.write_files({"db/index.md": article, "db/table.md": "# Table"})
    assert wiki.run_json("index")["added"] == ["db/index.md", "db/table.md"]
    assert wiki.read_file("db/index.md") == article


def test_a_heading_in_another_letter_case_is_reused(wiki):
    template = (
        "# Index\n\n## Concepts\n\n- [[concepts/a]]: first\n{}\n---\n\n## People\n\nNone.\n{}"
    )
    wiki.write_files({"index.md": template.format("", ""), "concepts/a.md": "A"})
    wiki.write_files({"concepts/b.md": "# B", "people/c.md": "# C"})
    wiki.run_ok("index")
    assert wiki.read_file("index.md") == template.format(
        "- [[concepts/b|B]]\n", "\n- [[people/c|C]]\n"
    )
    for name in ("concepts/a.md", "concepts/b.md"):
        (wiki.root / name).unlink()
    wiki.run_ok("index")
    assert wiki.read_file("index.md") == template.format("", "\n- [[people/c|C]]\n")


def test_existing_page_list_is_used_as_index(wiki):
    (wiki.root / "index.md").unlink()
    wiki.write_files(
        {"README.md": "- [[en/a]]\n- [[ru/a]]\n", "en/a.md": "", "ru/a.md": "", "b.md": ""}
    )
    assert wiki.run_ok("index").stdout == "updated README.md; added 1 page: b.md\n"
    assert wiki.run_json("index")["updated"] == []
    wiki.write_files(
        {"README.md": "Welcome.", "en/index.md": "- [[en/a]]", "ru/index.md": "- [[ru/a]]"}
    )
    wiki.write_files({"en/c.md": "", "ru/c.md": ""})
    assert wiki.run_json("index")["updated"] == ["en/index.md", "ru/index.md"]
    assert "[[b]]" in wiki.read_file("en/index.md")


def test_title_preserves_zero_width_joiners(wiki):
    word = "\u0645\u06cc\u200c\u0631\u0648\u0645"
    wiki.write_files({"a.md": f"---\ntitle: {word}\u00a01\ndescription: {word}\n---\n"})
    wiki.run_ok("index")
    assert f"- [[a|{word} 1]] — {word}\n" in wiki.read_file("index.md")


def test_generated_entry_is_refreshed_after_cache_deletion(wiki):
    wiki.write_files({"a.md": build_page("A", "Old.")})
    wiki.run_ok("index")
    (wiki.root / ".wikitool/catalog.sqlite").unlink()
    wiki.write_files({"a.md": build_page("A", "New.")})
    wiki.run_ok("index")
    assert "- [[a|A]] — New.\n" in wiki.read_file("index.md")


def test_hashes_cached_by_an_earlier_release_migrate_to_the_state_store(wiki):
    cache_path = wiki.root / ".wikitool/catalog.sqlite"
    wiki.write_files({"a.md": build_page("A", "Old."), "index.md": "# Index\n\n- [[a|A]] — Old.\n"})
    wiki.run_ok("lint")
    stored_hash = hash_values("index.md", "Words(label='A', rest=' — Old.')")
    with closing(sqlite3.connect(cache_path)) as db, db:
        db.execute("CREATE TABLE index_words (digest INTEGER PRIMARY KEY)")
        db.execute("INSERT INTO index_words VALUES (?)", (stored_hash,))
    wiki.run_ok("index")
    cache_path.unlink()
    wiki.write_files({"a.md": build_page("A", "New.")})
    wiki.run_ok("index")
    assert wiki.read_file("index.md") == "# Index\n\n- [[a|A]] — New.\n"


@pytest.mark.parametrize(
    "code",
    [
        "````markdown\n```\n## Concepts\n```\n````\n",
        "~~~\n```\n## Concepts\n~~~\n",
        f"```\n{START}\n## Concepts\n- [[concepts/a|A]]\n{END}\n```\n",
    ],
)
def test_headings_and_markers_in_code_fences_are_ignored(wiki, code):
    wiki.write_files({"index.md": f"# Index\n\n{code}", "concepts/a.md": "# A"})
    wiki.run_ok("index")
    wiki.write_files({"concepts/a.md": "# B"})
    wiki.run_ok("index")
    block = f"{START}\n\n## concepts\n\n- [[concepts/a|B]]\n\n{END}\n"
    assert wiki.read_file("index.md") == f"# Index\n\n{code}\n{block}"


def test_unclosed_code_fence_is_an_error(wiki):
    wiki.write_files({"index.md": "# Index\n\n```\n", "a.md": "# A"})
    wiki.run("index").assert_exit_code(1, "index.md ends inside a code fence")


def test_entry_is_added_below_a_setext_underline():
    document = IndexDocument("index.md", b"Concepts\n--------\n\nPeople\n------\n")
    document.add_entries({"concepts": ["- [[a]]"]}, {})
    assert document.to_bytes() == b"Concepts\n--------\n\n- [[a]]\n\nPeople\n------\n"


def test_rows_and_headings_follow_an_index_of_tables(wiki):
    header = "| Type | Page | Summary |\n|---|---|---|\n"
    original = f"# Index\n\n## Sources\n\n{header}| x | [[a]] | First |\n"
    page = "---\ntitle: B\ntype: paper\nsummary: One | two\n---\n"
    wiki.write_files(
        {"index.md": original, "sources/a.md": "", "sources/b.md": page, "key-ideas/c.md": ""}
    )
    wiki.run_ok("index")
    row = "| paper | [[b\\|B]] | One \\| two |\n"
    block = f"\n{START}\n\n## Key ideas\n\n{header}|  | [[c]] |  |\n\n{END}\n"
    assert (
        wiki.read_file("index.md").replace("sources/", "").replace("key-ideas/c\\|", "")
        == original + row + block
    )
    wiki.write_files({"sources/b.md": page.replace("paper", "book")})
    wiki.run_ok("index")
    assert "| book | " in wiki.read_file("index.md")
    wiki.write_files({".gitignore": "b.md\n"})
    wiki.run_ok("index")
    assert "One" not in wiki.read_file("index.md")


def test_date_column_falls_back_to_the_date_of_the_last_update(wiki):
    index = "# Index\n\n| Page | Summary |\xa0Date |\n|---|---|---|\n| [[a]] | A | 2026-01-01 |\n"
    page = "---\ndescription: Second\nupdated: 2027-01-09\n---\n"
    wiki.write_files({"index.md": index, "a.md": "", "b.md": page})
    wiki.run_ok("index")
    assert "| [[b]] | Second | 2027-01-09 |\n" in wiki.read_file("index.md")


def test_new_heading_is_appended_to_unsorted_headings():
    document = IndexDocument("index.md", f"{START}\n## Z\n\n## A\n\n{END}\n".encode())
    document.add_entries({"B": ["- [[b]]"]}, {})
    assert list(document.headings.values()) == ["Z", "A", "B"]


@pytest.mark.parametrize(
    "heading",
    ["🧠 Concepts", "🛠️ Concepts & Tools", "2. Concepts", "Concepts (12)", "Concepts — start here"],
)
def test_decorated_heading_matches_its_directory(heading):
    document = IndexDocument("index.md", f"# Concepts: a wiki\n\n## {heading}\n".encode())
    curated_rows = document.find_curated_sections(lambda entry: None)
    assert document.choose_heading("concepts", curated_rows) == heading


@pytest.mark.parametrize(
    "text",
    [
        "## Rejected concepts\n",
        "## Recent\n- [[concepts/a]]\n",
        "## Old\n" + "- [[concepts/a]]\n" * 3 + "## New\n" + "- [[concepts/b]]\n" * 3,
        "## Mixed\n" + "- [[concepts/a]]\n- [[people/b]]\n" * 3,
    ],
)
def test_unrelated_section_does_not_match_directory(text):
    document = IndexDocument("index.md", f"# Index\n\n{text}".encode())
    curated_rows = document.find_curated_sections(lambda entry: f"{entry.target}.md")
    assert document.choose_heading("concepts", curated_rows) == "Concepts"


def test_entries_are_appended_to_curated_sections(wiki):
    people = "# Index\n\n## Who is who\n\n- [[a]]\n- [[b]]\n- [[c]]\n"
    projects = "\n## 🛠️ Projects & Tools\n\n- [[e]]\n"
    pages = [*(f"authors/{name}.md" for name in "abcd"), "projects/e.md", "tools/f.md"]
    wiki.write_files(dict.fromkeys(pages, "") | {"index.md": people + projects})
    wiki.run_ok("index")
    assert wiki.read_file("index.md") == (f"{people}- [[authors/d|d]]\n{projects}- [[tools/f|f]]\n")
    assert wiki.run_json("index")["updated"] == []
