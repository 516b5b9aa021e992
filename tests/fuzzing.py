"""Hypothesis settings and strategies that the property tests share."""

from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

DETERMINISTIC_SETTINGS = settings(
    derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)


def check_property(assert_property, strategy, long):
    """Call `assert_property` with 200 examples from `strategy`, or 10,000 if `long` is true."""
    apply_settings = settings(DETERMINISTIC_SETTINGS, max_examples=10_000 if long else 200)
    apply_settings(given(strategy)(assert_property))()


def build_text_strategy(*fragments):
    """Generate concatenations of `fragments` and short arbitrary strings."""
    return st.lists(st.sampled_from(fragments) | st.text(max_size=3), max_size=30).map("".join)


def build_json_strategy(keys):
    """Generate nested JSON values whose objects use `keys`."""
    strings = st.sampled_from(["user", "assistant", "gemini", "session_meta", "x"])
    return st.recursive(
        st.none() | st.integers() | strings,
        lambda children: (
            st.lists(children, max_size=3)
            | st.dictionaries(st.sampled_from(keys), children, max_size=5)
        ),
    )
