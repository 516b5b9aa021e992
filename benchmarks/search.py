"""Scores search ranking: python benchmarks/search.py WIKI...

Each WIKI is a directory of pages with an `index.md`, from which `questions.py` takes questions.
The score is the mean reciprocal rank in the top 10. qmd is scored too if it is on PATH.
"""

import json
import re
import shutil
import sqlite3
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

from questions import build_questions, compute_reciprocal_rank, list_pages
from timing import build_environment, run_shell
from wikitool.core.config import load_settings
from wikitool.core.paths import find_wiki_paths
from wikitool.search.query import SearchFilters
from wikitool.search.results import search_pages
from wikitool.storage.page_cache import run_with_page_cache
from wikitool.storage.workspace import Workspace


def build_wikitool(root, env):
    run_shell("git init -q && touch wikitool.toml", root, env).check_returncode()
    wiki_paths = find_wiki_paths(str(root))
    workspace = Workspace(wiki_paths, load_settings(wiki_paths))

    def run_query(text):
        results = run_with_page_cache(
            workspace, lambda page_cache: search_pages(page_cache, text, SearchFilters(), 10)
        )
        return [hit.path for hit in results.hits]

    return run_query


def build_plain_bm25(root, _):
    """Porter's stemmer, any word, and the file's name weighted 3."""
    db = sqlite3.connect(":memory:")
    db.execute("CREATE VIRTUAL TABLE t USING fts5 (path UNINDEXED, name, body, tokenize=porter)")
    for path in list_pages(root):
        text = (root / path).read_text(errors="replace")
        db.execute("INSERT INTO t VALUES (?, ?, ?)", (path, Path(path).stem, text))

    def run_query(text):
        any_word = " OR ".join(f'"{word}"' for word in re.findall(r"\w+", text) or [""])
        query = "SELECT path FROM t WHERE t MATCH ? ORDER BY bm25(t, 0, 3, 1) LIMIT 10"
        return [path for (path,) in db.execute(query, (any_word,))]

    return run_query


def build_qmd(root, env):
    run_shell("qmd collection add . --name w", root, env).check_returncode()
    paths_by_key = {
        normalize_path(path): path for path in list_pages(root)
    }  # qmd may respell a path

    def run_query(text):
        command = ["qmd", "search", "-n", "10", "--json", "--", text]
        stdout = subprocess.run(command, cwd=root, env=env, capture_output=True, check=True).stdout
        files = [hit["file"].removeprefix("qmd://w/") for hit in json.loads(stdout)]
        return [paths_by_key.get(normalize_path(file)) for file in files]

    return run_query


def normalize_path(path):
    return "".join(filter(str.isalnum, path)).lower()


def score_engines(original, engines, scratch_directory):
    questions, root = build_questions(original), scratch_directory / "wiki"
    for path in list_pages(original):
        (root / path).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(original / path, root / path)
    scores = []
    for engine in engines:
        run_query = engine(root, build_environment(scratch_directory))
        scores.append(
            statistics.mean(
                compute_reciprocal_rank(question.answer, run_query(question.text))
                for question in questions
            )
        )
    figures = " | ".join(f"{score:.2f}" for score in scores)
    print(
        f"| {original.name} | {len(list_pages(root))} | {len(questions)} | {figures} |", flush=True
    )


def main():
    engines = [build_wikitool, build_plain_bm25]
    if shutil.which("qmd"):
        engines.append(build_qmd)
    print(f"| wiki | pages | questions | {' | '.join(engine.__name__[6:] for engine in engines)} |")
    for directory in sys.argv[1:]:
        with tempfile.TemporaryDirectory() as scratch_directory:
            score_engines(Path(directory), engines, Path(scratch_directory).resolve())


if __name__ == "__main__":
    main()
