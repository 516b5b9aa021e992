"""Properties of noise removal on generated tool output."""

import re

from hypothesis import strategies as st

from fuzzing import check_property
from wikitool.runs.fingerprint import _TIME_PATTERN, extract_id_hashes, strip_noise

TIME_FRAGMENTS = [
    *".:-/Tsmnux07 \n",
    *("12", "2027", "99999", "sec", "onds", "PID", "pid=", "a[", "]:"),
]


def test_time_prefilter_misses_no_match_of_time_pattern(long):
    def assert_times_are_stripped(fragments):
        data = "".join(fragments).encode()
        if not extract_id_hashes(data):
            assert strip_noise(data) == re.sub(_TIME_PATTERN, b"", data)

    strategy = st.lists(st.sampled_from(TIME_FRAGMENTS), max_size=12)
    check_property(assert_times_are_stripped, strategy, long)
