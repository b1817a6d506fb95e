#include "report/annotate/listing.h"

#include <algorithm>

#include "core/symbols/names.h"
#include "core/text.h"

namespace tally::annotate {
namespace {

std::string name_with_offset(const symbols::Symbol* symbol, Vaddr address) {
  if (symbol == nullptr) return {};
  // The suffix tells a function's cold part from the function.
  const std::string name = symbols::function_name(symbol->name) + std::string(symbols::clone_suffix(symbol->name));
  return address == symbol->address ? name : fmt::format("{}+{:#x}", name, address - symbol->address);
}

std::string referenced_symbol(symbols::Module& module, const Instruction& instruction) {
  if (instruction.target) return name_with_offset(module.function_at(*instruction.target), *instruction.target);
  if (!instruction.reference) return {};
  const Vaddr address = *instruction.reference;
  if (const std::string_view bound = module.slot_target(address); !bound.empty()) {
    return symbols::function_name(bound) + "@got";
  }
  const symbols::Symbol* variable = module.data_at(address);
  return name_with_offset(variable != nullptr ? variable : module.function_at(address), address);
}

std::vector<Vaddr> writer_addresses(std::span<const Instruction> code, std::span<const Dependency> dependencies) {
  std::vector<Vaddr> addresses;
  for (const Dependency& dependency : dependencies) addresses.push_back(code[dependency.writer].address);
  std::ranges::sort(addresses);
  addresses.erase(std::unique(addresses.begin(), addresses.end()), addresses.end());
  return addresses;
}

}  // namespace

Listing list_code(symbols::Module& module, Vaddr address, uint64_t size, const ListingOptions& options) {
  std::vector<symbols::Frame> frames = module.frames_at(address);
  Listing listing{.name = std::string(frames.back().function),
                  .linkage_name = std::string(frames.back().linkage_name),
                  .module = module.path(),
                  .address = address,
                  .size = size,
                  .disassembled = true};
  const std::vector<Instruction> code =
      disassemble(module.architecture(), module.bytes_at(address, std::min(size, listed_code_limit)), address,
                  options.intel_syntax);
  const auto dependencies = find_dependencies(module.architecture(), code);
  auto hints = find_hints(module.architecture(), code, dependencies);
  for (size_t i = 0; i < code.size(); ++i) {
    ListedInstruction listed{.code = code[i],
                             .symbol = referenced_symbol(module, code[i]),
                             .depends_on = writer_addresses(code, dependencies[i]),
                             .hints = std::move(hints[i])};
    module.frames_at(code[i].address, frames);
    for (const symbols::Frame& frame : frames) {
      listed.frames.push_back({std::string(frame.function), std::string(frame.file), frame.line});
    }
    listing.instructions.push_back(std::move(listed));
  }
  return listing;
}

void add_note(std::vector<std::string>& notes, std::string text) {
  if (std::ranges::find(notes, text) == notes.end()) notes.push_back(std::move(text));
}

void add_module_notes(std::vector<std::string>& notes, symbols::Module& module) {
  const std::string hint = module.debug_hint();
  for (const std::string& note : module.notes()) add_note(notes, note);
  if (!hint.empty()) add_note(notes, fmt::format("{} has no debug information: {}", module.path(), hint));
}

std::optional<Vaddr> parse_code_address(std::string_view text) {
  return text.starts_with("0x") ? parse_unsigned(text) : std::nullopt;
}

}  // namespace tally::annotate
