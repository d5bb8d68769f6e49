#pragma once

#include "boundary.hpp"

namespace belay::fti {

/// What FTI_GetConfig returns. Texts are cut to FTI_BUFS.
inline FTIT_allConfiguration as_structs(const Config& config, MPI_Comm comm) {
  FTIT_allConfiguration all{};
  FTIT_configuration& basic = all.configuration;
  copy_name(basic.cfgFile, config.file.native());
  copy_name(basic.localDir, config.ckpt_dir.native());
  copy_name(basic.glbalDir, config.glbl_dir.native());
  copy_name(basic.h5SingleFileDir, config.h5_single_file.dir.native());
  copy_name(basic.h5SingleFilePrefix, config.h5_single_file.prefix);
  basic.ioMode = config.ckpt_io + 1000;
  basic.verbosity = config.verbosity;
  basic.saveLastCkpt = config.keep_last_ckpt ? 1 : 0;
  basic.finalTag = config.final_tag;
  basic.generalTag = config.general_tag;
  basic.test = config.local_test ? 1 : 0;
  basic.stagingEnabled = config.enable_staging;
  basic.dcpPosix = config.is_differential();
  basic.keepL4Ckpt = config.keep_l4_ckpt;
  basic.keepHeadsAlive = config.keep_heads_alive;
  basic.h5SingleFileEnable = config.h5_single_file.enable;
  basic.h5SingleFileKeep = config.h5_single_file.keep;
  basic.h5SingleFileIsInline = config.h5_single_file.is_inline;

  all.execution = {{}, config.failure, config.max_sync_intv, config.fast_forward};
  copy_name(all.execution.id, config.exec_id);
  all.topology = {
      size_of(comm), size_of(comm) / config.node_size, rank_in(comm),    config.node_size,
      config.head,   config.workers_per_node(),        config.group_size};
  for (int level = 1; level <= disk_level; ++level)
    all.checkpoint[level] = {config.is_inline.at(level - 1) ? 1 : 0, config.minutes.at(level - 1),
                             level == disk_level ? config.dcp_l4 : 0};
  const auto [rank, index, position, number, frequency] = config.injection;
  all.injection = {rank, index, position, number, frequency};
  return all;
}

}  // namespace belay::fti
