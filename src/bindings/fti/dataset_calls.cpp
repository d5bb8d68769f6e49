// The calls of fti.h for global datasets.

#include <algorithm>

#include "boundary.hpp"

using namespace belay::fti;

namespace {

Extents per_dimension(int dimensions, const FTIT_hsize_t* numbers, const char* what) {
  if (dimensions < 1 || std::cmp_greater(dimensions, belay::limits::field_dimensions))
    reject("a global dataset has 1 to {} dimensions, not {}", belay::limits::field_dimensions,
           dimensions);
  return {given(numbers, what), numbers + dimensions};
}

int set_subset(const char* call, int id, int dimensions, const FTIT_hsize_t* offset,
               const FTIT_hsize_t* count, int dataset) {
  return perform(call, [&](Session& session) {
    session.catalog().set_subset(id, dataset,
                                 {per_dimension(dimensions, offset, "the offset"),
                                  per_dimension(dimensions, count, "the count")});
  });
}

}  // namespace

int FTI_DefineGlobalDataset(int dataset, int dimensions, const FTIT_hsize_t* extents,
                            const char* name, FTIT_H5Group* group, fti_id_t type) {
  return perform(__func__, [&](Session& session) {
    session.catalog().define_global(
        dataset, {given(name, "the name"), group != nullptr ? group->id : 0, type,
                  per_dimension(dimensions, extents, "the list of dimensions")});
  });
}

int FTI_UpdateGlobalDataset(int dataset, int dimensions, const FTIT_hsize_t* extents) {
  return perform(__func__, [&](Session& session) {
    session.catalog().resize_global(dataset,
                                    per_dimension(dimensions, extents, "the list of dimensions"));
  });
}

int FTI_AddSubset(int id, int dimensions, const FTIT_hsize_t* offset, const FTIT_hsize_t* count,
                  int dataset) {
  return set_subset(__func__, id, dimensions, offset, count, dataset);
}

int FTI_UpdateSubset(int id, int dimensions, const FTIT_hsize_t* offset, const FTIT_hsize_t* count,
                     int dataset) {
  return set_subset(__func__, id, dimensions, offset, count, dataset);
}

int FTI_RecoverDatasetDimension(int dataset) {
  return perform(__func__, [&](Session& session) { session.recover_extents(dataset); });
}

int FTI_GetDatasetRank(int dataset) {
  return answer(__func__, Scope::local, FTI_NSCS, [&](Session& session) {
    return static_cast<int>(session.catalog().dataset(dataset).extents.size());
  });
}

FTIT_hsize_t* FTI_GetDatasetSpan(int dataset, int dimensions) {
  FTIT_hsize_t* span = nullptr;
  perform(__func__, [&](Session& session) {
    const Extents& extents = session.catalog().dataset(dataset).extents;
    if (dimensions != std::ssize(extents))
      reject("global dataset {} has {} dimensions, not {}", dataset, extents.size(), dimensions);
    span = static_cast<FTIT_hsize_t*>(std::malloc(extents.size() * sizeof *span));
    if (span == nullptr) throw std::bad_alloc();
    std::ranges::copy(extents, span);
  });
  return span;
}
