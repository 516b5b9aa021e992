"""A run publishes and reverts only its own changes."""

import pytest

from support import HookClient

DRAFT = "# Draft\n\nThe owner is still writing this.\n"


@pytest.fixture
def shared_wiki(published):
    """A wiki in which the owner has an uncommitted draft."""
    published.keeps_baselines, published.run_id = True, "s1"
    published.write_files({"draft.md": DRAFT})
    return published


def install_hooks(wiki, program):
    wiki.run_id = "setup"
    client = HookClient(wiki, program)
    wiki.run_id = client.session
    return client


def start_session(wiki):
    install_hooks(wiki, "claude-code").send_event("SessionStart", source="startup")


def list_remote_files(wiki):
    return wiki.run_git("ls-tree", "-r", "--name-only", "main", cwd=wiki.remote).splitlines()


def test_publish_excludes_files_that_predate_the_session(shared_wiki):
    shared_wiki.delete_pages([9])
    start_session(shared_wiki)
    assert shared_wiki.run_json("publish")["excluded"] == ["draft.md", "p/9.md"]
    shared_wiki.edit_pages([1])
    result = shared_wiki.run_json("publish")
    assert (result["files"], result["excluded"]) == (1, ["draft.md", "p/9.md"])
    assert shared_wiki.read_file("draft.md") == DRAFT
    assert shared_wiki.run_json("publish", "--all")["files"] == 2


def test_first_prompt_starts_the_run_without_a_session_start_hook(shared_wiki):
    client = install_hooks(shared_wiki, "gemini-cli")
    client.send_prompt("Edit page 1")
    shared_wiki.edit_pages([1])
    client.send_prompt("Publish it")
    result = shared_wiki.run_json("publish")
    assert result["files"] == 1 and "draft.md" in result["excluded"]


def test_publish_includes_ingested_and_linked_files(shared_wiki):
    shared_wiki.write_files(
        {
            "linked.md": "# Linked\n\n![](a.png)\n",
            "a.png": b"\x89PNG\0",
            "raw/talk.txt": "A talk.\n",
        }
    )
    shared_wiki.edit_pages([2])
    start_session(shared_wiki)
    shared_wiki.run_ok("ingest", "raw/talk.txt")
    shared_wiki.edit_pages([1], "See [[linked]] and [[2]].")
    assert shared_wiki.run_json("publish")["excluded"] == ["draft.md", "p/2.md"]
    assert {"linked.md", "a.png", "raw/talk.txt"} <= set(list_remote_files(shared_wiki))


def test_approval_excludes_the_draft_even_after_the_owner_edits_it(shared_wiki):
    start_session(shared_wiki)
    shared_wiki.delete_pages(range(6))
    token = shared_wiki.create_pending_review()
    shared_wiki.write_files({"draft.md": f"{DRAFT}More.\n"})
    shared_wiki.run_in_terminal("publish", "--confirm", token).assert_exit_code(0, "6 files")
    assert "draft.md" not in list_remote_files(shared_wiki)


def test_review_of_an_earlier_run_stays_pending(shared_wiki):
    shared_wiki.delete_pages(range(6))
    token = shared_wiki.run_json("publish", run="earlier")["token"]
    start_session(shared_wiki)
    shared_wiki.edit_pages([10])
    assert shared_wiki.run_json("publish")["files"] == 1
    assert [hold["token"] for hold in shared_wiki.run_json("inbox")["holds"]] == [token]


def test_propose_keeps_baseline_files_and_later_publishes_omit_them(shared_wiki):
    shared_wiki.delete_pages([9])
    shared_wiki.run_ok("ls")
    shared_wiki.delete_pages(range(6))
    shared_wiki.run_ok("propose", shared_wiki.create_pending_review())
    assert shared_wiki.run_git("status", "--short").split() == ["D", "p/9.md", "??", "draft.md"]
    shared_wiki.edit_pages([10])
    assert shared_wiki.run_json("publish", run="later")["files"] == 1


def test_reject_by_an_agent_keeps_baseline_files(shared_wiki):
    shared_wiki.run_ok("ls")
    shared_wiki.delete_pages(range(6))
    shared_wiki.run_ok("reject", shared_wiki.create_pending_review(), "A mistake")
    assert shared_wiki.run_git("status", "--short") == "?? draft.md"


def test_index_omits_a_draft_that_predates_the_session(shared_wiki):
    start_session(shared_wiki)
    added = shared_wiki.run_json("index")["added"]
    assert "p/1.md" in added and "draft.md" not in added


@pytest.mark.parametrize("command", [["index"], ["lint", "--fix"], ["log", "Work"]])
def test_index_and_log_reveal_no_change_that_predates_the_session(shared_wiki, command):
    wiki = shared_wiki
    (wiki.root / "draft.md").unlink()
    wiki.run_ok("index", run="earlier")
    wiki.run_ok("publish", run="earlier")
    old_index = wiki.read_file("index.md")
    wiki.write_files({"draft.md": "[page](P/1.md)\n", "p/4.md": "# New title\n"})
    wiki.delete_pages([3])
    start_session(wiki)
    wiki.edit_pages([1])
    wiki.run(*command)  # lint exits 1 for the index entry of the deleted page
    assert wiki.run_json("publish", "--log", "Work")["excluded"] == ["draft.md", "p/3.md", "p/4.md"]
    assert wiki.read_file("index.md") == old_index
    assert wiki.read_file("log.md").endswith("Work\n\n- Updated: `p/1.md`\n")


def test_publish_all_indexes_and_logs_the_changes_that_predate_the_session(shared_wiki):
    start_session(shared_wiki)
    shared_wiki.run_ok("publish", "--log", "Work")
    shared_wiki.run_ok("publish", "--all", "--log", "Drafts")
    assert "draft" in shared_wiki.read_file("index.md")
    assert "`draft.md`" in shared_wiki.read_file("log.md")


def test_draft_that_the_run_links_to_is_indexed(shared_wiki):
    start_session(shared_wiki)
    shared_wiki.edit_pages([1], "See [[draft]].")
    assert "draft.md" in shared_wiki.run_json("index")["added"]
