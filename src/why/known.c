#include "why/known.h"

#include "util/text.h"

#include <stddef.h>
#include <string.h>

#define LIST(...) ((const char *const[]){__VA_ARGS__, NULL})

/* By the starts of their names. */
static const struct {
    const char *family;
    const char *const *names;
} families[] = {
    {"BLAS", LIST("libblas", "libcblas", "libopenblas", "libscipy_openblas", "libmkl", "libblis",
                  "libatlas", "libsatlas", "libtatlas", "libflexiblas", "liblapack", "libarmpl")},
    {"HDF5", LIST("libhdf5")},
    {"OpenMP", LIST("libgomp", "libomp", "libiomp")},
    {"FFT", LIST("libfftw")},
    {"MPI", LIST("libmpi")},
    {"CUDA", LIST("libcuda", "libcublas", "libcudnn", "libcufft", "libnccl")},
    {"PyTorch", LIST("libtorch")},
    {"memory allocator", LIST("libjemalloc", "libtcmalloc", "libmimalloc", "libasan")},
};

static const char *const *const tuning = LIST(
    "OMP_NUM_THREADS", "OMP_THREAD_LIMIT", "OMP_DYNAMIC", "OMP_PROC_BIND", "OMP_PLACES",
    "OMP_SCHEDULE", "OMP_WAIT_POLICY", "GOMP_CPU_AFFINITY", "GOMP_SPINCOUNT", "KMP_AFFINITY",
    "KMP_BLOCKTIME", "MKL_NUM_THREADS", "MKL_DYNAMIC", "MKL_THREADING_LAYER", "MKL_CBWR",
    "MKL_ENABLE_INSTRUCTIONS", "MKL_DEBUG_CPU_TYPE", "OPENBLAS_NUM_THREADS", "OPENBLAS_CORETYPE",
    "GOTO_NUM_THREADS", "BLIS_NUM_THREADS", "FLEXIBLAS", "NUMEXPR_NUM_THREADS",
    "NUMEXPR_MAX_THREADS", "NUMBA_NUM_THREADS", "NUMBA_DISABLE_JIT", "NPY_DISABLE_CPU_FEATURES",
    "TF_NUM_INTRAOP_THREADS", "TF_NUM_INTEROP_THREADS", "RAYON_NUM_THREADS", "JULIA_NUM_THREADS",
    "GOMAXPROCS", "BLOSC_NTHREADS", "HDF5_USE_FILE_LOCKING", "MALLOC_ARENA_MAX", "PYTHONMALLOC",
    "PYTHONTRACEMALLOC", "CUDA_LAUNCH_BLOCKING");

static const char *const *const locating = LIST("LD_LIBRARY_PATH", "CONDA_DEFAULT_ENV");

const char *library_name(const char *path)
{
    const char *slash = strrchr(path, '/');
    return slash ? slash + 1 : path;
}

const char *library_family(const char *path)
{
    const char *own = library_name(path);
    for (size_t i = 0; i < sizeof families / sizeof *families; i++)
        for (const char *const *name = families[i].names; *name; name++)
            if (starts_with(own, *name))
                return families[i].family;
    return NULL;
}

bool library_is_worth_noting(const char *name)
{
    return !starts_with(name, "libhither") && !strstr(name, ".cpython-") && !strstr(name, ".abi3.");
}

static bool is_among(const char *name, const char *const *names)
{
    while (*names && strcmp(*names, name) != 0)
        names++;
    return *names;
}

bool setting_tunes(const char *name)
{
    return is_among(name, tuning);
}

bool setting_is_allowed(const char *name)
{
    return setting_tunes(name) || is_among(name, locating);
}
