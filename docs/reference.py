"""Prints the command reference: ./dev python docs/reference.py > docs/commands.md"""

import typer

from wikitool.commands.app import COMMANDS, CommandLine, build_app

ROOT = typer.main.get_command(build_app(CommandLine()))


def render_help(command_name: str) -> str:
    command, context = ROOT, None
    for word in ["wikitool", *command_name.split()]:
        command = command.get_command(context, word) if context else command
        context = typer.Context(command, parent=context, info_name=word, terminal_width=100)
    return f"## {context.command_path}\n\n```text\n{command.get_help(context)}\n```\n"


print("# Commands\n\nGenerated from the CLI by `docs/reference.py`.\n")
print("\n".join(map(render_help, ["", *COMMANDS])), end="")
