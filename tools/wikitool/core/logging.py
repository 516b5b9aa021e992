"""The debug log that `--verbose` writes to stderr.

The standard `logging` module is slow to import, so it is loaded only when the log is enabled.
"""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
lazy import logging

from wikitool.core.errors import CommandError, GateRefusal
from wikitool.core.secrets import mask_secrets
from wikitool.core.text import escape_unprintable

_logger: logging.Logger | None = None


@contextmanager
def enable_debug_log() -> Iterator[None]:
    """Write each `log_debug` message of the block to stderr."""
    global _logger
    handler = logging.StreamHandler(sys.stderr)
    handler.setFormatter(logging.Formatter("debug: %(message)s"))
    logger = logging.getLogger("wikitool")
    logger.setLevel(logging.DEBUG)
    logger.addHandler(handler)
    _logger = logger
    try:
        yield
    finally:
        _logger = None
        logger.removeHandler(handler)


def is_debug_log_enabled() -> bool:
    return _logger is not None


def log_debug(message: str) -> None:
    """Log `message` as one line with secrets masked, if the log is enabled."""
    if _logger is not None:
        _logger.debug(escape_unprintable(mask_secrets(message)))


@contextmanager
def log_gate_decision(gate: str) -> Iterator[None]:
    """Log whether the block, which checks `gate`, raised an error."""
    try:
        yield
    except CommandError as error:
        decision = "refused" if isinstance(error, GateRefusal) else "failed"
        log_debug(f"gate {gate}: {decision}: {error.reason}")
        raise
    log_debug(f"gate {gate}: no refusal")
