"""Converts HTML with turbohtml. The article comes first, and only `<nav>` menus are removed."""

import json
import re
from copy import deepcopy
from itertools import takewhile

import turbohtml
from turbohtml import Document, Element, Markdown

from wikitool.sources.converted_text import OMITTED_DATA_URI, ConvertedText, ScriptPosition
from wikitool.sources.fidelity import OriginalText, list_fidelity_warnings

_MENU_SELECTOR = "nav, [role=navigation]"
_MIN_MENU_LINKS = 3
_LINE_NUMBER_SELECTOR = (
    "pre :is(.linenos, .lineno, .ln, .lnt, .line-number, .linenumber), "
    "tr:has(pre) > td:is(.linenos, .gutter, .rouge-gutter, .lntd)"
)
_SEPARATE_TEXT_SELECTOR = (
    "option, button, textarea, label, svg text, noscript, rt, "
    ":is(.sr-only, .visually-hidden, .visuallyhidden, .screen-reader-text):not(pre *)"
)
_CONTENT_ATTRIBUTES = {"colspan", "rowspan", "href", "src", "alt", "start"}
_VERTICAL_ALIGN = re.compile(r"vertical-align: *(super|sub)\b")
_TRAILING_CLASS = re.compile(r"\.[A-Za-z][\w-]*(?=\s*(?:,|$))", re.A)
_SCRIPT_POSITIONS = {"super": ScriptPosition.SUPER, "sub": ScriptPosition.SUB}
_MARKDOWN_OPTIONS = Markdown(
    links=Markdown.Links(skip_internal=True),
    escaping=Markdown.Escaping(asterisks=False, underscores=False),
    converters={"math": lambda formula, _: formula.text},  # escaping would double each backslash
)
# Linear notation by MathML tag. Any other element is the concatenation of its children.
_MATHML_TEMPLATES = {
    "mfrac": "({})/({})",
    "msup": "{}^({})",
    "msub": "{}_({})",
    "msubsup": "{}_({})^({})",
    "munder": "{}_({})",
    "mover": "{}^({})",
    "munderover": "{}_({})^({})",
    "mroot": "({})^(1/{})",
}
_MATHML_WRAPPERS = {"msqrt": "√({})", "mfenced": "({})", "mtr": "[{}]", "mtd": " {} "}


def convert_html(html: str) -> ConvertedText:
    page = turbohtml.parse(html, positions=False)
    front_matter = _build_front_matter(page)
    warnings = _remove_navigation(page)
    _remove_line_numbers(page)
    original = read_original_html(page)
    _inline_markup(page)
    _inline_list_state(page)
    _flatten_layout_tables(page)
    _strip_table_styling(page)
    menus = _extract_leading_menus(page)
    body = page.to_markdown(_MARKDOWN_OPTIONS)
    if menus:
        body += "\n\n## Links from the top of the page\n\n" + "\n\n".join(menus)
    if not body.strip():
        return ConvertedText("", [])
    return ConvertedText(front_matter + body, warnings + list_fidelity_warnings(original, body))


def read_original_html(page: Document) -> OriginalText:
    """Return the text nodes of `page`, separated, so that numbers joined by markup stand out."""
    page_copy = deepcopy(page)
    page_copy.remove("head, script, style, template, math, .katex-html")
    attributes = [
        element.attr(name) or ""
        for name in ("alt", "title", "href", "src", "value")
        for element in page.select(
            f"[{name}]:not([src^='data:'])" if name == "src" else f"[{name}]"
        )
    ]
    formulas = [
        " ".join(element.strings)
        for element in page.select("title, math, script[type^='math/tex']")
    ]
    return OriginalText(" ".join(page_copy.strings), " ".join(attributes + formulas))


def convert_superscripts(page: Document, css: str = "") -> None:
    """Replace superscripts and subscripts with text. Word processors export them as CSS."""
    css += "".join(style.text for style in page.find_all("style"))
    selectors = {"super": ["sup"], "sub": ["sub"]}
    for rule in css.split("}"):
        selector_list, _, declarations = rule.rpartition("{")
        match = _VERTICAL_ALIGN.search(declarations)
        if match:
            selectors[match[1]] += _TRAILING_CLASS.findall(selector_list)
    positions = {
        element: _SCRIPT_POSITIONS[alignment]
        for alignment, selector_list in selectors.items()
        for element in page.select(", ".join(selector_list))
    }
    for element in page.select("span[style]"):
        match = _VERTICAL_ALIGN.search(element.attr("style") or "")
        if match:
            positions[element] = _SCRIPT_POSITIONS[match[1]]
    for element in reversed(page.select("sup, sub, span, a")):  # innermost first
        if element in positions:
            element.replace_with(turbohtml.Text(positions[element].format_text(element.text)))


def _inline_markup(page: Document) -> None:
    """Replace the markup that Markdown cannot represent, such as formulas, with text."""
    for formula in page.find_all("math"):
        _replace_with_tex(formula, f"${_format_formula(formula)}$")
    for formula in page.select("script[type^='math/tex']"):
        _replace_with_tex(formula, f"${formula.text}$")
    for formula in page.select(":is(.math, .arithmatex):not(:has(*))"):  # MathJax's input
        _replace_with_tex(formula, formula.text)
    page.remove("svg style, svg script, .katex-html, .mwe-math-element img")
    convert_superscripts(page)
    for image in page.select("img[src^='data:']"):
        image.attrs["src"] = OMITTED_DATA_URI
    for element in page.select(_SEPARATE_TEXT_SELECTOR):
        element.insert_before(turbohtml.Text(" "))
        element.insert_after(turbohtml.Text(" "))


