"""Runs a job's command under a supervisor process, which logs its output and ends its processes.

The supervisor ends them when its socket to the runner closes, so also if the runner is killed.
"""

import ctypes
import os
import select
import signal
import socket
import subprocess
import sys
import time
from collections.abc import Mapping
from contextlib import suppress
from itertools import pairwise
from pathlib import Path

MAX_LOG_BYTES = 2 << 20
LOG_FILE_COUNT = 5

_GRACE_SECONDS = 3  # between SIGTERM and SIGKILL; CI services allow little more after a cancel
_PR_SET_CHILD_SUBREAPER = 36
_NOT_STARTED_EXIT_CODE = 127


class RotatingLog:
    """A log that starts a new file for each run and at `MAX_LOG_BYTES`."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._size = MAX_LOG_BYTES

    def append(self, data: bytes) -> None:
        with suppress(OSError):  # a full disk must not block or end the command
            if self._size + len(data) > MAX_LOG_BYTES:
                self._rotate_files()
            with open(self._path, "ab") as file:
                self._size += file.write(data)

    def _rotate_files(self) -> None:
        self._path.parent.mkdir(mode=0o700, exist_ok=True)
        names = [str(self._path), *(f"{self._path}.{index}" for index in range(1, LOG_FILE_COUNT))]
        for older, newer in pairwise(reversed(names)):
            with suppress(FileNotFoundError):
                os.replace(newer, older)
        self._size = 0


class JobProcess:
    """The runner's handle of the supervisor.

    The mtime of the open file `heartbeat_fd` is the last time at which the command was running.
    """

    def __init__(
        self,
        command: str,
        directory: str,
        env: Mapping[str, str],
        log: RotatingLog,
        heartbeat_fd: int,
    ) -> None:
        self._heartbeat_fd = heartbeat_fd
        self._socket, supervisor_socket = socket.socketpair()
        self._pid = os.fork()
        if self._pid:
            supervisor_socket.close()
            return
        exit_code = _NOT_STARTED_EXIT_CODE
        try:
            self._socket.close()
            exit_code = _Supervisor(command, directory, env, log).supervise(supervisor_socket)
            os.utime(heartbeat_fd)
        except Exception as error:
            log.append(f"wikitool: {error!r}\n".encode())
        finally:
            os._exit(exit_code)

    def poll(self, timeout_seconds: float) -> bool:
        """Return whether all processes have ended, waiting up to `timeout_seconds` for that."""
        with suppress(OSError):
            os.utime(self._heartbeat_fd)
        return bool(select.select([self._socket], [], [], max(0, timeout_seconds))[0])

    def request_stop(self) -> None:
        with suppress(OSError):
            self._socket.shutdown(socket.SHUT_WR)

    def stop(self) -> int:
        """End any remaining process, and return the command's exit code as a shell reports it."""
        self.request_stop()
        exit_code = _to_exit_code(os.waitpid(self._pid, 0)[1])
        self._socket.close()
        return exit_code


class _Supervisor:
    def __init__(
        self, command: str, directory: str, env: Mapping[str, str], log: RotatingLog
    ) -> None:
        os.setsid()  # a signal to the runner's process group must not end the supervisor
        if sys.platform == "linux":
            # Agent CLIs start their shells in new sessions. This keeps such orphans as descendants.
            ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
        self._wakeup_fd, wakeup_write_fd = os.pipe()
        os.set_blocking(wakeup_write_fd, False)
        signal.set_wakeup_fd(wakeup_write_fd, warn_on_full_buffer=False)
        signal.signal(signal.SIGCHLD, lambda *_: None)
        self._log = log
        self._exit_code: int | None = None
        # The write end stays open here, so the pipe is readable only when it has data.
        self._output_fd, output_write_fd = os.pipe()
        self._process = subprocess.Popen(
            command,
            shell=True,
            cwd=directory,
            env=env,
            stdin=subprocess.DEVNULL,
            stdout=output_write_fd,
            stderr=output_write_fd,
            process_group=0,
        )

    def supervise(self, runner: socket.socket) -> int:
        """Wait until the command exits or `runner` closes, and then end all descendants."""
        try:
            while self._reap_children() and self._exit_code is None:
                if runner.fileno() in self._copy_output(None, runner.fileno()):
                    break
        finally:
            self._end_descendants()
        deadline = time.monotonic() + _GRACE_SECONDS
        while self._copy_output(0) and time.monotonic() < deadline:
            pass
        return 128 + signal.SIGKILL if self._exit_code is None else self._exit_code

    def _end_descendants(self) -> None:
        for signal_number in (signal.SIGTERM, signal.SIGKILL):
            deadline = time.monotonic() + _GRACE_SECONDS
            self._send_signal(signal_number)
            while self._reap_children() and time.monotonic() < deadline:
                self._copy_output(0.05)
                if signal_number == signal.SIGKILL:  # a process may have forked since the scan
                    self._send_signal(signal_number)

    def _send_signal(self, signal_number: int) -> None:
        group = self._process.pid
        descendants = _list_descendants(excluded_group=group) if self._reap_children() else []
        for pid in [-group, *descendants]:
            with suppress(ProcessLookupError, PermissionError):
                os.kill(pid, signal_number)

    def _reap_children(self) -> bool:
        """Collect the children that have exited, and return whether any is still running."""
        try:
            while (result := os.waitpid(-1, os.WNOHANG))[0]:
                if result[0] == self._process.pid:
                    self._exit_code = _to_exit_code(result[1])
        except ChildProcessError:
            return False
        return True

    def _copy_output(self, timeout_seconds: float | None, *other_fds: int) -> list[int]:
        """Wait for output, a signal or one of `other_fds`, and return the ready descriptors."""
        fds = [self._output_fd, self._wakeup_fd, *other_fds]
        ready_fds = select.select(fds, [], [], timeout_seconds)[0]
        if self._wakeup_fd in ready_fds:
            os.read(self._wakeup_fd, 4096)
        if self._output_fd in ready_fds:
            self._log.append(os.read(self._output_fd, 1 << 16))
        return ready_fds


def _list_descendants(excluded_group: int) -> list[int]:
    """Return this process's descendants outside `excluded_group`; none if there is no /proc."""
    children: dict[int, list[int]] = {}
    groups = {}
    for path in Path("/proc").glob("[0-9]*"):
        with suppress(OSError, ValueError):  # the process has exited
            _, parent, group = (path / "stat").read_bytes().rpartition(b")")[2].split()[:3]
            children.setdefault(int(parent), []).append(int(path.name))
            groups[int(path.name)] = int(group)
    pids = [os.getpid()]
    for pid in pids:
        pids += children.pop(pid, [])
    return [pid for pid in pids[1:] if groups[pid] != excluded_group]


def _to_exit_code(wait_status: int) -> int:
    exit_code = os.waitstatus_to_exitcode(wait_status)
    return exit_code if exit_code >= 0 else 128 - exit_code
