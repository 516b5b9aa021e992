"""`publish --partial`, the refusal that an agent reads, and editor state."""

import json
import random
import re
from itertools import islice

import pytest

from gate_support import build_staged_changeset
from support import ACCESS_TOKEN, ALLOWLIST, HookClient
from wikitool.gates.deferral import select_deferred_files
from wikitool.gates.mass_update import evaluate_changeset

RULE = "Use the tag ocean for the sea.\n"


def allow_proposals(wiki):
    entry = {"url": str(wiki.remote), "proposals": True}
    wiki.write_files({ALLOWLIST: json.dumps({"remotes": [entry]})})


def write_mixed_change(wiki):
    """Begin a run that edits one page and the instructions."""
    wiki.run_id = "night"
    wiki.run_ok("ls")
    wiki.edit_pages([1])
    wiki.write_files({"AGENTS.md": wiki.read_file("AGENTS.md") + RULE})


def list_remote_changes(wiki, old, new="main"):
    return wiki.run_git("diff", "--name-only", old, new, cwd=wiki.remote).splitlines()


@pytest.mark.parametrize("is_committed", [False, True])
def test_partial_publishes_pages_and_proposes_instructions(published, is_committed):
    old_tip = published.get_remote_tip()
    write_mixed_change(published)
    if is_committed:
        published.commit_all()
    result = published.run("publish", "--partial", "--json").assert_exit_code(0).json
    assert result["deferred"] == ["AGENTS.md"]
    assert RULE.strip() not in published.run_git("log", "-p", "main", cwd=published.remote)
    assert list_remote_changes(published, old_tip) == ["p/1.md"]
    assert published.run_git("status", "--short") == ""
    assert published.run_git("rev-parse", "HEAD") == published.get_remote_tip()
    published.run_in_terminal("review", result["proposal"]).assert_exit_code(0)
    assert list_remote_changes(published, old_tip) == ["AGENTS.md", "p/1.md"]


@pytest.mark.parametrize("is_pushed", [False, True])
def test_later_deferred_files_join_the_pending_proposal(published, is_pushed):
    if is_pushed:
        allow_proposals(published)
    write_mixed_change(published)
    name = published.run_json("publish", "--partial")["proposal"]
    (old_hold,) = published.run_json("inbox")["holds"]
    old_tip = published.get_remote_tip()
    published.write_files({"instructions/style.md": "Write short sentences.\n"})
    result = published.run_json("publish", "--partial")
    assert (result["published"], result["proposal"]) == (False, name)
    published.run_in_terminal("publish", "--confirm", old_hold["token"]).assert_exit_code(41)
    (hold,) = published.run_json("inbox")["holds"]
    published.run_in_terminal("publish", "--confirm", hold["token"]).assert_exit_code(0)
    assert list_remote_changes(published, old_tip) == ["AGENTS.md", "instructions/style.md"]


def test_script_never_joins_a_pushed_proposal(published):
    allow_proposals(published)
    write_mixed_change(published)
    name = published.run_json("publish", "--partial")["proposal"]
    published.write_files({"run.sh": "echo hello\n"})
    assert published.run_json("publish", "--partial")["proposal"] != name
    assert "run.sh" not in published.run_git("log", "--all", "--stat", cwd=published.remote)


def test_deferred_baseline_file_stays_on_disk_and_is_not_deferred_again(published):
    published.write_files({"run.sh": "echo hello\n"})
    assert published.run_json("publish", "--partial")["deferred"] == ["run.sh"]
    published.edit_pages([1])
    result = published.run_json("publish", "--partial")
    assert result["files"] == 1 and "deferred" not in result
    assert published.read_file("run.sh") == "echo hello\n"


