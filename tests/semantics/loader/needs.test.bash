# shellcheck shell=bash
need valgrind valgrind have valgrind
need gcc libasan library_file gcc libasan.so
need gcc libtsan library_file gcc libtsan.so
