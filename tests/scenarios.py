"""Scripted healthy and stalled runs, and builders for their ATIF trajectories.

A call is the tuple (tool name, arguments, output, failed). An output of None was not recorded.
"""

import random
import uuid
from datetime import UTC, datetime, timedelta

FILE_LINES = [f"statement_{number} = {number}" for number in range(400)]


def shell_call(command, output="", failed=False):
    return "Bash", {"command": command}, output, failed


def read_call(path, start, line_count):
    output = "\n".join(
        f"{n + 1:6}\t{path} {FILE_LINES[n]}" for n in range(start, start + line_count)
    )
    return "Read", {"file_path": path, "offset": start, "limit": line_count}, output, False


def edit_call(old, new, failed=False, path="a.py"):
    output = f"No {old}" if failed else "ok"
    return "Edit", {"file_path": path, "old_string": old, "new_string": new}, output, failed


def tool_call(name, output, **arguments):
    return name, arguments, output, False


def build_trajectory(*steps):
    """Each of `steps` is a call, a list of parallel calls, "compaction" or "user"."""
    start = datetime(2027, 1, 4, tzinfo=UTC)
    atif_steps = [
        _build_step(step) | {"timestamp": (start + timedelta(seconds=3 * number)).isoformat()}
        for number, step in enumerate(steps)
    ]
    return {"session_id": "run", "steps": atif_steps}


def _build_step(step):
    if step == "user":
        return {"source": "user", "message": "Go on."}
    if step == "compaction":
        return {"source": "system", "extra": {"context_management": {}}}
    tool_calls, results = [], []
    calls = step if isinstance(step, list) else [step]
    for number, (name, arguments, output, failed) in enumerate(calls):
        tool_calls.append({"tool_call_id": number, "function_name": name, "arguments": arguments})
        if output is not None:
            extra = {"exit_code": int(failed)}
            results.append({"source_call_id": number, "content": output, "extra": extra})
    return {"source": "agent", "tool_calls": tool_calls, "observation": {"results": results}}


def encode_as_letters(number):
    """Return a unique word for `number` with no digits, which the engine may ignore as noise."""
    return "".join(chr(ord("g") + int(digit)) for digit in str(number))


def repeat_steps(count, build_steps):
    """Concatenate `build_steps(index)` for each index below `count`."""
    return [step for number in range(count) for step in build_steps(number)]


UUIDS = [str(uuid.UUID(int=random.Random(number).getrandbits(128))) for number in range(40)]
LIST_PAGE = "\n".join(f"link to {encode_as_letters(number)}" for number in range(20))


def cat_call(name):
    lines = (f"{name} {encode_as_letters(number)}" for number in range(12))
    return shell_call(f"cat {name}.md", "\n".join(lines))


def cat_calls(count):
    return [cat_call(encode_as_letters(number)) for number in range(count)]


def list_new_directory(number):
    word = encode_as_letters(number)
    return shell_call(f"ls dir{word}", f"file{word}")


