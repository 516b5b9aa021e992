"""`lint --kind duplicate-page`, and the warning of `write` about a duplicate."""

import shlex

import pytest

from wikitool.core.config import load_settings
from wikitool.core.paths import find_wiki_paths
from wikitool.search.duplicates import find_duplicate_pages, find_duplicates_of_page
from wikitool.search.index import refresh_search_index
from wikitool.storage.page_cache import query_column, run_with_page_cache
from wikitool.storage.workspace import Workspace

TEXT = "Miners hash the block header with a nonce, and the network adjusts the difficulty.\n"
PARAPHRASE = "The difficulty sets how often miners must hash a block header with a new nonce.\n"
OTHER_TEXT = "Otters float in kelp forests, and they crack shells with stones.\n"
GERMAN_TEXT = (
    "Die Miner suchen für jeden Block eine passende Nonce, während das Netzwerk die "
    "Schwierigkeit regelmäßig anpasst, damit nicht zu viele Blöcke entstehen.\n"
)
PAGE = {"concepts/proof-of-work.md": f"# Proof of work\n\nPoW, or mining. {TEXT}"}
ALIAS_FRONT_MATTER = "---\naliases: [Hashcash]\n---\n"


def run_in_cache(wiki, operation):
    wiki_paths = find_wiki_paths(str(wiki.root))
    return run_with_page_cache(Workspace(wiki_paths, load_settings(wiki_paths)), operation)


def list_pairs(wiki):
    return [{source, target} for source, target, _ in run_in_cache(wiki, find_duplicate_pages)]


def list_targets(wiki, path):
    pairs = run_in_cache(wiki, lambda cache: find_duplicates_of_page(cache, path))
    return [pair.target for pair in pairs]


@pytest.mark.parametrize(
    ("path", "content"),
    [
        ("topics/proof-of-work.md", PARAPHRASE),
        ("Proofs Of Work.md", PARAPHRASE),
        ("proofofwork.md", PARAPHRASE),
        ("work-proof-of.md", PARAPHRASE),
        ("Proof of Work (PoW).md", PARAPHRASE),
        ("proof-of-work-mining.md", PARAPHRASE),
        ("pow.md", f"# Proof-of-Work\n\n{PARAPHRASE}"),
        ("pow.md", f"\ufeff---\r\naliases: [Proof of work]\r\n---\r\n{PARAPHRASE}"),
    ],
)
def test_name_variant_is_a_duplicate_with_and_without_index(wiki, path, content):
    wiki.write_files({**PAGE, path: content})
    assert list_targets(wiki, path) == [*PAGE]
    assert list_pairs(wiki) == [{*PAGE, path}]


@pytest.mark.parametrize(
    ("path", "content"),
    [
        ("art/proof-of-work.md", "Otters float in kelp forests, cracking shells.\n"),
        ("de/proof-of-work.md", f"# Proof of work\n\n{GERMAN_TEXT}"),
        ("zh/proof-of-work.md", "# Proof of work\n\n矿工不断改变随机数并计算区块头的哈希值。\n"),
        ("sources/proof-of-work.md", TEXT),
        ("notes/proof-of-work.md", f"---\ntype: source-summary\n---\n{TEXT}"),
        ("proof-of-work-mining.md", f"{TEXT}See [[proof-of-work]].\n"),
        ("proof-of-work-history.md", TEXT),
        ("proof-of-stake.md", f"Unlike proof of work. {TEXT}"),
        ("categories/proof-of-work.md", TEXT),
        ("topics/proof-of-work.md", f"---\ntype: index\n---\n{TEXT}"),
        ("archive/proof-of-work.md", TEXT),
        ("proof-of-work-2.md", PARAPHRASE),
        ("concepts/README.md", f"# Proof of work\n\n{TEXT}"),
        ("code/node/src/proof-of-work.md", f"# node/src/pow.c\n\n{PARAPHRASE}"),
    ],
)
def test_distinct_page_with_similar_name_is_no_duplicate(wiki, path, content):
    wiki.write_files({**PAGE, path: content})
    assert list_targets(wiki, path) == []
    assert list_pairs(wiki) == []


@pytest.mark.parametrize(
    ("paths", "title"),
    [
        (["a/SCHEMA.md", "b/SCHEMA.md"], "Schema"),
        (["a/CHANGELOG.md", "b/CHANGELOG.md"], "Changelog"),
        (["miner-red.md", "miner-blue.md"], "Miner"),
        (["a/b/c/decoder.md", "a/b/c/decoding.md"], "Module {path}"),
        (["a/b/c/base_test.md", "a/b/c/test_base.md"], "Module {path}"),
    ],
)
def test_pages_from_one_template_are_no_duplicates(wiki, paths, title):
    wiki.write_files({path: f"# {title.format(path=path)}\n\n{TEXT}" for path in paths})
    assert list_targets(wiki, paths[0]) == []
    assert list_pairs(wiki) == []


def test_series_of_pages_is_not_listed(wiki):
    wiki.write_files({f"{directory}/setup.md": TEXT for directory in "abcd"})
    assert list_pairs(wiki) == []


def test_new_page_check_uses_aliases_of_existing_index_only(wiki):
    wiki.write_files({"pow.md": ALIAS_FRONT_MATTER + TEXT, "hashcash.md": PARAPHRASE})
    assert list_targets(wiki, "hashcash.md") == []
    assert run_in_cache(wiki, lambda cache: query_column(cache, "SELECT id FROM documents")) == []
    run_in_cache(wiki, refresh_search_index)
    assert list_targets(wiki, "hashcash.md") == ["pow.md"]
    (wiki.root / "pow.md").unlink()
    assert list_targets(wiki, "hashcash.md") == []


def test_lint_lists_working_merge_commands_best_first_only_on_request(wiki):
    otters = {"otter.md": OTHER_TEXT, "a/otters.md": f"{OTHER_TEXT}\n"}
    wiki.write_files({**PAGE, **otters, "-Proof of 'work'.md": PARAPHRASE})
    assert "duplicate-page" not in wiki.run_json("lint")["counts"]
    findings = wiki.run_json("lint", "--kind", "duplicate-page")["findings"]
    assert [finding["path"] for finding in findings] == ["otter.md", "-Proof of 'work'.md"]
    wiki.run_ok(*shlex.split(findings[1]["detail"])[1:])
    assert list_pairs(wiki) == [set(otters)]


def test_lint_selects_pairs_by_either_page(wiki):
    wiki.write_files(
        {**PAGE, "proofofwork.md": TEXT, "otter.md": OTHER_TEXT, "otters.md": OTHER_TEXT}
    )
    result = wiki.run_ok("lint", "concepts", "--kind", "duplicate-page")
    assert "  wikitool merge proofofwork.md concepts/proof-of-work.md\n" in result.stdout
    assert "otter" not in result.stdout


def test_write_names_the_duplicate_of_a_new_page(wiki):
    wiki.write_files(PAGE)
    result = wiki.run_ok("write", "pow", stdin=f"# Proof of Work\n\n{PARAPHRASE}")
    assert "`wikitool merge pow.md concepts/proof-of-work.md`" in result.stdout


def test_common_file_name_does_not_displace_the_duplicate_of_a_new_page(wiki):
    wiki.write_files({f"a{index}/work.md": OTHER_TEXT for index in range(12)})
    wiki.write_files({**PAGE, "proofs-of-work.md": PARAPHRASE})
    assert list_targets(wiki, "proofs-of-work.md") == [*PAGE]
