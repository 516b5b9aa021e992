"""What the server's hook adds to a push of 10 pages. Usage: server.py WIKI"""

import shutil
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

from timing import Task, build_environment, measure_tasks, print_header, print_row, run_shell

ROUNDS = 11
OLD_COMMITS = 20_000
PUSHES_TODAY = 100


class Setup:
    """A clone of the wiki, and its bare remote."""

    def __init__(self, wiki, directory, env, *, hook, old_commits=0):
        self.clone, self.env = directory / "clone", env
        shutil.copytree(wiki, self.clone, symlinks=True, ignore=shutil.ignore_patterns(".git"))
        self.run("wikitool init && git add -A && git commit -qm Start")
        commit = "commit refs/heads/main\ncommitter A <a@b> 1000000000 +0000\ndata 0\n"
        history = f"{commit}from refs/heads/main^0\n" + commit * old_commits
        self.run("git fast-import --quiet && git clone -q --bare . ../remote.git", history)
        self.run("git -C ../remote.git gc -q && git gc -q && git remote add origin ../remote.git")
        if hook:
            self.run("cd ../remote.git && wikitool hooks install server")
        pages = sorted(self.clone.glob("*/**/*.md"))
        ordinary_pages = [page for page in pages if not {"raw", "instructions"} & {*page.parts}]
        self.pages = ordinary_pages[:: len(ordinary_pages) // 10][:10]

    def run(self, command, stdin=None):
        result = run_shell(command, self.clone, self.env, stdin)
        assert result.returncode == 0, result.stderr

    def commit(self, number):
        for page in self.pages:
            page.write_bytes(page.read_bytes() + f"\nFinding {number} is added.\n".encode())
        self.run("git commit -qam Edit")

    def build_task(self):
        return Task("git push -q origin main", self.clone, self.commit)


def main(wiki):
    with TemporaryDirectory() as name:
        scratch_directory = Path(name)
        env = build_environment(scratch_directory)
        plain = Setup(wiki, scratch_directory / "plain", env, hook=False)
        setups = {
            "a new history": Setup(wiki, scratch_directory / "new", env, hook=True),
            f"{OLD_COMMITS:,} older commits": Setup(
                wiki, scratch_directory / "old", env, hook=True, old_commits=OLD_COMMITS
            ),
            f"{PUSHES_TODAY} earlier pushes today": Setup(
                wiki, scratch_directory / "busy", env, hook=True
            ),
        }
        *_, busy = setups.values()
        for number in range(PUSHES_TODAY):
            busy.commit(f"{number} of the morning")
            busy.run("git push -q origin main")
        baseline, *tasks = measure_tasks(
            [setup.build_task() for setup in (plain, *setups.values())], ROUNDS, env
        )
    print_header(f"A push of 10 pages to {wiki.name}")
    for label, hooked_task in zip(setups, tasks, strict=True):
        print_row(f"with the hook, {label}", hooked_task, baseline, "no hook")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
