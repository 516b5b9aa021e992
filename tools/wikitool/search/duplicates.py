"""Finds pairs of pages on one subject. `benchmarks/duplicates.py` scores the thresholds.

Names select the pairs, and text only confirms them. Similar text alone is no evidence, since
pages from one template are more similar than two independent pages on one subject.
"""

import math
import re
import shlex
from collections import Counter, defaultdict
from collections.abc import Iterable
from enum import Enum
from functools import cache, cached_property, partial
from itertools import chain, combinations, filterfalse, pairwise
from typing import NamedTuple

from wikitool.core.paths import PathRole
from wikitool.markdown.document import Document
from wikitool.search.index import (
    TYPE_FACET,
    PageExcerpt,
    find_indexed_names,
    load_page_excerpts,
    read_indexed_file,
    read_page_excerpt,
)
from wikitool.search.tokenizer import (
    detect_text_language,
    is_unspaced_word,
    stem_terms,
    tokenize_text,
)
from wikitool.storage.page_cache import PageCache

_LEAD_TERM_COUNT = 20
_MAX_PAGES_PER_KEY = 12
_MAX_FLAT_DEPTH = 2  # deeper pages mirror a tree, such as source code, in which file names repeat
_MAX_PAGES_PER_SUBJECT = 3  # more pages that match each other are a series, or have a generic name
_MAX_IDF = math.log(50)  # a sample cannot rank the terms that are rarer than this
_LINT_SAMPLE_SIZE = 400
_WRITE_SAMPLE_SIZE = 30
_MAX_WRITE_CANDIDATES = 10
_MAX_WRITE_NAME_WORDS = 50
_MAX_UNMATCHED_NAME_RATIO = 0.4
_MAX_NON_ASCII_RATIO_DIFFERENCE = 0.25
_SUMMARY_KIND = r"(?:[^/\n]*[-_ ])?(?:sources?|summary|summaries|papers?|articles?)"
_SUMMARY_PATTERN = re.compile(rf"(?i)/{_SUMMARY_KIND}/|\n{TYPE_FACET}={_SUMMARY_KIND}\n")
# Navigation pages, deliberate copies, and files that are named for a role, such as CHANGELOG.md.
_EXCLUDED_PATTERN = re.compile(
    rf"(?i)/_?(?:readme|index|overview|home|schema|(?-i:[A-Z]{{5,}}))\.md\n|(?:/|\n{TYPE_FACET}=)"
    r"_?(?:(?:archive|draft|template|tag|moc|hub)s?|categor(?:y|ies)|index)[/\n]"
)
_SEPARATORS = re.compile(r"[\W_]+")
_PARENTHESES = re.compile(r"\([^()]*\)")


class _NameRelation(float, Enum):
    """How the names of two pages relate. The value is the minimum cosine similarity of the text."""

    SAME = 0.05
    SYNONYM = 0.2


class DuplicatePair(NamedTuple):
    source: str
    target: str  # the page to keep
    score: float

    def format_merge_command(self) -> str:
        paths = [f"./{path}" if path[0] == "-" else path for path in (self.source, self.target)]
        return shlex.join(["wikitool", "merge", *paths])


class _Page:
    """The features of a page that are compared."""

    def __init__(self, page_cache: PageCache, excerpt: PageExcerpt) -> None:
        self._page_cache = page_cache
        self.excerpt = excerpt
        self.path = excerpt.path
        self.file_name = _get_file_name(self.path)
        is_flat = _is_flat(self.path, page_cache.workspace.pages_directory)
        self.name = self.file_name if is_flat else excerpt.title
        self.name_terms = _extract_terms(self.file_name) if is_flat else set()
        self.title_terms = _extract_terms(excerpt.title)
        self.name_keys = _build_name_keys(self.name)
        self.title_keys = self.name_keys | _build_name_keys(excerpt.title)
        short_names = {_PARENTHESES.sub("", name) for name in (self.name, excerpt.title)}
        self.alias_keys = self.title_keys | _build_name_keys(*short_names, *excerpt.aliases)
        self.digits = re.sub(r"\D", "", self.file_name)
        self.is_summary = bool(_SUMMARY_PATTERN.search(f"/{self.path}{excerpt.facets}"))
        self.is_excluded = bool(_EXCLUDED_PATTERN.search(f"/{self.path}{excerpt.facets}"))

    @cached_property
    def lead_terms(self) -> set[str]:
        """The terms of the page's names and first words, which state its subject."""
        words = self.excerpt.text.split(maxsplit=_LEAD_TERM_COUNT)[:_LEAD_TERM_COUNT]
        return _extract_terms(self.name, self.excerpt.title, *self.excerpt.aliases, *words)

    @cached_property
    def link_names(self) -> set[str]:
        """The case-folded file names that the page's links target."""
        page_cache = self._page_cache
        links = Document(read_indexed_file(page_cache, self.path), page_cache.dialect).links
        return {_get_file_name(link.target).casefold() for link in links}

    @cached_property
    def language(self) -> str:
        return detect_text_language(" ".join(self.excerpt.text.split()).encode())

    @cached_property
    def non_ascii_ratio(self) -> float:
        letters = "".join(self.excerpt.text.split())
        return 1 - len(letters.encode("ascii", "ignore")) / max(len(letters), 1)

    def links_to(self, other: _Page) -> bool:
        return other.file_name.casefold() in self.link_names

    def mentions_terms(self, terms: set[str]) -> bool:
        return bool(terms) and terms <= self.lead_terms


