#pragma once

#include <mpi.h>

#include <array>
#include <filesystem>
#include <string>
#include "fti.h"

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
  std::array<bool, 4> is_inline{true, true, true, true};
  int dcp_l4 = 0;
  bool enable_dcp = false;
  int dcp_stack_size = 0;
  int max_sync_intv = 0;
  int fast_forward = 1;
  int ckpt_io = 1;
  int verbosity = 2;
  int final_tag = 3107;
  int general_tag = 2612;
  bool keep_last_ckpt = false;
  bool keep_l4_ckpt = false;
  bool keep_heads_alive = false;
  bool enable_staging = false;
  bool local_test = true;

  struct SingleFile {
    bool enable = false;
    bool keep = false;
    bool is_inline = true;
    std::filesystem::path dir;
    std::string prefix;
  } h5_single_file;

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
  [[nodiscard]] bool writes_hdf5() const { return ckpt_io + 1000 == FTI_IO_HDF5; }
  /// With keep_l4_ckpt no file is ever retired, and so none can be written over.
  [[nodiscard]] bool is_differential() const {
    return enable_dcp && !writes_hdf5() && !keep_l4_ckpt;
  }
};

/// Collective. Rank 0 reads the file, and warns of keys that FTI does not have.
Config load_config(MPI_Comm comm, const char* file);
/// Local, and without regard to the job.
Config read_config(const char* file);

}  // namespace belay::fti
