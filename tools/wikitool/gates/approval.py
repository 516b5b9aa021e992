"""Identification of the caller, and the approval check that all gates share."""

import os
import sys

from wikitool.agents.registry import RUN_VARIABLE, get_agent_marker
from wikitool.core.errors import GateRefusal


def is_interactive_user() -> bool:
    """Return whether the caller is a user, or a script whose stderr is a user's terminal."""
    return os.isatty(2) and not get_agent_marker() and not os.environ.get(RUN_VARIABLE)


def can_prompt_user() -> bool:
    return os.isatty(0) and not get_agent_marker()


def require_approval(
    gate: str, mode: str, command: str, prompt_text: str, *, prompted: bool
) -> str:
    """Return the approval method, or raise GateRefusal for `gate`.

    `prompted` is true if the user accepted the agent CLI's own permission prompt.
    """
    # The agent's shell has no access to the signing key, so its prompt cannot approve.
    requires_signature = mode == "signed" and gate == "mass-update"
    if prompted and not requires_signature:
        return "prompt"
    if mode == "relayed":
        return "relayed"
    if not can_prompt_user():
        reason = (
            f"only a person at a terminal may approve this, and {_describe_noninteractive_caller()}"
        )
        raise GateRefusal(gate, reason, format_approval_step(mode, command))
    print(f"{prompt_text}\nApprove? [y/N] ", end="", file=sys.stderr, flush=True)
    if sys.stdin.readline().strip().lower() not in ("y", "yes"):
        next_step = f"To approve later, run: {command}"
        raise GateRefusal(gate, "you did not approve; nothing changed", next_step)
    return "terminal"


def format_approval_step(mode: str, command: str) -> str:
    """Return the next step for a refusal that a user must approve by running `command`."""
    if mode == "relayed":
        return f"Stop and show this to your user. Only after they say yes, run: {command}"
    if can_prompt_user():
        return f"If you agree, run: {command}"
    return (
        "Stop and show this to your user. "
        f"If they agree, they run in the wiki, at their own terminal: {command}"
    )


def _describe_noninteractive_caller() -> str:
    marker = get_agent_marker()
    return f"{marker} marks an agent" if marker else "stdin is not a terminal"
