"""`search`: tokenization, ranking, hits and filters."""

import random

import pytest

from wikitool.core.config import load_settings
from wikitool.core.paths import find_wiki_paths
from wikitool.search.query import SearchFilters
from wikitool.search.results import search_pages
from wikitool.storage.page_cache import run_with_page_cache
from wikitool.storage.workspace import Workspace

FILLER = "The river runs past the town, and the people there are used to it. "
# The text of a page, a query that must match it, and a text that the query must not match.
WORD_CASES = [
    ("我们训练了扩散模型", "模型", "模 和 型"),
    ("東京タワーに行きました", "タワー", "京都"),
    ("사과를 먹었다", "사과", "과일"),
    ("วันนี้ฉันไปตลาดซื้อผลไม้", "ตลาด", "ตาดล"),
    ("ซื้อไม้", "ไม้", "ไม่ซื้อ"),
    ("Сеть проверяет транзакции", "транзакциями", "трансляция"),
    ("Мой кошелёк", "кошелек", "кошка"),
    ("ذَهَبَ الطَّالِبُ", "الطالب", "المطلب"),
    ("שלום עולם", "שָׁלוֹם", "שלט"),
    ("लड़कों की किताबें", "किताब", "कुतुब"),
    ("IĞDIR ve İstanbul", "ığdır istanbul", "Ankara"),
    ("Οι άνθρωποι", "ΑΝΘΡΩΠΟΣ", "άνθος"),
    ("Die Häuser sind alt", "Haus", "Die Maus ist alt"),
    ("Das Haus ist alt", "Häusern", "Die Maus ist alt"),
    ("les chevaux", "cheval", "les cheveux"),
    ("die Straße", "strasse", "Strauss"),
    ("ﬁnal co\xadoperation, cœur, Łódź", "final cooperation coeur lodz", "operating"),
    ("Cafe\u0301 society", "CAFÉ", "cave"),
    ("Otters¹ need CO₂", "otter CO2", "CO"),
    ("call fetchInvoiceTotals", "invoice", "voice"),
    ("call fetch_invoice_totals", "invoiceTotals", "totals on an invoice"),
    ("Use GitHub Actions", '"github actions"', "Actions on GitHub"),
    ("She was running", "runs", "rung"),
    ("A write-ahead log", "write-ahead", "ahead they write"),
    ("Written in C++", "C++", "Written in C"),
    ("Since v1.2 it works", "v1.2", "Since v2.1"),
    ('He said "hello', '"hello', "goodbye"),
    ("black AND white", "black AND* (white:", "grey"),
]


@pytest.fixture
def search(wiki):
    """A function that searches in-process, which is ten times faster than the CLI."""
    wiki_paths = find_wiki_paths(str(wiki.root))

    def run_search(query, **filters):
        # A Workspace caches its file scan, so each search needs a new one, as each command has.
        workspace = Workspace(wiki_paths, load_settings(wiki_paths))
        return run_with_page_cache(
            workspace, lambda cache: search_pages(cache, query, SearchFilters(**filters), 10)
        )

    return run_search


def get_paths(results):
    return [hit.path for hit in results.hits]


def test_words_match_in_every_script_and_form(wiki, search):
    for text, query, other_text in WORD_CASES:
        wiki.write_files({"x1.md": f"# X\n\n{text}\n", "x2.md": f"# Y\n\n{other_text}\n"})
        assert search(query)[:2] == ([("x1.md", "X", 3, text, "X")], False), query


@pytest.fixture
def ranking_pages(wiki):
    wiki.write_files({f"other{n}.md": f"{FILLER} A block was activated." for n in range(3)})
    wiki.write_files({f"more{n}.md": FILLER for n in range(9)})
    wiki.write_files(
        {
            "taproot.md": "# Taproot\n\nA soft fork, activated in 2021.\n",
            "history.md": f"# History\n\n{FILLER * 40}\nTaproot was activated at a block.\n",
        }
    )


def test_page_on_the_subject_outranks_long_page_with_every_word(ranking_pages, search):
    results = search("taproot activated block")
    assert (get_paths(results)[0], results.is_partial) == ("taproot.md", False)
    assert "history.md" in get_paths(results)


def test_quoted_phrase_excludes_pages_without_it(ranking_pages, search):
    assert get_paths(search('taproot "at a block"')) == ["history.md"]


def test_unmatched_phrase_gives_partial_results(ranking_pages, search):
    assert search('"block taproot"').is_partial


def test_link_labels_match_their_target_until_removed(wiki, search):
    wiki.write_files({"c/pow.md": "# Hashing\n", "d/pow.md": "# Other\n"})
    assert get_paths(search("puzzle")) == []
    for link in ("[[c/pow|the puzzle]]", "[a puzzle](../c/pow.md)", "[[C/Pow]] — a puzzle"):
        wiki.write_files({"e/list.md": link})
        assert sorted(get_paths(search("puzzle"))) == ["c/pow.md", "e/list.md"]
    (wiki.root / "e/list.md").unlink()
    assert get_paths(search("puzzle")) == []


@pytest.mark.parametrize("seed", range(3))
def test_incremental_index_equals_rebuilt_index(wiki, search, seed):
    rng = random.Random(seed)
    words = ["otter", "heron", "beaver", "mill", "weir", "reed"]
    for _ in range(25):
        page = wiki.root / f"{rng.choice(words)}.md"
        if rng.random() < 0.2:
            page.unlink(missing_ok=True)
        else:
            page.write_text("{} {} [[{}|{}]]".format(*rng.choices(words, k=4)))
        search("otter")
    refreshed = [search(word) for word in words]
    (wiki.root / ".wikitool/catalog.sqlite").unlink()
    assert [search(word) for word in words] == refreshed


