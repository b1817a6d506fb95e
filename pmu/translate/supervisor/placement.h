#pragma once

#include "core/types.h"

namespace tally::pmu::translate {

// A free place for an arena from which pc-relative operands reach `code` and the data around it, or 0 if there is
// none. It is as far away as that allows, to stay out of the way of the heap and of the program's own mappings, and
// depends on nothing but the arguments. `taken` is in address order.
Address place_arena(std::span<const AddressRange> taken, AddressRange code, uint64_t size);

}  // namespace tally::pmu::translate
