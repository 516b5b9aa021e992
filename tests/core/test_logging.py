"""The debug log of `--verbose`."""

import re

from wikitool.core.logging import enable_debug_log, log_debug


def test_verbose_logs_git_commands_gates_and_total_time(published):
    published.delete_pages(range(9))
    result = published.run("--verbose", "publish", "--json").assert_exit_code(41)
    assert result.json["gate"] == "mass-update"
    for pattern in (
        r"git write-tree: exit 0 in \d+ ms",
        "gate budget: no refusal",
        "gate publish-remote: no refusal",
        "gate mass-update: refused: ",
        r"total: exit 41 in \d+ ms",
    ):
        assert re.search(f"(?m)^debug: {pattern}", result.stderr), pattern


def test_logging_is_not_imported_without_verbose(wiki):
    result = wiki.run_ok("read", "index", env={"PYTHONPROFILEIMPORTTIME": "1"})
    modules = {line.rpartition("|")[2].strip() for line in result.stderr.splitlines()}
    assert "sqlite3" in modules and "logging" not in modules


def test_log_masks_secrets_and_escapes_newlines(capsys):
    with enable_debug_log():
        log_debug("https://name:hunter2@example.invalid/a\nb")
    log_debug("after the block")
    assert capsys.readouterr().err == "debug: https://***@example.invalid/a\\nb\n"
