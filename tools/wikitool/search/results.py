"""Ranked and exact search over pages and sources, with a line and a snippet for each hit."""

import math
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from heapq import nlargest
from itertools import islice
from typing import NamedTuple

from wikitool.core.text import JsonObject, decode_text
from wikitool.markdown.patterns import find_last_heading, replace_links_with_labels
from wikitool.search.index import get_indexed_title, read_indexed_file, refresh_search_index
from wikitool.search.query import Query, SearchFilters, list_filtered_paths, parse_query, rank_paths
from wikitool.search.tokenizer import stem_terms
from wikitool.sources.convert import is_plain_text
from wikitool.storage.page_cache import PageCache
from wikitool.storage.workspace import Workspace

_MAX_SNIPPET_LENGTH = 200
_MAX_SCORED_LINES = 5000  # per term; later rows of a large table would score no higher
_MAX_CANDIDATE_LINES = 8
_MAX_STEMMED_CHARACTERS = 5000  # per line
_MIN_PREFIX_LENGTH = 4
_MAGIC_NUMBER_BYTES = 8
_SELECT_DOCUMENT = """SELECT title, body_line, body
    FROM documents JOIN texts ON id = texts.rowid WHERE path = ?"""
# Printable ASCII except i and k, which are also the lowercase forms of non-ASCII letters.
_LITERAL_ASCII_RUN = r"[ -hjl-~]+"


class SearchHit(NamedTuple):
    path: str
    title: str
    line_number: int = 1
    snippet: str = ""
    heading: str = ""

    def to_json(self) -> JsonObject:
        return {
            "path": self.path,
            "title": self.title,
            "line": self.line_number,
            "snippet": self.snippet,
            "heading": self.heading,
        }


class SearchResults(NamedTuple):
    hits: list[SearchHit]
    is_partial: bool  # no page contains every word
    has_more: bool  # there are hits beyond the limit


def search_pages(
    page_cache: PageCache, text: str, filters: SearchFilters, limit: int
) -> SearchResults:
    """Return the best hits for `text`, or for a blank `text` the pages that pass `filters`."""
    refresh_search_index(page_cache)
    query = parse_query(page_cache, text)
    if text.strip():
        paths, is_partial = rank_paths(page_cache, query, filters, limit + 1)
    else:
        paths, is_partial = list_filtered_paths(page_cache, filters), False
    hits = [_build_hit(page_cache, path, query) for path in paths[:limit]]
    return SearchResults(hits, is_partial, has_more=len(paths) > limit)


def search_exact_text(
    page_cache: PageCache, text: str, filters: SearchFilters, limit: int
) -> SearchResults:
    """Return the lines that contain `text`, with sources last. A lowercase `text` ignores case."""
    refresh_search_index(page_cache)
    paths = list_filtered_paths(page_cache, filters)
    sources_directory = page_cache.workspace.sources_directory
    paths.sort(key=lambda path: path.startswith(sources_directory))
    hits = list(islice(_find_exact_hits(page_cache, text, paths), limit + 1))
    return SearchResults(hits[:limit], is_partial=False, has_more=len(hits) > limit)


class _LineScorer:
    """Scores the lines of a document for a query. A term on few lines weighs most.

    Stemming a whole document is slow, and SQLite's `highlight` is quadratic in the match count,
    so `approximate_scores` matches word prefixes, and only the best lines are stemmed.
    """

    def __init__(self, body_terms: str, query: Query) -> None:
        self.approximate_scores: dict[int, float] = defaultdict(float)  # by line index
        self._text = body_terms.lower()
        self._lines = self._text.split("\n")
        self._weights: dict[str, float] = {}  # by substring
        phrases = [*query.terms, *query.bigrams]
        self._stemmed_phrases = list(map(stem_terms, phrases))
        for phrase in phrases:
            self._score_substring(f" {phrase.lower()} ")
            if " " not in phrase:
                self._score_substring(_get_stem_prefix(phrase))

    def compute_exact_score(self, line_index: int) -> float:
        line = f" {stem_terms(self._lines[line_index][:_MAX_STEMMED_CHARACTERS])} "
        phrases = [phrase for phrase in self._stemmed_phrases if f" {phrase} " in line]
        return sum(self._weights.get(_get_stem_prefix(phrase), 1) for phrase in phrases)

    def find_best_offset(self, line: str) -> int:
        """Return the offset of the highest-weighted match in the untokenized `line`, or 0."""
        lowercase_line = line.lower()
        for substring in sorted(self._weights, key=self._weights.__getitem__, reverse=True):
            text = substring.strip() if substring.isascii() else substring.replace(" ", "")
            if text in lowercase_line:
                return lowercase_line.find(text)
        return 0

    def _score_substring(self, substring: str) -> None:
        if substring.strip() not in self._text:
            return
        indexes = [index for index, line in enumerate(self._lines) if substring in f" {line} "]
        weight = self._weights[substring] = 1 / math.log(len(indexes) + 2)
        for index in indexes[:_MAX_SCORED_LINES]:
            self.approximate_scores[index] += weight


