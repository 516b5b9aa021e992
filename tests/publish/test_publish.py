"""`publish`: tokens, PATH arguments, git's hooks, and a remote that moves."""

import os
import pty
import re
import shlex

import pytest
import xxhash

from support import PROJECT, collect_result
from wikitool.core.paths import WikiPaths
from wikitool.storage.state_keys import PUBLISHING_RUN
from wikitool.storage.state_store import StateStore


def test_token_is_the_hash_of_the_review(published):
    published.delete_pages(range(9))
    refusal = published.run("publish", "-m", "Tidy up", "--json").assert_exit_code(41).json
    assert refusal["gate"] == "mass-update"
    assert refusal["token"] == xxhash.xxh3_128_hexdigest(refusal["review"].encode())[:12]


def test_printed_confirm_command_needs_a_yes_from_a_user(published):
    published.delete_pages(range(9))
    refusal = published.run("publish", "-m", "Tidy up", "--json").assert_exit_code(41).json
    command = shlex.split(refusal["next"][refusal["next"].index("wikitool publish") :])[1:]
    published.run(*command).assert_exit_code(41, "stdin is not a terminal")
    published.run_in_terminal(*command, env={"AI_AGENT": "1"}).assert_exit_code(
        41, "AI_AGENT marks an agent"
    )
    published.run_in_terminal(*command, typed="d\n\n").assert_exit_code(
        41, "-Fact 4 of subject 8.", "did not approve"
    )
    published.run_in_terminal(*command).assert_exit_code(0, "9 files deleted")
    assert published.run_git("log", "-1", "--format=%s", "main", cwd=published.remote) == "Tidy up"
    assert (
        f"tree     {published.run_git('rev-parse', 'main^{tree}', cwd=published.remote)}"
        in refusal["review"]
    )


def test_token_is_valid_for_one_publish_even_if_the_remote_is_rewound(published):
    published.delete_pages(range(9))
    command = ["publish", "--confirm", published.create_pending_review()]
    published.run_in_terminal(*command).assert_exit_code(0)
    published.run_in_terminal(*command).assert_exit_code(41, "spent")
    published.run_git("push", "-qf", "origin", "HEAD~1:main")
    published.run_git("reset", "-q", "HEAD~1")
    published.run_in_terminal(*command).assert_exit_code(41, "spent")


@pytest.mark.parametrize("changed", ["content", "message", "destination"])
def test_changed_content_message_or_destination_makes_the_token_stale(published, changed):
    published.run_git(
        "clone", "-q", "--bare", published.remote, mirror := published.root.parent / "mirror.git"
    )
    published.run_git("remote", "add", "mirror", mirror)
    published.allow_remotes(published.remote, mirror)
    published.delete_pages(range(9))
    token, before = (
        published.create_pending_review("--remote", "origin"),
        published.get_remote_tip(),
    )
    if changed == "content":
        published.write_files(
            {"p/20.md": published.read_file("p/20.md").replace("Fact 1", "Fact 7")}
        )
    extra = {"message": ["-m", "Other"], "destination": ["--remote", "mirror"]}.get(changed, [])
    published.run_in_terminal("publish", "--confirm", token, *extra).assert_exit_code(
        41, "stale", "Publish to"
    )
    published.run_in_terminal("publish", "--confirm", "0" * 12).assert_exit_code(41, "no review")
    assert published.get_remote_tip() == published.get_remote_tip(mirror) == before


def test_edit_during_the_prompt_makes_the_token_stale(published):
    published.delete_pages(range(9))
    master_fd, terminal = pty.openpty()
    process = published.start(
        "publish", "--confirm", published.create_pending_review(), stdin=terminal
    )
    output = b""
    while b"[y/N]" not in output:
        output += os.read(process.stderr.fileno(), 4096)
    published.run_ok("write", "slipped-in", stdin="No lock is held across the prompt.")
    os.write(master_fd, b"y\n")
    collect_result(process).assert_exit_code(41, "stale")


def test_relayed_token_stays_valid_after_a_failed_push(empty_directory):
    empty_directory.run_ok("init", "--approval", "relayed")
    empty_directory.connect_remote()
    token = (
        empty_directory.run("publish", "--json")
        .assert_exit_code(41, "first publish", "Only after they say yes")
        .json["token"]
    )
    hook = empty_directory.write_script(
        empty_directory.remote / "hooks/pre-receive", "echo not today; exit 1"
    )
    empty_directory.run("publish", "--confirm", token).assert_exit_code(1, "not today")
    hook.unlink()
    empty_directory.run_ok("publish", "--confirm", token, "--dry-run")
    assert empty_directory.get_remote_tip() == ""
    empty_directory.run_ok("publish", "--confirm", token)


