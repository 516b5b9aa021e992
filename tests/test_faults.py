"""Fault injection: SIGKILL, races and system failures. `--long` runs them at full length."""

import json
import os
import random
import resource
import shutil
import signal
import sqlite3
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import pytest

from support import WIKITOOL, CliResult, HookClient, age, collect_result, loop_until
from wikitool.core.durations import DAY
from wikitool.core.paths import WikiPaths
from wikitool.runs.tracker import StoredSeenHashes
from wikitool.storage.state_store import StateStore


def prepare_publish(wiki, n):
    wiki.write_files({f"n/{n}-{k}.md": f"{n} {k}" for k in range(5)})
    return ["publish"]


def prepare_sync(wiki, n):
    other = wiki.other = getattr(wiki, "other", None) or wiki.create_clone("other")
    other.edit_pages(range(30), f"Round {n}.")
    other.commit_all()
    other.run_git("push", "-q")
    return ["sync"]


def prepare_move(wiki, n):
    wiki.write_files({f"hub-{n}.md": "Hub"} | {f"p/{k}.md": f"[[hub-{n}]] {k}" for k in range(60)})
    return ["mv", f"hub-{n}", f"moved/{n}"]


def prepare_write(wiki, n):
    (wiki.root.parent / "stdin").write_text(f"Round {n}.\n" * 200_000)
    return ["write", "p/0", "--replace"]


def prepare_ingest(wiki, n):
    (wiki.root.parent / f"{n}.txt").write_text(f"Source {n}.\n" * 1000)
    return ["ingest", f"../{n}.txt"]


def prepare_restore(wiki, n):
    wiki.edit_pages(range(60), f"Round {n}.")
    snapshot = wiki.run_json("rm", *(f"p/{k}" for k in range(60)))["snapshot"]
    return ["restore", snapshot]


def kill_after_delay(process, seconds):
    time.sleep(seconds)
    with suppress(ProcessLookupError):
        os.killpg(process.pid, signal.SIGKILL)
    process.communicate()
    return process.returncode == -signal.SIGKILL


@pytest.mark.parametrize(
    "prepare",
    [prepare_publish, prepare_sync, prepare_move, prepare_write, prepare_ingest, prepare_restore],
)
def test_killed_command_applies_all_changes_or_none(published, prepare, long):
    wiki, rng, kill_count = published, random.Random(prepare.__name__), 0
    (stdin := wiki.root.parent / "stdin").touch()

    def start(arguments):
        with stdin.open() as source:
            return wiki.start(*arguments, stdin=source, start_new_session=True)

    def measure_duration(arguments):
        started_at = time.monotonic()
        process = start(arguments)
        assert process.communicate() and process.returncode == 0
        return time.monotonic() - started_at

    duration, startup_seconds = (
        measure_duration(prepare(wiki, 0)),
        measure_duration(["status"]) * 0.7,
    )
    for number in range(1, 500):
        arguments = prepare(wiki, number)
        before, old_tip = wiki.read_all_files(), wiki.get_remote_tip()
        kill_count += kill_after_delay(
            start(arguments), rng.uniform(min(startup_seconds, duration / 2), duration)
        )
        files_at_kill = wiki.read_all_files()
        wiki.run_ok("status")
        recovered = wiki.read_all_files()
        if recovered == before or arguments[0] in ("publish", "sync"):
            time.sleep(0.1)  # git's child processes survive the kill and must finish
            measure_duration(arguments)
        after = wiki.read_all_files()
        wiki.run_ok("log")
        assert not list((wiki.root / ".wikitool").glob("scratch-*"))
        assert (recovered in (before, after) and after != before) or (
            arguments == ["publish"] and after == before
        )
        assert all(
            content in (before.get(path), after.get(path))
            for path, content in files_at_kill.items()
        )
        if arguments[0] in ("publish", "sync"):
            assert (
                wiki.run_git("rev-parse", "HEAD") == wiki.get_remote_tip()
                and wiki.run_git("status", "--porcelain") == ""
            )
            assert wiki.run_git("rev-list", "--count", f"{old_tip}..HEAD") == str(
                int(arguments == ["publish"])
            )
        if kill_count >= (30 if long else 2):
            return
    raise AssertionError("every process exited before it was killed")


