"""`Document` and its chunks."""

import pytest

from wikitool.markdown.document import Document
from wikitool.markdown.frontmatter import get_page_title, parse_front_matter
from wikitool.markdown.references import find_lost_definitions


def test_clear_cache_frees_the_parse_result():
    [chunk] = Document(b"[[a]]").chunks
    parsed = chunk.parsed
    assert chunk.parsed is parsed
    chunk.clear_cache()
    assert chunk.parsed is not parsed


def test_unclosed_fence_is_found_after_a_closed_one():
    assert Document(b"```\na\n```\n").find_unclosed_fence() is None
    assert Document(b"```\na\n```\n~~~\nb").find_unclosed_fence() == 4


def test_unchanged_definition_is_lost_below_a_new_fence():
    old = Document(b"A claim.[^a]\n\n[^a]: A source.\n")
    new = Document(b"A claim.[^a]\n\n```\n[^a]: A source.\n")
    assert list(find_lost_definitions(old, new)) == [("^a", 1)]


def test_unclosed_fence_is_found_in_chunked_page():
    page = b"".join(b"## Part %d\n\n```\ncode\n```\n\n" % index for index in range(3000))
    assert len(Document(page).chunks) > 1
    assert Document(page).find_unclosed_fence() is None
    assert Document(page + b"~~~\n" + page).find_unclosed_fence() == page.count(b"\n") + 1


@pytest.mark.parametrize(
    ("data", "expected"),
    [
        (b"\n# Hash rate\r\nText.", "Hash rate"),
        (b"---\ntype: a\n---\nHash rate\r\n===\r\nText.", "Hash rate"),
        (b"Hash rate\n= 5\n", "page"),
        (b"# \nText.", "page"),
    ],
)
def test_title_is_a_leading_level_1_heading_in_either_syntax(data, expected):
    assert get_page_title(parse_front_matter(data), data, "a/page.md") == expected
