#include <algorithm>

#include "core/error.h"
#include "core/suggest.h"
#include "core/symbols/names.h"
#include "core/symbols/unwind/code_patterns.h"
#include "core/text.h"
#include "report/annotate/listing.h"

namespace tally::annotate {
namespace {

using symbols::Symbol;
using symbols::SymbolKind;

constexpr uint64_t dumped_data_limit = 64 << 10;

FileFacts file_facts(symbols::Module& module) {
  return {module.path(),        module.architecture(),     module.build_id(),
          module.entry_point(), module.has_symbol_table(), module.has_debug_info(),
          module.debug_file(),  module.debug_hint()};
}

// One symbol for each stretch of code, stripped functions included.
std::vector<Symbol> walk_functions(symbols::Module& module) {
  std::vector<Symbol> functions;
  for (const symbols::Segment& segment : module.segments()) {
    if (!segment.executable) continue;
    const Vaddr end = segment.address + module.bytes_at(segment.address, segment.file_size).size();
    for (Vaddr address = segment.address; address < end; ++address) {
      const Symbol* function = module.function_at(address);
      if (function == nullptr) continue;
      functions.push_back(*function);
      address = std::max(address, std::min(function->address + function->size, end) - 1);
    }
  }
  return functions;
}

void add_neighbour(std::vector<Neighbour>& neighbours, symbols::Module& module, const Symbol& function) {
  const Vaddr address = function.address;
  if (std::ranges::find(neighbours, address, &Neighbour::address) != neighbours.end()) return;
  neighbours.push_back({symbols::function_name(function.name), module.path(), address});
}

Variable dump_variable(symbols::Module& module, const Symbol& symbol) {
  Variable variable{symbols::demangle(symbol.name), symbol.address, symbol.size};
  variable.thread_local_offset = symbol.kind == SymbolKind::tls;
  if (variable.thread_local_offset) return variable;
  variable.section = module.section_at(symbol.address);
  const uint64_t size = std::min(symbol.size, dumped_data_limit);
  const Bytes stored = module.bytes_at(symbol.address, size);
  variable.bytes.assign(stored.begin(), stored.end());
  variable.bytes.resize(size);  // what the file does not hold starts as zero
  return variable;
}

}  // namespace

class Inspector::State {
 public:
  State(const std::string& path, ListingOptions options)
      : module_(symbols::Module::open(path)), options_(std::move(options)) {}

  SymbolLists list(std::string_view filter) {
    const std::string wanted = to_lower(filter);
    const auto passes = [&](std::string_view name, std::string_view linkage_name) {
      return wanted.empty() || to_lower(name).find(wanted) != std::string::npos || linkage_name == filter;
    };
    SymbolLists lists{file_facts(*module_)};
    const auto add = [&](const Symbol& symbol) {
      std::string name = symbols::demangle(symbol.name);
      if (!passes(name, symbol.name)) return;
      auto& group = !symbol.is_code() ? lists.data : symbol.kind == SymbolKind::label ? lists.labels : lists.code;
      group.push_back(
          {std::move(name), symbol, symbol.kind == SymbolKind::tls ? "" : module_->section_at(symbol.address)});
    };
    for (const Symbol& symbol : module_->symbols()) add(symbol);
    for (const Symbol& symbol : functions()) {
      if (symbol.kind == SymbolKind::unnamed) add(symbol);
    }
    std::ranges::stable_sort(lists.code, {}, [](const ListedSymbol& listed) { return listed.symbol.address; });
    for (const symbols::Import& import : module_->imports()) {
      if (passes(symbols::demangle(import.name), import.name)) lists.imports.push_back(import);
    }
    add_module_notes(lists.notes, *module_);
    return lists;
  }

  Inspection inspect(std::string_view name) {
    Inspection inspection{file_facts(*module_)};
    for (const Symbol& symbol : find(name)) {
      if (symbol.is_code()) {
        inspection.functions.push_back(list_function(symbol, inspection.notes));
        continue;
      }
      inspection.variables.push_back(dump_variable(*module_, symbol));
      if (symbol.size > dumped_data_limit) add_note(inspection.notes, "only the first 64 KiB of a variable are shown");
    }
    add_module_notes(inspection.notes, *module_);
    return inspection;
  }

 private:
  const std::vector<Symbol>& functions() {
    if (!functions_) functions_ = walk_functions(*module_);
    return *functions_;
  }

  std::vector<Symbol> find_at(Vaddr address) {
    const Symbol* symbol = module_->function_at(address);
    if (symbol == nullptr) symbol = module_->data_at(address);
    if (symbol != nullptr) return {*symbol};
    for (const Symbol& sizeless : module_->symbols()) {
      if (sizeless.address == address && sizeless.kind != SymbolKind::tls) return {sizeless};
    }
    throw Error(fmt::format("{} has no function or variable at {:#x}", module_->path(), address),
                "give the address as nm shows it, without the load address");
  }

