#include "restore/staged_read.hpp"

#include "encode/convert.hpp"

namespace belay::detail {

Buffer StagedRead::add(std::size_t array, const ArraySpec& stored, const SpecPtr& wanted,
                       RowRange rows, std::uint64_t ghost_rows) {
  return blaming(wanted->name, [&] {
    const std::uint64_t bytes = wanted->bytes_of(rows.count) + wanted->bytes_of(ghost_rows);
    const bool converts = stored.type != wanted->type;
    const bool uploads = wanted->has(on_device) && !converts;
    Buffer buffer;
    if (uploads) {
      BufferPool& pool = spaces_->pool(Space::device);
      const auto error = attempt([&] { buffer = pool.acquire(bytes); });
      if (error && error->code() != ErrorCode::out_of_memory) throw Error(*error);
    }
    if (!buffer) buffer = spaces_->host_pool().acquire(bytes);

    if (uploads) {
      device_reads_.push_back({{array, rows, buffer.data()}, wanted->row_bytes, buffer.space()});
    } else if (converts) {
      conversions_.push_back({&stored, wanted,
                              spaces_->host_pool().acquire(stored.bytes_of(rows.count)),
                              buffer.data(), rows.count});
      host_reads_.push_back({array, rows, conversions_.back().from.data()});
    } else {
      host_reads_.push_back({array, rows, buffer.data()});
    }
    return buffer;
  });
}

void StagedRead::read(const Comm& comm, SnapshotReader& reader) {
  reader.read(host_reads_);
  if (!device_reads_.empty()) read_to_device(comm, reader, *spaces_->gpu(), device_reads_);
}

void StagedRead::convert_all() {
  for (const auto& [stored, wanted, from, to, rows] : conversions_) {
    if (const auto misfit =
            convert(stored->type, from.data(), wanted->type, to, rows * wanted->row_elements)) {
      fail(ErrorCode::schema_mismatch, at_array(wanted->name), "element {} does not fit in {}",
           *misfit, to_string(wanted->type));
    }
  }
}

}  // namespace belay::detail
