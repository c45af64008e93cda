# shellcheck shell=bash
# What the recipes run. Parsl comes through micromamba.
need relion relion have relion_refine_mpi
need python3-torch python3-torch python torch
need python3-dask python3-dask python dask.array
need python3-mrcfile python3-mrcfile python mrcfile
need python3-pil python3-pillow python PIL.Image
need snakemake snakemake have snakemake
