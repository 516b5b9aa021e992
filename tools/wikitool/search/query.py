"""Parses a query into FTS5 expressions, applies filters, and ranks the matching documents.

A pair of double quotes marks a phrase, and a final `*` a prefix. Other punctuation is plain text.
"""

import json
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from heapq import nlargest
from itertools import pairwise
from typing import NamedTuple

from wikitool.core.errors import CommandError, UsageError
from wikitool.core.paths import PathRole
from wikitool.core.text import escape_unprintable, fold_case, replace_surrogates
from wikitool.markdown.frontmatter import find_body_start, parse_front_matter
from wikitool.markdown.tags import TAG_KEYS, fold_inline_candidates, iter_inline_tags
from wikitool.search.index import (
    TAG_FACET,
    TYPE_FACET,
    find_matching_documents,
    format_facet,
    format_facets,
    get_languages,
    normalize_facet_value,
    read_indexed_file,
)
from wikitool.search.tokenizer import (
    is_unspaced_word,
    normalize_word,
    split_camel_case,
    split_words,
    stem_terms,
    stem_word,
)
from wikitool.storage.page_cache import IN_JSON_LIST, PageCache

MAX_QUERY_WORDS = 64
_MAX_QUERY_TERMS = 256  # a Chinese sentence is one word with a term per character
_MAX_PREFIX_EXPANSIONS = 200
_PREFIX_CLAUSE = re.compile(r"[^*]*\w\*")
_CLAUSE = re.compile(r'(?<!\w)["“]([^"“”]+)["”](?!\w)|(\S+)')

# The column weights are for names, lead, headings, body, extra_terms and labels.
_SELECT_SCORES = "SELECT rowid, -bm25(texts, 5, 3.5, 0.7, 0.35, 0.35, 2.5) FROM texts(?)"
_BIGRAM_WEIGHT = 0.35
_FULL_MATCH_BOOST = 1.1
# If any document matches every clause, a partial match needs this fraction of the top score.
_MIN_PARTIAL_SCORE_RATIO = 0.5
# A page ranks above the sources that it summarizes and the lists that link to it.
_ROLE_WEIGHTS = {PathRole.SOURCE: 0.5, PathRole.INDEX: 0.25, PathRole.LOG: 0.25}

type _Scores = dict[int, float]  # by document id


class QueryClause(NamedTuple):
    """A word or a quoted phrase. A document matches it by containing any of `variants`."""

    variants: list[str]
    is_quoted: bool


class Query(NamedTuple):
    clauses: list[QueryClause]
    terms: list[str]
    bigrams: list[str]


class SearchFilters(NamedTuple):
    tags: Sequence[str] = ()
    type: str = ""
    directory: str = ""
    where: Sequence[str] = ()  # front matter conditions, each KEY=VALUE

    def is_empty(self) -> bool:
        return not any(self)

    def find_matching_ids(self, page_cache: PageCache) -> set[int]:
        """Return the ids of the documents that pass every filter."""
        facets = [format_facet(TAG_FACET, tag) for tag in self.tags]
        if self.type:
            facets.append(format_facet(TYPE_FACET, self.type))
        directory = replace_surrogates(self.directory).strip("/").removeprefix("./")
        sql = "SELECT id, path FROM documents WHERE instr('/' || path || '/', ?)"
        sql += " AND instr(facets, ?)" * len(facets)
        paths = dict(page_cache.db.execute(sql, [f"/{directory}/" if directory else "/", *facets]))
        ids = set(paths)
        for key, value in map(_parse_condition, self.where):
            ids = {
                document_id
                for document_id in _prefilter_by_terms(page_cache, ids, key, value)
                if _has_field_value(read_indexed_file(page_cache, paths[document_id]), key, value)
            }
        return ids

    def matches_page(self, data: bytes) -> bool:
        """Apply `tags` and `where` to the content of a page, without the index."""
        if not all(_may_contain_value(data, tag, is_tag=True) for tag in self.tags):
            return False
        if self.tags:
            front_matter = parse_front_matter(data)
            inline_tags = [name for _, name in iter_inline_tags(data, front_matter.end)]
            facets = format_facets(front_matter, front_matter.get_list(*TAG_KEYS) + inline_tags)
            if not all(format_facet(TAG_FACET, tag) in facets for tag in self.tags):
                return False
        return all(_has_field_value(data, *_parse_condition(text)) for text in self.where)