def find_duplicate_pages(page_cache: PageCache) -> list[DuplicatePair]:
    """Return the probable duplicates in the wiki, best first. The smaller page is the source."""
    pages = [_Page(page_cache, excerpt) for excerpt in load_page_excerpts(page_cache)]
    sample = _sample_evenly(pages, _LINT_SAMPLE_SIZE)
    pages_by_key = defaultdict(list)
    for page in sorted(pages, key=lambda page: page_cache.get_size(page.path)):
        for key in page.alias_keys | {f"word:{term}" for term in page.name_terms}:
            pages_by_key[key].append(page)
    # Skipping the common keys keeps the number of candidates linear.
    groups = (group for group in pages_by_key.values() if len(group) <= _MAX_PAGES_PER_KEY)
    return _select_duplicates({pair for group in groups for pair in combinations(group, 2)}, sample)


def find_duplicates_of_page(page_cache: PageCache, path: str) -> list[DuplicatePair]:
    """Return the pages with a name like that of `path` that it probably duplicates, best first.

    This neither builds nor updates the index. Without one, only file names select candidates.
    """

    def read_pages(paths: Iterable[str]) -> list[_Page]:
        workspace = page_cache.workspace
        return [
            _Page(page_cache, read_page_excerpt(page_cache, path))
            for path in paths
            if path in page_cache.signatures
            and workspace.is_page(path)
            and workspace.get_role(path) is PathRole.PAGE
        ]

    if not (pages := read_pages([path])):
        return []
    page, pages_directory = pages[0], page_cache.workspace.pages_directory
    names = [page.file_name, page.excerpt.title, *page.excerpt.aliases][:_MAX_WRITE_CANDIDATES]
    paths = [
        other
        for other in page_cache.signatures
        if other.endswith(".md") and other.startswith(pages_directory) and other != path
    ]
    flat_paths = [other for other in paths if _is_flat(other, pages_directory)]
    similar_paths = {
        *_find_similar_file_names(names, flat_paths),
        *find_indexed_names(page_cache, names, _MAX_WRITE_CANDIDATES),
    }
    if not (candidates := read_pages(similar_paths - {path})):
        return []
    sample = read_pages(_sample_evenly(sorted(paths), _WRITE_SAMPLE_SIZE))
    return _select_duplicates([(page, candidate) for candidate in candidates], sample)


def _find_similar_file_names(names: list[str], paths: list[str]) -> list[str]:
    """Return the `paths` whose file names consist mostly of words of `names`, best first."""
    words = _SEPARATORS.split(" ".join(names).casefold())[:_MAX_WRITE_NAME_WORDS]
    words += [stem_terms(word) for word in words if word.isascii()]
    pattern = re.compile("|".join(sorted(words, key=len, reverse=True)))
    matches = []
    for path in paths:
        name = _SEPARATORS.sub("", _get_file_name(path).casefold())
        unmatched_length = len(pattern.sub("", name))
        if unmatched_length < _MAX_UNMATCHED_NAME_RATIO * len(name):
            matches.append((unmatched_length, -len(name), path))
    return [path for _, _, path in sorted(matches)[:_MAX_WRITE_CANDIDATES]]


