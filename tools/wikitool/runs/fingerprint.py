"""Builds the hashed `Call` and `Outcome` that the engine compares, without noise such as times."""

import re

from xxhash import xxh3_64_intdigest

from wikitool.core.text import hash_bytes, hash_values
from wikitool.runs.model import Call, Outcome

# Every alternative starts at a digit, which lets the regex engine skip prose quickly.
_TIME_PATTERN = (
    rb"\d(?:\d\d\d[-/]\d\d[-/]\d\d(?:[T ]\d\d:\d\d[\d:.,]*(?:Z|[-+]\d\d:?\d\d)?)"
    rb"|\d?:\d\d(?::\d\d)?(?:[.,]\d+)?"
    rb"|[\d.]{0,20}+ ?(?:[nmu]?s|m|secs?|seconds?)\b"
    rb"|(?<=[pP][iI][dD][ =:]\d)\d*|(?<=[a-z]\[\d)\d\d\d+(?=\]:)|\d{9,}(?:\.\d+)?)"
)
# What each match of _TIME_PATTERN contains once digits are zeros. It is much faster to search.
_TIME_HINT_PATTERN = rb"0(?::00|]:|0{9}|\.*+ ?[nmus]{1,2}(?:\b|ec)|(?<=[pP][iI][dD].0))"
_ID_PATTERN = (
    rb"\b(?:0x|[a-z]{2,8}_)?(?=[a-fA-F-]{0,40}\d)(?=[\d-]{0,40}[a-fA-F])"
    rb"[\da-fA-F]{7,128}+(?:-[\da-fA-F]{4,12}+){0,4}\b"
)
# Other generated values, each under a substring that any match contains.
_GENERATED_VALUE_PATTERNS = {
    b"/tmp": rb"/tmp/tmp\w{6,}|/pytest-\d+",
    b"127.0.0.1": rb"127\.0\.0\.1(?::|', )[3-6]\d{4}\b",
    b"localhost:": rb"localhost:[3-6]\d{4}\b",
    b"req": rb"req[a-z]{0,4}_(?=[A-Za-z]{0,40}\d)[A-Za-z\d]{12,}",
}
# Every quantifier is bounded, or one long line would take quadratic time.
_LINE_PREFIX_PATTERN = (
    rb"\n[ \t]*+(?:(?:Line )?\d{1,9}(?:[\t:|-]|\xe2\x86\x92)(?!\d\d-\d\d)"
    rb"|(?=[^\s:./]{0,200}+[./])(?:[^\s:]{1,300}+:(?:\d{1,9}[:-])?|[^\s:]{1,300}?-\d{1,9}-))"
)
_WORD_PATTERN = rb"([\w./\x80-\xff-]+)"
_WORD_WITH_DIGIT_PATTERN = rb"\b[A-Za-z]*+\d[A-Za-z\d]*"
# Numbers that distinguish two failures: a measurement or test count, and a call's parameter.
_RESULT_NUMBER_PATTERN = rb"\d(?:\d{0,20}+\.\d+|\d{0,20}+ (?:fail|pass|error|problem))"
_PARAMETER_PATTERN = r"[ =(](\d[\d.e-]*+)(?!\w)"
_MAX_SHORT_OUTPUT_BYTES = 2000
_DIGITS_TO_ZERO = bytes.maketrans(b"123456789", b"000000000")
_HEX_TO_ZERO = bytes.maketrans(b"123456789abcdefABCDEF", b"0" * 21)

# Beyond this size, an output's two ends are compared by line, and its middle as one hash.
MAX_COMPARED_BYTES = 128 * 1024
_MAX_SAMPLED_LINES = 100
_MIN_TEXT_RATIO = 1 / 3
_MAX_ARGUMENT_LENGTH = 2000
_MAX_ECHO_CHECK_LINES = 200


def encode_text(text: str) -> bytes:
    return text.encode(errors="replace")


