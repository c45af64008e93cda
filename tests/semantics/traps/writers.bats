#!/usr/bin/env bats
# Files that the job itself writes, or has open for writing.

load ../../support/helpers
load traps

make_data() {
    make_twin_dirs
}

@test "a file that the job has finished writing is cached" {
    check_python writer_scenarios finished_files
}

@test "one that it can still write is not, whoever holds it" {
    check_python writer_scenarios unfinished_files
}

@test "a file that is open for writing is served until it is written" {
    check_python writer_scenarios own_write
}

@test "a write to it that passes no wrapper shows at once" {
    check_python writer_scenarios unseen_write
}

@test "so it does after the close" {
    check_python writer_scenarios unseen_write_and_close
}

@test "a private map is of the copy, and keeps its stores to itself" {
    check_python writer_scenarios private_map
}
