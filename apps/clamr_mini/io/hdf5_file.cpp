#include <fmt/core.h>
#include <hdf5.h>

#include "io/state_file.hpp"

namespace clamr {
namespace {

// Owns an HDF5 identifier of any kind.
class Id {
 public:
  Id(hid_t id, const std::string& failure) : id_(id) {
    if (id < 0) throw damaged(failure);
  }
  Id(const Id&) = delete;
  Id& operator=(const Id&) = delete;
  ~Id() { H5Idec_ref(id_); }
  operator hid_t() const { return id_; }

 private:
  hid_t id_;
};

// A dataset of numbers, one for each row.
class Column {
 public:
  Column(hid_t file, const char* name, hid_t type, std::int64_t rows)
      : failure_(fmt::format("cannot read the dataset {}", name)),
        dataset_(H5Dopen2(file, name, H5P_DEFAULT),
                 fmt::format("not a CLAMR state: it has no dataset {}", name)),
        space_(H5Dget_space(dataset_), failure_),
        type_(type) {
    if (H5Sget_simple_extent_ndims(space_) != 1 || H5Sget_simple_extent_npoints(space_) != rows) {
      throw damaged(fmt::format("the dataset {} does not have ncells = {} values", name, rows));
    }
    if (H5Tget_class(Id(H5Dget_type(dataset_), failure_)) != H5Tget_class(type)) {
      throw damaged(fmt::format("the dataset {} has the wrong type", name));
    }
  }

  void read(hsize_t first, hsize_t count, void* values) const {
    const Id memory(H5Screate_simple(1, &count, nullptr), failure_);
    if (H5Sselect_hyperslab(space_, H5S_SELECT_SET, &first, nullptr, &count, nullptr) < 0 ||
        H5Dread(dataset_, type_, memory, space_, H5P_DEFAULT, values) < 0) {
      throw damaged(failure_);
    }
  }

 private:
  std::string failure_;
  Id dataset_;
  Id space_;
  hid_t type_;
};

template <class T>
T attribute(hid_t file, const char* name) {
  const std::string failure = fmt::format("not a CLAMR state: it has no number {}", name);
  const hid_t type = std::is_integral_v<T> ? H5T_NATIVE_INT64 : H5T_NATIVE_DOUBLE;
  const Id found(H5Aopen(file, name, H5P_DEFAULT), failure);
  T value{};
  if (H5Sget_simple_extent_npoints(Id(H5Aget_space(found), failure)) != 1 ||
      H5Aread(found, type, &value) < 0) {
    throw damaged(failure);
  }
  return value;
}

// Each rank opens the file for itself, so that no failure can leave the others waiting.
class Hdf5File final : public StateFile {
 public:
  explicit Hdf5File(const std::filesystem::path& path)
      : file_(H5Fopen(path.c_str(), H5F_ACC_RDONLY, H5P_DEFAULT),
              "HDF5 cannot open it: it is truncated, damaged or being written"),
        rows_(attribute<std::int64_t>(file_, "ncells")),
        columns_{{{file_, "level", H5T_NATIVE_INT32, rows_},
                  {file_, "i", H5T_NATIVE_INT32, rows_},
                  {file_, "j", H5T_NATIVE_INT32, rows_},
                  {file_, "H", H5T_NATIVE_DOUBLE, rows_},
                  {file_, "U", H5T_NATIVE_DOUBLE, rows_},
                  {file_, "V", H5T_NATIVE_DOUBLE, rows_}}} {
    header = {.nx = attribute<std::int64_t>(file_, "nx"),
              .ny = attribute<std::int64_t>(file_, "ny"),
              .levels = attribute<std::int64_t>(file_, "levmx"),
              .step = attribute<std::int64_t>(file_, "cycle"),
              .rows = rows_,
              .time = attribute<double>(file_, "time")};
  }

  void read(std::uint64_t first, std::size_t count, Cells cells, Fields water) override {
    const std::array<void*, 6> values{cells.level, cells.i, cells.j, water.h, water.u, water.v};
    for (std::size_t at = 0; at < values.size(); ++at) columns_[at].read(first, count, values[at]);
  }

 private:
  Id file_;
  std::int64_t rows_;
  std::array<Column, 6> columns_;
};

}  // namespace

std::unique_ptr<StateFile> open_if_hdf5(const std::filesystem::path& path) {
  H5Eset_auto2(H5E_DEFAULT, nullptr, nullptr);  // Errors are reported once, in our own words.
  if (H5Fis_hdf5(path.c_str()) <= 0) return nullptr;
  return std::make_unique<Hdf5File>(path);
}

}  // namespace clamr
