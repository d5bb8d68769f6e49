#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <string>
#include <variant>
#include <vector>

namespace belay {

/// A small fact about an array or a snapshot, such as a unit or a box size. Text is UTF-8.
using Attribute = std::variant<std::int64_t, double, std::string, std::vector<double>>;

/// A file keeps those of rank 0. Names that begin with "belay" are reserved.
using Attributes = std::map<std::string, Attribute, std::less<>>;

}  // namespace belay
