"""The full-text index: its tables in the page cache, their incremental update, and lookups.

A document is indexed by its own terms and by the labels of the links that point to it.
"""

import json
import posixpath
import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from functools import partial
from itertools import chain
from typing import NamedTuple

from wikitool.core.errors import CommandError
from wikitool.core.paths import PathRole, is_markdown
from wikitool.core.terminal import track_progress
from wikitool.core.text import fold_case, normalize_carriage_returns, replace_surrogates
from wikitool.markdown.frontmatter import FrontMatter, get_page_title, parse_front_matter
from wikitool.markdown.links import LinkSyntax, split_destination
from wikitool.markdown.patterns import (
    HEADING_TEXT,
    LOCAL_INLINE_DESTINATION,
    NON_PROSE,
    PAGE_LINK_LABEL_AND_TARGET,
    WIKILINK_TARGET_AND_LABEL,
)
from wikitool.markdown.tags import TAG_KEYS, iter_inline_tags
from wikitool.search.tokenizer import (
    ENGLISH,
    detect_text_language,
    extract_extra_terms,
    tokenize_text,
)
from wikitool.storage.page_cache import IN_JSON_LIST, CacheSection, PageCache, query_column

TAG_FACET = "tag"
TYPE_FACET = "type"

_INDEX_VERSION = 9  # increment when the schema or the terms of any file change
_TABLES = ("indexed", "documents", "texts", "labels")
_SCHEMA = """
CREATE TABLE indexed (path TEXT PRIMARY KEY, stamp INTEGER) WITHOUT ROWID;
CREATE TABLE documents (id INTEGER PRIMARY KEY, path TEXT UNIQUE, name TEXT, role TEXT,
    language TEXT, title TEXT, body_line INTEGER, facets TEXT);
CREATE INDEX documents_by_role ON documents (role, language);
CREATE INDEX documents_by_name ON documents (name);
CREATE VIRTUAL TABLE texts
    USING fts5 (names, lead, headings, body, extra_terms, labels, tokenize = 'porter ascii');
INSERT INTO texts (texts, rank) VALUES ('automerge', 0);
CREATE TABLE labels (page TEXT, target TEXT, text BLOB);
CREATE INDEX labels_by_page ON labels (page);
CREATE INDEX labels_by_target ON labels (target)
"""
_INSERT_DOCUMENT = "INSERT INTO documents VALUES (NULL, ?, ?, ?, ?, ?, ?, ?)"
_INSERT_TERMS = """INSERT INTO texts (rowid, names, lead, headings, body, extra_terms, labels)
    VALUES (?, ?, ?, ?, ?, ?, ?)"""

_MAX_BATCH_BYTES = 32 << 20
_MAX_EXCERPT_LENGTH = 2500
_MAX_EXCERPT_INPUT_LENGTH = 8000  # includes front matter and markup
_MAX_LABELS_PER_DOCUMENT = 200
_MAX_LEAD_BYTES = 1500
_MAX_LEAD_WORDS = 50
_MAX_LEAD_TERMS = 100
_MAX_TAG_LENGTH = 200
_MIN_LANGUAGE_RATIO = 0.02  # of all documents; a rarer language is probably a misdetection

# The text after a link and a dash or colon, as in an index entry.
_LINK_DESCRIPTION = rb"(?:\** *(?:\xe2\x80[\x93\x94]|[:-]) ([^\n\[]{1,200}))?"
_WIKILINK = re.compile(WIKILINK_TARGET_AND_LABEL + _LINK_DESCRIPTION)
_MARKDOWN_LINK = re.compile(PAGE_LINK_LABEL_AND_TARGET + _LINK_DESCRIPTION)
_NON_PROSE = re.compile(rb"\n> Note on this text.*|" + NON_PROSE)


class PageExcerpt(NamedTuple):
    """The names of a page, and the terms at the start of its body."""

    path: str
    title: str
    aliases: list[str]
    facets: str
    text: str


class _InputFile(NamedTuple):
    path: str
    role: PathRole
    data: bytes


class _LinkLabel(NamedTuple):
    page: str  # the page that contains the link
    target: str  # one of `_list_path_suffixes` of the linked page
    text: bytes


class _DocumentTerms(NamedTuple):
    """The columns of `texts`, in order, that depend only on the file."""

    names: str  # lines: the title, the file name, each alias, and their extra terms
    lead: str
    headings: str
    body: str  # has the same line numbers as the file
    extra_terms: str


