#include "events/builtin_events.h"

#include <fmt/core.h>
#include <linux/perf_event.h>

#include <array>

#include "core/text.h"

namespace tally::events {
namespace {

struct PortableName {
  std::string_view name;
  Portable event;
  std::string_view description;
};

constexpr auto portable_names = std::to_array<PortableName>({
    {"instructions", Portable::instructions, "Retired user-mode instructions"},
    {"branches", Portable::branches, "Jumps, conditional jumps, calls and returns"},
    {"cond-branches", Portable::cond_branches, "Conditional jumps, taken or not"},
    {"taken-branches", Portable::taken_branches, "Branches that were taken"},
    {"calls", Portable::calls, "Call instructions"},
    {"returns", Portable::returns, "Return instructions"},
    {"ticks", Portable::ticks, "rr's clock on this CPU; cond-branches in the software engines"},
    {"loads", Portable::loads, "Instructions that read data memory"},
    {"stores", Portable::stores, "Instructions that write data memory"},
    {"model-l1i-misses", Portable::model_l1i_misses, "Misses of a modelled first-level instruction cache"},
    {"model-l1d-misses", Portable::model_l1d_misses, "Misses of a modelled first-level data cache"},
    {"model-ll-misses", Portable::model_ll_misses, "Misses of a modelled last-level cache, for code and data"},
    {"model-branch-misses", Portable::model_branch_misses, "Jumps and calls that a modelled predictor gets wrong"},
    {"model-cycles", Portable::model_cycles, "First-level hits + 5 x last-level hits + 35 x last-level misses"},
});

struct GenericName {
  std::string_view name;
  std::string_view other_name;
  uint32_t type;
  uint64_t config;
  std::string_view description;
};

constexpr uint32_t hardware = PERF_TYPE_HARDWARE;
constexpr uint32_t software = PERF_TYPE_SOFTWARE;

constexpr auto generic_names = std::to_array<GenericName>({
    {"cpu-clock", "", software, PERF_COUNT_SW_CPU_CLOCK, "Time on a CPU, by that CPU's timer"},
    {"task-clock", "", software, PERF_COUNT_SW_TASK_CLOCK, "Time on a CPU, by the scheduler's clock"},
    {"page-faults", "faults", software, PERF_COUNT_SW_PAGE_FAULTS, "Page faults of user-mode instructions"},
    {"minor-faults", "", software, PERF_COUNT_SW_PAGE_FAULTS_MIN, "Page faults that needed no I/O"},
    {"major-faults", "", software, PERF_COUNT_SW_PAGE_FAULTS_MAJ, "Page faults that waited for I/O"},
    {"context-switches", "cs", software, PERF_COUNT_SW_CONTEXT_SWITCHES, "Times that a thread left a CPU"},
    {"cpu-migrations", "migrations", software, PERF_COUNT_SW_CPU_MIGRATIONS, "Moves from one CPU to another"},
    {"cgroup-switches", "", software, PERF_COUNT_SW_CGROUP_SWITCHES, "Context switches to another cgroup"},
    {"alignment-faults", "", software, PERF_COUNT_SW_ALIGNMENT_FAULTS, "Unaligned accesses that the kernel mended"},
    {"emulation-faults", "", software, PERF_COUNT_SW_EMULATION_FAULTS, "Instructions that the kernel emulated"},
    {"cycles", "cpu-cycles", hardware, PERF_COUNT_HW_CPU_CYCLES, "Core clock cycles"},
    {"ref-cycles", "", hardware, PERF_COUNT_HW_REF_CPU_CYCLES, "Cycles at a fixed rate, whatever the core's speed"},
    {"bus-cycles", "", hardware, PERF_COUNT_HW_BUS_CYCLES, "Bus clock cycles"},
    {"branch-instructions", "", hardware, PERF_COUNT_HW_BRANCH_INSTRUCTIONS, "Branches, as this PMU defines them"},
    {"branch-misses", "", hardware, PERF_COUNT_HW_BRANCH_MISSES, "Mispredicted branches"},
    {"cache-references", "", hardware, PERF_COUNT_HW_CACHE_REFERENCES, "Cache accesses, usually of the last level"},
    {"cache-misses", "", hardware, PERF_COUNT_HW_CACHE_MISSES, "Cache misses, usually of the last level"},
    {"stalled-cycles-frontend", "idle-cycles-frontend", hardware, PERF_COUNT_HW_STALLED_CYCLES_FRONTEND,
     "Cycles with no instruction to issue"},
    {"stalled-cycles-backend", "idle-cycles-backend", hardware, PERF_COUNT_HW_STALLED_CYCLES_BACKEND,
     "Cycles in which no instruction could be taken on"},
});

// Each array is in the order of the kernel's numbers.
constexpr std::array<std::string_view, 7> cache_names = {"L1-dcache", "L1-icache", "LLC", "dTLB",
                                                         "iTLB",      "branch",    "node"};
constexpr std::array<std::string_view, 7> cache_titles = {
    "level 1 data cache", "level 1 instruction cache", "last-level cache", "data TLB",
    "instruction TLB",    "branch predictor",          "local NUMA node"};
constexpr std::array<std::string_view, 3> cache_operations = {"load", "store", "prefetch"};

struct CacheName {
  std::string name;
  uint64_t config;
  std::string description;
};

std::vector<CacheName> cache_event_names() {
  std::vector<CacheName> names;
  for (size_t cache = 0; cache < cache_names.size(); ++cache) {
    for (size_t op = 0; op < cache_operations.size(); ++op) {
      const bool only_loads = cache == PERF_COUNT_HW_CACHE_ITLB || cache == PERF_COUNT_HW_CACHE_BPU;
      if (only_loads && op != PERF_COUNT_HW_CACHE_OP_READ) continue;
      if (cache == PERF_COUNT_HW_CACHE_L1I && op == PERF_COUNT_HW_CACHE_OP_WRITE) continue;
      const std::string plural = fmt::format("{}{}s", cache_operations[op], op == 2 ? "e" : "");
      const uint64_t config = cache | op << 8;
      names.push_back({fmt::format("{}-{}", cache_names[cache], plural), config,
                       fmt::format("All {} of the {}", plural, cache_titles[cache])});
      names.push_back({fmt::format("{}-{}-misses", cache_names[cache], cache_operations[op]),
                       config | PERF_COUNT_HW_CACHE_RESULT_MISS << 16,
                       fmt::format("The {} that missed the {}", plural, cache_titles[cache])});
    }
  }
  return names;
}

Event generic_event(uint32_t type, uint64_t config) {
  Encoding encoding{.type = type, .config = config};
  encoding.kernel = happens_in_kernel(encoding);
  encoding.kernel_if_allowed = is_clock(encoding);
  Event event{.encodings = {encoding}};
  if (is_clock(encoding)) event.unit = "ns";
  if (type == software && config == PERF_COUNT_SW_PAGE_FAULTS) event.program = {ProgramEvent::page_fault, ""};
  return event;
}

Event portable_event(Portable portable) {
  Event event;
  if (portable == Portable::instructions) event = generic_event(hardware, PERF_COUNT_HW_INSTRUCTIONS);
  if (portable == Portable::branches) event = generic_event(hardware, PERF_COUNT_HW_BRANCH_INSTRUCTIONS);
  event.portable = portable;
  return event;
}

}  // namespace

std::optional<Event> find_builtin_event(std::string_view name) {
  if (name.empty()) return std::nullopt;
  for (const PortableName& portable : portable_names) {
    if (portable.name == name) return portable_event(portable.event);
  }
  for (const GenericName& generic : generic_names) {
    if (generic.name == name || generic.other_name == name) return generic_event(generic.type, generic.config);
  }
  if (name == "allocations") return Event{.program = ProgramEvent{ProgramEvent::allocation, ""}};
  if (name == "allocated-bytes") return Event{.program = ProgramEvent{ProgramEvent::allocated_bytes, ""}};
  if (name == "thread-time") {
    Event event = generic_event(software, PERF_COUNT_SW_CPU_CLOCK);
    event.wall_clock = true;
    return event;
  }
  for (const CacheName& cache : cache_event_names()) {
    if (to_lower(cache.name) == name) return generic_event(PERF_TYPE_HW_CACHE, cache.config);
  }
  return std::nullopt;
}

std::vector<Listing> list_builtin_events() {
  std::vector<Listing> all;
  all.reserve(portable_names.size());
  for (const PortableName& portable : portable_names) {
    all.push_back({std::string(portable.name), "portable", std::string(portable.description)});
  }
  all.insert(all.end(),
             {{"call:FUNC[@MODULE]", "program", "Each entry to a function", true},
              {"line:FILE:N", "program", "Each arrival at a source line", true},
              {"write:VAR", "program", "Each write to a variable, member or element, or to 0xADDR/LEN", true},
              {"access:VAR", "program", "Each read or write of a variable, or of 0xADDR/LEN", true},
              {"syscall:NAME", "program", "Each system call", true},
              {"signal:NAME", "program", "Each delivered signal", true},
              {"allocations", "program", "Each successful allocation by malloc, new and their relatives"},
              {"allocated-bytes", "program", "The bytes that those allocations asked for"},
              {"mem:0xADDR[/LEN][:w|rw|x]", "software", "Each hit of a hardware breakpoint", true},
              {"thread-time", "software", "Time that passes for a thread, running or blocked; record only"}});
  for (const GenericName& generic : generic_names) {
    std::string description(generic.description);
    if (!generic.other_name.empty()) description += fmt::format(" (also '{}')", generic.other_name);
    all.push_back({std::string(generic.name), generic.type == software ? "software" : "hardware", description});
  }
  for (CacheName& cache : cache_event_names()) all.push_back({cache.name, "cache", cache.description});
  return all;
}

bool happens_in_kernel(const Encoding& encoding) {
  if (encoding.type != software) return encoding.type == PERF_TYPE_TRACEPOINT;
  return encoding.config == PERF_COUNT_SW_CONTEXT_SWITCHES || encoding.config == PERF_COUNT_SW_CPU_MIGRATIONS ||
         encoding.config == PERF_COUNT_SW_CGROUP_SWITCHES;
}

bool is_clock(const Encoding& encoding) {
  return encoding.type == software &&
         (encoding.config == PERF_COUNT_SW_CPU_CLOCK || encoding.config == PERF_COUNT_SW_TASK_CLOCK);
}

}  // namespace tally::events
