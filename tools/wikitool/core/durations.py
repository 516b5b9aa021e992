"""Durations, in seconds."""

HOUR = 60 * 60
DAY = 24 * HOUR
RETENTION_SECONDS = 30 * DAY  # how long replaced or rejected content can be restored


def format_days(seconds: int) -> str:
    return f"{seconds // DAY} days"
