/* belay for C99 and later. Each call means what its namesake in registry.hpp or service.hpp means.
 *
 * A call that returns int returns BELAY_OK or an error code, and then belay_error_message() says
 * why. A collective call returns the same on all ranks, unless its handle is null.
 * A pointer for a result may be null if you do not want that result. */

#ifndef BELAY_BELAY_H
#define BELAY_BELAY_H

#include <mpi.h>
#include <stddef.h>
#include <stdint.h>
#include <stdio.h>

#ifdef __cplusplus
extern "C" {
#endif
#pragma GCC visibility push(default)

typedef struct belay_registry belay_registry;
typedef struct belay_options belay_options;
typedef struct belay_service belay_service;
typedef struct belay_sum belay_sum;
typedef struct belay_boxes belay_boxes;
typedef struct belay_checkpoint belay_checkpoint;

/* The numbers of belay::ErrorCode. Later releases may add some. */
enum {
  BELAY_OK = 0,
  BELAY_INVALID_ARGUMENT = 1,
  BELAY_INVALID_CALL = 2,
  BELAY_DUPLICATE_NAME = 3,
  BELAY_UNKNOWN_NAME = 4,
  BELAY_TYPE_MISMATCH = 5,
  BELAY_SIZE_MISMATCH = 6,
  BELAY_LIMIT_EXCEEDED = 7,
  BELAY_OUT_OF_MEMORY = 8,
  BELAY_RANKS_DISAGREE = 9,
  BELAY_CALLBACK_FAILED = 10,
  BELAY_CHECK_FAILED = 11,
  BELAY_NOTHING_TO_RESTORE = 12,
  BELAY_DAMAGED = 13,
  BELAY_GAVE_UP = 14,
  BELAY_STATE_INVALID = 15,
  BELAY_MPI_FAILED = 16,
  BELAY_IO_FAILED = 17,
  BELAY_NO_SPACE = 18,
  BELAY_UNKNOWN_FORMAT = 19,
  BELAY_TOO_NEW = 20,
  BELAY_SCHEMA_MISMATCH = 21,
  BELAY_IN_USE = 22,
  BELAY_DEVICE_FAILED = 23
};

/* Element types. A struct is BELAY_BYTE with its size as the row shape. */
enum {
  BELAY_BYTE = 0,
  BELAY_INT8 = 1,
  BELAY_UINT8 = 2,
  BELAY_INT16 = 3,
  BELAY_UINT16 = 4,
  BELAY_INT32 = 5,
  BELAY_UINT32 = 6,
  BELAY_INT64 = 7,
  BELAY_UINT64 = 8,
  BELAY_FLOAT32 = 9,
  BELAY_FLOAT64 = 10,
  BELAY_COMPLEX64 = 64, /* Two of BELAY_FLOAT32. */
  BELAY_COMPLEX128 = 65
};

/* The flags of array_options.hpp. Combine with |. 0 is partitioned restart data on the host. */
enum {
  BELAY_SCRATCH = 1 << 1,
  BELAY_REPLICATED = 1 << 3,
  BELAY_RANK_LOCAL = 1 << 4,
  BELAY_KEPT = 1 << 5,
  BELAY_ZEROED = 1 << 6,
  BELAY_BY_REFERENCE = 1 << 7,
  BELAY_LOCAL_INDEX = 1 << 8,
  BELAY_GLOBAL_INDEX = 1 << 9,
  BELAY_ON_DEVICE = 1 << 10,
  BELAY_GROUP_ONLY = 1 << 13
};

enum { BELAY_LEVEL_DEVICE = 0, BELAY_LEVEL_MEMORY = 1, BELAY_LEVEL_NODE = 2, BELAY_LEVEL_DISK = 3 };

enum { BELAY_STOP_NONE = 0, BELAY_STOP_WALL_TIME = 1, BELAY_STOP_FILE = 2, BELAY_STOP_SIGNAL = 3 };

enum { BELAY_SEVERITY_INFO = 0, BELAY_SEVERITY_WARNING = 1 };
/* For the step of a snapshot. */
enum { BELAY_CURRENT_STEP = -1 };

/* One line on this thread's last failure, valid until its next. Never null. */
const char* belay_error_message(void);

/* The registry. All its calls are local. */

int belay_registry_create(belay_registry** registry);
/* Null is allowed. */
void belay_registry_destroy(belay_registry* registry);

/* `details` is null, or some of these with commas between them:
 *   layout=NAME   row_shape=3x4   granule=N   indexes=LAYOUT
 *   checks=finite, non_negative or positive   min=X   max=X */

/* An array that the registry owns, filled with zeros. */
int belay_allocate(belay_registry* registry, const char* name, int type, size_t rows, int flags,
                   const char* details);
/* Your own memory, of a fixed address and size. For one variable, give BELAY_REPLICATED. */
int belay_bind(belay_registry* registry, const char* name, int type, void* data, size_t rows,
               int flags, const char* details);

/* Returns memory for `bytes` in place of `data`, with its leading contents, or null if it cannot.
 * `bytes` is never 0. */
typedef void* (*belay_resize_function)(void* data, size_t bytes, void* context);
/* Your own memory, which may move and change its size. `pointer` is the address of your pointer
 * to it. belay reads that pointer and `*rows` at every save, and a restore sets both.
 * A null `resize` stands for realloc. */
int belay_bind_resizable(belay_registry* registry, const char* name, int type, void* pointer,
                         size_t* rows, belay_resize_function resize, void* context, int flags,
                         const char* details);

/* One box of a field: see FieldBox in fields.hpp. Start from all zeros, which stand for no ghost
 * cells, an array that holds nothing else, and a weight of 1. */
typedef struct belay_box {
  int64_t origin[6];
  int64_t shape[6];
  void* data;
  int64_t ghosts[6];
  int64_t strides[6];
  uint64_t version;
  double weight;
} belay_box;

/* For a field, `details` is null, or some of these with commas between them:
 *   checks=...   min=X   max=X   components=rho mx E   rho.checks=...   rho.min=X   rho.max=X
 *   first_cell=1x1x1   nodal=1x0x0   interleaved=true   column_major=true   has_gaps=true
 *   level=N   cell_size=0.5x0.5x1   lower_corner=0x0x-1 */

/* A field of which this rank holds one box. */
int belay_bind_field(belay_registry* registry, const char* name, int type, int dimensions,
                     const int64_t* domain, const belay_box* box, int flags, const char* details);

/* Calls belay_add_box for each of this rank's boxes. Returns 0 for success. */
typedef int (*belay_list_function)(belay_boxes* boxes, void* context);
/* Gives this rank exactly the boxes of these origins and shapes. Returns 0 for success. */
typedef int (*belay_allocate_function)(const belay_box* boxes, size_t count, void* context);
/* A field of any boxes. `allocate` may be null. */
int belay_bind_boxes(belay_registry* registry, const char* name, int type, int dimensions,
                     const int64_t* domain, belay_list_function list,
                     belay_allocate_function allocate, void* context, int flags,
                     const char* details);
/* If it fails, so does the call of belay that asked for the boxes. */
int belay_add_box(belay_boxes* boxes, const belay_box* box);

/* One patch: see Patch in patches.hpp. The other members are as in a belay_box. */
typedef struct belay_patch {
  uint64_t key;
  int64_t shape[6];
  void* data;
  int64_t ghosts[6];
  int64_t strides[6];
  uint64_t version;
  double weight;
} belay_patch;
/* Gives this rank exactly the patches of these keys and shapes. Returns 0 for success. */
typedef int (*belay_allocate_patches_function)(const belay_patch* patches, size_t count,
                                               void* context);
/* `list` calls belay_add_patch. `allocate` may be null. The details are those of an array. */
int belay_bind_patches(belay_registry* registry, const char* name, int type, int dimensions,
                       belay_list_function list, belay_allocate_patches_function allocate,
                       void* context, int flags, const char* details);
int belay_add_patch(belay_boxes* list, const belay_patch* patch);

/* Writes or reads state that is not in arrays. Returns 0 for success. */
typedef int (*belay_file_function)(FILE* file, void* context);
int belay_bind_file(belay_registry* registry, const char* name, belay_file_function save,
                    belay_file_function load, void* context, int flags);

/* Sets the pointer whose address is `pointer` to the array's first row. Ask again after a resize,
 * a swap or a restore, and with BELAY_BY_REFERENCE after every snapshot. */
int belay_get(belay_registry* registry, const char* name, void* pointer, size_t* rows);
/* The same, for reading only. It never copies an array that a snapshot holds. */
int belay_get_const(belay_registry* registry, const char* name, void* pointer, size_t* rows);

int belay_resize(belay_registry* registry, const char* name, size_t rows);
int belay_set_ghost_rows(belay_registry* registry, const char* name, size_t rows);
int belay_swap(belay_registry* registry, const char* first, const char* second);
int belay_remove(belay_registry* registry, const char* name);
/* `stream` is a cudaStream_t. */
int belay_set_stream(belay_registry* registry, void* stream);

int belay_set_attribute_int(belay_registry* registry, const char* array, const char* name,
                            int64_t value);
int belay_set_attribute_double(belay_registry* registry, const char* array, const char* name,
                               double value);
int belay_set_attribute_text(belay_registry* registry, const char* array, const char* name,
                             const char* value);
int belay_get_attribute_int(belay_registry* registry, const char* array, const char* name,
                            int64_t* value);
int belay_get_attribute_double(belay_registry* registry, const char* array, const char* name,
                               double* value);
/* The text is valid until the next such call on this registry. */
int belay_get_attribute_text(belay_registry* registry, const char* array, const char* name,
                             const char** value);

/* Options. All calls but belay_configure are local. */

int belay_options_create(belay_options** options);
/* Null is allowed. A service has its own copy. */
void belay_options_destroy(belay_options* options);
/* A key of docs/options.md, or one of these:
 *   schema_version      a number
 *   restore.missing     refuse or keep
 *   restore.extra       refuse, skip or adopt
 *   restore.retyped     refuse, skip or convert
 *   restore.rank_local  refuse or skip
 *   restore.unsaved     refuse or keep
 *   restore.reshaped    refuse or allow
 *   restore.rows.NAME   the rows that this rank wants of that layout */
int belay_set_option(belay_options* options, const char* key, const char* value);
/* Called on rank 0, with a BELAY_SEVERITY. With null, warnings go to standard error. */
typedef void (*belay_log_function)(int severity, const char* message, void* context);
int belay_set_logger(belay_options* options, belay_log_function log, void* context);
/* Collective. Overrides the options from an INI file, which may be null, and BELAY_* variables. */
int belay_configure(belay_options* options, MPI_Comm comm, const char* file);

/* The service. */

/* Collective. Null options are the defaults. */
int belay_service_create(MPI_Comm comm, belay_registry* registry, const belay_options* options,
                         belay_service** service);
/* Local, so call belay_close or belay_suspend first. Null is allowed. */
void belay_service_destroy(belay_service* service);

/* What to judge. These are local, and all ranks make the same calls. */

/* Returns nonzero if this rank's state is good. */
typedef int (*belay_check_function)(void* context);
int belay_add_check(belay_service* service, const char* name, belay_check_function check,
                    void* context);
/* Adds this rank's terms with belay_sum_add. */
typedef void (*belay_terms_function)(belay_sum* sum, void* context);
int belay_conserve(belay_service* service, const char* name, belay_terms_function add_terms,
                   void* context, double relative_tolerance, double absolute_tolerance);
int belay_sum_add(belay_sum* sum, const double* terms, size_t count);
/* See SumTerms in verdict.hpp. All but `array` may be null. */
typedef struct belay_terms {
  const char* array;
  const char* component;
  const char* weights;
  const double* weight_table;
  size_t table_size;
} belay_terms;
int belay_conserve_sum(belay_service* service, const char* name, const belay_terms* terms,
                       size_t count, double relative_tolerance, double absolute_tolerance);
int belay_rebase(belay_service* service, const char* name);
int belay_track_time(belay_service* service, const char* name);
/* Runs on all ranks, and may communicate. Returns 0 for success. A null one removes it. */
typedef int (*belay_event_function)(void* context);
/* In it, belay_fault_reason and the calls after that describe the fault. */
int belay_on_fault(belay_service* service, belay_event_function callback, void* context);
int belay_on_rollback(belay_service* service, belay_event_function callback, void* context);
int belay_before_capture(belay_service* service, belay_event_function callback, void* context);
/* What this rank wants from the next resume, restart or belay_restore: the origins and shapes of a
 * field's boxes, or the keys or the rows of a layout or of a name without one. */
int belay_want_boxes(belay_service* service, const char* field, int dimensions,
                     const belay_box* boxes, size_t count);
int belay_want_patches(belay_service* service, const char* layout, const uint64_t* keys,
                       size_t count);
int belay_want_rows(belay_service* service, const char* layout, uint64_t rows);

/* Restores in stages for each resume and restart: see Restorer in service.hpp. It may list the
 * checkpoint with the calls of inspect.h. Returns 0 for success. A null one removes it. */
typedef int (*belay_restorer_function)(belay_checkpoint* checkpoint, void* context);
int belay_set_restorer(belay_service* service, belay_restorer_function restorer, void* context);
/* Collective, in a restorer. `only` is a name, or a group with its slash. Null or "" stands for all
 * that is left. If it fails, return: belay then tries an older checkpoint, or reports the error. */
int belay_restore(belay_checkpoint* checkpoint, const char* only);

/* The run. These are collective, except belay_add_to_snapshot and belay_drop_group. */

int belay_start(belay_service* service, int64_t step);
/* `*resumed` is 0 if there never was a copy. belay_resume has then started a run. */
int belay_resume(belay_service* service, int* resumed);
int belay_try_resume(belay_service* service, int* resumed);
int belay_restart(belay_service* service, const char* path);

/* `passed` is this rank's own check. `*attempt` is 0 for a good step, and counts from 1 if the
 * step was taken back. */
int belay_finish_step(belay_service* service, int passed, int* attempt);
int belay_check(belay_service* service, int passed, int* good);

int belay_snapshot(belay_service* service, int level, int64_t step, uint64_t* id);
int belay_begin_snapshot(belay_service* service, int level, int64_t step);
int belay_add_to_snapshot(belay_service* service, const char* name);
int belay_commit_snapshot(belay_service* service, uint64_t* id);
/* An `id` of 0 takes the newest good snapshot. */
int belay_rollback(belay_service* service, uint64_t id);

int belay_check_group(belay_service* service, const char* group, int passed, int* good);
int belay_snapshot_group(belay_service* service, const char* group, int passed, int* good);
int belay_rollback_group(belay_service* service, const char* group);
int belay_drop_group(belay_service* service, const char* group);
/* `rebuild` may be null. If `*same` is 0, belay_fault_reason names the first difference. */
int belay_check_replay(belay_service* service, belay_event_function step,
                       belay_event_function rebuild, void* context, int* same);
/* What protection has cost all ranks, as a table. Valid until the next such call. */
int belay_statistics_table(belay_service* service, const char** table);
int belay_wait(belay_service* service);
int belay_close(belay_service* service);
int belay_suspend(belay_service* service);

/* Local. */

int belay_step(const belay_service* service, int64_t* step);
/* Why the run should end now, with its step durable on disk. The same on all ranks. */
int belay_stop_reason(const belay_service* service, int* reason);
int belay_clear_stop(belay_service* service);
/* One of this rank's statistics, named as in statistics.hpp: "falls", or "disk.save_seconds". */
int belay_statistic(const belay_service* service, const char* key, double* value);
/* Where the last rollback, resume or restart found its snapshot, or -1 if there was none. */
int belay_restored_level(const belay_service* service, int* level);
/* The last fault that belay_finish_step took back or that a check of the state, a group or a replay
 * found, or "". Valid until the next of those calls. */
const char* belay_fault_reason(const belay_service* service);
/* Its array, which is "" if no one array is at fault, and the number that failed, or NaN. For a
 * field, also the component and the cell, with one index for each dimension. */
int belay_fault_place(const belay_service* service, const char** array, const char** component,
                      int64_t cell[], double* value);
/* How many of a name's elements or cells were bad in that fault, which may be none. If some cells
 * of a field were, also the corners of the box around them. */
int belay_bad_cells(const belay_service* service, const char* name, uint64_t* count,
                    int64_t first[], int64_t last[]);

#pragma GCC visibility pop
#ifdef __cplusplus
}
#endif

#endif
