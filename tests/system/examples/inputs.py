"""inputs.py DIR: writes the data that the docs' examples find in /shared."""
import sqlite3
import sys
from importlib import import_module
from pathlib import Path

np = import_module("numpy")
random = np.random.default_rng(1)

STAR_HEAD = """data_optics
loop_
_rlnOpticsGroup
_rlnOpticsGroupName
_rlnImagePixelSize
_rlnImageSize
_rlnImageDimensionality
_rlnVoltage
_rlnSphericalAberration
_rlnAmplitudeContrast
1 one 8 32 2 300 2.7 0.1

data_particles
loop_
_rlnImageName
_rlnOpticsGroup
"""


def particles(directory: Path) -> None:
    rows = ""
    for stack in range(10):
        images = random.standard_normal((20, 32, 32), dtype="f4")
        import_module("mrcfile").write(directory / f"{stack}.mrcs", images)
        rows += "".join(f"{number}@particles/{stack}.mrcs 1\n" for number in range(1, 21))
    (directory.parent / "particles.star").write_text(STAR_HEAD + rows)


def micrographs(directory: Path) -> None:
    rows = ""
    for number in range(2):
        import_module("mrcfile").write(directory / f"{number}.mrc",
                                       random.standard_normal((256, 256), dtype="f4"))
        places = "".join(f"{x} {y}\n" for x, y in random.integers(32, 224, (20, 2)))
        (directory / f"{number}_pick.star").write_text(
            "data_\nloop_\n_rlnCoordinateX\n_rlnCoordinateY\n" + places)
        rows += f"micrographs/{number}.mrc 1\n"
    head = STAR_HEAD.replace("Image", "Micrograph").replace("particles", "micrographs")
    head = head.replace("_rlnMicrographSize\n_rlnMicrographDimensionality\n", "")
    (directory.parent / "micrographs.star").write_text(head.replace(" 32 2 ", " ") + rows)


def tiles(directory: Path) -> None:
    for tile in range(100):
        pixels = random.integers(0, 256, (64, 64), dtype="u1")
        import_module("PIL.Image").fromarray(pixels).save(directory / f"{tile:03}.png")


def run42(directory: Path) -> None:
    for module in range(2):
        with import_module("h5py").File(directory / f"{module}.h5", "w") as file:
            frames = random.integers(0, 4096, (100, 128, 128), dtype="u2")
            file.create_dataset("image/data", data=frames, chunks=(1, 32, 128))


if __name__ == "__main__":
    root = Path(sys.argv[1])
    for make in (particles, micrographs, tiles, run42):
        (root / make.__name__).mkdir()
        make(root / make.__name__)
    with sqlite3.connect(root / "samples.db") as db:
        db.execute("pragma journal_mode = wal")
        db.execute("create table samples (id integer primary key, body blob)")
        db.executemany("insert into samples values (?, ?)",
                       ((key, random.bytes(3000)) for key in range(2000)))
    db.close()
