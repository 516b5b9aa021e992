"""Checks results and speed on real wikis: python benchmarks/wikis.py DIRECTORY [NAME...]

DIRECTORY contains ideas-wiki.tar.xz and tpu-wiki.tar.xz. The names are ideas, tpu, tenfold, flat
and extremes. qmd, lychee and foam are timed too if they are on PATH.
"""

import json
import posixpath
import re
import shutil
import sys
import tempfile
import time
from itertools import batched
from pathlib import Path
from typing import NamedTuple

from timing import Task, build_environment, measure_tasks, print_header, print_row, run_shell


class Sample(NamedTuple):
    archive: str
    query: str
    page: str
    expected: dict
    copies: int = 1
    is_flat: bool = False  # one directory, wikilinks and no index


SAMPLES = {
    "ideas": Sample(
        "ideas-wiki",
        "proof of work",
        "en/concepts/mining",
        {"missing pages": 1, "linking pages": 27, "links": 56},
    ),
    "tpu": Sample(
        "tpu-wiki",
        "splash attention",
        "concepts/splash-attention",
        {"missing pages": 642 + 1, "linking pages": 51},  # Markdown links, and the one wikilink
    ),
    "tenfold": Sample("tpu-wiki", "splash attention", "0/concepts/splash-attention", {}, copies=10),
    "flat": Sample("tpu-wiki", "splash attention", "0-concepts-splash-attention", {}, 10, True),
}
ROUNDS = 5
PEER_ROUNDS = 21
LINT_CODES = (0, 1)
FIRST_COMMIT = "git add -A && git commit -qm start"


