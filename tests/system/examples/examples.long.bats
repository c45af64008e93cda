#!/usr/bin/env bats
# The commands that the help and the docs show, run by an ordinary user on the test cluster.

load ../../support/helpers
load ../../support/cluster

DOCS=$TESTS/../docs
EXAMPLES=$BATS_TEST_DIRNAME

make_data() {
    "$PYTHON" "$EXAMPLES/inputs.py" .
}

# The programs that the examples name. Only the recipes' are real work.
prepare() {
    mount_storage "allow_other,uid=$(id -u nobody)"
    printf '#!/bin/sh\nexec %s "$@"\n' "$PYTHON" >"$CLUSTER/bin/python"
    printf '%s\n' 'import glob, sys' "dir = sys.argv[2] if sys.argv[1:] else '$MNT/particles'" \
        'assert [open(path, "rb").read() for path in glob.glob(dir + "/*")]' >train.py
    echo 'import sys; open(sys.argv[1] + "/0.0", "w").write("chunk")' >convert.py
    printf '#!/bin/sh\npython train.py\n' >job.sh
    ln -s "$MNT"/{particles,micrographs}{,.star} .
    chmod 755 "$CLUSTER/bin/python" job.sh
    chmod 1777 "$CLUSTER/scratch"
    rm -rf "$BACKING"/{*.zip,*.zarr,results} "$CLUSTER"/scratch/*
}

# follow PAGE
follow() {
    "$PYTHON" "$EXAMPLES/blocks.py" "$1" "$MNT" "$CLUSTER/scratch" >script
    assert -s script
    cluster login timeout -k 5 600 env -u HITHER_CACHE TMPDIR="$CLUSTER/scratch" bash -ex script \
        </dev/null >"$OUT" 2>"$ERR" 3>&- || fail "${1##*/}: $(tail "$OUT")"
    await has_no_jobs
}

# assert_served N: that many runs have said that half or more came from the cache.
assert_served() {
    assert "$(grep -Ec '([5-9][0-9]%|all) of it from the cache' "$ERR")" -ge "$1"
}

@test "the help" {
    prepare
    local command
    {
        echo '```sh'
        echo 'hither why --record last-month.json -- python train.py'
        echo 'hither why --record records/ -- python train.py'
        echo 'hither stage --nodelist n1 /shared/particles'
        for command in '' why run status probe nodes stage where cache submit pack recover env; do
            [[ $command != why ]] || echo "python -c 'import time; time.sleep(9)' &"
            [[ $command != where ]] || echo 'hither cache clear'
            "$HITHER" help ${command:+"$command"} | sed -n '2,/^$/s/^  //p'
        done
        echo '```'
    } >help.md
    follow help.md
}

@test "the reference" {
    prepare
    local page
    for page in write-back output archives why probe data submit ranks; do follow "$DOCS/$page.md"; done
}

@test "RELION" {
    prepare
    cluster login mkdir Class2D
    # The cluster's network is only a loopback device.
    OMPI_MCA_oob_tcp_if_include=lo OMPI_MCA_btl=self,vader follow "$DOCS/recipes/relion.md"
    assert_served 1
    assert -s Class2D/run_it002_classes.mrcs -a -s Class2D/mpi_it002_classes.mrcs
    assert_has "$ERR" '^hither: wrote back 5 files'
    assert "$(grep -c '^hither: wrote back [1-9]' "$ERR")" -eq 2
    diff <(cd "$BACKING/Extract/job1" && find . -name '*.mrcs' | sort | xargs tail -c +1025) \
        <(cd "$BACKING/Extract/job2" && find . -name '*.mrcs' | sort | xargs tail -c +1025)
    assert "$(grep -c "@$MNT/Extract/job2/" "$BACKING/Extract/job2/particles.star")" -eq 40
    assert "$(grep -c "@$MNT/Extract/job1/" "$BACKING/Extract/job1/particles.star")" -eq 40
}

@test "Zarr, with Dask and Parsl" {
    require micromamba
    prepare
    HOME=$BUILD_DIR/sysroots micromamba create -qy -p "$WORK/parsl" --always-copy -c conda-forge \
        --override-channels parsl 'zarr<3' pillow
    printf '#!/bin/sh\n[ "$1" != with_parsl.py ] || PATH=%s:$PATH exec python "$@"\nexec %s "$@"\n' \
        "$WORK/parsl/bin" "$PYTHON" >"$CLUSTER/bin/python"
    follow "$DOCS/recipes/zarr.md"
    assert "$(find "$BACKING/plates/one.zarr" -type f | wc -l)" -eq 101
    assert_has "$ERR" '^hither: wrote back 10[0-9] files'
    assert_has "$OUT" '^100 planes$'
    assert "$(find "$BACKING/plates/two.zarr" -type f | wc -l)" -eq 104
    assert -n "$(find "$CLUSTER/nodes" -path '*/copies-*' -type f -perm 0400)"
}

@test "PyTorch" {
    prepare
    tar -C "$BACKING" -cf samples.tar samples.db
    DATA_URL=file://$PWD/samples.tar follow "$DOCS/recipes/pytorch.md"
    assert_served 1
    assert_same_bytes "$BACKING/dataset/samples.db" "$BACKING/samples.db"
    assert_has "$OUT" '^epoch 6$'
    assert "$(grep -c '^hither: wrote back [1-9]' "$ERR")" -eq 2
}

@test "Snakemake" {
    prepare
    follow "$DOCS/recipes/snakemake.md"
    assert_has "$ERR" '^hither: wrote back 20[0-9] files'
    assert_has "$OUT" '^Nothing to be done'
    assert "$(grep -c '^Submitted job' "$ERR")" -eq 2
    assert "$(find "$BACKING/workflow" -type f -size +0 | wc -l)" -eq 200
}

@test "HDF5" {
    prepare
    follow "$DOCS/recipes/hdf5.md"
    assert_served 1
    assert -s report.html -a -s before.json
}
