#!/usr/bin/env bats
# Whole environments from conda-forge on slow storage, and the recipes for them.

load ../../support/helpers
load loader

export OPENBLAS_NUM_THREADS=1

# install NAME PACKAGE...: at $MNT/envs/NAME, which is the path that conda writes into its files.
install() {
    require micromamba
    require_auditor
    rm -rf "$BACKING/envs"
    HOME=$BUILD_DIR/sysroots micromamba create -qy -p "$MNT/envs/$1" --always-copy -c conda-forge \
        --override-channels "${@:2}"
    mv "$MNT/envs" "$BACKING"
    wait_until_at_rest
    mount_storage
}

# follow RECIPE
follow() {
    "$PYTHON" "$TESTS/system/examples/blocks.py" "$TESTS/../docs/recipes/$1" "$MNT" "$WORK" >script
    PATH=${HITHER%/*}:$PATH timeout -k 5 600 bash -e script </dev/null >"$OUT" 2>"$ERR" 3>&-
}

@test "conda, and a virtual environment on top of it" {
    install analysis python numpy
    follow conda.md
    assert "$(grep -c "^512 $MNT/envs/analysis/" "$OUT")" -eq 3

    "$MNT/envs/analysis/bin/python" -m venv --without-pip --system-site-packages "$MNT/envs/venv"
    as_plain -- "$MNT/envs/venv/bin/python" -c 'import ctypes, numpy, sqlite3, ssl
print(numpy.linalg.det(numpy.eye(9) * 2))
print(*sorted({line.split(None, 3)[3] for line in open("/proc/self/maps") if "/envs/" in line}))'
    assert_loaded_from cache '_multiarray_umath.*' 'libssl.*' 'libsqlite3.*'
    assert_lacks log ' load storage loaded-code .*\.so'
}

@test "R" {
    install r r-base
    follow r.md
    assert "$(grep -c "^0\\.[0-9]* $MNT/envs/r/lib/R/library/splines" "$OUT")" -eq 2
    assert_has "$OUT" '^2 4 8 16'

    as_plain -- "$MNT/envs/r/bin/Rscript" -e 'print(solve(diag(2, 2))); print(La_library())
        print(extSoftVersion()["BLAS"]); print(sapply(getLoadedDLLs(), "[[", "path"))'
    assert_loaded_from cache libR.so stats.so lapack.so
}

@test "Java, which finds its home through its libraries" {
    install java openjdk
    cat >Home.java <<'END'
public class Home {
    public static void main(String[] arguments) throws Exception {
        System.out.println(System.getProperty("java.home"));
        System.out.println(System.getProperty("sun.boot.library.path"));
        System.out.println(new java.util.zip.Deflater().finished());
        System.out.println(new ProcessBuilder("true").start().waitFor());
    }
}
END
    as_plain -- "$MNT/envs/java/bin/java" Home.java
    assert_has plain "^$MNT/envs/java/lib/jvm\$"
    assert_loaded_from cache libjvm.so libjava.so libzip.so
}

@test "Julia, which does too, and loads them with RTLD_DEEPBIND" {
    install julia julia
    as_plain -- "$MNT/envs/julia/bin/julia" --startup-file=no -e 'using LinearAlgebra, Libdl
        println(Sys.BINDIR, " ", det([1.0 2; 3 4]), " ", big(2)^80)
        foreach(println, filter(contains("/envs/"), dllist()))'
    assert_has plain ' -2.0 1208925819614629174706176$'
    assert_loaded_from cache sys.so 'libjulia-internal.*' 'libgmp.*'
}
