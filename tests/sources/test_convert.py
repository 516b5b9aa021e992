"""Conversion to Markdown preserves the content of a source, or warns of what it loses."""

import random

import pytest

from documents import (
    build_docx,
    build_epub,
    build_number_sheet,
    build_pdf,
    build_pptx,
    build_text_run,
    build_xlsx,
    build_zip,
    draw_table,
    draw_text,
)
from wikitool.core.errors import CommandError
from wikitool.sources.convert import convert_to_markdown

SUPERSCRIPT = '<w:vertAlign w:val="superscript"/>'
FRACTION = "<m:f><m:num><m:r><m:t>1</m:t></m:r></m:num><m:den><m:r><m:t>2</m:t></m:r></m:den></m:f>"
ROW = f"<w:tr><w:tc><w:p>{build_text_run('12')}</w:p></w:tc></w:tr>"
CLAUSE = '<w:pPr><w:numPr><w:ilvl w:val="0"/><w:numId w:val="1"/></w:numPr></w:pPr>'
CLAUSE_NUMBERING = (
    '<w:abstractNum w:abstractNumId="0"><w:lvl w:ilvl="0"><w:start w:val="21"/>'
    '<w:numFmt w:val="chineseCounting"/><w:lvlText w:val="第%1条"/></w:lvl></w:abstractNum>'
    '<w:num w:numId="1"><w:abstractNumId w:val="0"/></w:num>'
)
STOCK_ROWS = [("Item", "In", "Out"), ("Nail", "41", ""), ("Bolt", "", "41"), ("Pin", "12", "7")]
STOCK_TABLE = "| Nail | 41 |  |\n| Bolt |  | 41 |\n| Pin | 12 | 7 |\n"
PROSE = "Otters hunt along the river at dusk, and rest by day, under roots or in reeds. " * 4
MENU = "".join(f'<li><a href="/{name}">{name}</a>' for name in ("Home", "Shop", "Jobs"))

