/* What the library is linked against in place of libdl. It is never loaded.
 *
 * Since glibc 2.34 these functions live in libc, under a new version. A library that was linked to
 * them there does not load on an older glibc. One that asks libdl for their first version loads on
 * all. */

void dlsym(void);
void dlvsym(void);
void dlerror(void);

void dlsym(void)
{
}

void dlvsym(void)
{
}

void dlerror(void)
{
}
