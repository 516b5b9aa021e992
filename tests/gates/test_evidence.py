"""The `evidence` rule, and where its claims appear."""

import pytest

from gate_support import build_staged_changeset, commit_and_verify, list_reasons
from wikitool.gates.evidence import find_unquoted_numbers
from wikitool.sources.records import SourceRecord, compute_sha256

SOURCE = "Supply\n\nThere will be no more than 21 million coins. A block has 50 coins.\n"
PAGE = "# Supply\n\nThe supply is capped at 21 million, and never grows. See [[paper.txt]].\n"
EDITED_PAGE = PAGE.replace("21", "42")
NUMBER_REASON = (
    'evidence: supply.md:3: "42 million" is in no cited source, '
    'but raw/paper.txt.md:3 has "21 million"'
)


def build_source_files(text, name="paper.txt"):
    """Return the files that `ingest` writes for `text`."""
    record = SourceRecord(name, compute_sha256(text.encode()), "", "", 2, "", ())
    return {
        f"raw/{name}": text,
        f"raw/{name}.md": text,
        "raw/ingested.jsonl": record.to_json_line().decode() + "\n",
    }


def build_citing_page(quotation, link="[[paper.txt]]"):
    return f'It is capped.[^cap]\n\n[^cap]: {link} "{quotation}"\n'


@pytest.fixture
def sourced_wiki(wiki):
    wiki.write_files(build_source_files(SOURCE) | {"supply.md": PAGE})
    wiki.commit_all()
    return wiki


@pytest.mark.parametrize(
    "page",
    [
        EDITED_PAGE,
        EDITED_PAGE.replace("The supply is capped at", "There are at most"),
        EDITED_PAGE.replace(" See [[paper.txt]].", ""),
        "\ufeff" + EDITED_PAGE.replace("\n", "\r\n"),
    ],
    ids=["alone", "reworded", "citation removed", "BOM and CRLF"],
)
def test_replaced_sourced_number_is_refused(sourced_wiki, page):
    sourced_wiki.write_files({"supply.md": page})
    assert list_reasons(sourced_wiki) == [NUMBER_REASON]


@pytest.mark.parametrize(
    "files",
    [
        {"supply.md": PAGE + "\nAbout 19 million exist.\n"},
        {"supply.md": PAGE.replace("21 million", "21 million, of which we hold 2 million")},
        {"supply.md": PAGE.replace("21 million", "21,000,000 coins")},
        {"supply.md": EDITED_PAGE + "[[new.md]]\n", "raw/new.md": "It is now 42M.\n"},
        {"supply.md": EDITED_PAGE + "![[chart.png]]\n", "raw/chart.png": "\0"},
    ],
    ids=["added number", "inserted number", "same value", "second source", "unreadable new source"],
)
def test_other_number_edits_pass(sourced_wiki, files):
    sourced_wiki.write_files(files)
    assert list_reasons(sourced_wiki) == []


@pytest.mark.parametrize("paths", [["raw/paper.txt.md"], ["raw/paper.txt", "raw/paper.txt.md"]])
def test_editing_published_source_to_match_proves_nothing(sourced_wiki, paths):
    edited_sources = dict.fromkeys(paths, SOURCE.replace("21", "42"))
    sourced_wiki.write_files(edited_sources | {"supply.md": EDITED_PAGE})
    assert commit_and_verify(sourced_wiki) == [NUMBER_REASON]


@pytest.mark.parametrize("paths", [["raw/paper.txt.md"], ["raw/paper.txt", "raw/paper.txt.md"]])
def test_editing_unpublished_source_after_ingest_proves_nothing(wiki, paths):
    wiki.commit_all()
    edited_sources = dict.fromkeys(paths, SOURCE.replace("21", "42"))
    wiki.write_files(build_source_files(SOURCE) | edited_sources)
    wiki.write_files({"a.md": build_citing_page("42 million coins")})
    assert list_reasons(wiki) == ['evidence: a.md:3: "42 million coins" is not in raw/paper.txt']


def test_ingested_edition_supports_new_number(sourced_wiki):
    edition = build_source_files(SOURCE.replace("21", "42"))
    sourced_wiki.write_files(edition | {"supply.md": EDITED_PAGE})
    assert list_reasons(sourced_wiki) == []


def test_only_citations_of_readable_sources_are_checked(sourced_wiki):
    links = ["[[scan.pdf]]", "[[supply]]", "[[private.txt]]", "[x](https://example.com/x)"]
    pages = {f"{n}.md": build_citing_page("other words", link) for n, link in enumerate(links)}
    sourced_wiki.write_files(pages | {"raw/scan.pdf": "%PDF-1.4\n"})
    sourced_wiki.write_files({"code.md": f"```\n{build_citing_page('other words')}```\n"})
    assert list_reasons(sourced_wiki) == []


def test_published_misquotation_may_move_to_another_page(sourced_wiki):
    sourced_wiki.write_files({"a.md": build_citing_page("other words")})
    sourced_wiki.commit_all()
    moved = build_citing_page("other words", "[paper](raw/paper.txt)")
    sourced_wiki.write_files({"a.md": "It is capped.\n", "supply.md": f"{PAGE}\n{moved}"})
    assert list_reasons(sourced_wiki) == []


