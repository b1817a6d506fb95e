#pragma once

#include <string>
#include <vector>

#include "core/process/memory.h"

namespace tally::replay {

// As much of a range as is mapped.
std::string read_range(const process::Memory& memory, AddressRange range);

// The memory that an array of struct iovec names, in order, and cut to `limit` bytes.
std::vector<AddressRange> read_iovecs(const process::Memory& memory, Address array, uint64_t count, uint64_t limit);

// A pointer in a structure that was read from the program.
inline Address address_of(const void* pointer) { return {reinterpret_cast<uint64_t>(pointer)}; }

}  // namespace tally::replay
