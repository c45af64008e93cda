#include "archive/libarchive.h"

#include <dlfcn.h>
#include <locale.h>
#include <stddef.h>
#include <string.h>

struct libarchive la;

int libarchive_load(void)
{
#define ROW(name) {"archive_" #name, offsetof(struct libarchive, name)},
    static const struct {
        const char *symbol;
        size_t offset;
    } calls[] = {LIBARCHIVE_CALLS(ROW)};
#undef ROW
    static void *library;
    if (!library && !(library = dlopen("libarchive.so.13", RTLD_NOW)))
        return ARCHIVES_NO_LIBRARY;
    for (size_t i = 0; i < sizeof calls / sizeof *calls; i++) {
        void *address = dlsym(library, calls[i].symbol);
        if (!address)
            return ARCHIVES_NO_LIBRARY;
        memcpy((char *)&la + calls[i].offset, &address, sizeof address);
    }
    return 0;
}

void libarchive_use_utf8(bool utf8)
{
    static const char *const names[] = {"C.UTF-8", "en_US.UTF-8", ""};
    static locale_t locale;
    for (size_t i = 0; utf8 && !locale && i < sizeof names / sizeof *names; i++)
        locale = newlocale(LC_CTYPE_MASK, names[i], NULL);
    (void)uselocale(utf8 && locale ? locale : LC_GLOBAL_LOCALE);
}

const char *archives_error_text(int error)
{
    switch (error) {
    case ARCHIVES_NO_LIBRARY:
        return "archives need libarchive.so.13, which is not installed";
    case ARCHIVES_NO_ZSTD:
        return "this system's libarchive was built without zstd; use gzip, a plain tar or a zip";
    case ARCHIVES_CHANGED:
        return "it changed while it was being read";
    case ARCHIVES_SPECIAL:
        return "a zip cannot hold a FIFO, a socket or a device";
    case ARCHIVES_MISMATCH:
        return "the storage gave back other bytes than were written";
    case ARCHIVES_DAMAGED:
        return "it is damaged, or not a zip or a tar";
    case ARCHIVES_OUTSIDE:
        return "it would land outside the folder";
    case ARCHIVES_TOO_LARGE:
        return "it expands past the room in the cache; see --cache and --cache-size";
    default:
        return strerror(-error);
    }
}
