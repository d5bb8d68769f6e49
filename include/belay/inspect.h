/* Listing and reading a checkpoint from C99. The conventions are those of belay.h.
 *
 * On a checkpoint from belay_open, all calls are local and need no MPI. The one that a restorer
 * gets can only be listed. What a call points to belongs to the checkpoint. */

#ifndef BELAY_INSPECT_H
#define BELAY_INSPECT_H

#include "belay/belay.h"

#ifdef __cplusplus
extern "C" {
#endif
#pragma GCC visibility push(default)

enum { BELAY_KIND_ARRAY = 0, BELAY_KIND_STREAM = 1, BELAY_KIND_PATCHES = 2, BELAY_KIND_FIELD = 3 };
enum { BELAY_ALL_COMPONENTS = -1 };

typedef struct belay_attribute {
  const char* name;
  int type; /* BELAY_INT64, BELAY_FLOAT64, or BELAY_BYTE for text. */
  int is_list;
  size_t count;
  const void* values;
} belay_attribute;

/* Of a struct: `count` numbers of this type at `offset`. */
typedef struct belay_member {
  const char* name;
  int type;
  size_t offset;
  size_t count;
} belay_member;

/* Later releases may add members at the end of the next two. */

typedef struct belay_contents {
  const char* path;
  int64_t step;
  double time; /* NaN if it was not tracked. */
  int ranks;
  int failed;
  uint32_t schema_version;
  size_t names;
  size_t attribute_count;
  const belay_attribute* attributes;
} belay_contents;

/* One name, as it was registered. */
typedef struct belay_stored {
  const char* name;
  int kind;
  int flags;
  int type; /* BELAY_BYTE for a struct. */
  size_t element_bytes;
  size_t member_count;
  const belay_member* members;
  size_t attribute_count;
  const belay_attribute* attributes;
  int dimensions;
  /* All ranks' rows and the row shape, or a field's domain. Patches have their own. */
  int64_t shape[16];
  /* The rest is of a field: see FieldOptions. Sizes are 0 if none were given. */
  size_t component_count;
  const char* const* components;
  int64_t first_cell[6];
  int nodal[6];
  double cell_size[6];
  double lower_corner[6];
  int interleaved;
  int column_major;
  int has_gaps;
  int level;
} belay_stored;

/* A file of any format, or the newest checkpoint of a folder. */
int belay_open(const char* path, belay_checkpoint** checkpoint);
/* Null is allowed. It leaves that of a restorer alone. */
void belay_checkpoint_destroy(belay_checkpoint* checkpoint);

int belay_get_contents(belay_checkpoint* checkpoint, const belay_contents** contents);
/* They count from 0, in the order of their names. */
int belay_get_stored(belay_checkpoint* checkpoint, size_t number, const belay_stored** stored);

/* Their keys or origins, and their shapes. Valid until the next such call. In a restorer these are
 * collective, and give what this rank wrote or, on another rank count, an even share. */
int belay_stored_patches(belay_checkpoint* checkpoint, const char* name,
                         const belay_patch** patches, size_t* count);
int belay_stored_boxes(belay_checkpoint* checkpoint, const char* field, const belay_box** boxes,
                       size_t* count);

/* These read only the blocks that they need, and verify them. `data` has room for just `bytes`. */
int belay_read_rows(belay_checkpoint* checkpoint, const char* name, uint64_t first_row, void* data,
                    size_t bytes);
int belay_read_patch(belay_checkpoint* checkpoint, const char* name, uint64_t key, void* data,
                     size_t bytes);
/* Any box of the domain, without ghost cells, and with one component or BELAY_ALL_COMPONENTS. Cells
 * that were not saved stay as they are. They are an error unless you ask how many there are. */
int belay_read_box(belay_checkpoint* checkpoint, const char* field, const int64_t* origin,
                   const int64_t* shape, int component, void* data, size_t bytes,
                   uint64_t* unsaved);

#pragma GCC visibility pop
#ifdef __cplusplus
}
#endif

#endif
