#include "shm/processes.h"

#include "shm/external.h"
#include "shm/frozen.h"
#include "shm/runs.h"

#include <string.h>

/* A cell's state is the process id, above the run's slot, above this flag. The process itself and
 * its parent write the state, with sequential consistency. The name is plain data that is written
 * before it, and is used only in a message.
 *
 * Processes whose ids share a cell push each other out. They are then taken to have changed files,
 * but are not counted as lacking the library. */
enum { WITHOUT_LIBRARY = 1, SLOT_SHIFT = 1, PID_SHIFT = 9 };

/* The process has left its run. With the flag above, it has done so as a launcher. */
enum { NO_SLOT = 0xff };

_Static_assert((int)SHM_MAX_RUNS <= NO_SLOT, "no run has that slot");

static struct process *cell_of(struct shm *shm, pid_t pid)
{
    return &shm->processes[(uint32_t)pid % SHM_PROCESSES];
}

static uint32_t state_of(uint32_t run_id, pid_t pid)
{
    return (uint32_t)pid << PID_SHIFT | run_id_slot(run_id) << SLOT_SHIFT;
}

static void set_name(char name[static PROGRAM_NAME_MAX], const char *program)
{
    const char *slash = strrchr(program, '/');
    const char *base = slash ? slash + 1 : program;
    size_t length = strnlen(base, PROGRAM_NAME_MAX - 1);
    memcpy(name, base, length);
    name[length] = '\0';
}

void process_execs(struct shm *shm, struct run *run, pid_t pid, const char *program)
{
    opaque_add(run, pid, OPAQUE_WITHOUT_LIBRARY);
    set_name(cell_of(shm, pid)->name, program);
    cell_of(shm, pid)->state = state_of(run->id, pid) | WITHOUT_LIBRARY;
}

/* The parent makes the child opaque and then looks at its cell. The library in the child writes the
 * cell and then removes the opacity. So at least one of the two sees what the other did. */
void process_spawned(struct shm *shm, struct run *run, pid_t pid, const char *program)
{
    struct process *cell = cell_of(shm, pid);
    opaque_add(run, pid, OPAQUE_SPAWNED);
    uint32_t state = cell->state;
    if (state >> PID_SHIFT != (uint32_t)pid) {
        set_name(cell->name, program);
        if (atomic_compare_exchange_strong(&cell->state, &state,
                                           state_of(run->id, pid) | WITHOUT_LIBRARY))
            return;
    }
    if (state >> PID_SHIFT == (uint32_t)pid)
        (void)opaque_remove(run, pid, OPAQUE_SPAWNED);
}

void process_has_library(struct shm *shm, struct run *run, pid_t pid)
{
    cell_of(shm, pid)->state = state_of(run->id, pid);
    (void)opaque_remove(run, pid, OPAQUE_WITHOUT_LIBRARY);
    (void)opaque_remove(run, pid, OPAQUE_SPAWNED);
    (void)opaque_remove(run, pid, OPAQUE_UNSEEN);
}

void process_leaves(struct shm *shm, struct run *run, pid_t pid)
{
    opaque_add(run, pid, OPAQUE_FOR_LIFE);
    cell_of(shm, pid)->state = state_of(NO_SLOT, pid);
}

void process_launches(struct shm *shm, struct run *run, pid_t pid)
{
    opaque_add(run, pid, OPAQUE_FOR_LIFE);
    cell_of(shm, pid)->state = state_of(NO_SLOT, pid) | WITHOUT_LIBRARY;
    run->programs.launches++;
}

bool process_is_in_run(struct shm *shm, const struct run *run, pid_t pid)
{
    return pid > 0 && cell_of(shm, pid)->state == state_of(run->id, pid);
}

void process_started(struct shm *shm, struct run *run, pid_t pid)
{
    run->programs.started++;
    if (run->config.of_a_shell &&
        cell_of(shm, pid)->state != (state_of(run->id, pid) | WITHOUT_LIBRARY))
        atomic_raise(&run->epoch, shm_now(shm));
}

static void count_unseen(struct run *run, const struct process *cell)
{
    if (run->programs.unseen++ == 0)
        memcpy(run->programs.unseen_name, cell->name, PROGRAM_NAME_MAX - 1);
}

void process_ended(struct shm *shm, struct run *run, pid_t pid, bool killed)
{
    struct process *cell = cell_of(shm, pid);
    uint32_t state = cell->state;
    bool known = state >> PID_SHIFT == (uint32_t)pid &&
                 atomic_compare_exchange_strong(&cell->state, &state, 0);
    bool was_unseen = !known || state & WITHOUT_LIBRARY || state == state_of(NO_SLOT, pid);
    bool was_launcher = known && state == (state_of(NO_SLOT, pid) | WITHOUT_LIBRARY);
    if (was_unseen || killed)
        shm_move_epoch(shm);
    if (was_unseen && !was_launcher)
        frozen_drop_all(shm, run);
    if (opaque_remove_all(run, pid))
        run_note_external_input(shm, run);
    if (known && !killed && !was_launcher && state & WITHOUT_LIBRARY)
        count_unseen(run, cell);
}

void shell_ended(struct shm *shm, struct run *run, uint32_t programs_before, bool killed)
{
    bool was_unseen = run_has_lost_opaque(shm, run) || run->programs.started == programs_before;
    if (was_unseen || killed)
        shm_move_epoch(shm);
    if (was_unseen)
        frozen_drop_all(shm, run);
}

void processes_count_unreaped(struct shm *shm, struct run *run)
{
    for (size_t i = 0; i < SHM_PROCESSES; i++) {
        struct process *cell = &shm->processes[i];
        uint32_t state = cell->state;
        if (state && run_id_slot(state >> SLOT_SHIFT) == run_id_slot(run->id) &&
            atomic_compare_exchange_strong(&cell->state, &state, 0) && state & WITHOUT_LIBRARY) {
            count_unseen(run, cell);
            frozen_drop_all(shm, run);
        }
    }
}

pid_t process_in_cell(struct shm *shm, const struct run *run, uint32_t cell)
{
    uint32_t state = shm->processes[cell % SHM_PROCESSES].state;
    return run_id_slot(state >> SLOT_SHIFT) == run_id_slot(run->id) ? (pid_t)(state >> PID_SHIFT)
                                                                    : 0;
}