class RankedPaths(NamedTuple):
    paths: list[str]
    is_partial: bool  # no document matches every clause


def parse_query(page_cache: PageCache, text: str) -> Query:
    """Parse `text`. Each word also matches its stem in each language of the wiki."""
    languages = get_languages(page_cache)
    word_count = sum(any(map(str.isalnum, word)) for word in text.split())
    if word_count > MAX_QUERY_WORDS:
        raise CommandError(
            f"the query has {word_count} words (limit {MAX_QUERY_WORDS})", "Use fewer words."
        )
    clauses = []
    all_words: list[str] = []
    expansions: list[str] = []
    for quoted, unquoted in _CLAUSE.findall(text):
        words = split_words(quoted or unquoted)[: _MAX_QUERY_TERMS - len(all_words)]
        if not words:
            continue
        variants = _list_variants(words, languages)
        if _PREFIX_CLAUSE.fullmatch(unquoted) and not is_unspaced_word(words[-1]):
            *leading_terms, prefix = map(normalize_word, words)
            completions = _expand_prefix(page_cache, prefix)
            variants += [" ".join([*leading_terms, word]) for word in completions]
            expansions += completions
        clauses.append(QueryClause(variants, is_quoted=bool(quoted)))
        all_words += words
    # Unless it is a whole clause, a character of an unspaced script counts only in bigrams.
    spaced_words = [word for word in all_words if not is_unspaced_word(word)]
    terms = [variant for word in spaced_words for variant in _list_variants([word], languages)]
    terms += [clause.variants[0] for clause in clauses if " " not in clause.variants[0]]
    bigrams = list(map(" ".join, pairwise(map(normalize_word, all_words))))
    return Query(clauses, _deduplicate_phrases(terms + expansions), _deduplicate_phrases(bigrams))


def build_or_expression(phrases: Iterable[str]) -> str:
    """Terms contain no quotes, so `phrases` need no escaping."""
    return " OR ".join(f'"{phrase}"' for phrase in phrases)


def list_filtered_paths(page_cache: PageCache, filters: SearchFilters) -> list[str]:
    matching_ids = filters.find_matching_ids(page_cache)
    rows = page_cache.db.execute("SELECT id, path FROM documents ORDER BY path")
    return [path for document_id, path in rows if document_id in matching_ids]


def rank_paths(
    page_cache: PageCache, query: Query, filters: SearchFilters, limit: int
) -> RankedPaths:
    """Return the top `limit` paths, best first, and any that tie with the last."""

    def find_matches(clauses: Iterable[QueryClause], operator: str) -> set[int]:
        operands = (f"({build_or_expression(clause.variants)})" for clause in clauses)
        return find_matching_documents(page_cache, f" {operator} ".join(operands))

    scores = _compute_scores(page_cache, query)
    if not filters.is_empty():
        scores = _filter_scores(scores, filters.find_matching_ids(page_cache))
    phrase_matches = find_matches((clause for clause in query.clauses if clause.is_quoted), "AND")
    scores = _filter_scores(scores, phrase_matches) or scores
    full_matches = find_matches(query.clauses, "AND") & scores.keys()
    for document_id in full_matches:
        scores[document_id] *= _FULL_MATCH_BOOST
    if full_matches:
        min_score = _MIN_PARTIAL_SCORE_RATIO * max(scores.values())
        high_scorers = {document_id for document_id, score in scores.items() if score >= min_score}
        partial_matches = find_matches(query.clauses, "OR") & high_scorers
        scores = _filter_scores(scores, full_matches | partial_matches)
    is_partial = bool(scores) and not full_matches
    return RankedPaths(_sort_top_paths(page_cache, scores, limit), is_partial)


