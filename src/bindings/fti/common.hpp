#pragma once

#include <fmt/core.h>
#include <mpi.h>

#include <array>
#include <cstdint>
#include <cstdio>
#include <functional>
#include <span>
#include <string>
#include <string_view>

#include "belay/agree.hpp"
#include "belay/error.hpp"
#include "belay/options.hpp"
#include "fti.h"

namespace belay::fti {

template <class... Args>
[[noreturn]] void reject(fmt::format_string<Args...> format, const Args&... args) {
  throw Error(ErrorCode::invalid_argument, fmt::vformat(format, fmt::make_format_args(args...)));
}

/// A message of the library's, with the keys of config.fti in place of belay's options.
inline std::string in_terms_of_fti(std::string_view message) {
  constexpr std::array<std::pair<std::string_view, std::string_view>, 6> terms{
      {{"set node.directory", "set ckpt_dir"},
       {"own node.run_name", "own exec_id"},
       {"which node.run_name sets", "which exec_id sets"},
       {"raise disk.claim_timeout", "launch again later"},
       {"use the format mpiio with disk.subfiles = node", "put glbl_dir on another"},
       {" (disk.skip_after_crashes takes the one before, if there is one)", ""}}};
  std::string text(message);
  for (const auto& [ours, theirs] : terms) {
    if (const std::size_t at = text.find(ours); at != std::string::npos)
      text.replace(at, ours.size(), theirs);
  }
  return text;
}

/// Prints what is at least as severe as the configured verbosity.
struct Reporter {
  int verbosity = FTI_INFO;

  void say(int severity, std::string_view message) const {
    if (severity < verbosity) return;
    std::FILE* const stream = severity == FTI_INFO ? stdout : stderr;
    std::fprintf(stream, "belay FTI: %s\n", in_terms_of_fti(message).c_str());
    std::fflush(stream);
  }
};

/// The options of the library for an FTI program, which expects the GPU's memory to be its own.
inline Options plain_options(Reporter reporter) {
  return {.device = {.depth = 0},
          .logger =
              [reporter](Severity severity, std::string_view message) {
                if (severity == Severity::warning) reporter.say(FTI_WARN, message);
              },
          .read_environment = false};
}

inline bool is_mpi_running() {
  std::array<int, 2> started_and_ended{};
  MPI_Initialized(started_and_ended.data());
  MPI_Finalized(&started_and_ended[1]);
  return started_and_ended == std::array{1, 0};
}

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
