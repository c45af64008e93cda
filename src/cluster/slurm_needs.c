/* Turns a job's needs into sbatch's options. */
#include "cluster/slurm.h"
#include "util/text.h"

#include <ctype.h>
#include <inttypes.h>

/* What a value of sbatch's comes to, if it is not a plain amount. */
#define SAYS_NOTHING UINT64_MAX
#define NOT_COMPARABLE (UINT64_MAX - 1)

enum { MEBIBYTE = 1024 * 1024 };

static uint64_t in_mebibytes(uint64_t bytes)
{
    return bytes / MEBIBYTE + (bytes % MEBIBYTE != 0);
}

/* "4", or "a100:4". A type alone means one. */
static uint64_t read_count(const char *value)
{
    size_t end = strcspn(value, ",");
    const char *colon = memrchr(value, ':', end);
    const char *last = colon ? colon + 1 : value;
    return last + strspn(last, "0123456789") == value + end ? strtoull(last, NULL, 10) : 1;
}

/* The GPUs of a list such as "gpu:a100:2,tmp:10G". */
static uint64_t read_gres(const char *value)
{
    uint64_t gpus = SAYS_NOTHING;
    for (size_t length; *value; value += length + (value[length] == ',')) {
        length = strcspn(value, ",");
        if (starts_with(value, "gpu") && strchr(":,", value[3]))
            gpus = (gpus == SAYS_NOTHING ? 0 : gpus) + read_count(value);
    }
    return gpus;
}

/* In mebibytes, which is Slurm's unit unless a letter follows. Its 0 means all of the memory. */
static uint64_t read_memory(const char *value)
{
    static const char units[] = "KMGT";
    char *end;
    uint64_t amount = strtoull(value, &end, 10);
    const char *unit = strchr(units, *end ? toupper((unsigned char)*end) : 'M');
    return unit && amount ? in_mebibytes(amount << (10 * (unit - units + 1))) : NOT_COMPARABLE;
}

/* One of sbatch's ways to state a need. */
struct way {
    enum sbatch_option option;
    uint64_t (*read)(const char *value); /* NULL if it is an amount for each of something else */
};

/* A need that the user's own option states too is left to that, since it may say more, such as the
 * type of a GPU. Otherwise it is stated in the first of `ways`, which end with SBATCH_OPTIONS. */
static int add_need(const char *flag, uint64_t amount, const char *unit, const struct way *ways,
                    const struct sbatch_options *given, struct string_list *words,
                    struct error *error)
{
    static const char *const places[] = {[FROM_SCRIPT] = " in the script",
                                         [FROM_ENVIRONMENT] = " from an SBATCH_ variable",
                                         [FROM_COMMAND_LINE] = ""};
    bool is_stated = false;
    if (amount == NEED_UNSTATED)
        return 0;
    if (given->is_heterogeneous)
        return error_set(error, -EINVAL,
                         "%s does not go with a job of several components; give each its own "
                         "options of sbatch",
                         flag);
    for (const struct way *way = ways; way->option != SBATCH_OPTIONS; way++) {
        const char *value = given->values[way->option];
        uint64_t own = !value ? SAYS_NOTHING : way->read ? way->read(value) : NOT_COMPARABLE;
        if (own != SAYS_NOTHING && own != amount)
            return error_set(error, -EINVAL,
                             "%s %" PRIu64 "%s contradicts sbatch's %s=%.200s%s; give one of them",
                             flag, amount, unit, sbatch_option_name(way->option), value,
                             places[given->sources[way->option]]);
        is_stated |= own == amount;
    }
    if (is_stated || !amount ||
        string_list_addf(words, "%s=%" PRIu64 "%s", sbatch_option_name(ways->option), amount, unit))
        return 0;
    return error_set(error, -ENOMEM, "out of memory");
}

int slurm_add_needs(const struct needs *needs, const struct sbatch_options *given,
                    struct string_list *words, struct error *error)
{
    static const struct way cpus[] = {
        {SBATCH_CPUS_PER_TASK, read_count}, {SBATCH_CPUS_PER_GPU, NULL}, {SBATCH_OPTIONS, NULL}};
    static const struct way memory[] = {{SBATCH_MEM, read_memory},
                                        {SBATCH_MEM_PER_CPU, NULL},
                                        {SBATCH_MEM_PER_GPU, NULL},
                                        {SBATCH_OPTIONS, NULL}};
    static const struct way gpus[] = {
        {SBATCH_GPUS, read_count},          {SBATCH_GRES, read_gres},
        {SBATCH_GPUS_PER_NODE, read_count}, {SBATCH_GPUS_PER_TASK, NULL},
        {SBATCH_GPUS_PER_SOCKET, NULL},     {SBATCH_OPTIONS, NULL}};
    uint64_t mebibytes =
        needs->memory == NEED_UNSTATED ? NEED_UNSTATED : in_mebibytes(needs->memory);
    int code = add_need("--cpus", needs->cpus, "", cpus, given, words, error);
    if (!code)
        code = add_need("--mem", mebibytes, "M", memory, given, words, error);
    return code ? code : add_need("--gpus", needs->gpus, "", gpus, given, words, error);
}
