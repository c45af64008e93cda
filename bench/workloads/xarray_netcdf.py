"""xarray's `open_mfdataset` averages a region over 36 monthly netCDF4 files."""
from importlib import import_module
from pathlib import Path
from typing import Iterator

from workloads.common import generator


def make(root: Path) -> None:
    numpy, pandas, xarray = map(import_module, ("numpy", "pandas", "xarray"))
    for seed, month in enumerate(pandas.period_range("2020-01", periods=36, freq="M")):
        axes = {"time": pandas.date_range(month.start_time, periods=month.days_in_month),
                "lat": numpy.linspace(-89, 89, 60), "lon": numpy.arange(0.0, 360, 3)}
        rng, shape = generator(seed), [len(axis) for axis in axes.values()]
        fields = {name: (list(axes), rng.standard_normal(shape, "f4")) for name in ("tas", "pr")}
        xarray.Dataset(fields, axes).to_netcdf(
            root / f"climate_{month}.nc", engine="netcdf4",
            encoding={name: {"zlib": True} for name in fields})


def run(root: Path) -> Iterator[bytes]:
    with import_module("xarray").open_mfdataset(f"{root}/*.nc") as climate:
        yield climate["tas"].sel(lat=slice(30, 70)).mean("time").values.tobytes()
