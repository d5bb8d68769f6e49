#pragma once

#include <mpi.h>

#include <functional>

#include "comm/request.hpp"

namespace belay::detail {

/// Calls a function when it is destroyed or, if that comes first, as MPI_Finalize begins. Local.
class FinalizeHook {
 public:
  explicit FinalizeHook(std::function<void()> call) : call_(std::move(call)) {
    if (MPI_Comm_create_keyval(MPI_COMM_NULL_COPY_FN, on_delete, &key_, nullptr) == MPI_SUCCESS)
      MPI_Comm_set_attr(MPI_COMM_SELF, key_, this);
  }
  FinalizeHook(const FinalizeHook&) = delete;
  FinalizeHook& operator=(const FinalizeHook&) = delete;
  ~FinalizeHook() {
    if (key_ == MPI_KEYVAL_INVALID || mpi_has_ended()) return;
    MPI_Comm_delete_attr(MPI_COMM_SELF, key_);
    MPI_Comm_free_keyval(&key_);
  }

 private:
  static int on_delete(MPI_Comm, int, void* hook, void*) {
    static_cast<FinalizeHook*>(hook)->call_();
    return MPI_SUCCESS;
  }

  std::function<void()> call_;
  int key_ = MPI_KEYVAL_INVALID;
};

}  // namespace belay::detail