def test_killed_partial_publish_is_finished_by_the_next_call(published, long):
    wiki, rng, kill_count = published, random.Random(0), 0
    duration = 0
    wiki.run_id = "night"
    wiki.run_ok("ls")
    for number in range(500):
        page, script = f"n/{number}.md", f"{number}.sh"
        files = {page: f"Page {number}", script: f"echo {number}"}
        wiki.write_files(files)
        started_at = time.monotonic()
        if number:
            process = wiki.start("publish", "--partial", start_new_session=True)
            kill_count += kill_after_delay(process, rng.uniform(duration / 3, duration))
            time.sleep(0.1)  # git's child processes survive the kill and must finish
        collect_result(wiki.start("publish", "--partial")).assert_exit_code(0)
        if not number:
            duration = time.monotonic() - started_at
        (proposal,) = wiki.run_git(
            "for-each-ref", "--format=%(refname)", "refs/wikitool/proposals"
        ).split()
        assert wiki.run_git("show", f"{proposal}:{script}") == files[script]
        assert wiki.run_git("show", f"main:{page}", cwd=wiki.remote) == files[page]
        assert script not in wiki.run_git("ls-tree", "main", cwd=wiki.remote)
        assert wiki.run_git("status", "--porcelain") == ""
        if kill_count >= (30 if long else 2):
            return
    raise AssertionError("every process exited before it was killed")


def test_killed_hook_leaves_state_store_consistent(wiki, long):
    agent, rng, kill_count = HookClient(wiki, "claude-code"), random.Random(0), 0
    while kill_count < (30 if long else 3):
        agent.session = f"s{rng.random()}"
        payload = agent.build_payload(
            "PostToolUse",
            tool_name="Bash",
            tool_input={"command": "cat a"},
            tool_response="\n".join(f"{n}x" for n in range(5000)),
        )
        process = subprocess.Popen(
            agent.get_hook_command("PostToolUse"),
            shell=True,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            start_new_session=True,
            cwd=wiki.root,
            env=wiki.env,
        )
        process.stdin.write(payload.encode())
        process.stdin.close()
        process.stdin = None
        kill_count += kill_after_delay(process, rng.uniform(0.005, 0.04))
        assert agent.run_shell_call("ls", "a") == {}
        assert (
            wiki.run_json("report", "--run", agent.session)["runs"][0]["calls"]
            == agent.get_status()["calls"]
        )


@pytest.mark.parametrize("hook", ["pre-receive", "post-receive"])
def test_killed_confirmed_push_is_finalized_by_next_call(published, hook):
    published.write_settings("approval = 'relayed'\n")
    published.approve_publish()
    published.delete_pages(range(9))
    token, old_tip = published.create_pending_review(), published.get_remote_tip()
    published.write_script(
        published.remote / "hooks" / hook, f'rm "$0"; kill -9 $(cat {published.root.parent}/pid)'
    )
    process = published.start("publish", "--confirm", token)
    (published.root.parent / "pid").write_text(str(process.pid))
    assert process.wait() == -signal.SIGKILL
    while published.get_remote_tip() == old_tip:  # the push completes after its caller is killed
        time.sleep(0.02)
    published.run_ok("status").assert_exit_code(0, "unsettled")
    published.run_ok("publish", "--confirm", token).assert_exit_code(0, "published 9 files")
    assert (
        published.run_git("rev-parse", "HEAD") == published.get_remote_tip()
        and published.run_git("status", "--porcelain") == ""
    )
    published.run("publish", "--confirm", token).assert_exit_code(41, "spent")


def test_recovery_preserves_edit_made_after_kill(wiki):
    wiki.write_files(
        {
            "a.md": "Edited since.",
            ".wikitool/staging/0": "Staged a.",
            ".wikitool/staging/1": "Staged b.",
        }
    )
    wiki.write_files(
        {
            ".wikitool/staging/manifest": json.dumps(
                [[0, "a.md", False, [1, 2, 3]], [1, "b.md", False, None]]
            )
        }
    )
    wiki.run_ok("status")
    assert (wiki.read_file("a.md"), wiki.read_file("b.md")) == ("Edited since.", "Staged b.")


