"""program_scenarios.py SCENARIO: what well-known programs and libraries do with their files."""
import ctypes
import errno
import fcntl
import mmap
import os
import shutil
import sys
import tempfile
from importlib import import_module
from pathlib import Path
from typing import Callable

from scenario import (DATA, THERE, Partner, await_served, is_served, map_file, open_served,
                      run_scenario, wait_until)

FICLONE = 0x40049409
ORIGINAL = (THERE / DATA).read_bytes()


def show(call: Callable[[], object]) -> None:
    """For outcomes that depend on the kernel, and only have to be the same with hither."""
    try:
        print(call())
    except OSError as error:
        print(errno.errorcode[error.errno])


def numpy_fromfile() -> None:
    numpy = import_module("numpy")
    with open(open_served(), "rb") as file:
        got = file.read(10)
        for count in 1000, 70000, 3:
            got += numpy.fromfile(file, "u1", count).tobytes() + file.read(5)
            assert file.tell() == len(got)
        assert got + numpy.fromfile(file, "u1").tobytes() == ORIGINAL
        assert is_served(file.fileno())


def numpy_memmap() -> None:
    numpy = import_module("numpy")
    await_served()
    reader = numpy.memmap(DATA, mode="r")
    default = numpy.memmap(DATA)
    assert default.tobytes() == reader.tobytes() == ORIGINAL
    for text in b"one", b"two":
        default[:3] = list(text)
        assert reader[:3].tobytes() == DATA.read_bytes()[:3] == text
    default.flush()
    assert (THERE / DATA).read_bytes()[:3] == b"two"


def hdf5_identity_and_lock() -> None:
    h5py = import_module("h5py")
    await_served(Path("series.h5"))
    with h5py.File("series.h5", "r") as first, h5py.File("alias.h5", "r") as second:
        assert first.id.fileno == second.id.fileno
        assert list(first["series"]) == [0]
        with open(THERE / "series.h5", "r+b") as there:
            show(lambda: fcntl.flock(there, fcntl.LOCK_EX | fcntl.LOCK_NB))


def hdf5_writer() -> None:
    """The partner of the next scenario."""
    with import_module("h5py").File("series.h5", "r+", libver="latest") as file:
        series = file["series"]
        file.swmr_mode = True
        for line in sys.stdin:
            series.resize((int(line) + 1,))
            series[-1] = int(line)
            series.flush()
            print(flush=True)


def hdf5_growing() -> None:
    """The writer has been idle for so long that the reader begins with a copy."""
    writer = Partner(sys.executable, __file__, "hdf5_writer", outside=True)
    h5py = import_module("h5py")
    writer.ask("1")
    await_served(Path("series.h5"))
    series = h5py.File("series.h5", "r", swmr=True)["series"]

    def last() -> int:
        series.refresh()
        return int(series[-1])

    assert last() == 1
    writer.ask("5000")
    wait_until(lambda: last() == 5000)


def map_past_the_end() -> None:
    fd = open_served()
    address = map_file(fd, 1 << 36)
    assert is_served(fd)
    os.close(fd)
    padding = bytes(-len(ORIGINAL) % mmap.PAGESIZE)
    assert ctypes.string_at(address, len(ORIGINAL + padding)) == ORIGINAL + padding


def copying() -> None:
    for directory in os.environ["TMPDIR"], ".":
        target, name = tempfile.mkstemp(dir=directory)
        source = open_served()
        show(lambda: fcntl.ioctl(target, FICLONE, source))
        source = open_served()
        show(lambda: os.copy_file_range(source, target, 1 << 40))
        os.sendfile(target, source, None, 1 << 30)
        assert os.lseek(source, 0, os.SEEK_CUR) == len(ORIGINAL)
        assert Path(name).read_bytes() == ORIGINAL


def zarr_chunks() -> None:
    chunk, linked, missing = Path("array/0.0"), Path("array/0.1"), Path("array/0.2")
    draft = Path("array/0.5f3a.partial")
    await_served(chunk)
    await_served(linked)
    assert not missing.exists()
    for target in chunk, missing:
        draft.write_bytes(b"renamed")
        draft.replace(target)
        assert target.read_bytes() == b"renamed"
    draft.write_bytes(b"linked")
    linked.unlink()
    os.link(draft, linked)
    draft.unlink()
    assert linked.read_bytes() == b"linked" and linked.stat().st_size == 6


def zarr_overwrite() -> None:
    chunk, dropped = Path("array/0.0"), Path("array/0.1")
    await_served(chunk)
    await_served(dropped)
    shutil.rmtree("array")
    os.mkdir("array")
    chunk.write_bytes(b"new")
    assert chunk.read_bytes() == b"new" and not dropped.exists()


def worker_that_writes() -> None:
    await_served()
    if os.fork() == 0:
        await_served()
        os.write(os.open(DATA, os.O_WRONLY), b"NEW")
        os._exit(0)
    assert os.wait()[1] == 0 and DATA.read_bytes()[:3] == b"NEW"


def direct_reads() -> None:
    await_served()
    with open(THERE / DATA, "r+b") as there:
        there.write(b"NEW")
    aligned = mmap.mmap(-1, mmap.PAGESIZE)
    fd = os.open(DATA, os.O_RDONLY | os.O_DIRECT)
    assert os.readv(fd, [aligned]) == len(aligned) and aligned[:3] == b"NEW"


def special_files() -> None:
    fd = open_served()
    assert mmap.mmap(fd, 100, mmap.MAP_PRIVATE | mmap.MAP_ANONYMOUS)[:] == bytes(100)
    handle = os.open(DATA, os.O_PATH)
    assert os.path.sameopenfile(handle, fd)
    show(lambda: os.read(handle, 1))
    os.symlink("/dev/zero", "device")
    assert os.read(os.open("device", os.O_RDONLY), 100) == bytes(100)

    os.mkfifo(THERE / "pipe")
    os.rename("pipe", DATA)
    pipe = os.open(DATA, os.O_RDONLY | os.O_NONBLOCK)
    DATA.write_bytes(b"piped")
    assert os.read(pipe, 100) == b"piped"


def descriptor_as_path() -> None:
    def link() -> str:
        return f"/proc/self/fd/{open_served()}"

    assert os.readlink(link()) == str(DATA.absolute())
    assert os.path.samefile(link(), DATA)
    assert os.statvfs(link()).f_fsid == os.statvfs(DATA).f_fsid
    assert os.listxattr(link()) == os.listxattr(DATA)
    with open(link(), "r+b") as file:
        file.write(b"NEW")
    assert DATA.read_bytes()[:3] == b"NEW"


run_scenario(globals())