  std::vector<Symbol> find(std::string_view name) {
    if (const auto address = parse_code_address(name)) return find_at(*address);
    // Unlike a probe, a listing wants every piece: cold parts, clones and stubs too.
    const symbols::NamePattern pattern(name);
    std::vector<Symbol> found;
    const auto add = [&](const Symbol& symbol) {
      // The address of a thread-local variable is an offset, which may equal any other address.
      const auto is_same = [&](const Symbol& other) {
        return other.address == symbol.address && (other.kind == SymbolKind::tls) == (symbol.kind == SymbolKind::tls);
      };
      if (std::ranges::none_of(found, is_same)) found.push_back(symbol);
    };
    for (const Symbol& symbol : module_->symbols()) {
      if (symbol.name == name) add(symbol);
    }
    for (const Symbol& entry : module_->find_functions(name)) {
      const Symbol* whole = module_->function_at(entry.address);
      add(whole != nullptr && entry.kind != SymbolKind::label ? *whole : entry);
    }
    for (const Symbol& symbol : functions()) {
      const bool is_stub = symbol.kind == SymbolKind::plt_stub;
      if (is_stub ? symbol.name == name || symbols::function_name(symbol.name) == name
                  : pattern.matches_symbol(symbol.name)) {
        add(symbol);
      }
    }
    for (const Symbol& symbol : module_->find_data(name)) add(symbol);
    if (found.empty()) {
      for (const symbols::InlinedEntry& entry : module_->find_inlined(name)) {
        if (const Symbol* holder = module_->function_at(entry.address)) add(*holder);
      }
    }
    if (found.empty()) fail_unknown(name, pattern);
    return found;
  }

  [[noreturn]] void fail_unknown(std::string_view name, const symbols::NamePattern& pattern) {
    for (const symbols::Import& import : module_->imports()) {
      if (!pattern.matches_symbol(import.name)) continue;
      throw Error(
          fmt::format("{} only imports '{}'", module_->path(), name),
          fmt::format("inspect {} instead", import.library.empty() ? "the library that defines it" : import.library));
    }
    std::vector<std::string> names = module_->function_names();
    for (std::string& variable : module_->data_names()) names.push_back(std::move(variable));
    const std::string otherwise = module_->has_symbol_table() ? "leave the name out to list them all"
                                                              : "it is stripped: " + module_->debug_hint();
    throw Error(fmt::format("{} has no function or variable '{}'", module_->path(), name),
                suggest(name, names, otherwise));
  }

  Listing list_function(const Symbol& symbol, std::vector<std::string>& notes) {
    Listing listing = list_code(*module_, symbol.address, symbol.size, options_);
    // A label is not the function around it.
    if (const Symbol* around = module_->function_at(symbol.address);
        symbol.kind == SymbolKind::label || around == nullptr || around->address != symbol.address) {
      listing.name = symbols::function_name(symbol.name);
      listing.linkage_name = symbol.name;
    }
    if (symbol.size > listed_code_limit) add_note(notes, "only the first MiB of a function is shown");
    add_sources(listing, {module_->modification_time(), module_->build_id()}, options_, notes);
    for (const ListedInstruction& listed : listing.instructions) {
      const auto& target = listed.code.target;
      if (!target || (symbol.contains(*target) && listed.code.flow != Flow::call)) continue;
      const Symbol* callee = module_->function_at(*target);
      if (callee != nullptr && callee->address == *target) add_neighbour(listing.callees, *module_, *callee);
    }
    add_callers(listing, symbol.address);
    // A library calls its own exported functions through its PLT.
    for (const Symbol& stub : functions()) {
      if (stub.kind == SymbolKind::plt_stub && stub.name == fmt::format("{}@plt", symbol.name)) {
        add_callers(listing, stub.address);
      }
    }
    return listing;
  }

  // Four bytes of distance do not match by chance. One byte may, so code that is near the target is decoded.
  void add_callers(Listing& listing, Vaddr target) {
    const Architecture architecture = module_->architecture();
    for (const Symbol& function : functions()) {
      const Bytes code = module_->bytes_at(function.address, std::min(function.size, listed_code_limit));
      if (!symbols::branches_to(architecture, code, function.address, target)) continue;
      const auto is_call = [&](const Instruction& instruction) {
        return instruction.target == target && (instruction.flow == Flow::call || function.address != target);
      };
      constexpr uint64_t short_reach = 128;
      const bool is_far =
          target + short_reach < function.address || function.address + code.size() + short_reach < target;
      if (is_far || std::ranges::any_of(disassemble(architecture, code, function.address, false), is_call)) {
        add_neighbour(listing.callers, *module_, function);
      }
    }
  }

  std::unique_ptr<symbols::Module> module_;
  ListingOptions options_;
  std::optional<std::vector<Symbol>> functions_;
};

Inspector::Inspector(const std::string& elf_path, ListingOptions options)
    : state_(std::make_unique<State>(elf_path, std::move(options))) {}

Inspector::~Inspector() = default;

SymbolLists Inspector::symbol_lists(std::string_view filter) { return state_->list(filter); }
Inspection Inspector::inspection(std::string_view name) { return state_->inspect(name); }

}  // namespace tally::annotate
