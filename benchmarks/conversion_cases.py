"""Small synthetic files, each with one fact that converters tend to lose, in any notation."""

import re
import sys
from pathlib import Path

sys.path.append(str(Path(__file__).parents[1] / "tests"))
from documents import (
    build_docx,
    build_epub,
    build_pdf,
    build_pptx,
    build_text_run,
    build_xlsx,
    draw_table,
    draw_text,
)

RAISED = '<w:vertAlign w:val="superscript"/>'
HALF = "<m:f><m:num><m:r><m:t>3</m:t></m:r></m:num><m:den><m:r><m:t>4</m:t></m:r></m:den></m:f>"
STOCK = [("Item", "In", "Out"), ("Nail", "41", ""), ("Bolt", "", "41"), ("Pin", "12", "7")]
COMMENT = (
    '<w:commentRangeStart w:id="1"/>{}<w:commentRangeEnd w:id="1"/>'
    '<w:r><w:commentReference w:id="1"/></w:r>'
)


def build_matcher(pattern):
    return lambda text: re.search(pattern, text, re.S)


def has_distinct_columns(text):
    matches = [re.search(f"{item}(.*)", text) for item in ("Nail", "Bolt")]
    if not all(match and "41" in match[1] for match in matches):
        return False
    return matches[0][1].index("41") != matches[1][1].index("41")


POWER = build_matcher(r"10(⁶|\^\W?6|<sup>6)")
FRACTION = build_matcher(r"Take.*(frac\{3\}\{4\}|3\)?/\(?4).*mg")
CONVERSION_CASES = {
    "power.pdf": (
        build_pdf(
            draw_text(60, 700, "About 10") + draw_text(104, 704, "6", 7) + draw_text(111, 700, "g")
        ),
        POWER,
    ),
    "cells.pdf": (build_pdf(draw_table(*STOCK)), build_matcher(r"12[ |]+7")),
    "gaps.pdf": (build_pdf(draw_table(*STOCK)), has_distinct_columns),
    "hyphen.pdf": (
        build_pdf(draw_table(["It carries COVID-"], ["19 as well."])),
        build_matcher(r"COVID-\s*19"),
    ),
    "columns.pdf": (
        build_pdf(
            draw_table(["Otters hunt by", "Herons wait in"], ["the river.", "the reeds."], step=270)
        ),
        build_matcher(r"by(\s+the river|( {3,}|\s*\|\s*)Herons)"),
    ),
    "comment.pdf": (
        build_pdf(
            draw_text(60, 700, "Ten"), page_entries="/Annots[<</Subtype/Text/Contents(Only nine)>>]"
        ),
        build_matcher("Only nine"),
    ),
    "power.docx": (build_docx(build_text_run("About 10") + build_text_run("6", RAISED)), POWER),
    "equation.docx": (
        build_docx(build_text_run("Take ") + f"<m:oMath>{HALF}</m:oMath>" + build_text_run(" mg.")),
        FRACTION,
    ),
    "comment.docx": (
        build_docx(
            COMMENT.format(build_text_run("Ten")),
            comments=f'<w:comment w:id="1" w:author="A">'
            f"<w:p>{build_text_run('Only nine')}</w:p></w:comment>",
        ),
        build_matcher("Only nine"),
    ),
    "footnote.docx": (
        build_docx(
            build_text_run("Ten") + '<w:r><w:footnoteReference w:id="2"/></w:r>',
            footnotes=f'<w:footnote w:id="2"><w:p>{build_text_run("In May")}</w:p></w:footnote>',
        ),
        build_matcher(r"Ten\W*\d.*In May"),
    ),
    "power.pptx": (
        build_pptx('<a:r><a:t>10</a:t></a:r><a:r><a:rPr baseline="30000"/><a:t>6</a:t></a:r>'),
        POWER,
    ),
    "gaps.xlsx": (build_xlsx(*STOCK), has_distinct_columns),
    "comment.xlsx": (build_xlsx(*STOCK, comment="Only nine"), build_matcher("Only nine")),
    "power.epub": (build_epub("<p>About 10<sup>6</sup></p>"), POWER),
    "power.html": (b"<p>About 10<sup>6</sup></p>", POWER),
    "form.html": (b"<form><p>The roof is blue.</p></form>", build_matcher("roof is blue")),
    "formula.html": (b"<p>Take <math><mfrac><mn>3</mn><mn>4</mn></mfrac></math> mg", FRACTION),
    "encoding.html": (
        '<meta charset="koi8-r"><p>выдра плывёт'.encode("koi8-r"),
        build_matcher("выдра"),
    ),
}
