"""Finds the pages on the subject of a new source. `benchmarks/related.py` tunes the thresholds."""

import math
import re
from collections import Counter, defaultdict
from heapq import nlargest
from itertools import pairwise

from wikitool.core.paths import PathRole
from wikitool.markdown.patterns import INLINE_DESTINATION
from wikitool.search.index import find_matching_documents, refresh_search_index
from wikitool.search.query import build_or_expression
from wikitool.search.tokenizer import is_unspaced_word, stem_terms, tokenize_text
from wikitool.storage.page_cache import PageCache

_MAX_RELATED_PAGES = 5
_MAX_SOURCE_CHARACTERS = 100_000
_MAX_FREQUENT_TERMS = 150
_MAX_KEY_TERMS = 25
_MAX_CANDIDATES = 20
_MIN_COVERAGE = 0.2  # of the total weight of the key terms
_MIN_SHARED_TERMS = 3
_MIN_SCORE_RATIO = 0.5  # of the top score
_URL = re.compile(rf"{INLINE_DESTINATION}|https?://\S+")
# Names and lead weigh most: a glossary contains every term, but is about none of them.
_SELECT_CANDIDATES = """SELECT id, path, -bm25(texts, 8, 6, 1, 0.3, 0, 2) AS score
    FROM texts(?) CROSS JOIN documents ON id = texts.rowid
    WHERE role = ? ORDER BY score DESC, path LIMIT ?"""


def find_related_pages(page_cache: PageCache, text: str) -> list[str]:
    """Return the pages that contain enough of the key terms of `text`, best first."""
    term_counts = _count_terms(text)
    if not term_counts:
        return []
    refresh_search_index(page_cache)
    weights = _select_key_terms(page_cache, term_counts)
    expression = build_or_expression(weights)
    parameters = (expression, PathRole.PAGE, _MAX_CANDIDATES)
    candidates = page_cache.db.execute(_SELECT_CANDIDATES, parameters).fetchall()
    candidate_ids = [page_id for page_id, _, _ in candidates]
    shared_weights = defaultdict(list)
    for term, weight in weights.items():
        term_expression = build_or_expression([term])
        for page_id in find_matching_documents(page_cache, term_expression, candidate_ids):
            shared_weights[page_id].append(weight)
    # One or two shared terms may be a coincidence, unless the page's name contains one.
    name_matches = find_matching_documents(page_cache, f"names : ({expression})", candidate_ids)
    min_score = _MIN_SCORE_RATIO * max((score for _, _, score in candidates), default=0)
    min_weight = _MIN_COVERAGE * sum(weights.values())
    return [
        path
        for page_id, path, score in candidates
        if score >= min_score
        and sum(shared_weights[page_id]) >= min_weight
        and (len(shared_weights[page_id]) >= _MIN_SHARED_TERMS or page_id in name_matches)
    ][:_MAX_RELATED_PAGES]


def _count_terms(text: str) -> Counter[str]:
    """Count words by stem, under their first form, and unspaced scripts by bigram."""
    prose = _URL.sub(" ", text[:_MAX_SOURCE_CHARACTERS])
    terms = tokenize_text(prose.encode(errors="replace")).split()
    unspaced_terms = set(filter(is_unspaced_word, set(terms)))
    counts = Counter(" ".join(pair) for pair in pairwise(terms) if unspaced_terms.issuperset(pair))
    first_forms: dict[str, str] = {}
    for term, count in Counter(terms).items():
        if len(term) > 1 and not term.isdigit() and term not in unspaced_terms:
            counts[first_forms.setdefault(stem_terms(term), term)] += count
    return counts


def _select_key_terms(page_cache: PageCache, term_counts: Counter[str]) -> dict[str, float]:
    """Return the terms with the highest TF-IDF weights, mapped to those weights."""
    db = page_cache.db
    (document_count,) = db.execute("SELECT count(*) FROM documents").fetchone()
    weights = {}
    for term, count in term_counts.most_common(_MAX_FREQUENT_TERMS):
        expression = build_or_expression([term])
        (match_count,) = db.execute("SELECT count(*) FROM texts(?)", (expression,)).fetchone()
        weights[term] = (1 + math.log(count)) * math.log((document_count + 1) / (match_count + 0.5))
    return dict(nlargest(_MAX_KEY_TERMS, weights.items(), key=lambda item: item[1]))