def _expand_prefix(page_cache: PageCache, prefix: str) -> list[str]:
    """Return the most frequent words that start with `prefix`.

    An FTS5 prefix query compares stems, so `optimiza*` would not match "optimization".
    """
    prefix = prefix.lower()
    pattern = re.compile(rf"{re.escape(prefix)}(?<!\S.{{{len(prefix)}}})\S*")
    sql = "SELECT names || ' ' || body AS terms FROM texts WHERE terms LIKE ?"
    counts: Counter[str] = Counter()
    for (terms,) in page_cache.db.execute(sql, (f"%{prefix}%",)):
        counts.update(pattern.findall(terms.lower()))
    return sorted(counts, key=lambda word: (-counts[word], word))[:_MAX_PREFIX_EXPANSIONS]


def _list_variants(words: list[str], languages: list[str]) -> list[str]:
    variants = [" ".join(map(normalize_word, words))]
    if len(words) == 1:
        variants += [stem_word(words[0], language) for language in languages]
        variants.append(" ".join(split_camel_case(words[0])))
    return _deduplicate_phrases(variants)


def _deduplicate_phrases(phrases: list[str]) -> list[str]:
    """Keep one phrase per stem, since SQLite would score equal stems twice."""
    return list({stem_terms(phrase): phrase for phrase in phrases if phrase}.values())


def _parse_condition(condition: str) -> tuple[str, str]:
    key, _, value = condition.partition("=")
    if not key.strip() or not value.strip():
        raise UsageError(
            f"--where {escape_unprintable(condition)!r} is not KEY=VALUE",
            "Pass a front matter key and a value, as in --where status=draft.",
        )
    return key.strip().lower(), normalize_facet_value(value)


def _prefilter_by_terms(page_cache: PageCache, ids: set[int], key: str, value: str) -> set[int]:
    """Narrow `ids` by the index. A non-ASCII `value` is ignored, since YAML may escape it."""
    words = split_words(f"{key} {value}" if value.isascii() else key)
    expression = " AND ".join(build_or_expression([normalize_word(word)]) for word in words)
    return ids & find_matching_documents(page_cache, expression) if words else ids


def _has_field_value(data: bytes, key: str, value: str) -> bool:
    """Whether the front matter field `key` equals `value`, or is a list that contains it."""
    if not _may_contain_value(data, value):
        return False
    front_matter = parse_front_matter(data)
    field_values = [front_matter.get_text(key), *front_matter.get_list(key)]
    return value in map(normalize_facet_value, field_values)


def _may_contain_value(data: bytes, value: str, *, is_tag: bool = False) -> bool:
    """Return False if `data` lacks a word of `value`, which spares most pages the YAML parser."""
    header = data[: find_body_start(data)]
    if b"\\" in header:  # YAML may escape any character
        return True
    text = fold_case(header.decode(errors="replace"))
    text += fold_inline_candidates(data) if is_tag else ""
    return all(word in text for word in re.findall("[a-z0-9]+", fold_case(value)))


def _compute_scores(page_cache: PageCache, query: Query) -> _Scores:
    db = page_cache.db
    scores: _Scores = defaultdict(float)
    for phrases, weight in ((query.terms, 1), (query.bigrams, _BIGRAM_WEIGHT)):
        if phrases:
            for document_id, score in db.execute(_SELECT_SCORES, (build_or_expression(phrases),)):
                scores[document_id] += weight * score
    for role, weight in _ROLE_WEIGHTS.items():
        for (document_id,) in db.execute("SELECT id FROM documents WHERE role = ?", (role,)):
            if document_id in scores:
                scores[document_id] *= weight
    return scores


def _filter_scores(scores: _Scores, ids: set[int]) -> _Scores:
    return {document_id: score for document_id, score in scores.items() if document_id in ids}


def _sort_top_paths(page_cache: PageCache, scores: _Scores, limit: int) -> list[str]:
    """Break ties by path, so that the result does not depend on the indexing order."""
    min_score = min(nlargest(limit, scores.values()), default=0)
    top_ids = [document_id for document_id, score in scores.items() if score >= min_score]
    sql = f"SELECT path, id FROM documents WHERE id {IN_JSON_LIST}"
    ids_by_path = dict(page_cache.db.execute(sql, (json.dumps(top_ids),)))
    return sorted(ids_by_path, key=lambda path: (-scores[ids_by_path[path]], path))
