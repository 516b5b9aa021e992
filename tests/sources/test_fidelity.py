"""The fidelity check names the words and numbers in which a conversion and its original differ."""

import random

import anydoc
import pytest

from documents import (
    build_docx,
    build_epub,
    build_number_sheet,
    build_pdf,
    build_pptx,
    build_text_run,
    build_xlsx,
    draw_text,
)
from wikitool.sources import pdf
from wikitool.sources.convert import convert_to_markdown
from wikitool.sources.fidelity import OriginalText, list_fidelity_warnings

MISSING = "The original has, but this text lacks: {}."
ADDED = "This text has, but the original lacks: {}."
OFFICE_FILES = {
    ".docx": build_docx(build_text_run("Rope and Anchor 340")),
    ".pptx": build_pptx("<a:r><a:t>Rope and Anchor 340</a:t></a:r>"),
    ".xlsx": build_xlsx(["Rope and Anchor 340"]),
    ".epub": build_epub("<p>Rope and Anchor 340</p>"),
}


@pytest.mark.parametrize("suffix", OFFICE_FILES)
def test_text_that_the_office_converter_drops_is_named(suffix, monkeypatch):
    monkeypatch.setattr(anydoc, "to_markdown_bytes", lambda *_: "Rope and")
    converted = convert_to_markdown(suffix, OFFICE_FILES[suffix])
    assert converted.warnings == [MISSING.format("340, Anchor")]


def test_text_that_the_pdf_converter_drops_is_named(monkeypatch):
    monkeypatch.setattr(pdf, "_render_glyphs", lambda _: "Rope and")
    converted = convert_to_markdown(".pdf", build_pdf(draw_text(60, 700, "Rope and Anchor 340")))
    assert converted.warnings == [MISSING.format("340, Anchor")]


def test_numbers_that_html_markup_joins_are_named():
    converted = convert_to_markdown(".html", b"<pre><span class=n>2</span>10 * width</pre>")
    assert converted.warnings == [MISSING.format("2, 10"), ADDED.format("210")]


def test_cell_that_loses_its_sign_is_named():
    converted = convert_to_markdown(".xlsx", build_number_sheet(-12.5, "0.0;0.0&quot; CR&quot;"))
    assert converted.warnings == [MISSING.format("-12.5")]


@pytest.mark.parametrize(
    ("original", "markdown"),
    [
        ("Unbroken 1,200", "Un**broken** 1,**200**"),
        ("re\ufffeturn ﬁne", "## Page 3\n\nreturn fine"),
        ("10 6 otters", "7. 10⁶ [otters](https://example.org/12)[^1]"),
        ("水獭游泳", "水獭**游泳**"),
    ],
)
def test_markup_is_no_difference(original, markdown):
    assert list_fidelity_warnings(OriginalText(original), markdown) == []


@pytest.mark.parametrize("seed", range(5))
def test_changed_number_is_named_on_both_sides(seed):
    *unchanged, old, new = map(str, random.Random(seed).sample(range(1000), 50))
    original = OriginalText(" ".join([*unchanged, old]))
    warnings = list_fidelity_warnings(original, " ".join([*unchanged, new]))
    assert warnings == [MISSING.format(old), ADDED.format(new)]


def test_long_list_of_differences_is_truncated():
    original = OriginalText(" ".join(map(str, range(100))))
    assert list_fidelity_warnings(original, "") == [
        MISSING.format("0, 1, 2, 3, 4, 5, 6, 7, and more")
    ]
