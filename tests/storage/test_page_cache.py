"""A warm page cache gives the same results as a cold one."""

import random

import pytest

from wikitool.core.config import load_settings
from wikitool.core.paths import INDEX_START_MARKER, PathRole, WikiPaths
from wikitool.links import rewrite
from wikitool.links.findings import FindingKind
from wikitool.links.graph import LinkGraph
from wikitool.links.lint import LintScope, WikiFindings, find_changed_files, find_new_findings
from wikitool.links.rewrite import plan_redirects
from wikitool.markdown import chunks
from wikitool.markdown.document import Document
from wikitool.search.query import SearchFilters
from wikitool.search.results import search_pages
from wikitool.storage.page_cache import run_with_page_cache
from wikitool.storage.workspace import Workspace

INLINES = ["[[a]]", "[[a#H|l]]", "[t](b.md#h)", "![i](i.png)", "[[1]](c.md)", "word", " ", " ", "é"]
LINE_STARTS = ["\n", "\n", "\n\n", "\n- ", "\n- ", "\n## ", "\n| ", "\n2. ", "\n\n1. ", "\r\n* "]
AMBIGUOUS_TOKENS = [
    *("`", "``", "$", "$5", "$$", "[", "]", "](", "[[", "]]", "!", "\\", "<", ">", '"', "%%", "]:"),
    *("\n```\n", "\n  ```\n", "\n~~~\n", "\n    ", "\n  ", "\n> ", "\n===\n", "\n---\n", "\n-\n"),
    *(
        "\n<div>\n",
        "\n<!--",
        "-->",
        "\n<pre>\n",
        "</pre>",
        "<p>",
        "<code>",
        "</code>",
        "<a id='x'>",
    ),
    *("\n\n!!! note\n\n    ", "\n\n<div markdown>\n", "\n\n[r]: r.md\n", "[r]", "[^1]", " ^id\n"),
]
NAMES = [
    f"{directory}{name}" for directory in ("", "x/", "y/") for name in ("a", "b", "c-d", "index")
]
LABELS_QUERY = "SELECT path, labels FROM documents JOIN texts ON id = texts.rowid"


@pytest.fixture
def set_chunking(monkeypatch):
    """Return a function that switches between tiny chunks and no chunking."""
    monkeypatch.setattr(chunks, "_MIN_CHUNK_BYTES", 10)
    monkeypatch.setattr(chunks, "_MEAN_BOUNDARY_INTERVAL_LINES", 2)
    monkeypatch.setattr(chunks, "_MAX_BOUNDARY_SEARCH_BYTES", 30)
    return lambda is_enabled: monkeypatch.setattr(
        chunks, "MIN_CHUNKED_PAGE_BYTES", 0 if is_enabled else 1 << 30
    )


def test_chunked_parse_equals_whole_page_parse(set_chunking, long):
    rng = random.Random(0)
    split_count = 0
    for _ in range(50_000 if long else 1500):
        words = (
            3 * INLINES + rng.choice([LINE_STARTS, ["\n"], []]) + rng.sample(AMBIGUOUS_TOKENS, 3)
        )
        text = "".join(rng.choices(words, k=60)).encode()
        parsed = []
        for is_enabled in (False, True):
            set_chunking(is_enabled)
            page = Document(text)
            parsed.append((page.links, page.headings, page.code_spans, page.get_anchors().names))
        assert parsed[0] == parsed[1], text
        split_count += len(page.chunks) - 1
    assert split_count > 2000


def open_workspace(wiki):
    wiki_paths = WikiPaths(str(wiki.root), str(wiki.root))
    return Workspace(wiki_paths, load_settings(wiki_paths))


def generate_line(rng):
    name = rng.choice([*NAMES, "A", "C D", "Alias"])
    fragment = rng.choice(["", "", "#H1", "#H2", "#h1-1"])
    common = [f"- [[{name}{fragment}]]", f"- [t](/{name.replace(' ', '-')}.md{fragment})"]
    rare = ["## H1", "## H2", "```", "", "See raw/s.txt", "- [h](.hidden)", "- [o](#H1)"]
    rare += [f"{INDEX_START_MARKER.decode()} -->", "<!-- wikitool index: end -->"]
    return rng.choice([*common * 8, *rare]) + "\n"


