"""How good the `related:` lists of `ingest` are: python benchmarks/related.py WIKITOOL WIKI...

Each WIKI has Markdown sources in `raw/`, and pages that cite them. The sources are taken out of a
copy, and a sample of them is ingested again by the program WIKITOOL.
"""

import json
import random
import shlex
import shutil
import sys
import tempfile
from collections import Counter
from pathlib import Path

from timing import build_environment, run_shell
from wikitool.core.config import load_settings
from wikitool.core.paths import find_wiki_paths
from wikitool.links.graph import LinkGraph
from wikitool.sources.records import get_citing_pages
from wikitool.storage.page_cache import run_with_page_cache
from wikitool.storage.workspace import Workspace

SAMPLE_SIZE = 25


def sample_cited_sources(root):
    wiki_paths = find_wiki_paths(str(root))
    citing = run_with_page_cache(
        Workspace(wiki_paths, load_settings(wiki_paths)), lambda c: get_citing_pages(LinkGraph(c))
    )
    texts = sorted(source for source in citing if source.endswith(".md"))
    return {
        source: citing[source]
        for source in random.Random(0).sample(texts, min(SAMPLE_SIZE, len(texts)))
    }


def score_related_pages(executable, original, scratch_directory):
    root, env = scratch_directory / "wiki", build_environment(scratch_directory)
    shutil.copytree(original, root, ignore=shutil.ignore_patterns(".*"))
    run_shell("git init -q && touch wikitool.toml", root, env).check_returncode()
    citing = sample_cited_sources(root)
    if not citing:
        return Counter()
    (root / "raw").rename(scratch_directory / "raw")
    files = shlex.join(f"../{source}" for source in citing)
    counts = Counter()
    for source in json.loads(run_shell(f"{executable} ingest --json {files}", root, env).stdout)[
        "sources"
    ]:
        listed = set(source["related"])
        right = listed.intersection(citing[source["file"].removeprefix("../")])
        counts.update(sources=1, listed=len(listed), right=len(right), found=min(len(right), 1))
    return counts


def main():
    total = Counter()
    for directory in sys.argv[2:]:
        with tempfile.TemporaryDirectory() as scratch_directory:
            total += score_related_pages(
                sys.argv[1], Path(directory), Path(scratch_directory).resolve()
            )
    print(f"{total['sources']} sources, {total['listed']} pages listed")
    print(f"listed pages that cite the source: {total['right'] / total['listed']:.0%}")
    print(f"lists with a page that cites it: {total['found'] / total['sources']:.0%}")


if __name__ == "__main__":
    main()
