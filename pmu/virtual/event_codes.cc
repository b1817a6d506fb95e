#include "pmu/virtual/event_codes.h"

#include <fmt/core.h>

#include <algorithm>

#include "events/cpu_table.h"

namespace tally::pmu::vpmu {
namespace {

using events::Portable;

// Linux sets the bits for privilege, interrupts and enabling itself.
constexpr uint64_t kernel_bits = 0x530000;
constexpr uint64_t in_transaction = uint64_t{1} << 32;
constexpr uint64_t checkpointed_transaction = uint64_t{1} << 33;

using CodeTable = std::map<uint64_t, Formula>;

Formula taken_conditional_branches() {
  return {{Portable::cond_branches, Portable::taken_branches}, {Portable::branches}};
}
Formula untaken_branches() { return {{Portable::branches}, {Portable::taken_branches}}; }

// Far transfers are no branches to the translate engine, so the event that rr subtracts for them stays at 0. So does
// the one for speculation past locks.
//
// AMD counts loads and stores only as they are dispatched. Unit mask 4 adds the operations that do both.
CodeTable amd_codes() {
  const Formula loads{.added = {Portable::loads}, .is_speculative = true};
  const Formula stores{.added = {Portable::stores}, .is_speculative = true};
  return {{0xc0, {{Portable::instructions}}},
          {0xc2, {{Portable::branches}}},
          {0xc4, {{Portable::taken_branches}}},
          {0xc6, {}},
          {0xc8, {{Portable::returns}}},
          {0xd1, {{Portable::cond_branches}}},
          {0x0129, loads},
          {0x0529, loads},
          {0x0229, stores},
          {0x0629, stores},
          {0x0825, {}}};
}

// The unit masks of BR_INST_RETIRED have had four meanings, which the code for ticks tells apart.
CodeTable intel_codes(uint64_t ticks, const events::Core* core) {
  CodeTable codes = {{0x00c0, {{Portable::instructions}}}, {0x01c0, {{Portable::instructions}}},
                     {0x0100, {{Portable::instructions}}}, {0x00c4, {{Portable::branches}}},
                     {0x81d0, {{Portable::loads}}},        {0x82d0, {{Portable::stores}}}};
  if (ticks == 0x7ec4) {
    codes.insert(
        {{0xfec4, taken_conditional_branches()}, {0xf9c4, {{Portable::calls}}}, {0xf7c4, {{Portable::returns}}}});
    return codes;
  }
  codes.insert({{0x02c4, {{Portable::calls}}},
                {0x08c4, {{Portable::returns}}},
                {0x10c4, untaken_branches()},
                {0x20c4, {{Portable::taken_branches}}}});
  if (ticks == 0x11c4) codes.emplace(0x01c4, taken_conditional_branches());
  if (ticks == 0x01c4) codes.emplace(0x04c4, Formula{{Portable::branches}});
  if (core != nullptr && (core->libpfm_pmu == "nhm" || core->libpfm_pmu == "wsm")) {
    codes.insert({{0x010b, {{Portable::loads}}}, {0x020b, {{Portable::stores}}}});
  }
  return codes;
}

std::optional<Formula> raw_formula(uint64_t config, const host::CpuId& cpu, const sim::Model& model) {
  const bool is_intel = cpu.vendor == "intel";
  const uint64_t modifiers = is_intel ? config & (in_transaction | checkpointed_transaction) : 0;
  const uint64_t code = config & ~kernel_bits & ~modifiers;
  const events::Core* const core = events::look_up_cpu(cpu).core();
  const bool is_known = model.tick_config == 0 && core != nullptr && core->ticks;
  // A CPU that no table has is taken to count like its vendor's recent ones.
  const uint64_t usual = model.tick_config != 0 ? model.tick_config : is_intel ? 0x11c4 : 0xd1;
  const uint64_t ticks = (is_known ? core->ticks->config : usual) & ~kernel_bits;

  CodeTable codes = is_intel ? intel_codes(ticks, core) : amd_codes();
  codes[ticks] = model.ticks_only_if_taken ? taken_conditional_branches()
                                           : Formula{{is_known ? core->ticks->counts : Portable::cond_branches}};
  codes[ticks].is_tick = true;
  const auto found = codes.find(code);
  if (found == codes.end()) return std::nullopt;
  // Translated code aborts each transaction as it begins.
  if ((modifiers & in_transaction) != 0) return Formula{};
  found->second.is_checkpointed = modifiers != 0;
  return found->second;
}

bool is_offered(const Formula& formula, sim::Model::Offered offered) {
  if (offered == sim::Model::Offered::all || formula.is_just(Portable::instructions)) return true;
  return offered == sim::Model::Offered::architectural && formula.is_just(Portable::branches);
}

constexpr uint64_t cache_event(uint64_t cache, uint64_t operation, uint64_t result) {
  return cache | operation << 8 | result << 16;
}

// The models do not tell a read's miss from a write's.
CodeTable modelled_codes(uint32_t type, bool is_intel) {
  const Formula cycles{{Portable::model_cycles}}, wrong_branches{{Portable::model_branch_misses}};
  const Formula last_level{{Portable::model_l1i_misses, Portable::model_l1d_misses}},
      misses{{Portable::model_ll_misses}};
  if (type == PERF_TYPE_HARDWARE) {
    return {{PERF_COUNT_HW_CPU_CYCLES, cycles},
            {PERF_COUNT_HW_CACHE_REFERENCES, last_level},
            {PERF_COUNT_HW_CACHE_MISSES, misses},
            {PERF_COUNT_HW_BRANCH_MISSES, wrong_branches}};
  }
  if (type == PERF_TYPE_RAW) {
    return is_intel ? CodeTable{{0x003c, cycles},
                                {0x0200, cycles},
                                {0x4f2e, last_level},
                                {0x412e, misses},
                                {0x00c5, wrong_branches}}
                    : CodeTable{{0x76, cycles}, {0xc3, wrong_branches}};
  }
  constexpr uint64_t read = PERF_COUNT_HW_CACHE_OP_READ, write = PERF_COUNT_HW_CACHE_OP_WRITE;
  constexpr uint64_t access = PERF_COUNT_HW_CACHE_RESULT_ACCESS, miss = PERF_COUNT_HW_CACHE_RESULT_MISS;
  return {{cache_event(PERF_COUNT_HW_CACHE_L1D, read, access), {{Portable::loads}}},
          {cache_event(PERF_COUNT_HW_CACHE_L1D, write, access), {{Portable::stores}}},
          {cache_event(PERF_COUNT_HW_CACHE_L1D, read, miss), {{Portable::model_l1d_misses}}},
          {cache_event(PERF_COUNT_HW_CACHE_L1I, read, miss), {{Portable::model_l1i_misses}}},
          {cache_event(PERF_COUNT_HW_CACHE_LL, read, access), last_level},
          {cache_event(PERF_COUNT_HW_CACHE_LL, read, miss), misses},
          {cache_event(PERF_COUNT_HW_CACHE_BPU, read, access), {{Portable::branches}}},
          {cache_event(PERF_COUNT_HW_CACHE_BPU, read, miss), wrong_branches}};
}

}  // namespace

std::optional<Formula> modelled_formula_for(const perf_event_attr& attr, const host::CpuId& cpu) {
  const CodeTable codes = modelled_codes(attr.type, cpu.vendor == "intel");
  const auto found =
      codes.find(attr.type == PERF_TYPE_RAW ? attr.config & ~kernel_bits : attr.config & PERF_HW_EVENT_MASK);
  if (found == codes.end()) return std::nullopt;
  return attr.exclude_user ? Formula{} : found->second;
}

bool is_hardware_event(const perf_event_attr& attr) {
  return attr.type == PERF_TYPE_HARDWARE || attr.type == PERF_TYPE_HW_CACHE || attr.type == PERF_TYPE_RAW;
}

bool asks_for_cycles(const perf_event_attr& attr) {
  return attr.type == PERF_TYPE_HARDWARE && (attr.config & PERF_HW_EVENT_MASK) == PERF_COUNT_HW_CPU_CYCLES;
}

std::optional<Formula> formula_for(const perf_event_attr& attr, const host::CpuId& cpu, const sim::Model& model) {
  std::optional<Formula> formula;
  if (attr.type == PERF_TYPE_RAW) {
    formula = raw_formula(attr.config, cpu, model);
  } else if (const uint64_t pmu = attr.config >> PERF_PMU_TYPE_SHIFT;
             attr.type == PERF_TYPE_HARDWARE && (pmu == 0 || pmu == PERF_TYPE_RAW)) {
    const uint64_t generic = attr.config & PERF_HW_EVENT_MASK;
    if (generic == PERF_COUNT_HW_INSTRUCTIONS) formula = {{Portable::instructions}};
    if (generic == PERF_COUNT_HW_BRANCH_INSTRUCTIONS) formula = {{Portable::branches}};
  }
  if (formula && (attr.exclude_user || !is_offered(*formula, model.offered))) return Formula{};
  return formula;
}

std::string name_of_event(const perf_event_attr& attr) {
  constexpr std::array generic = {
      "cycles",        "instructions", "cache-references",        "cache-misses",           "branches",
      "branch-misses", "bus-cycles",   "stalled-cycles-frontend", "stalled-cycles-backend", "ref-cycles"};
  if (attr.type == PERF_TYPE_HW_CACHE) return "cache events";
  const uint64_t number = attr.config & PERF_HW_EVENT_MASK;
  if (attr.type == PERF_TYPE_HARDWARE && number < generic.size()) return generic[number];
  return fmt::format("the {} event {:#x}", attr.type == PERF_TYPE_RAW ? "raw" : "generic", attr.config);
}

std::vector<std::pair<std::string, std::string>> named_events(const host::CpuId& cpu) {
  return {{"instructions", "event=0xc0"}, {"branch-instructions", cpu.vendor == "intel" ? "event=0xc4" : "event=0xc2"}};
}

}  // namespace tally::pmu::vpmu
