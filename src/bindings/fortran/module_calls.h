/* What the Fortran module needs beyond belay.h and inspect.h. Each takes the place of its namesake
 * there. Extents and strides are in Fortran's order. */

#ifndef BELAY_MODULE_CALLS_H
#define BELAY_MODULE_CALLS_H

#include "belay/inspect.h"

extern "C" {
#pragma GCC visibility push(default)

/* As type(belay_box) in the module: a whole array, with its ghost cells and components. */
struct belay_array_box {
  int64_t origin[6];
  int64_t extents[6];
  int64_t strides[6];
  void* data;
  double weight;
  int type;
  int rank;
  int dimensions; /* Of the origin. */
  int ghosts;
};

int belay_fortran_registry_create(belay_registry** registry);
void belay_fortran_registry_destroy(belay_registry* registry);
int belay_fortran_allocate(belay_registry* registry, const char* name, int type, int rank,
                           const int64_t* shape, int flags, const char* details);
/* `steps` are in bytes, and all 0 for contiguous storage. */
int belay_fortran_bind(belay_registry* registry, const char* name, int type, int rank,
                       const int64_t* shape, const int64_t* steps, void* address, int has_options,
                       int flags, const char* details);
/* `in_place` says whether the storage that was bound still holds the array. */
int belay_fortran_locate(belay_registry* registry, const char* name, int type, int rank,
                         int for_writing, int64_t shape[], const void** address, int* in_place);
int belay_fortran_fetch(belay_registry* registry, const char* name, void* address);
int belay_fortran_resize(belay_registry* registry, const char* name, int rank,
                         const int64_t* shape);
int belay_fortran_swap(belay_registry* registry, const char* first, const char* second);
int belay_fortran_remove(belay_registry* registry, const char* name);
int belay_fortran_configure(belay_options* options, MPI_Fint comm, const char* file);
int belay_fortran_service_create(MPI_Fint comm, belay_registry* registry,
                                 const belay_options* options, belay_service** service);

int belay_fortran_bind_field(belay_registry* registry, const char* name, int dimensions,
                             const int64_t* domain, const belay_array_box* box, int flags,
                             const char* details);
int belay_fortran_bind_boxes(belay_registry* registry, const char* name, int type, int dimensions,
                             const int64_t* domain, belay_list_function list,
                             belay_allocate_function allocate, void* context, int flags,
                             const char* details);
void belay_fortran_add_box(belay_boxes* boxes, int type, const belay_array_box* box);
void belay_fortran_add_patch(belay_boxes* list, int type, uint64_t key, const belay_array_box* box,
                             uint64_t version);

/* `first` has `first_count` indices, which may be none. `key` counts only with `has_key`. */
int belay_fortran_read(belay_checkpoint* checkpoint, const char* name, int type, int rank,
                       const int64_t* shape, void* data, int first_count, const int64_t* first,
                       int has_key, uint64_t key);
/* Sets `*dimensions`, and whether the name has them in the reverse of Fortran's order. */
int belay_fortran_stored_order(belay_checkpoint* checkpoint, const char* name, int* dimensions,
                               int* is_reversed);

#pragma GCC visibility pop
}

#endif
