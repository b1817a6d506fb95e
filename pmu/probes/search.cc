#include "pmu/probes/search.h"

#include <algorithm>

#include "core/files.h"
#include "core/log.h"
#include "core/suggest.h"
#include "core/text.h"
#include "pmu/probes/variables.h"
#include "pmu/values/runtime_functions.h"

namespace tally::pmu::probes {
namespace {

using symbols::Module;
using symbols::Symbol;

bool is_described_by_package(Module& module) {
  return (module.path().starts_with("/usr/lib") || module.path().starts_with("/lib")) && !module.debug_file().empty();
}

Findings look_up(const Subject& subject, Module& module, Role role, bool public_only, bool wants_types) {
  const bool qualified = !subject.module.empty();
  // The C library passes its calls on to the vDSO's functions of the same names.
  if (qualified ? !subject.names_module(module.path()) : module.path() == "[vdso]") return {};
  const bool guarded = !qualified && role != Role::program && (role == Role::loader || is_described_by_package(module));
  const bool hide_private = guarded && (public_only || role == Role::loader);

  Findings found;
  if (subject.kind == Subject::Kind::line) {
    if (hide_private) return found;
    for (const symbols::LineMatch& match : module.find_line(subject.name, static_cast<uint32_t>(subject.number))) {
      ++found.places[match.address];
      found.optimised |= match.optimised;
    }
  } else if (subject.kind == Subject::Kind::call) {
    found.symbols = module.find_functions(subject.name);
    if (!guarded) {
      for (const symbols::InlinedEntry& copy : module.find_inlined(subject.name)) ++found.places[copy.address];
      found.optimised = !found.places.empty();
    }
  } else if (subject.is_allocation()) {
    found.symbols = values::find_allocators(module);
  } else {
    FoundVariables variables = find_variables(module, subject.name, subject.label, wants_types);
    // A library may only happen to have a variable of that name.
    if (variables.failure && variables.is_certain && role == Role::program) throw std::move(*variables.failure);
    found = {std::move(variables.symbols), std::move(variables.parts), std::move(variables.failure)};
  }
  found.is_private = guarded && std::ranges::none_of(found.symbols, &Symbol::exported);
  return found.is_private && hide_private ? Findings{} : found;
}

std::string caveat_of_optimised_code(const Subject& subject) {
  const bool is_line = subject.kind == Subject::Kind::line;
  return fmt::format("{} {}, so it relies on the compiler's debug information; build with {} to be sure", subject.label,
                     is_line ? "is in optimised code" : "has inlined copies", is_line ? "-O0" : "-fno-inline");
}

std::string first_few(std::span<const std::string> names) {
  constexpr size_t most_named = 4;
  const std::vector<std::string> named(names.begin(),
                                       names.begin() + std::min<ptrdiff_t>(std::ssize(names), most_named));
  const size_t more = names.size() - named.size();
  return join(named, ", ") + (more == 0 ? "" : fmt::format(" and {} more", more));
}

std::string file_names(std::span<Module* const> modules) {
  std::vector<std::string> names;
  for (const Module* module : modules) names.emplace_back(base_name(module->path()));
  return first_few(names);
}

Error no_such_line(const Subject& subject, std::span<Module* const> modules) {
  std::vector<std::string> files;
  for (Module* module : modules) {
    if (subject.module.empty() && is_described_by_package(*module)) continue;
    const std::vector<uint32_t> lines = module->lines_with_code(subject.name);
    if (!lines.empty()) {
      const auto next = std::ranges::upper_bound(lines, subject.number);
      std::vector<std::string> near;
      if (next != lines.begin()) near.push_back(std::to_string(*std::prev(next)));
      if (next != lines.end()) near.push_back(std::to_string(*next));
      return Error(fmt::format("{}: line {} of {} has no code", subject.label, subject.number, subject.name),
                   "try line " + join(near, " or "));
    }
    for (const std::string& path : module->source_files()) files.emplace_back(base_name(path));
  }
  return Error(fmt::format("{}: no source file '{}' in {}", subject.label, subject.name, file_names(modules)),
               suggest(base_name(subject.name), files, "check the name, and build the program with -g"));
}

Error no_such_symbol(const Subject& subject, std::span<Module* const> modules) {
  const bool is_function = subject.kind == Subject::Kind::call;
  const std::string cause = fmt::format("{}: no {} '{}' in {}", subject.label, is_function ? "function" : "variable",
                                        subject.name, file_names(modules));
  std::vector<std::string> names;
  for (Module* module : modules) {
    const bool as_function = !module->find_functions(subject.name).empty();
    const bool as_variable = !module->find_data(subject.name).empty();
    if (is_function ? as_function : as_variable) {
      return Error(fmt::format("{}: '{}' is private to {}", subject.label, subject.name, base_name(module->path())),
                   fmt::format("write {}@{}", subject.label, base_name(module->path())));
    }
    if (as_function) return Error(cause, fmt::format("it is a function: use call:{}", subject.name));
    if (as_variable) return Error(cause, fmt::format("it is a variable: use write:{0} or access:{0}", subject.name));
    for (std::string& name : is_function ? module->function_names() : module->data_names()) {
      names.push_back(std::move(name));
    }
  }
  const std::string otherwise =
      modules.front()->has_symbol_table()
          ? "'tally inspect FILE' lists the names; add @MODULE for a library that is loaded later"
          : fmt::format("{} is stripped: {}", base_name(modules.front()->path()), modules.front()->debug_hint());
  const std::string variable = subject.name.substr(0, is_function ? 0 : subject.name.find_first_of(".["));
  return Error(cause, suggest(subject.name, names, variable.empty() ? otherwise : suggest(variable, names, otherwise)));
}

}  // namespace

const Findings& Search::find(const Subject& subject, Module& module, Role role, bool public_only) {
  if (was_searched_.insert(&module).second) searched_.push_back(&module);
  const auto [entry, is_new] = findings_.try_emplace({subject.event, &module, public_only});
  Findings& found = entry->second;
  if (is_new) found = look_up(subject, module, role, public_only, sites_.has_values(subject.event));
  if (is_new && subject.is_allocation() && role == Role::program && !module.has_symbol_table() &&
      module.imports().empty()) {
    note_gap(subject,
             fmt::format("{} is static and stripped, so its allocator cannot be found", base_name(module.path())));
  }
  if (is_new && std::ranges::any_of(found.parts, [](const auto& part) { return part && part->bits != 0; })) {
    add_note(subject.label + " is a bit-field, and counts every access to the bytes that hold it");
  }
  if (is_new && !found.empty()) {
    if (found.optimised) add_note(caveat_of_optimised_code(subject));
    homes_[subject.event].emplace(base_name(module.path()));
    explain("{}: {} symbols and {} other places in {}", subject.label, found.symbols.size(), found.places.size(),
            module.path());
  }
  return found;
}

const Subject* Search::first_missing() const {
  const auto missing = std::ranges::find_if(subjects_, [&](const Subject& subject) { return !was_found(subject); });
  return missing != subjects_.end() ? &*missing : nullptr;
}

std::vector<Module*> Search::searched_for(const Subject& subject) const {
  std::vector<Module*> modules = searched_;
  std::erase_if(modules, [&](const Module* module) {
    return subject.module.empty() ? module->path() == "[vdso]" : !subject.names_module(module->path());
  });
  return modules;
}

Error Search::not_found(const Subject& subject) const {
  const std::vector<Module*> modules = searched_for(subject);
  if (subject.is_allocation()) {
    return Error(fmt::format("{}: no malloc or operator new in {}", subject.label, file_names(modules)),
                 "do not strip a static program; count a heap of its own with call:FUNC and --weight");
  }
  for (Module* module : modules) {
    const auto found = findings_.find({subject.event, module, false});
    if (found != findings_.end() && found->second.failure) return *found->second.failure;
  }
  if (!modules.empty()) {
    return subject.kind == Subject::Kind::line ? no_such_line(subject, modules) : no_such_symbol(subject, modules);
  }
  if (subject.module.empty()) {
    return Error(subject.label + ": the program's symbols cannot be read", "it must be a readable 64-bit ELF file");
  }
  std::vector<std::string> names;
  names.reserve(searched_.size());
  for (const Module* module : searched_) names.emplace_back(base_name(module->path()));
  return Error(fmt::format("{}: no module named '{}' was loaded", subject.label, subject.module),
               suggest(subject.module, names, "the program loaded " + file_names(searched_)));
}

std::optional<std::string> Search::gap_in(const Subject& subject) const {
  if (const auto gap = gaps_.find(subject.event); gap != gaps_.end()) return gap->second;
  // Any module may have a function or a line, but only the first definition of a variable matters.
  if (!subject.needs_search() || subject.is_watch()) return std::nullopt;
  for (const std::string& failure : modules_.unreadable()) {
    if (failure.find(subject.module) != std::string::npos) return failure;
  }
  return std::nullopt;
}

std::vector<std::string> Search::notes() const {
  std::vector<std::string> all(notes_.begin(), notes_.end());
  for (const Subject& subject : subjects_) {
    const auto homes = homes_.find(subject.event);
    if (homes == homes_.end() || homes->second.size() < 2 || subject.is_allocation()) continue;
    const std::vector<std::string> names(homes->second.begin(), homes->second.end());
    all.push_back(fmt::format("{} is the sum over {}; add @MODULE to choose one", subject.label, first_few(names)));
  }
  return all;
}

bool can_bring_code(Module& module) {
  const std::vector<std::string_view> stems =
      split_words("dlopen dlmopen exec fexecve fork vfork _Fork clone daemon popen posix_spawn syscall system wordexp");
  return std::ranges::any_of(module.imports(), [&](const symbols::Import& import) {
    return std::ranges::any_of(stems, [&](std::string_view stem) { return import.name.starts_with(stem); });
  });
}

}  // namespace tally::pmu::probes
