"""Measures large edits: python benchmarks/upkeep.py DIRECTORY [NAME...]

DIRECTORY contains tpu-wiki.tar.xz. The names are sections, batch, storage and tenfold. All but
tenfold run by default.
"""

import os
import shutil
import sys
import tempfile
from functools import partial
from itertools import count
from pathlib import Path

from timing import Task, build_environment, measure_tasks, print_header, print_row, run_shell
from wikitool.markdown.frontmatter import parse_front_matter

ROUNDS = 3
PAGE_BYTES = 9_000_000
MEGABYTE = 1_000_000
SENTENCE = "The compiler fuses these operations, which halves the traffic to main memory."
# Each template is repeated with a new number until the page has PAGE_BYTES.
PAGE_SHAPES = {
    "headings": f"## Part {{0}}\n\n{SENTENCE}\n\n",
    "table rows": "| run {0} | `v6e-8` | 12.5 ms | **kept** |\n",
    "footnotes": f"{SENTENCE}[^{{0}}]\n\n[^{{0}}]: Profile {{0}} of the training run.\n\n",
    "links": "- [Run {0}](other.md) follows [[other]].\n",
    "links under headings": "## Runs {0}\n\n" + "- [Run {0}](other.md) follows [[other]].\n" * 50,
    "code blocks": f"{SENTENCE}\n\n```python\nsteps = {{0}}\nrun(steps)\n```\n\n",
}
BATCH_PAGE_COUNT = 1000
# Each round makes a new change to every page: N is the round's index.
BATCH_EDITS = {
    "--set": "--set reviewed=round-$N",
    "--rename-tag": "--rename-tag batch-$N=batch-$((N+1))",
    "--old": '--old "Revision $N of" --new "Revision $((N+1)) of"',
    "--append": "--append",
}


def run_checked(command, root, env, stdin=None):
    result = run_shell(command, root, env | {"WIKITOOL_RUN": os.urandom(4).hex()}, stdin)
    assert result.returncode == 0, (command, result.stdout[-2000:], result.stderr[-2000:])
    return result.stdout


def commit_wiki(root, env):
    """Commit the files and build the link graph, as in a wiki that is in use."""
    run_checked("wikitool init && git add -A && git commit -qm start", root, env)
    run_checked("wikitool lint || true", root, env)


def unpack_wiki(scratch_directory):
    shutil.unpack_archive(Path(sys.argv[1], "tpu-wiki.tar.xz"), scratch_directory)
    return scratch_directory / "tpu-wiki/wiki"


def write_long_page(file, parts):
    """The page is streamed, since this process's memory would be counted."""
    with file.open("w") as stream:
        size = stream.write("# Long page\n\n## Target\n\nText.\n\n## Rest\n\n")
        while size < PAGE_BYTES:
            size += stream.write(next(parts))


def measure_sections(scratch_directory, env):
    print_header("`edit PAGE#HEADING` in a page of 9 MB")
    real_pages = sorted(unpack_wiki(scratch_directory).rglob("*.md"))
    shapes = {"real pages": (file.read_text().partition("\n# ")[2] for file in real_pages)}
    shapes |= {name: map(template.format, count()) for name, template in PAGE_SHAPES.items()}
    for name, parts in shapes.items():
        root = scratch_directory / name.replace(" ", "-")
        root.mkdir()
        (root / "other.md").write_text("# Other\n")
        write_long_page(root / "long.md", parts)
        commit_wiki(root, env)
        # Each round adds a link, so the edit also updates the link graph.
        command = "wikitool edit long#Target --replace"
        task = Task(command, root, lambda index: b"See [[other]].\n" * (index + 1))
        print_row(name, *measure_tasks([task], ROUNDS, env))


def measure_batch(scratch_directory, env, copies=1):
    page_count = BATCH_PAGE_COUNT * copies
    print_header(f"`edit` of {page_count:,} pages")
    original = unpack_wiki(scratch_directory)
    candidates = [file for file in sorted(original.rglob("*.md")) if is_batch_candidate(file)]
    selected = [
        candidates[i * len(candidates) // BATCH_PAGE_COUNT] for i in range(BATCH_PAGE_COUNT)
    ]
    for file in selected:
        text = file.read_text().replace("---\n", "---\ntag: [batch-0]\nbatch: true\n", 1)
        file.write_text(f"{text}\nRevision 0 of this page.\n")
    root = scratch_directory / "copies"
    for copy in range(copies):
        shutil.copytree(original, root / str(copy))
    commit_wiki(root, env)
    tasks = {
        name: Task(
            f"wikitool edit --where batch=true {options} | grep '^edited {page_count:,} pages'",
            root,
            lambda index: b"A sentence of round %d.\n" % index,
        )
        for name, options in BATCH_EDITS.items()
    }
    measure_tasks(tasks.values(), ROUNDS if copies == 1 else 1, env)
    for name, task in tasks.items():
        print_row(f"`{name}`", task)


def is_batch_candidate(file):
    """Return whether `file` is a page whose front matter `--set` can edit."""
    front_matter = parse_front_matter(file.read_bytes())
    is_page = file.name not in ("index.md", "log.md")
    return is_page and front_matter.start and not front_matter.error_message


def measure_storage(scratch_directory, env):
    print_header("attachments and snapshots")
    root = scratch_directory / "wiki"
    (root / "images").mkdir(parents=True)
    for index in range(5):
        (root / f"page-{index}.md").write_text(f"# Page {index}\n\n![Plot](images/{index}.png)\n")
    commit_wiki(root, env)
    (root / "raw").mkdir(exist_ok=True)
    for index in range(8):
        (root / f"raw/{index}.pdf").write_bytes(os.urandom(5 * MEGABYTE))
    removal = Task("wikitool rm page-$N", root)
    print_row("`rm` beside 40 MB of uncommitted sources", *measure_tasks([removal], 5, env))
    snapshot_files = filter(Path.is_file, (root / ".wikitool/snapshots").rglob("*"))
    snapshot_bytes = sum(file.stat().st_size for file in snapshot_files)
    for index in range(80):
        (root / f"images/{index}.png").write_bytes(os.urandom(5 * MEGABYTE))
    move = Task("wikitool mv images figures", root)
    print_row("`mv` of 400 MB of attachments", *measure_tasks([move], 1, env))
    print(f"\nThe five `rm` left {snapshot_bytes / MEGABYTE:.1f} MB of snapshots.")


BENCHMARKS = {
    "sections": measure_sections,
    "batch": measure_batch,
    "storage": measure_storage,
    "tenfold": partial(measure_batch, copies=10),
}

if __name__ == "__main__":
    for name in sys.argv[2:] or ["sections", "batch", "storage"]:
        with tempfile.TemporaryDirectory() as temporary:
            directory = Path(temporary).resolve()
            BENCHMARKS[name](directory, build_environment(directory))
