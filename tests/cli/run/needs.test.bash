# shellcheck shell=bash
need strace strace have strace
