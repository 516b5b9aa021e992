"""Measures the `evidence` rule on wikis that commit their sources.

It prints every refusal of a real commit. It then plants errors in each wiki's newest pages: a
changed number that a cited source has, and a changed word in a quotation from a source.
"""

import argparse
import os
import random
import re
from collections import Counter
from pathlib import Path

from wikitool.changeset.claims import ClaimFinder
from wikitool.changeset.links import TreeComparison
from wikitool.changeset.model import ChangedFile, ClaimKind, ClaimStatus
from wikitool.core.paths import PathRole, detect_directories, get_path_role
from wikitool.git.objects import ABSENT_MODE, ChangeStatus, ObjectReader, diff_commits
from wikitool.git.repository import Repository
from wikitool.markdown.document import Document

# Independent of the rule's parser: a number with a currency symbol, a percent sign or a word.
QUANTITY = r"(?<![\w.,:/#-])(?<!^)([$€£]?)(\d+(?:[.,]\d+)*)(?:%| ?[^\W\d_]+)"


def build_page_change(path, old, new):
    status, mode, role = ChangeStatus.MODIFIED, "100644", PathRole.PAGE
    return ChangedFile(status, path, path, mode, mode, "", "", role, role, old, new)


def list_refusals(objects, trees, files):
    claims = ClaimFinder(objects, trees, files).find_gated_claims()
    return [claim for claim in claims if claim.status is ClaimStatus.NOT_FOUND]


def replay_commits(objects, directories, max_commits, counts):
    commits = map(objects.read_commit, objects.repo.list_single_parent_commits(max_commits))
    bases = {commit.id: commit.parents[0] for commit in commits}
    for commit, entries in diff_commits(objects.repo, bases).items():
        files = [ChangedFile(**vars(entry)) for entry in entries]
        for change in files:
            change.role = change.old_role = get_path_role(change.path, directories)
            if change.role is PathRole.PAGE and change.mode != ABSENT_MODE:
                change.old, change.new = objects.read(change.old_blob), objects.read(change.blob)
        if not any(change.new for change in files):
            continue
        trees = TreeComparison(objects, "", directories, commit, files)
        refusals = list_refusals(objects, trees, files)
        counts.update({"commits": 1, "commits refused": bool(refusals)})
        for claim in refusals[:5]:
            location = f"{commit[:10]} {claim.path}:{claim.line_number}"
            print(f"  {location} {claim.replaced_text!r} -> {claim.text[:80]!r} {claim.passage}")


def plant_errors(objects, directories, sample_size, counts):
    rng = random.Random(0)
    trees = TreeComparison(objects, "", directories, "HEAD", [])
    finder = ClaimFinder(objects, trees, [])
    pages = [path for path in trees.blobs if get_path_role(path, directories) is PathRole.PAGE]
    for page in rng.sample(pages, min(sample_size, len(pages))):
        document = Document(objects.read(trees.blobs[page]))
        texts = {
            path: objects.read(trees.blobs[path]).decode(errors="replace")
            for path in finder.list_cited_sources(trees.after, page, document.data)
            if path.endswith((".md", ".txt"))
        }
        if not texts:
            continue
        for name, new in generate_variants(document, texts, rng):
            refusals = list_refusals(objects, trees, [build_page_change(page, document.data, new)])
            kind = ClaimKind.NUMBER if name == "planted numbers" else ClaimKind.CITATION
            is_refused = any(claim.kind is kind for claim in refusals)
            counts.update({name: 1, f"{name} refused": is_refused})
            if is_refused == (name == "exact quotations"):
                added = set(new.splitlines()) - set(document.data.splitlines())
                print(f"  wrong result for {name}: {page} {max(added, key=len).decode()[:200]!r}")


def generate_variants(document, texts, rng):
    """Yield the page with a changed number, an exact quotation, and a changed quotation."""
    page, cited_text = document.data.decode(errors="replace"), "\n".join(texts.values())
    matches = [
        match
        for match in re.finditer(QUANTITY, page, re.MULTILINE)
        if re.search(rf"{re.escape(match[0])}(?<![\w.,]{re.escape(match[0])})", cited_text)
        and (offset := len(page[: match.start()].encode())) >= document.body_start
        and not document.is_in_code(offset)
    ]
    if matches:
        match = rng.choice(matches)
        digit = str((int(match[2][0]) + rng.randint(0, 7)) % 9 + 1)
        yield (
            "planted numbers",
            (page[: match.start(2)] + digit + page[match.start(2) + 1 :]).encode(),
        )
    path = rng.choice(list(texts))
    if sentences := re.findall(
        r'(?m)(?:^|(?<=[.。] ))[^\W\d_][^\n"“”\[\]<>|`]{40,200}(?:\.(?!\S)|。)', texts[path]
    ):
        sentence = rng.choice(sentences)
        words = list(re.finditer(r"[\u0e00-\u9fff]|[^\W\u0e00-\u9fff]+", sentence))
        word = rng.choice(words)
        other = rng.choice([m[0] for m in words if m[0].lower() != word[0].lower()] or ["other"])
        changed = sentence[: word.start()] + other + sentence[word.end() :]
        for name, quotation in (("exact quotations", sentence), ("planted words", changed)):
            yield name, f'Text.[^q]\n\n[^q]: [source](</{path}>) "{quotation}"\n'.encode()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("repositories", nargs="+", type=lambda path: Path(path).resolve())
    parser.add_argument("--max-commits", type=int, default=200, help="commits of each, the newest")
    parser.add_argument("--pages", type=int, default=40, help="pages of each to plant errors in")
    options = parser.parse_args()
    counts = Counter()
    for directory in options.repositories:
        os.chdir(directory)
        print("/".join(directory.parts[-2:]), flush=True)
        with ObjectReader(Repository()) as objects:
            directories = detect_directories(lambda path: bool(objects.get_info(f"HEAD:{path}")))
            replay_commits(objects, directories, options.max_commits, counts)
            plant_errors(objects, directories, options.pages, counts)
    for name in ("commits", "planted numbers", "planted words", "exact quotations"):
        refused = counts[f"{name} refused"]
        print(
            f"{name}: {refused:,} of {counts[name]:,} refused ({refused / (counts[name] or 1):.1%})"
        )


if __name__ == "__main__":
    main()
