"""Runs a shell command from the wiki's settings, with a timeout."""

import os
import signal
import subprocess
import tempfile
from contextlib import suppress
from typing import NamedTuple

_MAX_OUTPUT_BYTES = 4000
_TIMEOUT_EXIT_CODE = 124  # the exit code of timeout(1)


class ProcessResult(NamedTuple):
    """`output` is the last `_MAX_OUTPUT_BYTES` of stdout and stderr combined."""

    exit_code: int
    output: bytes
    timed_out: bool = False


def run_shell_command(
    command: str, directory: str, timeout_seconds: float, stdin: bytes = b""
) -> ProcessResult:
    """Run `command` in `directory`, then kill its process group so that no child outlives it."""
    with tempfile.TemporaryFile() as stdin_file, tempfile.TemporaryFile() as output:
        stdin_file.write(stdin)
        stdin_file.seek(0)
        process = subprocess.Popen(
            command,
            shell=True,
            cwd=directory,
            stdin=stdin_file,
            stdout=output,
            stderr=output,
            process_group=0,
        )
        try:
            exit_code = process.wait(timeout_seconds)
        except subprocess.TimeoutExpired:
            exit_code = None
        finally:
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(process.pid, signal.SIGKILL)
            process.wait()
        output.seek(max(0, output.tell() - _MAX_OUTPUT_BYTES))
        if exit_code is None:
            return ProcessResult(_TIMEOUT_EXIT_CODE, output.read(), timed_out=True)
        return ProcessResult(exit_code, output.read())
