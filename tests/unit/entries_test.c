/* The journal of waiting output stores these hashes. If they changed, `hither recover` would take
 * the files that an earlier version had uploaded for conflicts. The values are those of 0.1.0. */
#include "writeback/entries.h"

#include "sandbox.h"

static void the_fingerprint_of_a_local_file_is_stable(void **state)
{
    (void)state;
    struct stat st = {.st_mode = S_IFREG | 0644,
                      .st_ino = 1234,
                      .st_size = 5000,
                      .st_mtim = {1700000000, 5},
                      .st_ctim = {1700000001, 6}};
    assert_int_equal(version_of(&st).fingerprint, UINT64_C(0xf996532cd61cf4ef));
}

static void the_signature_at_the_destination_is_stable(void **state)
{
    (void)state;
    struct attrs attrs = {.mode = S_IFREG | 0644, .size = 5000, .mtime = {1700000000, 5, 0}};
    assert_int_equal(signature_of(&attrs), UINT64_C(0x8af100b9be4ffe9d));
    attrs.mode = S_IFDIR | 0755;
    assert_int_equal(signature_of(&attrs), 2);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_fingerprint_of_a_local_file_is_stable),
        cmocka_unit_test(the_signature_at_the_destination_is_stable),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
