"""The states of a pending review, and the commands that list, show and reject one."""

import json
import re
import shutil
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from types import SimpleNamespace

import pytest

from support import PROJECT, HookClient
from wikitool.core.paths import WikiPaths
from wikitool.publish.pending_reviews import PendingReviewStore, ReviewState
from wikitool.storage.state_keys import PendingReview, StoredReview
from wikitool.storage.state_store import StateStore

TOKEN = "a" * 12
ORIGIN = SimpleNamespace(name="origin", branch="main")


def build_pending_review(review_id, **fields):
    defaults = {"created_at": 0, "remote": "origin", "branch": "main", "run": None}
    return PendingReview(id=review_id, **defaults | fields)


@pytest.fixture
def store(tmp_path):
    return StateStore(WikiPaths(str(tmp_path), str(tmp_path)))


@pytest.fixture
def reviews(store):
    """A store with one pending review, "first", whose latest token is TOKEN."""
    reviews = PendingReviewStore(store)
    reviews.save(build_pending_review("first", token=TOKEN))
    fields = {"raw_message": None, "remote": "origin", "approval": "terminal", "run": None}
    reviews.save_stored(TOKEN, StoredReview(text="", message="M", pending_id="first", **fields))
    return reviews


def configure_notifications(wiki, command=None):
    """Publish a [notify] command, and return a function that reads the events it received."""
    events_file = wiki.root.parent / "events.jsonl"
    events_file.touch()
    wiki.write_settings(f"[notify]\ncommand = {json.dumps(command or f'cat >> {events_file}')}\n")
    wiki.commit_all()
    wiki.push_with_git("main")
    return lambda: [json.loads(line) for line in events_file.read_text().splitlines()]


def create_deletion_review(wiki, message="Tidy up"):
    wiki.delete_pages(range(9))
    return wiki.create_pending_review("-m", message)


def test_saved_review_is_pending(reviews):
    assert reviews.get_state(TOKEN) is ReviewState.PENDING
    assert not reviews.is_closed(TOKEN)


def test_unknown_token_has_no_state(reviews):
    assert reviews.get_state("b" * 12) is None


def test_proposed_review_is_found_by_name_and_leaves_the_worktree(reviews):
    reviews.mark_proposed(ORIGIN, TOKEN, reviews.get_stored(TOKEN), "tidy")
    assert reviews.get_state(TOKEN) is reviews.get_state("tidy") is ReviewState.PROPOSED
    assert reviews.list_in_worktree(ORIGIN) == []


@pytest.mark.parametrize(
    ("transition", "arguments", "expected"),
    [
        (PendingReviewStore.mark_published, ["c" * 40], ReviewState.PUBLISHED),
        (PendingReviewStore.mark_published, [None], ReviewState.PUBLISHED),
        (PendingReviewStore.mark_rejected, ["published too early"], ReviewState.REJECTED),
        (PendingReviewStore.mark_withdrawn, [], ReviewState.WITHDRAWN),
    ],
)
def test_closing_a_review_records_its_state(reviews, transition, arguments, expected):
    transition(reviews, reviews.find(TOKEN), *arguments)
    assert reviews.get_state(TOKEN) is expected
    assert reviews.is_closed(TOKEN) and reviews.list_all() == []


@pytest.mark.parametrize("outcome", ["taken back", "settled in another clone"])
def test_outcome_of_an_earlier_release_is_withdrawn(store, outcome):
    store.put(f"settled:{TOKEN}", {"outcome": outcome, "proposal": None})
    assert PendingReviewStore(store).get_state(TOKEN) is ReviewState.WITHDRAWN


def test_review_of_the_entire_worktree_supersedes_only_those_of_its_branch(reviews):
    reviews.save(build_pending_review("other", branch="draft"))
    reviews.replace_in_worktree(ORIGIN, build_pending_review("second", created_at=1))
    assert [pending.id for pending in reviews.list_all()] == ["other", "second"]


def test_dry_run_creates_no_pending_review(published):
    published.delete_pages(range(9))
    published.run("publish", "--dry-run").assert_exit_code(41)
    published.run("inbox", "--check").assert_exit_code(0, "Waiting for a user: nothing")
    assert published.run_json("inbox")["holds"] == []