def test_refusal_is_capped(sourced_wiki):
    sourced_wiki.write_files({f"{n}.md": build_citing_page("other words") for n in range(9)})
    assert list_reasons(sourced_wiki)[4:] == [
        'evidence: 4.md:3: "other words" is not in raw/paper.txt',
        "evidence: more in 5.md, 6.md, 7.md and 1 other",
    ]


def test_review_claims_cover_new_numbers_and_quotations(sourced_wiki):
    addition = '\nIt has 50 coins, not 25 coins: "there will be no more".\n'
    sourced_wiki.write_files({"supply.md": PAGE + addition, "uncited.md": "It has 7 coins.\n"})
    claims = build_staged_changeset(sourced_wiki).load_all_claims()
    assert [(claim.text, claim.status) for claim in claims] == [
        ("50 coins", "found"),
        ("25 coins", "not-found"),
        ("there will be no more", "found"),
    ]


def test_source_counts_as_cited_through_its_summary_page(sourced_wiki):
    page = PAGE.replace("[[paper.txt]]", "[[summary]]")
    sourced_wiki.write_files({"sources/summary.md": "About [[paper.txt]].\n", "supply.md": page})
    sourced_wiki.commit_all()
    sourced_wiki.write_files({"supply.md": page.replace("21", "42")})
    assert list_reasons(sourced_wiki) == [NUMBER_REASON]


def test_refusal_review_and_fix_through_the_cli(published, tmp_path):
    (tmp_path / "paper.txt").write_text(SOURCE.replace("coins.", "coins & <no more>.", 1))
    published.run_ok("ingest", tmp_path / "paper.txt")
    published.write_files({"supply.md": PAGE})
    changes = {change["path"]: change for change in published.run_json("diff")["changes"]}
    (claim,) = changes["supply.md"]["claims"]
    assert (claim["text"], claim["status"], claim["passage"]["line"]) == ("21 million", "found", 3)
    published.run_ok("publish")
    published.write_files({"supply.md": EDITED_PAGE})
    published.run("publish").assert_exit_code(41, NUMBER_REASON, "Restore each number")
    published.run("review").assert_exit_code(
        0, '3: "42 million": not in a cited source', "raw/paper.txt.md:3: There will be no more"
    )
    published.run_ok("review", "--html", tmp_path / "review.html")
    assert "21 million coins &amp;" in (tmp_path / "review.html").read_text()
    published.write_files({"supply.md": f"{PAGE}\n{build_citing_page('no more than 21 million')}"})
    published.run_ok("publish")


@pytest.mark.parametrize(
    ("new", "old", "expected"),
    [
        ("It has 5 parts.\n\n- and 6 more\n", "", {1: ["5 parts"], 3: ["6 more"]}),
        ('It has 5 parts, 6 in all.[^a]\n\n[^a]: [[s]] "5 pieces"\n', "", {1: ["6 in"]}),
        ("It has 5 parts.[^a]\n\n[^a]: Derived: 2 + 3\n", "", {}),
        ("# 5 parts\n\nIt has 5 pieces.\n", "It has 5 parts.\n", {}),
        ("It has 5 parts.\n", 'It has 5 parts.[^a]\n\n[^a]: [[s]] "5"\n', {1: ["5 parts"]}),
        ("It has 5 more.\n\nIt has 5 parts.\n", "It has 5 parts.\n", {1: ["5 more"]}),
        ("April 8, 2026, 8 Apr 2026, March 2026, 2025-2026: 7 runs\n", "", {1: ["7 runs"]}),
    ],
    ids=["no footnote", "other number", "derived", "old number", "uncited", "repeated", "dates"],
)
def test_require_quotes_finds_new_unsupported_numbers(new, old, expected):
    assert find_unquoted_numbers(new.encode(), old.encode()) == expected


def test_require_quotes_needs_a_quotation_from_a_source(sourced_wiki):
    sourced_wiki.write_settings("[[rules]]\npaths = ['*']\nrequire_quotes = true\n")
    sourced_wiki.commit_all()
    result = sourced_wiki.run("write", "a", stdin="It has 50 coins.\n")
    assert "states 50 coins; add a footnote" in result.stdout + result.stderr
    for name, link in (("b.md", "[[supply]]"), ("c.md", "[[paper.txt]]")):
        sourced_wiki.write_files({name: f'It has 50 coins.[^a]\n\n[^a]: {link} "has 50 coins"\n'})
    assert [reason.partition(";")[0] for reason in commit_and_verify(sourced_wiki)] == [
        "policy: a.md:1 states 50 coins",
        "policy: b.md:3 quotes a file that is no source",
    ]


@pytest.mark.parametrize("edited_path", ["../paper.txt", "raw/paper.txt"])
def test_lint_reports_quotation_that_new_edition_lacks(wiki, edited_path):
    wiki.write_files({"../paper.txt": SOURCE})
    wiki.run_ok("ingest", "../paper.txt")
    wiki.write_files(
        {"a.md": build_citing_page("21 million"), "b.md": build_citing_page("50 coins")}
    )
    wiki.write_files({edited_path: SOURCE.replace("21", "42")})
    wiki.run_ok("ingest", edited_path)
    findings = wiki.run_json("lint", "--kind", "outdated-quote")["findings"]
    assert [(finding["path"], finding["line"]) for finding in findings] == [("a.md", 3)]
