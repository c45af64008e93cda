"""Runs the benchmark's commands, so that an interrupt leaves none of them behind."""
import contextlib
import os
import shlex
import signal
import subprocess
import sys
from pathlib import Path
from typing import Iterator, Union

Word = Union[str, Path]

HERE = Path(__file__).resolve().parent
BUILD = Path(os.environ.get("BUILD_DIR", HERE.parent / "build")).resolve()
HITHER = os.environ.get("HITHER", str(BUILD / "bin" / "hither"))
STOPS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)


class Failure(Exception):
    """What makes a measurement worthless, and so ends the benchmark."""


def exit_on_signals() -> None:
    """Makes every request to stop unwind the stack, which is what unmounts."""
    for stop in STOPS:
        if signal.getsignal(stop) != signal.SIG_IGN:
            signal.signal(stop, lambda number, _: sys.exit(128 + number))


@contextlib.contextmanager
def uninterrupted() -> Iterator[None]:
    """Puts off a request to stop. Not by blocking it, since children would inherit the mask."""
    caught: list[int] = []
    handlers = {stop: signal.signal(stop, lambda number, _: caught.append(number))
                for stop in STOPS}
    try:
        yield
    finally:
        for stop, handler in handlers.items():
            signal.signal(stop, handler)
    if caught:
        signal.raise_signal(caught[0])


def end(process: "subprocess.Popen[str]") -> None:
    """Ends the process and its children. They get time to clean up."""
    for request in (signal.SIGTERM, signal.SIGKILL):
        with contextlib.suppress(ProcessLookupError):
            os.killpg(process.pid, request)
        with contextlib.suppress(subprocess.TimeoutExpired):
            process.communicate(timeout=10)
            return


@contextlib.contextmanager
def started(*words: Word) -> Iterator["subprocess.Popen[str]"]:
    """A process in a group of its own, so that Ctrl-C cannot hit one that is unmounting."""
    process = subprocess.Popen(words, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE,
                               stderr=subprocess.PIPE, text=True, errors="replace",
                               start_new_session=True)
    try:
        yield process
    finally:
        if process.returncode is None:
            with uninterrupted():
                end(process)


def finish(process: "subprocess.Popen[str]") -> str:
    """Waits for the process, which must succeed, and returns what it printed."""
    output, errors = process.communicate()
    if process.returncode:
        assert isinstance(process.args, tuple)
        command = shlex.join(map(str, process.args))
        raise Failure(f"status {process.returncode} from {command}\n{errors}".rstrip())
    return output


def call(*words: Word) -> str:
    with started(*words) as process:
        return finish(process)


def script(name: str, python: Word = sys.executable) -> list[Word]:
    """The command that runs one of this directory's programs."""
    return [python, "-B", HERE / name]


@contextlib.contextmanager
def private_hither(directory: Path) -> Iterator[None]:
    """Meanwhile hither keeps its cache and its state in `directory`, and not in the user's."""
    before = dict(os.environ)
    os.environ.update(HITHER_CACHE=str(directory / "cache"), HITHER_STATE=str(directory / "state"))
    try:
        yield
    finally:
        os.environ.clear()
        os.environ.update(before)