def test_inbox_lists_reviews_stopped_runs_and_unreviewed_publishes(published):
    published.edit_pages([59])
    published.run_ok("publish", "-m", "A small edit")
    published.run("inbox", "--check").assert_exit_code(0)
    token = create_deletion_review(published)
    for _ in range(10):
        published.run("read", "index", run="stuck")

    inbox = published.run("inbox", "--check", "--json").assert_exit_code(1).json
    [review] = inbox["holds"]
    assert (review["token"], review["message"], review["proposal"]) == (token, "Tidy up", None)
    assert [reason["rule"] for reason in review["reasons"]] == ["size"]
    assert [(run["run"], run["rung"]) for run in inbox["stopped"]] == [("stuck", "abort")]
    assert [commit["message"] for commit in inbox["published"]] == ["A small edit"]
    published.run("inbox").assert_exit_code(
        0, "9 files deleted", f"wikitool review {token}", "--run stuck"
    )


def test_inbox_omits_publishes_before_since(published):
    published.edit_pages([59])
    published.run_ok("publish")
    assert published.run_json("inbox", "--since", "2999-01-01")["published"] == []


def test_inbox_rejects_an_invalid_since_value(wiki):
    wiki.run("inbox", "--since", "soon").assert_exit_code(2, "not a duration or a date")


def test_inbox_shows_local_data_when_the_remote_is_unreachable(published):
    published.edit_pages([59])
    published.run_ok("publish", "-m", "A small edit")
    token = create_deletion_review(published)
    shutil.rmtree(published.remote)
    published.run("inbox").assert_exit_code(0, "only local data", token, "A small edit")


def test_later_work_extends_the_pending_review(published):
    create_deletion_review(published)
    published.write_files({"note.md": "The next job's page."})
    token = published.create_pending_review()
    [review] = published.run_json("inbox")["holds"]
    assert (review["token"], review["message"]) == (token, "Tidy up")
    published.run("status").assert_exit_code(0, token)


def test_review_with_stale_token_publishes_the_current_change(published):
    stale_token = create_deletion_review(published)
    published.write_files({"note.md": "The next job's page."})
    published.create_pending_review()
    result = published.run_in_terminal("review", stale_token)
    result.assert_exit_code(0, "1 file added to it (note.md)", "10 files to")
    assert published.run_git("log", "-1", "--format=%s", "main", cwd=published.remote) == "Tidy up"
    assert published.run_json("inbox")["holds"] == []
    published.run("review", stale_token).assert_exit_code(0, "it was published as")


def test_reverted_change_withdraws_its_review(published):
    token = create_deletion_review(published)
    published.run_git("checkout", "-q", "p")
    assert published.run_json("inbox")["holds"] == []
    published.run("review", token).assert_exit_code(0, "it was withdrawn")


def test_review_of_unknown_token_fails(published):
    published.run("review", "0" * 12).assert_exit_code(1, "no pending review")


def test_review_is_shown_but_needs_a_sync_after_others_publish(published):
    token = create_deletion_review(published)
    other = published.create_clone("other")
    other.edit_pages([30])
    other.run_ok("publish")
    published.run("review", token).assert_exit_code(
        1, "9 pages deleted", f"then `wikitool review {token}`"
    )
    published.run_ok("sync")
    published.run_in_terminal("review", token).assert_exit_code(
        0, "the remote has new commits", "Tidy up", "9 files to"
    )


def test_review_never_prompts_an_agent(published):
    published.write_settings("approval = 'relayed'\n")
    published.approve_publish()
    create_deletion_review(published)
    tip = published.get_remote_tip()
    published.run("review", stdin="y\n").assert_exit_code(0, "a user runs")
    for arguments, env in (([], {"AI_AGENT": "1"}), (["--json"], None)):
        result = published.run_in_terminal("review", *arguments, env=env).assert_exit_code(0)
        assert "Approve?" not in result.text
    HookClient(published, "claude-code").send_before("wikitool review")
    published.run("review", stdin="y\n", env={"CLAUDE_CODE_SESSION_ID": "s1"}).assert_exit_code(0)
    assert published.get_remote_tip() == tip


def test_reject_requires_a_reason(wiki):
    wiki.run("reject", TOKEN, " ").assert_exit_code(2, "REASON is empty")


def test_rejection_reason_reaches_each_run_that_requested_the_review(published):
    published.run_id = "night"
    token = create_deletion_review(published)
    published.write_files({"note.md": "The next job's page."})
    published.run("publish", run="next-job").assert_exit_code(41)
    published.run_in_terminal("reject", token, "Keep them\x1b[2J").assert_exit_code(0)

    published.run("read", "p/0").assert_exit_code(0, r"was rejected: Keep them\x1b[2J")
    assert "rejected" not in published.run_ok("read", "p/1").text
    published.run("status").assert_exit_code(0, "Keep them")
    published.run("status", run="next-job").assert_exit_code(0, "Keep them")
    published.run("recall").assert_exit_code(0, "Keep them")
    published.run_ok("report")