def apply_random_change(wiki, rng):
    file = wiki.root / f"{rng.choice(NAMES)}.md"
    other = wiki.root / rng.choice([".hidden", "raw/s.txt", "x/A.md"])
    if not file.exists():
        header = rng.choice(["", "---\naliases: [Alias]\nup: '[[b]]'\n---\n"])
        wiki.write_files({file: header + "".join(generate_line(rng) for _ in range(25))})
    elif rng.random() < 0.15:
        file.unlink()
    elif rng.random() < 0.2 and other.exists():
        other.unlink()
    elif rng.random() < 0.2:
        wiki.write_files({other: ""})
    else:
        lines = file.read_text().splitlines(keepends=True)
        start = rng.randrange(len(lines))
        lines[start : start + rng.randint(0, 2)] = [generate_line(rng)]
        file.write_text("".join(lines))


def collect_results(page_cache, commit):
    graph, repo = LinkGraph(page_cache), page_cache.workspace.repo
    findings = WikiFindings(graph, LintScope([], []), may_have_private=False)
    new = find_new_findings(graph, repo, find_changed_files(page_cache, repo, commit))
    pages = list(graph.pages)
    return {
        "counts": findings.counts,
        "findings": [findings.get_first(kind, None) for kind in FindingKind],
        # Of several equivalent findings, any may be reported as new.
        "new": sorted((finding.kind, finding.path) for finding in new),
        "in": [list(graph.find_incoming_links(page)) for page in pages],
        "move": plan_redirects(graph, {pages[0]: "y/a.md"}).changes,
        "by hand": graph.get_link_targets(
            graph.list_by_role(PathRole.INDEX), exclude_generated=True
        ),
        "cited": set(graph.list_links_into_directory("raw/")),
        "form": graph.prefers_wikilinks(),
        "by label": search_pages(page_cache, "t", SearchFilters(), 20),
        "labels": dict(page_cache.db.execute(LABELS_QUERY)),
    }


@pytest.mark.parametrize("seed", range(3))
def test_warm_chunked_cache_equals_cold_unchunked_cache(
    wiki, set_chunking, monkeypatch, seed, long
):
    rng = random.Random(seed)
    cache_path, backup_path = (
        wiki.root / ".wikitool/catalog.sqlite",
        wiki.root / ".wikitool/warm.sqlite",
    )
    for _ in range(12):
        apply_random_change(wiki, rng)
    wiki.commit_all()
    commit = wiki.run_git("rev-parse", "HEAD")

    def query_cache(*, is_chunked):
        set_chunking(is_chunked)
        return run_with_page_cache(
            open_workspace(wiki), lambda page_cache: collect_results(page_cache, commit)
        )

    for _ in range(100 if long else 8):
        for _ in range(rng.randint(1, 3)):
            apply_random_change(wiki, rng)
        warm_results = query_cache(is_chunked=True)
        cache_path.rename(backup_path)
        with monkeypatch.context() as patch:
            patch.setattr(
                rewrite, "_filter_links_by_key", lambda _graph, _keys, _path, page: page.links
            )
            assert warm_results == query_cache(is_chunked=False)
        backup_path.replace(cache_path)


def test_edit_of_long_page_reparses_only_changed_chunks(wiki):
    lines = [f"- [Page {number}](p/{number}.md)\n" for number in range(8000)]
    wiki.write_files({"list.md": "".join(lines)})
    assert wiki.run_json("lint")["counts"]["missing-page"] == 8000
    wiki.write_files(
        {"list.md": "".join(["- [[new]]\n", *lines[:4000], "- [[new]]\n", *lines[4000:]])}
    )
    update = run_with_page_cache(
        open_workspace(wiki), lambda page_cache: LinkGraph(page_cache).update
    )
    page = Document(wiki.read_file("list.md").encode())
    assert len(page.chunks) > 20
    assert len(page.chunks) - len(update.unchanged_chunks["list.md"]) <= 4
    wiki.write_files({"p/7000.md": "# Seven\n"})
    assert wiki.run_json("lint")["counts"]["missing-page"] == 8001
    wiki.run_ok("mv", "p/7000", "seven")
    assert [link["line"] for link in wiki.run_json("links", "seven")["in"]] == [7003]


def test_cache_detects_every_change_among_many_files(wiki):
    rng = random.Random(0)
    wiki.write_files({f"p/{number}.md": "" for number in range(600)})
    expected_paths = set()
    for step in range(12):
        for name in (f"p/{rng.randrange(700)}.md" for _ in range(step)):
            if name in expected_paths:
                (wiki.root / name).unlink()
            else:
                wiki.write_files({name: "[[gone]]"})
            expected_paths ^= {name}
        reported_paths = run_with_page_cache(
            open_workspace(wiki),
            lambda page_cache: set(
                LinkGraph(page_cache).list_with_finding(FindingKind.MISSING_PAGE)
            ),
        )
        assert reported_paths == expected_paths
