"""The `wikitool` command."""

import gc
import os
import sys
import time

from wikitool.core.startup import enable_lazy_imports
lazy from wikitool.commands.app import run_cli
lazy from wikitool.core.errors import build_installation_error


def main() -> None:
    if os.name == "nt":
        sys.exit("error: wikitool needs a POSIX system; on Windows, install and run it in WSL.")
    if sys.getfilesystemencoding() != "utf-8":
        # Names and queries are UTF-8, whatever PYTHONUTF8 and the locale say.
        os.execv(sys.executable, [sys.executable, "-X", "utf8", *sys.orig_argv[1:]])
    # Read before any import: calls that overlap in time count as one step.
    started = time.time()
    gc.set_threshold(200_000)  # imports and parsing make many objects but few cycles
    enable_lazy_imports()
    try:
        code = run_cli(sys.argv[1:], started)
    except ModuleNotFoundError as error:
        sys.exit(str(build_installation_error(error)))
    # All state is saved and all output is flushed, so interpreter shutdown is skipped.
    os._exit(code)


if __name__ == "__main__":
    main()
