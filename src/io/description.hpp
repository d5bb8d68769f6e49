#pragma once

#include "base/array_spec.hpp"
#include "base/manifest.hpp"
#include "belay/checkpoint.hpp"
#include "belay/snapshot_info.hpp"
#include "io/codec.hpp"

// The parts of a manifest as files store them; see docs/formats.md. Decoding throws for anything
// that the library would not have accepted from a caller.

namespace belay::detail {

void encode(Encoder& out, const SnapshotInfo& info);
void encode(Encoder& out, const Attributes& attributes);
void encode(Encoder& out, const ConservedValues& conserved);
void encode(Encoder& out, const ArraySpec& spec);

SnapshotInfo decode_info(Decoder& in);
Attributes decode_attributes(Decoder& in);
ConservedValues decode_conserved(Decoder& in);
SpecPtr decode_spec(Decoder& in);

/// It comes last, and is left out if it is empty.
void encode_process_grid(Encoder& out, const std::vector<int>& grid);
std::vector<int> decode_process_grid(Decoder& in);

/// As the public API lists it, and back.
StoredArray stored_array(const ArraySpec& spec, std::uint64_t rows = 0, std::string md5 = {});
SpecPtr spec_of(const StoredArray& array);

}  // namespace belay::detail
