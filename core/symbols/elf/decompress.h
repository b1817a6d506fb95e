// The ways in which toolchains compress sections. Each function throws an Error if the data is damaged.
#pragma once

#include <vector>

#include "core/mapping.h"

namespace tally::symbols {

// The contents of an SHF_COMPRESSED section: zlib or zstd, after an Elf64_Chdr.
Mapping decompress_section(Bytes contents, std::string_view name);
// As many zeros as that would give bytes. They take no memory until they are written.
Mapping room_for_section(Bytes contents, std::string_view name);
// The contents of a .zdebug section, the older convention.
Mapping decompress_gnu_section(Bytes contents, std::string_view name);
std::vector<uint8_t> decompress_xz(Bytes contents, std::string_view name);

}  // namespace tally::symbols
