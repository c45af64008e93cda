"""Small copies of the jobs that users run, written with the libraries that they use.

    jobs.py make JOB DIR    write the job's input under DIR
    jobs.py run JOB DIR     run it on DIR and print a digest of all that it read or computed

JOB_x10 is JOB at ten times the size.
The digest depends on the input alone, so it is the same on any storage and under any wrapper.
A job imports its libraries itself, so that it pays for no others, and by name, so that the type
checker does not need them.
"""
import os
import random
import shutil
import subprocess
import sys
import zlib
from abc import ABC, abstractmethod
from importlib import import_module
from pathlib import Path
from typing import Callable


def noise(seed: "int | str", size: int) -> bytes:
    return random.Random(seed).randbytes(size)


class Job(ABC):
    def __init__(self, scale: int = 1) -> None:
        """`scale` multiplies the input and the work."""
        self.scale = scale

    @abstractmethod
    def make(self, root: Path) -> None:
        """Writes the input."""

    @abstractmethod
    def run(self, root: Path) -> int:
        """Returns the digest."""


class Particles(Job):
    """Cryo-EM refinement: two shuffled passes, one open, seek, read and close per particle."""

    stacks, per_stack, box = 120, 40, 128

    def make(self, root: Path) -> None:
        mrcfile = import_module("mrcfile")
        np = import_module("numpy")

        rng = np.random.default_rng(1)
        for stack in range(self.stacks * self.scale):
            data = rng.standard_normal((self.per_stack, self.box, self.box), dtype="f4")
            mrcfile.write(root / f"stack_{stack:04}.mrcs", data)

    def run(self, root: Path, part: int = 0, parts: int = 1) -> int:
        np = import_module("numpy")

        order = [(s, p) for s in range(self.stacks * self.scale) for p in range(self.per_stack)]
        digest = 0
        for epoch in range(2):
            random.Random(epoch).shuffle(order)
            for stack, particle in order[part::parts]:
                self.before_open()
                with open(root / f"stack_{stack:04}.mrcs", "rb") as file:
                    nx, ny = np.frombuffer(file.read(1024), "i4", 2)
                    file.seek(1024 + particle * nx * ny * 4)
                    digest = zlib.crc32(np.fromfile(file, "f4", nx * ny), digest)
        return digest

    def before_open(self) -> None:
        pass


class Notified(Particles):
    """The same, with a message before every open. Loopback counts as outside the run."""

    def run(self, root: Path, part: int = 0, parts: int = 1) -> int:
        socket = import_module("socket")
        with socket.socket(type=socket.SOCK_DGRAM) as self.channel:
            self.channel.bind(("127.0.0.1", 0))
            return super().run(root, part, parts)

    def before_open(self) -> None:
        self.channel.sendto(b"!", self.channel.getsockname())
        self.channel.recv(1)


class Stream(Job):
    """One large file read front to back, 16 KiB at a time, by one thread."""

    def make(self, root: Path) -> None:
        with open(root / "movie.bin", "wb") as file:
            for block in range(48 * self.scale):
                file.write(noise(block, 16 << 20))

    def run(self, root: Path) -> int:
        digest = 0
        with open(root / "movie.bin", "rb", buffering=0) as file:
            while block := file.read(16 << 10):
                digest = zlib.crc32(block[:64], digest)
        return digest


class Tiles(Job):
    """Microscopy: list a flat directory of PNGs, then project one well's planes, site by site."""

    wells, sites, planes = 2, 50, 19

    def make(self, root: Path) -> None:
        Image = import_module("PIL.Image")

        for well in range(self.wells):
            for site in range(self.sites * self.scale):
                for plane in range(self.planes):
                    name = f"W{well:02}_F{site:03}_Z{plane:02}.png"
                    image = Image.frombytes("I;16", (192, 192), noise(name, 192 * 192 * 2))
                    image.save(root / name)

    def run(self, root: Path) -> int:
        np = import_module("numpy")
        Image = import_module("PIL.Image")

        names = sorted(root.glob("W01_*.png"))
        digest = 0
        for first in range(0, len(names), self.planes):
            planes = [np.asarray(Image.open(name)) for name in names[first:first + self.planes]]
            digest = zlib.crc32(np.max(planes, axis=0), digest)
        return digest


