#include "preload/symbols.h"

#include <link.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>
#include <sys/auxv.h>

enum { OLD_VERSION = 0x8000 }; /* in a symbol's version: it is kept for old programs only */

struct tables {
    const Elf64_Sym *symbols;
    const char *names;
    const Elf64_Half *versions;
    const uint32_t *gnu_hash, *old_hash;
    size_t names_size;
    bool wants_old; /* a search is for the version that is kept for old programs */
};

/* The loader turns these offsets into addresses, unless the section is read-only. A prelinked
 * library that lies lower than it asked to has a negative `l_addr`. */
static const void *address_in(const struct link_map *library, const Elf64_Dyn *entry)
{
    uintptr_t value = entry->d_un.d_ptr;
    bool is_offset = (intptr_t)value < (intptr_t)library->l_addr;
    return (const void *)(is_offset ? library->l_addr + value : value);
}

static struct tables tables_of(const struct link_map *library)
{
    struct tables tables = {0};
    for (const Elf64_Dyn *entry = library->l_ld; entry && entry->d_tag != DT_NULL; entry++) {
        if (entry->d_tag == DT_SYMTAB)
            tables.symbols = address_in(library, entry);
        else if (entry->d_tag == DT_STRTAB)
            tables.names = address_in(library, entry);
        else if (entry->d_tag == DT_STRSZ)
            tables.names_size = entry->d_un.d_val;
        else if (entry->d_tag == DT_VERSYM)
            tables.versions = address_in(library, entry);
        else if (entry->d_tag == DT_GNU_HASH)
            tables.gnu_hash = address_in(library, entry);
        else if (entry->d_tag == DT_HASH)
            tables.old_hash = address_in(library, entry);
    }
    return tables;
}

/* Without strcmp, in front of which may stand a sanitizer that has not started yet. */
static bool defines(const struct tables *tables, uint32_t index, const char *name)
{
    const Elf64_Sym *symbol = &tables->symbols[index];
    if (symbol->st_shndx == SHN_UNDEF || ELF64_ST_BIND(symbol->st_info) == STB_LOCAL ||
        (tables->versions && tables->versions[index] & OLD_VERSION) != tables->wants_old)
        return false;
    const char *own = tables->names + symbol->st_name;
    for (; *own && *own == *name; own++)
        name++;
    return *own == *name;
}

/* The table is four counts, a filter, the first symbol of each bucket, and the symbols' hashes,
 * whose lowest bit ends a bucket. */
static const Elf64_Sym *find_by_hash(const struct tables *tables, const char *name)
{
    uint32_t hash = 5381;
    for (const char *at = name; *at; at++)
        hash = hash * 33 + (uint8_t)*at;
    uint32_t bucket_count = tables->gnu_hash[0];
    uint32_t first_hashed = tables->gnu_hash[1];
    const uint32_t *buckets = tables->gnu_hash + 4 + 2 * (size_t)tables->gnu_hash[2];
    for (uint32_t index = bucket_count ? buckets[hash % bucket_count] : 0; index; index++) {
        uint32_t other = buckets[bucket_count + index - first_hashed];
        if ((other | 1) == (hash | 1) && defines(tables, index, name))
            return &tables->symbols[index];
        if (other & 1)
            break;
    }
    return NULL;
}

static const Elf64_Sym *find(const struct tables *tables, const char *name)
{
    if (!tables->symbols || !tables->names)
        return NULL;
    if (tables->gnu_hash)
        return find_by_hash(tables, name);
    for (uint32_t index = 1; tables->old_hash && index < tables->old_hash[1]; index++)
        if (defines(tables, index, name))
            return &tables->symbols[index];
    return NULL;
}

static any_function *function_at(const struct link_map *library, const Elf64_Sym *symbol)
{
    uintptr_t address = library->l_addr + symbol->st_value;
    if (ELF64_ST_TYPE(symbol->st_info) == STT_GNU_IFUNC) /* a function that chooses one */
        address = ((uintptr_t(*)(uint64_t, const void *))address)(0, NULL);
    return (any_function *)address;
}

