"""Runs the `wikitool` command in a child of a process that has already imported the package.

Imports are most of the CPU time of a short command. The server never runs a command itself, so each
child starts from the same module state, with its own arguments, environment, cwd and streams.
"""

import atexit
import gc
import importlib
import os
import pickle
import pkgutil
import queue
import signal
import socket
import subprocess
import sys
import tempfile
import time
import traceback
import types
from contextlib import ExitStack, suppress
from multiprocessing.connection import Connection

TIMEOUT_SECONDS = 120
# The interpreter reads these variables only at start-up, so a fork cannot change them.
STARTUP_VARIABLE_PREFIXES = ("PYTHON", "LC_", "LANG", "COVERAGE")

_idle_servers = {}  # by start-up variables; concurrent calls get a server each


class ForkedProcess:
    """A running command. `streams` are the file descriptors of its stdin, stdout and stderr."""

    def __init__(self, argv, *, cwd, env, streams):
        startup_env = {k: v for k, v in env.items() if k.startswith(STARTUP_VARIABLE_PREFIXES)}
        self._pool = _idle_servers.setdefault(frozenset(startup_env.items()), queue.SimpleQueue())
        try:
            self._connection = self._pool.get_nowait()
        except queue.Empty:
            self._connection = _start_server(startup_env)
        self._connection.send_bytes(pickle.dumps((argv, os.path.abspath(cwd), env)))
        with _open_socket(self._connection) as channel:
            socket.send_fds(channel, [b"\0"], streams)
        self._pid = self._connection.recv()

    def wait(self):
        """Return the exit code, which is negative for a signal, as in `subprocess`."""
        if not self._connection.poll(TIMEOUT_SECONDS):
            os.kill(self._pid, signal.SIGKILL)
            raise TimeoutError(f"process {self._pid} ran for over {TIMEOUT_SECONDS} seconds")
        exit_code = self._connection.recv()
        self._pool.put(self._connection)
        return exit_code


def run_forked(argv, *, cwd, env, stdin):
    """Return the exit code, stdout and stderr of a command that reads the bytes `stdin`."""
    with ExitStack() as stack:
        files = [stack.enter_context(tempfile.TemporaryFile()) for _ in range(3)]
        files[0].write(stdin)
        files[0].seek(0)
        streams = [file.fileno() for file in files]
        exit_code = ForkedProcess(argv, cwd=cwd, env=env, streams=streams).wait()
        for file in files:
            file.seek(0)
        return exit_code, files[1].read(), files[2].read()


def _open_socket(connection):
    return socket.socket(fileno=os.dup(connection.fileno()))


def _start_server(env):
    client_socket, server_socket = socket.socketpair()
    with server_socket:
        descriptor = server_socket.fileno()
        server = subprocess.Popen(
            [sys.executable, "-P", __file__, str(descriptor)],
            env=env,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.DEVNULL,
            pass_fds=[descriptor],
        )
    connection = Connection(client_socket.detach())
    atexit.register(server.wait)
    atexit.register(connection.close)  # runs first; the server exits at end of file
    return connection


def _preload_package():
    package = importlib.import_module("wikitool")
    for module_info in pkgutil.walk_packages(package.__path__, "wikitool."):
        module = importlib.import_module(module_info.name)
        for name, value in list(vars(module).items()):
            if isinstance(value, types.LazyImportType):
                getattr(module, name)
    if coverage := sys.modules.get("coverage"):
        coverage.Coverage.current().save()  # or every child would save the imports' lines again
    gc.freeze()  # a collection in a child would copy every page that holds an object


def _serve(connection):
    with suppress(EOFError, ConnectionError):
        while True:
            request = pickle.loads(connection.recv_bytes())
            with _open_socket(connection) as channel:
                _, streams, _, _ = socket.recv_fds(channel, 1, 3)
            pid = os.fork()
            if pid == 0:
                connection.close()
                os._exit(_run_command(*request, streams))
            for descriptor in streams:
                os.close(descriptor)
            connection.send(pid)
            connection.send(os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1]))


def _run_command(argv, cwd, env, streams):
    for target, descriptor in enumerate(streams):
        os.dup2(descriptor, target)
        os.close(descriptor)
    # The server's stream objects have cached whether their files are seekable or terminals.
    sys.stdin = os.fdopen(0, errors=sys.stdin.errors, newline="\n", closefd=False)
    sys.stdout = os.fdopen(1, "w", errors=sys.stdout.errors, closefd=False)
    sys.stderr = os.fdopen(2, "w", buffering=1, errors=sys.stderr.errors, closefd=False)
    try:
        os.chdir(cwd)
        os.environ.clear()
        os.environ.update({name: os.fsdecode(value) for name, value in env.items()})
        time.tzset()
        sys.argv, sys.orig_argv = argv, [sys.executable, *argv]
        sys.exit(sys.modules["wikitool.__main__"].main())
    except SystemExit as exit_request:
        if isinstance(exit_request.code, int | None):
            return exit_request.code or 0
        print(exit_request.code, file=sys.stderr)
    except BaseException:
        traceback.print_exc()
    finally:
        sys.stdout.flush()
        sys.stderr.flush()
    return 1


if __name__ == "__main__":
    _preload_package()
    _serve(Connection(int(sys.argv[1])))
