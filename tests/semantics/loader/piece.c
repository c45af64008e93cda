/* A library for the tests. NAME() gives VALUE plus what its dependency NEEDS() gives. */
#ifndef NAME
#define NAME piece
#endif
#ifndef VALUE
#define VALUE 1
#endif

/* It makes the library large enough to tell from the storage's counters where it was read. */
const char ballast[1 << 18] = {1};

#ifdef THREAD_BYTES
__attribute__((tls_model("initial-exec"))) static _Thread_local volatile char own[THREAD_BYTES];
#else
static volatile char own[1];
#endif

int NAME(void);
int NEEDS(void);

int NAME(void)
{
    int value = VALUE + own[0];
#ifdef NEEDS
    value += NEEDS();
#endif
    return value;
}
