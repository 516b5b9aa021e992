"""`sync`: two clones that publish to one remote."""

from hashlib import sha256

import pytest

from support import ALLOWLIST


def add_page(wiki, name):
    wiki.run_ok("write", name, stdin=f"# {name}\n")
    wiki.edit_pages([int(name[-1])], f"See [[{name}]].")
    wiki.run_ok("index")
    wiki.run_ok("log", f"ingest | {name}")


@pytest.mark.parametrize("committed", [False, True])
def test_concurrent_pages_and_log_entries_merge_without_a_review(published, committed):
    published.run_ok("index")
    published.run_ok("publish")
    other = published.create_clone("other")
    add_page(other, "theirs-1")
    add_page(published, "ours-2")
    if committed:
        published.commit_all()
    other.run_ok("publish")
    published.run_ok("sync")
    published.run_ok("publish")
    other.run_ok("sync")
    assert other.read_all_files() == published.read_all_files() | {
        ALLOWLIST: other.read_all_files()[ALLOWLIST]
    }
    assert (
        other.run_git("status", "--porcelain") == ""
        and "unindexed" not in other.run_json("lint")["counts"]
    )
    entries = [entry.split("] ")[1] for entry in other.run_json("log")["entries"]]
    assert entries == [
        f"ingest | {name}\n\n- Created: `{name}.md`\n- Updated: `p/{name[-1]}.md`"
        for name in ("theirs-1", "ours-2")
    ]


def test_publish_and_sync_refresh_the_git_index(published):
    other = published.create_clone("other")
    add_page(other, "theirs-1")
    other.run_ok("publish")
    published.run_ok("sync")
    # diff-files compares only the stat data in git's index.
    assert other.run_git("diff-files") == published.run_git("diff-files") == ""


@pytest.mark.parametrize("committed", [False, True])
def test_conflict_keeps_both_sides_and_blocks_publish_until_resolved(published, committed):
    other = published.create_clone("other")
    other.edit_pages([0], "Theirs.")
    other.delete_pages([1])
    other.run_ok("publish")
    published.edit_pages([0, 1], "Ours.")
    if committed:
        published.commit_all()
    assert published.run("sync", "--json").assert_exit_code(1, "snapshot 1-sync").json[
        "conflicts"
    ] == ["p/0.md", "p/1.md"]
    assert "Ours.\n=======\nTheirs." in published.read_file(
        "p/0.md"
    ) and "Ours." in published.read_file("p/1.md")
    published.run("publish").assert_exit_code(41, "conflict markers")
    published.write_files({"p/0.md": published.build_page(0) + "Both.\n"})
    published.run_ok("publish")
    published.run_git(
        "merge-base",
        "--is-ancestor",
        other.run_git("rev-parse", "HEAD"),
        published.get_remote_tip(),
    )


@pytest.mark.parametrize("name", [ALLOWLIST, "private.md"])
def test_sync_overwrites_no_ignored_file(published, name):
    published.write_files({".git/info/exclude": "private.md\n", "private.md": "Mine."})
    other, before = published.create_clone("other"), published.read_all_files()
    other.write_files({name: "Theirs."})
    other.run_git("add", "-f", name)
    other.commit_all()
    other.run_git("push", "-q")
    published.run("sync").assert_exit_code(1, name)
    assert published.read_all_files() == before


def test_sync_replaces_a_directory_with_a_file(published):
    other = published.create_clone("other")
    other.run_git("mv", "p", "q")
    other.write_files({"p": "now a file"})
    other.commit_all()
    other.run_git("push", "-q")
    published.run_ok("sync")
    assert (
        published.read_file("p") == "now a file"
        and published.run_git("status", "--porcelain") == ""
    )
    published.run_ok("sync").assert_exit_code(0, "up to date")


def test_index_blocks_generated_by_both_sides_become_one(published):
    other = published.create_clone("other")
    add_page(other, "theirs-1")
    other.run_ok("publish")
    add_page(published, "ours-2")
    published.run_ok("sync")
    index = published.read_file("index.md")
    assert [index.count(text) for text in ("index: start", "[[p/7|", "[[theirs-1", "[[ours-2")] == [
        1,
        1,
        1,
        1,
    ]


