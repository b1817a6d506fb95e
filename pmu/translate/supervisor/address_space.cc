#include "pmu/translate/supervisor/address_space.h"

#include <elf.h>
#include <sys/mman.h>
#include <sys/syscall.h>

#include <algorithm>
#include <bit>

#include "core/log.h"
#include "core/process/startup_table.h"
#include "pmu/tracing/remapped.h"
#include "pmu/translate/supervisor/placement.h"

namespace tally::pmu::translate {
namespace {

using process::MapEntry;

constexpr uint64_t slice_size = 32 << 20;
constexpr uint64_t largest_module = 512 << 20;
// Below where the kernel loads position-independent programs, and far above the heap of the others.
constexpr Address first_area{0x5500'0000'0000};

// Empty if the thread has gone.
std::vector<MapEntry> mappings_in(Tid tid, AddressRange range) {
  return read_maps_in(tid, range).value_or(std::vector<MapEntry>());
}

std::optional<MapEntry> mapping_at(Tid tid, Address address) {
  // The vsyscall page is not a true mapping, and only the text of /proc/PID/maps shows it.
  const std::vector<MapEntry> maps =
      vsyscall_page.contains(address) ? process::read_maps(tid) : mappings_in(tid, {address, address + 1});
  const MapEntry* const entry = process::entry_at(maps, address);
  return entry != nullptr ? std::optional(*entry) : std::nullopt;
}

bool is_stable(const MapEntry& entry, const Exposure& exposure) {
  return !entry.writable && !entry.shared && !exposure.covers(entry);
}

bool is_module_text(const MapEntry& entry, const Exposure& exposure) {
  return entry.executable && is_stable(entry, exposure) && (entry.inode != 0 || entry.path == "[vdso]") &&
         entry.range.size() <= largest_module;
}

}  // namespace

AddressSpace::AddressSpace(CodegenOptions codegen, Services services, process::Task& task, bool running)
    : codegen_(std::move(codegen)), services_(services) {
  const Address entry{
      (running ? process::read_auxiliary_value(task.tid(), AT_ENTRY) : process::StartupTable(task).auxiliary(AT_ENTRY))
          .value_or(0)};
  if (running) exposure_.look_back(task.tid());
  if (const auto text = mapping_at(task.tid(), entry)) program_ = Translations::fingerprint(*text, task.memory());
  add_own(runtime_range, {.is_fixed = true});
}

AddressSpace::~AddressSpace() {
  for (const std::shared_ptr<ThreadArea>& area : free_areas_) {
    if (area.use_count() == 1) services_.spare_memory.add_area(std::move(*area));
  }
}

std::shared_ptr<AddressSpace> AddressSpace::fork(process::Task& child) const {
  std::shared_ptr<AddressSpace> copy(new AddressSpace(*this));
  copy->modules_ = copy->slices_ = {};
  copy->retired_.clear();
  copy->areas_.clear();
  copy->free_areas_.clear();
  copy->threads_.clear();

  // An arena that the child has no entry for may be newer than the fork, and so must not be unmapped there.
  for (const auto& [range, memory] : own_.items()) {
    if (memory.unit != nullptr) copy->remove_own(range);
  }
  copy->tables_ = RuntimeTables::of_child(child.memory(), [&](Address arena) -> const Unit* {
    const OwnMemory* const memory = own_.at(arena);
    if (memory == nullptr || memory->unit == nullptr) return nullptr;
    Unit& unit = *memory->unit;
    const std::shared_ptr<Unit>* const live = modules_.at(unit.range().begin);
    const auto is_lost = [&](const AddressRange& lost) { return lost.overlaps(unit.range()); };
    const bool is_shared = live != nullptr && live->get() == &unit && std::ranges::none_of(lost_at_fork_, is_lost);
    copy->add_own(unit.arena().range(), {.unit = is_shared ? &unit : nullptr});
    is_shared ? copy->modules_.insert(unit.range(), *live) : copy->to_unmap_.push_back(unit.arena().range());
    return is_shared ? &unit : nullptr;
  });
  std::erase_if(copy->with_hints_, [&](const Unit* unit) { return copy->modules_.at(unit->range().begin) == nullptr; });
  return copy;
}

std::vector<std::shared_ptr<Unit>> AddressSpace::units() const {
  std::vector<std::shared_ptr<Unit>> units;
  units.reserve(modules_.size() + slices_.size());
  for (const auto* kind : {&modules_, &slices_}) {
    for (const auto& item : kind->items()) units.push_back(item.value);
  }
  return units;
}

std::vector<std::shared_ptr<Unit>> AddressSpace::units_in(AddressRange range) const {
  // A unit's last instruction may reach past its end.
  const AddressRange code{range.begin - std::min<uint64_t>(range.begin.value, longest_instruction), range.end};
  std::vector<std::shared_ptr<Unit>> units;
  for (const auto* kind : {&modules_, &slices_}) {
    for (const auto& item : kind->overlapping(code)) units.push_back(item.value);
  }
  for (const auto& [arena, memory] : own_.overlapping(range)) {
    if (memory.unit == nullptr) continue;
    const std::shared_ptr<Unit>* const live =
        (memory.unit->changeable() ? slices_ : modules_).at(memory.unit->range().begin);
    if (live != nullptr && live->get() == memory.unit && std::ranges::count(units, *live) == 0) units.push_back(*live);
  }
  return units;
}

Unit* AddressSpace::unit_for(Address code) const {
  for (const auto* kind : {&modules_, &slices_}) {
    const std::shared_ptr<Unit>* const unit = kind->at(code);
    if (unit != nullptr && (*unit)->covers(code)) return unit->get();
  }
  return nullptr;
}

Unit* AddressSpace::unit_with_arena_at(Address cache) const {
  const OwnMemory* const memory = own_.at(cache);
  if (memory != nullptr && memory->unit != nullptr) return memory->unit;
  // The program may be replacing an arena that a thread has yet to leave.
  const auto holds = [&](const auto& retired) { return retired->unit->arena().range().contains(cache); };
  const auto found = std::ranges::find_if(retired_, holds);
  return found == retired_.end() ? nullptr : (*found)->unit.get();
}

Unit* AddressSpace::unit_with_hints(Address near) {
  while (!with_hints_.empty() && !with_hints_.back()->has_hints()) with_hints_.pop_back();
  if (with_hints_.empty()) return nullptr;
  Unit* const current = unit_with_arena_at(near);
  const bool is_current_live = current != nullptr && unit_for(current->range().begin) == current;
  return is_current_live && current->has_hints() ? current : with_hints_.back();
}

Unit* AddressSpace::discover(Address code, process::Task& task) {
  const std::optional<MapEntry> entry = own_.at(code) == nullptr ? mapping_at(task.tid(), code) : std::nullopt;
  if (!entry || !entry->executable) return nullptr;
  if (entry->range == vsyscall_page) {
    std::unique_ptr<Unit> unit = make_unit(vsyscall_page, false, task);
    if (unit) unit->source().supply(vsyscall_code());
    return add_unit(std::move(unit), {}, task.memory());
  }
  exposure_.add_code(*entry, task.tid());
  services_.translations.note_file(entry->inode);
  if (is_module_text(*entry, exposure_)) return add_module(*entry, code, task);

  // Few programs have code on their heap, so only then does brk stop.
  if (entry->path == "[heap]" && !std::exchange(has_code_on_heap_, true)) watch_syscall(SYS_brk);
  const Address begin{align_down(code.value, slice_size)};
  const std::shared_ptr<Unit>* const slice = slices_.at(begin);
  Unit* const unit =
      slice != nullptr ? slice->get() : add_unit(make_unit({begin, begin + slice_size}, true, task), {}, task.memory());
  if (unit != nullptr) mark_code_pages(*unit, {&*entry, 1});
  return unit;
}

void AddressSpace::refresh_pages(Unit& unit, Address code, Tid tid) const {
  mark_code_pages(unit, mappings_in(tid, {code, code + longest_instruction}));
}

// Among a slice's pages, those of modules are left to their own units. The page after a unit is marked too, since the
// unit's last instruction may reach into it.
void AddressSpace::mark_code_pages(Unit& unit, std::span<const MapEntry> maps) const {
  for (const MapEntry& entry : maps) {
    if (!entry.executable) continue;
    AddressRange pages = entry.range;
    if (unit.changeable() && is_module_text(entry, exposure_)) pages.begin = std::max(pages.begin, unit.range().end);
    unit.source().set_kind(pages, is_stable(entry, exposure_) ? PageKind::stable : PageKind::writable);
  }
}

Unit* AddressSpace::add_module(const MapEntry& text, Address code, process::Task& task) {
  // The kernel may have merged this mapping with one that has a unit already.
  AddressRange range = text.range;
  for (const auto& other : modules_.overlapping(text.range)) {
    if (other.range.end <= code) range.begin = std::max(range.begin, other.range.end);
    if (other.range.begin > code) range.end = std::min(range.end, other.range.begin);
  }
  services_.translations.modules().insert(text.path);
  explain("translating {} at {}", text.path, hex(range.begin));
  const uint64_t content = range == text.range ? Translations::fingerprint(text, task.memory()) : 0;
  // Unpaired returns ask for other things than paired ones do, so they have other hints.
  const uint64_t user = program_ + (codegen_.pairs_calls ? 0 : 1);
  Translations::Key key{content == 0 ? 0 : content ^ std::rotl(user, 1)};
  // Copies of one file have other numbers for their functions.
  if (codegen_.functions != nullptr) key.in_run = 1 + codegen_.functions->function_at(task.pid(), range.begin).id;
  const auto probe = probes_.lower_bound(range.begin);
  const bool has_probes = probe != probes_.end() && probe->first < range.end;
  std::unique_ptr<Unit> unit = make_unit(
      range, false, task, has_probes ? nullptr : services_.translations.take_idle(key, codegen_, range, task.memory()));
  if (unit && unit->statistics().blocks == 0) mark_code_pages(*unit, {&text, 1});
  return add_unit(std::move(unit), key, task.memory());
}

// Null if the task has died.
std::unique_ptr<Unit> AddressSpace::make_unit(AddressRange range, bool changeable, process::Task& task,
                                              std::unique_ptr<Unit> idle) {
  RemoteMemory remote(services_.tracer, task, services_.limits, own_size_);
  for (const AddressRange& arena : std::exchange(to_unmap_, {})) {
    remote.unmap(arena);
    remove_own(arena);
  }
  const uint64_t size = Unit::arena_size(range, changeable, codegen_);
  // Reading the whole map is slow if it is long, and the program seldom has anything where arenas go.
  const auto places = [&](bool again) {
    if (range == vsyscall_page) return Address{};
    std::vector<AddressRange> taken = again ? std::vector<AddressRange>() : taken_for_arenas(changeable);
    for (const MapEntry& entry : again ? process::read_maps(task.tid()) : std::vector<MapEntry>())
      taken.push_back(entry.range);
    return place_arena(taken, range, size);
  };
  constexpr int protection = PROT_READ | PROT_EXEC;
  std::unique_ptr<Unit> unit;
  if (const auto arena = idle ? remote.map_again(idle->arena().memory(), protection, places) : std::nullopt) {
    if (idle->move_to(range.begin, *arena, codegen_, counter_pages_)) unit = std::move(idle);
    if (!unit) remote.unmap({*arena, *arena + size});
  }
  if (!unit) {
    std::optional<SharedMemory> memory = remote.map_shared(size, protection, places);
    if (!memory) return nullptr;
    unit = std::make_unique<Unit>(range, changeable, std::move(*memory), codegen_, counter_pages_);
  }
  if (!changeable) last_module_arena_ = unit->arena().range().begin;
  return unit;
}

// To look for a gap among a thousand libraries' arenas for each new one would take quadratic time. With so many, all
// before the newest counts as taken.
std::vector<AddressRange> AddressSpace::taken_for_arenas(bool changeable) const {
  constexpr size_t most_searched = 64;
  if (changeable || modules_.size() <= most_searched) return own_memory();
  std::vector<AddressRange> taken = own_memory({last_module_arena_, Address{UINT64_MAX}});
  taken.insert(taken.begin(), {Address{}, last_module_arena_});
  return taken;
}

Unit* AddressSpace::add_unit(std::unique_ptr<Unit> unit, Translations::Key key, const process::Memory& memory) {
  if (!unit) return nullptr;
  const AddressRange range = unit->range();
  for (auto probe = probes_.lower_bound(range.begin); probe != probes_.end() && probe->first < range.end; ++probe) {
    unit->add_probe(unit->offset_of(probe->first), probe->second.needs);
  }
  const std::shared_ptr<Unit> added = services_.translations.adopt(std::move(unit), key, memory);
  (added->changeable() ? slices_ : modules_).insert(range, added);
  add_own(added->arena().range(), {.unit = added.get()});
  if (added->has_hints()) with_hints_.push_back(added.get());
  tables_.list(*added, memory, threads_.size() > 1);
  return added.get();
}

std::shared_ptr<AddressSpace::Retired> AddressSpace::retire(const Unit& unit, const process::Memory& memory) {
  tables_.unlist(unit, memory);
  std::erase(with_hints_, &unit);
  auto& kind = unit.changeable() ? slices_ : modules_;
  retired_.push_back(std::make_shared<Retired>(*kind.at(unit.range().begin)));
  kind.erase(unit.range());
  return retired_.back();
}

void AddressSpace::unlink(const process::Memory& memory) const {
  RuntimeTables::forget_targets(memory);
  for (const auto& area : free_areas_) area->forget_returns();
}

void AddressSpace::collect() {
  std::erase_if(retired_, [&](const std::shared_ptr<Retired>& retired) {
    if (retired.use_count() > 1) return false;
    if (retired->is_mapped) {
      to_unmap_.push_back(retired->unit->arena().range());
      own_.insert(to_unmap_.back(), {});
    }
    return true;
  });
}

void AddressSpace::give_up(AddressRange range) {
  std::erase_if(to_unmap_, [&](const AddressRange& arena) {
    if (arena.overlaps(range)) remove_own(arena);
    return arena.overlaps(range);
  });
  for (const auto& retired : retired_) {
    const AddressRange arena = retired->unit->arena().range();
    if (arena.overlaps(range) && std::exchange(retired->is_mapped, false)) remove_own(arena);
  }
}

std::shared_ptr<ThreadArea> AddressSpace::take_area(process::Task& task) {
  if (!free_areas_.empty()) {
    auto area = std::move(free_areas_.back());
    free_areas_.pop_back();
    return area;
  }
  constexpr int protection = PROT_READ | PROT_WRITE;
  const auto places = [&](bool) { return first_area + areas_made_ * TALLY_AREA_SIZE; };
  RemoteMemory remote(services_.tracer, task, services_.limits, own_size_);
  std::optional<SharedMemory> memory = services_.spare_memory.take_area();
  if (const std::optional<Address> place = memory ? remote.map_again(*memory, protection, places) : std::nullopt) {
    memory->move_to(*place);
  } else {
    memory = remote.map_shared(TALLY_AREA_SIZE, protection, places);
  }
  if (!memory) return nullptr;
  ++areas_made_;
  add_own(memory->range(), {.is_fixed = true});
  auto area = std::make_shared<ThreadArea>(std::move(*memory));
  areas_.push_back(area);
  apply_watched(*area);
  return area;
}

void AddressSpace::watch_syscall(long number) {
  const std::bitset<256> before = watched_;
  number == process::SeccompRule::any ? watched_.set() : watched_.set(number & 0xff);
  if (watched_ == before) return;
  for (const auto& area : areas_) {
    if (const std::shared_ptr<ThreadArea> alive = area.lock()) apply_watched(*alive);
  }
}

void AddressSpace::apply_watched(const ThreadArea& area) const {
  for (size_t number = 0; number < watched_.size(); ++number) {
    if (watched_[number]) area.watch_syscall(static_cast<long>(number));
  }
}

void AddressSpace::add_own(AddressRange range, OwnMemory memory) {
  own_.insert(range, memory);
  own_size_ += range.size();
}

void AddressSpace::remove_own(AddressRange range) {
  own_.erase(range);
  own_size_ -= range.size();
}

std::vector<AddressRange> AddressSpace::own_memory(AddressRange within) const {
  std::vector<AddressRange> ranges;
  for (const auto& item : own_.overlapping(within)) ranges.push_back(item.range);
  return ranges;
}

bool AddressSpace::overlaps_fixed_memory(AddressRange range) const {
  auto items = own_.overlapping(range);
  return std::ranges::any_of(items, [](const auto& item) { return item.value.is_fixed; });
}

}  // namespace tally::pmu::translate