def test_paths_and_messages_cannot_forge_review_lines(published):
    published.write_files(
        {"x\nNeeds review because\n\x1b[2J\u202e.sh": "true", os.fsdecode(b"\xff.sh"): "true"}
    )
    refusal = (
        published.run("publish", "--json", "-m", "one\n  tree     forged\x1b[31m")
        .assert_exit_code(41)
        .json
    )
    assert all(line.isprintable() for line in refusal["review"].splitlines())
    assert [line.split()[0] for line in refusal["review"].splitlines()].count("tree") == 1
    assert refusal["review"].splitlines().count("Needs review because") == 1
    published.run_in_terminal("publish", "--confirm", refusal["token"]).assert_exit_code(0)


def test_git_hooks_run_before_the_review(published):
    published.write_script(
        published.root / ".git/hooks/pre-commit", "echo x > extra.sh; git add extra.sh"
    )
    published.write_script(published.root / ".git/hooks/commit-msg", 'echo "Change-Id: $$" >> "$1"')
    published.run("publish", "--json").assert_exit_code(41, "extra.sh", "Change-Id")
    published.approve_publish()
    published.write_script(published.root / ".git/hooks/pre-commit", "echo found a secret; exit 1")
    published.run("publish").assert_exit_code(1, "found a secret")


def test_pre_push_hook_can_look_up_its_remote_as_git_lfs_does(published):
    published.write_script(
        published.root / ".git/hooks/pre-push", 'git config "remote.$1.url" && git ls-remote "$1"'
    )
    published.edit_pages([0])
    published.run_ok("publish")


def test_publish_fails_without_a_git_identity(published):
    published.edit_pages([0])
    (published.root.parent / "anonymous").write_text("[user]\nuseConfigOnly = true\n")
    published.run(
        "publish", env={"GIT_CONFIG_GLOBAL": str(published.root.parent / "anonymous")}
    ).assert_exit_code(1, "no identity")


def test_publish_fails_during_a_merge(published):
    published.edit_pages([0])
    published.write_files({".git/MERGE_HEAD": published.get_remote_tip()})
    published.run("publish").assert_exit_code(1, "a merge is under way")


def test_publish_fails_on_a_detached_head(published):
    published.edit_pages([0])
    published.run_git("checkout", "-q", "--detach")
    published.run("publish").assert_exit_code(1, "HEAD is detached")


def test_concurrent_push_is_never_overwritten(published):
    other = published.create_clone("other")
    other.edit_pages([1])
    other.commit_all()
    published.edit_pages([0])
    published.write_script(
        published.root / ".git/hooks/pre-commit",
        f"unset GIT_INDEX_FILE; git -C {other.root} push -q",
    )
    assert published.run_json("publish")["files"] == 1
    assert published.run_git("rev-parse", "HEAD^") == other.run_git("rev-parse", "HEAD")
    assert published.get_remote_tip() == published.run_git("rev-parse", "HEAD")


def test_remote_rewound_after_evaluation_is_not_pushed_to(published):
    first = published.get_remote_tip()
    published.edit_pages([0])
    published.run_ok("publish")
    published.edit_pages([1])
    rewind = f'[ -z "$1" ] || git --git-dir {published.remote} update-ref refs/heads/main {first}'
    published.write_script(published.root / ".git/hooks/commit-msg", rewind)
    published.run("publish").assert_exit_code(1, "remote has moved")
    assert published.get_remote_tip() == first


def test_stale_token_lists_added_and_removed_files(published):
    published.delete_pages(range(9))
    token = published.create_pending_review("-m", "Tidy up")
    published.write_files({"note.md": "The next job's page."})
    published.run_git("checkout", "-q", "p/8.md")
    published.run_in_terminal("publish", "--confirm", token).assert_exit_code(
        41, "1 file added to it (note.md)", "1 file removed from it (p/8.md)", "message  Tidy up"
    )


