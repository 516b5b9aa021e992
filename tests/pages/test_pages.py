"""`read`, `write`, `ls` and `rm`, and how they resolve page names."""

import pytest


@pytest.fixture
def note_wiki(wiki):
    note = "\ufeff# Note\n## One\na\n```\n## Not\n```\n### Sub\nb\n## Two\nc"
    wiki.write_files({"deep/note.md": note.replace("\n", "\r\n")})
    return wiki


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        (["note", "--lines", "2-3"], "## One\na\n"),
        (["deep/note.md:2-3"], "## One\na\n"),
        (["note#one"], "## One\na\n```\n## Not\n```\n### Sub\nb\n"),
        (["note:1", "index"], "==> deep/note.md <==\n# Note\n\n==> index.md <==\n# Index\n"),
    ],
)
def test_read_prints_the_selected_lines(note_wiki, arguments, expected):
    assert note_wiki.run_ok("read", *arguments).stdout == expected


def test_read_accepts_a_wikilink_in_a_subdirectory(note_wiki):
    result = note_wiki.run_ok("read", "[[note]]#Two", cwd=note_wiki.root / "deep")
    assert result.stdout == "## Two\nc\n"


def test_read_refuses_an_invalid_address(note_wiki):
    note_wiki.run("read", "noet").assert_exit_code(1, "Did you mean deep/note.md?")
    note_wiki.run("read", "note#Not").assert_exit_code(1, "no heading Not", "One; Sub; Two")
    note_wiki.run("read", "note:99").assert_exit_code(1, "only 10 lines")
    note_wiki.run("read", "note", "--lines", "9-2").assert_exit_code(2)


def test_read_refuses_an_ambiguous_name(note_wiki):
    note_wiki.write_files({"other/note.md": "x"})
    note_wiki.run("read", "note").assert_exit_code(
        1, "several pages", "deep/note.md, other/note.md"
    )


def test_outline_lists_line_ranges_and_byte_counts(wiki):
    wiki.write_files({"a.md": "---\nx: y\n---\n# Top\n## Один\ntext\n### Sub\n\nTwo\n---\nend\n"})
    assert wiki.run_ok("read", "a", "--outline").stdout.splitlines() == [
        "a.md: 11 lines, 57 bytes",
        "4-11 # Top (44 bytes)",
        "5-8 ## Один (26 bytes)",
        "7-8 ### Sub (9 bytes)",
        "9-11 ## Two (12 bytes)",
    ]
    sections = wiki.run_json("read", "a#один", "--outline")["pages"][0]["outline"]
    assert [section["heading"] for section in sections] == ["Один", "Sub"]
    assert len(wiki.run_ok("read", "a:5-8").stdout.encode()) == sections[0]["bytes"]


def test_ls_lists_titles_and_file_counts(wiki):
    wiki.write_files({"food/rye.md": "# Rye\n", "food/a.png": "", "food/old/deep/b.md": "\0"})
    assert wiki.run_json("ls", "Food/") == {
        "ok": True,
        "rung": "ok",
        "folder": "food/",
        "folders": [{"path": "food/old/", "files": 1}, {"path": "food/old/deep/", "files": 1}],
        "files": [{"path": "food/a.png", "title": ""}, {"path": "food/rye.md", "title": "Rye"}],
        "more": False,
        "total": 4,
    }
    wiki.run("ls", "-n", "1").assert_exit_code(0, "food/  3 files\nAGENTS.md\n2 of ")
    wiki.run("ls", "food/old/deep").assert_exit_code(0, "food/old/deep/b.md")
    wiki.run("ls", "food/rye").assert_exit_code(1, "there is no directory food/rye")


def test_explicit_path_selects_only_that_file(wiki):
    wiki.write_files({"plan.md": "Draft", "archive/plan.md": "Real", "other.md": "Other"})
    wiki.run_ok("rm", "plan.md")
    before = wiki.read_all_files()
    for command in (["rm"], ["edit", "--set", "a=b"], ["merge", "other"]):
        wiki.run(*command, "plan.md").assert_exit_code(1, "no page plan.md", "archive/plan.md")
    wiki.run_ok("write", "plan.md", "--replace", stdin="New")
    assert wiki.read_all_files() == before | {"plan.md": b"New"}


def test_write_overwrites_only_with_replace(wiki):
    wiki.run_ok("write", "daily", stdin="first")
    for name in ("daily", "Daily.md"):
        wiki.run("write", name, stdin="second").assert_exit_code(1, "daily.md exists", "--replace")
    wiki.run("write", "daily", "--replace", stdin="").assert_exit_code(1, "stdin is empty")
    assert wiki.read_file("daily.md") == "first"
    wiki.run_ok("write", "daily", "--replace", stdin="second")
    assert wiki.read_file("daily.md") == "second"