def test_hit_has_its_heading_and_link_labels(wiki):
    text = "# Otter\r\n## Food\r\n```sh\r\n# code\r\n```\r\nIt eats [[eel|eels]] and [crabs](c.md)."
    wiki.write_files({"otter.md": text})
    output = wiki.run_ok("search", "crab").stdout
    assert output == "otter.md:6  Otter > Food\n    It eats eels and crabs.\n"


def test_snippet_of_long_line_surrounds_the_match(wiki, search):
    wiki.write_files({"long.md": f"{FILLER * 9} Herons wade. {FILLER * 9}"})
    (hit,) = search("heron").hits
    assert hit.snippet.startswith("…")
    assert "Herons wade." in hit.snippet


def test_more_is_true_only_with_hits_beyond_the_limit(wiki):
    wiki.write_files({"a.md": "Warm.", "b.md": "Warm."})
    assert [wiki.run_json("search", "warm", "-n", n)["more"] for n in (1, 2)] == [True, False]


@pytest.fixture
def tagged_pages(wiki):
    wiki.write_files(
        {
            "a/one.md": "---\ntags: [Coins/old]\ntype: note\nStatus: Draft\nby: [Ann, Bo]\n---\n",
            "b/two.md": '---\ntags: coins, power\nstatus: "drafted\n---\n#mining, `#code` a#b #12',
            "b/three.md": "# Three\n\n```c\n#include <x>\n```\n#горы/урал — see [a](#anchor)",
        }
    )


def test_tag_filter_matches_front_matter_and_inline_tags(tagged_pages, search):
    assert get_paths(search("", tags=["coins"])) == ["a/one.md", "b/two.md"]
    assert get_paths(search("", tags=["#Mining", "power"])) == ["b/two.md"]
    assert get_paths(search("three", tags=["горы"], directory="b")) == ["b/three.md"]


def test_hash_in_code_numbers_and_links_is_not_a_tag(tagged_pages, search):
    for tag in ("code", "b", "12", "include", "anchor"):
        assert get_paths(search("", tags=[tag])) == []


def test_type_and_where_filters_match_front_matter(wiki, tagged_pages, search):
    assert get_paths(search("", type="Note", where=["by=bo"])) == ["a/one.md"]
    assert wiki.run_ok("search", "--where", "status = draft").stdout == "a/one.md:1  one\n"


def test_where_without_a_value_is_a_usage_error(wiki):
    wiki.run("search", "--where", "status").assert_exit_code(2, "KEY=VALUE")


def test_match_in_page_name_outranks_match_in_body(wiki, search):
    wiki.write_files({"a.md": "On mining, among other things.", "b/mining.md": "All about it."})
    assert get_paths(search("mining")) == ["b/mining.md", "a.md"]


def test_partial_results_are_labeled(wiki):
    wiki.write_files({"a.md": "On mining, among other things."})
    wiki.run("search", "among zebras").assert_exit_code(0, "partial:", "a.md")


def test_corrupt_index_is_rebuilt(wiki):
    wiki.write_files({"a.md": "On mining."})
    wiki.run_ok("search", "mining")
    wiki.write_files({"a.md": "On zebras.", ".wikitool/catalog.sqlite": "junk" * 999})
    assert wiki.run_ok("search", "zebra").stdout == "a.md:1  a\n    On zebras.\n"


def test_query_of_only_punctuation_has_no_hits(wiki):
    assert wiki.run_json("search", '"')["results"] == []


def test_query_over_the_word_limit_is_refused(wiki):
    wiki.run("search", "word " * 65).assert_exit_code(1, "limit 64")


def test_exact_text_matches_in_markup_and_front_matter(wiki):
    page = "\ufeff---\r\nby: Rye-x\r\n---\r\n# A\r\nrye-x\r\nSee [b](Rye-x.md).\r\n"
    wiki.write_files({"a.md": page, "sub/b.md": "Rye-xy"})

    def search_exact(*options):
        result = wiki.run_json("search", "--exact", "Rye-x", *options)
        hits = [(hit["path"], hit["line"], hit["snippet"]) for hit in result["results"]]
        return hits, result["more"]

    expected_hits = [("a.md", 2, "by: Rye-x"), ("a.md", 6, "See [b](Rye-x.md).")]
    assert search_exact("-n", "2") == (expected_hits, True)
    assert search_exact("--folder", "sub") == ([("sub/b.md", 1, "Rye-xy")], False)
    assert search_exact("--folder", "a.md") == (expected_hits, False)
    assert len(wiki.run_json("search", "--exact", "rye-x")["results"]) == 4


def test_exact_without_text_is_a_usage_error(wiki):
    wiki.run("search", "--exact").assert_exit_code(2, "--exact needs a text")


def test_final_asterisk_matches_words_by_prefix(wiki):
    wiki.write_files({"a.md": "Kubernetes optimization", "b.md": "Kubelet", "c.md": "Minikube"})
    for query, expected in {
        "kube*": {"a.md", "b.md"},
        "optimiza*": {"a.md"},
        "kube": set(),
    }.items():
        assert {hit["path"] for hit in wiki.run_json("search", query)["results"]} == expected


def test_exact_search_lists_pages_before_sources(wiki):
    wiki.write_files(dict.fromkeys(["a.md", "raw/b.md", "z.md"], "Spelt-x\n"))
    hits = wiki.run_json("search", "--exact", "Spelt-x")["results"]
    assert [hit["path"] for hit in hits] == ["a.md", "z.md", "raw/b.md"]
