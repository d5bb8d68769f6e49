#include <array>
#include <cstdio>
#include <new>

#include "bindings/c/handles.hpp"

namespace belay::c {
namespace {

// Per thread, like errno: a failure may have no handle to keep its message in. Of a fixed size, so
// that keeping one cannot fail.
thread_local std::array<char, 8192> last_message{};

int keep_message(ErrorCode code, const char* message) {
  std::snprintf(last_message.data(), last_message.size(), "%s", message);
  return static_cast<int>(code);
}

}  // namespace

int note_failure() noexcept {
  try {
    throw;
  } catch (const Error& error) {
    return keep_message(error.code(), error.what());
  } catch (const std::bad_alloc&) {
    return keep_message(ErrorCode::out_of_memory, "out of memory");
  } catch (const std::exception& error) {
    return keep_message(ErrorCode::callback_failed, error.what());
  } catch (...) {
    return keep_message(ErrorCode::callback_failed, "an exception of unknown type was thrown");
  }
}

void require_success(int result) {
  if (result != 0)
    throw Error(ErrorCode::callback_failed, "its callback returned " + std::to_string(result));
}

void refuse(const std::string& cause) { throw Error(ErrorCode::invalid_argument, cause); }

MPI_Comm usable(MPI_Comm comm) {
  int started = 0;
  int ended = 0;
  MPI_Initialized(&started);
  MPI_Finalized(&ended);
  if (started == 0 || ended != 0) throw Error(ErrorCode::invalid_call, "MPI is not running");
  if (comm == MPI_COMM_NULL) refuse("the communicator is null");
  return comm;
}

}  // namespace belay::c

const char* belay_error_message() { return belay::c::last_message.data(); }
