#include "preload/wrap.h"

atomic_bool wrappers_have_started;

static any_function *_Atomic test_cancel; /* the constructor sets it */

any_function *next_search(struct next *next, const char *name)
{
    if (!next->is_missing) {
        any_function *found = symbol_after_us(name, false);
        next->function = found;
        next->is_missing = !found;
    }
    return next->function;
}

any_function *next_anywhere(struct next *next, const char *name)
{
    if (!next->function)
        next->function = symbol_after_us(name, true);
    return next->function;
}

void wrappers_start(void)
{
    /* Older glibc has this in libpthread. */
    test_cancel = symbol_after_us("pthread_testcancel", true);
    wrappers_have_started = true;
}

void cancellation_point(void)
{
    any_function *test = test_cancel;
    if (test)
        test();
}

/* Programs built with gcc's AddressSanitizer refuse to start behind any preloaded library. */
STAND_IN(const char *, __asan_default_options, void)
{
    return "verify_asan_link_order=0";
}
