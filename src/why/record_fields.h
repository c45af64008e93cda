/* Converts structs to and from JSON, by a table of their fields. */
#pragma once

#include <jansson.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

struct field;

/* How one type is saved and loaded. `address` is the field's. `save` returns NULL if memory runs
 * out. `load` says whether the JSON was valid, which all that `save` gives is. */
struct codec {
    json_t *(*save)(const struct field *field, const void *address);
    bool (*load)(const struct field *field, const json_t *json, void *address);
};

/* One member of a struct. A table of these ends with one that has no key. */
struct field {
    const char *key;
    const struct codec *codec;
    size_t offset, size;

    const struct field *inner;             /* a struct's table, or an array's element */
    size_t length;                         /* of an array */
    const char *(*key_at)(unsigned index); /* for an array that is saved as an object */
    size_t count_offset; /* for a list: of the size_t that says how much is used */
};

extern const struct codec codec_flag, codec_count, codec_amount, codec_text;
extern const struct codec codec_struct, codec_keyed, codec_list, codec_series;

#define MEMBER_OF(type, name) (((type *)0)->name)
#define LENGTH_OF(type, name) (sizeof MEMBER_OF(type, name) / sizeof MEMBER_OF(type, name)[0])
#define FIELD_OF(type, name)                                                                       \
    .key = #name, .offset = offsetof(type, name), .size = sizeof MEMBER_OF(type, name)

/* clang-format off */

/* A bool, a uint64_t, a double that is not negative, or an array of char. */
#define FIELD(type, name)                                                                          \
    {FIELD_OF(type, name), .codec = _Generic(MEMBER_OF(type, name),                                \
        bool: &codec_flag, uint64_t: &codec_count, double: &codec_amount, char *: &codec_text)}

#define FIELD_STRUCT(type, name, table)                                                            \
    {FIELD_OF(type, name), .codec = &codec_struct, .inner = (table)}

/* An array as an object, without the elements that are zero. */
#define FIELD_KEYED(type, name, keys, element)                                                     \
    {FIELD_OF(type, name), .codec = &codec_keyed, .length = LENGTH_OF(type, name),                 \
     .key_at = (keys), .inner = (element)}

/* An array of which the member `count` says how much is used. */
#define FIELD_LIST(type, name, count, element) FIELD_LIST_AS(#name, type, name, count, element)

/* The same under another key than the member's name. */
#define FIELD_LIST_AS(text, type, name, count, element)                                            \
    {.key = (text), .offset = offsetof(type, name), .size = sizeof MEMBER_OF(type, name),          \
     .codec = &codec_list, .length = LENGTH_OF(type, name),                                        \
     .count_offset = offsetof(type, count), .inner = (element)}

/* An array, without the zeros at its end. */
#define FIELD_SERIES(type, name, element)                                                          \
    {FIELD_OF(type, name), .codec = &codec_series, .length = LENGTH_OF(type, name),                \
     .inner = (element)}

#define ELEMENT(type_codec) (&(const struct field){.codec = &(type_codec)})
#define ELEMENT_STRUCT(table) (&(const struct field){.codec = &codec_struct, .inner = (table)})

/* clang-format on */

/* Returns a new object, or NULL if memory runs out. */
json_t *fields_save(const struct field *table, const void *from);

/* Ignores unknown keys, and leaves alone the fields that have no key in `object`. Returns 0, or
 * -EINVAL if a value has the wrong type, is negative or absurd, or does not fit. */
int fields_load(const struct field *table, const json_t *object, void *into);
