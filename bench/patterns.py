"""More small jobs, each with one pattern that `hither why` must price. It is used as jobs.py is."""
import fcntl
import mmap
import os
import random
import subprocess
import sys
import zlib
from pathlib import Path

from jobs import JOBS, Job, Particles, Tiles, main, noise


class Refine(Particles):
    """One shuffled pass over most particles, with no numpy."""

    def run(self, root: Path, part: int = 0, parts: int = 1) -> int:
        order = [(s, p) for s in range(self.stacks) for p in range(self.per_stack)]
        digest = 0
        for stack, particle in random.Random(1).sample(order, 4000):
            with open(root / f"stack_{stack:04}.mrcs", "rb") as file:
                file.read(1024)
                file.seek(1024 + particle * 65536)
                digest = zlib.crc32(file.read(65536), digest)
        return digest


class Few(Tiles):
    """A tenth of the images in a flat directory."""

    def run(self, root: Path) -> int:
        return sum(len(name.read_bytes()) for name in sorted(root.glob("W0?_F0[0-4]0_*")))


class Relisting(Tiles):
    """Lists the directory at every open and looks for a side file, as GDAL does."""

    def run(self, root: Path) -> int:
        return sum(len((root / name).read_bytes()) + len(os.listdir(root)) +
                   (root / f"{name}.aux.xml").exists() for name in sorted(os.listdir(root))[:250])


class Forks(Tiles):
    """Six passes over 400 images, each in a new process."""

    def run(self, root: Path) -> int:
        names = sorted(root.iterdir())[:400]
        for _ in range(6):
            if not (pid := os.fork()):
                os._exit(0 if all(name.read_bytes() for name in names) else 1)
            os.waitid(os.P_PID, pid, os.WEXITED | os.WNOWAIT)
            assert os.waitpid(pid, 0)[1] == 0
        return len(names)


class Scattered(Job):
    """A few small reads from each of many large files, under a lock, as HDF5 and netCDF do."""

    def make(self, root: Path) -> None:
        for number in range(100):
            (root / f"{number:03}.nc").write_bytes(noise(number, 3 << 20))

    def run(self, root: Path) -> int:
        digest = 0
        for name in sorted(root.iterdir()):
            with open(name, "rb", buffering=0) as file:
                fcntl.flock(file, fcntl.LOCK_SH)
                for offset in (0, 9000, 700_000, 1_400_000, 2_100_000, 2_800_000):
                    digest = zlib.crc32(os.pread(file.fileno(), 512, offset), digest)
        return digest


class Walk(Job):
    """find, du and ls -lR on 4000 files in 400 directories."""

    def make(self, root: Path) -> None:
        for number in range(4000):
            directory = root / f"a{number % 20}/b{number % 400}"
            directory.mkdir(parents=True, exist_ok=True)
            (directory / f"{number}.txt").write_text(f"{number}\n" * 200)

    def run(self, root: Path) -> int:
        script = "find . -size +0 | wc -l; du -sb .; ls -lR | cksum"
        return zlib.crc32(subprocess.check_output(["sh", "-c", script], cwd=root))


class Queries(Job):
    """1200 random rows of a 60 MB SQLite database."""

    journal, pragma = "delete", ""

    def make(self, root: Path) -> None:
        import sqlite3

        db = sqlite3.connect(root / "db")
        db.executescript(f"pragma journal_mode = {self.journal}; create table t (v)")
        with db:
            db.executemany("insert into t values (?)", ((noise(n, 3000),) for n in range(20_000)))
        db.close()

    def run(self, root: Path) -> int:
        import sqlite3

        db = sqlite3.connect(root / "db")
        db.execute(self.pragma)
        return sum(db.execute("select v from t where rowid = ?", (key + 1,)).fetchall()[0][0][0]
                   for key in random.Random(1).sample(range(20_000), 1200))


class Wal(Queries):
    journal = "wal"


class Mmap(Queries):
    pragma = "pragma mmap_size = 1000000000"


class Weights(Job):
    """A private map of 200 MB, as safetensors and torch.load make."""

    def make(self, root: Path) -> None:
        (root / "weights").write_bytes(noise(1, 200 << 20))

    def run(self, root: Path) -> int:
        with open(root / "weights", "rb") as file:
            return zlib.crc32(mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_COPY))


class Steps(Job):
    """One step of a workflow writes a file, and two more read it at random."""

    def make(self, root: Path) -> None:
        pass

    def run(self, root: Path) -> int:
        (root / "out").write_bytes(noise(1, 60 << 20))
        digest = 0
        for _ in range(2):
            with open(root / "out", "rb", buffering=0) as file:
                os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
                for block in random.Random(2).choices(range(15_000), k=2000):
                    digest = zlib.crc32(os.pread(file.fileno(), 4096, block << 12), digest)
        return digest


class Checkpoints(Job):
    """Saves 40 MB after each of four steps of training, whose GPU is a sleep here."""

    def make(self, root: Path) -> None:
        pass

    def run(self, root: Path) -> int:
        import time

        weights = noise(1, 40 << 20)
        for _ in range(4):
            time.sleep(0.5)
            (root / "out.new").write_bytes(weights)
            (root / "out.new").rename(root / "out")
        return zlib.crc32(weights)


class Search(Job):
    """Starts a program ten times, with 40 directories in LD_LIBRARY_PATH."""

    def make(self, root: Path) -> None:
        for number in range(40):
            (root / f"package{number}").mkdir()

    def run(self, root: Path) -> int:
        env = {**os.environ, "LD_LIBRARY_PATH": ":".join(map(str, sorted(root.iterdir())))}
        task = [sys.executable, "-c", "import sqlite3, ssl"]
        return sum(subprocess.call(task, env=env) for _ in range(10))


class Throttled(Job):
    """Reads 12 MB from start to end. It is meant for a share that delivers 3 MB/s."""

    def make(self, root: Path) -> None:
        (root / "big").write_bytes(noise(1, 12 << 20))

    def run(self, root: Path) -> int:
        return zlib.crc32(subprocess.check_output(["cksum", "big"], cwd=root))


PATTERNS: dict[str, Job] = {
    type(job).__name__.lower(): job
    for job in (Refine(), Few(), Relisting(), Forks(), Scattered(), Walk(), Queries(), Wal(),
                Mmap(), Weights(), Steps(), Checkpoints(), Search(), Throttled())}

if __name__ == "__main__":
    main({**JOBS, **PATTERNS})