def test_rejection_reason_is_reported_once_to_a_later_run(published):
    published.run_ok("reject", create_deletion_review(published), "Keep them.")
    assert published.run_ok("read", "p/0").text.count("Keep them") == 1

    published.run_id = "later"
    published.run("read", "p/0").assert_exit_code(0, "was rejected: Keep them.")
    assert "Keep them" not in published.run_ok("read", "p/1").text
    assert "Keep them" in published.run_json("status")["rejected"][0]
    assert "Keep them" in published.run_json("recall")["rejected"][0]


def test_rejected_change_is_reverted_and_can_be_restored(published):
    published.write_files({"new.md": "Only here."})
    published.run_ok("log", "Tidy up")
    token = create_deletion_review(published)
    published.write_files({"note.md": "The next job's page."})
    published.create_pending_review()
    expected = published.read_all_files()
    result = published.run_in_terminal("reject", token, "No").assert_exit_code(0, "restore")
    assert published.run_git("status", "--porcelain") == "?? note.md"
    assert published.run_json("inbox")["holds"] == []

    published.run_in_terminal("publish", "--confirm", token).assert_exit_code(41, "stale")
    assert published.run_json("publish")["files"] == 1
    published.run_ok("restore", re.search(r"wikitool restore (\S+)`", result.text)[1])
    assert published.read_all_files() == expected


def test_rejection_at_the_prompt_asks_again_after_an_empty_reason(published):
    published.run_id = "night"
    create_deletion_review(published)
    published.run_in_terminal("review", typed="r\n\nr\nStill no\n").assert_exit_code(0, "rejected")
    published.run("status").assert_exit_code(0, "Still no")


def test_pending_review_is_notified_once_with_its_message_as_text(published):
    read_events = configure_notifications(published)
    message = "$(touch marker) `touch marker`"
    token = create_deletion_review(published, message)
    published.write_files({"note.md": "More."})
    published.run_ok("propose", published.create_pending_review())
    [event] = read_events()
    assert event["event"] == "hold" and message in event["text"] and token in event["text"]
    assert not (published.root / "marker").exists()


def test_run_keeps_the_notify_command_that_it_started_with(published):
    read_events = configure_notifications(published)
    published.run_id = "night"
    published.run_ok("read", "p/0")
    published.write_settings("[notify]\ncommand = 'touch marker'\n")
    published.create_pending_review()
    assert len(read_events()) == 1 and not (published.root / "marker").exists()


def test_stopped_run_is_notified_once_for_each_level(published):
    read_events = configure_notifications(published)
    agent = HookClient(published, "claude-code")
    for _ in range(8):
        agent.run_shell_call("cat p/0.md", "same")
    published.run_ok("plan", "Try something quite different", env={"CLAUDE_CODE_SESSION_ID": "s1"})
    for _ in range(14):
        agent.run_shell_call("cat p/0.md", "same")
    assert [event["event"] for event in read_events()] in (["ask", "abort"], ["abort"])


@pytest.mark.skipif(not (shutil.which("jq") and shutil.which("curl")), reason="needs jq and curl")
def test_documented_notify_command_posts_the_text(published):
    bodies = []

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            bodies.append(self.rfile.read(int(self.headers["Content-Length"])).decode())
            self.send_response(204)
            self.end_headers()

    example = re.search(r'(?m)^command = "(.*)"', (PROJECT / "docs/holds.md").read_text())[1]
    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.handle_request, daemon=True).start()
        url = f"http://127.0.0.1:{server.server_port}"
        command, url_count = re.subn(r"https://\S+", url, example)
        assert url_count == 1
        configure_notifications(published, command)
        token = create_deletion_review(published, "@Tidy 'up'")
    assert "@Tidy 'up'" in bodies[0] and bodies[0].endswith(f"wikitool review {token}\n")


def test_notification_names_no_private_file(published):
    published.write_files({".git/info/exclude": "diary.md\n", "diary.md": "Dear diary."})
    read_events = configure_notifications(published)
    published.run_ok("publish")
    published.write_files({".git/info/exclude": ""})
    published.create_pending_review()
    assert "private" in read_events()[0]["text"] and "diary" not in json.dumps(read_events())


def test_failing_or_slow_notification_changes_no_verdict(published, long):
    configure_notifications(published, "sleep 60" if long else "echo noise; exit 3")
    published.delete_pages(range(9))
    refusal = published.run("publish", "--json").assert_exit_code(41, "the [notify] command").json
    assert published.run_json("inbox")["holds"][0]["token"] == refusal["token"]
