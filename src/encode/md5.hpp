#pragma once

#include <cstddef>
#include <memory>
#include <span>
#include <string>

struct evp_md_ctx_st;

namespace belay::detail {

class Md5 {
 public:
  static constexpr std::size_t hex_digits = 32;

  Md5();

  void add(std::span<const std::byte> bytes);
  /// In hexadecimal. Call it once.
  [[nodiscard]] std::string finish();

 private:
  std::unique_ptr<evp_md_ctx_st, void (*)(evp_md_ctx_st*)> context_;
};

}  // namespace belay::detail
