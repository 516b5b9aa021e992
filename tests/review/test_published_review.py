"""The run trailer, and the review of published work."""

import pytest

from wikitool.changeset.history import RunTrailer, append_run_trailer, parse_run_trailer

NIGHTLY_ENVIRONMENT = {"WIKITOOL_JOB": "nightly", "CLAUDE_CODE_CHILD_SESSION": "1"}


def read_run_trailers(wiki):
    return wiki.run_git(
        "log", "-1", "--format=%(trailers:key=Wikitool-Run)", "main", cwd=wiki.remote
    ).splitlines()


@pytest.mark.parametrize(
    "value", ["a b", "x job=other", "x\nWikitool-Publish: reviewed base=none", "100%", "夜\r\u2028"]
)
def test_run_trailer_values_stay_in_their_field(value):
    trailer = RunTrailer(value, value, "codex")
    message = append_run_trailer("Work", trailer)
    assert parse_run_trailer(message) == trailer
    assert len(message.splitlines()) == 3


def test_publish_replaces_typed_run_trailer(published):
    published.edit_pages([0])
    message = "Work\n\nwikitool-run: run=forged\nWikitool-Run : run=forged"
    published.run_ok("publish", "-m", message, run="night 1", env=NIGHTLY_ENVIRONMENT)
    assert read_run_trailers(published) == [
        "Wikitool-Run: run=night%201 job=nightly agent=claude-code"
    ]


@pytest.mark.parametrize("is_proposed", [False, True])
def test_approved_change_names_the_run_that_made_it(published, is_proposed):
    published.allow_remotes({"url": published.remote, "proposals": True})
    published.delete_pages(range(9))
    options = {"run": "night-1", "env": NIGHTLY_ENVIRONMENT}
    token = published.run_json("publish", **options)["token"]
    if is_proposed:
        published.run_ok("propose", token, **options)
        published.create_clone("owner").run_in_terminal("review").assert_exit_code(0)
    else:
        published.run_in_terminal("publish", "--confirm", token).assert_exit_code(0)
    assert read_run_trailers(published) == [
        "Wikitool-Run: run=night-1 job=nightly agent=claude-code"
    ]


@pytest.fixture
def two_nights(published):
    """One run publishes twice around another, which changes a number."""
    published.write_files({"raw/paper.txt": "Bees dance.\n", "bees.md": "See [[paper.txt]].\n"})
    published.run_ok("publish", "-m", "Add bees", run="night-1", env=NIGHTLY_ENVIRONMENT)
    published.write_files({"p/1.md": published.read_file("p/1.md").replace("Fact 3", "Fact 8")})
    published.edit_pages([3], "See [the paper](../raw/paper.txt).")
    published.run_ok("publish", "-m", "Correct <b>a fact</b>", run="night-2")
    published.edit_pages([2])
    published.run_ok("publish", run="night-1", env=NIGHTLY_ENVIRONMENT)
    return published


def test_review_since_groups_publishes_by_run_in_a_shallow_clone(two_nights):
    two_nights.run_git("clone", "-q", "--depth=1", f"file://{two_nights.remote}", "../owner")
    owner = type(two_nights)(two_nights.root.parent / "owner", two_nights.env)
    owner.allow_remotes(f"file://{two_nights.remote}")
    result = owner.run_json("review", "--since", "7d")
    first_run, second_run, setup = result["runs"]
    assert (first_run["run"], first_run["job"], len(first_run["published"])) == (
        "night-1",
        "nightly",
        2,
    )
    assert {row["path"] for row in first_run["changes"]} == {"bees.md", "raw/paper.txt", "p/2.md"}
    assert first_run["sources"] == second_run["sources"] == ["raw/paper.txt"]
    assert setup["sources"] == []
    assert result["review"].splitlines()[1] == "Changed numbers and lost text"
    assert "[-3 of-]{+8 of+}" in result["review"]


def test_review_commit_needs_no_allowlist_and_escapes_html(two_nights):
    owner = two_nights.create_clone("owner")
    owner.allow_remotes()
    owner.run_ok("review", "HEAD~1", "--html", "review.html")
    page = owner.read_file("review.html")
    assert "Correct &lt;b&gt;a fact" in page and "bees.md" not in page
    assert owner.run_git("status", "--porcelain") == ""


@pytest.mark.parametrize("length", [7, 12, 40])
def test_review_accepts_any_abbreviation_of_a_commit(published, length):
    published.edit_pages([0])
    commit = published.run_json("publish")["commit"]
    assert published.run_json("review", commit[:length])["runs"][0]["published"] == [commit]


def test_review_refuses_unpublished_commit(published):
    published.edit_pages([0])
    published.commit_all()
    published.run("review", "HEAD").assert_exit_code(1, "nor a published commit")


def test_review_since_lists_job_runs_in_another_clone(published):
    entry = {"url": published.remote, "proposals": True}
    published.allow_remotes(entry)
    command = "test -e new.md || { echo A fact. | wikitool write new && wikitool publish; }"
    published.write_settings(f'[jobs.nightly]\ncommand = "{command}"\nmax_unproductive_runs = 1\n')
    published.approve_publish()
    for _ in range(2):
        published.run("run", "nightly", env={"WIKITOOL_RUN": ""})
    published.run("doctor").assert_exit_code(1, "nightly is paused")
    owner = published.create_clone("owner")
    owner.allow_remotes(entry)
    runs = [run for run in owner.run_json("review", "--since", "1d")["runs"] if run["job"]]
    assert {(run["outcome"], len(run["published"])) for run in runs} == {
        ("completed", 1),
        ("no-progress", 0),
        ("paused", 0),
    }
    assert all(run["seconds"] for run in runs if run["published"])
