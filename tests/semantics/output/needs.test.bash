# shellcheck shell=bash
# The programs that tests/output and tests/pack run.

need unzip unzip have unzip
need zstd zstd have zstd
need gzip gzip have gzip