class Records(Job):
    """A sixth of some records, at random."""

    @property
    def rows(self) -> int:
        return 60_000 * self.scale

    def keys(self) -> list[int]:
        return random.Random(1).sample(range(self.rows), self.rows // 6)


class Database(Records):
    """A data loader on SQLite: random rows by key, from a database opened the default way."""

    def make(self, root: Path) -> None:
        import sqlite3

        with sqlite3.connect(root / "samples.db") as db:
            db.execute("create table samples (id integer primary key, body blob)")
            rows = ((key, noise(key, 3000)) for key in range(self.rows))
            db.executemany("insert into samples values (?, ?)", rows)

    def run(self, root: Path) -> int:
        import sqlite3

        db = sqlite3.connect(root / "samples.db")
        digest = 0
        for key in self.keys():
            row = db.execute("select body from samples where id = ?", (key,)).fetchone()
            digest = zlib.crc32(row[0], digest)
        return digest


class Mapped(Records):
    """A data loader on LMDB: random records through a memory map, no read calls at all."""

    def make(self, root: Path) -> None:
        lmdb = import_module("lmdb")

        with lmdb.open(str(root), map_size=self.scale << 29) as env, env.begin(write=True) as txn:
            for key in range(self.rows):
                txn.put(b"%08d" % key, noise(key, 3000))

    def run(self, root: Path) -> int:
        lmdb = import_module("lmdb")

        digest = 0
        with lmdb.open(str(root), readonly=True, lock=False, readahead=False) as env:
            with env.begin() as txn:
                for key in self.keys():
                    digest = zlib.crc32(txn.get(b"%08d" % key), digest)
        return digest


class Frames(Job):
    """X-ray correlation: one detector region over time, from four chunked HDF5 files."""

    modules, frames = 4, 600

    def make(self, root: Path) -> None:
        h5py = import_module("h5py")
        np = import_module("numpy")

        rng = np.random.default_rng(1)
        for module in range(self.modules * self.scale):
            with h5py.File(root / f"module{module}.h5", "w") as file:
                data = rng.integers(0, 4096, (self.frames, 512, 128), dtype="u2")
                file.create_dataset("image/data", data=data, chunks=(1, 128, 128))

    def run(self, root: Path) -> int:
        h5py = import_module("h5py")

        digest = 0
        for module in range(self.modules * self.scale):
            with h5py.File(root / f"module{module}.h5", "r") as file:
                data = file["image/data"]
                for frame in range(self.frames):
                    digest = zlib.crc32(data[frame, 128:256], digest)
        return digest


class Imports(Job):
    """Three short tasks that start from a Python environment on the shared storage."""

    packages = ("numpy", "h5py", "zarr", "numcodecs", "PIL")

    def make(self, root: Path) -> None:
        import compileall

        for package in self.packages:
            shutil.copytree(import_module(package).__path__[0], root / package,
                            ignore_dangling_symlinks=True)
        compileall.compile_dir(root, quiet=2)

    def run(self, root: Path) -> int:
        code = "import numpy, h5py, zarr, PIL.Image; print(numpy.__version__, zarr.__version__)"
        env = {**os.environ, "PYTHONPATH": str(root), "PYTHONDONTWRITEBYTECODE": "1"}
        task = [sys.executable, "-c", code]
        return zlib.crc32(b"".join(subprocess.check_output(task, env=env) for _ in range(3)))


class Conda(Job):
    """Importing PyTorch and pandas from a whole conda environment, with its own Python."""

    def make(self, root: Path) -> None:
        root.rmdir()
        subprocess.check_call(["micromamba", "create", "-qy", "-p", root, "--always-copy", "-c",
                               "conda-forge", "--override-channels", "python=3.12", "pytorch-cpu",
                               "pandas"], stdout=subprocess.DEVNULL)
        # It fails for the few files that are meant not to compile.
        subprocess.call([root / "bin/python", "-m", "compileall", "-qq", "-j0", root / "lib"])

    def run(self, root: Path) -> int:
        code = "import pandas, torch; print(torch.eye(3).sum(), pandas.Series([1, 2]).sum())"
        return zlib.crc32(subprocess.check_output([root / "bin/python", "-IBc", code]))


class Chunks(Job):
    """Writing an OME-Zarr style array: 600 small files in nested directories, then a read back."""

    def make(self, root: Path) -> None:
        pass

    def run(self, root: Path) -> int:
        np = import_module("numpy")
        zarr = import_module("zarr")

        array = zarr.open(str(root / "out.zarr"), "w", shape=(24, 640, 640), chunks=(1, 128, 128),
                          dtype="u2", dimension_separator="/")
        rng = np.random.default_rng(1)
        for plane in range(24):
            array[plane] = rng.integers(0, 4096, (640, 640), dtype="u2")
        return zlib.crc32(array[:].max(axis=0))


class Workers(Particles):
    """The same work, shared out among 64 processes."""

    def run(self, root: Path, part: int = 0, parts: int = 64) -> int:
        import multiprocessing

        import_module("numpy")
        with multiprocessing.get_context("fork").Pool(parts) as pool:
            shares = [(Particles(self.scale), root, n, parts) for n in range(parts)]
            return zlib.crc32(repr(pool.starmap(Particles.run, shares, 1)).encode())


class Headers(Job):
    """Making a catalogue: the first KiB of each of 2000 files of 64 MiB, whose rest is a hole."""

    def make(self, root: Path) -> None:
        for number in range(2000 * self.scale):
            with open(root / f"movie_{number:05}.mrc", "wb") as file:
                file.write(noise(number, 1 << 18))
                file.truncate(64 << 20)

    def run(self, root: Path) -> int:
        digest = 0
        for name in sorted(os.listdir(root)):
            with open(root / name, "rb") as file:
                digest = zlib.crc32(file.read(1024), digest)
        return digest


class Small(Job):
    """An image set: 100,000 files of 1 KiB in directories of a thousand, read once in order."""

    def make(self, root: Path) -> None:
        for directory in range(100 * self.scale):
            (root / f"{directory:04}").mkdir()
            for number in range(1000):
                data = b"%512d%512d" % (directory, number)
                (root / f"{directory:04}/{number:03}.jpg").write_bytes(data)

    def run(self, root: Path) -> int:
        digest = 0
        for directory in range(100 * self.scale):
            for number in range(1000):
                with open(f"{root}/{directory:04}/{number:03}.jpg", "rb", buffering=0) as file:
                    digest = zlib.crc32(file.read(), digest)
        return digest


class Epochs(Job):
    """Long training: 200 shuffled passes over 10,000 small files, so that all need rechecks."""

    def make(self, root: Path) -> None:
        for number in range(10_000 * self.scale):
            (root / f"{number:06}.jpg").write_bytes(noise(number, 4000))

    def run(self, root: Path) -> int:
        names, digest = [f"{root}/{name}" for name in sorted(os.listdir(root))], 0
        for epoch in range(200):
            random.Random(epoch).shuffle(names)
            for name in names:
                with open(name, "rb") as file:
                    digest = zlib.crc32(zlib.compress(file.read(1000), 1), digest)
        return digest


class Terabyte(Job):
    """One sparse file of a terabyte: 2000 reads of 64 KiB all over it, then 256 MiB in a row."""

    @property
    def places(self) -> list[int]:
        return [place << 16 for place in random.Random(1).sample(range(1 << 24), 2000)]

    def make(self, root: Path) -> None:
        with open(root / "volume.raw", "wb") as file:
            file.truncate(1 << 40)
            for place in self.places:
                os.pwrite(file.fileno(), noise(place, 4096), place)

    def run(self, root: Path) -> int:
        digest = 0
        with open(root / "volume.raw", "rb", buffering=0) as file:
            for place in [*self.places, *range(1 << 39, (1 << 39) + (256 << 20), 1 << 16)]:
                digest = zlib.crc32(os.pread(file.fileno(), 1 << 16, place), digest)
        return digest


class Spin(Job):
    """Computing, with no input."""

    def make(self, root: Path) -> None:
        pass

    def run(self, root: Path) -> int:
        block, digest = noise(1, 1 << 16), 0
        for _ in range(1000):
            digest = zlib.crc32(zlib.compress(block), digest)
        return digest


class Shell(Spin):
    """A shell script of 2000 short processes."""

    def run(self, root: Path) -> int:
        loop = 'for n in $(seq 1000); do basename "/a/$n"; cat /dev/null; done'
        return zlib.crc32(subprocess.check_output(["bash", "-c", loop]))


class Shuffled(Particles):
    """One pass over most of the particles, with no library to load."""

    reads, header, particle = 4000, 1024, Particles.box ** 2 * 4
    needed = reads * (header + particle)
    buffering = -1

    def run(self, root: Path, part: int = 0, parts: int = 1) -> int:
        order = [(s, p) for s in range(self.stacks * self.scale) for p in range(self.per_stack)]
        digest = 0
        for stack, number in random.Random(1).sample(order, self.reads * self.scale)[part::parts]:
            with open(f"{root}/stack_{stack:04}.mrcs", "rb", self.buffering) as file:
                file.read(self.header)
                file.seek(self.header + number * self.particle)
                digest = zlib.crc32(file.read(self.particle), digest)
        return digest


class Unbuffered(Shuffled):
    """The same, with reads of just the size that is needed, whatever st_blksize is."""

    buffering = 0


class Stacks(Job):
    """Far more stacks than a process may have open, whose particles are mostly holes.

    The threads keep a plain run short: one alone would wait nine minutes for its 60,000 opens.
    """

    stacks, per_stack, header, particle, threads = 20_000, 3, 1024, 16 << 10, 10

    def make(self, root: Path) -> None:
        for stack in range(self.stacks * self.scale):
            with open(root / f"stack_{stack:06}.mrcs", "wb") as file:
                file.write(noise(stack, self.header))
                for number in range(self.per_stack):
                    file.seek(self.header + number * self.particle)
                    file.write(noise(f"{number}@{stack}", 256))
                file.truncate(self.header + self.per_stack * self.particle)

    def run(self, root: Path) -> int:
        from concurrent.futures import ThreadPoolExecutor

        def read(part: int) -> int:
            digest = 0
            for place in order[part::self.threads]:
                stack, number = divmod(place, self.per_stack)
                with open(f"{root}/stack_{stack:06}.mrcs", "rb") as file:
                    digest = zlib.crc32(file.read(self.header), digest)
                    file.seek(self.header + number * self.particle)
                    digest = zlib.crc32(file.read(self.particle), digest)
            return digest

        order = list(range(self.stacks * self.scale * self.per_stack))
        random.Random(1).shuffle(order)
        with ThreadPoolExecutor(self.threads) as pool:
            return zlib.crc32(repr(list(pool.map(read, range(self.threads)))).encode())


class Relion(Job):
    """The real relion_image_handler: the statistics of each particle in a shuffled STAR file."""

    def make(self, root: Path) -> None:
        import relion

        relion.make_project(root, self.scale)

    def run(self, root: Path) -> int:
        import relion

        command = ["relion_image_handler", "--i", relion.MANY, "--stats"]
        lines = subprocess.check_output(command, cwd=root).splitlines()
        # Without the progress bar, which tells the time.
        particles = [line[line.index(b"@"):] for line in lines if b"@" in line]
        assert len(particles) == relion.SELECTED[relion.MANY] * self.scale
        return zlib.crc32(b"".join(particles))


class Loader(Job):
    """Training: PyTorch's DataLoader with four workers, on PNGs of the mean size of ImageNet's."""

    images, classes, side, crop = 10_000, 10, 192, 64

    def make(self, root: Path) -> None:
        Image = import_module("PIL.Image")

        for number in range(self.images * self.scale):
            path = root / f"class_{number % self.classes}/{number:06}.png"
            path.parent.mkdir(exist_ok=True)
            image = Image.frombytes("RGB", (self.side,) * 2, noise(number, self.side ** 2 * 3))
            image.save(path, compress_level=0)

    def run(self, root: Path) -> int:
        np = import_module("numpy")
        torch = import_module("torch")
        Image = import_module("PIL.Image")
        names, crop = sorted(map(str, root.glob("*/*.png"))), self.crop

        class Images:
            def __len__(self) -> int:
                return len(names)

            def __getitem__(self, index: int) -> object:
                with open(names[index], "rb") as file:
                    image = Image.open(file).convert("RGB")
                return torch.from_numpy(np.array(image.resize((crop, crop), Image.NEAREST)))

        torch.manual_seed(1)
        batches = torch.utils.data.DataLoader(Images(), batch_size=64, shuffle=True, num_workers=4)
        digest = 0
        for _ in range(2):
            for batch in batches:
                digest = zlib.crc32(batch.numpy(), digest)
        return digest


class Linked(Job):
    """A tenth of a linked list in one file: only a record itself says where the next one is."""

    records, size, link = 80_000, 4096, 8

    def make(self, root: Path) -> None:
        count = self.records * self.scale
        chain = [0, *random.Random(1).sample(range(1, count), count - 1)]
        following = dict(zip(chain, [*chain[1:], 0]))
        with open(root / "list.bin", "wb") as file:
            for record in range(count):
                file.write((following[record] * self.size).to_bytes(self.link, "little"))
                file.write(noise(record, self.size - self.link))

    def run(self, root: Path) -> int:
        digest = place = 0
        with open(root / "list.bin", "rb", buffering=0) as file:
            for _ in range(self.records * self.scale // 10):
                record = os.pread(file.fileno(), self.size, place)
                digest = zlib.crc32(record, digest)
                place = int.from_bytes(record[:self.link], "little")
        return digest


USUAL = [Particles, Stream, Tiles, Database, Mapped, Frames, Imports, Chunks]
KINDS: list[Callable[[int], Job]] = [*USUAL, Notified, Workers, Headers, Small, Epochs, Terabyte,
                                     Spin, Shell, Shuffled, Unbuffered, Stacks, Relion, Loader,
                                     Linked, Conda]
JOBS = {kind.__name__.lower() + ending: kind(scale)
        for kind in KINDS for ending, scale in (("", 1), ("_x10", 10))}
USUAL_JOBS = [kind.__name__.lower() for kind in USUAL]


def main(jobs: "dict[str, Job]") -> None:
    if len(sys.argv) != 4 or sys.argv[1] not in ("make", "run") or sys.argv[2] not in jobs:
        sys.exit(f"{__doc__}\nJOB is one of: {' '.join(jobs)}")
    action, job, directory = sys.argv[1], jobs[sys.argv[2]], Path(sys.argv[3])
    if action == "make":
        directory.mkdir(parents=True, exist_ok=True)
        job.make(directory)
    else:
        print(f"{job.run(directory):08x}")


if __name__ == "__main__":
    main(JOBS)
