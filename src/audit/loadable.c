#include "audit/loadable.h"

#include "audit/objects.h"
#include "client/whole_file.h"
#include "sys/proc.h"

#include <sys/auxv.h>
#include <sys/mman.h>

#if defined(__x86_64__)
enum { OUR_MACHINE = EM_X86_64 };
#else
enum { OUR_MACHINE = EM_AARCH64 };
#endif

enum {
    LEAST_PAGE = 4096,
    FLAG_PIE = 0x08000000, /* DF_1_PIE, which old headers lack */
    DEVICES_KEPT = 8,
    MOST_PARTS = 48,
};

/* A library's program headers. */
struct parts {
    size_t count;
    Elf64_Phdr parts[MOST_PARTS];
};

static bool read_at(int fd, void *out, size_t size, uint64_t offset)
{
    return SYS(SYS_pread64, fd, out, size, offset) == (long)size;
}

static bool is_library_header(const Elf64_Ehdr *header)
{
    unsigned char ident[EI_NIDENT] = {ELFMAG0,    ELFMAG1,     ELFMAG2,   ELFMAG3,
                                      ELFCLASS64, ELFDATA2LSB, EV_CURRENT};
    if (header->e_ident[EI_OSABI] == ELFOSABI_GNU)
        ident[EI_OSABI] = ELFOSABI_GNU;
    return memcmp(header->e_ident, ident, sizeof ident) == 0 && header->e_type == ET_DYN &&
           header->e_machine == OUR_MACHINE && header->e_version == EV_CURRENT &&
           header->e_phentsize == sizeof(Elf64_Phdr);
}

static bool read_parts(int fd, struct parts *out)
{
    Elf64_Ehdr header = {0};
    if (!read_at(fd, &header, sizeof header, 0) || !is_library_header(&header) ||
        header.e_phnum > MOST_PARTS)
        return false;
    *out = (struct parts){.count = header.e_phnum};
    return read_at(fd, out->parts, out->count * sizeof *out->parts, header.e_phoff);
}

static bool may_be_opened(int fd, const Elf64_Phdr *dynamic)
{
    Elf64_Dyn entries[64] = {0};
    for (uint64_t at = 0; at < dynamic->p_filesz; at += sizeof entries) {
        size_t size = min_u64(sizeof entries, dynamic->p_filesz - at);
        if (!read_at(fd, entries, size, dynamic->p_offset + at))
            return false;
        for (size_t i = 0; i < size / sizeof *entries; i++)
            if (entries[i].d_tag == DT_FLAGS_1 && entries[i].d_un.d_val & (DF_1_NOOPEN | FLAG_PIE))
                return false;
    }
    return dynamic->p_filesz > 0;
}

static bool can_map(int fd, size_t size, int protection)
{
    long address = SYS(SYS_mmap, NULL, size, PROT_READ | protection, MAP_PRIVATE, fd, 0);
    return address >= 0 && SYS(SYS_munmap, address, size) == 0;
}

/* A library that asks for an executable stack, as one with no PT_GNU_STACK does on x86-64, is
 * refused by newer loaders and by some security policies. */