LOSSLESS_CASES = {
    "power.pdf": (
        build_pdf(
            draw_text(60, 700, "About 10")
            + draw_text(104, 704, "-6", 7)
            + draw_text(114, 700, "grams")
        ),
        "## Page 1\n\nAbout 10⁻⁶ grams\n",
    ),
    "hyphens.pdf": (
        build_pdf(
            draw_table(
                ["A well-known otter, a well-"], ["known ot-"], ["ter, COVID-"], ["19 re-"], ["do"]
            )
        ),
        "A well-known otter, a well-known otter, COVID-19 re-\ndo\n",
    ),
    "columns.pdf": (
        build_pdf(
            draw_text(60, 700, "Otters hunt")
            + draw_text(60, 686, "at dusk.")
            + draw_text(330, 700, "Herons wait")
            + draw_text(330, 686, "at dawn.")
        ),
        "Otters hunt\nat dusk.\nHerons wait\nat dawn.\n",
    ),
    "hash.pdf": (build_pdf(draw_text(60, 700, "# of otters")), "\n\\# of otters\n"),
    "comment.pdf": (
        build_pdf(
            draw_text(60, 700, "Ten"), page_entries="/Annots[<</Subtype/Text/Contents(Only nine)>>]"
        ),
        "Ten\n\n> Comment: Only nine\n",
    ),
    "power.docx": (
        build_docx(
            build_text_run("Nearly 10")
            + build_text_run("-", SUPERSCRIPT)
            + build_text_run("6", SUPERSCRIPT)
        ),
        "Nearly 10⁻⁶\n",
    ),
    "styled.docx": (
        build_docx(
            build_text_run("x") + build_text_run("n", '<w:rStyle w:val="Up"/>'),
            styles=f'<w:style w:styleId="Up"><w:rPr>{SUPERSCRIPT}</w:rPr></w:style>',
        ),
        "x^(n)\n",
    ),
    "signs.docx": (
        build_docx(
            build_text_run("10")
            + "<w:r><w:noBreakHyphen/><w:t>20</w:t>"
            + '<w:sym w:font="Symbol" w:char="F06D"/><w:t>g</w:t></w:r>'
        ),
        "10-20μg\n",
    ),
    "equation.docx": (
        build_docx(
            build_text_run("Take ") + f"<m:oMath>{FRACTION}</m:oMath>" + build_text_run(" mg.")
        ),
        "Take $\\frac{1}{2}$ mg.\n",
    ),
    "comment.docx": (
        build_docx(
            build_text_run("Ten") + '<w:r><w:commentReference w:id="4"/></w:r>',
            comments=f'<w:comment w:id="4" w:author="A">'
            f"<w:p>{build_text_run('1 &lt; 9')}</w:p></w:comment>",
        ),
        "Ten (Comment by A: 1 < 9)\n",
    ),
    "footnote.docx": (
        build_docx(
            build_text_run("Ten") + '<w:r><w:footnoteReference w:id="2"/></w:r>',
            footnotes=f'<w:footnote w:id="2"><w:p>{build_text_run("In May.")}</w:p></w:footnote>',
        ),
        "Ten[^1]\n\n[^1]: In May.\n",
    ),
    "header.docx": (
        build_docx(build_text_run("Ten"), header=f"<w:p>{build_text_run('Draft')}</w:p>"),
        "footers\n\n- Draft\n",
    ),
    "power.pptx": (
        build_pptx('<a:r><a:t>10</a:t></a:r><a:r><a:rPr baseline="30000"/><a:t>6</a:t></a:r>'),
        "10⁶\n",
    ),
    "gaps.xlsx": (build_xlsx(*STOCK_ROWS), STOCK_TABLE),
    "comment.xlsx": (build_xlsx(*STOCK_ROWS, comment="Rusty"), "## Comments\n\n- A1: Rusty\n"),
    "power.epub": (build_epub("<p>10<sup>6</sup>&nbsp;otters</p>"), "10⁶ otters\n"),
    "unnamed": (build_docx(build_text_run("Otters")), "Otters\n"),
    "power.html": (b"<p>10<sup>6</sup> of CO<sub>2</sub>, 2<sup>n</sup>", "10⁶ of CO₂, 2^(n)\n"),
    "styled.html": (
        b"<style>.c1{color:red}.c2{vertical-align:super}</style><p class=c1>10<span class=c2>6"
        b'</span> CO<span style="vertical-align: sub">2</span>',
        "10⁶ CO₂\n",
    ),
    "form.html": (b"<form><h1>Minutes</h1><p>Blue.</form>", "# Minutes\n\nBlue.\n"),
    "formula.html": (b"<math><mfrac><mn>1</mn><mn>2</mn></mfrac></math>", "$(1)/(2)$\n"),
    "spans.html": (
        b'<table class="x"><tr><td colspan=2 style="a:b">1<tr><td>2<td>3</table>',
        '<table><tbody><tr><td colspan="2">1</td></tr><tr><td>2</td><td>3</td></tr>',
    ),
    "layout.html": (b"<table><td><h2>Otters</h2><p>Swim.</table>", "## Otters\n\nSwim.\n"),
    "reversed.html": (
        b"<ol reversed><li>c<li value=7>b<li>a</ol>",
        "- 3\\. c\n- 7\\. b\n- 6\\. a\n",
    ),
    "checkbox.html": (b"<input type=checkbox checked>Yes <input type=radio>No", "☑ Yes ☐ No\n"),
    "line-numbers.html": (b"<pre><span class=linenos>1</span>10 * x</pre>", "\n10 * x\n"),
    "code-table.html": (
        b"<table><td class=linenos><pre>1\n2</pre><td><pre>if x:\n  y()</pre></table>",
        "```\nif x:\n  y()\n```\n",
    ),
    "screen-reader.html": (b"<span class=sr-only>3 of 5</span><span>3/5</span>", "3 of 5 3/5\n"),
    "tex.html": (rb"<p><script type=math/tex>\frac{a}{b}<c</script>", "$\\frac{a}{b}< c$\n"),
    "control.docx": (
        build_docx(
            f"</w:p><w:tbl>{ROW}<w:sdt><w:sdtContent>"
            f"{ROW.replace('12', '340')}</w:sdtContent></w:sdt></w:tbl><w:p>"
        ),
        "| 340 |\n",
    ),
    "clauses.docx": (
        build_docx(CLAUSE + build_text_run("Ten"), numbering=CLAUSE_NUMBERING),
        "第二十一条 Ten\n",
    ),
    "loss.xlsx": (build_number_sheet(-1234.5, "#,##0.00_);[Red]#,##0.00"), "| -1,234.50 |"),
    "parentheses.xlsx": (build_number_sheet(-1234.5, "#,##0;[Red](#,##0)"), "| (1,235) |"),
    "percent.xlsx": (build_number_sheet(-0.1234, "0.0%"), "| -12.3% |"),
    "date.xlsx": (build_number_sheet(45000, "d mmm yyyy"), "2023"),
    "table-style.html": (b"<table><td colspan=2><style>p{top:0}</style>1</table>", '"2">1</td>'),
    "ruby.docx": (
        build_docx(
            f"<w:bdo><w:r><w:ruby><w:rt>{build_text_run('かわ')}</w:rt>"
            f"<w:rubyBase>{build_text_run('川')}</w:rubyBase></w:ruby></w:r></w:bdo>"
        ),
        "川(かわ)\n",
    ),
    "stale.html": ('<meta charset="gb2312"><p>水獭'.encode(), "水獭\n"),
    "wide.txt": ("水獭\r\nswim\r\n".encode("utf-16"), "水獭\nswim\n"),
}
WARNING_CASES = {
    "scan.pdf": (
        build_pdf(draw_text(60, 700, "One"), "", "", draw_text(60, 700, "Four")),
        "Four",
        "(pages 2-3)",
    ),
    "hidden.xlsx": (build_xlsx(*STOCK_ROWS, hidden=2), STOCK_TABLE, "Hidden rows"),
    "merged.xlsx": (
        build_xlsx(*STOCK_ROWS, merged="B2:B3"),
        "| Nail | 41 |  |\n| Bolt | 41 | 41 |\n| Pin | 12 | 7 |\n",
        "merged across rows",
    ),
    "private-use.pdf": (
        build_pdf(draw_text(60, 700, "Ten ab")).replace(
            b"/Helvetica", b"/Helvetica/Encoding<</Differences[97/uniF001/uniF002]>>"
        ),
        "Ten",
        "could not be read",
    ),
    "tick.docx": (
        build_docx('<w:r><w:sym w:font="Wingdings" w:char="F0FC"/></w:r>'),
        "\ufffd",
        "symbols",
    ),
    "tracked.docx": (
        build_docx(f'<w:ins w:id="1">{build_text_run("New")}</w:ins>'),
        "New",
        "Tracked changes",
    ),
    "declared.html": ('<meta charset="koi8-r"><p>выдра'.encode("koi8-r"), "выдра", "KOI8-R"),
    "excel.csv": ("café du marché;2 €\r\n".encode("cp1252"), "café du marché;2 €\n", "1252"),
    "image.html": (
        b'<img alt="chart" src="data:image/png;base64,%b">' % (b"A" * 999),
        "![chart](data:left-out)",
        "Embedded images",
    ),
    "menu.html": (f"<nav>{MENU}</nav><p>Otters".encode(), "out.\n\nOtters\n", "menus"),
}


