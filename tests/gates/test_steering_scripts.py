"""A script that CI or the instructions name is a steering file."""

import pytest

STEERING_FILES = {
    "AGENTS.md": "Run `python3 scripts/check.py`, then `make`. Always build first. See main.py.\n",
    "instructions/a.md": 'Run `python -m tools.report`, ./bin/sync and "my tools/tidy up.sh".\n',
    ".github/workflows/a.yml": "steps:\n  - run: bash $GITHUB_WORKSPACE/ci/test.sh\n",
    ".gitignore": "!scripts/unused.py\n",
}
NAMED_SCRIPTS = {
    "scripts/check.py": "from helpers import links\n",
    "scripts/helpers/links.py": "",
    "Makefile": "all:\n\tnode site/render.js\n",
    "site/render.js": "import x from './layout'\n",
    "site/layout.js": "",
    "tools/report.py": "",
    "bin/sync": "",
    "my tools/tidy up.sh": "",
    "ci/test.sh": '. "$here/common.sh"\n',
    "ci/common.sh": "",
}
OTHER_SCRIPTS = ["scripts/unused.py", "other/check.py", "bin/build", "raw/code/main.py"]


@pytest.fixture
def scripted_wiki(published):
    published.write_files(
        STEERING_FILES | NAMED_SCRIPTS | {path: f"# {path}\n" for path in OTHER_SCRIPTS}
    )
    published.commit_all()
    published.push_with_git("main")
    return published


def append_comment(wiki, paths):
    wiki.write_files({path: wiki.read_file(path) + "# Edited\n" for path in paths})


def test_only_named_scripts_are_steering_files(scripted_wiki):
    append_comment(scripted_wiki, [*NAMED_SCRIPTS, *OTHER_SCRIPTS])
    rows = scripted_wiki.run_ok("diff").stdout.splitlines()
    flagged_paths = {row[25:].removesuffix(" [steering]") for row in rows if "[steering]" in row}
    assert flagged_paths == set(NAMED_SCRIPTS)


def test_edit_of_an_unnamed_script_publishes(scripted_wiki):
    append_comment(scripted_wiki, OTHER_SCRIPTS)
    scripted_wiki.run_ok("publish")


def test_verify_refuses_a_deleted_named_script(scripted_wiki):
    scripted_wiki.run_git("rm", "-q", "scripts/check.py")
    scripted_wiki.commit_all()
    result = scripted_wiki.run("verify", "HEAD~", "HEAD", "--json").assert_exit_code(41)
    assert result.json["reasons"] == [
        {"rule": "steering", "text": "steering: scripts/check.py", "paths": ["scripts/check.py"]}
    ]
