#include "stage/star.h"

#include "util/cleanup.h"
#include "util/text.h"

#include <ctype.h>
#include <search.h>
#include <strings.h>
#include <sys/stat.h>

enum { MOST_DEPTH = 8 }; /* RELION needs 3: an optimisation set, its tomograms, a tilt series */

enum label {
    NO_LABEL,
    IMAGE,
    CTF_IMAGE,
    RECONSTRUCT_IMAGE,
    DATA_STAR,
    PARTICLES_STAR,
    TOMOGRAMS_STAR,
    TILT_STACK,
    TILT_STAR,
    TOMOGRAM,
    PRE_EXPOSURE,
    MOVIE,
    GAIN,
    DEFECTS,
    MICROGRAPH,
    COORDINATES,
    REFERENCE,
    LABELS
};

static const char *const labels[LABELS] = {
    [IMAGE] = "_rlnImageName",
    [CTF_IMAGE] = "_rlnCtfImage",
    [RECONSTRUCT_IMAGE] = "_rlnReconstructImageName",
    [DATA_STAR] = "_rlnExperimentalDataStarFile",
    [PARTICLES_STAR] = "_rlnTomoParticlesFile",
    [TOMOGRAMS_STAR] = "_rlnTomoTomogramsFile",
    [TILT_STACK] = "_rlnTomoTiltSeriesName",
    [TILT_STAR] = "_rlnTomoTiltSeriesStarFile",
    [TOMOGRAM] = "_rlnTomoReconstructedTomogram",
    [PRE_EXPOSURE] = "_rlnMicrographPreExposure",
    [MOVIE] = "_rlnMicrographMovieName",
    [GAIN] = "_rlnMicrographGainName",
    [DEFECTS] = "_rlnMicrographDefectFile",
    [MICROGRAPH] = "_rlnMicrographName",
    [COORDINATES] = "_rlnMicrographCoordinates",
    [REFERENCE] = "_rlnReferenceImage",
};

/* A row also names the files that it was made from, which are far larger and which its job does not
 * read. So only the first of these choices that leads to a file is taken. */
static const struct choice {
    enum label files[3]; /* the first must be there */
    enum label needs;
    bool is_star; /* the file is read for the files that it names */
} choices[] = {
    {.files = {IMAGE, CTF_IMAGE, RECONSTRUCT_IMAGE}},
    {.files = {DATA_STAR}, .is_star = true},
    {.files = {PARTICLES_STAR}, .is_star = true},
    {.files = {TOMOGRAMS_STAR}, .is_star = true},
    {.files = {TILT_STACK}},
    {.files = {TILT_STAR}, .is_star = true},
    {.files = {TOMOGRAM}},
    {.files = {MICROGRAPH}, .needs = PRE_EXPOSURE}, /* a tilt, after motion correction */
    {.files = {MOVIE, GAIN, DEFECTS}},
    {.files = {MICROGRAPH, COORDINATES}}, /* its CTF image is only a picture of the fit */
    {.files = {REFERENCE}},
    {.files = {CTF_IMAGE}},
};

/* The STAR files that were referred to. Each is read once, which also ends any cycle. */
struct visits {
    struct string_list paths;
    void *tree;
    int depth;
};

/* A loop with its rows, or else pairs of a label and a value, which count as one row. */
struct table {
    bool is_loop, has_rows, after_blank;
    bool is_wanted; /* it has one of `labels` */
    size_t columns;
    size_t column[LABELS]; /* of a loop: counted from 1, or 0 for a label that it lacks */
    char *pairs[LABELS];   /* owned */
};

static int read_tables(struct list_reader *reader, struct visits *visits);

bool star_matches(const struct list_reader *reader)
{
    /* After any comments, a STAR file opens a block of data, and a table follows. */
    const char *text = reader->head + reader->at;
    while (*(text += strspn(text, LIST_BLANKS "\n")) == '#')
        text += strcspn(text, "\r\n");
    if (strncasecmp(text, "data_", 5) != 0)
        return false;
    while (*(text += strcspn(text, "\r\n"))) {
        text += strspn(text, LIST_BLANKS "\n");
        if (strncasecmp(text, "loop_", 5) == 0 && isspace((unsigned char)text[5]))
            return true;
        if (strncasecmp(text, "_rln", 4) == 0)
            return true;
    }
    return false;
}

