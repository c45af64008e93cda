"""Where a job's files are: on local disk, on slowfs, or on a real network file system."""
import contextlib
import os
import re
import shutil
import sys
import tempfile
from pathlib import Path
from typing import ContextManager, Iterator, Optional

from commands import BUILD, HERE, Failure, call, uninterrupted
from workspace import DATA, WORK, inputs, settle

KINDS = ("slowfs", "moosefs", "cephfs", "nfs")
SLOTS = 64  # requests that slowfs serves at once
NETFS = HERE.parent / "tests" / "support" / "netfs" / "netfs"
KERNELNFS = HERE.parent / "tests" / "support" / "kernelnfs" / "kernelnfs"


class Storage:
    """Local disk, unless a subclass says otherwise. A job's directory is `root / job`."""

    root = DATA
    other_node = DATA  # the same files, as a second client sees them

    def load(self, job: str) -> None:
        """Puts the job's input there."""
        inputs(job)

    def cold(self) -> None:
        """Empties the client's caches. Local disk stays warm, as after a copy to it."""

    def served(self) -> dict[str, int]:
        """The requests and bytes served since `cold`, where they are counted."""
        return {}


class Model(Storage):
    """slowfs over the local inputs."""

    def __init__(self, root: Path, rtt_ms: float, slots: int = SLOTS,
                 link_mbs: Optional[int] = None) -> None:
        self.root = root
        # With an owner, the mount goes even if this process is killed outright.
        self.options = f"rtt_us={round(rtt_ms * 1000)},slots={slots},owner={os.getpid()}"
        self.options += f",link_mbs={link_mbs}" if link_mbs else ""

    def cold(self) -> None:
        with uninterrupted():
            unmount(self.root)
            call(BUILD / "tests" / "slowfs", self.other_node, self.root, "-o", self.options)

    def served(self) -> dict[str, int]:
        pairs = os.getxattr(self.root, "user.slowfs.stats").decode().split()
        return {name: int(count) for name, count in (pair.split("=") for pair in pairs)}


class Real(Storage):
    """MooseFS or CephFS, with servers and clients all on this machine."""

    def __init__(self, directory: Path) -> None:
        self.directory = directory
        self.root, self.other_node = directory / "mnt", directory / "mnt2"

    def load(self, job: str) -> None:
        (self.root / job).mkdir(exist_ok=True)
        call("rclone", "copy", "-q", "--config=", "--transfers=16", inputs(job), self.root / job)
        settle()

    def cold(self) -> None:
        with uninterrupted():
            call(NETFS, "cold", self.directory)


class KernelNfs(Storage):
    """The kernel's NFS client, in the guest that kernelnfs has started."""

    def __init__(self) -> None:
        self.root, self.other_node = Path(os.environ["NFS_A"]), Path(os.environ["NFS_EXPORT"])

    def load(self, job: str) -> None:
        call("cp", "-a", inputs(job), self.other_node)
        settle()

    def cold(self) -> None:
        call("nfs-cold", "a")

    def served(self) -> dict[str, int]:
        ours = Path("/proc/self/mountstats").read_text().split(f" on {self.root} ")[1]
        ours = ours.split("\ndevice ")[0]
        calls = re.findall(r"^\s*[A-Z_]+: (\d+)", ours.split("per-op statistics")[1], re.M)
        return {"rpc": sum(map(int, calls)), "read_bytes": int(ours.split("bytes:")[1].split()[4])}


def enter_guest(rtt_ms: float) -> None:
    """Starts this command anew in kernelnfs's guest, unless it is there already."""
    if "NFS_A" not in os.environ:
        settings = [f"{name}={os.environ[name]}" for name in ("BENCH_DIR", "BUILD_DIR", "HITHER")
                    if name in os.environ]
        os.execv(KERNELNFS, [str(KERNELNFS), "--rtt-ms", f"{rtt_ms:g}", "--", "env", *settings,
                             str(HERE / "run"), *sys.argv[1:]])


def mounted(path: Path) -> bool:
    """Also true of a FUSE mount whose server has died, which `os.path.ismount` is not."""
    try:
        return path.stat().st_dev != path.parent.stat().st_dev
    except OSError as error:
        return not isinstance(error, FileNotFoundError)


def unmount(path: Path) -> None:
    with uninterrupted():
        if mounted(path):
            call("fusermount3", "-uz", path)


@contextlib.contextmanager
def model(rtt_ms: float, slots: int = SLOTS, link_mbs: Optional[int] = None) -> Iterator[Storage]:
    share = Model(Path(tempfile.mkdtemp(prefix="slowfs.", dir=WORK)), rtt_ms, slots, link_mbs)
    try:
        share.cold()
        yield share
    finally:
        with uninterrupted():
            unmount(share.root)
            share.root.rmdir()


@contextlib.contextmanager
def real(kind: str, rtt_ms: float) -> Iterator[Storage]:
    if os.geteuid() != 0:
        raise Failure(f"{kind} needs root")
    directory = Path(tempfile.mkdtemp(prefix=f"{kind}.", dir=WORK))
    failed = False
    try:
        with uninterrupted():
            call(NETFS, "up", kind, directory, f"{rtt_ms:f}")
        yield Real(directory)
    except Failure:
        failed = True
        raise
    finally:
        with uninterrupted():
            call(NETFS, "down", directory)
            if not (failed and (directory / "log").exists()):  # the servers' logs may say why
                shutil.rmtree(directory)


def slow_storage(kind: str, rtt_ms: float) -> ContextManager[Storage]:
    if kind == "nfs":
        enter_guest(rtt_ms)
        return contextlib.nullcontext(KernelNfs())
    return model(rtt_ms) if kind == "slowfs" else real(kind, rtt_ms)