def refresh_search_index(page_cache: PageCache) -> None:
    """Create the index if necessary, and update it for each changed or removed file."""
    _prepare_tables(page_cache)
    changed, removed = page_cache.refresh_signatures("indexed", partial(_is_indexed, page_cache))
    if not (changed or removed):
        return
    _replace_documents(page_cache, removed, [])
    for files in _read_batches(page_cache, changed):
        _replace_documents(page_cache, [file.path for file in files], files)
    _update_languages(page_cache)


def find_matching_documents(
    page_cache: PageCache, expression: str, candidate_ids: list[int] | None = None
) -> set[int]:
    """Return the ids of the documents, optionally of `candidate_ids`, that match `expression`."""
    if not expression:
        return set()
    sql, parameters = "SELECT rowid FROM texts(?)", [expression]
    if candidate_ids is not None:
        sql += f" WHERE +rowid {IN_JSON_LIST}"
        parameters.append(json.dumps(candidate_ids))
    return {document_id for (document_id,) in page_cache.db.execute(sql, parameters)}


def find_indexed_names(page_cache: PageCache, names: list[str], limit: int) -> list[str]:
    """Return the pages with one of `names` in their own, from the index as last refreshed."""
    _prepare_tables(page_cache)
    phrases = (tokenize_text(name.encode(errors="replace")) for name in names)
    expression = " OR ".join(f'names : "{phrase}"' for phrase in phrases)
    sql = """SELECT path FROM texts(?) CROSS JOIN documents ON id = texts.rowid
        WHERE role = ? ORDER BY length(names), path LIMIT ?"""
    return query_column(page_cache, sql, expression, PathRole.PAGE, limit)


def load_page_excerpts(page_cache: PageCache) -> Iterator[PageExcerpt]:
    """Refresh the index, and yield the excerpt of each page in path order."""
    refresh_search_index(page_cache)
    sql = """SELECT path, title, names, facets, substr(body, 1, ?), body_line
        FROM documents CROSS JOIN texts ON id = texts.rowid WHERE +role = ? ORDER BY path"""
    rows = page_cache.db.execute(sql, (_MAX_EXCERPT_INPUT_LENGTH, PathRole.PAGE))
    for path, title, names, facets, terms, body_line_index in rows:
        text = terms.split("\n", body_line_index)[-1][:_MAX_EXCERPT_LENGTH]
        yield PageExcerpt(path, title, names.split("\n")[2:-1], facets, text)


def read_page_excerpt(page_cache: PageCache, path: str) -> PageExcerpt:
    """Compute the excerpt of `path` from the file, without the index."""
    data = read_indexed_file(page_cache, path)
    front_matter = parse_front_matter(data)
    body = data[front_matter.end : front_matter.end + _MAX_EXCERPT_INPUT_LENGTH]
    return PageExcerpt(
        path=path,
        title=get_page_title(front_matter, data, path),
        aliases=front_matter.get_list("aliases", "alias"),
        facets=format_facets(front_matter, []),
        text=tokenize_text(re.sub(LOCAL_INLINE_DESTINATION, b" ", body))[:_MAX_EXCERPT_LENGTH],
    )


def get_languages(page_cache: PageCache) -> list[str]:
    """Return the languages of the wiki other than English."""
    return list(page_cache.get_value("languages") or [])


def get_indexed_title(page_cache: PageCache, path: str) -> str:
    row = page_cache.db.execute("SELECT title FROM documents WHERE path = ?", (path,)).fetchone()
    return str(row[0])


def read_indexed_file(page_cache: PageCache, path: str) -> bytes:
    """Read `path` as it is indexed. An unreadable file is empty; `lint` reports it."""
    try:
        return normalize_carriage_returns(page_cache.workspace.read_page(path))
    except CommandError, OSError:
        return b""


def format_facet(kind: str, value: str) -> str:
    """Return the substring of the `facets` column that represents `value`."""
    return replace_surrogates(f"\n{kind}={normalize_facet_value(value)}\n")


def normalize_facet_value(value: str) -> str:
    """Fold case and white space, and strip quotes, link brackets and a tag's `#`."""
    return fold_case(" ".join(value.split()).strip("[]\"'").removeprefix("#"))


def _prepare_tables(page_cache: PageCache) -> None:
    workspace = page_cache.workspace
    version = (_INDEX_VERSION, workspace.pages_directory, workspace.sources_directory)
    page_cache.prepare_section(CacheSection("search", version, _TABLES, _SCHEMA))


def _is_indexed(page_cache: PageCache, path: str) -> bool:
    if path.startswith(page_cache.workspace.sources_directory):
        return is_markdown(path) and f"{path}.md" not in page_cache.signatures
    return page_cache.workspace.is_page(path)