def extract_id_hashes(data: bytes) -> set[int]:
    if not _has_hex_run(data):
        return set()
    candidate_lines = filter(_has_hex_run, data.split(b"\n"))
    return hash_lines(re.findall(_ID_PATTERN, b"\n".join(candidate_lines)))


def strip_noise(data: bytes) -> bytes:
    """Remove timestamps, durations, process ids and generated ids."""
    if not _has_digits(data):
        return data
    if _has_hex_run(data):
        data = b"\n".join(map(_strip_ids, data.split(b"\n")))
    for hint, pattern in _GENERATED_VALUE_PATTERNS.items():
        if hint in data:
            data = re.sub(pattern, b"", data)
    if re.search(_TIME_HINT_PATTERN, data.translate(_DIGITS_TO_ZERO)):
        data = re.sub(_TIME_PATTERN, b"", data)
    return data


def strip_line_numbers(data: bytes) -> bytes:
    """Remove the file name and line number that viewers and searches put before each line."""
    if b":" not in data and not _has_digits(data):
        return data
    # Searching for a line break is many times faster than for `^`.
    return re.sub(_LINE_PREFIX_PATTERN, b"\n", b"\n" + data)[1:]


def strip_numbers(data: bytes) -> bytes:
    """Remove digits, and the separators and padding around them."""
    # One generated word weighs more in a short output.
    if len(data) <= _MAX_SHORT_OUTPUT_BYTES and _has_digits(data):
        data = re.sub(_WORD_WITH_DIGIT_PATTERN, b"", data)
    return data.translate(None, b"0123456789 \t.,")


def strip_echoed_words(error: bytes, arguments_text: str) -> bytes:
    """Remove from a short `error` the words that it repeats from `arguments_text`."""
    if len(error) > _MAX_SHORT_OUTPUT_BYTES:
        return error
    argument_words = set(
        re.findall(_WORD_PATTERN, encode_text(arguments_text[:_MAX_SHORT_OUTPUT_BYTES]))
    )
    return b"".join(part for part in re.split(_WORD_PATTERN, error) if part not in argument_words)


def truncate_middle(data: bytes) -> bytes:
    if len(data) <= MAX_COMPARED_BYTES:
        return data
    half = MAX_COMPARED_BYTES // 2
    middle_hash = hash_bytes(data[half:-half]) % 10**9
    return b"%b\nmiddle x%dx\n%b" % (data[:half], middle_hash, data[-half:])


def split_nonblank_lines(data: bytes) -> list[bytes]:
    return list(filter(None, map(bytes.strip, data.splitlines())))


def hash_lines(lines: list[bytes]) -> set[int]:
    return {xxh3_64_intdigest(line) >> 1 for line in lines}  # hash_bytes, inlined for speed


def hash_file_state(path: str, content: bytes | None) -> int:
    """Hash a file's path and content. `content` is None if the file does not exist."""
    return hash_values("file", path, None if content is None else hash_bytes(content))


def hash_line_set(path: str, content: bytes | None) -> int:
    """Hash a file's path and distinct lines, so that a duplicated line changes nothing."""
    return hash_values("line set", path, sum(hash_lines((content or b"").splitlines())))


def _strip_ids(line: bytes) -> bytes:
    return re.sub(_ID_PATTERN, b"", line) if _has_hex_run(line) else line


# These two prefilters avoid compiling the patterns, which would slow every hook.
def _has_digits(data: bytes) -> bool:
    return any(digit in data for digit in b"0123456789")


def _has_hex_run(data: bytes) -> bool:
    return b"0000000" in data.translate(_HEX_TO_ZERO)


def build_call(tool: str, serialized_arguments: bytes, at: float) -> Call:
    """Build a call from all of its arguments."""
    truncated = truncate_middle(serialized_arguments)
    return Call(
        tool=tool,
        timestamp=at,
        signature=hash_values(tool, hash_bytes(serialized_arguments)),
        normalized_signature=hash_values(tool, hash_bytes(strip_noise(truncated))),
        ids=extract_id_hashes(truncated),
    )


