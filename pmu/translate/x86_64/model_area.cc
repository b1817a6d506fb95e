#include "pmu/translate/x86_64/model_area.h"

#include <sys/mman.h>

#include <utility>

#include "core/error.h"
#include "pmu/tracing/software_counts.h"
#include "pmu/translate/x86_64/model_layout.h"
#include "pmu/translate/x86_64/runtime.h"

extern "C" const uint8_t tally_runtime_model_begin[], tally_runtime_model_last_chance[], tally_runtime_model_trapped[],
    tally_runtime_model_end[], tally_runtime_model_fetch[], tally_runtime_model_data[],
    tally_runtime_model_first_range[], tally_runtime_model_second_range[], tally_runtime_model_direction[],
    tally_runtime_model_target[];

namespace tally::pmu::translate {
namespace {

// Below the three arguments.
constexpr size_t model_return_address = TALLY_MODEL_END - 4 * sizeof(uint64_t);

static_assert(static_cast<int>(ModelMiss::l1i) == TALLY_MISS_OF_L1I &&
              static_cast<int>(ModelMiss::l1d) == TALLY_MISS_OF_L1D &&
              static_cast<int>(ModelMiss::ll) == TALLY_MISS_OF_LL &&
              static_cast<int>(ModelMiss::branch) == TALLY_MISS_OF_BRANCH);
static_assert(TALLY_MODEL_L1D_TAGS + CacheGeometry::first_level_room <= TALLY_MODEL_L1I_TAGS &&
              TALLY_MODEL_L1I_TAGS + CacheGeometry::first_level_room <= TALLY_MODEL_RECENT_FETCHES &&
              TALLY_MODEL_LL_TAGS + CacheGeometry::last_level_room <= TALLY_MODEL_L1I_STAMPS &&
              TALLY_MODEL_L1I_STAMPS + CacheGeometry::first_level_room <= TALLY_MODEL_PRESENT_LINES);

}  // namespace

void ModelArea::forget() const { std::memset(area_ + TALLY_MODEL, 0, TALLY_MODEL_END - TALLY_MODEL); }

void ModelArea::prepare(const CacheGeometry& geometry, Address address) const {
  if (word(TALLY_MODEL_STACK) != 0) return;
  check_os(::madvise(area_ + TALLY_MODEL_TABLES, TALLY_MODEL_TABLES_END - TALLY_MODEL_TABLES, MADV_REMOVE),
           "empty the modelled caches");
  word(TALLY_MODEL_STACK) = address.value + TALLY_MODEL_END;
  word(TALLY_MODEL_LINE_SIZE) = geometry.line;
  const auto describe = [&](size_t cache, const CacheGeometry::Level& level, uint64_t tags) {
    word(cache + TALLY_CACHE_MASK) = uint64_t{geometry.sets(level) - 1} * geometry.line;
    word(cache + TALLY_CACHE_SCALE) = geometry.set_stride(level) / geometry.line;
    word(cache + TALLY_CACHE_TAGS) = address.value + tags;
    word(cache + TALLY_CACHE_WAYS) = level.ways;
  };
  describe(TALLY_MODEL_L1I, geometry.l1i, TALLY_MODEL_L1I_TAGS);
  describe(TALLY_MODEL_L1D, geometry.l1d, TALLY_MODEL_L1D_TAGS);
  describe(TALLY_MODEL_LL, geometry.ll, TALLY_MODEL_LL_TAGS);
  // By ModelCheck::Kind.
  const std::array<const uint8_t*, 6> routines = {tally_runtime_model_fetch,       tally_runtime_model_data,
                                                  tally_runtime_model_first_range, tally_runtime_model_second_range,
                                                  tally_runtime_model_direction,   tally_runtime_model_target};
  for (size_t kind = 0; kind < routines.size(); ++kind) {
    word(TALLY_MODEL_ROUTINES + kind * sizeof(Address)) = runtime_address(routines[kind]).value;
  }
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
  if (saved == 0) return;
  registers.raw.eflags = (registers.raw.eflags & ~(in_ah | overflow)) | (saved >> 8 & in_ah) | (saved & 1) * overflow;
}

void ModelArea::restore(const ModelCheck& check, process::Registers& registers) const {
  user_regs_struct& raw = registers.raw;
  size_t pushed = model_return_address;
  for (auto* const reg : {&raw.rax, &raw.rcx, &raw.rdx, &raw.rsi, &raw.rdi, &raw.r11})
    *reg = word(pushed -= sizeof *reg);
  raw.rsp = word(TALLY_MODEL_SPILL_RSP);
  if (check.holds_flags) raw.rax = word(TALLY_MODEL_SPILL_RAX);
  if (!check.scratch) return;
  const size_t number = static_cast<size_t>(*check.scratch) % 4;
  *std::array{&raw.r8, &raw.r9, &raw.r10, &raw.r11}[number] = word(TALLY_MODEL_SPILLS + number * sizeof(uint64_t));
}

}  // namespace tally::pmu::translate
