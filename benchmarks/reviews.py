"""Times the review commands: python benchmarks/reviews.py DIRECTORY [inbox] [review] [diff]

DIRECTORY contains ideas-wiki.tar.xz and tpu-wiki.tar.xz.
"""

import json
import random
import shutil
import sys
import tempfile
from pathlib import Path

from timing import Task, build_environment, measure_tasks, print_header, print_row, run_shell

PROPOSALS = 100
PAGES = 1000


def run_checked(command, directory, env):
    result = run_shell(command, directory, env)
    assert result.returncode == 0, (command, result.stdout, result.stderr)
    return result.stdout


def allow_remote(root, remote):
    entry = {"url": str(remote), "proposals": True}
    (root / ".wikitool-remotes.json").write_text(json.dumps({"remotes": [entry]}))


def create_published_wiki(archive, scratch_directory, env, copies=1):
    shutil.unpack_archive(Path(sys.argv[1], f"{archive}.tar.xz"), scratch_directory)
    root, remote = scratch_directory / "wiki", scratch_directory / "remote.git"
    for copy in range(copies):
        shutil.copytree(scratch_directory / archive / "wiki", root / str(copy))
    run_checked(
        f"git init -qb main --bare {remote} && git init -qb main && wikitool init", root, env
    )
    run_checked(f"git remote add origin {remote} && git add -A && git commit -qm Start", root, env)
    run_checked("git push -qu origin main", root, env)
    allow_remote(root, remote)
    return root, remote


def reword_pages(pages, rng):
    """Changes one word in ten of the three longest paragraphs."""
    for page in pages:
        lines = page.read_text(errors="replace").split("\n")
        for number in sorted(range(len(lines)), key=lambda n: -len(lines[n]))[:3]:
            words = lines[number].split(" ")
            lines[number] = " ".join("other" if rng.random() < 0.1 else word for word in words)
        page.write_text("\n".join(lines))


def append_sentence(pages, rng):
    for page in pages:
        with page.open("a") as file:
            file.write(f"\nA sentence with {rng.randrange(999)} in it.\n")


def measure_inbox(scratch_directory, env):
    """The branches are made with git, and the remote moves on after them."""
    root, remote = create_published_wiki("ideas-wiki", scratch_directory, env)
    pages, rng = sorted(root.rglob("*-*.md")), random.Random(0)
    for number in range(PROPOSALS):
        reword_pages(rng.sample(pages, 30), rng)
        message = f"Job {number}\n\nWikitool-Proposal: main"
        run_checked(f"git commit -qam '{message}' && git branch wikitool/job-{number}", root, env)
        run_checked("git reset -q --hard origin/main", root, env)
    run_checked("git push -q origin 'refs/heads/wikitool/*' && echo New > new.md", root, env)
    run_checked("wikitool publish", root, env)
    clone = scratch_directory / "clone"

    def create_fresh_clone(_):
        shutil.rmtree(clone / ".wikitool", ignore_errors=True)
        shutil.rmtree(clone / ".git", ignore_errors=True)
        shutil.rmtree(scratch_directory / "fresh", ignore_errors=True)
        run_checked(f"git clone -q --single-branch file://{remote} fresh", scratch_directory, env)
        shutil.copytree(scratch_directory / "fresh", clone, dirs_exist_ok=True)
        allow_remote(clone, remote)

    clone.mkdir()
    first, later = Task("wikitool inbox", clone, create_fresh_clone), Task("wikitool inbox", clone)
    measure_tasks([first, later], 3, env)
    assert len(json.loads(run_checked("wikitool inbox --json", clone, env))["holds"]) == PROPOSALS
    print_row(f"first `inbox` in a fresh clone, {PROPOSALS} proposals", first)
    print_row("the next `inbox`", later)


def measure_review(scratch_directory, env):
    root, _ = create_published_wiki("tpu-wiki", scratch_directory, env)
    rng = random.Random(0)
    pages = rng.sample(sorted(root.rglob("*-*.md")), PAGES)
    for change, title in ((append_sentence, "a sentence added to"), (reword_pages, "rewording of")):
        change(pages, rng)
        assert run_shell("wikitool publish", root, env).returncode == 41
        text, page = Task("wikitool review", root), Task("wikitool review --html ../r.html", root)
        measure_tasks([text, page], 3, env)
        print_row(f"`review` of {title} {PAGES:,} pages", text)
        print_row("the same with `--html`", page)


def measure_diff(scratch_directory, env):
    root, _ = create_published_wiki("tpu-wiki", scratch_directory, env, copies=10)
    rng = random.Random(0)
    reword_pages(rng.sample(sorted(root.rglob("*-*.md")), 10), rng)
    wikitool_task, peer = measure_tasks(
        [Task("wikitool diff", root), Task("git status", root)], 7, env
    )
    print_row("`diff` of 10 pages, on ten times tpu-wiki", wikitool_task, peer, "git status")


print_header("Pending reviews")
for measure in (measure_inbox, measure_review, measure_diff):
    if measure.__name__.removeprefix("measure_") in sys.argv[2:] or not sys.argv[2:]:
        with tempfile.TemporaryDirectory() as temporary:
            measure(Path(temporary).resolve(), build_environment(Path(temporary).resolve()))
