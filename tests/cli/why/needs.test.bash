# shellcheck shell=bash
# What this suite runs.

has_library_in() { compgen -G "/usr/lib*/$1" || compgen -G "/usr/lib/*/$1"; }

need python3-numpy python3-numpy python numpy
if [[ -e /etc/debian_version ]]; then # elsewhere, numpy does not choose its BLAS by the loader's path
    need libblas3 blas has_library_in blas/libblas.so.3
    need liblapack3 lapack has_library_in lapack/liblapack.so.3
    need libopenblas0-pthread openblas has_library_in openblas-pthread/libblas.so.3
fi