def _read_batches(page_cache: PageCache, paths: list[str]) -> Iterator[list[_InputFile]]:
    batch, byte_count = [], 0
    for path in track_progress(paths, "Indexing pages"):
        data = read_indexed_file(page_cache, path)
        batch.append(_InputFile(path, page_cache.workspace.get_role(path), data))
        byte_count += len(data)
        if byte_count > _MAX_BATCH_BYTES:
            yield batch
            batch, byte_count = [], 0
    if batch:
        yield batch


def _replace_documents(page_cache: PageCache, paths: list[str], files: list[_InputFile]) -> None:
    """Delete `paths` and insert `files`, after updating the labels that the insert reads."""
    _delete_documents(page_cache, paths)
    _update_label_terms(page_cache, _replace_labels(page_cache, paths, files))
    _insert_documents(page_cache, files)


def _delete_documents(page_cache: PageCache, paths: list[str]) -> None:
    db, parameters = page_cache.db, (json.dumps(paths),)
    db.execute(f"DELETE FROM indexed WHERE path {IN_JSON_LIST}", parameters)
    rows = db.execute(f"DELETE FROM documents WHERE path {IN_JSON_LIST} RETURNING id", parameters)
    db.executemany("DELETE FROM texts WHERE rowid = ?", rows.fetchall())


def _insert_documents(page_cache: PageCache, files: list[_InputFile]) -> None:
    db = page_cache.db
    label_terms = _load_label_terms(page_cache, [file.path for file in files])
    term_rows = []
    for file in files:
        document_row, terms = _analyze_document(file)
        document_id = db.execute(_INSERT_DOCUMENT, document_row).lastrowid
        term_rows.append((document_id, *terms, label_terms[file.path]))
    db.executemany(_INSERT_TERMS, term_rows)
    signatures = [(file.path, page_cache.signatures[file.path]) for file in files]
    db.executemany("INSERT INTO indexed VALUES (?, ?)", signatures)


def _update_languages(page_cache: PageCache) -> None:
    # Grouping in the order of `documents_by_role` avoids a sort.
    rows = page_cache.db.execute(
        "SELECT language, count(*) FROM documents WHERE role IN (?, ?) GROUP BY role, language",
        (PathRole.PAGE, PathRole.SOURCE),
    )
    counts: Counter[str] = Counter()
    for language, count in rows:
        counts[language] += count
    min_count = _MIN_LANGUAGE_RATIO * counts.total()
    del counts[ENGLISH]
    page_cache.put_value("languages", sorted(name for name in counts if counts[name] >= min_count))


def _analyze_document(file: _InputFile) -> tuple[tuple[str | int, ...], _DocumentTerms]:
    """Return the parameters of `_INSERT_DOCUMENT` for `file`, and its terms."""
    path, role, data = file
    front_matter = parse_front_matter(data)
    body_offset = front_matter.end
    title = get_page_title(front_matter, data, path)
    aliases = front_matter.get_list("aliases", "alias")
    names = "\n".join([title, path.rpartition("/")[2][:-3], *aliases]).encode(errors="replace")
    description = front_matter.get_text("description", "summary").encode(errors="replace")
    prose = _NON_PROSE.sub(b" ", b"\n" + data[body_offset : body_offset + _MAX_LEAD_BYTES])
    language = detect_text_language(prose)
    body = re.sub(LOCAL_INLINE_DESTINATION, b" ", data[body_offset:])
    extra_terms = extract_extra_terms(description + b" " + body, language)
    tags = front_matter.get_list(*TAG_KEYS)
    if role is PathRole.SOURCE:
        extra_terms += _tokenize_hyphenated_words(data)
    else:
        tags = [*tags, *(name for _, name in iter_inline_tags(data, body_offset))]
    terms = _DocumentTerms(
        names=f"{tokenize_text(names)}\n{extract_extra_terms(names, language)}",
        lead=_tokenize_lead(description, prose),
        headings=tokenize_text(b"\n".join(re.findall(HEADING_TEXT, data))),
        body=tokenize_text(data[:body_offset] + body),
        extra_terms=extra_terms,
    )
    body_line_index = data.count(b"\n", 0, body_offset)
    facets = format_facets(front_matter, tags)
    return (path, _get_name_key(path), role, language, title, body_line_index, facets), terms


def _tokenize_lead(description: bytes, prose: bytes) -> str:
    """The description and the first sentences state the subject of a page."""
    words = [*description.split(), *prose.split(maxsplit=_MAX_LEAD_WORDS)][:_MAX_LEAD_WORDS]
    return " ".join(tokenize_text(b" ".join(words)).split()[:_MAX_LEAD_TERMS])


