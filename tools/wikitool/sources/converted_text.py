"""The result type of all converters, and the notation that they share."""

from enum import Enum
from typing import NamedTuple

OMITTED_DATA_URI = "data:left-out"  # replaces an embedded file
PICTURES_WARNING = "Pictures are not read."
_RAISED_SYMBOLS = "®™°*†‡′"
_SCRIPTABLE_CHARACTERS = "0123456789+-−–=()"
_SCRIPT_CHARACTERS = {"^": "⁰¹²³⁴⁵⁶⁷⁸⁹⁺⁻⁻⁻⁼⁽⁾", "_": "₀₁₂₃₄₅₆₇₈₉₊₋₋₋₌₍₎"}


class ConvertedText(NamedTuple):
    text: str
    warnings: list[str]  # sentences that describe omitted or unreliable content


class ScriptPosition(Enum):
    """Superscript or subscript. The value is its operator in plain text."""

    SUPER = "^"
    SUB = "_"

    def format_text(self, text: str) -> str:
        """Return `⁶` for `6`, where Unicode has the characters, and otherwise `^(n)` for `n`."""
        content = text.strip()
        if all(char in _RAISED_SYMBOLS for char in content):
            return text
        if all(char in _SCRIPTABLE_CHARACTERS for char in content):
            table = str.maketrans(_SCRIPTABLE_CHARACTERS, _SCRIPT_CHARACTERS[self.value])
            return text.translate(table)
        return text.replace(content, f"{self.value}({content})")
