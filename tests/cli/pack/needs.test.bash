# shellcheck shell=bash
# What this suite makes and opens archives with.

need gzip gzip have gzip
need python3-zarr python3-zarr python zarr
need tar tar have tar
need unzip unzip have unzip
need zstd zstd have zstd
