"""Properties of the allowlist parser on generated JSON."""

import json
from contextlib import suppress

from hypothesis import strategies as st

from fuzzing import build_json_strategy, check_property
from wikitool.gates.publish_remote import MalformedAllowlistError, read_allowlist

JSON_VALUES = build_json_strategy(["remotes", "url", "branches", "proposals", "unknown"])


def test_any_json_parses_completely_or_is_malformed(tmp_path, long):
    allowlist_path = tmp_path / "allowlist.json"

    def assert_parses_or_raises(value):
        allowlist_path.write_text(json.dumps(value))
        with suppress(MalformedAllowlistError):
            entries = read_allowlist(allowlist_path)
            assert len(entries) == len(value["remotes"])
            assert all(isinstance(entry.url, str) for entry in entries)

    strategy = JSON_VALUES | st.fixed_dictionaries({"remotes": JSON_VALUES})
    check_property(assert_parses_or_raises, strategy, long)
