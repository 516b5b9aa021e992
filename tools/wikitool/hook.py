"""The entry point of every hook: `hook.py TARGET [before]`, with the payload on stdin.

It is not a subcommand, because users allow their agents to run `wikitool *`. It runs twice per tool
call, so nothing on its path imports Typer, rich, typing, dataclasses, tomllib or subprocess.
"""

import gc
import os
import sys
import time
lazy import json

from wikitool.core.startup import enable_lazy_imports
lazy from wikitool.hooks.events import handle_hook_payload
lazy from wikitool.hooks.pre_push import run_pre_push
lazy from wikitool.hooks.pre_receive import run_pre_receive


def main() -> None:
    start_time = time.time()
    gc.disable()
    enable_lazy_imports()
    target, *arguments = sys.argv[1:]
    if target == "git":
        sys.exit(run_pre_push(*arguments))
    if target == "server":
        sys.exit(run_pre_receive(*arguments))
    response = handle_hook_payload(
        target, sys.stdin.buffer.read(), start_time, is_before_call="before" in arguments
    )
    if response:
        sys.stdout.write(json.dumps(response))
        sys.stdout.flush()
    # All state is committed, and interpreter shutdown would add 10% to the run time.
    os._exit(0)


if __name__ == "__main__":
    main()
