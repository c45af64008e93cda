# shellcheck shell=bash
# For tests to which other load is a true finding: `load ../support/quiet`, last. ctest runs such a
# file alone. The neighbours of a virtual machine cannot be kept away, so a test that failed while the
# kernel counted over a twentieth of the CPU time as stolen is run again, at most twice, and says so.

eval "undisturbed_$(declare -f setup)"
eval "undisturbed_$(declare -f teardown)"

# Prints the ticks that were stolen, and those that were wanted.
cpu_ticks() {
    awk '{ print $9, $2 + $3 + $4 + $7 + $8 + $9; exit }' /proc/stat
}

setup() {
    read -ra TICKS_BEFORE < <(cpu_ticks)
    undisturbed_setup
}

teardown() {
    local now percent
    read -ra now < <(cpu_ticks)
    percent=$((100 * (now[0] - TICKS_BEFORE[0]) / (now[1] - TICKS_BEFORE[1] + 1)))
    if [[ ! ${BATS_TEST_COMPLETED-} ]] && ((percent >= 5)); then
        echo "# $BATS_TEST_DESCRIPTION: failed with $percent% of the CPU time stolen" >&3
        # shellcheck disable=SC2034 # bats reads it
        BATS_TEST_RETRIES=2
    fi
    undisturbed_teardown
}