@pytest.mark.parametrize(
    "files", [{"p/2.md": "x\n", "p/3.md": ACCESS_TOKEN}, {"run.sh": ACCESS_TOKEN}]
)
def test_refused_partial_publish_changes_nothing(published, files):
    write_mixed_change(published)
    published.write_files(files)
    before = published.read_all_files(), published.get_remote_tip()
    published.run("publish", "--partial").assert_exit_code(41, "secret")
    assert (published.read_all_files(), published.get_remote_tip()) == before
    assert published.run_git("for-each-ref", "refs/wikitool") == ""


def test_gitattributes_defers_everything(published):
    write_mixed_change(published)
    published.write_files({".gitattributes": "*.md text\n"})
    result = published.run_json("publish", "--partial")
    assert not result["published"] and "p/1.md" in result["deferred"]


def test_partial_dry_run_changes_nothing(published):
    write_mixed_change(published)
    before = published.read_all_files(), published.get_remote_tip()
    result = published.run_json("publish", "--partial", "--dry-run")
    assert (result["proposal"], result["deferred"]) == (None, ["AGENTS.md"])
    assert (published.read_all_files(), published.get_remote_tip()) == before


def test_agent_refusal_has_only_reasons_and_next_step(published):
    write_mixed_change(published)
    text = published.run("publish").assert_exit_code(41, "steering: AGENTS.md", "--partial").text
    assert len(text.splitlines()) == 2 and not re.search("[0-9a-f]{40}", text)
    published.run("edit", "AGENTS.md", "--old", "sea", "--new", "x").assert_exit_code(
        1, "--partial"
    )


def test_editor_state_needs_no_review(published):
    old_tip = published.get_remote_tip()
    published.write_files({".obsidian/graph.json": "{}", ".obsidian/workspace": "{}"})
    published.run_ok("publish")
    assert list_remote_changes(published, old_tip) == [".obsidian/graph.json"]
    published.write_files({".obsidian/plugins/x/main.js": "run()"})
    published.run("publish").assert_exit_code(41, "main.js")


@pytest.mark.parametrize(
    ("deleted_count", "files", "expected"),
    [
        (5, {"run.sh": "x"}, ["run.sh"]),
        (0, {f"lib/{n}.js": str(n) for n in range(600)}, sorted(f"lib/{n}.js" for n in range(600))),
        (6, {"run.sh": "x"}, []),
        (0, {"run.sh": "x", "a.md": "<<<<<<< a\nx\n=======\ny\n>>>>>>> b\n"}, []),
    ],
)
def test_only_files_reviewed_on_their_own_account_are_deferred(
    published, deleted_count, files, expected
):
    published.delete_pages(range(deleted_count))
    published.write_files(files)
    changeset = build_staged_changeset(published)
    deferred = select_deferred_files(changeset, evaluate_changeset(changeset))
    assert sorted(change.path for change in deferred) == expected


def test_deferred_pages_count_toward_the_size_limits(published):
    published.run_git("mv", "p", ".old")
    changeset = build_staged_changeset(published)
    reasons = evaluate_changeset(changeset)
    assert {reason.rule for reason in reasons} == {"size", "foreign"}
    assert select_deferred_files(changeset, reasons) == []


def test_splits_and_baselines_never_exceed_the_daily_limits(published, long):
    """Each run deletes a few pages, and inherits the unpublished work of the previous runs."""
    wiki, rng, old_tip = published, random.Random(0), published.get_remote_tip()
    client, indexes, exit_codes = HookClient(wiki, "claude-code"), iter(range(60)), set()
    for number in range(18 if long else 6):
        wiki.run_id = client.session = f"run-{number}"
        client.send_event("SessionStart", source="startup")
        wiki.delete_pages(islice(indexes, rng.randint(1, 3)))
        wiki.write_files({rng.choice([f"{number}.sh", f"instructions/{number}.md"]): str(number)})
        if rng.random() < 0.3:
            wiki.commit_all()
        options = rng.choice([[], [], ["--all"]])
        exit_codes.add(wiki.run("publish", "--partial", *options).exit_code)
        changed_paths = list_remote_changes(wiki, old_tip)
        assert len(changed_paths) <= 5 and all(path.startswith("p/") for path in changed_paths)
    assert exit_codes == {0, 41}


