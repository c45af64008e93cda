#include "board/processes.h"

#include "board/frozen.h"
#include "board/hearing.h"
#include "board/runs.h"

#include <string.h>

/* A state is the process id, above the run's slot, above this flag. Processes whose ids share a
 * cell push each other out, and are then taken to have changed files, but are not counted. */
enum { WITHOUT_LIBRARY = 1, SLOT_SHIFT = 1, PID_SHIFT = 9 };

enum { NO_SLOT = 0xff }; /* the process has left its run */

_Static_assert((int)BOARD_MAX_RUNS <= NO_SLOT, "no run has that slot");

static struct process *cell_of(struct board *board, pid_t pid)
{
    return &board->processes[(uint32_t)pid % BOARD_PROCESSES];
}

static uint32_t state_of(uint32_t ticket, pid_t pid)
{
    return (uint32_t)pid << PID_SHIFT | ticket_slot(ticket) << SLOT_SHIFT;
}

static void set_name(char name[static PROGRAM_NAME_MAX], const char *program)
{
    const char *slash = strrchr(program, '/');
    const char *base = slash ? slash + 1 : program;
    size_t length = strnlen(base, PROGRAM_NAME_MAX - 1);
    memcpy(name, base, length);
    name[length] = '\0';
}

void process_execs(struct board *board, struct run *run, pid_t pid, const char *program)
{
    deaf_add(run, pid, DEAF_WITHOUT_LIBRARY);
    set_name(cell_of(board, pid)->name, program);
    cell_of(board, pid)->state = state_of(run->ticket, pid) | WITHOUT_LIBRARY;
}

/* The parent makes the child deaf and then looks at its cell. The library in the child writes the
 * cell and then undoes the deafness. So one of the two sees what the other did. */
void process_spawned(struct board *board, struct run *run, pid_t pid, const char *program)
{
    struct process *cell = cell_of(board, pid);
    deaf_add(run, pid, DEAF_SPAWNED);
    uint32_t state = cell->state;
    if (state >> PID_SHIFT != (uint32_t)pid) {
        set_name(cell->name, program);
        if (atomic_compare_exchange_strong(&cell->state, &state,
                                           state_of(run->ticket, pid) | WITHOUT_LIBRARY))
            return;
    }
    if (state >> PID_SHIFT == (uint32_t)pid)
        (void)deaf_remove(run, pid, DEAF_SPAWNED);
}

void process_has_library(struct board *board, struct run *run, pid_t pid)
{
    cell_of(board, pid)->state = state_of(run->ticket, pid);
    (void)deaf_remove(run, pid, DEAF_WITHOUT_LIBRARY);
    (void)deaf_remove(run, pid, DEAF_SPAWNED);
}

void process_leaves(struct board *board, struct run *run, pid_t pid)
{
    deaf_add(run, pid, DEAF_FOR_LIFE);
    cell_of(board, pid)->state = state_of(NO_SLOT, pid);
}

bool process_is_in_run(struct board *board, const struct run *run, pid_t pid)
{
    return pid > 0 && cell_of(board, pid)->state == state_of(run->ticket, pid);
}

void process_started(struct board *board, struct run *run, pid_t pid)
{
    run->programs++;
    if (run->of_a_shell &&
        cell_of(board, pid)->state != (state_of(run->ticket, pid) | WITHOUT_LIBRARY))
        atomic_raise(&run->epoch, board_now(board));
}

static void count_unseen(struct run *run, const struct process *cell)
{
    if (run->unseen++ == 0)
        memcpy(run->unseen_name, cell->name, PROGRAM_NAME_MAX - 1);
}

void process_ended(struct board *board, struct run *run, pid_t pid, bool killed)
{
    struct process *cell = cell_of(board, pid);
    uint32_t state = cell->state;
    bool known = state >> PID_SHIFT == (uint32_t)pid &&
                 atomic_compare_exchange_strong(&cell->state, &state, 0);
    bool was_unseen = !known || state & WITHOUT_LIBRARY || state == state_of(NO_SLOT, pid);
    if (was_unseen || killed)
        board_move_epoch(board);
    if (was_unseen)
        frozen_drop_all(board, run);
    if (deaf_remove_all(run, pid))
        run_hear(board, run);
    if (known && !killed && state & WITHOUT_LIBRARY)
        count_unseen(run, cell);
}

void shell_ended(struct board *board, struct run *run, uint32_t programs_before, bool killed)
{
    bool was_unseen = run_has_lost_deaf(board, run) || run->programs == programs_before;
    if (was_unseen || killed)
        board_move_epoch(board);
    if (was_unseen)
        frozen_drop_all(board, run);
}

void processes_settle(struct board *board, struct run *run)
{
    for (size_t i = 0; i < BOARD_PROCESSES; i++) {
        struct process *cell = &board->processes[i];
        uint32_t state = cell->state;
        if (state && ticket_slot(state >> SLOT_SHIFT) == ticket_slot(run->ticket) &&
            atomic_compare_exchange_strong(&cell->state, &state, 0) && state & WITHOUT_LIBRARY) {
            count_unseen(run, cell);
            frozen_drop_all(board, run);
        }
    }
}

pid_t process_in_cell(struct board *board, const struct run *run, uint32_t cell)
{
    uint32_t state = board->processes[cell % BOARD_PROCESSES].state;
    return ticket_slot(state >> SLOT_SHIFT) == ticket_slot(run->ticket)
               ? (pid_t)(state >> PID_SHIFT)
               : 0;
}