def test_indexes_created_by_both_sides_keep_one_pair_of_markers(published):
    (published.root / "index.md").unlink(missing_ok=True)
    published.commit_all()
    published.push_with_git("main")
    other = published.create_clone("other")
    add_page(other, "theirs-1")
    other.run_ok("publish")
    add_page(published, "ours-2")
    published.run_ok("sync")
    index = published.read_file("index.md")
    for text in ("index: start", "index: end", "[[p/7|", "[[theirs-1", "[[ours-2"):
        assert index.count(text) == 1, index


def test_sync_reverts_no_change_of_either_side(published):
    published.write_files(
        {"index.md": "# Index\n- a\n- b\n", "i.png": b"\0base", "t/u/v.md": "deep"}
    )
    published.run_ok("publish")
    other = published.create_clone("other")
    other.run_git("rm", "-rq", "t")
    other.write_files({"index.md": "# Index\n- a\n", "i.png": b"\0theirs", "t": "a file"})
    other.commit_all()
    other.run_git("push", "-q")
    published.write_files(
        {"index.md": "# Index\n- a\n- b\n- c\n", "i.png": b"\0ours", "unrelated.md": "Committed."}
    )
    published.commit_all()
    published.run("sync").assert_exit_code(1, "i.png (theirs is i-theirs.png)")
    expected = {
        "index.md": "# Index\n- a\n- c\n",
        "i.png": "\0ours",
        "i-theirs.png": "\0theirs",
        "t": "a file",
    }
    assert {name: published.read_file(name) for name in expected} == expected
    assert published.run_git("show", "HEAD:unrelated.md") == "Committed."


def test_init_does_not_renormalize_a_committed_source(empty_directory):
    empty_directory.run_git("init", "-q")
    empty_directory.run_git("config", "core.autocrlf", "true")
    empty_directory.write_files({"raw/s.txt": "One.\r\n"})
    empty_directory.commit_all()
    empty_directory.run_ok("init")
    (empty_directory.root / "raw/s.txt").touch()
    assert empty_directory.run_git("diff") == ""


def test_conflicts_are_described_and_markers_never_nest(published):
    other = published.create_clone("other")
    for wiki, name in ((other, "theirs"), (published, "ours")):
        wiki.edit_pages([0], name)
        wiki.run_ok("mv", "p/1", name)
    other.run_ok("publish")
    published.run("sync").assert_exit_code(
        1, "p/0.md (it has both", "p/1.md (renamed to two paths", "ours.md (your name"
    )
    assert published.read_file("p/0.md").endswith(
        "<<<<<<< yours\nours\n=======\ntheirs\n>>>>>>> theirs\n"
    )
    published.run("publish").assert_exit_code(41, "next: Resolve the conflict markers")
    other.write_files({"p/0.md": other.read_file("p/0.md").replace("theirs", "changed")})
    other.run_ok("publish")
    before = published.read_all_files()
    published.run("sync").assert_exit_code(1, "still has the markers")
    assert published.read_all_files() == before
    published.run_ok("restore", "1-sync", "p/0")
    assert published.read_file("p/0.md") == published.build_page(0) + "ours\n"


@pytest.mark.parametrize("name", ["p/log.md", "index.md"])
def test_prose_in_an_index_or_log_conflicts(published, name):
    published.write_files({name: "# Title\n\nIt is flushed every 5 s.\n"})
    published.run_ok("publish")
    other = published.create_clone("other")
    other.write_files({name: "# Title\n\nIt is flushed every 1 s.\n"})
    other.run_ok("publish")
    published.write_files({name: "# Title\n\nIt is flushed every 10 s.\n"})
    assert published.run("sync", "--json").assert_exit_code(1).json["conflicts"] == [name]


def test_identical_prose_edits_do_not_conflict(published):
    index = "# Index\n\nUpdated: {}\n\n- [[p/0]]\n{}".format
    published.write_files({"index.md": index("May", "")})
    published.run_ok("publish")
    other = published.create_clone("other")
    other.write_files({"index.md": index("June", "- [[p/1]]\n")})
    other.run_ok("publish")
    published.write_files({"index.md": index("June", "- [[p/2]]\n")})
    published.run_ok("sync")
    assert published.read_file("index.md") == index("June", "- [[p/1]]\n- [[p/2]]\n")


