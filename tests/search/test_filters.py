"""`SearchFilters.matches_page`, which selects the pages of `edit --tag` and `edit --where`."""

import pytest

from wikitool.search.query import SearchFilters


@pytest.mark.parametrize(
    "page",
    [
        '---\ntags: ["\\x73trasse"]\n---\n',
        "---\ntags: [Straße]\n---\n",
        "# Title\n\nSee #STRASSE/north.\n",
    ],
)
def test_tag_matches_in_another_spelling(page):
    assert SearchFilters(tags=["strasse"]).matches_page(page.encode())


@pytest.mark.parametrize("value", ["'It''s done'", "It's\n  done", '"It\'s d\\u006fne"'])
def test_field_value_matches_in_any_yaml_style(value):
    page = f"---\nstatus: {value}\n---\n".encode()
    assert SearchFilters(where=["status=it's done"]).matches_page(page)
    assert not SearchFilters(where=["status=done"]).matches_page(page)
