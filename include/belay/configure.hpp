#pragma once

#include <mpi.h>

#include <filesystem>
#include <string>
#include <string_view>

#include "belay/export.hpp"
#include "belay/options.hpp"

namespace belay {

/// Collective. Returns `options`, overridden by an INI file and then by BELAY_* variables, both as
/// rank 0 sees them. The file is `file` or else the one that BELAY_CONFIG names, if any.
/// In their paths, ~ and $NAME are expanded.
///
/// A Service does this by itself. Call it to name the file, or to put your own flags on top: the
/// result has read_environment off.
BELAY_API Options configure(MPI_Comm comm, Options options, const std::filesystem::path& file = {});

/// Local. Sets one option from text, as a line of the file would: ("disk.every", "10 min").
/// The value has no quotes or comment, and a path is taken as it is, with nothing expanded.
/// An unknown key or a bad value throws ErrorCode::invalid_argument.
BELAY_API void set_option(Options& options, std::string_view key, std::string_view value);

/// Local. Those that a file can set, as an INI file that reads back as the same options.
BELAY_API std::string to_string(const Options& options);

}  // namespace belay