def test_concurrent_processes_lose_no_call(wiki):
    (wiki.root / ".wikitool/ledger.sqlite").unlink()
    commands = [("write", "same"), ("search", "index"), ("lint",), ("log", "entry")] * 4
    with ThreadPoolExecutor(16) as pool:
        results = list(
            pool.map(
                lambda n: wiki.run(
                    *commands[n], *[f"--tag={n}"] * (n % 4 == 1), stdin=f"{n}", run="one"
                ),
                range(16),
            )
        )
    assert sorted(result.exit_code for result in results[::4]) == [0, 1, 1, 1]
    assert wiki.read_file("log.md").count("] entry") == 4
    assert wiki.run_json("report")["runs"][0]["calls"] == 16


def test_token_is_accepted_by_one_concurrent_process(published):
    published.write_settings("approval = 'relayed'\n")
    published.approve_publish()
    published.delete_pages(range(9))
    token = published.create_pending_review()
    processes = [published.start("publish", "--confirm", token) for _ in range(16)]
    assert sorted(collect_result(process).exit_code for process in processes) == [0] + [41] * 15


def test_concurrent_clones_lose_no_commit(published, long):
    rounds = 10 if long else 2

    def publish_from_clone(name):
        clone = published.create_clone(name)
        for number in range(rounds):
            clone.run_ok("write", f"{name}/{number}", stdin="New.")
            clone.run_ok("log", f"{name} {number}")
            clone.run_ok("publish")

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(publish_from_clone, "abcd"))
    published.run_ok("sync")
    for name in "abcd":
        for number in range(rounds):
            assert (
                published.read_file(f"{name}/{number}.md")
                and published.read_file("log.md").count(f"] {name} {number}\n") == 1
            )


@pytest.mark.parametrize("max_file_bytes", [0, 300_000])
def test_full_disk_changes_no_file(published, max_file_bytes):
    before = published.read_all_files()
    limit = {
        "preexec_fn": lambda: resource.setrlimit(
            resource.RLIMIT_FSIZE, (max_file_bytes, max_file_bytes)
        )
    }
    published.run(
        "write",
        "p/0",
        "--replace",
        stdin="x" * 400_000,
        **limit,
        env={"COVERAGE_PROCESS_CONFIG": ""},
    ).assert_exit_code(1, "next:")
    assert published.read_all_files() == before
    published.run_ok("write", "p/0", "--replace", stdin="x")


def run_unprivileged(wiki, *arguments):
    """Run wikitool without CAP_DAC_OVERRIDE, which lets root ignore file permissions."""
    prefix = ["setpriv", "--bounding-set=-dac_override"] if os.geteuid() == 0 else []
    command = [*prefix, WIKITOOL, *arguments]
    process_result = subprocess.run(
        command, cwd=wiki.root, env=wiki.env, capture_output=True, text=True
    )
    return CliResult(process_result.returncode, process_result.stdout, process_result.stderr)


@pytest.mark.parametrize("directory_name", ["p", ".wikitool"])
def test_read_only_directory_changes_no_file(published, directory_name):
    published.write_files({"a.md": "[[b]]", "b.md": "B", "p/0.md": "[[b]]"})
    before = published.read_all_files()
    (published.root / directory_name).chmod(0o555)
    result = run_unprivileged(published, "mv", "b", "c")
    (published.root / directory_name).chmod(0o755)
    result.assert_exit_code(1, "writable")
    assert published.read_all_files() == before


@pytest.mark.parametrize("has_state", [False, True])
def test_read_only_wiki_supports_read_search_and_lint(published, has_state):
    wiki = published if has_state else published.create_clone("fresh")
    wiki.write_files({"a.md": "[[nowhere]]"})
    subprocess.run(["chmod", "-R", "a-w", wiki.root], check=True)
    try:
        run_unprivileged(wiki, "read", "7").assert_exit_code(0, "subject 7")
        run_unprivileged(wiki, "search", "nowhere").assert_exit_code(0, "a.md")
        run_unprivileged(wiki, "lint").assert_exit_code(1, "a.md:1  nowhere")
    finally:
        subprocess.run(["chmod", "-R", "u+w", wiki.root], check=True)


