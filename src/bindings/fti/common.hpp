#pragma once

#include <fmt/core.h>
#include <mpi.h>

#include <cstdint>
#include <cstdio>
#include <functional>
#include <span>
#include <string>
#include <string_view>

#include "belay/agree.hpp"
#include "belay/error.hpp"
#include "fti.h"

namespace belay::fti {

template <class... Args>
[[noreturn]] void reject(fmt::format_string<Args...> format, const Args&... args) {
  throw Error(ErrorCode::invalid_argument, fmt::vformat(format, fmt::make_format_args(args...)));
}

/// Prints what is at least as severe as the configured verbosity.
struct Reporter {
  int verbosity = FTI_INFO;

  void say(int severity, std::string_view message) const {
    if (severity < verbosity) return;
    std::FILE* const stream = severity == FTI_INFO ? stdout : stderr;
    std::fprintf(stream, "belay FTI: %.*s\n", static_cast<int>(message.size()), message.data());
    std::fflush(stream);
  }
};

inline int rank_in(MPI_Comm comm) {
  int rank = 0;
  MPI_Comm_rank(comm, &rank);
  return rank;
}

inline int size_of(MPI_Comm comm) {
  int size = 0;
  MPI_Comm_size(comm, &size);
  return size;
}

inline void take_highest(MPI_Comm comm, std::span<std::int64_t> values) {
  MPI_Allreduce(MPI_IN_PLACE, values.data(), static_cast<int>(values.size()), MPI_INT64_T, MPI_MAX,
                comm);
}

/// Collective. All ranks share the error of rank 0's work.
inline void on_first_rank(MPI_Comm comm, const std::function<void()>& work) {
  agree(comm, [&] {
    if (rank_in(comm) == 0) work();
  });
}

/// Collective. All ranks get the text that rank 0 makes, or its error.
inline std::string from_first_rank(MPI_Comm comm, const std::function<std::string()>& make) {
  std::string text;
  on_first_rank(comm, [&] { text = make(); });
  auto length = static_cast<int>(text.size());
  MPI_Bcast(&length, 1, MPI_INT, 0, comm);
  text.resize(length);
  MPI_Bcast(text.data(), length, MPI_CHAR, 0, comm);
  return text;
}

}  // namespace belay::fti