@pytest.mark.parametrize("committed", [False, True])
def test_sources_and_attachments_with_the_same_name_are_renamed(published, committed):
    other = published.create_clone("other")
    page = "---\ntitle: notes\nsources: [notes]\n---\n"
    page += "Our notes: [[notes.txt]], raw/notes.txt.md. ![](i.png)\n"
    for wiki, name in ((other, "theirs"), (published, "ours")):
        wiki.write_files({"../notes.txt": name, "i.png": f"\0{name}", f"{name}.md": page})
        wiki.run_ok("ingest", "../notes.txt")
    other.run_ok("publish")
    if committed:
        published.commit_all()
    published.run_ok("sync").assert_exit_code(0, "yours is now raw/notes-")
    source, image = (f"-{sha256(content).hexdigest()[:8]}" for content in (b"ours", b"\0ours"))
    expected = {
        "raw/notes.txt": "theirs",
        f"raw/notes{source}.txt": "ours",
        f"raw/notes{source}.txt.md": "ours\n",
        "i.png": "\0theirs",
        f"i{image}.png": "\0ours",
        "theirs.md": page,
        "ours.md": page.replace("notes.txt", f"notes{source}.txt")
        .replace("[notes]", f"[raw/notes{source}.txt]")
        .replace("i.png", f"i{image}.png"),
    }
    assert {name: published.read_file(name) for name in expected} == expected
    assert published.run_json("lint")["counts"].keys() == {"orphan", "unindexed"}
    published.run_ok("publish")


def test_source_keeps_its_line_endings_in_every_clone(published):
    published.run_git("config", "core.autocrlf", "input")
    published.write_files({"../s.txt": "One.\r\nTwo.\r\n"})
    published.run_ok("ingest", "../s.txt")
    published.run_ok("publish")
    assert published.create_clone("other").read_file("raw/s.txt") == "One.\r\nTwo.\r\n"


@pytest.mark.parametrize("start", [None, "# Log\n", "# Log\n\n", "# Log\n\nNo line feed"])
def test_merged_log_entries_are_separated_by_a_blank_line(published, start):
    published.write_files({"log.md": start}) if start else (published.root / "log.md").unlink()
    published.run_ok("publish") if start else published.approve_publish()
    other = published.create_clone("other")
    theirs, ours = other.run_ok("log", "theirs").stdout, published.run_ok("log", "ours").stdout
    other.run_ok("publish")
    published.run_ok("sync")
    assert published.read_file("log.md") == f"{(start or '# Log').strip()}\n\n{theirs}\n{ours}"


def test_article_named_index_is_not_merged_as_an_index(published):
    other = published.create_clone("other")
    for wiki, dose in ((other, 5), (published, 50)):
        wiki.write_files({"dose/index.md": f"# Dose\n\nTake {dose} mg.\n"})
        wiki.write_files({"en/index.md": f"# Index\n\n- [[p/{dose}]]\n"})
    other.run_ok("publish")
    assert published.run("sync", "--json").assert_exit_code(1).json["conflicts"] == [
        "dose/index.md"
    ]
    assert published.read_file("en/index.md") == "# Index\n\n- [[p/5]]\n- [[p/50]]\n"


def test_prose_conflict_does_not_extend_to_index_entries(published):
    index = "# Index\n\n{}\n\n- [[p/0]]\n{}".format
    published.write_files({"index.md": index("Intro.", "")})
    published.run_ok("publish")
    other = published.create_clone("other")
    other.write_files({"index.md": index("Alpha.", "- [[p/1]]\n")})
    other.run_ok("publish")
    published.write_files({"index.md": index("Beta.", "- [[p/2]]\n")})
    published.run("sync").assert_exit_code(1, "index.md")
    both = "<<<<<<< yours\nBeta.\n=======\nAlpha.\n>>>>>>> theirs"
    assert published.read_file("index.md") == index(both, "- [[p/1]]\n- [[p/2]]\n")


