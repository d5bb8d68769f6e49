#pragma once

#include <deque>
#include <string>
#include <vector>

#include "belay/checkpoint.hpp"
#include "belay/inspect.h"

namespace belay::c {

/// What a checkpoint holds, in the structs of inspect.h. They point into `contents` too.
class Listing {
 public:
  Listing(const Contents& contents, std::string path);
  Listing(const Listing&) = delete;
  Listing& operator=(const Listing&) = delete;

  struct Name {
    belay_stored stored;
    std::size_t array;  ///< In Contents::arrays.
  };
  [[nodiscard]] const belay_contents& contents() const { return contents_; }
  [[nodiscard]] const Name& at(std::size_t number) const;
  [[nodiscard]] const Name& find(const char* name) const;

 private:
  belay_stored describe(const StoredArray& array);
  void describe_field(const FieldOptions& field, belay_stored& stored);
  const belay_attribute* list(const Attributes& attributes);

  belay_contents contents_{};
  std::vector<Name> names_;
  std::deque<std::string> texts_;
  std::deque<std::vector<belay_attribute>> attributes_;
  std::deque<std::vector<belay_member>> members_;
  std::deque<std::vector<const char*>> components_;
};

}  // namespace belay::c
