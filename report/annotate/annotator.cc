#include <algorithm>

#include "core/error.h"
#include "core/files.h"
#include "core/suggest.h"
#include "core/symbols/paths.h"
#include "report/annotate/attribution.h"
#include "report/annotate/binaries.h"
#include "report/annotate/listing.h"

namespace tally::annotate {
namespace {

// "libc" and "libc.so" both mean libc.so.6.
bool module_is_named(std::string_view path, std::string_view name) {
  const std::string_view file = base_name(path);
  return name.empty() || symbols::path_ends_with(path, name) ||
         (file.starts_with(name) && file.substr(name.size()).starts_with('.'));
}

std::vector<Place> traced_places(const trace::Catalog& catalog, trace::FrameId frame) {
  std::vector<Place> places;
  for (const trace::Location& location : catalog.locations(frame)) {
    places.push_back({catalog[location.function], catalog[location.file], location.line});
  }
  return places;
}

// One row for each address that the trace mentions.
Listing list_addresses(const trace::Catalog& catalog, const TracedFunction& function) {
  Listing listing{.address = function.address};
  for (const trace::FrameId frame : function.frames) {
    const Vaddr address = catalog[frame].address;
    if (!listing.instructions.empty() && listing.instructions.back().code.address == address) continue;
    listing.instructions.push_back({.code = {address}, .frames = traced_places(catalog, frame)});
  }
  return listing;
}

// For a binary whose debug file has gone since the recording.
void copy_traced_places(Listing& listing, const trace::Catalog& catalog, const TracedFunction& function) {
  auto frame = function.frames.begin();
  for (ListedInstruction& listed : listing.instructions) {
    for (; frame != function.frames.end() && catalog[*frame].address < listed.code.end(); ++frame) {
      if (!catalog.locations(*frame).empty()) listed.frames = traced_places(catalog, *frame);
    }
  }
}

}  // namespace

class Annotator::State {
 public:
  State(const std::string& path, ListingOptions options, std::vector<std::string> places)
      : path_(path),
        options_(std::move(options)),
        places_(std::move(places)),
        costs_(TraceCosts::read(path)),
        catalog_(costs_.catalog()),
        functions_(catalog_) {
    for (const std::string& place : places_) {
      if (!path_exists(place)) throw Error(place + " does not exist", "name a traced file, or a folder that holds it");
    }
  }

  Annotation annotate(std::string_view name, std::string_view module) {
    Annotation annotation{path_, catalog_.header.content, events()};
    const std::vector<trace::ModuleId> modules = modules_named(module);
    for (const TracedFunction* function : functions_.find(name, modules)) {
      annotation.functions.push_back(list(*function, annotation.notes));
    }
    if (annotation.functions.empty()) {
      for (const TracedFunction& function : find_in_binaries(name, modules)) {
        const auto traced = std::ranges::find_if(functions_.all(), [&](const TracedFunction& other) {
          return other.module == function.module && other.address == function.address;
        });
        annotation.functions.push_back(list(traced != functions_.all().end() ? *traced : function, annotation.notes));
      }
    }
    if (annotation.functions.empty()) {
      throw Error(fmt::format("{} has no function '{}'{}{}", path_, name, module.empty() ? "" : " in ", module),
                  suggest(name, functions_.plain_names(), "tally report --view leaf lists its functions"));
    }
    std::ranges::stable_sort(annotation.functions, [](const Listing& a, const Listing& b) {
      return std::tie(a.self, a.total) > std::tie(b.self, b.total);
    });
    if (!catalog_.complete) add_note(annotation.notes, "the trace was cut short, so its figures are incomplete");
    return annotation;
  }

  Listing bare_listing(uint64_t index, std::vector<std::string>& notes) {
    if (index >= functions_.all().size())
      throw Error(fmt::format("{} has no function number {}", path_, index), "", ENOENT);
    return list_bare(functions_.all()[index], notes);
  }

 private:
  std::vector<AnnotatedEvent> events() const {
    const Costs sums = costs_.total();
    std::vector<AnnotatedEvent> result;
    for (size_t i = 0; i < sums.size(); ++i) {
      const trace::EventType& event = catalog_.header.events[i];
      const trace::EventTotal& total = catalog_.summary.totals[i];
      result.push_back({event.name, event.unit, total.engine, total.quality, sums[i], total.lost});
    }
    return result;
  }

