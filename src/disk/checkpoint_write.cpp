#include "disk/checkpoint_write.hpp"

#include "disk/folder/names.hpp"
#include "disk/hdf5/writer.hpp"
#include "disk/native/writer.hpp"

namespace belay::detail {
namespace {

void publish(Draft& draft) {
  const WriteOrder& order = draft.order;
  if (order.options.md5) {
    const auto main = order.files.open(draft.partial, OpenMode::write);
    main->drop_cache();
    draft.compute_digests();
    if (draft.header.has(feature::data_in_hdf5)) store_hdf5_digests(draft);
    draft.write_head(*main, *main);
    main->sync();
    main->close();
  }
  if (draft.header.has(feature::subfiles)) {
    order.files.sync_folder(subfile_folder_of(draft.partial));
    order.files.sync_folder(folder_of(draft.partial));
  }
  order.flags.throw_if_set();
  order.publish(draft);
}

}  // namespace

std::vector<Phase> checkpoint_phases(Draft& draft) {
  const bool is_hdf5 = draft.header.has(feature::data_in_hdf5);
  std::vector<Phase> phases = is_hdf5 ? hdf5_phases(draft) : belay_phases(draft);
  phases.push_back({.exchange = [&](const Comm& comm) { draft.shared.swap_seams(comm); },
                    .work =
                        [&] {
                          draft.shared.write_seams();
                          draft.shared.close(true);
                        }});
  phases.push_back({.work =
                        [&draft, is_hdf5] {
                          draft.shared.check();
                          if (is_hdf5) check_hdf5_chunks(draft);
                        },
                    .brief = true});
  phases.push_back({.work = [&] {
    if (draft.rank == 0) publish(draft);
  }});
  return phases;
}

void write_now(const Comm& comm, const std::function<WriteOrder(SaveFlags&)>& order) {
  SaveFlags flags;
  std::optional<Draft> draft;
  const auto error = comm.attempt([&] {
    comm.agree([&] { draft.emplace(comm, order(flags)); });
    run_phases(comm, checkpoint_phases(*draft));
  });
  if (!error) return;
  if (draft) draft->discard();
  throw draft ? with_path(*error, draft->order.target) : *error;
}

}  // namespace belay::detail
