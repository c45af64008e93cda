/* The predictor of a job that goes down a tree, as find, du, os.walk and Python's imports do.
 *
 * It is given the entries of each directory that the job or a guess has listed. Once the job has
 * gone down into a few, it guesses the entries depth first: the listing of each directory, and of
 * each file as much as the job has needed of others with that extension. It is bolder in the
 * directories that the job has entered than in those that are only guessed.
 *
 * A name that the job uses in many of its directories is a *habit*, as __init__.py is. Habits are
 * guessed first, and in every directory. A directory that is a habit is entered with its parent. */
#pragma once

#include "prefetch/predictor.h"

enum { WALK_DIRS = 512, WALK_BYTES = 4 * MIB, WALK_CELLS = 256 };

/* Starts as all zeros. */
struct walk {
    struct walked_dir {
        handle_t name;
        uint64_t hash, parent; /* of its path, and of its parent's */
        struct dir_entries found;
        size_t habits_at, at; /* the next entry to look at, for habits and for the rest */
        uint32_t guesses, uses;
        uint32_t touched; /* on the clock below */
        usec_t swept;     /* when the last of its entries was guessed */
        bool is_entered, is_habit;
    } dirs[WALK_DIRS]; /* the one that the job will come to first is the last */
    uint32_t count, clock;
    size_t bytes;
    usec_t now; /* the caller keeps this up to date */

    uint32_t descents; /* the directories that the job has entered from a parent that it had */
    struct habit {
        uint32_t tag, uses;
    } habits[WALK_CELLS]; /* by the hash of a name */
    struct extension_use {
        uint32_t used;
        uint8_t lately; /* a bit for each of the last first uses and first opens; 1 for an open */
    } extensions[WALK_CELLS];          /* by the hash of an extension */
    uint32_t files_used, files_opened; /* since the first descent */

    uint64_t uses, habit_guesses;
    uint64_t near_guesses;          /* in directories that the job has entered */
    uint64_t far_guesses, far_hits; /* in the others */
};

/* Takes over the entries of a directory, which the job has entered unless `is_guess`. */
void walk_add(struct walk *walk, struct index_view index, handle_t dir, struct dir_entries entries,
              bool is_guess);

enum walk_use { USE_OF_DIR, USE_OF_FILE, USE_BY_OPEN };

/* The job has used a path for the first time, or has opened it for the first time. */
void walk_saw_use(struct walk *walk, const char *path, enum walk_use use);

/* The job has listed a directory that was guessed, or has looked for a name in it. */
void walk_reached(struct walk *walk, handle_t dir);

/* The check of this path has run out. So have those of its siblings, which are guessed again. */
void walk_saw_stale(struct walk *walk, const char *path);

/* Whether the job has lately opened no file with this path's extension, and has looked at many. */
bool walk_only_looks_at(struct walk *walk, const char *path);

/* The job has used a guess that was WALK_FAR. */
void walk_hit(struct walk *walk);

enum walk_guess { WALK_NONE, WALK_HABIT, WALK_NEAR, WALK_FAR };

/* Makes a guess, if the budget allows one. */
enum walk_guess walk_guess(struct walk *walk, struct index_view index, struct guess *guess);

/* A guess of this kind has cost no request, so it takes nothing from the budget. */
void walk_refund(struct walk *walk, enum walk_guess kind);

void walk_free(struct walk *walk);
