"""The damage checks for garbled text and for front matter that became invalid."""

import pytest

from wikitool.core.config import Settings
from wikitool.gates.damage import check_file_damage

PAGE = "---\ntitle: Tides\n---\n# Tides\n\nThe moon moves the sea.\n\n"
GARBLED_LINES = [
    ("|| a | b |", "bar"),
    ("|## Related", "bar"),
    ("|- [[a|The label]] follows", "bar"),
    ("A café.".encode().decode("cp1252"), "charset"),
    ("It’s so — yes.".encode().decode("latin-1"), "charset"),
    ("Приливы".encode().decode("cp1251"), "charset"),
    ("潮汐表".encode().decode("latin-1"), "charset"),
    ("Lost \ufffd here", "charset"),
    ("$\beta$", "control"),
    ("$\frac{1}{2}$", "control"),
    ("$2 \times 3$", "control"),
    ("$a \rightarrow b$", "control"),
    (r"One.\n\nTwo.", "literal"),
    (r"Items:\n- one\n- two", "literal"),
]


def list_damage(new, old=PAGE):
    files = {"a.md": (old.encode(), new.encode())}
    return [reason.text for reason in check_file_damage(files, Settings())]


@pytest.mark.parametrize(("line", "expected"), GARBLED_LINES)
@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_garbled_line_is_damage(line, expected, newline):
    (text,) = list_damage(f"{PAGE}{line}\n".replace("\n", newline))
    assert text.startswith("damage: a.md:8 ")
    assert expected in text


@pytest.mark.parametrize("line", [line for line, _ in GARBLED_LINES])
def test_code_and_old_garbled_text_are_no_damage(line):
    assert list_damage(f"{PAGE}`{line}`\n\n```\n{line}\n```\n") == []
    assert list_damage(f"{PAGE}{line} More.\n", old=f"{PAGE}{line}\n") == []


@pytest.mark.parametrize(
    "text",
    [
        "|# | Name\n|---|---\n|1. First | a\n|- none |",
        "„Groß“, «CAFÉ», “IRMÃ”, “amanhã”… 2×½, Âge, São, Рёв «Р»",
        r'$\nabla f \neq 0$, and split on "\n\n" or \n.',
        "a\tb\n\fThe next page",
    ],
)
def test_ordinary_text_is_no_damage(text):
    assert list_damage(f"{PAGE}{text}\n") == []


def test_escape_sequence_in_front_matter_is_no_damage():
    assert list_damage(PAGE.replace("title: Tides", r'title: "One.\n\nTwo."')) == []


def test_front_matter_that_becomes_invalid_is_damage():
    invalid = PAGE.replace("title: Tides", "title: Tides: a primer")
    (text,) = list_damage(invalid)
    assert text.startswith("damage: a.md:2 now has front matter with invalid YAML")
    assert list_damage(invalid.replace("primer", "guide"), old=invalid) == []
