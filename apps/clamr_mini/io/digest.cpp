#include "io/digest.hpp"

#include <fmt/core.h>
#include <openssl/evp.h>

#include <algorithm>
#include <belay/error.hpp>
#include <memory>

namespace clamr {
namespace {

constexpr std::size_t piece_bytes = std::size_t{1} << 20;
constexpr int digest_tag = 2;

void send_pieces(const Team& team, std::span<const std::byte> bytes) {
  for (std::size_t at = 0; at < bytes.size(); at += piece_bytes) {
    MPI_Request request = MPI_REQUEST_NULL;
    MPI_Issend(&bytes[at], static_cast<int>(std::min(piece_bytes, bytes.size() - at)), MPI_BYTE, 0,
               digest_tag, team.comm(), &request);
    wait_for(request);
  }
}

}  // namespace

std::string digest_of(const Team& team, const State& state) {
  const std::unique_ptr<EVP_MD_CTX, void (*)(EVP_MD_CTX*)> md5(EVP_MD_CTX_new(), EVP_MD_CTX_free);
  std::vector<std::byte> piece;
  team.on_root([&] {
    piece.resize(piece_bytes);
    if (!md5 || EVP_DigestInit_ex(md5.get(), EVP_md5(), nullptr) != 1) {
      throw belay::Error(belay::ErrorCode::invalid_call, "OpenSSL does not offer MD5");
    }
  });

  const ConstCells cells = state.cells();
  ConstFields water;
  team.agree([&] { water = state.host_water(); });
  const auto bytes = [&](const auto* values) {
    return std::as_bytes(std::span(values, state.size()));
  };
  for (const std::span<const std::byte> mine : {bytes(cells.level), bytes(cells.i), bytes(cells.j),
                                                bytes(water.h), bytes(water.u), bytes(water.v)}) {
    const std::vector<std::size_t> sizes = team.gather(mine.size());
    if (!team.is_root()) {
      send_pieces(team, mine);
      continue;
    }
    EVP_DigestUpdate(md5.get(), mine.data(), mine.size());
    for (int rank = 1; rank < team.size(); ++rank) {
      for (std::size_t at = 0; at < sizes[rank]; at += piece_bytes) {
        const std::size_t count = std::min(piece_bytes, sizes[rank] - at);
        MPI_Request request = MPI_REQUEST_NULL;
        MPI_Irecv(piece.data(), static_cast<int>(count), MPI_BYTE, rank, digest_tag, team.comm(),
                  &request);
        wait_for(request);
        EVP_DigestUpdate(md5.get(), piece.data(), count);
      }
    }
  }

  std::array<unsigned char, 16> digest{};
  if (team.is_root()) EVP_DigestFinal_ex(md5.get(), digest.data(), nullptr);
  MPI_Bcast(digest.data(), digest.size(), MPI_BYTE, 0, team.comm());
  std::string text;
  for (const unsigned char byte : digest) text += fmt::format("{:02x}", byte);
  return text;
}

}  // namespace clamr
