// The functions of the C and C++ libraries that values depend on, found by their exact linkage names.
#pragma once

#include <map>

#include "core/symbols/module.h"
#include "pmu/values/site.h"

namespace tally::pmu::values {

// malloc, operator new and their relatives; one for each address.
std::vector<symbols::Symbol> find_allocators(symbols::Module& module);
// By address, since that may have several names.
std::map<symbols::Vaddr, Allocator> allocators_in(symbols::Module& module);
// Those that throw, catch and longjmp.
std::map<symbols::Vaddr, Site::Kind> escapes_in(symbols::Module& module);

}  // namespace tally::pmu::values