def _build_hit(page_cache: PageCache, path: str, query: Query) -> SearchHit:
    """Locate the best line of `path`, preferring the body to front matter and prose to headings."""
    title, body_index, body_terms = page_cache.db.execute(_SELECT_DOCUMENT, (path,)).fetchone()
    scorer = _LineScorer(body_terms, query)
    scores = scorer.approximate_scores
    lines = decode_text(read_indexed_file(page_cache, path)).split("\n") if scores else []

    def rank_approximately(index: int) -> tuple[bool, float, int]:
        return index >= body_index, scores[index], -index

    def rank_exactly(index: int) -> tuple[bool, float, bool]:
        is_heading = lines[index].startswith("#")
        return index >= body_index, scorer.compute_exact_score(index), not is_heading

    indexes = (index for index in scores if index < len(lines))
    candidates = nlargest(_MAX_CANDIDATE_LINES, indexes, key=rank_approximately)
    if not candidates:
        return SearchHit(path, title)
    best_index = max(candidates, key=rank_exactly)
    line = replace_links_with_labels(lines[best_index]).strip()
    snippet = _extract_snippet(line, scorer.find_best_offset(line))
    heading = _find_heading_text(lines[body_index : best_index + 1])
    if heading and _is_plain_text_sidecar(page_cache.workspace, path):
        heading = ""
    return SearchHit(path, title, best_index + 1, snippet, heading)


def _get_stem_prefix(term: str) -> str:
    """The last letter of a stem may not occur in the word, as in "happi"."""
    stem = stem_terms(term)
    return stem[:-1] if len(stem) > _MIN_PREFIX_LENGTH else stem


def _find_heading_text(lines: list[str]) -> str:
    """Return the last heading. Importing the Markdown parser would slow a search by a third."""
    heading = find_last_heading(lines)
    return replace_links_with_labels(heading[:_MAX_SNIPPET_LENGTH]).strip().rstrip("#").strip()


def _is_plain_text_sidecar(workspace: Workspace, path: str) -> bool:
    original = workspace.root / path.removesuffix(".md")
    if not (path.startswith(workspace.sources_directory) and original.is_file()):
        return False
    with original.open("rb") as file:
        return is_plain_text(original.name, file.read(_MAGIC_NUMBER_BYTES))


def _extract_snippet(line: str, offset: int) -> str:
    start = max(0, min(offset - _MAX_SNIPPET_LENGTH // 3, len(line) - _MAX_SNIPPET_LENGTH))
    end = start + _MAX_SNIPPET_LENGTH
    return f"{'…' if start else ''}{line[start:end].strip()}{'…' if end < len(line) else ''}"


def _find_exact_hits(page_cache: PageCache, text: str, paths: Iterable[str]) -> Iterator[SearchHit]:
    ignores_case = text.islower()
    normalize_case = str.lower if ignores_case else str
    required_bytes = max(re.findall(_LITERAL_ASCII_RUN, text), key=len, default="").encode()
    for path in paths:
        data = read_indexed_file(page_cache, path)  # the index has no punctuation
        if required_bytes not in (data.lower() if ignores_case else data):
            continue  # much faster than decoding
        content = decode_text(data)
        if text not in normalize_case(content):
            continue
        title = get_indexed_title(page_cache, path)
        for line_number, line in enumerate(content.split("\n"), 1):
            if (offset := normalize_case(line).find(text)) >= 0:
                yield SearchHit(path, title, line_number, _extract_snippet(line, offset))
