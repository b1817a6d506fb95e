// An image is all the translations of a module's unit, as an entry of the cache. Another run can load it at another
// address.
#pragma once

#include "pmu/translate/code/unit.h"

namespace tally::pmu::translate {

inline bool suits_image(const Unit& unit) { return unit.is_reusable() && unit.is_half_empty(); }

// It borrows from the unit.
NewEntry image_of(const Unit& unit);

// Into a new unit, whose code is in `memory`. False if the image is of other code, or cannot be moved there.
bool load_image(Unit& unit, Entry& image, const process::Memory& memory);

}  // namespace tally::pmu::translate