def build_output_outcome(arguments_text: str, output: str, *, failed: bool, at: float) -> Outcome:
    """Hash each line of `output`, without noise and without lines that echo the arguments."""
    data = strip_line_numbers(truncate_middle(encode_text(output)))
    data = strip_noise(data)
    if failed:
        data = strip_echoed_words(data, arguments_text)
    lines = _remove_echoed_lines(split_nonblank_lines(data), arguments_text)
    outcome = _build_outcome(lines, failed=failed, at=at)
    if failed:
        outcome.failure_hash = _hash_failure(b"\n".join(lines), arguments_text)
    return outcome


def build_tool_outcome(
    call: Call, arguments_text: str, output: str, *, failed: bool, at: float
) -> Outcome:
    """Compare a read-only call's output line by line, and any other output as a whole."""
    outcome = build_output_outcome(arguments_text, output, failed=failed, at=at)
    ids = extract_id_hashes(truncate_middle(encode_text(output)))
    outcome.implied_hashes = ids.difference(call.ids)
    outcome.echoes_id = not ids.isdisjoint(call.ids)
    if outcome.content_hashes and not call.is_read_only:
        # Known lines in a new combination are a new result.
        outcome.line_hashes = outcome.content_hashes
        outcome.content_hashes = [hash_values(failed, *sorted(outcome.line_hashes))]
    return outcome


def build_read_outcome(path: str, text: str, at: float) -> Outcome:
    """Build the outcome of reading a file. Its times and ids are content, not noise."""
    data = truncate_middle(encode_text(text))
    lines = split_nonblank_lines(strip_line_numbers(data))
    # A new path is progress, even if another file has the same content.
    outcome = _build_outcome([*lines, encode_text(path)], failed=False, at=at)
    outcome.implied_hashes = {*extract_id_hashes(data), hash_file_lines(path, lines)}
    return outcome


def build_failure_outcome(reason: str, at: float) -> Outcome:
    """Build the outcome of a call of which only the `reason` for its failure is known."""
    failure_hash = hash_values("failure", reason)
    return Outcome(
        timestamp=at, failed=True, output_hash=failure_hash, content_hashes=[failure_hash]
    )


def hash_file_lines(path: str, lines: list[bytes]) -> int:
    """Hash a file's lines in the same way for reads and writes."""
    return hash_file_state(path, b"\n".join(lines))


def _build_outcome(lines: list[bytes], *, failed: bool, at: float) -> Outcome:
    text = b"\n".join(lines)
    return Outcome(
        timestamp=at,
        failed=failed,
        output_hash=hash_values(failed, hash_bytes(text)),
        content_hashes=hash_lines(lines),
        normalized_line_hashes=_sample_normalized_lines(text),
        line_count=len(lines),
    )


def _hash_failure(error: bytes, arguments_text: str) -> int:
    """Hash `error` without its digits, except results. A sweep's parameters are included."""
    results = re.findall(_RESULT_NUMBER_PATTERN, error) if _has_digits(error) else []
    parameters = re.findall(_PARAMETER_PATTERN, arguments_text[:_MAX_ARGUMENT_LENGTH])
    text_hash = hash_bytes(b" ".join([error.translate(None, b"0123456789"), *results]))
    return hash_values("failure", text_hash, *parameters)


def _sample_normalized_lines(text: bytes) -> list[int]:
    words = strip_numbers(text)
    if len(words) < _MIN_TEXT_RATIO * len(text):
        return []  # in mostly numeric output, the numbers are the content
    # Texts that share most of their lines also share most of their smallest hashes.
    return sorted(hash_lines(words.splitlines()))[:_MAX_SAMPLED_LINES]


def _remove_echoed_lines(lines: list[bytes], arguments_text: str) -> list[bytes]:
    """Remove the lines that occur in the call's own arguments, such as an echoed banner."""
    if not 0 < len(lines) <= _MAX_ECHO_CHECK_LINES:
        return lines
    argument_words = strip_noise(encode_text(arguments_text[:_MAX_ARGUMENT_LENGTH]))
    return [line for line in lines if line not in argument_words or line.isalnum()]
