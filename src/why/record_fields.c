#include "why/record_fields.h"

#include "util/json.h"

#include <errno.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

/* Amounts stay within these, or are 0, so that no sum or ratio of them is infinite. */
static const double least_amount = 1e-9, greatest_amount = 1e12;

/* These two free the container and return NULL if the value could not be made or added. */
static json_t *with_member(json_t *object, const char *key, json_t *value)
{
    if (json_object_set_new(object, key, value) == 0)
        return object;
    json_decref(object);
    return NULL;
}

static json_t *with_element(json_t *array, json_t *value)
{
    if (json_array_append_new(array, value) == 0)
        return array;
    json_decref(array);
    return NULL;
}

static json_t *save_flag(const struct field *field, const void *address)
{
    (void)field;
    return json_boolean(*(const bool *)address);
}

static bool load_flag(const struct field *field, const json_t *json, void *address)
{
    (void)field;
    *(bool *)address = json_is_true(json);
    return json_is_boolean(json);
}

static json_t *save_count(const struct field *field, const void *address)
{
    (void)field;
    return json_count(*(const uint64_t *)address);
}

static bool load_count(const struct field *field, const json_t *json, void *address)
{
    (void)field;
    *(uint64_t *)address = (uint64_t)json_integer_value(json);
    return json_is_integer(json) && json_integer_value(json) >= 0;
}

static json_t *save_amount(const struct field *field, const void *address)
{
    (void)field;
    double amount = *(const double *)address;
    return json_real(amount >= least_amount ? fmin(amount, greatest_amount) : 0);
}

static bool load_amount(const struct field *field, const json_t *json, void *address)
{
    (void)field;
    double amount = json_number_value(json);
    *(double *)address = amount >= least_amount ? amount : 0;
    return json_is_number(json) && amount >= 0 && amount <= greatest_amount;
}

static json_t *save_text(const struct field *field, const void *address)
{
    return json_bytes(address, strnlen(address, field->size - 1));
}

static bool load_text(const struct field *field, const json_t *json, void *address)
{
    char *text = json_bytes_value(json);
    bool fits = text && (size_t)snprintf(address, field->size, "%s", text) < field->size;
    free(text);
    return fits;
}

static json_t *save_struct(const struct field *field, const void *address)
{
    return fields_save(field->inner, address);
}

static bool load_struct(const struct field *field, const json_t *json, void *address)
{
    return fields_load(field->inner, json, address) == 0;
}

static size_t element_size(const struct field *array)
{
    return array->size / array->length;
}

static bool element_is_zero(const struct field *array, const char *address, size_t index)
{
    for (size_t i = 0; i < element_size(array); i++)
        if (address[index * element_size(array) + i])
            return false;
    return true;
}

static json_t *save_element(const struct field *array, const char *address, size_t index)
{
    return array->inner->codec->save(array->inner, address + index * element_size(array));
}

static bool load_element(const struct field *array, const json_t *json, char *address, size_t index)
{
    return array->inner->codec->load(array->inner, json, address + index * element_size(array));
}

static json_t *save_keyed(const struct field *field, const void *address)
{
    json_t *object = json_object();
    for (unsigned i = 0; i < field->length; i++)
        if (!element_is_zero(field, address, i))
            object = with_member(object, field->key_at(i), save_element(field, address, i));
    return object;
}

static bool load_keyed(const struct field *field, const json_t *json, void *address)
{
    for (unsigned i = 0; i < field->length; i++) {
        const json_t *value = json_object_get(json, field->key_at(i));
        if (value && !load_element(field, value, address, i))
            return false;
    }
    return json_is_object(json);
}

static json_t *save_elements(const struct field *field, const void *address, size_t count)
{
    json_t *array = json_array();
    for (size_t i = 0; i < count && i < field->length; i++)
        array = with_element(array, save_element(field, address, i));
    return array;
}

static json_t *save_series(const struct field *field, const void *address)
{
    size_t count = field->length;
    while (count > 0 && element_is_zero(field, address, count - 1))
        count--;
    return save_elements(field, address, count);
}

static bool load_series(const struct field *field, const json_t *json, void *address)
{
    if (!json_is_array(json) || json_array_size(json) > field->length)
        return false;
    for (size_t i = 0; i < json_array_size(json); i++)
        if (!load_element(field, json_array_get(json, i), address, i))
            return false;
    return true;
}

static json_t *save_list(const struct field *field, const void *address)
{
    size_t count = 0;
    memcpy(&count, (const char *)address - field->offset + field->count_offset, sizeof count);
    return save_elements(field, address, count);
}

static bool load_list(const struct field *field, const json_t *json, void *address)
{
    if (!load_series(field, json, address))
        return false;
    size_t count = json_array_size(json);
    memcpy((char *)address - field->offset + field->count_offset, &count, sizeof count);
    return true;
}

const struct codec codec_flag = {save_flag, load_flag};
const struct codec codec_count = {save_count, load_count};
const struct codec codec_amount = {save_amount, load_amount};
const struct codec codec_text = {save_text, load_text};
const struct codec codec_struct = {save_struct, load_struct};
const struct codec codec_keyed = {save_keyed, load_keyed};
const struct codec codec_list = {save_list, load_list};
const struct codec codec_series = {save_series, load_series};

json_t *fields_save(const struct field *table, const void *from)
{
    json_t *object = json_object();
    for (const struct field *field = table; field->key; field++)
        object = with_member(object, field->key,
                             field->codec->save(field, (const char *)from + field->offset));
    return object;
}

int fields_load(const struct field *table, const json_t *object, void *into)
{
    for (const struct field *field = table; field->key; field++) {
        const json_t *value = json_object_get(object, field->key);
        if (value && !field->codec->load(field, value, (char *)into + field->offset))
            return -EINVAL;
    }
    return json_is_object(object) ? 0 : -EINVAL;
}