@pytest.fixture
def reviewed_wiki(published):
    """A run in a wiki whose directory law/ always needs a review."""
    published.write_settings("[[rules]]\npaths = ['law/']\nreview = 'always'\n")
    published.write_files({"law/old.md": "# Old\n"})
    published.run_ok("index")
    published.approve_publish()
    published.run_id = "night"
    published.run_ok("ls")
    return published


def read_remote_file(wiki, path):
    return wiki.run_git("show", f"main:{path}", cwd=wiki.remote)


def test_log_entry_of_an_entirely_deferred_change_is_deferred(reviewed_wiki):
    wiki, old_tip = reviewed_wiki, reviewed_wiki.get_remote_tip()
    wiki.write_files({"law/new.md": "# New\n"})
    name = wiki.run_json("publish", "--partial", "--log", "add | New")["proposal"]
    wiki.run_ok("publish", "--partial", "--log", "add | New")
    assert wiki.get_remote_tip() == old_tip
    wiki.run_in_terminal("review", name).assert_exit_code(0)
    assert list_remote_changes(wiki, old_tip) == ["index.md", "law/new.md", "log.md"]


def test_index_and_log_lines_of_deferred_pages_are_deferred(reviewed_wiki):
    wiki, old_tip = reviewed_wiki, reviewed_wiki.get_remote_tip()
    wiki.write_files({"law/new.md": "# New\n", "law/old.md": "# Amended\n"})
    wiki.write_files({"p/new.md": "# Free\n"})
    name = wiki.run_json("publish", "--partial", "--log", "First")["proposal"]
    diff = wiki.run_git("diff", "-U0", old_tip, "main")
    assert "law/" not in diff and "+- [[p/new|Free]]" in diff and "] First" in diff
    assert wiki.run_git("status", "--short") == ""
    wiki.write_files({"law/later.md": "# Later\n", "p/later.md": "# Later\n"})
    assert wiki.run_json("publish", "--partial", "--log", "Second")["proposal"] == name
    wiki.run_in_terminal("review", name).assert_exit_code(0)
    index, log = read_remote_file(wiki, "index.md"), read_remote_file(wiki, "log.md")
    assert sorted(re.findall(r"law/.*\|(\w+)", index)) == ["Amended", "Later", "New"]
    assert re.findall(r"First|Second|law/\w+", log) == [
        "First",
        "law/new",
        "law/old",
        "Second",
        "law/later",
    ]


def test_partial_publish_is_retried_after_another_push(reviewed_wiki):
    wiki, other = reviewed_wiki, reviewed_wiki.create_clone("other")
    other.edit_pages([2])
    other.commit_all()
    # The hook runs after the gates, so the first push loses the race.
    script = f'rm "$0"; unset GIT_DIR; git -C "{other.root}" push -q'
    wiki.write_script(wiki.root / ".git/hooks/pre-push", script)
    wiki.edit_pages([1])
    wiki.write_files({"law/new.md": "# New\n"})
    result = wiki.run("publish", "--partial", "--log", "Work").assert_exit_code(0, "new commits")
    assert "law/new.md" in result.stdout and wiki.run_git("status", "--short") == ""
    assert list_remote_changes(wiki, other.run_git("rev-parse", "HEAD")) == ["log.md", "p/1.md"]
    assert read_remote_file(wiki, "log.md").count("Work") == 1


@pytest.mark.parametrize("options", [[], ["--log", "Work"]])
def test_partial_publish_requires_the_required_checks(published, options):
    published.write_settings('mass_update.required_checks = ["a"]\nchecks.a = "true"\n')
    published.approve_publish()
    write_mixed_change(published)
    published.run("publish", "--partial", *options).assert_exit_code(41, "check a has not passed")
    published.run_ok("check")
    result = published.run_json("publish", "--partial", *options)
    assert result["published"] and "AGENTS.md" in result["deferred"]
