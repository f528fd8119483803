"""Signals and exit statuses for a command line that must clean up after itself."""

import signal
import subprocess
import sys
from collections.abc import Mapping, Sequence
from types import FrameType

from hiway_py.errors import HiwayError

_GRACE_SECONDS = 10


def unwind_on_signals() -> None:
    """Turn the first signal to end into SystemExit, and let no later one cut clean-up short."""

    def unwind(number: int, _: FrameType | None) -> None:
        signal.pthread_sigmask(signal.SIG_BLOCK, _ending_signals())
        sys.exit(128 + number)

    for number in _ending_signals():
        signal.signal(number, unwind)


def run_to_its_end(command: Sequence[str], environment: Mapping[str, str]) -> int:
    """Returns the exit status as a shell would. Signals go to the command, and stay blocked."""
    try:
        process = subprocess.Popen(command, env=environment)
    except OSError as error:
        raise HiwayError(f"cannot run `{command[0]}`: {error.strerror}") from error
    ending = _ending_signals()
    awaited = {*ending, signal.SIGCHLD, signal.SIGALRM}
    signal.pthread_sigmask(signal.SIG_BLOCK, awaited)
    while (status := process.poll()) is None:
        received = signal.sigwaitinfo(awaited)
        # Ctrl-C has no sending process, and the terminal has given it to the command already.
        is_ctrl_c = received.si_signo == signal.SIGINT and received.si_pid == 0
        if received.si_signo == signal.SIGALRM:
            process.kill()
        elif received.si_signo in ending and not is_ctrl_c:
            process.send_signal(received.si_signo)
            signal.alarm(_GRACE_SECONDS)
    return status if status >= 0 else 128 - status


def _ending_signals() -> set[signal.Signals]:
    under_nohup = signal.getsignal(signal.SIGHUP) == signal.SIG_IGN
    return {signal.SIGINT, signal.SIGTERM} | (set() if under_nohup else {signal.SIGHUP})