@pytest.mark.parametrize(
    ("patch_code", "expected_message"),
    [
        ("import sqlite3; sqlite3.sqlite_version_info = (3, 34, 1)", "SQLite 3.35 or later"),
        ("import os; os.name = 'nt'", "WSL"),
    ],
)
def test_unsupported_platform_is_reported(wiki, patch_code, expected_message):
    code = f"from wikitool.__main__ import main; {patch_code}; main()"
    command = [sys.executable, "-c", code, "status"]
    process_result = subprocess.run(
        command, cwd=wiki.root, env=wiki.env, capture_output=True, text=True
    )
    CliResult(
        process_result.returncode, process_result.stdout, process_result.stderr
    ).assert_exit_code(1, expected_message)


@pytest.mark.parametrize("name", ["ledger", "catalog"])
def test_corrupt_database_is_recovered(published, name, long):
    rng, path, before = (
        random.Random(name),
        published.root / f".wikitool/{name}.sqlite",
        published.read_all_files(),
    )
    published.run_id = "agent"
    published.run_ok("search", "subject")
    expected = published.run_ok("lint").stdout
    original = path.read_bytes()
    for _ in range(40 if long else 4):
        page = rng.randrange(len(original) // 4096) * 4096
        path.write_bytes(
            rng.choice(
                [
                    original[: page + 100],
                    original[:page] + rng.randbytes(4096) + original[page + 4096 :],
                ]
            )
        )
        first = published.run("search", "subject", run=f"{rng.random()}")
        assert first.exit_code == 0 or "was corrupt" in first.stderr
        second = published.run("lint", run=f"{rng.random()}")
        assert second.stdout == expected or "was corrupt" in second.stderr
    assert published.read_all_files() == before


def test_clock_rollback_does_not_hide_loop(wiki):
    wiki.run_id = "agent"
    wiki.run_ok("read", "index")
    age(wiki, -10 * DAY)
    with sqlite3.connect(wiki.root / ".wikitool/ledger.sqlite") as db:
        db.execute(
            "UPDATE runs SET state = json_set(state, '$.step_answered_at', ?)",
            (time.time() + 10 * DAY,),
        )
    assert [wiki.run("read", "index").exit_code for _ in range(4)] == [0, 0, 0, 43]
    loop_until(wiki, "abort")


def test_publish_can_be_retried_after_remote_crash(published):
    published.edit_pages([0])
    old_tip = published.get_remote_tip()
    hook = published.write_script(published.remote / "hooks/pre-receive", "kill -9 $PPID")
    published.run("publish").assert_exit_code(1, "did not complete")
    assert published.get_remote_tip() == old_tip == published.run_git("rev-parse", "HEAD")
    hook.unlink()
    published.run_ok("publish")


def test_unresponsive_remote_times_out(published):
    published.write_settings("[timeouts]\nremote = 1\n")
    published.run_git("remote", "set-url", "origin", "localhost:wiki")
    published.allow_remotes("localhost:wiki")
    published.run("publish", env={"GIT_SSH_COMMAND": "sleep 600; :"}).assert_exit_code(
        1, "no answer in 1 seconds"
    )


@pytest.mark.parametrize("is_enabled", [True, False])
def test_publish_runs_git_maintenance_if_enabled(published, is_enabled):
    settings = {
        "maintenance.auto": is_enabled,
        "maintenance.gc.enabled": True,
        "gc.autoDetach": False,
    }
    for key, value in (settings | {"gc.auto": 1000, "gc.autoPackLimit": 1}).items():
        published.run_git("config", key, value)
    for number in range(2):
        published.run_git("repack", "-q")
        published.edit_pages([number])
        published.run_ok("publish")
    assert published.run_git("count-objects").startswith("0 objects") == is_enabled


def test_state_store_size_is_bounded(wiki):
    store, page_counts = StateStore(WikiPaths(str(wiki.root), str(wiki.root))), []
    for day in range(1000):
        with store:
            run = store.db.execute(
                "INSERT INTO runs VALUES (NULL, ?, '', '{\"rung\": \"ok\"}', '{}', ?)",
                (day, day * DAY),
            ).lastrowid
            StoredSeenHashes(store, run).put(range(200), 0)
            for call in range(100):
                store.append_journal(run, {"what": "call" if call else "refusal", "at": day * DAY})
        page_counts.append(store.db.execute("PRAGMA page_count").fetchone()[0])
    assert page_counts[-1] < 1.1 * page_counts[450]


def prepare_propose(wiki):
    wiki.delete_pages(range(9))
    wiki.commit_all()
    wiki.write_files({"new.md": "Only here."})
    return ["propose", wiki.create_pending_review()]


def prepare_approve(wiki):
    wiki.run_ok(*prepare_propose(wiki))
    wiki.edit_pages([59])
    wiki.run_ok("publish")
    wiki.write_files({"draft.md": "Unpublished."})
    return ["publish", "--confirm", wiki.run_json("review")["token"]]


def prepare_undo(wiki):
    wiki.edit_pages(range(5))
    wiki.run_ok("publish")
    wiki.write_files({"draft.md": "Unpublished."})
    return ["undo"]


def install_killing_git(wiki, call):
    """Return an environment in which git call number `call` completes, then kills its parent."""
    directory = wiki.root.parent / "shim"
    wiki.write_script(
        directory / "git",
        # Calls can overlap, so each one's number is the line that has its process id.
        f'PATH="${{PATH#*:}}"; echo $$ >> {directory}/calls\n'
        f"n=$(grep -nx $$ {directory}/calls | tail -n 1 | cut -d: -f1)\n"
        f'[ $n -eq {call} ] || exec git "$@"\n'
        'case "$*" in *--batch-command*) ;; *) git "$@" ;; esac; kill -9 $PPID',
    )
    (directory / "calls").write_text("")
    return {"PATH": f"{directory}:{wiki.env['PATH']}"}


@pytest.mark.parametrize("prepare", [prepare_propose, prepare_approve, prepare_undo])
def test_killed_review_command_is_completed_by_next_call(published, prepare, long):
    wiki, base = published, published.root.parent
    wiki.allow_remotes({"url": wiki.remote, "proposals": True})
    wiki.write_settings("approval = 'relayed'\n")
    wiki.commit_all()
    wiki.push_with_git("main")
    arguments = prepare(wiki)
    shutil.copytree(wiki.root, base / "saved/wiki")
    shutil.copytree(wiki.remote, base / "saved/remote.git")

    def get_state():
        # A closed proposal's ref may point to any published commit, so only its name is compared.
        ref_names = wiki.run_git("for-each-ref", "--format=%(refname)", cwd=wiki.remote)
        branches = wiki.run_git("branch", "--format=%(refname) %(tree)", cwd=wiki.remote)
        proposals = [review["proposal"] for review in wiki.run_json("inbox")["holds"]]
        return (
            ref_names,
            branches,
            proposals,
            wiki.read_all_files(),
            wiki.run_git("status", "--porcelain", "--branch"),
        )

    wiki.run_ok(*arguments, env=install_killing_git(wiki, 0))
    calls, expected = (base / "shim/calls").read_text().count("\n"), get_state()
    steps = range(1, calls + 1) if long else [calls - 12]
    for call in steps:
        shutil.rmtree(wiki.root)
        shutil.rmtree(wiki.remote)
        shutil.copytree(base / "saved", base, dirs_exist_ok=True)
        wiki.run_git("update-index", "-q", "--refresh")
        wiki.run(*arguments, env=install_killing_git(wiki, call)).assert_exit_code(-signal.SIGKILL)
        retry_result = wiki.run(*arguments)
        assert retry_result.exit_code == 0 or "already closed" in retry_result.text, (
            call,
            retry_result.text,
        )
        assert get_state() == expected, call