  std::vector<trace::ModuleId> modules_named(std::string_view name) const {
    std::vector<trace::ModuleId> modules;
    std::vector<std::string> names;
    for (uint32_t i = 0; i < catalog_.modules.size(); ++i) {
      if (module_is_named(catalog_.modules[i].path, name)) modules.push_back(trace::ModuleId{i});
      names.emplace_back(base_name(catalog_.modules[i].path));
    }
    if (modules.empty()) {
      throw Error(fmt::format("{} has no module '{}'", path_, name), suggest(name, names, "leave the module out"));
    }
    return modules;
  }

  FoundBinary& binary(trace::ModuleId module) {
    const auto [entry, is_new] = binaries_.try_emplace(module);
    if (is_new || !entry->second.is_current()) entry->second = find_binary(catalog_[module], places_);
    return entry->second;
  }

  // A function that has no costs, or that the trace knows by another of its names.
  std::vector<TracedFunction> find_in_binaries(std::string_view name, std::span<const trace::ModuleId> modules) {
    std::vector<TracedFunction> found;
    const auto address = parse_code_address(name);
    for (const trace::ModuleId id : modules) {
      symbols::Module* module = binary(id).module.get();
      if (module == nullptr) continue;
      std::vector<symbols::Symbol> matches = module->find_functions(name);
      if (const symbols::Symbol* holder = address ? module->function_at(*address) : nullptr) matches.push_back(*holder);
      for (const symbols::Symbol& symbol : matches) {
        const symbols::Symbol* whole = module->function_at(symbol.address);
        if (whole != nullptr)
          found.push_back({id, whole->address, std::string(module->frames_at(whole->address).back().function)});
      }
    }
    return found;
  }

  // Nothing unless the instructions cover every address that the trace has for the function.
  std::optional<Listing> list_from_binary(const TracedFunction& function, symbols::Module& module) {
    const Vaddr last = function.frames.empty() ? function.address : catalog_[function.frames.back()].address;
    const symbols::Symbol* symbol = module.function_at(last);
    const Vaddr start = symbol != nullptr ? std::min(symbol->address, function.address) : function.address;
    constexpr uint64_t longest_instruction = 15;
    const Vaddr end = symbol != nullptr ? symbol->address + symbol->size : last + longest_instruction;
    Listing listing = list_code(module, start, end - start, options_);
    if (symbol == nullptr) {
      std::erase_if(listing.instructions, [&](const ListedInstruction& listed) { return listed.code.address > last; });
      listing.size = 0;
    }
    if (listing.instructions.empty() || listing.instructions.back().code.end() <= last) return std::nullopt;
    if (!module.has_debug_info()) copy_traced_places(listing, catalog_, function);
    return listing;
  }

  Listing list_bare(const TracedFunction& function, std::vector<std::string>& notes) {
    const trace::Module& traced = catalog_[function.module];
    const FoundBinary& found = binary(function.module);
    std::optional<Listing> disassembled;
    if (found.module) {
      disassembled = list_from_binary(function, *found.module);
      if (!disassembled) add_note(notes, fmt::format("{} is over 1 MiB long, or is not in its file", function.name));
      add_module_notes(notes, *found.module);
    } else {
      add_note(notes, found.problem);
    }
    Listing listing = disassembled ? std::move(*disassembled) : list_addresses(catalog_, function);
    listing.name = function.name;
    listing.module = traced.path;
    add_sources(listing, {traced.modified, traced.build_id}, options_, notes);
    return listing;
  }

  Listing list(const TracedFunction& function, std::vector<std::string>& notes) {
    Listing listing = list_bare(function, notes);
    attribute_costs(listing, function, functions_, costs_, notes);
    return listing;
  }

  std::string path_;
  ListingOptions options_;
  std::vector<std::string> places_;
  TraceCosts costs_;
  const trace::Catalog& catalog_;
  TracedFunctions functions_;
  std::map<trace::ModuleId, FoundBinary> binaries_;
};

Annotator::Annotator(const std::string& trace_path, ListingOptions options, std::vector<std::string> binaries)
    : state_(std::make_unique<State>(trace_path, std::move(options), std::move(binaries))) {}

Annotator::~Annotator() = default;

Annotation Annotator::annotation(std::string_view name, std::string_view module) {
  return state_->annotate(name, module);
}

Listing Annotator::bare_listing(uint64_t function, std::vector<std::string>& notes) {
  return state_->bare_listing(function, notes);
}

}  // namespace tally::annotate
