# shellcheck shell=bash
# What this suite runs.

need python3-numpy python3-numpy python numpy
