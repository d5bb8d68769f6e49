#include "support/support.hpp"

#include <mpi.h>

#include <cstdlib>
#include <cstring>
#include <fstream>
#include <random>
#include <sstream>

namespace belay::test {
namespace {

bool has_mpi() {
  int initialized = 0;
  MPI_Initialized(&initialized);
  return initialized != 0;
}

std::string from_rank_zero(std::string text) {
  if (!has_mpi()) return text;
  int length = static_cast<int>(text.size());
  MPI_Bcast(&length, 1, MPI_INT, 0, MPI_COMM_WORLD);
  text.resize(length);
  MPI_Bcast(text.data(), length, MPI_CHAR, 0, MPI_COMM_WORLD);
  return text;
}

testing::AssertionResult matches(const Error& error, ErrorCode code, std::string_view words) {
  if (error.code() == code && std::string_view(error.what()).find(words) != std::string::npos) {
    return testing::AssertionSuccess();
  }
  return testing::AssertionFailure()
         << "expected " << to_string(code) << " with \"" << words << "\", but got "
         << to_string(error.code()) << ": " << error.what();
}

}  // namespace

int rank() {
  int value = 0;
  if (has_mpi()) MPI_Comm_rank(MPI_COMM_WORLD, &value);
  return value;
}

int ranks() {
  int value = 1;
  if (has_mpi()) MPI_Comm_size(MPI_COMM_WORLD, &value);
  return value;
}

TempDir::TempDir(const std::filesystem::path& parent) {
  std::string name = parent / "belay-test-XXXXXX";
  if (rank() == 0 && mkdtemp(name.data()) == nullptr) ADD_FAILURE() << "cannot make " << name;
  path_ = from_rank_zero(name);
}

TempDir::~TempDir() {
  // After a failure, the other ranks may never get here.
  if (has_mpi() && !testing::Test::HasFailure() && std::uncaught_exceptions() == 0) {
    MPI_Barrier(MPI_COMM_WORLD);
  }
  std::error_code ignored;
  if (rank() == 0) std::filesystem::remove_all(path_, ignored);
}

std::optional<std::filesystem::path> reference_data(const std::filesystem::path& name) {
  const char* root = std::getenv("BELAY_REFERENCE_DATA");
  if (root == nullptr || *root == '\0') return std::nullopt;
  return root / name;
}

Error error_of(const std::function<void()>& work) {
  try {
    work();
  } catch (const Error& error) {
    return error;
  }
  ADD_FAILURE() << "nothing was thrown";
  return {ErrorCode{}, "nothing was thrown"};
}

testing::AssertionResult throws(ErrorCode code, std::string_view words,
                                const std::function<void()>& work) {
  return matches(error_of(work), code, words);
}

testing::AssertionResult all_throw(ErrorCode code, std::string_view words,
                                   const std::function<void()>& work) {
  const Error error = error_of(work);
  const std::string first = from_rank_zero(error.what());
  if (first != error.what()) {
    return testing::AssertionFailure() << "rank 0 got: " << first << "\nbut here: " << error.what();
  }
  return matches(error, code, words);
}

std::vector<std::byte> random_bytes(std::size_t count, std::uint64_t seed) {
  std::mt19937_64 random(seed);
  std::vector<std::byte> bytes(count);
  for (std::size_t at = 0; at < count; at += sizeof(std::uint64_t)) {
    const std::uint64_t word = random();
    std::memcpy(&bytes[at], &word, std::min(sizeof word, count - at));
  }
  return bytes;
}

std::string read_file(const std::filesystem::path& path) {
  const std::ifstream file(path, std::ios::binary);
  EXPECT_TRUE(file.is_open()) << "cannot read " << path;
  std::ostringstream bytes;
  bytes << file.rdbuf();
  return bytes.str();
}

void write_file(const std::filesystem::path& path, std::string_view bytes) {
  std::ofstream file(path, std::ios::binary);
  file << bytes << std::flush;
  EXPECT_TRUE(file.good()) << "cannot write " << path;
}

}  // namespace belay::test
