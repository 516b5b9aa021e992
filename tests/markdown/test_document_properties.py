"""Properties of the Markdown parser on generated input."""

from collections import Counter

from hypothesis import strategies as st

from fuzzing import build_text_strategy, check_property
from wikitool.markdown.chunks import find_changed_sections
from wikitool.markdown.document import Document, escape_markdown

MARKDOWN_TEXT = build_text_strategy(
    *'[]()<>|#!`$\\\n\r" :*&',
    *("[[", "]]", "](", "a.md", "%%", "---\n", "k: ", "- ", "## ", "```\n"),
    *("<a href='", "'>", "[r]: "),
)


def test_any_page_parses_with_link_spans_in_bounds(long):
    def assert_spans_in_bounds(parts):
        text, trailing_bytes = parts
        document = Document(text.encode() + trailing_bytes)
        document.get_anchors()
        document.front_matter.get_list("k")
        for link in document.links:
            start, end = document.get_target_span(link) or (link.start, link.end)
            assert link.start <= start <= end <= link.end <= len(document.data)

    check_property(assert_spans_in_bounds, st.tuples(MARKDOWN_TEXT, st.binary(max_size=2)), long)


def test_chunk_without_a_heading_marker_has_no_heading(long):
    def assert_same_headings(text):
        [chunk] = Document(text.encode()).chunks
        assert chunk.headings == chunk.parsed.headings

    parts = ("a", "#", "=", "-", "\n", "\r\n", " ", "\t", "\f", "> ", "- ", "!!! note\n    ")
    check_property(assert_same_headings, build_text_strategy(*parts), long)


def test_changed_sections_have_all_changes_of_links(long):
    def count_destinations(links):
        return Counter(link.destination for link in links)

    def assert_links_outside_are_equal(parts):
        prefix, old_text, new_text, suffix = parts
        texts = [f"# T\n{prefix}{text}{suffix}".encode() for text in (old_text, new_text)]
        pages = [Document(text).data for text in texts]  # with normalized line endings
        if sections := find_changed_sections(*pages, body_start=0):
            old_rest, new_rest = (count_destinations(Document(page).links) for page in pages)
            old_rest.subtract(count_destinations(sections[0].parsed.links))
            new_rest.subtract(count_destinations(sections[1].parsed.links))
            assert old_rest == new_rest

    text = build_text_strategy(
        *("\n\n# H\n", "\n", "[[a]]", "[b](b.md)", "\n```\n", "`", "\n<!--", "-->", "\n- ", "    ")
    )
    check_property(assert_links_outside_are_equal, st.tuples(text, text, text, text), long)


def test_escaped_text_creates_no_link_or_heading(long):
    def assert_text_is_literal(text):
        document = Document(f"## [2027-01-04] {escape_markdown(text)}\n\n[[after]]\n".encode())
        assert [link.destination for link in document.links] == ["after"]
        assert len(document.headings) == 1

    check_property(assert_text_is_literal, MARKDOWN_TEXT, long)
