#include "stage/cryosparc.h"

#include "util/cleanup.h"
#include "util/text.h"

#include <ctype.h>
#include <endian.h>
#include <iconv.h>
#include <inttypes.h>

#define NUMPY_MAGIC "\x93NUMPY"
#define CSDAT_MAGIC "\225CSDAT"
#define SAVE_AGAIN "save it again with cryosparc-tools: Dataset.load('old.cs').save('new.cs')"

enum { MOST_HEADER = 16 * 1024 * 1024, MOST_ROW = 16 * 1024 * 1024 };
enum { TOGETHER = 3 };

static const char damaged[] = "the header of this .cs file is damaged";

/* A row also names the files that it was made from, which its job does not read. So only the first
 * of these choices whose first field has a path is taken. */
static const char *const choices[][TOGETHER] = {
    {"blob/path"},
    {"micrograph_blob/path"},
    {"movie_blob/path", "gain_ref_blob/path", "mscope_params/defect_path"},
    {"map/path", "map_half_A/path", "map_half_B/path"},
    {"location/micrograph_path"}, /* picks that are yet to be extracted */
};
enum { CHOICES = sizeof choices / sizeof *choices };

struct field {
    size_t offset, size;  /* in a row; the size is 0 for a field that the file lacks */
    const char *encoding; /* for iconv, or NULL for bytes */
};

struct layout {
    uint64_t rows, row_size;
    bool has_fields, has_shape, has_objects;
    struct field fields[CHOICES][TOGETHER];
};

bool cryosparc_matches(const struct list_reader *reader)
{
    return starts_with(reader->head, NUMPY_MAGIC) || starts_with(reader->head, CSDAT_MAGIC);
}

/* The header is a Python literal:
 *   {'descr': [('blob/path', '|S60'), ('blob/shape', '<u4', (2,))], 'fortran_order': False,
 *    'shape': (1000,), }
 * Each of the functions that parse it says whether its part came next, and moves `at` past it. */

static bool skip(char **at, const char *token)
{
    *at += strspn(*at, " \n");
    bool found = starts_with(*at, token);
    *at += found ? strlen(token) : 0;
    return found;
}

static bool parse_string(char **at, char **text)
{
    if (!skip(at, "'") && !skip(at, "\""))
        return false;
    const char quote = (*at)[-1];
    for (*text = *at; **at && **at != quote; ++*at)
        *at += **at == '\\' && (*at)[1];
    if (!**at)
        return false;
    *(*at)++ = '\0';
    return true;
}

/* Multiplies `product` by a number. */
static bool parse_factor(char **at, uint64_t *product)
{
    if (!isdigit((unsigned char)**at))
        return false;
    uint64_t factor = strtoull(*at, at, 10);
    *at += **at == 'L'; /* as Python 2 wrote it */
    return factor < UINT64_MAX && !__builtin_mul_overflow(*product, factor, product);
}

/* Multiplies `product` by each number of a tuple. */
static bool parse_shape(char **at, uint64_t *product)
{
    if (!skip(at, "("))
        return false;
    for (; !skip(at, ")"); skip(at, ","))
        if (!parse_factor(at, product))
            return false;
    return true;
}

static bool parse_field(char **at, struct layout *layout)
{
    char *name, *type;
    if (!skip(at, "(") || !parse_string(at, &name) || !skip(at, ",") || !parse_string(at, &type) ||
        strlen(type) < 2)
        return false;
    const char order = type[0], kind = type[1];
    char *width = type + 2;
    uint64_t size = kind == 'U' ? 4 : 1;
    layout->has_objects |= kind == 'O';
    if (!parse_factor(&width, &size) || (*width && *width != '[') ||
        (skip(at, ",") && !parse_shape(at, &size)) || !skip(at, ")") ||
        size > MOST_ROW - layout->row_size)
        return false;
    struct field field = {layout->row_size, size, NULL};
    if (kind == 'U')
        field.encoding = order == '>' ? "UCS-4BE" : "UCS-4LE";
    for (size_t i = 0; i < CHOICES && (kind == 'S' || kind == 'U'); i++)
        for (size_t j = 0; j < TOGETHER && choices[i][j]; j++)
            if (strcmp(name, choices[i][j]) == 0)
                layout->fields[i][j] = field;
    layout->row_size += size;
    return true;
}

static bool parse_fields(char **at, struct layout *layout)
{
    char *type;
    if (!skip(at, "["))
        return parse_string(at, &type); /* a plain array, which has no fields */
    for (; !skip(at, "]"); skip(at, ","))
        if (!parse_field(at, layout))
            return false;
    return true;
}

