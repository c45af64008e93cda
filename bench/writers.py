"""Jobs that write at paths of their own choice.

    writers.py make JOB DIR     write the job's input under DIR
    writers.py run JOB DIR      run it; it writes below DIR/out, which must exist

A job prints the seconds that count, or nothing if its whole run does.
"""
import io
import os
import subprocess
import sys
import tarfile
import time
from importlib import import_module
from pathlib import Path
from typing import Callable, NamedTuple

from jobs import noise

WELLS = [f"{row}/{column}" for row in "AB" for column in range(1, 6)]
PLANES, TILES, SIDE = 4, 4, 128  # of a well; it has TILES by TILES images in each plane
MICROGRAPHS, PARTICLES = 20, 50


def make_nothing(root: Path) -> None:
    pass


def make_plate(root: Path) -> None:
    image, random = import_module("PIL.Image"), import_module("numpy").random.default_rng(1)
    for well in WELLS:
        (root / well).mkdir(parents=True)
        for number in range(PLANES * TILES * TILES):
            pixels = random.integers(0, 256, (SIDE, SIDE), dtype="u1")
            image.fromarray(pixels).save(root / well / f"{number:03}.png")


def convert_well(root: str, well: str, planes: int, tiles: int, side: int, chunk: int) -> None:
    """A Parsl task, which sees nothing of this module."""
    from importlib import import_module

    numpy, zarr, image = map(import_module, ("numpy", "zarr", "PIL.Image"))
    group = zarr.open_group(zarr.DirectoryStore(f"{root}/out/plate.zarr/{well}/0",
                                                dimension_separator="/"), mode="w")
    level = group.zeros("0", shape=(planes, tiles * side, tiles * side), chunks=(1, chunk, chunk),
                        dtype="u1")
    for number in range(planes * tiles * tiles):
        plane, y, x = number // tiles ** 2, number // tiles % tiles * side, number % tiles * side
        with image.open(f"{root}/{well}/{number:03}.png") as tile:
            level[plane, y:y + side, x:x + side] = numpy.asarray(tile)
    for name in "12":
        level = group.array(name, level[:, ::2, ::2], chunks=(1, chunk, chunk))
    group.attrs["multiscales"] = [{"version": "0.4", "datasets": [{"path": n} for n in "012"]}]


def warm_up() -> None:
    import time
    from importlib import import_module

    for name in ("zarr", "PIL.PngImagePlugin"):
        import_module(name)
    time.sleep(3)  # so that each worker gets one of these


def run_plate(root: Path, chunk: int) -> None:
    """WORKER_INIT is the set-up line of the workers, and the time is that of the tasks."""
    parsl = import_module("parsl")
    provider = import_module("parsl.providers").LocalProvider(
        worker_init=os.environ.get("WORKER_INIT", ""))
    executor = import_module("parsl.executors").HighThroughputExecutor(
        address="127.0.0.1", max_workers_per_node=len(WELLS), cores_per_worker=0.1,
        provider=provider)
    with parsl.load(parsl.Config(executors=[executor], run_dir=os.environ["RUN_DIR"])):
        for _ in range(3):
            for task in [parsl.python_app(warm_up)() for _ in WELLS]:
                task.result()
        start = time.monotonic()
        convert = parsl.python_app(convert_well)
        for task in [convert(str(root), well, PLANES, TILES, SIDE, chunk) for well in WELLS]:
            task.result()
        print(time.monotonic() - start)


