#include "disk/hdf5/reader.hpp"

#include <cstring>

#include "base/work_count.hpp"
#include "disk/hdf5/support.hpp"

namespace belay::detail {
namespace {

using h5::check;
using h5::Handle;

class DatasetSource final : public ByteSource {
 public:
  DatasetSource(hid_t file, const std::string& path, std::size_t element_bytes, FileSource& bytes,
                int retries)
      : bytes_(bytes), retries_(retries), element_bytes_(element_bytes) {
    const std::string action = "open " + path;
    const Handle access(H5Pcreate(H5P_DATASET_ACCESS), action);
    constexpr std::size_t cache_bytes = std::size_t{4} << 20;
    check(H5Pset_chunk_cache(access, 101, cache_bytes, 1), action);
    dataset_ = Handle(H5Dopen2(file, path.c_str(), access), action);
    type_ = Handle(H5Dget_type(dataset_), action);
    space_ = Handle(H5Dget_space(dataset_), action);
    const hssize_t elements = check(H5Sget_simple_extent_npoints(space_), action);
    if (H5Tget_size(type_) != element_bytes || H5Sget_simple_extent_ndims(space_) < 1 ||
        H5Tdetect_class(type_, H5T_VLEN) != 0 || H5Tis_variable_str(type_) > 0 ||
        __builtin_mul_overflow(elements, element_bytes, &size_)) {
      fail(ErrorCode::damaged, "the dataset {} does not have the type that belay wrote", path);
    }
    address_ = H5Dget_offset(dataset_);
  }

  std::uint64_t size() const override { return size_; }

  std::uint64_t stored_size() const override {
    const h5::Quiet quiet;
    return H5Dget_storage_size(dataset_);
  }

  void read(std::uint64_t offset, std::span<std::byte> bytes) override {
    if (offset > size_ || bytes.size() > size_ - offset) {
      fail(ErrorCode::damaged, "{} bytes at offset {} lie past the end of a dataset", bytes.size(),
           offset);
    }
    if (address_ != HADDR_UNDEF) {
      bytes_.read(address_ + offset, bytes);
      return;
    }
    const std::size_t skipped = offset % element_bytes_;
    if (skipped == 0 && bytes.size() % element_bytes_ == 0) {
      read_elements(offset, bytes);
      return;
    }
    whole_.resize((skipped + bytes.size() + element_bytes_ - 1) / element_bytes_ * element_bytes_);
    read_elements(offset - skipped, whole_);
    std::memcpy(bytes.data(), &whole_[skipped], bytes.size());
  }

 private:
  // With the file's own type, so that HDF5 converts nothing.
  void read_elements(std::uint64_t offset, std::span<std::byte> bytes) {
    const h5::Quiet quiet;
    const std::uint64_t count = bytes.size() / element_bytes_;
    h5::select_elements(space_, offset / element_bytes_, count);
    const Handle memory = h5::memory_space(space_, count);
    with_retries(retries_, [&] {
      count_work();
      check(H5Dread(dataset_, type_, memory, space_, H5P_DEFAULT, bytes.data()),
            fmt::format("read the data at offset {}", offset));
    });
  }

  FileSource& bytes_;
  int retries_;
  std::size_t element_bytes_;
  Handle dataset_;
  Handle type_;
  Handle space_;
  std::uint64_t size_ = 0;
  haddr_t address_ = HADDR_UNDEF;
  std::vector<std::byte> whole_;
};

}  // namespace

struct Hdf5Reader::Open {
  FileSource& bytes;
  int retries;
  Handle file;

  std::unique_ptr<ByteSource> dataset(const std::string& path, std::size_t element_bytes) {
    return with_retries(retries, [&] {
      return std::make_unique<DatasetSource>(file, path, element_bytes, bytes, retries);
    });
  }
};

Hdf5Reader::Hdf5Reader(const std::filesystem::path& path, FileSource& bytes, int retries) {
  const h5::Quiet quiet;
  const Handle access = h5::file_access();
  check(H5Pset_libver_bounds(access, H5F_LIBVER_EARLIEST, H5F_LIBVER_LATEST), "open it");
  // HDF5 merges the opens of one file by one driver, and refuses those whose settings differ. The
  // log driver without flags is the default one by another name, so a program's own opens stay
  // apart.
  check(H5Pset_fapl_log(access, nullptr, 0, 0), "open it");
  open_ = std::make_unique<Open>(Open{bytes, retries, with_retries(retries, [&] {
                                        return Handle(H5Fopen(path.c_str(), H5F_ACC_RDONLY, access),
                                                      "open it");
                                      })});
}

Hdf5Reader::~Hdf5Reader() = default;

std::unique_ptr<ByteSource> Hdf5Reader::open_index() {
  const h5::Quiet quiet;
  if (with_retries(open_->retries, [&] {
        return check(H5Lexists(open_->file, ".belay", H5P_DEFAULT), "read its root group");
      }) == 0) {
    fail(ErrorCode::unknown_format, "it is an HDF5 file, but not one that belay wrote");
  }
  auto index = open_->dataset(h5::index_path, 1);
  // A file that was repacked may hold a compressed index, but deflate has its limit.
  constexpr std::uint64_t best_ratio = 1100;
  if (index->size() / best_ratio > open_->bytes.size()) {
    fail(ErrorCode::damaged, "it claims an index of {} bytes", index->size());
  }
  return index;
}

std::unique_ptr<ByteSource> Hdf5Reader::open_array(const Catalog& catalog, std::size_t array) {
  const h5::Quiet quiet;
  auto dataset =
      open_->dataset(h5::dataset_path(catalog, array), catalog.specs[array]->type.size());
  if (dataset->size() != catalog.array_bytes(array)) {
    fail(ErrorCode::damaged, "its dataset has {} bytes instead of {}", dataset->size(),
         catalog.array_bytes(array));
  }
  return dataset;
}

}  // namespace belay::detail
