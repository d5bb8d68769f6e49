#pragma once

#include <mpi.h>

#include <array>
#include <filesystem>
#include <string>

namespace belay::fti {

/// What config.fti says, under the names of its keys. Paths are absolute.
struct Config {
  std::filesystem::path file;

  int head = 0;
  int node_size = 2;
  int group_size = 4;
  std::filesystem::path ckpt_dir;
  std::filesystem::path glbl_dir;
  std::array<int, 4> minutes{};  ///< ckpt_l1 to ckpt_l4.
  int dcp_l4 = 0;
  int max_sync_intv = 0;
  int fast_forward = 1;
  int ckpt_io = 1;
  int verbosity = 2;
  int final_tag = 3107;
  bool keep_last_ckpt = false;
  bool keep_l4_ckpt = false;
  bool keep_heads_alive = false;
  bool enable_staging = false;
  bool local_test = true;

  int failure = 0;
  std::string exec_id;

  struct Injection {
    int rank = 0;
    int index = 0;
    int position = 0;
    int number = 0;
    int frequency = 0;
  } injection;

  [[nodiscard]] int workers_per_node() const { return node_size - head; }
};

/// Collective. Rank 0 reads the file, and warns of keys that FTI does not have.
Config load_config(MPI_Comm comm, const char* file);

}  // namespace belay::fti