def make_extract(root: Path) -> None:
    mrcfile, random = import_module("mrcfile"), import_module("numpy").random.default_rng(1)
    (root / "Pick/Movies").mkdir(parents=True)
    (root / "Movies").mkdir()
    star = ("data_optics\nloop_\n_rlnOpticsGroup\n_rlnOpticsGroupName\n_rlnMicrographPixelSize\n"
            "_rlnVoltage\n_rlnSphericalAberration\n_rlnAmplitudeContrast\n1 one 1 300 2.7 0.1\n\n"
            "data_micrographs\nloop_\n_rlnMicrographName\n_rlnOpticsGroup\n")
    for number in range(MICROGRAPHS):
        mrcfile.write(root / f"Movies/{number}.mrc", random.standard_normal((1024, 1024), "f4"))
        places = "".join(f"{x} {y}\n" for x, y in random.integers(64, 960, (PARTICLES, 2)))
        (root / f"Pick/Movies/{number}_pick.star").write_text(
            "data_\nloop_\n_rlnCoordinateX\n_rlnCoordinateY\n" + places)
        star += f"Movies/{number}.mrc 1\n"
    (root / "micrographs.star").write_text(star)


def run_extract(root: Path) -> None:
    subprocess.check_output(
        ["relion_preprocess", "--i", "micrographs.star", "--coord_dir", "Pick/", "--coord_suffix",
         "_pick.star", "--part_star", "out/particles.star", "--part_dir", "out/", "--extract",
         "--extract_size", "64", "--norm", "--bg_radius", "25"], cwd=root)


def make_archive(root: Path, per_directory: int) -> None:
    with tarfile.open(root / "files.tar", "w") as archive:
        for number in range(5000):
            directory = tarfile.TarInfo(f"files/{number // per_directory}")
            directory.type, directory.mode = tarfile.DIRTYPE, 0o755
            if number % per_directory == 0:
                archive.addfile(directory)
            member = tarfile.TarInfo(f"{directory.name}/{number}.txt")
            member.size = 2000
            archive.addfile(member, io.BytesIO(noise(number, member.size)))


def run_untar(root: Path) -> None:
    subprocess.check_call(["tar", "-xf", root / "files.tar", "-C", root / "out"])


def run_checkpoints(root: Path) -> None:
    """Four epochs of five seconds. The time is that spent in saving."""
    torch = import_module("torch")
    weights, saving = torch.zeros(75_000_000), 0.0
    for epoch in range(4):
        time.sleep(5)
        weights += 1
        start = time.monotonic()
        torch.save(weights, root / "out/last.tmp")
        os.replace(root / "out/last.tmp", root / "out/last.pt")
        print("epoch", epoch, file=sys.stderr)
        saving += time.monotonic() - start
    print(saving)


def run_synced_log(root: Path) -> None:
    with open(root / "out/events", "wb", buffering=0) as file:
        for number in range(1000):
            file.write(noise(number, 100))
            os.fsync(file.fileno())


def run_synced_files(root: Path) -> None:
    for number in range(400):
        with open(root / f"out/{number}", "wb", buffering=0) as file:
            file.write(noise(number, 4000))
            os.fsync(file.fileno())


class Writer(NamedTuple):
    make: Callable[[Path], None]
    run: Callable[[Path], None]


WRITERS = {
    "plate": Writer(make_plate, lambda root: run_plate(root, SIDE)),
    "mosaic": Writer(make_plate, lambda root: run_plate(root, 2 * SIDE)),
    "extract": Writer(make_extract, run_extract),
    "untar": Writer(lambda root: make_archive(root, 50), run_untar),
    "untar_flat": Writer(lambda root: make_archive(root, 5000), run_untar),
    "checkpoints": Writer(make_nothing, run_checkpoints),
    "synced_log": Writer(make_nothing, run_synced_log),
    "synced_files": Writer(make_nothing, run_synced_files),
}

if __name__ == "__main__":
    if len(sys.argv) != 4 or sys.argv[1] not in ("make", "run") or sys.argv[2] not in WRITERS:
        sys.exit(f"{__doc__}\nJOB is one of: {' '.join(WRITERS)}")
    if sys.argv[1] == "make":
        Path(sys.argv[3]).mkdir(parents=True, exist_ok=True)
    getattr(WRITERS[sys.argv[2]], sys.argv[1])(Path(sys.argv[3]))
