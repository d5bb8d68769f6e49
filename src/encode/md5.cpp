#include "encode/md5.hpp"

#include <openssl/evp.h>

#include <array>

#include "base/fail.hpp"

namespace belay::detail {
namespace {

void require(bool worked) {
  if (!worked) fail(ErrorCode::invalid_argument, "OpenSSL offers no MD5 here, as in FIPS mode");
}

}  // namespace

Md5::Md5() : context_(EVP_MD_CTX_new(), EVP_MD_CTX_free) {
  if (!context_) throw std::bad_alloc();
  require(EVP_DigestInit_ex(context_.get(), EVP_md5(), nullptr) == 1);
}

void Md5::add(std::span<const std::byte> bytes) {
  require(EVP_DigestUpdate(context_.get(), bytes.data(), bytes.size()) == 1);
}

std::string Md5::finish() {
  std::array<unsigned char, hex_digits / 2> digest{};
  require(EVP_DigestFinal_ex(context_.get(), digest.data(), nullptr) == 1);
  std::string text;
  for (const unsigned char byte : digest) text += fmt::format("{:02x}", byte);
  return text;
}

}  // namespace belay::detail
