"""Properties of the settings parser on generated input."""

from fuzzing import build_text_strategy, check_property
from wikitool.core.config import parse_settings
from wikitool.core.errors import CommandError

SETTINGS_TEXT = build_text_strategy(
    *"[]=.\n'{} 1",
    *("budget", "checks", "folders", "pages", "format", "approval", "[budget]\n", "calls = "),
)


def test_any_settings_text_parses_or_raises_printable_error(long):
    def assert_parses_or_raises(text):
        try:
            assert parse_settings(text.encode()).approval in ("terminal", "relayed")
        except CommandError as error:
            assert "wikitool.toml" in error.reason
            assert error.reason.isprintable()

    check_property(assert_parses_or_raises, SETTINGS_TEXT, long)
