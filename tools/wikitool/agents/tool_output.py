"""Extraction of a tool's output from the envelope that an agent CLI wraps around it."""

import json
import re

_CODEX_HEADERS = ("Chunk ID: ", "Exit code: ", "Wall time: ")
_GEMINI_TRAILER = "\nProcess Group PGID: "


def unwrap_tool_output(content: object) -> tuple[str, bool]:
    """Return the output, and whether its envelope reports a failure."""
    text = flatten_content(content)
    if text.startswith(_CODEX_HEADERS):
        return _unwrap_codex(text)
    if text.startswith("Exit code "):  # Claude Code adds this line only on failure
        return text.partition("\n")[2], True
    if text.startswith("<untrusted_context>") or _GEMINI_TRAILER in text[-80:]:
        return _unwrap_gemini(text)
    if text.startswith("<returncode>"):
        return _unwrap_tags(text)
    if text.startswith("{") and '"output"' in text[:100]:
        return _unwrap_json(text)
    return text, False


def flatten_content(content: object) -> str:
    """Return all the text in a JSON value, with its items joined by newlines."""
    match content:
        case None:
            return ""
        case {"text": text}:
            return flatten_content(text)
        case dict():
            return flatten_content(list(content.values()))
        case list():
            return "\n".join(map(flatten_content, content))
    return str(content)


def _unwrap_codex(text: str) -> tuple[str, bool]:
    header, separator, output = text.partition("Output:\n")
    failed = bool(re.search(r"code:? -?[1-9]", header))
    if not separator:  # a different envelope with the same prefix
        return text, failed
    return output, failed


def _unwrap_gemini(text: str) -> tuple[str, bool]:
    text = text.removeprefix("<untrusted_context>\n").removesuffix("\n</untrusted_context>")
    text = text.rpartition(_GEMINI_TRAILER)[0] or text
    output, separator, exit_code = text.rpartition("\nExit Code: ")
    if not (separator and exit_code.lstrip("-").isdigit()):
        output, exit_code = text, "0"
    output = output.removeprefix("Output: ")
    if output == "(empty)":
        output = ""
    return output, exit_code != "0"


def _unwrap_tags(text: str) -> tuple[str, bool]:
    exit_code, _, output = text.removeprefix("<returncode>").partition("</returncode>")
    return output.strip().removeprefix("<output>").removesuffix("</output>"), exit_code != "0"


def _unwrap_json(text: str) -> tuple[str, bool]:
    try:
        fields = json.loads(text)
    except ValueError, RecursionError:
        return text, False
    exit_code = fields.pop("returncode", 0) or fields.pop("exit_code", 0)
    return flatten_content(fields), bool(exit_code)