static bool is_blank(char byte)
{
    return byte == ' ' || byte == '\t' || byte == '\r';
}

/* Cuts the next value off a line. Returns 1, or 0 at the line's end. A quote ends a value only
 * before a blank, and RELION writes a bell before one that must not. */
static int next_value(const struct list_reader *reader, char **rest, char **value)
{
    char *from = *rest + strspn(*rest, LIST_BLANKS);
    char *to = *value = from;
    const char quote = *from;
    if (!*from || *from == '#')
        return 0;
    if (quote == '"' || quote == '\'') {
        for (from++; *from != quote || (from[1] && !is_blank(from[1])); from++) {
            from += *from == '\a';
            if (!*from)
                return list_fail(reader, "a quote is not closed");
            *to++ = *from;
        }
    } else {
        to = from += strcspn(from, LIST_BLANKS);
    }
    *rest = from + (*from != '\0');
    *to = '\0';
    return 1;
}

/* An image is "000012@Extract/stack.mrcs", and a path may end in a format, as in "a.ctf:mrc". */
static const char *path_in(char *value)
{
    static const char letters[] = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ";
    size_t digits = strspn(value, "0123456789");
    char *colon = strrchr(value, ':');
    size_t format = colon ? strspn(colon + 1, letters) : 0;
    if (format >= 2 && format <= 4 && !colon[1 + format])
        *colon = '\0';
    return value[digits] == '@' ? value + digits + 1 : value;
}

// NOLINTBEGIN(misc-no-recursion): MOST_DEPTH bounds it
static int read_referred(const char *path, struct list_paths *paths, struct visits *visits,
                         struct error *error)
{
    struct stat st;
    if (stat(path, &st) == 0 && !S_ISREG(st.st_mode))
        return error_set(error, -EINVAL, "it is not a regular file");
    AUTO_FCLOSE FILE *file = fopen(path, "re");
    if (!file)
        return error_set(error, -errno, "%s", strerror(errno));
    AUTO_FREE struct list_reader *reader = NULL;
    int code = list_open(file, paths, error, &reader);
    if (code)
        return code;
    return star_matches(reader) ? read_tables(reader, visits)
                                : list_fail(reader, "it is not a STAR file");
}

static int follow(struct list_reader *reader, struct visits *visits, const char *path)
{
    char whole[LIST_PATH];
    struct string_list *visited = &visits->paths;
    struct error inner;
    list_resolve(reader->paths, path, whole);
    if (tfind(whole, &visits->tree, list_by_text))
        return 0;
    if (visits->depth == MOST_DEPTH)
        return list_fail(reader, "the STAR files refer to each other more than 8 deep");
    if (!string_list_add(visited, whole) ||
        !tsearch(visited->items[visited->count - 1], &visits->tree, list_by_text))
        return list_fail(reader, strerror(ENOMEM));
    visits->depth++;
    int code = read_referred(whole, reader->paths, visits, &inner);
    visits->depth--;
    return code ? error_set(reader->error, code, "%s, which it names: %s", path, inner.text) : 0;
}

static bool is_given(const char *value)
{
    return value && *value;
}

static int take_row(struct list_reader *reader, struct visits *visits, char *values[static LABELS])
{
    const uint64_t before = reader->paths->named;
    int error = 0;
    for (size_t i = 0; i < sizeof choices / sizeof *choices; i++) {
        const struct choice *choice = &choices[i];
        if (!is_given(values[choice->files[0]]) || (choice->needs && !values[choice->needs]))
            continue;
        for (size_t j = 0; !error && j < sizeof choice->files / sizeof *choice->files; j++) {
            char *value = values[choice->files[j]];
            if (is_given(value))
                error = choice->is_star ? follow(reader, visits, path_in(value))
                                        : list_add(reader, path_in(value));
        }
        if (error || reader->paths->named > before)
            break;
    }
    return error;
}