def _tokenize_hyphenated_words(data: bytes) -> str:
    """Converted PDF text keeps an ambiguous line-end hyphen, so also index the joined word."""
    if b"-\n" not in data:
        return ""
    word_parts = re.findall(rb"(?<![^\s(])([^\s(-]+)-\n(\S+)", data)
    return " " + tokenize_text(b" ".join(map(b"".join, word_parts)))


def format_facets(front_matter: FrontMatter, tags: list[str]) -> str:
    """The tag `a/b` also counts as the tag `a`."""
    facets = {format_facet(TYPE_FACET, front_matter.get_text("type", "category"))}
    for tag in tags:
        parts = tag[:_MAX_TAG_LENGTH].split("/")
        prefixes = ("/".join(parts[:end]) for end in range(1, len(parts) + 1))
        facets.update(format_facet(TAG_FACET, prefix) for prefix in prefixes)
    return "".join(facets)


def _replace_labels(page_cache: PageCache, paths: list[str], files: list[_InputFile]) -> set[str]:
    """Replace the link labels of `paths` with those in `files`. Return the affected targets."""
    db = page_cache.db
    sql = f"SELECT rowid, * FROM labels WHERE page {IN_JSON_LIST}"
    row_ids = {_LinkLabel(*row): row_id for row_id, *row in db.execute(sql, (json.dumps(paths),))}
    new_labels = set()
    for file in files:
        if file.role in (PathRole.PAGE, PathRole.INDEX):
            new_labels |= _extract_link_labels(file.path, file.data)
    removed_ids = [(row_ids[label],) for label in row_ids.keys() - new_labels]
    db.executemany("DELETE FROM labels WHERE rowid = ?", removed_ids)
    db.executemany("INSERT INTO labels VALUES (?, ?, ?)", new_labels.difference(row_ids))
    return {label.target for label in row_ids.keys() ^ new_labels}


def _update_label_terms(page_cache: PageCache, targets: set[str]) -> None:
    """Recompute the `labels` column of each document that one of `targets` refers to."""
    db, names = page_cache.db, json.dumps(list(map(_get_name_key, targets)))
    rows = db.execute(f"SELECT path, id FROM documents WHERE name {IN_JSON_LIST}", (names,))
    ids = {path: row_id for path, row_id in rows if targets.intersection(_list_path_suffixes(path))}
    label_terms = _load_label_terms(page_cache, list(ids))
    updates = [(terms, ids[path]) for path, terms in label_terms.items()]
    db.executemany("UPDATE texts SET labels = ? WHERE rowid = ?", updates)


def _load_label_terms(page_cache: PageCache, paths: list[str]) -> dict[str, str]:
    """Map each path to the terms in the labels of the links to it from other pages."""
    suffixes = {path: _list_path_suffixes(path) for path in paths}
    targets = json.dumps([*chain.from_iterable(suffixes.values())])
    rows = page_cache.db.execute(f"SELECT * FROM labels WHERE target {IN_JSON_LIST}", (targets,))
    labels_by_target = defaultdict(list)
    for label in map(_LinkLabel._make, rows):
        labels_by_target[label.target].append(label)
    terms = {}
    for path in paths:
        labels = sorted(label for key in suffixes[path] for label in labels_by_target.get(key, ()))
        texts = [label.text for label in labels if label.page != path]
        terms[path] = tokenize_text(b"\n".join(texts[:_MAX_LABELS_PER_DOCUMENT]))
    return terms


def _extract_link_labels(path: str, data: bytes) -> set[_LinkLabel]:
    labels = set()
    directory = posixpath.dirname(path)
    for label, destination, description in set(_MARKDOWN_LINK.findall(data)):
        target, _ = split_destination(LinkSyntax.INLINE, destination.decode(errors="replace"))
        target = posixpath.normpath(posixpath.join("/", directory, target))
        labels.add(_LinkLabel(path, _normalize_target(target), b"%b %b" % (label, description)))
    for destination, label, description in set(_WIKILINK.findall(data)):
        if label or description:
            target, _ = split_destination(LinkSyntax.WIKILINK, destination.decode(errors="replace"))
            labels.add(_LinkLabel(path, _normalize_target(target), b"%b %b" % (label, description)))
    return labels


def _list_path_suffixes(path: str) -> list[str]:
    """Return the link targets that can refer to `path`: `/a/b`, `a/b` and `b` for `a/b.md`."""
    parts = _normalize_target(f"/{path}").split("/")
    return ["/".join(parts[start:]) for start in range(len(parts))]


def _get_name_key(path: str) -> str:
    return _normalize_target(path).rpartition("/")[2]


def _normalize_target(target: str) -> str:
    return fold_case(target).removesuffix(".md")
