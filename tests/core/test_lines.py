"""The line functions, compared with their plain definitions on generated input."""

from collections import Counter

from hypothesis import strategies as st

from fuzzing import build_text_strategy, check_property
from wikitool.core.lines import count_lines, extract_added_lines, strip_common_lines

TEXT = build_text_strategy("a", "b", "ab\n", "\n", "\r\n", "\r").map(str.encode)
VERSIONS = st.tuples(TEXT, TEXT, TEXT, TEXT).map(
    lambda parts: (parts[0] + parts[1] + parts[3], parts[0] + parts[2] + parts[3])
)


def test_line_count_matches_splitlines(long):
    def assert_count_matches(data):
        assert count_lines(data) == len(data.splitlines())

    check_property(assert_count_matches, TEXT, long)


def test_stripping_common_lines_preserves_the_line_difference(long):
    def subtract_lines(old, new):
        counts = Counter(new.splitlines())
        counts.subtract(old.splitlines())
        return counts

    def assert_same_difference(versions):
        assert subtract_lines(*strip_common_lines(*versions)) == subtract_lines(*versions)

    check_property(assert_same_difference, VERSIONS, long)


def test_common_lines_are_stripped_at_both_ends():
    assert strip_common_lines(b"a\nold\nz\n", b"a\nolder\nz\n") == (b"old\n", b"older\n")


def test_added_lines_are_those_that_the_old_version_lacks(long):
    def assert_added_lines(versions):
        old_lines, new_lines = (data.replace(b"\r\n", b"\n").split(b"\n") for data in versions)
        expected = [line for line in new_lines if line not in old_lines]
        assert extract_added_lines(*versions) == b"\n".join(expected)

    check_property(assert_added_lines, VERSIONS, long)
