# shellcheck shell=bash
# The programs that the tests of --output run.

need unzip unzip have unzip
need zstd zstd have zstd
need gzip gzip have gzip