void *symbol_data_in(const struct link_map *library, const char *name)
{
    struct tables tables = tables_of(library);
    const Elf64_Sym *symbol = find(&tables, name);
    return symbol ? (void *)(library->l_addr + symbol->st_value) : NULL;
}

static const Elf64_Dyn *program_entries(void)
{
    const Elf64_Phdr *headers = (const Elf64_Phdr *)getauxval(AT_PHDR);
    uintptr_t bias = 0;
    for (size_t i = 0, count = getauxval(AT_PHNUM); i < count; i++) {
        if (headers[i].p_type == PT_PHDR)
            bias = (uintptr_t)headers - headers[i].p_vaddr;
        else if (headers[i].p_type == PT_DYNAMIC)
            return (const Elf64_Dyn *)(bias + headers[i].p_vaddr);
    }
    return NULL;
}

/* A program may hide the loader's _r_debug by one of its own. It is then found as debuggers do. */
static const struct link_map *first_library(void)
{
    if (_r_debug.r_map)
        return _r_debug.r_map;
    for (const Elf64_Dyn *entry = program_entries(); entry && entry->d_tag != DT_NULL; entry++)
        if (entry->d_tag == DT_DEBUG && entry->d_un.d_ptr)
            return ((const struct r_debug *)entry->d_un.d_ptr)->r_map;
    return NULL;
}

static any_function *search_after_us(const char *name, bool beyond_libc, bool prefers_old)
{
    const struct link_map *library = first_library();
    while (library && library->l_ld != _DYNAMIC)
        library = library->l_next;
    while (library && (library = library->l_next)) {
        struct tables tables = tables_of(library);
        struct tables old = tables;
        old.wants_old = true;
        const Elf64_Sym *symbol = prefers_old ? find(&old, name) : NULL;
        if (symbol || (symbol = find(&tables, name)))
            return function_at(library, symbol);
        if (!beyond_libc && find(&tables, "gnu_get_libc_version"))
            break;
    }
    return NULL;
}

any_function *symbol_after_us(const char *name, bool beyond_libc)
{
    return search_after_us(name, beyond_libc, false);
}

bool any_symbol_before_us(const char *const *names, size_t count)
{
    for (const struct link_map *library = first_library(); library && library->l_ld != _DYNAMIC;
         library = library->l_next) {
        struct tables tables = tables_of(library);
        for (size_t i = 0; i < count; i++)
            if (find(&tables, names[i]))
                return true;
    }
    return false;
}

struct caller {
    uintptr_t address;
    const char *version;
    bool is_older;
};

static int inspect_caller(struct dl_phdr_info *info, size_t size, void *context)
{
    struct caller *caller = context;
    struct link_map library = {.l_addr = info->dlpi_addr};
    bool holds_caller = false;
    (void)size;
    for (const Elf64_Phdr *part = info->dlpi_phdr; part < info->dlpi_phdr + info->dlpi_phnum;
         part++) {
        uintptr_t start = info->dlpi_addr + part->p_vaddr;
        holds_caller |= part->p_type == PT_LOAD && caller->address - start < part->p_memsz;
        if (part->p_type == PT_DYNAMIC)
            library.l_ld = (Elf64_Dyn *)start;
    }
    if (holds_caller) {
        struct tables tables = tables_of(&library);
        caller->is_older = tables.names && !memmem(tables.names, tables.names_size, caller->version,
                                                   strlen(caller->version) + 1);
    }
    return holds_caller;
}

any_function *symbol_for_caller(const char *name, const char *version, const void *address)
{
    struct caller caller = {(uintptr_t)address, version, false};
    (void)dl_iterate_phdr(inspect_caller, &caller);
    return search_after_us(name, false, caller.is_older);
}
