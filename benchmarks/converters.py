"""Measures what converters preserve, and their cost: python benchmarks/converters.py DIRECTORY

DIRECTORY contains PDF, DOCX, PPTX, XLSX, EPUB and HTML files. The packages that `peers.py` names
must be installed beside wikitool, and pandoc must be on PATH.
"""

import html
import os
import re
import shutil
import statistics
import sys
import tempfile
import unicodedata
import zipfile
from collections import Counter
from importlib import metadata
from pathlib import Path

import pypdfium2
from packaging.requirements import Requirement
from pdfminer.high_level import extract_text
from pdfminer.psexceptions import PSException

from conversion_cases import CONVERSION_CASES
from peers import ALL, CONVERTERS, OFFICE
from timing import Task, build_environment, measure_tasks, print_header, print_row, run_shell

KINDS = {"PDF": (".pdf",), "Office": OFFICE, "EPUB": (".epub",), "HTML": (".html",)}
TEXT_PARTS = re.compile(
    r"(word|ppt|xl)/(?!glossary|slideLayouts|slideMasters|notesMasters|handout).*\.xml$|html$"
)
PARAGRAPH_TEXT = re.compile(r"<(?:[wa]:t|t|p:text|p|li|td|h\d)(?: [^>]*)?>([^<]+)")
MARKUP = re.compile(r"</?\w+[^<>]*>|\]\([^()]*\)|-\s*\n|\x02")


def normalize_text(text):
    return "".join(split_words(text))


def split_words(text):
    plain = unicodedata.normalize("NFKC", html.unescape(MARKUP.sub("", text)))
    return re.findall(r"[^\W_]+", plain.lower())


def count_phrases(text):
    result = split_words(text)
    return Counter(zip(result, result[1:], result[2:], strict=False))


def find_common_phrases(path):
    pages = [page.get_textpage().get_text_range() for page in pypdfium2.PdfDocument(path)]
    try:
        common = count_phrases("\n".join(pages)) & count_phrases(extract_text(path))
    except PSException:  # with one reader, there is nothing to agree on
        return set()
    return {"".join(phrase) for phrase in common}


def extract_fragments(path):
    """Return the file's text fragments; for a PDF, the phrases that two readers agree on."""
    if path.suffix == ".pdf":
        return find_common_phrases(path)
    if path.suffix == ".html":
        markup = " ".join(re.findall(r"<p[ >].*?</p>", path.read_text(), re.S))
    else:
        with zipfile.ZipFile(path) as archive:
            names = filter(TEXT_PARTS.search, archive.namelist())
            markup = " ".join(archive.read(name).decode(errors="replace") for name in names)
    return {
        fragment
        for fragment in map(normalize_text, PARAGRAPH_TEXT.findall(markup))
        if len(fragment) > 3
    }


def try_convert(converter, path):
    if path.suffix not in converter.suffixes:
        return ""
    try:
        return converter.convert(path) or ""
    except Exception:  # a file that is refused keeps nothing
        return ""


def count_passed_cases(converter, scratch_directory):
    cases = {
        name: case for name, case in CONVERSION_CASES.items() if name.endswith(converter.suffixes)
    }
    passed = 0
    for name, (data, is_preserved) in cases.items():
        (scratch_directory / name).write_bytes(data)
        if is_preserved(try_convert(converter, scratch_directory / name)):
            passed += 1
    return f"{passed} of {len(cases)}"


def measure_retention(converter, fragments, suffixes):
    """Return the mean ratio of fragments preserved, and the CPU time for all files."""
    paths = [path for path in fragments if path.suffix in suffixes]
    if not paths or set(suffixes).isdisjoint(converter.suffixes):
        return ""
    start = sum(os.times()[:4])
    texts = {path: try_convert(converter, path) for path in paths}
    seconds = sum(os.times()[:4]) - start
    ratios = []
    for path, text in texts.items():
        result = normalize_text(text)
        ratios.append(
            sum(fragment in result for fragment in fragments[path]) / len(fragments[path])
        )
    return f"{statistics.mean(ratios):.1%}, {seconds:.1f} s"


def measure_install_megabytes(converter):
    if not converter.packages:
        return os.path.getsize(shutil.which(converter.name)) / 1e6
    sizes, pending = {}, [Requirement(package) for package in converter.packages]
    while pending:
        requirement = pending.pop()
        package = metadata.distribution(requirement.name)
        if package.name in sizes:
            continue
        sizes[package.name] = sum(file.size or 0 for file in package.files)
        for dependency in map(Requirement, package.requires or []):
            extras = [{"extra": extra} for extra in requirement.extras or [""]]
            if not dependency.marker or any(map(dependency.marker.evaluate, extras)):
                pending.append(dependency)
    return sum(sizes.values()) / 1e6


def compare_converters(fragments, scratch_directory):
    titles = [f"{sum(p.suffix in KINDS[kind] for p in fragments)} {kind}" for kind in KINDS]
    print(f"| converter | cases | {' | '.join(titles)} | MB |")
    for converter in CONVERTERS:
        cells = [converter.name, count_passed_cases(converter, scratch_directory)]
        cells += [measure_retention(converter, fragments, suffixes) for suffixes in KINDS.values()]
        print(f"| {' | '.join(cells)} | {measure_install_megabytes(converter):.0f} |", flush=True)


def compare_with_markitdown(paths, scratch_directory):
    """Whole commands, on the largest file of each kind."""
    env = build_environment(scratch_directory)
    run_shell("wikitool init wiki", scratch_directory, env).check_returncode()
    root = scratch_directory / "wiki"
    print_header("`ingest` beside markitdown")
    for path in {path.suffix: path for path in sorted(paths, key=os.path.getsize)}.values():
        wikitool_task = Task(
            f"wikitool ingest '{path}'", root, lambda _: run_shell("rm -r raw", root, env)
        )
        peer = Task(f"markitdown '{path}'", root)
        measure_tasks([wikitool_task, peer], 3, env)
        print_row(path.name, wikitool_task, peer, "markitdown")


def main():
    paths = sorted(path for path in Path(sys.argv[1]).resolve().iterdir() if path.suffix in ALL)
    fragments = {path: extract_fragments(path) for path in paths}
    fragments = {path: result for path, result in fragments.items() if result}
    with tempfile.TemporaryDirectory() as scratch_directory:
        compare_converters(fragments, Path(scratch_directory))
        compare_with_markitdown(fragments, Path(scratch_directory).resolve())


if __name__ == "__main__":
    main()
