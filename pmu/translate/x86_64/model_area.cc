#include "pmu/translate/x86_64/model_area.h"

#include <sys/mman.h>

#include <utility>

#include "core/error.h"
#include "pmu/tracing/software_counts.h"
#include "pmu/translate/x86_64/model_layout.h"
#include "pmu/translate/x86_64/runtime.h"

extern "C" const uint8_t tally_runtime_model_begin[], tally_runtime_model_last_chance[], tally_runtime_model_trapped[],
    tally_runtime_model_end[], tally_runtime_model_fetch[], tally_runtime_model_data[],
    tally_runtime_model_first_range[], tally_runtime_model_second_range[], tally_runtime_model_mispredicted[];

namespace tally::pmu::translate {
namespace {

// Below the two arguments.
constexpr size_t model_return_address = TALLY_MODEL_END - 3 * sizeof(uint64_t);

static_assert(static_cast<int>(ModelMiss::l1i) == TALLY_MISS_OF_L1I &&
              static_cast<int>(ModelMiss::l1d) == TALLY_MISS_OF_L1D &&
              static_cast<int>(ModelMiss::ll) == TALLY_MISS_OF_LL &&
              static_cast<int>(ModelMiss::branch) == TALLY_MISS_OF_BRANCH);
// The geometry's room is for 8 bytes a line.
constexpr size_t most_first_level_lines = CacheGeometry::first_level_room / sizeof(uint64_t);
static_assert(TALLY_MODEL_L1I_OWNERS + most_first_level_lines * sizeof(uint32_t) <= TALLY_MODEL_L1D_OWNERS &&
              TALLY_MODEL_L1D_OWNERS + most_first_level_lines * sizeof(uint32_t) <= TALLY_MODEL_L1I_ENTRIES &&
              TALLY_MODEL_L1I_ENTRIES + most_first_level_lines * TALLY_ENTRY_SIZE <= TALLY_MODEL_L1D_ENTRIES &&
              TALLY_MODEL_L1D_ENTRIES + most_first_level_lines * TALLY_ENTRY_SIZE <= TALLY_MODEL_LL_TABLE &&
              TALLY_MODEL_LL_TABLE + CacheGeometry::last_level_room <= TALLY_MODEL_TABLES_END);

}  // namespace

void ModelArea::forget() const { std::memset(area_ + TALLY_MODEL, 0, TALLY_MODEL_END - TALLY_MODEL); }

void ModelArea::prepare(const CacheGeometry& geometry, Address address) const {
  if (word(TALLY_MODEL_STACK) != 0) return;
  check_os(::madvise(area_ + TALLY_MODEL_TABLES, TALLY_MODEL_TABLES_END - TALLY_MODEL_TABLES, MADV_REMOVE),
           "empty the modelled caches");
  word(TALLY_MODEL_STACK) = address.value + TALLY_MODEL_END;
  word(TALLY_MODEL_LINE_SIZE) = geometry.line;
  word(TALLY_MODEL_PARKED_STAMP) = stamp_step;
  const FirstLevelTable code = FirstLevelTable::for_code(geometry);
  word(TALLY_MODEL_ENTRY_SHIFT) = code.shift;
  prepare_first_level(TALLY_MODEL_L1I, code, TALLY_MODEL_L1I_OWNERS, TALLY_KEY_IS_DISPLACED);
  prepare_first_level(TALLY_MODEL_L1D, FirstLevelTable::for_data(geometry), TALLY_MODEL_L1D_OWNERS, 0);
  word(TALLY_MODEL_LL_MASK) = uint64_t{geometry.sets(geometry.ll) - 1} * geometry.line;
  word(TALLY_MODEL_LL_SCALE) = geometry.set_stride(geometry.ll) / geometry.line;
  word(TALLY_MODEL_LL_TAGS) = address.value + TALLY_MODEL_LL_TABLE;
  word(TALLY_MODEL_LL_WAYS) = geometry.ll.ways;
  // By ModelCheck::Kind.
  const std::array<const uint8_t*, 6> routines = {tally_runtime_model_fetch,        tally_runtime_model_data,
                                                  tally_runtime_model_first_range,  tally_runtime_model_second_range,
                                                  tally_runtime_model_mispredicted, tally_runtime_model_mispredicted};
  for (size_t kind = 0; kind < routines.size(); ++kind) {
    word(TALLY_MODEL_ROUTINES + kind * sizeof(Address)) = runtime_address(routines[kind]).value;
  }
}

// An empty way has a tag of 0, and is older than any line. So the line at address 0 counts as present until its set is
// full, as it does in the last level.
void ModelArea::prepare_first_level(size_t cache, const FirstLevelTable& table, uint32_t owners,
                                    uint64_t displaced) const {
  half_word(cache + TALLY_L1_ENTRY_MASK) = table.mask;
  half_word(cache + TALLY_L1_ENTRIES) = table.entries;
  half_word(cache + TALLY_L1_SET_MASK) = (table.sets - 1) * TALLY_ENTRY_SIZE;
  half_word(cache + TALLY_L1_WAYS) = table.ways;
  half_word(cache + TALLY_L1_OWNERS) = owners;
  word(cache + TALLY_L1_DISPLACED) = displaced;
  for (uint32_t set = 0; set < table.sets; ++set) {
    for (uint32_t way = 0; way < table.ways; ++way) {
      const uint32_t entry = table.entries + (way * table.sets + set) * TALLY_ENTRY_SIZE;
      half_word(owners + (set * table.ways + way) * sizeof(uint32_t)) = entry;
      word(entry + TALLY_ENTRY_STAMP) = table.ways - way;
    }
  }
}

void ModelArea::take_registers(process::Registers& registers, bool are_lent) const {
  if (std::exchange(word(TALLY_MODEL_IS_INSIDE), 1) != 0) return;
  word(home_offset(Reg::r9)) = registers.raw.r9;
  word(home_offset(Reg::r10)) = registers.raw.r10;
  word(home_offset(Reg::r11)) = registers.raw.r11;
  if (!are_lent) registers.raw.r11 = std::exchange(word(TALLY_MODEL_PARKED_STAMP), 0);
}

void ModelArea::give_back_registers(process::Registers& registers) const {
  if (std::exchange(word(TALLY_MODEL_IS_INSIDE), 0) == 0) return;
  registers.raw.r9 = word(home_offset(Reg::r9));
  registers.raw.r10 = word(home_offset(Reg::r10));
  if (word(TALLY_MODEL_PARKED_STAMP) != 0) return;
  word(TALLY_MODEL_PARKED_STAMP) = std::exchange(registers.raw.r11, word(home_offset(Reg::r11)));
}

void ModelArea::drive_clock(size_t clock, events::Portable event) const {
  if (!events::is_modelled(event)) return;
  for (const ModelMiss miss : {ModelMiss::l1i, ModelMiss::l1d, ModelMiss::ll, ModelMiss::branch}) {
    area_[TALLY_MODEL_WEIGHTS + static_cast<size_t>(miss) * TALLY_MODEL_WEIGHTS_PER_MISS + clock] =
        static_cast<uint8_t>(counts_of(miss)[event]);
  }
  word(TALLY_MODEL_CLOCKS) = std::max<uint64_t>(word(TALLY_MODEL_CLOCKS), clock + 1);
}

Address ModelArea::trap() { return runtime_address(tally_runtime_model_trapped); }

bool ModelArea::will_see_stop(Address pc) {
  return pc >= runtime_address(tally_runtime_model_begin) && pc <= runtime_address(tally_runtime_model_last_chance);
}

void ModelArea::ask_to_stop(bool stop) const { word(TALLY_MODEL_MUST_STOP) = stop ? 1 : 0; }

Address ModelArea::outside_routines(Address pc) const {
  const AddressRange routines{runtime_address(tally_runtime_model_begin), runtime_address(tally_runtime_model_end)};
  return routines.contains(pc) ? Address{word(model_return_address)} : pc;
}

void ModelArea::give_back_flags(process::Registers& registers) const {
  constexpr uint64_t in_ah = 0xd5, overflow = 0x800;
  const uint64_t saved = std::exchange(word(TALLY_MODEL_SPILL_FLAGS), 0);
  if ((saved & 0xff00) == 0) return;
  registers.raw.eflags = (registers.raw.eflags & ~(in_ah | overflow)) | (saved >> 8 & in_ah) | (saved & 1) * overflow;
}

void ModelArea::restore(const ModelCheck& check, process::Registers& registers) const {
  user_regs_struct& raw = registers.raw;
  size_t pushed = model_return_address;
  for (auto* const reg : {&raw.rax, &raw.rcx, &raw.rdx, &raw.rbx, &raw.rsi, &raw.rdi, &raw.r8})
    *reg = word(pushed -= sizeof *reg);
  if (check.holds_flags) raw.rax = word(TALLY_MODEL_SPILL_RAX);
  raw.rsp = std::exchange(raw.r9, word(home_offset(Reg::r9)));
  raw.r10 = word(home_offset(Reg::r10));
  raw.r11 = word(home_offset(Reg::r11));
}

}  // namespace tally::pmu::translate