TEST_FAILURE = shell_call("pytest", "FAILED test_total - assert 1 == 2\n1 failed", True)
HEALTHY_RUNS = {
    "a parameter sweep": repeat_steps(
        60, lambda n: [shell_call(f"train --rate 0.{n}", f"final loss 0.{n * 37 % 100}")]
    ),
    "a parameter sweep that fails": repeat_steps(
        40, lambda n: [shell_call(f"bench --threads {n}", f"latency {900 + n} is too high", True)]
    ),
    "a parameter sweep by edits": repeat_steps(
        40,
        lambda n: [
            edit_call(f"rate = {n}", f"rate = {n + 1}"),
            shell_call("evaluate", f"accuracy 0.{500 + n} is below the threshold", True),
        ],
    ),
    "a bisection": repeat_steps(
        16,
        lambda n: [
            TEST_FAILURE,
            shell_call("git bisect bad", f"Bisecting: {16 - n} left\n{encode_as_letters(n)}"),
        ],
    ),
    "a bisection by checkouts": repeat_steps(
        16, lambda n: [shell_call(f"git checkout -q HEAD~{n}"), TEST_FAILURE]
    ),
    "flaky retries without a pause": repeat_steps(
        20,
        lambda n: [
            *[shell_call(f"fetch part{n}", "connection reset", True)] * 3,
            shell_call(f"fetch part{n}"),
        ],
    ),
    "an audit with few matches": repeat_steps(
        90, lambda n: [shell_call(f"grep -r name_{n} .", "" if n % 9 else f"name_{n}()", n % 9 > 0)]
    ),
    "a falling count of failures": repeat_steps(
        30, lambda n: [edit_call(f"{n}", f"{n}!"), shell_call("pytest", f"{40 - n} failed", True)]
    ),
    "a preexisting failure during a second pass": repeat_steps(
        40, lambda n: [edit_call(f"{n}", f"{n}!", path=f"{n % 8}.md"), TEST_FAILURE]
    ),
    "a preexisting failure while sources are read into one page": repeat_steps(
        30, lambda n: [cat_call(encode_as_letters(n)), edit_call(f"{n}", f"{n}!"), TEST_FAILURE]
    ),
    "re-reads between edits": repeat_steps(24, lambda n: [*cat_calls(5), edit_call(f"{n}", "")]),
    "two checks after each unobserved edit": repeat_steps(
        30, lambda n: [shell_call(f"fix {n}"), shell_call("lint", "ok"), shell_call("pytest", "ok")]
    ),
    "edits of one file that each need a second attempt": repeat_steps(
        20, lambda n: [edit_call(f" {n}", "", failed=True), edit_call(f"{n}", "")]
    ),
    "one file that breaks and is fixed in turn": repeat_steps(
        20,
        lambda n: [
            edit_call(f"{n}", "?"),
            TEST_FAILURE,
            edit_call(f"{n}", "!"),
            shell_call("pytest", "ok"),
        ],
    ),
    "printing variables": repeat_steps(
        30, lambda n: [shell_call(f"echo $V{n}", f"value {encode_as_letters(n)}")]
    ),
    "identical reads before each commit": repeat_steps(
        4,
        lambda n: [
            *(read_call("a.py", k * 10, 10) for k in range(20)),
            edit_call(f"{n}", ""),
            shell_call("git commit -am x", f"{n}"),
        ],
    ),
    "a check that keeps passing": repeat_steps(
        40, lambda n: [edit_call(f"{n}", f"{n}!"), shell_call("pytest", "50 passed")]
    ),
    "a preexisting failure during bulk edits": repeat_steps(
        40,
        lambda n: [
            edit_call("a", "b", path=f"{n}.md"),
            shell_call("check-links", "old.md is broken", True),
        ],
    ),
    "a preexisting failure during bulk shell edits": repeat_steps(
        40,
        lambda n: [shell_call(f"sed -i s/a/b/ {n}.md"), shell_call("check-links", "broken", True)],
    ),
    "edits that print ok": repeat_steps(
        40,
        lambda n: [shell_call(f"python -c \"open('{n}.md', 'w').write('x'); print('ok')\"", "ok")],
    ),
    "edits that print a count": repeat_steps(
        40, lambda n: [shell_call(f"sed -i s/a/b/ {n}.md && grep -c b {n}.md", "1")]
    ),
    "an audit by counts": repeat_steps(60, lambda n: [shell_call(f"grep -c ^title: {n}.md", "1")]),
    "tests behind a pipe": repeat_steps(
        70,
        lambda n: [
            shell_call("pytest | tail", f"test_{n}\n1 failed"),
            edit_call(f"{n}", f"{n}!"),
            shell_call("pytest | tail", "ok"),
        ],
    ),
    "a sleep that prints output": repeat_steps(
        20,
        lambda n: [shell_call("sleep 30 && echo done", "done"), shell_call("ci status", "running")],
    ),
    "a sleep with a variable duration": repeat_steps(
        20, lambda n: [shell_call("sleep $pause; ci status", "running")]
    ),
    "a command that blocks": repeat_steps(
        20, lambda n: [shell_call("kubectl wait --timeout=60s pod/a", "timed out", True)]
    ),
    "paging": repeat_steps(40, lambda n: [read_call("a.py", n * 10, 10)]),
    "paging a log of similar lines": repeat_steps(
        40, lambda n: [("Read", {"file_path": "log", "offset": n}, f"10:00:{n:02} ok", False)]
    ),
    "an audit of empty searches": repeat_steps(
        60, lambda n: [shell_call(f"grep -r name_{n} src", failed=True)]
    ),
    "searches that report no matches": repeat_steps(
        60, lambda n: [("Grep", {"pattern": f"name_{n}"}, "No matches found", False)]
    ),
    "silent moves": repeat_steps(60, lambda n: [shell_call(f"git mv m{n}.py core/")]),
    "ids that were listed": [
        shell_call("jobs list", "\n".join(UUIDS)),
        *(shell_call(f"jobs cancel {i}", f"cancelled {i}") for i in UUIDS),
    ],
    "a shrinking list of failures": repeat_steps(
        30,
        lambda n: [
            shell_call("pytest", "\n".join(FILE_LINES[n:30]), True),
            shell_call("cat a", "a"),
        ][: 1 + n % 2],
    ),
    "waiting": repeat_steps(20, lambda n: [shell_call("sleep 60; ci status", "running")]),
    "waiting in two calls": repeat_steps(
        20, lambda n: [shell_call("sleep 60"), shell_call("ci status", "running")]
    ),
    "identical parallel calls": [
        [shell_call("git status", "clean")] * 10,
        [shell_call("git status", "clean")] * 10,
    ],
    "identical calls after each user message": repeat_steps(
        20, lambda n: ["user", shell_call("health", "ok"), shell_call("queue", "0")]
    ),
    "commits": repeat_steps(
        100,
        lambda n: [
            edit_call(f"{n}", f"{n}!"),
            shell_call("git commit -am x", f"[main {n}a2b3c4d] x"),
        ],
    ),
    "failing tests that are fixed": repeat_steps(
        70,
        lambda n: [
            shell_call("pytest", f"test_{n} failed", True),
            edit_call(f"{n}", f"{n}!"),
            shell_call("pytest", "ok"),
        ],
    ),
    "a script with identical output for each page": repeat_steps(
        25, lambda n: [shell_call(f"python3 fix.py p{n}.md", "Front matter updated.")]
    ),
    "an unfamiliar tool that appends": repeat_steps(
        25,
        lambda n: [tool_call("mcp__notes__append", "Successfully appended content", note=f"p{n}")],
    ),
    "labels in a tracker": repeat_steps(
        400, lambda n: [tool_call("label", '{"ok":true}', task=f"T-{n}")]
    ),
    "labels by ids from the user": [tool_call("label", '{"ok":true}', task=i) for i in UUIDS],
    "a long run of new pages": repeat_steps(
        400, lambda n: [tool_call("Write", "ok", file_path=f"{n}.md", content="A page.")]
    ),
    "edits from a tool that runs code": repeat_steps(
        40,
        lambda n: [
            tool_call("exec", "{}", input=f"await tools.patch('{n}.py')"),
            shell_call("lint", "ok"),
        ],
    ),
    "empty polls": repeat_steps(
        60, lambda n: [tool_call("write_stdin", "", session_id=1, chars="")]
    ),
    "empty polls in a shell": repeat_steps(60, lambda n: [shell_call("", "[still running]")]),
    "sleeping in another language": repeat_steps(
        20, lambda n: [tool_call("python", "running", code="time.sleep(60); print(job.state)")]
    ),
    "here-documents behind a banner": repeat_steps(
        40,
        lambda n: [shell_call(f"cat > {n}.py <<EOF\nx = {n}\nEOF", "[Finished with exit code 0]")],
    ),
    "returning to a list page": repeat_steps(
        40,
        lambda n: [
            tool_call("click", f"Order {encode_as_letters(n)}", row=n),
            tool_call("go_back", LIST_PAGE),
        ],
    ),
    "paginating with one button": repeat_steps(
        40,
        lambda n: [
            tool_call(
                "click",
                f"{LIST_PAGE}\n{encode_as_letters(n)} a\n{encode_as_letters(n)} b",
                on="next",
            )
        ],
    ),
    "changing numeric output": repeat_steps(
        40, lambda n: [shell_call("probe read", f"{n}01,{n}17\n{n}52,{n}99")]
    ),
    "one screen for a batch of keys": repeat_steps(
        40,
        lambda n: [
            [
                tool_call("bash_command", f"$ try\n{encode_as_letters(n)}", keystrokes="clear\n"),
                tool_call("bash_command", None, keystrokes="make\n"),
                tool_call("bash_command", None, keystrokes=f"try {n}\n"),
            ]
        ],
    ),
    "results that were not recorded": repeat_steps(40, lambda n: [shell_call("make", None)]),
    "scattered re-reads": repeat_steps(
        12, lambda n: [read_call(f"{n}.py", 0, 9), *(read_call(f"{n}.py", k, 5) for k in range(4))]
    ),
    "an audit with identical results": repeat_steps(
        40, lambda n: [shell_call(f"head -2 {n}.md", "---\ntype: concept")]
    ),
    "empty searches in an unknown wrapper": repeat_steps(
        40,
        lambda n: [
            shell_call(f"grep -r name_{n} src", "[In /src]\n[Python 3]\n[Exit code 1]", True)
        ],
    ),
    "a wait tool followed by a snapshot": repeat_steps(
        20,
        lambda n: [tool_call("browser_wait_for", "done", time=9), tool_call("snapshot", "Loading")],
    ),
    "scrolling through screenshots": repeat_steps(
        20, lambda n: [tool_call("scroll", [{"type": "image", "source": {"path": f"{n}.png"}}])]
    ),
    "tasks that differ only in their description": repeat_steps(
        25, lambda n: [tool_call("create_task", "created", description=encode_as_letters(n))]
    ),
    "labels with a pause between them": repeat_steps(
        200, lambda n: [shell_call(f"sleep 2; label {n}", "ok")]
    ),
    "re-reading after each compaction": repeat_steps(
        3,
        lambda n: [
            "compaction",
            *(read_call("a.py", k * 10, 10) for k in range(20)),
            edit_call(f"{n}", ""),
        ],
    ),
}
# Each value is (steps, expected stall kind).
STALLED_RUNS = {
    "re-reads with one new listing between them": (
        repeat_steps(4, lambda n: [*cat_calls(7), list_new_directory(n)]),
        "loop",
    ),
    "re-reads with one new listing after each compaction": (
        repeat_steps(4, lambda n: [*cat_calls(7), list_new_directory(n), "compaction"]),
        "amnesia",
    ),
    "one error with a rising line number": (
        [
            shell_call(f"tool {encode_as_letters(n)}", f"bash: line {n}: tool: not found", True)
            for n in range(15)
        ],
        "no-gradient",
    ),
    "one shell error with no exit code": (
        [shell_call(f"note '{n}", "bash: line 2: syntax error: unexpected end") for n in range(15)],
        "no-gradient",
    ),
    "edits that never change the failure": (
        repeat_steps(12, lambda n: [edit_call(f"{n}", f"{n}!"), TEST_FAILURE]),
        "no-gradient",
    ),
    "shell edits and re-reads that never change the failure": (
        repeat_steps(
            12,
            lambda n: [
                shell_call(f"sed -i s/{n}/x/ a.py"),
                read_call("a.py", n * 10, 10),
                TEST_FAILURE,
            ],
        ),
        "no-gradient",
    ),
    "echo with a new word": (
        [shell_call(f"echo ping{n}", f"ping{n}") for n in range(12)],
        "no-gradient",
    ),
    "true with a new word": ([shell_call(f"true word{n}") for n in range(12)], "no-gradient"),
    "a page written in two states": (
        [tool_call("Write", "ok", file_path="a.md", content="AB"[n % 2]) for n in range(14)],
        "loop",
    ),
    "generated paths, ports and ids": (
        [
            shell_call(
                "run",
                f"/tmp/pytest-of-u/pytest-{n} 127.0.0.1:{40000 + n} "
                f"{i.upper()} req_{n}XyZXyZXyZXyZ",
                True,
            )
            for n, i in enumerate(UUIDS)
        ],
        "loop",
    ),
    "banners": (
        [
            read_call("a.py", 0, 99),
            *repeat_steps(
                30,
                lambda n: [
                    shell_call(
                        f"echo '-- {n} --'; sed -n {n}p a.py", f"-- {n} --\na.py {FILE_LINES[n]}"
                    )
                ],
            ),
        ],
        "no-gradient",
    ),
    "ranges and commands": (
        [
            read_call("a.py", 0, 400),
            *repeat_steps(
                20,
                lambda n: [
                    read_call("a.py", n, 7),
                    shell_call(f"grep -n _{n} a.py", f"{n}:a.py {FILE_LINES[n]}"),
                ],
            ),
        ],
        "no-gradient",
    ),
    "slices by an interpreter": (
        [
            read_call("a.py", 0, 99),
            *repeat_steps(
                30, lambda n: [shell_call(f"python -c 'x({n})'", f"a.py {FILE_LINES[n]}")]
            ),
        ],
        "no-gradient",
    ),
    "guessed edits": (
        repeat_steps(30, lambda n: [edit_call(" " * n + "x", "y", failed=True)]),
        "no-gradient",
    ),
    "guessed names": (
        repeat_steps(30, lambda n: [shell_call(f"open f{n}", f"cannot find f{n} here", True)]),
        "no-gradient",
    ),
    "changing timestamps": (
        repeat_steps(
            9,
            lambda n: [
                shell_call("migrate", f"2027-01-04 10:00:{n:02} [pid {n}77] failed in {n}.5s", True)
            ],
        ),
        "loop",
    ),
    "new ids": ([shell_call(f"send --id {i}", f"refused: {i}") for i in UUIDS], "loop"),
    "edit and undo": (
        repeat_steps(20, lambda n: [edit_call("a", "b"), edit_call("b", "a")]),
        "loop",
    ),
    "polling a hung job": (
        repeat_steps(9, lambda n: [shell_call("sleep 10m; tail job.log", "waiting")]),
        "loop",
    ),
    "amnesia": (
        repeat_steps(5, lambda n: [*(read_call(f"{k}.py", 0, 9) for k in range(9)), "compaction"]),
        "amnesia",
    ),
    "guessed names behind a pipe": (
        repeat_steps(
            80, lambda n: [shell_call(f"cat n{n}.md 2>&1 | head", f"cat: n{n}.md: No such file")]
        ),
        "no-gradient",
    ),
    "one error with no exit code": (
        repeat_steps(
            30, lambda n: [tool_call("run", "Traceback:\nKeyError: 'port'", code=f"start({n})")]
        ),
        "no-gradient",
    ),
    "an incrementing attempt counter": (
        repeat_steps(
            40, lambda n: [shell_call("deploy", f"attempt {n} of run k{n}x: the lock is held")]
        ),
        "loop",
    ),
    "a page with a changing counter": (
        repeat_steps(40, lambda n: [tool_call("click", f"[{n}] {LIST_PAGE}", on=n % 2)]),
        "loop",
    ),
    "a repeated think call": (
        repeat_steps(9, lambda n: [tool_call("think", "noted", thought="Now I see.")]),
        "loop",
    ),
    "a short stretch past the budget": (
        [
            *repeat_steps(150, lambda n: [read_call(f"{n}.py", 0, 9)]),
            *repeat_steps(4, lambda n: [read_call("0.py", n, 5)]),
        ],
        "no-gradient",
    ),
    "commits of nothing": (
        repeat_steps(
            90, lambda n: [shell_call(f"git commit -am {n} || true", "nothing to commit")]
        ),
        "no-gradient",
    ),
    "one re-read at twice the budget": (
        [
            *repeat_steps(300, lambda n: [read_call(f"{n}.py", 0, 9)]),
            read_call("0.py", 0, 5),
            shell_call("ls", "a"),
        ],
        "no-gradient",
    ),
}
