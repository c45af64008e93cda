# shellcheck shell=bash
# Measurements that were taken on a quiet machine.
#
# A verdict on a live measurement depends on what else the machine does. So a test plants its cause,
# asserts on the live measurement only what no load can change, and checks the verdict on a sample
# of the same plant. Under scripts/record-samples the live measurement becomes that sample.

SAMPLES=$TESTS/fixtures/samples/$(basename "$BATS_TEST_DIRNAME")

is_recording() {
    [[ ${RECORD_SAMPLES-} ]]
}

# save_sample FILE SAMPLE: without this machine's names, and without the timelines of records, which
# no verdict reads. In a sample, $MNT is /shared and $WORK is /home/ada.
save_sample() {
    local text
    text=$(jq -c 'walk(if type != "object" then . else del(.moments) |
        if has("kernel") then .kernel = "6.1.0" else . end end)' "$1") || return
    text=${text//"$MNT"//shared}
    text=${text//"$WORK"//home/ada}
    text=${text//"$BACKING"//export}
    text=${text//"$BATS_TEST_DIRNAME"//opt/jobs}
    text=${text//"$PROGRAMS"//opt/jobs}
    text=${text//"$BUILD_DIR"//opt/hither}
    text=${text//"\"host\":\"$HOSTNAME\""/'"host":"node1"'}
    mkdir -p "${2%/*}"
    echo "$text" >"$2"
}

# use_sample NAME PATH: the sample takes the place of a JSON file, or of a directory of them.
use_sample() {
    local sample=$SAMPLES/$1 file
    [[ -d $2 ]] || sample+=.json
    if is_recording && [[ -d $2 ]]; then
        rm -rf "$sample"
        for file in "$2"/*; do save_sample "$file" "$sample/${file##*/}"; done
    elif is_recording; then
        save_sample "$2" "$sample"
    fi
    rm -r "$2"
    cp -r "$sample" "$2"
}
