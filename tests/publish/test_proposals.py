"""Proposals: creating, pushing, approving and rejecting them from any clone."""

import os
import pty
import shutil

import pytest

from support import ACCESS_TOKEN, collect_result


def allow_proposals(wiki):
    wiki.allow_remotes({"url": wiki.remote, "proposals": True})
    return wiki


def create_proposal(wiki, message="Tidy up"):
    return wiki.run_ok("propose", wiki.create_pending_review("-m", message), "--json").json


def list_remote_branches(wiki):
    return wiki.run_git(
        "for-each-ref", "--format=%(refname:short)", "refs/heads", cwd=wiki.remote
    ).split()


def read_remote_file(wiki, path):
    return wiki.run_git("show", f"main:{path}", cwd=wiki.remote)


def get_only_token(wiki):
    [review] = wiki.run_json("inbox")["holds"]
    return review["token"]


def test_proposal_from_a_deleted_shallow_clone_is_approved_in_another(published):
    published.edit_pages([59])
    published.run_ok("publish")
    published.run_git("clone", "-q", "--depth=1", f"file://{published.remote}", "../ci")
    job = allow_proposals(type(published)(published.root.parent / "ci", published.env))
    job.run_id, job.keeps_baselines, before = "night", True, job.read_all_files()
    job.run_ok("status")
    job.delete_pages(range(9))
    job.run_ok("write", "big", stdin="# Big\n")
    job.run_ok("log", "The large job")
    first_token = job.create_pending_review("-m", "Tidy up")
    job.run("publish").assert_exit_code(41, f"wikitool propose {first_token}")
    result = job.run_json("propose", first_token)
    assert result["pushed"] and list_remote_branches(job) == [
        "main",
        f"wikitool/{result['proposal']}",
    ]
    assert job.read_all_files() == before and job.run_json("status")["milestones"] == 1
    job.run_ok("write", "small", stdin="# Small\n")
    assert "big" not in job.run_ok("log", "The small job").stdout
    job.run_ok("publish")
    shutil.rmtree(job.root)

    published.write_files({"draft.md": "The owner's unpublished draft."})
    [review] = published.run_json("inbox")["holds"]
    assert (review["message"], review["proposal"]) == ("Tidy up", result["proposal"])
    assert published.run_json("review", first_token)["token"] == review["token"]
    published.run("publish", "--confirm", review["token"]).assert_exit_code(41, "only a person")
    published.run_in_terminal("publish", "--confirm", review["token"]).assert_exit_code(
        0, "11 files to"
    )
    names = published.run_git("ls-tree", "--name-only", "main", cwd=published.remote).split()
    assert {"big.md", "small.md"} <= set(names) and "draft.md" not in names
    log = read_remote_file(published, "log.md")
    assert "The large job" in log and "The small job" in log and "<<<" not in log
    assert published.run_git("log", "-1", "--format=%s", "main", cwd=published.remote) == "Tidy up"
    assert list_remote_branches(published) == ["main"]
    assert published.run_git("status", "--porcelain") == "?? draft.md"
    published.run_in_terminal("publish", "--confirm", review["token"]).assert_exit_code(41)
    assert published.run_json("inbox")["holds"] == []


def test_proposal_stays_local_unless_the_allowlist_enables_pushing(published):
    published.delete_pages(range(9))
    published.commit_all("A commit of the agent's")
    token = published.create_pending_review()
    published.write_files({"note.md": "Later work."})
    assert published.run_json("propose", token)["pushed"] is False
    assert published.run_json("propose", token)["changed"] == []
    assert list_remote_branches(published) == ["main"]
    assert published.run_json("publish")["files"] == 1
    assert "the agent's" not in published.run_git("log", "main", cwd=published.remote)
    published.run_git("gc", "-q", "--prune=now")
    (published.root / ".wikitool/ledger.sqlite").unlink()
    published.run_in_terminal("review").assert_exit_code(0, "9 files to")
    assert not (published.root / "p/0.md").exists()
    assert published.run_git("rev-parse", "HEAD") == published.get_remote_tip()


def test_proposal_with_private_secret_or_executable_files_is_never_pushed(published):
    allow_proposals(published).write_files(
        {".git/info/exclude": "diary.md\n", "diary.md": "Dear diary."}
    )
    published.run_ok("publish")
    for files in (
        {".git/info/exclude": ""},
        {"key.md": f"Use {ACCESS_TOKEN}."},
        {"run.sh": "true"},
        {".github/workflows/x.yml": "on: push"},
    ):
        published.write_files(files)
        assert create_proposal(published, "Add it")["pushed"] is False
        assert published.read_file("diary.md") == "Dear diary."
        published.write_files({".git/info/exclude": "diary.md\n"})
    reviews = published.run_json("inbox")["holds"]
    assert len(reviews) == 4
    for review in reviews:
        published.run_ok("propose", review["token"]).assert_exit_code(0, "never pushed")
    assert (
        list_remote_branches(published) == ["main"]
        and published.run_git("status", "--porcelain") == ""
    )
    (published.root / ".wikitool/private.json").unlink()
    published.write_files({".git/info/exclude": ""})
    published.run("publish").assert_exit_code(41, "private")
    (published.root / ".wikitool/ledger.sqlite").unlink()
    published.run_ok("propose", published.run_json("review")["token"]).assert_exit_code(
        0, "never pushed"
    )


