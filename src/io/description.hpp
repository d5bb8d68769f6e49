#pragma once

#include "base/array_spec.hpp"
#include "base/manifest.hpp"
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

}  // namespace belay::detail
