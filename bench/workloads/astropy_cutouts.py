"""astropy reads the headers of 30 FITS files, and cuts stamps out of their mapped images."""
from importlib import import_module
from pathlib import Path
from typing import Iterator

from workloads.common import generator

EXPOSURES, DETECTORS, SIDE, STAMP = 30, 2, 512, 32


def make(root: Path) -> None:
    fits = import_module("astropy.io.fits")
    for number in range(EXPOSURES):
        rng = generator(number)
        units = [fits.PrimaryHDU(header=fits.Header({"EXPTIME": 30 + number}))]
        units += [fits.ImageHDU(rng.standard_normal((SIDE, SIDE), "f4"), name="SCI", ver=detector)
                  for detector in range(1, DETECTORS + 1)]
        fits.HDUList(units).writeto(root / f"exposure_{number:03}.fits")


def run(root: Path) -> Iterator[bytes]:
    fits, rng = import_module("astropy.io.fits"), generator()
    for path in sorted(root.glob("*.fits")):
        with fits.open(path) as units:
            yield b"%d" % units[0].header["EXPTIME"]
            for unit in units[1:]:
                for y, x in rng.integers(0, SIDE - STAMP, (10, 2)):
                    yield unit.data[y:y + STAMP, x:x + STAMP].tobytes()
