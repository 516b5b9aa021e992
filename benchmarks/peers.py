"""The converters that `converters.py` compares. Each takes a path, and returns text."""

import subprocess
from collections.abc import Callable
from functools import cache
from typing import NamedTuple

from wikitool.sources.convert import convert_to_markdown

OFFICE = (".docx", ".pptx", ".xlsx")
ALL = (".pdf", *OFFICE, ".epub", ".html")


class Converter(NamedTuple):
    name: str
    packages: list[str]
    suffixes: tuple[str, ...]
    convert: Callable


def convert_with_wikitool(path):
    return convert_to_markdown(path.suffix, path.read_bytes()).text


@cache
def _load_markitdown():
    from markitdown import MarkItDown

    return MarkItDown()


def convert_with_markitdown(path):
    return _load_markitdown().convert(path).text_content


def convert_with_kreuzberg(path):
    from kreuzberg import ExtractionConfig, extract_file_sync

    config = ExtractionConfig(output_format="markdown", use_cache=False, disable_ocr=True)
    return extract_file_sync(path, config=config).content


def convert_with_pdf_oxide(path):
    from pdf_oxide import PdfDocument

    return PdfDocument(str(path)).to_markdown_all()


def convert_with_office_oxide(path):
    from office_oxide import to_markdown

    return to_markdown(str(path))


def convert_with_pdfplumber(path):
    from pdfplumber import open as open_pdf

    with open_pdf(path) as document:
        return "\n".join(page.extract_text(layout=True) for page in document.pages)


def convert_with_anydoc(path):
    from anydoc import to_markdown_bytes

    return to_markdown_bytes(path.read_bytes(), path.suffix[1:])


def convert_with_pandoc(path):
    command = ["pandoc", "--sandbox", "--track-changes=all", "--wrap=none", "-t", "gfm", path]
    return subprocess.run(command, capture_output=True, text=True, check=True).stdout


CONVERTERS = [
    Converter(
        "wikitool",
        ["pypdfium2", "pypdf", "turbohtml", "firecrawl-anydoc"],
        ALL,
        convert_with_wikitool,
    ),
    Converter("markitdown", ["markitdown[pdf,docx,pptx,xlsx]"], ALL, convert_with_markitdown),
    Converter("kreuzberg", ["kreuzberg"], ALL, convert_with_kreuzberg),
    Converter("anydoc", ["firecrawl-anydoc"], (".pdf", *OFFICE, ".epub"), convert_with_anydoc),
    Converter("pdf-oxide", ["pdf-oxide"], (".pdf",), convert_with_pdf_oxide),
    Converter("pdfplumber", ["pdfplumber"], (".pdf",), convert_with_pdfplumber),
    Converter("office-oxide", ["office-oxide"], OFFICE, convert_with_office_oxide),
    Converter("pandoc", [], (*OFFICE, ".epub", ".html"), convert_with_pandoc),
]
