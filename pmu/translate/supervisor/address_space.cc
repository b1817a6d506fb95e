#include "pmu/translate/supervisor/address_space.h"

#include <elf.h>
#include <sys/mman.h>
#include <sys/syscall.h>

#include <algorithm>
#include <bit>

#include "core/error.h"
#include "core/log.h"
#include "core/process/startup_table.h"
#include "pmu/translate/supervisor/placement.h"

namespace tally::pmu::translate {
namespace {

using process::MapEntry;

constexpr uint64_t slice_size = 32 << 20;
constexpr uint64_t largest_module = 512 << 20;
constexpr uint64_t largest_arena = 768 << 20;
constexpr uint64_t arena_bytes_per_code_byte = 8;
// Below where the kernel loads position-independent programs, and far above the heap of the others.
constexpr Address first_area{0x5500'0000'0000};

struct DirectoryEntry {
  uint64_t begin;
  uint64_t size;
  uint64_t arena;
};
static_assert(sizeof(DirectoryEntry) == TALLY_DIRECTORY_ENTRY_SIZE);
constexpr size_t most_units = (TALLY_JUMP_TABLE - TALLY_DIRECTORY) / sizeof(DirectoryEntry);

Address directory_entry(size_t index) { return Address{TALLY_DIRECTORY} + index * sizeof(DirectoryEntry); }

void empty_tables(const process::Memory& memory) {
  constexpr size_t table_size = TALLY_CALL_TABLE - TALLY_JUMP_TABLE;
  std::vector<uint64_t> part(8192);
  const Bytes bytes{reinterpret_cast<const uint8_t*>(part.data()), part.size() * sizeof(uint64_t)};
  for (const auto& [table, routine] : {std::pair{TALLY_JUMP_TABLE, &tally_runtime_jump_empty[0]},
                                       std::pair{TALLY_CALL_TABLE, &tally_runtime_call_empty[0]}}) {
    std::ranges::fill(part, runtime_address(routine).value);
    for (size_t done = 0; done < table_size; done += bytes.size()) memory.write(Address{done} + table, bytes);
  }
}

bool is_stable(const MapEntry& entry, const Exposure& exposure) {
  return !entry.writable && !entry.shared && !exposure.covers(entry);
}

bool is_module_text(const MapEntry& entry, const Exposure& exposure) {
  return entry.executable && is_stable(entry, exposure) && (entry.inode != 0 || entry.path == "[vdso]") &&
         entry.range.size() <= largest_module;
}

// A unit's own pages, and the one after them, into which its last instruction may reach.
void mark_code_pages(Unit& unit, std::span<const MapEntry> maps, const Exposure& exposure) {
  for (const MapEntry& entry : maps) {
    if (!entry.executable) continue;
    AddressRange pages = entry.range;
    if (unit.changeable() && is_module_text(entry, exposure)) pages.begin = std::max(pages.begin, unit.range().end);
    unit.source().set_kind(pages, is_stable(entry, exposure) ? PageKind::stable : PageKind::writable);
  }
}

}  // namespace

AddressSpace::AddressSpace(const CodegenOptions& codegen, Translations& translations, process::Tracer& tracer,
                           process::Task& task)
    : codegen_(&codegen), translations_(&translations), tracer_(&tracer) {
  const std::vector<MapEntry> maps = process::read_maps(task.tid());
  const MapEntry* text = process::entry_at(maps, {process::StartupTable(task).auxiliary(AT_ENTRY).value_or(0)});
  if (text != nullptr) program_ = Translations::fingerprint(maps, *text, task.memory());

  process::RemoteSyscalls remote(tracer, task);
  const int64_t mapped = remote.call(SYS_mmap, {TALLY_RUNTIME, runtime_range.size(), PROT_READ | PROT_WRITE,
                                                MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED_NOREPLACE, ~uint64_t{0}, 0});
  if (mapped == -ESRCH) return;
  if (mapped != TALLY_RUNTIME) {
    throw Error(fmt::format("the translate engine needs the addresses from {} to {}, which {} does not leave free",
                            hex(runtime_range.begin), hex(runtime_range.end), task.name()),
                "link it at a higher address, lower vm.mmap_min_addr, or use --engine step");
  }
  task.memory().write(runtime_range.begin, runtime_code());
  empty_tables(task.memory());
  check_remote(remote.call(SYS_mprotect, {TALLY_RUNTIME, Source::page_bytes, PROT_READ | PROT_EXEC}),
               "map executable memory");
}

std::shared_ptr<AddressSpace> AddressSpace::fork(process::Task& child) const {
  std::shared_ptr<AddressSpace> copy(new AddressSpace(*this));
  copy->retired_.clear();
  copy->free_areas_.clear();
  copy->threads_.clear();

  // Other threads may have changed our list since the fork, so the child's own directory says what it has.
  const process::Memory& memory = child.memory();
  copy->directory_.assign(
      std::min<size_t>(memory.read_value<uint64_t>({TALLY_DIRECTORY_COUNT}).value_or(0), most_units), nullptr);
  copy->units_.clear();
  bool dropped = false;
  for (size_t i = 0; i < copy->directory_.size(); ++i) {
    const DirectoryEntry entry = memory.read_value<DirectoryEntry>(directory_entry(i)).value_or(DirectoryEntry{});
    if (entry.size == 0) continue;
    const auto found =
        std::ranges::find(units_, entry.arena, [](const auto& unit) { return unit->arena().range().begin.value; });
    if (found != units_.end() && !(*found)->changeable()) {
      copy->directory_[i] = copy->units_.emplace_back(*found).get();
      continue;
    }
    if (found != units_.end()) copy->to_unmap_.push_back((*found)->arena().range());
    memory.write_value(directory_entry(i), DirectoryEntry{});
    dropped = true;
  }
  if (dropped) empty_tables(memory);
  return copy;
}

Unit* AddressSpace::unit_for(Address code) const {
  const auto found = std::ranges::find_if(units_, [&](const auto& unit) { return unit->covers(code); });
  return found == units_.end() ? nullptr : found->get();
}

bool AddressSpace::take_hint(Address near, const process::Task& reader) const {
  Unit* chosen = nullptr;
  for (const auto& unit : units_) {
    if (unit->has_hints() && (chosen == nullptr || unit->arena().range().contains(near))) chosen = unit.get();
  }
  if (chosen != nullptr) chosen->take_hint(reader);
  return chosen != nullptr;
}

Unit* AddressSpace::unit_with_arena_at(Address cache) const {
  for (const auto& unit : units_) {
    if (unit->arena().range().contains(cache)) return unit.get();
  }
  for (const auto& retired : retired_) {
    if (retired->unit->arena().range().contains(cache)) return retired->unit.get();
  }
  return nullptr;
}

Unit* AddressSpace::discover(Address code, process::Task& task) {
  const std::vector<MapEntry> maps = process::read_maps(task.tid());
  const MapEntry* entry = process::entry_at(maps, code);
  if (entry == nullptr || !entry->executable || entry->path == "[vsyscall]") return nullptr;
  if (runtime_range.contains(code) || unit_with_arena_at(code) != nullptr) return nullptr;
  exposure_.add_code(*entry, maps, task.tid());
  if (is_module_text(*entry, exposure_)) return add_module(maps, *entry, code, task);

  const Address begin{align_down(code.value, slice_size)};
  const auto slice = std::ranges::find_if(
      units_, [&](const auto& unit) { return unit->changeable() && unit->range().begin == begin; });
  if (slice == units_.end()) return add_unit({begin, begin + slice_size}, std::nullopt, maps, task);
  mark_code_pages(**slice, maps, exposure_);
  return slice->get();
}

Unit* AddressSpace::add_module(std::span<const MapEntry> maps, const MapEntry& text, Address code,
                               process::Task& task) {
  // The kernel may have merged this mapping with one that has a unit already.
  AddressRange range = text.range;
  for (const auto& unit : units_) {
    if (unit->changeable()) continue;
    if (unit->range().end <= code) range.begin = std::max(range.begin, unit->range().end);
    if (unit->range().begin > code) range.end = std::min(range.end, unit->range().begin);
  }
  translations_->modules().insert(text.path);
  explain("translating {} at {}", text.path, hex(range.begin));
  const uint64_t content = range == text.range ? Translations::fingerprint(maps, text, task.memory()) : 0;
  // Unpaired returns ask for other things than paired ones do.
  const uint64_t user = program_ + (codegen_->pairs_calls ? 0 : 1);
  return add_unit(range, content == 0 ? 0 : content ^ std::rotl(user, 1), maps, task);
}

Unit* AddressSpace::add_unit(AddressRange range, std::optional<uint64_t> module_key, std::span<const MapEntry> maps,
                             process::Task& task) {
  const uint64_t code_size = module_key ? range.size() : range.size() / 4;
  const uint64_t size =
      align_up(std::min(code_size * arena_bytes_per_code_byte, largest_arena) + 3 * Unit::least_room(*codegen_),
               Source::page_bytes);
  process::RemoteSyscalls remote(*tracer_, task, syscall_instruction());
  for (const AddressRange& arena : std::exchange(to_unmap_, {}))
    remote.call(SYS_munmap, {arena.begin.value, arena.size()});
  SharedMemory memory(remote, task, place_arena(maps, range, size), size, PROT_READ | PROT_EXEC);
  if (!memory) return nullptr;

  auto unit = std::make_unique<Unit>(range, !module_key, std::move(memory), *codegen_, counter_pages_);
  mark_code_pages(*unit, maps, exposure_);
  for (auto probe = probes_.lower_bound(range.begin); probe != probes_.end() && *probe < range.end; ++probe) {
    unit->add_probe(unit->offset_of(*probe));
  }
  Unit& added = *units_.emplace_back(translations_->adopt(std::move(unit), module_key.value_or(0), task.memory()));
  list(added, task.memory());
  return &added;
}

void AddressSpace::list(const Unit& unit, const process::Memory& memory) {
  // Another thread could be half-way through reading a vacant entry.
  auto place = threads_.size() > 1 ? directory_.end() : std::ranges::find(directory_, nullptr);
  if (place == directory_.end() && directory_.size() == most_units) place = std::ranges::find(directory_, nullptr);
  const auto index = static_cast<size_t>(place - directory_.begin());
  if (index == most_units) {
    throw Error(fmt::format("the program has more than {} pieces of code mapped", most_units), "use --engine step");
  }
  if (index == directory_.size()) directory_.emplace_back();
  directory_[index] = &unit;
  memory.write_value(directory_entry(index),
                     DirectoryEntry{unit.range().begin.value, unit.range().size(), unit.arena().range().begin.value});
  memory.write_value({TALLY_DIRECTORY_COUNT}, uint64_t{directory_.size()});
}

std::shared_ptr<AddressSpace::Retired> AddressSpace::retire(const Unit& unit, const process::Memory& memory) {
  const auto listed = std::ranges::find(directory_, &unit);
  *listed = nullptr;
  memory.write_value(directory_entry(listed - directory_.begin()) + offsetof(DirectoryEntry, size), uint64_t{0});
  const auto live = std::ranges::find(units_, &unit, &std::shared_ptr<Unit>::get);
  retired_.push_back(std::make_shared<Retired>(std::move(*live)));
  units_.erase(live);
  return retired_.back();
}

void AddressSpace::unlink(const Retired& retired, const process::Memory& memory) const {
  empty_tables(memory);
  for (const auto& area : free_areas_) area->forget_returns(retired.unit->range());
}

void AddressSpace::collect() {
  std::erase_if(retired_, [&](const std::shared_ptr<Retired>& retired) {
    if (retired.use_count() > 1) return false;
    if (retired->mapped) to_unmap_.push_back(retired->unit->arena().range());
    return true;
  });
}

void AddressSpace::give_up(AddressRange range) {
  std::erase_if(to_unmap_, [&](const AddressRange& arena) { return arena.overlaps(range); });
  for (const auto& retired : retired_) {
    if (retired->unit->arena().range().overlaps(range)) retired->mapped = false;
  }
}

std::shared_ptr<ThreadArea> AddressSpace::take_area(process::Task& task) {
  if (!free_areas_.empty()) {
    auto area = std::move(free_areas_.back());
    free_areas_.pop_back();
    return area;
  }
  process::RemoteSyscalls remote(*tracer_, task, syscall_instruction());
  SharedMemory memory(remote, task, first_area + areas_.size() * TALLY_AREA_SIZE, TALLY_AREA_SIZE,
                      PROT_READ | PROT_WRITE);
  if (!memory) return nullptr;
  areas_.push_back(memory.range());
  return std::make_shared<ThreadArea>(std::move(memory));
}

bool AddressSpace::needs(AddressRange range) const {
  return range.overlaps(runtime_range) ||
         std::ranges::any_of(areas_, [&](const AddressRange& area) { return area.overlaps(range); });
}

std::vector<AddressRange> AddressSpace::own_memory() const {
  std::vector<AddressRange> ranges = areas_;
  ranges.push_back(runtime_range);
  ranges.insert(ranges.end(), to_unmap_.begin(), to_unmap_.end());
  for (const auto& unit : units_) ranges.push_back(unit->arena().range());
  for (const auto& retired : retired_) ranges.push_back(retired->unit->arena().range());
  return ranges;
}

}  // namespace tally::pmu::translate
