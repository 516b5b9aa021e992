"""The shell guard's limits on size, nesting and CPU time."""

import pytest

from wikitool.core.errors import GateRefusal
from wikitool.core.paths import WikiPaths
from wikitool.hooks import shell_parser
from wikitool.hooks.shell_guard import check_shell_script
from wikitool.hooks.shell_parser import MAX_SCRIPT_BYTES


@pytest.fixture
def check_script(published):
    root = str(published.root)
    return lambda script: check_shell_script(script, root, WikiPaths(root, root))


@pytest.mark.parametrize(
    "script",
    [
        pytest.param("a) " * 300_000, id="errors"),
        pytest.param("a|" * 300_000, id="pipes"),
        pytest.param("rm " + "*/../" * 100 + "none", id="wildcards"),
        pytest.param("a=12345678;" + "a=$a$a;" * 60, id="variables"),
        pytest.param("find . " + "-exec find . " * 100, id="wrappers"),
        pytest.param("$(" * 5000 + "ls" + ")" * 5000, id="nesting"),
        pytest.param("#" * (MAX_SCRIPT_BYTES + 1), id="size"),
    ],
)
def test_script_over_a_limit_is_refused(check_script, script, monkeypatch):
    monkeypatch.setattr(shell_parser, "MAX_CPU_SECONDS", 0.1)
    with pytest.raises(GateRefusal, match="cannot be checked"):
        check_script(script)


def test_large_heredoc_is_allowed(check_script):
    line = "Größe: $5, `code` and $(more) of 日本語. " * 20_000
    (command,) = check_script(f"wikitool write big <<'EOF'\n{line}\nEOF")
    assert command.stdin == line + "\n"


def test_glob_is_checked_to_its_last_match(check_script, published):
    published.write_files({f"{number}.toml": "" for number in range(2500)})
    check_script("rm [0-9]*.toml")
    with pytest.raises(GateRefusal, match=r"wikitool\.toml"):
        check_script("rm *.toml")