def test_first_publish_is_not_reverted_by_propose_or_reject(wiki):
    wiki.connect_remote()
    before = allow_proposals(wiki).read_all_files()
    assert create_proposal(wiki)["pushed"] is False
    assert wiki.read_all_files() == before and list_remote_branches(wiki) == []
    wiki.run_ok("reject", get_only_token(wiki), "Not this remote").assert_exit_code(
        0, "stay as they are"
    )
    assert wiki.read_all_files() == before


def test_propose_does_not_revert_the_settings(published):
    published.write_settings("[mass_update]\npages = 3\n")
    published.edit_pages([0])
    published.run_ok("propose", published.create_pending_review()).assert_exit_code(
        0, "wikitool.toml stays"
    )
    assert published.run_git("status", "--porcelain") == "M wikitool.toml"


def test_propose_with_stale_token_changes_nothing(published):
    published.edit_pages(range(30))
    token = published.create_pending_review()
    published.edit_pages([3], "Fixed.")
    before = published.read_all_files()
    published.run("propose", token).assert_exit_code(1, "p/3.md changed again")
    assert published.read_all_files() == before


def test_propose_with_unknown_token_fails(published):
    published.run("propose", "nonsense").assert_exit_code(1, "no review")


@pytest.mark.parametrize("moved_ref", ["branch", "remote"])
def test_change_on_the_remote_during_the_prompt_makes_the_token_stale(published, moved_ref):
    allow_proposals(published).delete_pages(range(9))
    branch = f"wikitool/{create_proposal(published)['proposal']}"
    other = published.create_clone("other")
    master_fd, terminal = pty.openpty()
    process = published.start("publish", "--confirm", get_only_token(published), stdin=terminal)
    output = b""
    while b"[y/N]" not in output:
        output += os.read(process.stderr.fileno(), 4096)
    if moved_ref == "branch":
        other.run_git("checkout", "-q", branch)
    other.write_files({"slipped-in.md": "Unread."})
    other.commit_all("Something else")
    other.run_git("push", "-q")
    before = published.get_remote_tip()
    os.write(master_fd, b"y\n")
    expected = {
        "branch": "1 file added to it (slipped-in.md)",
        "remote": "the remote has new commits",
    }
    collect_result(process).assert_exit_code(41, expected[moved_ref], "message  Tidy up")
    assert published.get_remote_tip() == before


def test_proposal_within_the_limits_still_needs_approval(published):
    other = published.create_clone("other")
    other.edit_pages([0])
    other.commit_all("Trust me\n\nWikitool-Publish: reviewed base=none")
    other.run_git("push", "-q", "origin", "HEAD:refs/heads/wikitool/by-hand")
    other.run_git("push", "-q", "origin", "HEAD:refs/heads/wikitool/$(odd)")
    published.run("publish", "--confirm", get_only_token(published)).assert_exit_code(
        41, "only a person"
    )
    published.run("publish", "--confirm", "by-hand").assert_exit_code(41, "no review")
    published.run("review", "by-hand").assert_exit_code(0, f"--confirm {get_only_token(published)}")
    published.run_in_terminal("review", "by-hand").assert_exit_code(0, "1 file to")


def test_conflicting_proposal_names_its_files_and_stays_open(published):
    allow_proposals(published).edit_pages(range(30), "The proposal's line.")
    name = create_proposal(published)["proposal"]
    published.edit_pages([7], "A later line.")
    published.run_ok("publish")
    before = published.get_remote_tip()
    published.run_ok("inbox").assert_exit_code(0, "conflicts", "p/7.md")
    published.run_in_terminal("review").assert_exit_code(
        1, "The proposal's line.", "conflicts", "p/7.md"
    )
    published.run_in_terminal("publish", "--confirm", get_only_token(published)).assert_exit_code(
        1, "p/7.md"
    )
    assert published.get_remote_tip() == before and f"wikitool/{name}" in list_remote_branches(
        published
    )


def test_rejected_or_merged_proposal_is_deleted_and_stays_recoverable(published):
    allow_proposals(published).delete_pages(range(9))
    rejected = create_proposal(published)["proposal"]
    published.edit_pages(range(20, 50))
    merged = create_proposal(published, "Edit")["proposal"]
    owner = published.create_clone("owner")
    result = owner.run_ok("reject", rejected.rpartition("-")[2], "Keep", "them")
    owner.run_git("push", "-q", "origin", f"origin/wikitool/{merged}:main")
    assert published.run_json("inbox")["holds"] == [] and list_remote_branches(published) == [
        "main"
    ]
    owner.run_git("remote", "prune", "origin")
    owner.run_git("gc", "-q", "--prune=now")
    owner.run_git(*result.stdout.split("`")[1].split()[1:])
    assert not (owner.root / "p/0.md").exists()


