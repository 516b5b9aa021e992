"""Expected failures and gate refusals, with their exit codes."""

GATE_EXIT_CODES = {"mass-update": 41, "publish-remote": 42, "budget": 43}


class CommandError(Exception):
    """A command failed for `reason`. `details` are added to its JSON output."""

    exit_code = 1

    def __init__(self, reason: str, next_step: str, **details: object) -> None:
        super().__init__(reason)
        self.reason = reason
        self.next_step = next_step
        self.details = details
        self.preamble = str(details.get("review", ""))  # precedes the message in text output

    def __str__(self) -> str:
        return f"error: {self.reason}\nnext: {self.next_step}"


class UsageError(CommandError):
    """The command line is invalid."""

    exit_code = 2


class GateRefusal(CommandError):
    """`gate` refused the command. `next_step` also states who must take that step."""

    def __init__(self, gate: str, reason: str, next_step: str, **details: object) -> None:
        super().__init__(reason, next_step, gate=gate, **details)
        self.gate = gate
        self.exit_code = GATE_EXIT_CODES[gate]

    def __str__(self) -> str:
        return f"refused by {self.gate}: {self.reason}\nnext: {self.next_step}"


def build_installation_error(error: ModuleNotFoundError) -> CommandError:
    return CommandError(
        f"wikitool's installation is incomplete: the module {error.name} is missing",
        "Install wikitool again, with its dependencies.",
    )
