"""announce.py HITHER DIR ARRIVED WAY: a job writes a file and tells this process so in that way.

It prints whether the file was on the storage at that moment. With `job` as HITHER it is the job.
"""
import ctypes
import fcntl
import mmap
import os
import signal
import socket
import subprocess
import sys
import time
from pathlib import Path
from typing import Callable

hither, directory, arrived, way = sys.argv[1:]
DATA, NEAR = b"data" * 100_000, Path(os.environ["WORK"]) / way
Ways = dict[str, Callable[[], object]]
libc = ctypes.CDLL(None)
libc.fdopen.restype = ctypes.c_void_p


def job() -> None:
    channel = int(os.environ["CHANNEL"])
    lock = open(NEAR / "lock", "w")
    fcntl.flock(lock, fcntl.LOCK_EX)
    held = open(NEAR / "status", "wb", buffering=0)
    shared = open(Path(directory) / f"{way}.status", "ab", buffering=0)
    (NEAR / "busy").touch()
    stream = ctypes.c_void_p(libc.fdopen(channel, b"w"))
    status = ctypes.c_void_p(libc.fdopen(held.fileno(), b"w"))
    libc.fputs(b"x", status)  # so that the stream has its buffer
    os.write(channel, b"ready")
    os.read(0, 1)
    (Path(directory) / way).write_bytes(DATA)
    ways: Ways = {
        "pipe": lambda: os.write(channel, b"x"),
        "pipe_closed": lambda: os.close(channel),
        "stdio": lambda: (libc.fprintf(stream, b"%d", 1), libc.fflush(stream)),
        "flush_of_all": lambda: (libc.fputs(b"x", status), libc.fflush(None)),
        "seek": lambda: (libc.fputs(b"x", status), libc.rewind(status)),
        "stdout": lambda: os.write(1, b"x"),
        "stdout_by_stdio": lambda: (libc.puts(b"x"),
                                    libc.fflush(ctypes.c_void_p.in_dll(libc, "stdout"))),
        "stderr": lambda: os.write(2, b"x"),
        "connect": lambda: socket.socket(socket.AF_UNIX).connect(str(NEAR / "listener")),
        "datagram": lambda: socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM).sendto(
            b"x", str(NEAR / "box")),
        "signal": lambda: os.kill(int(os.environ["READER"]), signal.SIGUSR1),
        "marker": lambda: (NEAR / "done").touch(),
        "marker_dir": lambda: (NEAR / "done").mkdir(),
        "marker_link": lambda: (NEAR / "done").symlink_to("x"),
        "marker_renamed": lambda: (NEAR / "busy").rename(NEAR / "done"),
        "marker_removed": lambda: (NEAR / "busy").unlink(),
        "status": lambda: held.write(b"x"),
        "status_on_storage": lambda: shared.write(b"x"),
        "unlock": lambda: fcntl.flock(lock, fcntl.LOCK_UN),
        "lock_closed": lock.close,
        "memory": lambda: mmap.mmap(os.open(NEAR / "memory", os.O_RDWR), 1).write(b"x"),
        "child": lambda: subprocess.run(["sh", "-c", f"echo >{NEAR}/done"], env={"BARE": "1"}),
        "log": lambda: (NEAR / "done.log").write_text("x"),
    }
    ways[way]()
    os.read(0, 1)


def await_true(condition: Callable[[], object]) -> None:
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.0005)


def read() -> None:
    NEAR.mkdir()
    (NEAR / "memory").write_bytes(b"-")
    listener, box = socket.socket(socket.AF_UNIX), socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM)
    listener.bind(str(NEAR / "listener"))
    listener.listen()
    box.bind(str(NEAR / "box"))
    signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGUSR1])
    ours, theirs = os.pipe()
    command = [sys.executable, __file__, "job", directory, arrived, way]
    wrapper = [hither, "run", "-q", "--"]
    if way == "pipe_closed":  # `hither run` would hold the pipe too
        os.mkfifo(NEAR / "fifo")
        command = ["sh", "-c", f'CHANNEL=9 exec "$@" 9>{NEAR}/fifo', "sh", *command]
    run = subprocess.Popen(wrapper + command, pass_fds=[theirs], stdin=subprocess.PIPE, bufsize=0,
                           stdout=subprocess.PIPE, stderr=subprocess.PIPE,
                           env={**os.environ, "CHANNEL": str(theirs), "READER": str(os.getpid())})
    assert run.stdin and run.stdout and run.stderr
    output, errors = run.stdout, run.stderr
    os.close(theirs)
    ours = os.open(NEAR / "fifo", os.O_RDONLY) if way == "pipe_closed" else ours
    assert os.read(ours, 5) == b"ready", run.stderr.read()
    run.stdin.write(b"x")
    ways: Ways = {
        "pipe": lambda: os.read(ours, 1),
        "pipe_closed": lambda: os.read(ours, 1),
        "stdio": lambda: os.read(ours, 1),
        "stdout": lambda: output.read(1),
        "stdout_by_stdio": lambda: output.read(1),
        "stderr": lambda: errors.read(1),
        "connect": listener.accept,
        "datagram": lambda: box.recv(1),
        "signal": lambda: signal.sigwait([signal.SIGUSR1]),
        "marker_removed": lambda: await_true(lambda: not (NEAR / "busy").exists()),
        **dict.fromkeys(["status", "flush_of_all", "seek"],
                        lambda: await_true((NEAR / "status").read_bytes)),
        "status_on_storage": lambda: await_true((Path(directory) / f"{way}.status").read_bytes),
        "unlock": lambda: fcntl.flock(open(NEAR / "lock"), fcntl.LOCK_EX),
        "lock_closed": lambda: fcntl.flock(open(NEAR / "lock"), fcntl.LOCK_EX),
        "memory": lambda: await_true(lambda: (NEAR / "memory").read_bytes() == b"x"),
        "log": lambda: await_true((NEAR / "done.log").exists),
    }
    ways.get(way, lambda: await_true(lambda: os.path.lexists(NEAR / "done")))()
    there = Path(arrived) / way
    print("there" if there.exists() and there.read_bytes() == DATA else "missing", flush=True)
    Path(os.environ["WORK"], "faults").unlink(missing_ok=True)
    run.stdin.close()
    assert run.wait() == 0, run.stderr.read()


job() if hither == "job" else read()
