"""Properties of the shell guard on generated scripts, which are parsed and never executed."""

from contextlib import suppress

import pytest

from fuzzing import build_text_strategy, check_property
from wikitool.core.errors import CommandError
from wikitool.core.paths import WikiPaths
from wikitool.hooks.shell_guard import check_shell_script

SHELL_TEXT = build_text_strategy(
    *"'\"`$(){}<>|&;\n\\ *=",
    *("<<", "EOF", "sh -c ", "env ", "xargs ", "git ", "cd ", "cp ", "sed ", "for "),
    *("sqlite3 ", "find ", "-exec "),
)


def test_push_before_any_shell_text_is_denied(tmp_path, long):
    (tmp_path / "wikitool.toml").touch()
    wiki_paths = WikiPaths(str(tmp_path), str(tmp_path))

    def assert_push_is_denied(script):
        with suppress(CommandError):  # any other exception fails the test
            check_shell_script(script, str(tmp_path), wiki_paths)
        with pytest.raises(CommandError):
            check_shell_script(f"git push\n{script}", str(tmp_path), wiki_paths)

    check_property(assert_push_is_denied, SHELL_TEXT, long)
