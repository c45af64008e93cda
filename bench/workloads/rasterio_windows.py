"""rasterio and GDAL read 200 random windows from eight tiled GeoTIFFs."""
from importlib import import_module
from pathlib import Path
from typing import Iterator

from workloads.common import generator

SCENES, SIDE, WINDOW = 8, 1536, 128


def make(root: Path) -> None:
    rasterio = import_module("rasterio")
    for scene in range(SCENES):
        place = rasterio.Affine(10, 0, 400_000 + scene * SIDE * 10, 0, -10, 5_000_000)
        with rasterio.open(root / f"scene_{scene}.tif", "w", driver="GTiff", width=SIDE,
                           height=SIDE, count=3, dtype="uint8", crs="EPSG:32633", transform=place,
                           tiled=True, compress="deflate") as file:
            file.write(generator(scene).integers(0, 64, (3, SIDE, SIDE), dtype="u1"))


def run(root: Path) -> Iterator[bytes]:
    """Each sample opens its scene anew, as the datasets of a training job do."""
    rasterio, rng = import_module("rasterio"), generator()
    for _ in range(200):
        y, x = rng.integers(0, SIDE - WINDOW, 2).tolist()
        with rasterio.open(root / f"scene_{rng.integers(SCENES)}.tif") as file:
            yield file.read(window=rasterio.windows.Window(x, y, WINDOW, WINDOW)).tobytes()
