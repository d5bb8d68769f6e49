#pragma once

#include "support/disk_fixture.hpp"
#include "support/field_owner.hpp"

namespace belay::test {

/// One launch of a code with the field "u".
struct FieldJob {
  FieldJob(MPI_Comm comm, const FieldOptions& field, const Options& options, int ghosts = 1,
           bool allocates = false)
      : u(state, "u", field, ghosts, allocates), service(comm, state, options) {
    MPI_Comm_rank(comm, &me);
    MPI_Comm_size(comm, &size);
  }
  ~FieldJob() {
    if (!testing::Test::HasFailure() && std::uncaught_exceptions() == 0) service.suspend();
  }

  /// Box n goes to rank n, and so on in turn.
  [[nodiscard]] std::vector<BoxInfo> dealt(const std::vector<BoxInfo>& boxes) const {
    std::vector<BoxInfo> mine;
    for (std::size_t at = me; at < boxes.size(); at += size) mine.push_back(boxes[at]);
    return mine;
  }
  void take(const std::vector<BoxInfo>& boxes, double base) {
    u.take(dealt(boxes));
    u.fill(base);
  }

  int me = 0;
  int size = 1;
  Registry state;
  FieldOwner u;
  Service service;
};

inline const FieldOptions plane_field{
    .domain = {6, 8}, .components = {{"rho", positive}, {"E"}}, .checks = finite};
inline const std::vector<BoxInfo> plane_quarters{
    {{0, 0}, {3, 4}}, {{0, 4}, {3, 4}}, {{3, 0}, {3, 4}}, {{3, 4}, {3, 4}}};
inline const std::vector<BoxInfo> plane_columns{
    {{0, 5}, {6, 3}}, {{0, 0}, {6, 2}}, {{0, 2}, {6, 3}}};

}  // namespace belay::test
