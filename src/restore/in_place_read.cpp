#include "restore/in_place_read.hpp"

#include "encode/block_pass.hpp"

namespace belay::detail {

void InPlaceRead::verify(const Comm& comm) const {
  // What only its writer can read is verified there, whoever will get it.
  const std::vector<RowRange> held =
      reader_->is_shared() ? std::vector<RowRange>() : reader_->written_rows();
  comm.agree([&] {
    std::vector<std::byte> scratch(4 * block_bytes);
    for (const auto& [stored, spec, wanted] : arrays_) {
      const RowRange rows = reader_->is_shared() ? wanted : held[stored];
      const std::uint64_t end = (rows.first + rows.count) * spec->row_bytes;
      for (std::uint64_t at = rows.first * spec->row_bytes; at < end; at += scratch.size())
        reader_->read_here(
            stored, at,
            std::span(scratch).first(std::min<std::uint64_t>(scratch.size(), end - at)));
    }
  });
}

void InPlaceRead::operator()() const {
  // Arrays that have grown have left their former buffers idle.
  table_->spaces().trim();
  std::vector<ReadRequest> requests;
  requests.reserve(arrays_.size());
  for (const auto& [stored, spec, rows] : arrays_)
    requests.push_back({stored, rows, table_->get(spec->name)->saved_bytes().data()});
  reader_->read(requests);
}

}  // namespace belay::detail