static bool parse_header(char *at, struct layout *layout)
{
    if (!skip(&at, "{"))
        return false;
    for (char *key; !skip(&at, "}"); skip(&at, ",")) {
        bool fine = parse_string(&at, &key) && skip(&at, ":");
        if (fine && strcmp(key, "descr") == 0)
            fine = layout->has_fields = parse_fields(&at, layout);
        else if (fine && strcmp(key, "shape") == 0)
            fine = layout->has_shape = parse_shape(&at, &layout->rows);
        else if (fine)
            fine = skip(&at, "False") || skip(&at, "True");
        if (!fine)
            return false;
    }
    return layout->has_fields && layout->has_shape;
}

static int read_header_part(struct list_reader *reader, void *bytes, size_t size)
{
    int got = list_next_bytes(reader, bytes, size);
    if (!got)
        return list_fail(reader, "this .cs file is cut off in its header");
    return got < 0 ? got : 0;
}

static int read_header(struct list_reader *reader, struct layout *layout)
{
    unsigned char start[8] = {0}; /* the magic, and the major and minor version */
    uint32_t length = 0;
    int error = read_header_part(reader, start, sizeof start);
    if (error)
        return error;
    if (start[6] < 1 || start[6] > 3)
        return error_set(reader->error, -EINVAL,
                         "it has version %d of NumPy's format, and hither reads 1 to 3", start[6]);
    if ((error = read_header_part(reader, &length, start[6] == 1 ? 2 : 4)))
        return error;
    length = le32toh(length);
    if (length > MOST_HEADER)
        return list_fail(reader, damaged);
    AUTO_FREE char *header = calloc(1, length + 1);
    if (!header)
        return list_fail(reader, strerror(ENOMEM));
    if ((error = read_header_part(reader, header, length)))
        return error;
    bool fine = parse_header(header, layout);
    if (layout->has_objects)
        return list_fail(reader, "it holds pickled Python objects; save its paths as strings of a "
                                 "fixed length, as cryosparc-tools does");
    return fine ? 0 : list_fail(reader, damaged);
}

/* Copies a field's text, which NULs pad. Fails if it is too long for a path, or is not text. */
static bool text_of(const struct field *field, char *row, char text[static LIST_LINE])
{
    char *from = row + field->offset;
    size_t length = field->size, room = LIST_LINE - 1;
    if (field->encoding) {
        iconv_t converter = iconv_open("UTF-8", field->encoding);
        if ((intptr_t)converter == -1)
            return false;
        bool fine = iconv(converter, &from, &length, &text, &room) != (size_t)-1;
        iconv_close(converter);
        *text = '\0';
        return fine;
    }
    length = strnlen(from, length);
    if (length > room)
        return false;
    memcpy(text, from, length);
    text[length] = '\0';
    return true;
}

static int take_row(struct list_reader *reader, const struct layout *layout, char *row,
                    uint64_t number)
{
    char path[LIST_LINE];
    for (size_t i = 0; i < CHOICES; i++) {
        const uint64_t before = reader->paths->named;
        for (size_t j = 0; j < TOGETHER && (!j || reader->paths->named > before); j++) {
            if (!text_of(&layout->fields[i][j], row, path))
                return error_set(reader->error, -EINVAL, "row %" PRIu64 ": %s is not a path",
                                 number, choices[i][j]);
            int error = list_add(reader, path + (*path == '>')); /* as exports mark their paths */
            if (error)
                return error;
        }
        if (reader->paths->named > before)
            break;
    }
    return 0;
}

int cryosparc_read(struct list_reader *reader)
{
    struct layout layout = {.rows = 1};
    if (starts_with(reader->head, CSDAT_MAGIC))
        return list_fail(reader, "it is in cryoSPARC's compressed format (CSDAT); " SAVE_AGAIN);
    int error = read_header(reader, &layout);
    if (error)
        return error;
    if (!layout.rows)
        return list_fail(reader, "this .cs file has no rows");
    AUTO_FREE char *row = malloc(layout.row_size + 1);
    if (!row)
        return list_fail(reader, strerror(ENOMEM));
    for (uint64_t done = 0; layout.row_size && done < layout.rows; done++) {
        int got = list_next_bytes(reader, row, layout.row_size);
        if (!got)
            return error_set(reader->error, -EINVAL,
                             "this .cs file is cut off after %" PRIu64 " of its %" PRIu64 " rows",
                             done, layout.rows);
        if ((error = got < 0 ? got : take_row(reader, &layout, row, done + 1)))
            return error;
    }
    if (!reader->paths->named)
        return list_fail(reader, "this .cs file names no particles, micrographs, movies or maps; "
                                 "they may be in the job's passthrough file");
    return 0;
}