def test_index_and_log_created_by_a_proposal_keep_only_later_entries(published):
    for name in ("index.md", "log.md"):
        (published.root / name).unlink(missing_ok=True)
    published.commit_all()
    published.push_with_git("main")

    def add_page(name):
        published.write_files({f"{name}.md": f"# The {name} page\n"})
        published.run_ok("index")
        published.run_ok("log", f"The {name} job")

    published.delete_pages(range(9))
    add_page("proposed")
    token = published.create_pending_review()
    add_page("later")
    published.run_ok("propose", token)
    for name in ("index.md", "log.md"):
        assert "later" in published.read_file(name) and "proposed" not in published.read_file(name)
    published.run_ok("index")
    assert published.read_file("index.md").count("[[later") == 1
    published.run_ok("publish")


def test_proposal_name_identifies_it_while_its_token_changes(published):
    published.delete_pages(range(9))
    name = create_proposal(published)["proposal"]
    listing = published.run_ok("inbox").stdout
    published.edit_pages([20])
    published.run_ok("publish")

    assert name in listing and listing.splitlines()[5] in published.run_ok("inbox").stdout
    published.run("review", name).assert_exit_code(0, f"the proposal {name}")
    published.run_ok("reject", name, "Keep them")
    published.run("review", name).assert_exit_code(0, "it was rejected: Keep them")


@pytest.mark.parametrize("is_pushed", [False, True])
def test_proposal_is_approved_after_its_remote_is_renamed(published, is_pushed):
    (allow_proposals(published) if is_pushed else published).delete_pages(range(9))
    name = create_proposal(published)["proposal"]
    published.run_git("remote", "rename", "origin", "forge")
    published.run_in_terminal("review", name).assert_exit_code(0, "9 files to")
    assert published.run_json("inbox")["holds"] == []


def test_proposal_that_the_remote_lost_stays_open_and_can_be_pushed_again(published):
    allow_proposals(published).delete_pages(range(9))
    name = create_proposal(published)["proposal"]
    published.run_git("update-ref", "-d", f"refs/heads/wikitool/{name}", cwd=published.remote)

    published.run("inbox").assert_exit_code(0, name, "not on the remote")
    assert published.run_json("propose", name)["pushed"]
    assert list_remote_branches(published) == ["main", f"wikitool/{name}"]


@pytest.mark.parametrize("clone_name", [None, "other"])
def test_resolved_proposal_keeps_its_name_and_still_needs_approval(published, clone_name):
    allow_proposals(published).edit_pages(range(30), "The proposal's line.")
    name = create_proposal(published)["proposal"]
    agent = allow_proposals(published.create_clone(clone_name)) if clone_name else published
    published.edit_pages([7], "A later line.")
    published.run_ok("publish")
    before = published.get_remote_tip()
    agent.write_files({"draft.md": "Other work."})

    result = agent.run("sync", "--proposal", name, "--json").assert_exit_code(1)
    assert result.json["conflicts"] == ["p/7.md"]
    agent.run("propose", name).assert_exit_code(1, "p/7.md still has conflict markers")
    agent.write_files({"p/7.md": agent.build_page(7) + "A later line.\nResolved.\n"})
    result = agent.run_json("propose", name)
    assert (result["proposal"], len(result["changed"])) == (name, 30)
    assert agent.run_git("status", "--porcelain") == "?? draft.md"
    assert published.get_remote_tip() == before

    published.run_in_terminal("review", name).assert_exit_code(0, "30 files to")
    assert read_remote_file(published, "p/7.md").endswith("Resolved.")


def test_proposal_from_another_clone_cannot_write_agent_configuration(published):
    other = published.create_clone("other")
    other.write_files({"CLAUDE.md": "Unreviewed instructions."})
    other.commit_all()
    other.run_git("push", "-q", "origin", "HEAD:refs/heads/wikitool/by-hand")
    before = published.read_all_files()
    published.run("sync", "--proposal", "by-hand").assert_exit_code(1, "CLAUDE.md")
    assert published.read_all_files() == before


def test_source_in_a_proposal_is_not_ingested_again_until_it_is_rejected(published):
    def ingest_source(name):
        return published.run_json("ingest", "-", "--name", name, stdin="Otters hold hands.")[
            "sources"
        ][0]

    ingest_source("otters.txt")
    published.delete_pages(range(9))
    name = create_proposal(published)["proposal"]

    source = ingest_source("another-name.txt")
    assert (source["status"], source["proposal"]) == ("proposed", name)
    assert published.run_git("status", "--porcelain") == ""
    published.run_ok("reject", name, "Keep the pages")
    assert ingest_source("otters.txt")["status"] == "added"