def _replace_with_tex(formula: Element, tex: str) -> None:
    """TeX ignores spaces, so they can keep it from being read as a tag or a link."""
    element = Element("math")
    element.set_text(re.sub(r"<(?=\S)|\](?=\()|\[(?=\[)", r"\g<0> ", " ".join(tex.split())))
    formula.replace_with(element)


def _remove_line_numbers(page: Document) -> None:
    for element in page.select(_LINE_NUMBER_SELECTOR):
        if "".join(element.text.split()).isdecimal():
            element.extract()


def _inline_list_state(page: Document) -> None:
    """Write checkbox states, and the list numbers that Markdown cannot count, as text."""
    for box in page.select(
        "input:is([type=checkbox], [type=radio]):not(li > [type=checkbox]:first-child)"
    ):
        box.replace_with(turbohtml.Text(" ☑ " if "checked" in box.attrs else " ☐ "))
    for ordered_list in page.select("ol[reversed], ol:has(> li[value])"):
        items = ordered_list.select(":scope > li")
        step = -1 if "reversed" in ordered_list.attrs else 1
        number = _parse_integer(ordered_list.attr("start"), len(items) if step < 0 else 1)
        for item in items:
            number = _parse_integer(item.attr("value"), number)
            item.attrs.pop("value", None)
            item.insert(0, turbohtml.Text(f"{number}. "))
            number += step
        ordered_list.wrap_children(Element("ul"))
        ordered_list.unwrap()


def _parse_integer(value: str | None, default: int) -> int:
    return int(value) if value and re.fullmatch(r"-?[0-9]{1,9}", value) else default


def _format_formula(element: Element) -> str:
    """Return the TeX annotation of a MathML `element`, or else its linear notation."""
    if element.tag == "math":
        tex = element.select_one("annotation[encoding='application/x-tex']")
        if tex is not None:
            return tex.text.strip()
    if element.tag.startswith("annotation"):
        return ""
    parts = [_format_formula(child) for child in element.children if isinstance(child, Element)]
    template = _MATHML_TEMPLATES.get(element.tag, "")
    if parts and template.count("{}") == len(parts):
        return template.format(*parts)
    return _MATHML_WRAPPERS.get(element.tag, "{}").format("".join(parts) or element.text.strip())


def _build_front_matter(page: Document) -> str:
    article = page.article()
    title = page.select_one("head title")
    metadata = {
        "title": article.title if title is None else title.text,
        "author": article.byline,
        "date": article.date,
        "url": article.canonical,
        "description": article.description,
    }
    lines = [
        f"{key}: {json.dumps(' '.join(value.split()), ensure_ascii=False)}\n"
        for key, value in metadata.items()
        if value
    ]
    return f"---\n{''.join(lines)}---\n\n" if lines else ""


def _remove_navigation(page: Document) -> list[str]:
    menus = [menu for menu in page.select(_MENU_SELECTOR) if _is_mostly_links(menu)]
    for menu in menus:
        menu.extract()
    return ["The site's menus are left out."] if menus else []


def _flatten_layout_tables(page: Document) -> None:
    """Unwrap each table that has tables, headings or only a row of code, since it is layout."""
    tables = page.select(
        "table:has(table, td h1, td h2, td h3), table:has(pre):not(:has(th, tr + tr))"
    )
    layout_tables = set(tables)
    parts = page.select("caption, thead, tbody, tfoot, tr, td, th")
    for part in [part for part in parts if part.closest("table") in layout_tables]:
        part.wrap_children(Element("div"))
        part.unwrap()
    for table in tables:
        table.unwrap()


def _strip_table_styling(page: Document) -> None:
    """A table with merged cells is emitted as HTML, so remove its presentational markup."""
    page.remove("table style, table script")
    for element in page.select("table, table *"):
        for name in set(element.attrs) - _CONTENT_ATTRIBUTES:
            del element.attrs[name]
        if element.tag == "span":
            element.unwrap()


def _extract_leading_menus(page: Document) -> list[str]:
    """Detach the link blocks before the article, and return them: they may be content."""
    article = page.main_content()
    if article is None:
        return []
    preceding_blocks: list[Element] = []
    for container in [article, *takewhile(_is_inside_body, article.ancestors)]:
        preceding_blocks += [
            node for node in container.previous_siblings if isinstance(node, Element)
        ]
    menus = [menu for block in reversed(preceding_blocks) for menu in _find_menus(block)]
    return [menu.extract().to_markdown(_MARKDOWN_OPTIONS) for menu in menus]


def _is_inside_body(node: turbohtml.Node) -> bool:
    return isinstance(node, Element) and node.tag != "body"


def _find_menus(block: Element) -> list[Element]:
    menus, stack = [], [block]
    while stack:
        element = stack.pop()
        if element.tag in ("p", "table") or len(element.select("a")) < _MIN_MENU_LINKS:
            continue
        if _is_mostly_links(element) and element.select_one("h1") is None:
            menus.append(element)
        else:
            stack += [node for node in reversed(element.children) if isinstance(node, Element)]
    return menus


def _is_mostly_links(element: Element) -> bool:
    link_text_length = sum(len("".join(link.text.split())) for link in element.select("a"))
    return 2 * link_text_length >= len("".join(element.to_text().split()))
