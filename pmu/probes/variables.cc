#include "pmu/probes/variables.h"

#include "core/files.h"

namespace tally::pmu::probes {
namespace {

// Throws unless the variable has that part.
symbols::DataPart require_part(symbols::Module& module, const symbols::Symbol& variable, std::string_view path,
                               bool& is_certain) {
  const bool was_certain = std::exchange(is_certain, true);
  std::optional<symbols::DataPart> part = module.find_data_part(variable, path);
  if (!part) {
    is_certain = was_certain;
    throw Error(fmt::format("members and elements need debug information, and {} has none for this variable",
                            base_name(module.path())),
                "build it with -g, or name the bytes as VAR+OFFSET/LENGTH");
  }
  if (variable.size == 0) return *part;
  if (part->offset >= variable.size) {
    throw Error(fmt::format("that lies beyond the {} bytes of the variable", variable.size), "name a part within it");
  }
  if (part->size == 0) part->size = variable.size - part->offset;
  return *part;
}

}  // namespace

FoundVariables find_variables(symbols::Module& module, std::string_view name, std::string_view label,
                              bool wants_types) {
  // Symbols can have dots too, as Go's do, so the longest that exists is the variable.
  size_t end = std::min(name.find_first_of("[-", 1), name.size());
  std::vector<symbols::Symbol> variables = module.find_data(name.substr(0, end));
  while (variables.empty() && end > 1 && (end = name.rfind('.', end - 1)) != std::string_view::npos) {
    if (end != 0) variables = module.find_data(name.substr(0, end));
  }
  FoundVariables found;
  for (symbols::Symbol variable : variables) {
    if (end == name.size()) {
      found.parts.push_back(wants_types ? module.find_data_part(variable, "") : std::nullopt);
      found.symbols.push_back(variable);
      continue;
    }
    try {
      const symbols::DataPart part = require_part(module, variable, name.substr(end), found.is_certain);
      variable.address += part.offset;
      variable.size = part.size;
      found.parts.emplace_back(part);
      found.symbols.push_back(variable);
    } catch (const Error& error) {
      found.failure = Error(fmt::format("{}: {}", label, error.what()), error.remedy());
    }
  }
  if (!found.symbols.empty()) found.failure.reset();
  return found;
}

}  // namespace tally::pmu::probes