class WikiBenchmark:
    def __init__(self, sample, scratch_directory):
        self.sample = sample
        self.env = build_environment(scratch_directory)
        self.root = unpack_sample(sample, scratch_directory)
        self.peer = scratch_directory / "peer"
        if sample.copies == 1:
            shutil.copytree(self.root, self.peer)
            run_shell("git init -qb main", self.peer, self.env).check_returncode()
            self.publish_initial_commit(self.peer, scratch_directory / "peer.git")
        self.run("wikitool init --approval relayed")
        allowlist = {"remotes": [str(scratch_directory / "ours.git")]}
        (self.root / ".wikitool-remotes.json").write_text(json.dumps(allowlist))
        self.publish_initial_commit(self.root, scratch_directory / "ours.git")

    def publish_initial_commit(self, directory, remote):
        connect = f"git init -q --bare {remote} && git remote add origin {remote}"
        # The commit is backdated, so that it does not count toward the daily totals.
        env = self.env | {"GIT_COMMITTER_DATE": "2020-01-01T00:00:00Z"}
        push = "git push -qu --no-verify origin HEAD"
        run_shell(f"{connect} && {FIRST_COMMIT} && {push}", directory, env).check_returncode()

    def run(self, command):
        return run_shell(command, self.root, self.env | {"WIKITOOL_RUN": str(time.time())}).stdout

    def run_json(self, command):
        return json.loads(self.run(f"wikitool {command} --json"))

    def verify_results(self):
        page = self.sample.page
        counts, links = self.run_json("lint")["counts"], self.run_json(f"links {page}")["in"]
        actual = {
            "missing pages": counts["missing-page"],
            "linking pages": len({link["path"] for link in links}),
            "links": self.run_json(f"mv {page} {page}-moved")["links"],
        }
        assert self.run_json("lint")["counts"] == counts
        assert len(self.run_json(f"links {page}-moved")["in"]) == len(links)
        assert self.run_json(f"mv {page}-moved {page}")["ok"]
        assert self.run("git status --porcelain") == ""
        assert self.sample.expected.items() <= actual.items(), actual
        print(f"\n{actual}, as expected; a move and its undoing change no byte; lint: {counts}")

    def compare_with_peer(self, title, wikitool_task, peer_task, rounds):
        name = peer_task.command.split()[0]
        if not (self.peer.exists() and shutil.which(name)):
            peer_task = None
        measure_tasks(
            [wikitool_task, peer_task] if peer_task else [wikitool_task], rounds, self.env
        )
        print_row(title, wikitool_task, peer_task, name)

    def delete_page_cache(self, _):
        (self.root / ".wikitool/catalog.sqlite").unlink(missing_ok=True)

    def measure_against_peers(self):
        root, peer, (_, query, page, _, copies, _) = self.root, self.peer, self.sample
        print_header(f"{sum(1 for _ in root.rglob('*.md')):,} pages")
        cold_rounds = 5 if copies == 1 else 1
        lychee = "lychee --offline --no-progress --include-fragments -f json ."
        if self.sample.archive == "ideas-wiki":
            lychee += ' --include-wikilinks --fallback-extensions md --base-url "$PWD"'
        cold_lint = Task("wikitool lint", root, self.delete_page_cache, LINT_CODES)
        self.compare_with_peer(
            "first `lint`", cold_lint, Task(lychee, peer, exit_codes=(0, 2)), cold_rounds
        )
        lint = Task("wikitool lint", root, build_page_editor(root, 1, start=60), LINT_CODES)
        self.compare_with_peer(
            "`lint` after an edit", lint, Task(lychee, peer, exit_codes=(0, 2)), 3
        )
        self.run("git checkout .")
        plain_git = "git add -A && git commit -qm x && git push -q origin main"
        git = Task(plain_git, peer, build_page_editor(peer, 10, batch_count=4))
        self.compare_with_peer(
            "`publish` of 10 pages",
            Task("wikitool publish", root, build_page_editor(root, 10, batch_count=4)),
            git,
            PEER_ROUNDS,
        )
        self.run("wikitool lint")
        foam = Task(f"foam links --path {page}.md --incoming --format json", peer)
        self.compare_with_peer("`links`", Task(f"wikitool links {page}", root), foam, 1)
        qmd = Task("qmd collection add . --name w", peer)
        search = f"wikitool search '{query}' --json"
        qmd_search = f"qmd search '{query}' --json"
        self.compare_with_peer("first `search`", Task(search, root), qmd, 1)
        self.compare_with_peer("`search`", Task(search, root), Task(qmd_search, peer), PEER_ROUNDS)
        self.compare_with_peer(
            "`search`, as the first call of a run",
            Task(search, root, is_first_call=True),
            Task(qmd_search, peer),
            PEER_ROUNDS,
        )
        self.compare_with_peer(
            "`search` after an edit",
            Task(search, root, build_page_editor(root, 1, start=60)),
            Task(f"qmd update && {qmd_search}", peer, build_page_editor(peer, 1, start=60)),
            3,
        )
        self.run("git checkout .")

    def measure_against_git_status(self):
        """Each round is one unit of an agent's work, so each command sees the previous changes."""
        page = self.sample.page
        if not self.sample.is_flat:
            self.run("wikitool index; git commit -qam index; git push -q --no-verify")
        self.run("wikitool lint")
        new = f"{Path(page).parent}/new-$N"
        commands = {
            "ingest": "echo Source $N on attention > ../s$N.txt; wikitool ingest ../s$N.txt",
            "search": f"wikitool search '{self.sample.query}'",
            "search --exact": f"wikitool search --exact '{Path(page).name}'",
            "search --exact (no hit)": "wikitool search --exact 'no such [text]'",
            "ls": "wikitool ls",
            "read": f"wikitool read {page}",
            "read --outline": f"wikitool read {page} --outline",
            "links": f"wikitool links {page}",
            "write": f"printf '# Page\\n## Part\\n[[nowhere]]\\n' | wikitool write {new}",
            "edit": f"echo Line $N. | wikitool edit {page} --append",
            "links PAGE#HEADING": f"wikitool links {new}#Part",
            "mv PAGE#OLD PAGE#NEW": f"wikitool mv {new}#Part {new}#Piece",
            "lint": "wikitool lint",
            "lint PATH": f"wikitool lint {page}",
            "lint --changed": "wikitool lint --changed",
            "write (citing the source)": f"echo See raw/s$N.txt. | wikitool write {new}-b",
            "merge": f"wikitool merge {new}-b {new}",
            "index": "wikitool index",
            "log": "wikitool log entry",
            "diff": "wikitool diff",
            "rm": f"wikitool rm {new}",
            "status": "wikitool status",
            "inbox": "wikitool inbox",
            "report": "wikitool report",
            "sync": "wikitool sync",
        }
        if self.sample.is_flat:
            del commands["index"]
        self.compare_with_git_status(commands)
        self.run(f"wikitool mv {page} {page}-0; wikitool lint")
        self.compare_with_git_status(
            {"mv": f"wikitool mv {page}-$N {page}-$((N+1))"}, after="wikitool lint"
        )
        second_move = f"wikitool mv {page}-$((N+{ROUNDS})) {page}-$((N+{ROUNDS + 1}))"
        self.compare_with_git_status({"mv (after another)": second_move})
        self.compare_with_git_status({"restore": "wikitool restore 1"})

    def compare_with_git_status(self, commands, after="true"):
        status = Task("git status", self.root, lambda _: self.run(after))
        tasks = {
            title: Task(command, self.root, exit_codes=LINT_CODES if "lint" in title else (0,))
            for title, command in commands.items()
        }
        measure_tasks([status, *tasks.values()], ROUNDS, self.env)
        for title, task in tasks.items():
            print_row(f"`{title}`", task, status, "git status")