bool is_loadable(const char *path, struct span *span)
{
    AUTO_CLOSE int fd = sys_open(path, O_RDONLY | O_CLOEXEC);
    struct parts all = {0};
    if (!read_parts(fd, &all))
        return false;
    uint64_t page = getauxval(AT_PAGESZ);
    uint64_t size = (uint64_t)SYS(SYS_lseek, fd, 0, SEEK_END);
    uint64_t writable = page; /* the kernel may refuse to promise that much memory */
    bool is_dynamic = false;
    bool has_plain_stack = false;
    *span = (struct span){UINTPTR_MAX, 0};
    for (const Elf64_Phdr *part = all.parts; part < all.parts + all.count; part++) {
        if (part->p_type == PT_DYNAMIC) {
            is_dynamic = may_be_opened(fd, part);
        } else if (part->p_type == PT_GNU_STACK) {
            has_plain_stack = !(part->p_flags & PF_X);
        } else if (part->p_type == PT_LOAD) {
            if ((part->p_vaddr - part->p_offset) % page || (!span->end && part->p_offset >= page) ||
                part->p_vaddr < span->end || part->p_vaddr + part->p_memsz < part->p_vaddr ||
                part->p_filesz > part->p_memsz || part->p_offset > size ||
                part->p_filesz > size - part->p_offset)
                return false;
            writable += part->p_flags & PF_W ? part->p_memsz : part->p_memsz - part->p_filesz;
            span->start = min_u64(span->start, part->p_vaddr & -page);
            span->end = max_u64(span->end, part->p_vaddr + part->p_memsz);
        }
    }
    return is_dynamic && has_plain_stack && span->start < span->end &&
           can_map(fd, span->end - span->start, PROT_EXEC) && can_map(fd, writable, PROT_WRITE);
}

/* A line starts "ID PARENT MAJOR:MINOR ROOT PLACE OPTIONS ". statfs would ask the server. */
static bool mounts_allow_execution(uint64_t device)
{
    AUTO_CLOSE int fd = proc_open(0, "mountinfo");
    AUTO_WHOLE_FILE struct whole_file mounts = whole_file_read(fd);
    bool is_mounted = false;
    for (const char *at = mounts.text, *end; at && (end = strchr(at, '\n')); at = end + 1) {
        (void)take_decimal(&at);
        (void)take_decimal(&at);
        uint64_t major = take_decimal(&at);
        if (device_of(major, take_decimal(&at)) != device)
            continue;
        at += strcspn(at, " ") + 1;
        at += strcspn(at, " ") + 1;
        if (memmem(at, strcspn(at, " "), "noexec", strlen("noexec")))
            return false;
        is_mounted = true;
    }
    return is_mounted;
}

/* A subvolume of btrfs and a layer of an overlay have devices that the list of mounts lacks. */
bool device_allows_execution(uint64_t device)
{
    static struct {
        uint64_t device;
        bool allows;
    } known[DEVICES_KEPT];
    static size_t count;
    for (size_t i = 0; i < min_u64(count, DEVICES_KEPT); i++)
        if (known[i].device == device)
            return known[i].allows;
    size_t place = count++ % DEVICES_KEPT;
    known[place].device = device;
    return known[place].allows = mounts_allow_execution(device);
}

bool starts_like(const char *path, const void *image)
{
    char start[LEAST_PAGE / 4] = "";
    AUTO_CLOSE int fd = sys_open(path, O_RDONLY | O_CLOEXEC);
    return read_at(fd, start, sizeof start, 0) && is_readable(image) &&
           memcmp(start, image, sizeof start) == 0;
}

static bool read_parts_in_memory(const struct link_map *object, struct parts *out)
{
    const Elf64_Ehdr *header = (const Elf64_Ehdr *)object->l_addr;
    if (!is_readable(header) || !is_library_header(header) || header->e_phnum > MOST_PARTS ||
        header->e_phoff > LEAST_PAGE - sizeof out->parts)
        return false;
    out->count = header->e_phnum;
    memcpy(out->parts, (const char *)header + header->e_phoff, out->count * sizeof *out->parts);
    return true;
}

/* The headers are not at the start of a library that was linked for an address of its own, or in
 * which patchelf has moved them. */
size_t thread_local_size(const struct link_map *object)
{
    struct parts all;
    if (!read_parts_in_memory(object, &all)) {
        AUTO_CLOSE int fd = sys_open(object->l_name, O_RDONLY | O_CLOEXEC);
        if (!read_parts(fd, &all))
            return 0;
    }
    for (const Elf64_Phdr *part = all.parts; part < all.parts + all.count; part++)
        if (part->p_type == PT_TLS)
            return part->p_memsz + part->p_align;
    return 0;
}
