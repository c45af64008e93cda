#!/usr/bin/env bats
# Special paths are known by their whole parts, and not by a piece of their text.

load ../../support/helpers
load traps

make_data() {
    noise 1000 bdata.mdb
    make_twin_dirs
}

@test "preproc/fdr.csv is no path through a descriptor" {
    check_python lookalike_scenarios descriptor_path
}

@test "block.mdb is no lock file of LMDB's" {
    check_python lookalike_scenarios lmdb_lock_file
}

@test "a map of a file whose name contains that of a copy is left alone" {
    check_python lookalike_scenarios name_of_a_copy
}