def test_conflict_outside_the_wiki_changes_nothing(empty_directory):
    empty_directory.run_git("init", "-q")
    empty_directory.run_ok("init", "docs")
    empty_directory.connect_remote()
    empty_directory.write_files(
        {"code.py": "base\n", f"docs/{ALLOWLIST}": empty_directory.read_file(ALLOWLIST)}
    )
    (empty_directory.root / ALLOWLIST).unlink()
    empty_directory.commit_all()
    empty_directory.run_git("push", "-qu", "origin", "main")
    other = empty_directory.create_clone("other")
    for wiki, text in ((other, "theirs\n"), (empty_directory, "ours\n")):
        wiki.write_files({"code.py": text})
        wiki.run_git("commit", "-qam", text)
    other.run_git("push", "-q")
    head, before = empty_directory.run_git("rev-parse", "HEAD"), empty_directory.read_all_files()
    empty_directory.run("sync", cwd=empty_directory.root / "docs").assert_exit_code(
        1, "code.py, which is outside the wiki"
    )
    assert (empty_directory.run_git("rev-parse", "HEAD"), empty_directory.read_all_files()) == (
        head,
        before,
    )


@pytest.mark.parametrize("committed", [False, True])
def test_commits_that_the_remote_dropped_are_not_republished(published, committed):
    published.write_files({"leak.md": "A purged figure."})
    published.run_ok("publish")
    leak = published.get_remote_tip()
    other = published.create_clone("other")
    published.run_git("reset", "--hard", "HEAD~")
    published.run_git("push", "--force", "origin", "main")
    other.edit_pages([0], "Later work.")
    if committed:
        other.commit_all()
    other.run_ok("sync").assert_exit_code(0, "has dropped commits")
    other.run_ok("publish")
    assert leak not in other.run_git("rev-list", other.get_remote_tip())
    assert other.run_git("diff", "--name-only", f"{leak}~", other.get_remote_tip()) == "p/0.md"


def test_names_that_differ_only_in_case_stop_the_sync(published):
    other = published.create_clone("other")
    other.write_files({"Kite.md": "Theirs."})
    other.run_ok("publish")
    published.write_files({"kite.md": "Ours."})
    published.run("sync").assert_exit_code(
        1, "Kite.md, and your kite.md differs only in letter case"
    )
    assert "Kite.md" not in published.read_all_files()


def test_synced_citations_are_no_milestone_even_after_a_conflict(published):
    other = published.create_clone("other")
    other.write_files({"raw/s.txt": "A source.", "cites.md": "[[s.txt]]"})
    other.edit_pages([0], "Theirs.")
    other.run_ok("publish")
    published.run_id = "agent"
    published.edit_pages([0], "Ours.")
    published.run("lint")
    published.run("sync").assert_exit_code(1)
    published.run("lint")
    assert published.run_json("status")["milestones"] == 0


@pytest.mark.parametrize("moving_side", ["local", "remote"])
def test_new_links_follow_a_move_by_the_other_side(published, moving_side):
    other = published.create_clone("other")
    mover, linker = (published, other) if moving_side == "local" else (other, published)
    mover.run_ok("mv", "p/1.md", "birds/kite.md")
    linker.edit_pages([2], "See [it](1.md), [[1]] and [a missing page](none.md).")
    linker.edit_pages([1], "See [two](2.md).")
    other.run_ok("publish")

    assert "p/2.md" in published.run_json("sync")["changed"]
    expected = "See [it](../birds/kite.md), [[kite]] and [a missing page](none.md).\n"
    assert published.read_file("p/2.md").endswith(expected)
    assert published.read_file("birds/kite.md").endswith("See [two](../p/2.md).\n")


def test_front_matter_merges_by_key_and_only_the_body_conflicts(published):
    page = "---\ntags: [{}]\nstatus: {}\n---\n# Page\n\n{}\n".format
    published.write_files({name: page("a", "draft", "Old.") for name in ("x.md", "y.md")})
    published.run_ok("publish")
    other = published.create_clone("other")
    other.write_files({name: page("a, b", "draft", "Theirs.") for name in ("x.md", "y.md")})
    other.run_ok("publish")
    published.write_files(
        {"x.md": page("a", "done", "Old."), "y.md": page("a, c", "draft", "Ours.")}
    )

    assert published.run("sync", "--json").assert_exit_code(1).json["conflicts"] == ["y.md"]
    assert published.read_file("x.md") == page("a, b", "done", "Theirs.")
    conflict = "<<<<<<< yours\nOurs.\n=======\nTheirs.\n>>>>>>> theirs"
    assert published.read_file("y.md") == page("a, c, b", "draft", conflict)