def test_pending_message_is_kept_until_its_change_is_reverted(published):
    published.delete_pages(range(9))
    published.create_pending_review("-m", "Tidy up")
    published.write_files({"note.md": "The next job's page."})
    for _ in range(2):
        published.create_pending_review("-m", "Add a page")
    assert published.run_json("inbox")["holds"][0]["message"] == "Add a page\n\nTidy up"
    published.run_ok("publish", "--dry-run", "note").assert_exit_code(0, "message  Update note")
    published.run("publish", "--json").assert_exit_code(41, "| Tidy up")
    published.run_git("checkout", "-q", "p")
    published.run_ok("publish")
    assert "Tidy" not in published.run_git("log", "-1", "--format=%B", "main", cwd=published.remote)


def test_path_arguments_publish_only_those_paths(published):
    published.write_files({"draft.md": "Not ready, and in a commit."})
    published.commit_all()
    published.run_git("mv", "p/1.md", "p/one.md")
    published.edit_pages([2, 3])
    published.delete_pages([4])
    published.write_files({"q/a b.md": "A.", "q/c.md": "C."})
    before = published.read_all_files()
    published.run("publish", "p/nothing").assert_exit_code(1, "no file or directory p/nothing")
    published.run_ok("publish", "p/9").assert_exit_code(0, "nothing to publish")
    published.run_ok("publish", "one", "2.md", "4", "../q/", cwd=published.root / "p")
    name_status = published.run_git(
        "show", "--name-status", "--format=", "main", cwd=published.remote
    )
    assert name_status.split("\n") == [
        *("M\tp/2.md", "D\tp/4.md", "R100\tp/1.md\tp/one.md", "A\tq/a b.md", "A\tq/c.md")
    ]
    assert (
        published.run_git("log", "--format=%H", "main", "--", "draft.md", cwd=published.remote)
        == ""
    )
    assert published.read_all_files() == before
    assert published.run_git("status", "--porcelain") == "M p/3.md"
    assert published.run_json("publish")["files"] == 2


def test_path_arguments_cannot_split_a_large_change(published):
    published.delete_pages(range(9))
    full_token = published.create_pending_review()
    subset_token = (
        published.run("publish", "p/0", "--json").assert_exit_code(41, "slices").json["token"]
    )
    assert [review["token"] for review in published.run_json("inbox")["holds"]] == [full_token]
    published.run_in_terminal("publish", "--confirm", subset_token).assert_exit_code(0, "1 file to")
    other = published.create_clone("other")  # it has no refusal, so the daily totals must
    other.delete_pages(range(10, 18))
    other.run_ok("publish", *(f"p/{n}" for n in range(10, 14)))
    other.run("publish", *(f"p/{n}" for n in range(14, 18))).assert_exit_code(41, "24 hours")


def test_approved_publish_is_credited_to_the_requesting_run(published):
    published.delete_pages(range(9))
    token = published.run_json("publish", run="night")["token"]
    published.run_in_terminal("publish", "--confirm", token).assert_exit_code(0)
    store = StateStore(WikiPaths(str(published.root), str(published.root)))
    assert PUBLISHING_RUN.get(store, published.get_remote_tip()) == "night"


def test_review_stored_by_the_first_release_is_replaced_by_a_new_one(published):
    stored = {"review": "Old text\n", "message": "Tidy up", "typed": "Tidy up", "remote": None}
    stored |= {"approval": "terminal", "run": ["night", ""], "spent": False}
    StateStore(WikiPaths(str(published.root), str(published.root))).put(
        f"review:{'a' * 12}", stored
    )
    published.delete_pages(range(9))
    published.run_in_terminal("publish", "--confirm", "a" * 12).assert_exit_code(
        41, "stale", "message  Tidy up"
    )
    published.run_in_terminal("review", "a" * 12).assert_exit_code(0, "9 files to")


@pytest.mark.parametrize(
    ("pattern", "expected"),
    [
        (r"(?<!class )AuthorizedCommit\(", ["publish/approval.py"]),
        (r"remote\.push\(", ["publish/push.py"]),
        # A push that the server rejects is squashed and authorized again.
        (r"(?<!def )authorize_publish\(", ["commands/pipeline.py", "publish/push.py"]),
        (r"\b(PENDING|STORED|CLOSED)_REVIEW\.(put|delete)\(", ["publish/pending_reviews.py"]),
    ],
)
def test_gate_operation_occurs_only_in_its_owners(pattern, expected):
    source = PROJECT / "tools/wikitool"
    paths = [path for path in source.rglob("*.py") if re.search(pattern, path.read_text())]
    # The git package pushes proposal branches, but never the wiki's branch.
    owners = sorted(path for path in paths if path.parent.name != "git")
    assert owners == [source / name for name in expected]