def convert_file(name, data):
    _, dot, extension = name.partition(".")
    return convert_to_markdown(dot + extension, data)


@pytest.mark.parametrize("name", LOSSLESS_CASES)
def test_conversion_preserves_content_without_warnings(name):
    data, expected = LOSSLESS_CASES[name]
    text, warnings = convert_file(name, data)
    assert expected in text
    assert warnings == []


@pytest.mark.parametrize("name", WARNING_CASES)
def test_lossy_conversion_starts_with_its_warning(name):
    data, expected, phrase = WARNING_CASES[name]
    text, (warning,) = convert_file(name, data)
    assert expected in text
    assert phrase in warning
    assert text.startswith(f"> Note on this text: {warning}\n")


@pytest.mark.parametrize("seed", range(5))
def test_pdf_table_cells_stay_in_their_columns(seed):
    rng = random.Random(seed)
    headings = ["Item", "North", "South", "East"]
    table = [
        [f"Row{number}", *(rng.choice(["", "7", "12", "3.5"]) for _ in range(3))]
        for number in range(6)
    ]
    text = convert_file(
        "a.pdf", build_pdf(draw_table(headings, *table, step=rng.randrange(50, 150)))
    ).text
    header_line, *lines = text.splitlines()[2:]
    column_offsets = [0, *(header_line.index(heading) - 3 for heading in headings[1:]), None]
    cells = [
        [line[column_offsets[n] : column_offsets[n + 1]].strip() for n in range(4)]
        for line in lines
    ]
    assert cells == table


def test_link_list_outside_nav_moves_after_the_article():
    text = convert_file("a.html", f"<ul>{MENU}</ul><div><p>{PROSE}<p>{PROSE}</div>".encode()).text
    assert text.startswith("Otters hunt")
    assert text.endswith("- [Jobs](/Jobs)\n")


@pytest.mark.parametrize(
    ("name", "data", "reason"),
    [
        ("a.html", b"<title>Only a title</title><script>x()</script>", "no text"),
        ("a.zip", build_zip({"a.txt": "One"}), "archive"),
        ("a.docx", build_docx(build_text_run("Ten"))[:-40], "damaged"),
        ("a.docx", build_docx(build_text_run("<", SUPERSCRIPT)), "damaged"),
        ("a.txt", "otter".encode("utf-16-le"), "UTF-16"),
    ],
    ids=range(5),
)
def test_file_without_readable_text_is_refused(name, data, reason):
    with pytest.raises(CommandError, match=reason):
        convert_file(name, data)


def test_deeply_nested_formula_is_converted():
    page = b"<math>" + b"<mrow>" * 5000 + b"<mi>x</mi>"
    assert convert_to_markdown(".html", page).text == "$x$\n"
