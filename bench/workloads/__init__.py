"""The real programs of `bench/run programs`, one to a file. workload.py lists them."""
