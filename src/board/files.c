#include "board/files.h"

#include "board/frozen.h"
#include "board/runs.h"
#include "board/sys.h"

#include <string.h>

struct file *file_at(struct board *board, uint32_t id)
{
    ENTRY_WANTED(board->files);
    return id ? (struct file *)board_part(board, board->files.offset) + id : NULL;
}

uint32_t file_id(struct board *board, const struct file *file)
{
    return file ? (uint32_t)(file - (struct file *)board_part(board, board->files.offset)) : 0;
}

static _Atomic uint32_t *bucket_of(struct board *board, uint64_t index, uint64_t hash)
{
    return (_Atomic uint32_t *)board_part(board, index) + (hash & (board->buckets - 1));
}

static bool same_key(struct key a, struct key b)
{
    return a.high == b.high && a.low == b.low;
}

struct file *file_next_of_inode(struct board *board, struct inode_id id, const struct file *after)
{
    struct file *file =
        file_at(board, after ? after->next_by_inode
                             : *bucket_of(board, board->inode_index, hash_inode(id)));
    while (file && !same_inode(file->attrs.id, id))
        file = file_at(board, file->next_by_inode);
    return file;
}

struct file *file_next_of_key(struct board *board, struct key key, const struct file *after)
{
    struct file *file =
        file_at(board, after ? after->next_by_key : *bucket_of(board, board->key_index, key.low));
    while (file && !same_key(file->key, key))
        file = file_at(board, file->next_by_key);
    return file;
}

static struct file *find_living(struct board *board, uint32_t first, const struct attrs *attrs,
                                struct key key)
{
    for (struct file *file = file_at(board, first); file; file = file_at(board, file->next_by_key))
        if (!file->dead && same_key(file->key, key) && attrs_same_version(&file->attrs, attrs))
            return file;
    return NULL;
}

struct file *file_add(struct board *board, const struct attrs *attrs, struct key key,
                      const char *path, uint32_t likely_text, uint64_t only_since)
{
    _Atomic uint32_t *by_key = bucket_of(board, board->key_index, key.low);
    uint32_t head = *by_key;
    struct file *found = find_living(board, head, attrs, key);
    if (found)
        return found;

    uint32_t id = (uint32_t)region_take(&board->files, 1);
    if (!id)
        return NULL;
    uint32_t text = likely_text && strcmp(board_text(board, likely_text), path) == 0
                        ? likely_text
                        : board_add_text(board, path, strlen(path));
    if (!text)
        return NULL;
    struct file *file = file_at(board, id);
    file->attrs = *attrs;
    file->key = key;
    file->path = text;
    file->only_since = only_since;
    ENTRY_FILLED(board->files);

    /* Writers must be able to find it by inode before anyone else can find it by key. */
    _Atomic uint32_t *by_inode = bucket_of(board, board->inode_index, hash_inode(attrs->id));
    uint32_t next = *by_inode;
    do
        file->next_by_inode = next;
    while (!atomic_compare_exchange_weak(by_inode, &next, id));

    file->next_by_key = head;
    while (!atomic_compare_exchange_weak(by_key, &head, id)) {
        found = find_living(board, head, attrs, key);
        if (found) {
            file->dead = true;
            return found;
        }
        file->next_by_key = head;
    }
    return file;
}

void file_kill(struct board *board, struct file *file)
{
    if (!atomic_exchange(&file->dead, true))
        bell_ring(board, file_id(board, file));
}

bool file_admits(struct board *board, struct file *file, const struct run *run)
{
    if (file->only_since && file->only_since < run->started &&
        !(file->vouched > run->started && frozen_dir_of(board, run, board_text(board, file->path))))
        file_kill(board, file);
    return !file->dead;
}

void files_kill_inode(struct board *board, struct inode_id id)
{
    for (struct file *file = NULL; (file = file_next_of_inode(board, id, file));)
        file_kill(board, file);
}

void files_kill_written(struct board *board, struct inode_id id)
{
    bool is_news = false;
    for (struct file *file = NULL; (file = file_next_of_inode(board, id, file));) {
        is_news |= !(atomic_fetch_or(&file->flags, FILE_WRITTEN) & FILE_WRITTEN);
        file_kill(board, file);
    }
    if (is_news)
        board->writes++;
}

bool file_agrees(struct board *board, struct file *file, const struct attrs *seen)
{
    if (attrs_same_version(&file->attrs, seen))
        return !file->dead;
    if (same_inode(seen->id, file->attrs.id) && !attrs_same_bytes(&file->attrs, seen) &&
        !(atomic_fetch_or(&file->flags, FILE_WRITTEN) & FILE_WRITTEN))
        board->writes++;
    file_kill(board, file);
    return false;
}

bool file_confirm(struct board *board, struct file *file, const struct attrs *seen, uint64_t when)
{
    bool agrees = file_agrees(board, file, seen);
    if (agrees)
        atomic_raise(&file->checked, when);
    return agrees;
}

bool file_has_all_commits(const struct file *file, int fd)
{
    uint32_t commits = 0;
    return SYS(SYS_pread64, fd, &commits, sizeof commits, SQLITE_COUNTER_AT) == sizeof commits &&
           commits == file->commits;
}

bool check_counts(struct board *board, const struct run *run, uint64_t checked, uint64_t lease)
{
    uint64_t now = board_now(board);
    return checked > run->started && checked > run->epoch && checked > board->epoch &&
           checked <= now && now - checked < lease;
}

_Atomic uint8_t *file_blocks(struct board *board, const struct file *file)
{
    return board_part(board, board->blocks.offset + file->blocks);
}

bool block_on_its_way(struct board *board, uint8_t block, uint64_t now)
{
    return block != BLOCK_ABSENT && block != BLOCK_PRESENT &&
           run_has_helper(&board->runs[block - 1], now);
}

static const char digits[] = "0123456789abcdef";

void key_format(struct key key, char text[static KEY_TEXT + 1])
{
    for (int digit = 0; digit < KEY_TEXT; digit++) {
        uint64_t half = digit < KEY_TEXT / 2 ? key.high : key.low;
        text[digit] = digits[half >> (60 - 4 * (digit % (KEY_TEXT / 2))) & 0xf];
    }
    text[KEY_TEXT] = '\0';
}

bool key_parse(const char *text, struct key *key)
{
    *key = (struct key){0};
    for (int digit = 0; digit < KEY_TEXT; digit++) {
        const char *found = text[digit] ? strchr(digits, text[digit]) : NULL;
        if (!found)
            return false;
        uint64_t *half = digit < KEY_TEXT / 2 ? &key->high : &key->low;
        *half = *half << 4 | (uint64_t)(found - digits);
    }
    return true;
}
