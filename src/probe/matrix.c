#include "probe/matrix.h"

#include "node/cpu.h"
#include "probe/results.h"

#include <math.h>
#include <stdint.h>

enum { LANES = 8, SIDE = 48, VECTORS = SIDE / LANES, ROWS = 4, COLUMNS = 2, BATCH = 64 };
enum { CHAIN = 8192 };

/* A batch that takes this many times as long as the quickest was interrupted. The thread's CPU
 * clock would not show that, since it may include time that a hypervisor took. */
static const double interrupted = 4;

typedef float vector __attribute__((vector_size(LANES * sizeof(float))));

struct matrices {
    float a[SIDE][SIDE];
    vector b[SIDE][VECTORS], c[SIDE][VECTORS];
};

/* A tile of the result stays in registers. */
__attribute__((always_inline)) static inline void multiply_tile(struct matrices *m, int row,
                                                                int column)
{
    vector sums[ROWS][COLUMNS] = {0};
    for (int k = 0; k < SIDE; k++) {
#pragma GCC unroll 8
        for (int i = 0; i < ROWS * COLUMNS; i++)
            sums[i / COLUMNS][i % COLUMNS] +=
                m->a[row + i / COLUMNS][k] * m->b[k][column + i % COLUMNS];
    }
#pragma GCC unroll 8
    for (int i = 0; i < ROWS * COLUMNS; i++)
        m->c[row + i / COLUMNS][column + i % COLUMNS] = sums[i / COLUMNS][i % COLUMNS];
}

__attribute__((always_inline)) static inline void multiply(struct matrices *m)
{
    for (int row = 0; row < SIDE; row += ROWS)
        for (int column = 0; column < VECTORS; column += COLUMNS)
            multiply_tile(m, row, column);
    __asm__ volatile("" : : "r"(m) : "memory"); /* the result counts as used */
}

static void multiply_anywhere(struct matrices *m)
{
    multiply(m);
}

#ifdef __x86_64__
__attribute__((target("avx2,fma"))) static void multiply_avx2(struct matrices *m)
{
    multiply(m);
}
#endif

/* Measures the core's clock with a chain of instructions that take one cycle each. That leaves most
 * of the core idle, so a busy sibling hardware thread, which can halve the matrix code's speed,
 * hardly shows here. */
static double cycles_per_second(void)
{
    uint64_t value = 1;
    uint64_t step = 1;
    __asm__ volatile("" : "+r"(step));
    double began = precise_seconds();
#pragma GCC unroll 16
    for (int i = 0; i < CHAIN / 2; i++) {
        value += step;
        __asm__ volatile("" : "+r"(value));
        value ^= step;
        __asm__ volatile("" : "+r"(value));
    }
    double took = precise_seconds() - began;
    return took > 0 ? CHAIN / took : 0;
}

struct matrix_work matrix_work(usec_t deadline)
{
    struct matrices m;
    for (int i = 0; i < SIDE * SIDE; i++) {
        m.a[i / SIDE][i % SIDE] = (float)(i % 7) / 8;
        m.b[i / SIDE][i % SIDE / LANES][i % LANES] = (float)(i % 5) / 4;
    }
    void (*kernel)(struct matrices *) = multiply_anywhere;
#ifdef __x86_64__
    if (cpu_has_avx2())
        kernel = multiply_avx2;
#endif
    struct matrix_work done = {0};
    double quickest = HUGE_VAL;
    double now = precise_seconds();
    do {
        double began = now;
        for (int i = 0; i < BATCH; i++)
            kernel(&m);
        double rate = cycles_per_second(); /* at once, as a hot CPU slows only under load */
        now = precise_seconds();
        double took = now - began;
        if (quickest < HUGE_VAL)
            done.cycles += rate * (took < interrupted * quickest ? took : quickest);
        quickest = fmin(quickest, took);
        done.operations += 2.0 * BATCH * SIDE * SIDE * SIDE;
    } while (time_now() < deadline);
    return done;
}