def unpack_sample(sample, scratch_directory):
    shutil.unpack_archive(Path(sys.argv[1], f"{sample.archive}.tar.xz"), scratch_directory)
    root = scratch_directory / sample.archive / "wiki"
    if sample.copies == 1:
        return root
    for copy in range(sample.copies):
        if sample.is_flat:
            flatten_wiki(root, scratch_directory / "copies", copy)
        else:
            shutil.copytree(root, scratch_directory / "copies" / str(copy))
    return scratch_directory / "copies"


def flatten_wiki(root, directory, copy):
    def get_flat_name(path):
        return f"{copy}-{posixpath.normpath(path).removesuffix('.md').replace('/', '-')}"

    directory.mkdir(exist_ok=True)
    for file in root.rglob("*.md"):
        path = file.relative_to(root)
        parts = re.split(r"\[([^\[\]|\n]*)\]\(([^():#\s]+\.md)(#[^()\s]*|)\)", file.read_text())
        text = parts[0]
        for label, target, fragment, rest in batched(parts[1:], 4, strict=True):
            text += f"[[{get_flat_name(path.parent / target)}{fragment}|{label}]]{rest}"
        (directory / f"{get_flat_name(path)}.md").write_text(text)


def build_page_editor(directory, count, start=0, batch_count=3):
    """Each round edits one of `batch_count` batches, which keeps a day's sum under its limit."""

    def edit_pages(index):
        first_index = start + index % batch_count * count
        for file in sorted(directory.rglob("*-*.md"))[first_index:][:count]:
            file.write_bytes(file.read_bytes() + b"\nOne more line.\n")

    return edit_pages


def measure_extremes(scratch_directory):
    env = build_environment(scratch_directory)
    print_header("synthetic extremes")
    long, hub = scratch_directory / "long", scratch_directory / "hub"
    run_shell(
        f"wikitool init {long} && wikitool init {hub}", scratch_directory, env
    ).check_returncode()
    for title, start, part, count in [
        ("`[[`", "", "[[", 4_500_000),
        ("links to one page", "", "[[a]] ", 1_500_000),
        ("links to different pages", "", "- [l](p{}.md)\n", 500_000),
        ("the same, with a definition", "[r]: a.md\n", "- [l](p{}.md)\n", 500_000),
    ]:
        with (long / "a.md").open(
            "w"
        ) as file:  # streamed, since this process's memory would be counted
            file.write(start)
            file.writelines(map(part.format, range(count)))
        (long / ".wikitool/catalog.sqlite").unlink(missing_ok=True)
        lint = Task("wikitool lint", long, exit_codes=LINT_CODES)
        print_row(f"`lint` of 9 MB of {title}", *measure_tasks([lint], 1, env))
    (hub / "hub.md").write_text("# Hub\n")
    for index in range(30_000):
        page = hub / str(index // 300) / f"{index}.md"
        page.parent.mkdir(exist_ok=True)
        page.write_text(f"---\ntitle: Page {index}\n---\nSome words on [[hub]].\n")
    run_shell(f"{FIRST_COMMIT} && wikitool lint", hub, env).check_returncode()
    print_row(
        "`mv` with 30,000 backlinks", *measure_tasks([Task("wikitool mv hub centre", hub)], 1, env)
    )


def measure_sample(sample, scratch_directory):
    benchmark = WikiBenchmark(sample, scratch_directory)
    if sample.expected:
        benchmark.verify_results()
    benchmark.measure_against_peers()
    benchmark.measure_against_git_status()


for name in sys.argv[2:] or [*SAMPLES, "extremes"]:
    with tempfile.TemporaryDirectory() as temporary:
        if name == "extremes":
            measure_extremes(Path(temporary).resolve())
        else:
            measure_sample(SAMPLES[name], Path(temporary).resolve())