def test_write_adds_the_extension_to_a_name_with_a_dot(wiki):
    assert wiki.run_json("write", "v1.2", stdin="x")["path"] == "v1.2.md"


def test_write_refuses_a_path_below_a_file(wiki):
    wiki.write_files({"daily.md": "first"})
    wiki.run("write", "daily.md/under", stdin="x").assert_exit_code(1, "not a directory")


@pytest.mark.parametrize(
    "name",
    [
        "../out",
        "/tmp/out",
        "escape/secret",
        "secret-link",
        "wikitool.toml",
        ".wikitool-remotes.json",
        ".wikitool/.gitignore",
        ".git/config",
        "AGENTS",
        "instructions/gates",
        "rules-link",
    ],
)
def test_commands_refuse_external_and_protected_paths(wiki, name):
    (secret := wiki.root.parent / "secret.md").write_text("classified")
    (wiki.root / "escape").symlink_to(wiki.root.parent)
    (wiki.root / "secret-link.md").symlink_to(secret)
    (wiki.root / "rules-link.md").symlink_to("AGENTS.md")
    before = wiki.read_all_files()
    for command in (
        ["write", name, "--replace"],
        ["rm", name],
        ["edit", name, "--append"],
        ["merge", "index", name],
        ["mv", name, "moved"],
        ["mv", "index", name],
    ):
        wiki.run(*command, stdin="changed").assert_exit_code(1)
    assert (
        "classified" not in wiki.run("read", name).stdout + wiki.run("search", "classified").stdout
    )
    assert wiki.read_all_files() == before and secret.read_text() == "classified"


def test_rm_reports_broken_links_and_can_be_restored(wiki):
    wiki.write_files({"a.md": "\n[[b]]", "b.md": "never committed"})
    wiki.run("rm", "b", "nothing").assert_exit_code(1)
    wiki.run_ok("rm", "b").assert_exit_code(0, "a.md:2 -> b.md")
    wiki.run_ok("restore", "1")
    assert wiki.read_file("b.md") == "never committed"


def test_bare_name_resolves_to_the_existing_page(wiki):
    wiki.write_files({"topics/Bread.md": "old", "a/twin.md": "", "b/twin.md": ""})
    wiki.run("write", "bread", stdin="new").assert_exit_code(1, "topics/Bread.md exists")
    assert wiki.run_json("write", "bread", "--replace", stdin="new")["path"] == "topics/Bread.md"
    wiki.run("write", "twin", stdin="new").assert_exit_code(1, "a/twin.md, b/twin.md", "./twin")
    assert wiki.run_json("mv", "bread", "a")["to"] == "a/Bread.md"


def test_commands_work_in_an_existing_obsidian_vault(empty_directory):
    empty_directory.write_files(
        {
            ".obsidian/app.json": "{}",
            "wiki/Log.md": "# Log\n",
            "wiki/a/p.md": "---\ntags: [food/bread]\n---\n"
            "[q](q.md) ![](My%20image.png) [[{{yesterday}}]]\n\nOne\ntwo ^id\n",
            "wiki/b/q.md": "",
            "wiki/files/My image.png": "",
        }
    )
    empty_directory.run_ok("init")
    assert (
        empty_directory.run_json("lint")["errors"] == 0
        and empty_directory.run_json("log", "hi")["path"] == "wiki/Log.md"
    )
    assert len(empty_directory.run_json("search", "--tag", "food")["results"]) == 1
    assert empty_directory.run_ok("read", "p#^id").stdout == "One\ntwo ^id\n"
    empty_directory.run_ok("mv", "q", "b/r")
    assert "[q](r.md)" in empty_directory.read_file("wiki/a/p.md")
    empty_directory.run("write", "../up", stdin="x").assert_exit_code(
        1, "outside the pages directory"
    )
    assert (
        empty_directory.run_git("check-ignore", "wiki/.DS_Store", ".obsidian/workspace.json").count(
            "\n"
        )
        == 1
    )


def test_error_at_the_repository_root_names_the_wiki_directory(empty_directory):
    empty_directory.run_git("init", "-q")
    empty_directory.run_ok("init", "docs/kb")
    for command in ("index", "publish"):
        empty_directory.run(command).assert_exit_code(1, "Run the command in docs/kb")


def test_page_name_may_contain_a_zero_width_non_joiner(wiki):
    name = "کتاب\u200cها"
    wiki.run_ok("write", name, stdin="Books.")
    assert wiki.read_file(f"{name}.md") == "Books."


def test_truncated_ls_reports_the_total(published):
    published.run("ls", "p", "-n", "2").assert_exit_code(0, "2 of 60 entries; -n 60 shows all")


def test_ls_reads_the_title_of_a_page_with_cr_line_endings(wiki):
    wiki.write_files({"a.md": "---\rtitle: Hash rate\r---\rText.\r"})
    assert "Hash rate" in wiki.run_ok("ls").stdout
