// Finding what write: and access: name in a module: a variable, or a member or element of one.
#pragma once

#include "core/error.h"
#include "core/symbols/declarations.h"
#include "core/symbols/module.h"

namespace tally::pmu::probes {

struct FoundVariables {
  std::vector<symbols::Symbol> symbols;                 // each narrowed to the part that was named
  std::vector<std::optional<symbols::DataPart>> parts;  // for each of those, if its type was looked for and is known
  // Why none was found, though there is such a variable. It is certain if the debug information has no such part.
  std::optional<Error> failure;
  bool is_certain = false;
};

// `name` is like "count" or "table[3].last". `label` is for messages.
FoundVariables find_variables(symbols::Module& module, std::string_view name, std::string_view label, bool wants_types);

}  // namespace tally::pmu::probes
