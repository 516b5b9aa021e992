"""Compares two versions: python benchmarks/release.py DIRECTORY OTHER_WIKITOOL

DIRECTORY is the same as for `wikis.py`. Each version works in its own copy of each wiki.
"""

import shutil
import sys
import tempfile
from pathlib import Path

from timing import (
    WIKITOOL,
    Task,
    build_environment,
    measure_tasks,
    print_header,
    print_row,
    run_shell,
)

SAMPLES = {
    "ideas-wiki": ("proof of work", "en/concepts/mining", 11),
    "tpu-wiki": ("splash attention", "concepts/splash-attention", 5),
}


def build_task(executable, root, command, *, is_first):
    def delete_page_cache(_):
        (root / ".wikitool/catalog.sqlite").unlink(missing_ok=True)

    exit_codes = (0, 1) if command == "lint" else (0,)
    return Task(
        f"{executable} {command}", root, delete_page_cache if is_first else None, exit_codes
    )


def compare_versions(name, scratch_directory):
    query, page, rounds = SAMPLES[name]
    env, versions = build_environment(scratch_directory), []
    for number, executable in enumerate([WIKITOOL, sys.argv[2]]):
        shutil.unpack_archive(Path(sys.argv[1], f"{name}.tar.xz"), scratch_directory / str(number))
        root = scratch_directory / str(number) / name / "wiki"
        start = f"{executable} init && {executable} mv {page} {page}-0"
        run_shell(f"{start} && git add -A && git commit -qm start", root, env).check_returncode()
        versions.append((executable, root))
    print_header(name)
    for title, command in {
        "first `search`": f"search '{query}'",
        "`search`": f"search '{query}'",
        "first `lint`": "lint",
        "`lint`": "lint",
        "`links`": f"links {page}-0",
        "`mv`": f"mv {page}-$N {page}-$((N+1))",
    }.items():
        tasks = [
            build_task(*version, command, is_first=title.startswith("first"))
            for version in versions
        ]
        print_row(title, *measure_tasks(tasks, rounds, env), "the other")


for sample in SAMPLES:
    with tempfile.TemporaryDirectory() as temporary:
        compare_versions(sample, Path(temporary).resolve())
