"""`undo`: reverting a publish in the work tree."""


def test_undo_keeps_later_work_and_the_log(published):
    before = published.read_all_files()
    published.run_ok("mv", "p/0", "p/zero")
    published.delete_pages([1])
    published.write_files(
        {"p/2.md": "A wrong title\r\n" + published.build_page(2), "bad.md": "Bad."}
    )
    published.run_ok("log", "The bad job")
    bad = published.run_json("publish", "-m", "Bad")["commit"]
    published.edit_pages([2], "Published later.")
    published.run_ok("log", "A good job")
    published.run_ok("publish")
    published.edit_pages(["zero"], "Unpublished.")
    log, tip = published.read_file("log.md"), published.get_remote_tip()

    published.run_ok("undo", bad[:8]).assert_exit_code(0, "Nothing is published yet")
    before["p/2.md"] += b"Published later.\n"
    before["p/0.md"] += b"Unpublished.\n"
    assert published.read_all_files() == before | {"log.md": log.encode()}
    assert published.run_json("undo", bad)["changed"] == [] and published.get_remote_tip() == tip
    published.run_ok("publish")


def test_undo_skips_a_conflicting_file_and_restores_removed_log_lines(published):
    published.run_ok("log", "An old entry")
    published.run_ok("publish")
    published.write_files(
        {"log.md": published.read_file("log.md").replace("An old entry", "A new entry")}
    )
    published.edit_pages([0, 1], "Bad.")
    published.run_ok("publish")
    published.write_files({"p/1.md": published.build_page(1) + "Better.\n"})
    published.run("undo").assert_exit_code(1, "later edits conflict: p/1.md")
    assert published.read_file("p/0.md") == published.build_page(0)
    assert published.read_file("p/1.md").endswith("Better.\n")
    assert all(f"{age} entry" in published.read_file("log.md") for age in ("old", "new"))


def test_first_publish_cannot_be_undone(published):
    published.run("undo").assert_exit_code(1, "first publish")


def test_option_like_revision_is_not_passed_to_git_as_an_option(published):
    published.run("undo", "--", "--all").assert_exit_code(1, "no commit")


def test_undo_by_an_agent_bypasses_no_gate_and_keeps_the_settings(published):
    published.write_settings("[mass_update]\npages = 3\n")
    published.write_files({f"n/{n}.md": published.build_page(n + 100) for n in range(9)})
    published.approve_publish()
    published.run_ok("undo").assert_exit_code(0, "left to a user", "wikitool.toml")
    assert "pages = 3" in published.read_file("wikitool.toml")
    published.run("publish").assert_exit_code(41, "9 files deleted")
    published.run_in_terminal("undo").assert_exit_code(0, "wikitool.toml")
    assert "pages = 3" not in published.read_file("wikitool.toml")


def test_merge_by_plain_git_hides_no_publish(published):
    user_clone = published.create_clone("user")
    user_clone.edit_pages([5], "By hand.")
    user_clone.commit_all()
    for number in (0, 1):
        published.edit_pages([number])
        last = published.run_json("publish", "-m", f"Job {number}")["commit"]
    user_clone.run_git("pull", "-q", "--no-rebase", "--no-edit")
    user_clone.push_with_git("main")
    messages = [commit["message"] for commit in user_clone.run_json("inbox")["published"]]
    assert messages[:2] == ["Job 1", "Job 0"]
    assert user_clone.run_json("undo")["commit"] == last
