"""The agent's process. It shares our terminal and process group, and we stop, go on and end as it does."""

import asyncio
import os
import resource
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from typing import NoReturn

_FROM_KEYS = (signal.SIGINT, signal.SIGQUIT, signal.SIGTSTP)
_FORWARDED = (*_FROM_KEYS, signal.SIGTERM, signal.SIGHUP, signal.SIGUSR1, signal.SIGUSR2, signal.SIGCONT)


async def run_child(command: list[str], environment: dict[str, str], stdout: int, stderr: int) -> int:
    """Its exit status, or minus the signal that ended it. Raises OSError if it cannot start."""
    loop = asyncio.get_running_loop()

    def forward(number: int) -> None:
        # The terminal has told the agent already, and many agents quit on a second Ctrl-C.
        if child.returncode is None and not (number in _FROM_KEYS and _in_foreground()):
            with suppress(ProcessLookupError):
                os.kill(child.pid, number)

    def wait() -> int:
        while os.WIFSTOPPED(status := os.waitpid(child.pid, os.WUNTRACED)[1]):
            os.kill(os.getpid(), signal.SIGSTOP)
        child.returncode = os.waitstatus_to_exitcode(status)
        return child.returncode

    for number in _FORWARDED:
        # What `nohup` ignores for us stays ignored for the agent.
        if signal.getsignal(number) != signal.SIG_IGN:
            loop.add_signal_handler(number, forward, number)
    # What the shell opened for it stays open. Nothing of our own is inheritable.
    child = subprocess.Popen(command, env=environment, stdout=stdout, stderr=stderr, close_fds=False)  # noqa: ASYNC220
    with ThreadPoolExecutor(1) as waiting:
        return await loop.run_in_executor(waiting, wait)


def _in_foreground() -> bool:
    try:
        with open("/dev/tty", "rb", buffering=0) as terminal:  # noqa: PTH123
            return os.tcgetpgrp(terminal.fileno()) == os.getpgrp()
    except OSError:
        return False


def end_as(status: int) -> NoReturn:
    """A shell's loop stops for a command that a signal ended, but not for one that exits with 130."""
    if status < 0:
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        with suppress(OSError):  # SIGKILL has no handler to take away.
            signal.signal(-status, signal.SIG_DFL)
        os.kill(os.getpid(), -status)
    sys.exit(status if status >= 0 else 128 - status)
