"""Scores `duplicate-page` on public wikis: python benchmarks/duplicates.py DIRECTORY merges|pairs

DIRECTORY has a clone of each wiki at OWNER+NAME/repo. `merges` measures recall: each merge in
duplicate_merges.csv is looked up in the pairs of its commit's parent. `pairs` measures precision:
a sample of each wiki's pairs is looked up in duplicate_pairs.csv, whose rows are model-labelled.
"""

import csv
import os
import random
import subprocess
import sys
import tempfile
from collections import Counter
from itertools import groupby
from operator import itemgetter
from pathlib import Path

from wikitool.core.config import load_settings
from wikitool.core.paths import find_wiki_paths
from wikitool.search.duplicates import find_duplicate_pages
from wikitool.storage.page_cache import run_with_page_cache
from wikitool.storage.workspace import Workspace

SAMPLE_SIZE = 5  # per wiki


def run_git(*args):
    subprocess.run(["git", *args], check=True)


def list_pairs(commit, pages_directory, root):
    """Check out `pages_directory` of `commit` in `root`, and return its pairs."""
    run_git("-C", root, "read-tree", "--reset", "-u", f"{commit}:{pages_directory}")
    Path(root, "wikitool.toml").write_text("")
    wiki_paths = find_wiki_paths(root)
    workspace = Workspace(wiki_paths, load_settings(wiki_paths))
    return [
        (os.path.join(pages_directory, source), os.path.join(pages_directory, target))
        for source, target, _ in run_with_page_cache(workspace, find_duplicate_pages)
    ]


def score_merges(merges, root):
    """Yield "found" or "missed" for each of `merges`, with its two paths."""
    pages_directory = os.path.commonpath(
        os.path.dirname(merge[key]) for merge in merges for key in ("deleted", "kept")
    )
    if pages_directory.startswith("wiki/"):
        pages_directory = "wiki"
    for commit, commit_merges in groupby(merges, itemgetter("commit")):
        pairs = list(map(set, list_pairs(f"{commit}^", pages_directory, root)))
        for paths in map(itemgetter("deleted", "kept"), commit_merges):
            yield "found" if set(paths) in pairs else "missed", paths


def score_pairs(rows, root):
    """Yield the label in `rows` of each sampled pair, with its two paths."""
    labels = {(row["source"], row["target"]): row["label"] for row in rows}
    pairs = sorted(list_pairs(rows[0]["commit"], rows[0]["directory"], root))
    print(f"{rows[0]['wiki']}: {len(pairs)} pairs")
    for paths in random.Random(0).sample(pairs, min(SAMPLE_SIZE, len(pairs))):
        yield labels.get(paths, "unlabelled"), paths


def main():
    directory, mode = sys.argv[1:]
    score_wiki = {"merges": score_merges, "pairs": score_pairs}[mode]
    with Path(__file__).with_name(f"duplicate_{mode}.csv").open() as file:
        rows = list(csv.DictReader(file))
    outcome_counts = Counter()
    for wiki, group in groupby(rows, itemgetter("wiki")):
        repository = Path(directory, wiki.replace("/", "+"), "repo")
        with tempfile.TemporaryDirectory() as root:
            run_git("clone", "-q", "--shared", "--no-checkout", repository, root)
            # Sources are not compared, and indexing them can take minutes.
            run_git("-C", root, "sparse-checkout", "set", "--no-cone", "*.md", "!/raw/**")
            for outcome, paths in score_wiki(list(group), root):
                outcome_counts[outcome] += 1
                print(outcome, wiki, *paths, sep="\t", flush=True)
    print(dict(outcome_counts))


if __name__ == "__main__":
    main()
