#include "pmu/probes/program.h"

#include <elf.h>

#include <algorithm>

#include "core/process/startup_table.h"
#include "core/text.h"
#include "pmu/probes/thread_locals.h"
#include "pmu/tracing/machine_code.h"
#include "pmu/values/abi.h"

namespace tally::pmu::probes {

void Program::load(Thread& thread, bool running) {
  const Tid tid = thread.task().tid();
  space_.read(tid);
  // In a replay, only the stack describes the recorded program.
  const auto auxiliary = [&](uint64_t type) {
    return running ? process::read_auxiliary_value(tid, type) : process::StartupTable(thread.task()).auxiliary(type);
  };
  start_ = {auxiliary(AT_ENTRY).value_or(0)};
  program_ = owner_of(start_);
  if (const Address base{auxiliary(AT_BASE).value_or(0)}) loader_ = owner_of(base);
  if (loader_ && loader_->first != nullptr) {
    const auto& segments = loader_->first->segments();
    loader_range_ = {{segments.front().address + loader_->second},
                     {segments.back().address + segments.back().memory_size + loader_->second}};
  }
  for (const Subject& subject : search_->subjects()) {
    if (!subject.is_watch() || subject.needs_search()) continue;
    Watch& watch =
        watches_.emplace_back(Watch{&subject, {{subject.offset}, Address{subject.offset} + *subject.length}});
    if (search_->sites().has_values(subject.event))
      watch.site = &search_->sites().variable(subject.event, std::nullopt);
    watch.serial = ++watches_made_;
  }
  has_thread_locals_ = running;
  add_modules(thread, space_.loaded_modules());
  if (!running) return;
  for (const auto& [address, probes] : std::map(probes_)) {
    for (const Probe& probe : probes) {
      if (probe.kind == Probe::resolver) add_bound_implementations(thread, *probe.subject, address);
    }
  }
}

ModuleMap::Changes Program::update(Thread& thread) {
  ModuleMap::Changes changes = space_.update(thread);
  for (const auto& [module, bias] : changes.removed) forget({module, bias});
  for (const AddressRange& range : thread.remapped().value_or(std::vector<AddressRange>{{{0}, {UINT64_MAX}}})) {
    suspend_probes(thread, range);
    revive_probes(thread, range);
  }
  add_modules(thread, changes.added);
  return changes;
}

void Program::add_modules(Thread& thread, std::span<const symbols::LoadedModule> modules) {
  std::vector<Owner> owners;
  for (const auto& [module, bias] : modules) {
    if (loaded_.emplace(module, bias).second) owners.emplace_back(module, bias);
  }
  // The nearest to the loader's own order: libraries are mapped downwards.
  std::ranges::sort(owners, std::greater(), &Owner::second);
  std::ranges::stable_partition(owners, [&](const Owner& owner) { return owner == program_; });
  for (const Owner& owner : owners) {
    for (const Subject& subject : search_->subjects()) {
      if (subject.needs_search()) search(thread, owner, subject);
    }
    add_escapes(thread, owner);
  }
  if (!unplaced_.empty()) has_thread_locals_ ? place_thread_locals(thread) : await_thread_locals(thread);
  if (search_->first_missing() == nullptr) search_->sites().check_names();
}

void Program::add_escapes(Thread& thread, const Owner& owner) {
  const std::optional<size_t> event = search_->sites().first_awaiting();
  if (!event) return;
  const Subject& subject = *std::ranges::find(search_->subjects(), *event, &Subject::event);
  for (const auto& [address, site] : search_->sites().escapes(*owner.first)) {
    add_probe(thread, {address + owner.second}, {Probe::landmark, &subject, owner, 1, site->needs, site});
  }
}

bool Program::add_landmark(Thread& thread, Address address, const Subject& subject, InlineNeeds needs) {
  const auto [module, bias] = space_.code_at(address).value_or(symbols::LoadedModule{});
  if (module == nullptr) return false;
  const Probe probe{Probe::landmark, &subject, {module, bias}, 1, needs};
  const auto known = probes_.find(address);
  if (known == probes_.end() || !known->second.contains(probe)) add_probe(thread, address, probe);
  return probes_.contains(address);
}

void Program::await_thread_locals(Thread& thread) {
  const Owner starter = loader_.value_or(program_);
  const Subject& subject = *unplaced_.front().subject;
  const auto places = starter.first != nullptr ? thread_local_landmarks(*starter.first) : std::vector<symbols::Vaddr>();
  if (places.empty()) search_->note_gap(subject, "the making of its thread-local variables cannot be seen");
  for (const symbols::Vaddr place : places) {
    add_probe(thread, {place + starter.second}, {Probe::thread_locals_ready, &subject, starter, 1, needs::stop});
  }
}

bool Program::reach_thread_locals(Thread& thread, Address address) {
  const auto found = has_thread_locals_ || unplaced_.empty() ? probes_.end() : probes_.find(address);
  if (found == probes_.end() || found->second.rbegin()->kind != Probe::thread_locals_ready ||
      !values::thread_pointer(thread.task())) {
    return false;
  }
  has_thread_locals_ = true;
  place_thread_locals(thread);
  return true;
}

void Program::place_thread_locals(Thread& thread) {
  const Owner starter = loader_.value_or(program_);
  for (Watch watch : std::exchange(unplaced_, {})) {
    const auto& [module, bias] = watch.owner;
    const std::optional<uint64_t> offset =
        watch.owner == program_
            ? values::program_tls_offset(module->tls_segment().value_or(symbols::TlsSegment{}))
            : library_tls_offset(thread.task(), space_, {starter.first, starter.second}, {module, bias});
    if (!offset) throw unplaced_error(*watch.subject, *module, thread.task());
    watch.range = {watch.range.begin + *offset, watch.range.end + *offset};
    watches_.push_back(watch);
  }
}

bool Program::has_its_code(Address address, const std::set<Probe>& probes) const {
  const std::optional<symbols::LoadedModule> code = space_.code_at(address);
  return code && Owner(code->module, code->bias) == probes.begin()->owner;
}

void Program::suspend_probes(Thread& thread, const AddressRange& range) {
  for (auto at = probes_.lower_bound(range.begin); at != probes_.end() && at->first < range.end;) {
    const auto current = at++;
    if (has_its_code(current->first, current->second)) continue;
    thread.remove_probe(current->first);
    dormant_[current->first] = {std::move(current->second)};
    probes_.erase(current);
  }
}

void Program::revive_probes(Thread& thread, const AddressRange& range) {
  for (auto at = dormant_.lower_bound(range.begin); at != dormant_.end() && at->first < range.end;) {
    const auto current = at++;
    auto& [address, dormant] = *current;
    const Region* region = space_.region_at(address);
    dormant.was_unmapped |= region == nullptr;
    if (region == nullptr || !region->mapping.executable) continue;
    if (has_its_code(address, dormant.probes)) {
      for (const Probe& probe : dormant.probes) add_probe(thread, address, probe);
    } else if (region->loaded.module == nullptr &&
               (!dormant.was_unmapped || loaded_.contains(dormant.probes.begin()->owner))) {
      note_missed(dormant.probes, "the program replaced its code by other code");
    }
    dormant_.erase(current);
  }
}

void Program::note_missed(Address address) const {
  const auto found = probes_.find(address);
  if (found != probes_.end()) note_missed(found->second, "its code was overwritten or dropped while the program ran");
}

void Program::note_missed(const std::set<Probe>& probes, std::string_view why) const {
  for (const Probe& probe : probes) search_->note_gap(*probe.subject, why);
}

Program::Owner Program::owner_of(Address address) const {
  const symbols::LoadedModule loaded = space_.module_around(address);
  return {loaded.module, loaded.bias};
}

Role Program::role_of(const Owner& owner) const {
  if (owner == program_) return Role::program;
  return owner == loader_ ? Role::loader : Role::library;
}

void Program::forget(const Owner& owner) {
  loaded_.erase(owner);
  std::erase_if(matches_, [&](const Match& match) { return match.owner == owner; });
  std::erase_if(watches_, [&](const Watch& watch) { return watch.owner == owner; });
}

void Program::search(Thread& thread, const Owner& owner, const Subject& subject) {
  const auto& [module, bias] = owner;
  const bool has_match =
      std::ranges::any_of(matches_, [&](const Match& match) { return match.subject == &subject && !match.is_private; });
  // The first definition of a variable is the one in use, and debug registers are few.
  if (has_match && subject.is_watch()) return;
  const Findings& found = search_->find(subject, *module, role_of(owner), has_match);
  if (!found.empty()) matches_.push_back({&subject, owner, found.is_private});
  for (const auto& [place, times] : found.places) {
    if (!search_->sites().has_values(subject.event)) {
      add_probe(thread, {place + bias}, {Probe::place, &subject, owner, times, subject.needs});
      continue;
    }
    for (size_t copy = 0; copy < times; ++copy) {
      const values::Site& site = search_->sites().inlined(subject.event, *module, subject.name, place, copy);
      add_probe(thread, {place + bias}, {Probe::place, &subject, owner, 1, site.needs, &site});
    }
  }
  for (const symbols::Symbol& symbol : found.symbols) {
    if (subject.is_watch()) {
      add_variable(subject, owner, symbol, found.parts.at(&symbol - found.symbols.data()));
    } else if (symbol.kind == symbols::SymbolKind::ifunc) {
      add_probe(thread, {symbol.address + bias}, {Probe::resolver, &subject, owner, 1, needs::stop});
    } else {
      add_function(thread, {symbol.address + bias}, subject);
    }
  }
}

void Program::add_probe(Thread& thread, Address address, const Probe& probe) {
  const Region* region = space_.region_at(address);
  if (region != nullptr && region->mapping.shared) {
    // Writable code in a shared mapping is there to be written, as a linker's output is, and not to be run.
    if (!region->mapping.writable) search_->note_gap(*probe.subject, "a copy of its code is in a shared mapping");
    return;
  }
  probes_[address].insert(probe);
  plant(thread, address, probe);
}

void Program::plant(Thread& thread, Address address, const Probe& probe) {
  InlineEvents* const in_line = thread.inline_events();
  in_line != nullptr ? in_line->add_probe(thread, address, probe.needs) : thread.add_probe(address);
}

// A loop can begin at a function's first instruction. Its jumps get probes too, so that a round is no call.
void Program::add_function(Thread& thread, Address address, const Subject& subject) {
  const Owner owner = owner_of(address);
  const auto& [module, bias] = owner;
  const symbols::Symbol* function = module != nullptr ? module->function_at(address.value - bias) : nullptr;
  const bool is_whole = function != nullptr && function->address + bias == address.value;
  const std::vector<LoopBack> jumps =
      is_whole ? jumps_to_start(module->bytes_at(function->address, function->size)) : std::vector<LoopBack>();
  // Only the order in which they are passed tells a round from a call, so these cannot just be counted.
  Probe entry{Probe::entry, &subject, owner, 1,
              static_cast<InlineNeeds>(subject.needs | (jumps.empty() ? 0 : needs::log))};
  if (module != nullptr && search_->sites().has_values(subject.event)) {
    entry.site = &search_->sites().function(subject.event, *module, address.value - bias);
    entry.needs |= entry.site->needs;
  }
  add_probe(thread, address, entry);
  for (const LoopBack& jump : jumps) {
    add_probe(thread, address + jump.offset, {Probe::loop_back, &subject, owner, 1, needs::log});
    if (!jump.fall_through) continue;
    add_probe(thread, address + *jump.fall_through, {Probe::loop_exit, &subject, owner, 1, needs::log});
  }
}

void Program::add_implementation(Thread& thread, Address address, const Subject& subject) {
  const auto [module, bias] = space_.code_at(address).value_or(symbols::LoadedModule{});
  if (module == nullptr) return search_->note_gap(subject, "it was resolved to code that is in no file");
  add_function(thread, address, subject);
  search_->add_note(fmt::format("{} is chosen at run time: it counts every entry to {}, by whatever name",
                                subject.label, module->frames_at(address.value - bias).back().function));
}

// A resolver that ran before we came has left its answers in the offset tables.
void Program::add_bound_implementations(Thread& thread, const Subject& subject, Address resolver) {
  const auto [home, home_bias] = owner_of(resolver);
  std::set<std::string_view> aliases;
  for (const symbols::Symbol& symbol : home->symbols()) {
    if (symbol.address + home_bias == resolver.value) aliases.insert(symbol.name);
  }
  for (const auto& [module, bias] : loaded_) {
    for (const symbols::Segment& segment : module->segments()) {
      const symbols::Vaddr end = segment.writable ? segment.address + segment.file_size : 0;
      for (symbols::Vaddr slot = align_up(segment.address, sizeof slot); slot < end; slot += sizeof slot) {
        if (!aliases.contains(module->slot_target(slot))) continue;
        const Address target = thread.task().memory().read_value<Address>({slot + bias}).value_or(Address{});
        const auto [target_module, target_bias] = owner_of(target);
        const bool is_vdso = target_module != nullptr && target_module->path() == "[vdso]";
        // A slot that is not yet bound points into a table of stubs.
        const bool is_bound =
            target_module == home && !home->section_at(target.value - target_bias).starts_with(".plt");
        if (is_vdso || is_bound) add_implementation(thread, target, subject);
      }
    }
  }
}

void Program::add_variable(const Subject& subject, const Owner& owner, const symbols::Symbol& variable,
                           const std::optional<symbols::DataPart>& part) {
  const uint64_t size = std::max<uint64_t>(variable.size, 1);
  const uint64_t length = subject.length.value_or(size - std::min(subject.offset, size));
  if (variable.size != 0 && (subject.offset >= size || length > size - subject.offset)) {
    throw Error(fmt::format("{}: '{}' has only {} bytes", subject.label, subject.name, size), "name a range within it");
  }
  constexpr uint64_t smallest_stack = 1024;
  const bool is_thread_local = variable.kind == symbols::SymbolKind::tls;
  const Address begin{variable.address + (is_thread_local ? 0 : owner.second) + subject.offset};
  values::Sites& sites = search_->sites();
  (is_thread_local ? unplaced_ : watches_)
      .push_back({&subject,
                  {begin, begin + length},
                  owner,
                  variable.size == 0 || size >= smallest_stack,
                  is_thread_local,
                  sites.has_values(subject.event) ? &sites.variable(subject.event, part) : nullptr,
                  ++watches_made_});
}

void Program::plant_probes(Thread& thread) const {
  for (const auto& [address, probes] : probes_) {
    for (const Probe& probe : probes) plant(thread, address, probe);
  }
}

void Program::pass(Address address, Address sp, Excursions& excursions, std::vector<const Subject*>& happened,
                   std::vector<const values::Site*>& sites) const {
  const auto found = probes_.find(address);
  if (found == probes_.end()) return;
  const bool is_entry = found->second.begin()->kind == Probe::entry;
  const bool looped = is_entry && !excursions.loops.empty() && excursions.loops.erase(sp) != 0;
  for (const Probe& probe : found->second) {
    if (probe.kind == Probe::entry && looped) continue;
    if (probe.site != nullptr) {
      sites.push_back(probe.site);
    } else if (probe.kind <= Probe::place) {
      happened.insert(happened.end(), probe.times, probe.subject);
    }
    if (probe.kind == Probe::loop_exit) excursions.loops.erase(sp);
    if (probe.kind == Probe::loop_back) excursions.loops.insert(sp);
  }
}

std::vector<const Subject*> Program::counted_at(Address address) const {
  std::vector<const Subject*> subjects;
  const auto live = probes_.find(address);
  const auto dormant = dormant_.find(address);
  if (live == probes_.end() && dormant == dormant_.end()) return subjects;
  for (const Probe& probe : live != probes_.end() ? live->second : dormant->second.probes) {
    if (probe.kind <= Probe::place) subjects.insert(subjects.end(), probe.times, probe.subject);
  }
  return subjects;
}

void Program::follow_resolvers(Thread& thread, Address address, Excursions& excursions) {
  const auto found = probes_.find(address);
  if (found == probes_.end()) return;
  const process::Registers registers = thread.registers();
  for (const Probe& probe : std::vector(found->second.begin(), found->second.end())) {
    if (probe.kind == Probe::resolver) {
      if (const auto caller = return_address(registers, thread.task().memory())) {
        excursions.resolutions.push_back({probe.subject, *caller});
        add_probe(thread, *caller, {Probe::resolver_return, probe.subject, owner_of(*caller), 1, needs::stop});
      } else {
        search_->note_gap(*probe.subject, "the result of its resolver could not be seen");
      }
    }
    if (probe.kind != Probe::resolver_return) continue;
    for (auto& waiting = excursions.resolutions; !waiting.empty() && waiting.back().returns_to == address;) {
      add_implementation(thread, {registers.result()}, *waiting.back().subject);
      waiting.pop_back();
    }
  }
}

const Program::Watch* Program::watch_at(size_t event, Address address, Address thread_pointer) const {
  const auto found = std::ranges::find_if(watches_, [&](const Watch& watch) {
    return watch.subject->event == event && watch.range_for(thread_pointer).contains(address);
  });
  return found != watches_.end() ? &*found : nullptr;
}

std::vector<Watchpoint> Program::watchpoints(Address thread_pointer) const {
  std::set<Watchpoint> all;
  for (const Watch& watch : watches_) {
    const bool reads_too = watch.subject->kind == Subject::Kind::access;
    const auto pieces = cover(watch.subject->event, watch.range_for(thread_pointer), reads_too, debug_registers + 1);
    all.insert(pieces.begin(), pieces.end());
  }
  return {all.begin(), all.end()};
}

bool Program::is_set_up_by_loader(const Watch& watch, Address instruction) const {
  return loader_range_.contains(instruction) && watch.owner.first != nullptr && watch.owner != loader_;
}

}  // namespace tally::pmu::probes
