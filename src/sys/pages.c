#include "sys/pages.h"

#include "sys/raw.h"

#include <sys/mman.h>

#ifdef __SANITIZE_THREAD__
/* It does not see these calls, and would take the next use of an address for a race. */
#include <sanitizer/tsan_interface.h>
static char kernel_lock;
#define BEFORE_CALL() __tsan_release(&kernel_lock)
#define AFTER_CALL() __tsan_acquire(&kernel_lock)
#else
#define BEFORE_CALL() (void)0
#define AFTER_CALL() (void)0
#endif

void *pages_resize(void *pages, size_t old_size, size_t size)
{
    BEFORE_CALL();
    long address = pages ? SYS(SYS_mremap, pages, old_size, size, MREMAP_MAYMOVE)
                         : SYS(SYS_mmap, NULL, size, PROT_READ | PROT_WRITE,
                               MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    AFTER_CALL();
    return address < 0 ? NULL : (void *)address;
}

void pages_free(void *pages, size_t size)
{
    BEFORE_CALL();
    if (pages)
        (void)SYS(SYS_munmap, pages, size);
}