static void clear_table(struct table *table)
{
    for (size_t label = 0; label < LABELS; label++)
        free(table->pairs[label]);
    *table = (struct table){0};
}

static int end_table(struct list_reader *reader, struct visits *visits, struct table *table)
{
    int error = take_row(reader, visits, table->pairs);
    clear_table(table);
    return error;
}

static int take_loop_row(struct list_reader *reader, struct visits *visits, struct table *table,
                         char *line)
{
    char *values[LABELS] = {0};
    size_t count = 0;
    int more;
    for (char *value; (more = next_value(reader, &line, &value)) > 0;) {
        count++;
        for (size_t label = 0; label < LABELS; label++)
            if (table->column[label] == count)
                values[label] = value;
    }
    if (more < 0)
        return more;
    if (count < table->columns)
        return list_fail(reader, "the row is cut off");
    if (count > table->columns)
        return list_fail(reader, "the row has more values than its table has labels; a name with a "
                                 "space needs quotes");
    return take_row(reader, visits, values);
}

static int take_label(struct list_reader *reader, struct table *table, char *line)
{
    char *name = line;
    line += strcspn(line, LIST_BLANKS "#");
    size_t length = (size_t)(line - name);
    size_t label = LABELS - 1;
    while (label && (strncasecmp(name, labels[label], length) != 0 || labels[label][length]))
        label--;
    table->columns++;
    if (!label)
        return 0;
    if (table->is_loop) {
        table->column[label] = table->columns;
        table->is_wanted = true;
        return 0;
    }
    char *value;
    int found = next_value(reader, &line, &value);
    if (found <= 0)
        return found ? found : list_fail(reader, "the label has no value");
    free(table->pairs[label]);
    table->pairs[label] = strdup(value);
    return table->pairs[label] ? 0 : list_fail(reader, strerror(ENOMEM));
}

/* A row may start like a block, with a path such as data_2024/a.mrc, and a block may be named like
 * a file, as data_TS_01.tomostar is. RELION leaves a blank line before each block. */
static bool opens_block(const struct table *table, const char *line)
{
    if (strncasecmp(line, "data_", 5) != 0)
        return false;
    size_t length = strcspn(line, LIST_BLANKS);
    const char *rest = line + length + strspn(line + length, LIST_BLANKS);
    return (!*rest || *rest == '#') &&
           (!table->is_loop || table->after_blank || strcspn(line, "/.") >= length);
}

static int take_line(struct list_reader *reader, struct visits *visits, struct table *table,
                     char *line)
{
    line += strspn(line, LIST_BLANKS);
    table->after_blank |= !*line;
    if (!*line || *line == '#' || (*line == ';' && !table->has_rows))
        return 0;
    bool opens_loop = strncasecmp(line, "loop_", 5) == 0 && (!line[5] || is_blank(line[5]));
    if (opens_loop || opens_block(table, line)) {
        int error = end_table(reader, visits, table);
        table->is_loop = opens_loop;
        return error;
    }
    if (*line == '_' && table->has_rows && (table->after_blank || starts_with(line, "_rln")))
        clear_table(table); /* pairs follow the loop */
    table->after_blank = false;
    if (*line == '_' && !table->has_rows)
        return take_label(reader, table, line);
    table->has_rows = table->is_loop;
    return table->is_wanted ? take_loop_row(reader, visits, table, line) : 0;
}

static int read_tables(struct list_reader *reader, struct visits *visits)
{
    AUTO(clear_table) struct table table = {0};
    int code;
    for (char *line; (code = list_next_line(reader, &line)) > 0;)
        if ((code = take_line(reader, visits, &table, line)))
            break;
    return code ? code : end_table(reader, visits, &table);
}
// NOLINTEND(misc-no-recursion)

int star_read(struct list_reader *reader)
{
    struct visits visits = {0};
    int error = read_tables(reader, &visits);
    list_free_tree(visits.tree);
    string_list_clear(&visits.paths);
    if (!error && !reader->paths->named)
        return error_set(reader->error, -EINVAL,
                         "this STAR file names no images, movies, micrographs or tilt series");
    return error;
}
