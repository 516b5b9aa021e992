"""Questions with known answers, from a wiki's own indexes.

A line such as `[[page]] — description` gives a question, the description's first 12 words, and its
answer, the page. The indexes and logs are then no part of what is searched.
"""

import os
import random
import re
from pathlib import Path
from typing import NamedTuple
from urllib.parse import unquote

MAX_QUESTIONS = 60
ENTRY = re.compile(r"(?:\[\[([^\]|#\\]+)[^\]]*\]\]|\]\(([^)#]+\.md)\))\** +[—–-]+ +(.+)")
LIST_NAME = re.compile(r"_?(index|log)([-_].*)?\.md", re.I)
LINK = re.compile(r"\[\[(?:[^\]|]*\|)?([^\]]*)\]\]|\[([^\]]*)\]\([^)]*\)")


class Question(NamedTuple):
    text: str
    answer: str


def list_markdown_files(root):
    paths = (file.relative_to(root) for file in root.rglob("*.md") if file.is_file())
    return sorted(str(path) for path in paths if not any(p.startswith(".") for p in path.parts))


def list_pages(root):
    return [path for path in list_markdown_files(root) if not LIST_NAME.fullmatch(Path(path).name)]


def build_questions(root, max_count=MAX_QUESTIONS):
    page_paths = list_pages(root)
    questions = {}
    for index in list_markdown_files(root):
        if Path(index).name.lower() != "index.md":
            continue
        for name, link, description in ENTRY.findall((root / index).read_text(errors="replace")):
            answer = _resolve_page(
                page_paths, os.path.dirname(index), unquote(link) or f"{name.strip()}.md"
            )
            words = LINK.sub(r"\1\2", description).replace('"', " ").split()
            if answer and len(words) >= 3:
                questions.setdefault(answer, Question(" ".join(words[:12]), answer))
    return random.Random(0).sample(sorted(questions.values()), min(max_count, len(questions)))


def _resolve_page(page_paths, directory, target):
    for path in (os.path.normpath(os.path.join(directory, target)), target):
        if path in page_paths:
            return path
    candidates = [path for path in page_paths if path.endswith(f"/{target}")]
    return candidates[0] if len(candidates) == 1 else None


def compute_reciprocal_rank(answer, paths):
    return 1 / (paths.index(answer) + 1) if answer in paths[:10] else 0
