#include "belay/error.hpp"

#include <new>

#include "base/fail.hpp"
#include "base/text.hpp"

namespace belay {
namespace {

std::string describe(const std::string& cause, const ErrorSite& site) {
  std::string line;
  if (!site.path.empty()) line += site.path + ": ";
  if (!site.array.empty()) line += fmt::format("array '{}': ", site.array);
  line += cause;
  if (site.rank) line += fmt::format(" (on rank {})", *site.rank);
  return detail::printable(line);
}

}  // namespace

Error::Error(ErrorCode code, std::string cause, ErrorSite site)
    : std::runtime_error(describe(cause, site)),
      details_(std::make_shared<const Details>(Details{code, std::move(cause), std::move(site)})) {}

std::string_view to_string(ErrorCode code) {
  switch (code) {
    case ErrorCode::invalid_argument:
      return "invalid_argument";
    case ErrorCode::invalid_call:
      return "invalid_call";
    case ErrorCode::duplicate_name:
      return "duplicate_name";
    case ErrorCode::unknown_name:
      return "unknown_name";
    case ErrorCode::type_mismatch:
      return "type_mismatch";
    case ErrorCode::size_mismatch:
      return "size_mismatch";
    case ErrorCode::limit_exceeded:
      return "limit_exceeded";
    case ErrorCode::out_of_memory:
      return "out_of_memory";
    case ErrorCode::ranks_disagree:
      return "ranks_disagree";
    case ErrorCode::callback_failed:
      return "callback_failed";
    case ErrorCode::check_failed:
      return "check_failed";
    case ErrorCode::nothing_to_restore:
      return "nothing_to_restore";
    case ErrorCode::damaged:
      return "damaged";
    case ErrorCode::gave_up:
      return "gave_up";
    case ErrorCode::state_invalid:
      return "state_invalid";
    case ErrorCode::mpi_failed:
      return "mpi_failed";
    case ErrorCode::io_failed:
      return "io_failed";
    case ErrorCode::no_space:
      return "no_space";
    case ErrorCode::unknown_format:
      return "unknown_format";
    case ErrorCode::too_new:
      return "too_new";
    case ErrorCode::schema_mismatch:
      return "schema_mismatch";
    case ErrorCode::in_use:
      return "in_use";
    case ErrorCode::device_failed:
      return "device_failed";
  }
  return "unknown";
}

namespace detail {

void throw_error(ErrorCode code, ErrorSite site, fmt::string_view format, fmt::format_args args) {
  throw Error(code, fmt::vformat(format, args), std::move(site));
}

static const Error spare_error(ErrorCode::out_of_memory, "out of memory");

const Error& out_of_memory() noexcept { return spare_error; }

static Error translate_current(const ErrorSite& site) {
  try {
    throw;
  } catch (const Error& error) {
    if (!site.rank && site.array.empty() && site.path.empty()) return error;
    return {error.code(),
            error.cause(),
            {.rank = error.rank() ? error.rank() : site.rank,
             .array = error.array().empty() ? site.array : error.array(),
             .path = error.path().empty() ? site.path : error.path()}};
  } catch (const std::bad_alloc&) {
    return {ErrorCode::out_of_memory, "out of memory", site};
  } catch (const std::exception& error) {
    return {ErrorCode::callback_failed, error.what(), site};
  } catch (...) {
    return {ErrorCode::callback_failed, "an exception of unknown type was thrown", site};
  }
}

Error current_error(const ErrorSite& site) noexcept {
  try {
    return translate_current(site);
  } catch (...) {
    return spare_error;
  }
}

Error with_path(const Error& error, const std::filesystem::path& path) noexcept {
  if (!error.path().empty()) return error;
  try {
    return {error.code(), error.cause(), {error.rank(), error.array(), path}};
  } catch (...) {
    return error;
  }
}

}  // namespace detail
}  // namespace belay