def _select_duplicates(
    candidates: Iterable[tuple[_Page, _Page]], sample: list[_Page]
) -> list[DuplicatePair]:
    relations = {pair: relation for pair in candidates if (relation := _compare_names(*pair))}
    match_counts = Counter((page, relations[pair]) for pair in relations for page in pair)
    vectorize = cache(partial(_vectorize, _estimate_idf(sample)))
    duplicates = []
    for (source, target), relation in relations.items():
        if any(match_counts[page, relation] >= _MAX_PAGES_PER_SUBJECT for page in (source, target)):
            continue
        score = _compute_similarity(vectorize(source), vectorize(target)) - relation
        if score > 0 and not _are_distinct(source, target, relation):
            duplicates.append(DuplicatePair(source.path, target.path, score))
    return sorted(duplicates, key=lambda pair: (-pair.score, pair))


def _compare_names(first: _Page, second: _Page) -> _NameRelation | None:
    """Return None unless each page has a name that also describes the other page.

    The lead of a topic lacks a word of its subtopic's name, as a variant lacks its sibling's.
    """
    if first.digits and second.digits and first.digits != second.digits:
        return None
    if first.is_excluded or second.is_excluded or first.is_summary != second.is_summary:
        return None
    orders = [(first, second), (second, first)]
    if any(page.name_keys & other.title_keys for page, other in orders):
        return _NameRelation.SAME
    for page, other in orders:
        if page.name_keys & other.alias_keys or (
            other.mentions_terms(page.name_terms)
            and any(map(page.mentions_terms, (other.name_terms, other.title_terms)))
        ):
            return _NameRelation.SYNONYM
    return None


def _compute_similarity(first: dict[str, float], second: dict[str, float]) -> float:
    product = math.fsum(first[term] * second[term] for term in first.keys() & second.keys())
    return product and product / math.hypot(*first.values()) / math.hypot(*second.values())


def _are_distinct(first: _Page, second: _Page, relation: _NameRelation) -> bool:
    """A link between two names shows that the author knew both pages, and kept them apart."""
    if _is_translation(first, second):
        return True
    return relation is not _NameRelation.SAME and (first.links_to(second) or second.links_to(first))


def _is_translation(first: _Page, second: _Page) -> bool:
    """`language` is English for any language without a stemmer, so also compare the scripts."""
    ratio_difference = abs(first.non_ascii_ratio - second.non_ascii_ratio)
    return ratio_difference > _MAX_NON_ASCII_RATIO_DIFFERENCE or first.language != second.language


def _estimate_idf(sample: list[_Page]) -> dict[str, float]:
    """Return the inverse document frequency of each term in `sample`."""
    frequencies = Counter(chain.from_iterable(_count_terms(page.excerpt.text) for page in sample))
    sample_size = max(len(sample), _WRITE_SAMPLE_SIZE)  # or a tiny wiki has only common terms
    return {
        term: min(math.log(sample_size / count), _MAX_IDF) for term, count in frequencies.items()
    }


def _vectorize(idf: dict[str, float], page: _Page) -> dict[str, float]:
    term_counts = _count_terms(page.excerpt.text).items()
    return {term: math.sqrt(count) * idf.get(term, _MAX_IDF) for term, count in term_counts}


def _count_terms(text: str) -> Counter[str]:
    """Count words, and unspaced scripts by bigram."""
    terms = text.lower().split()
    if not (unspaced := set(filter(is_unspaced_word, set(filterfalse(str.isascii, terms))))):
        return Counter(terms)
    bigrams = ["".join(pair) for pair in pairwise(terms) if unspaced.issuperset(pair)]
    return Counter([term for term in terms if term not in unspaced] + bigrams)


def _extract_terms(*names: str) -> set[str]:
    return set(_count_terms(stem_terms(_tokenize_name(" ".join(names)))))


def _build_name_keys(*names: str) -> set[str]:
    """Return keys that ignore letter case, punctuation, spacing and a plural `s`."""
    word_lists = (_tokenize_name(name).lower().split() for name in names)
    return {"".join(word.removesuffix("s") for word in words) for words in word_lists} - {""}


def _tokenize_name(name: str) -> str:
    return tokenize_text(name.encode(errors="replace"))


def _is_flat(path: str, pages_directory: str) -> bool:
    return path.removeprefix(pages_directory).count("/") <= _MAX_FLAT_DEPTH


def _get_file_name(path: str) -> str:
    return path.rpartition("/")[2].removesuffix(".md")


def _sample_evenly[T](items: list[T], count: int) -> list[T]:
    return items[:: len(items) // count + 1]
