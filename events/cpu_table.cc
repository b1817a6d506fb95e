#include "events/cpu_table.h"

#include <linux/perf_event.h>

#include <algorithm>

#include "core/error.h"
#include "core/suggest.h"
#include "core/text.h"
#include "embedded/cpus.h"

namespace tally::events {
namespace {

// A row that gives the core of some CPUs.
struct ModelRow {
  bool is_chip = false;
  bool is_rr = false;
  std::string_view vendor;
  std::string_view variety;
  std::optional<uint64_t> family;  // none for any
  std::string_view models;
  size_t core = 0;
  RrRelease first;
  std::optional<RrRelease> last;
};

struct CpuTable {
  std::vector<Core> cores;
  std::vector<ModelRow> rows;
};

using TableFields = std::vector<std::string_view>;

Core parse_core_row(const TableFields& fields) {
  Core core{std::string(fields[1]), {}, {}, parse_unsigned(fields[4]).value(), std::string(fields[5]), {},
            std::string(fields[7])};
  for (const std::string_view trait : split_words(fields[6])) core.traits.emplace_back(trait);
  if (fields[2] == "-") return core;
  const TableFields codes = split_words(fields[2]);
  core.ticks = TickEvent{parse_unsigned(codes[0]).value(), codes.size() > 1 ? parse_unsigned(codes[1]) : std::nullopt};
  if (fields[3] == "taken") core.ticks->counts = Portable::taken_branches;
  if (fields[3] == "all") core.ticks->counts = Portable::branches;
  return core;
}

ModelRow parse_model_row(const TableFields& fields, std::vector<Core>& cores) {
  const TableFields id = split_words(fields[1]);
  const TableFields vendor = split(id.at(0), '/');
  const size_t core = std::ranges::find(cores, fields[2], &Core::name) - cores.begin();
  cores.at(core).vendor = vendor[0];
  const TableFields releases = split(fields[3], '-');
  return {fields[0] != "rr",
          fields[0] != "chip",
          vendor[0],
          vendor.size() > 1 ? vendor[1] : "",
          parse_unsigned(id.at(1), 16),
          id.at(2),
          core,
          parse_rr_release(releases.front()).value_or(RrRelease{}),
          releases.size() > 1 ? parse_rr_release(releases.back()) : std::nullopt};
}

CpuTable parse_cpu_table() {
  CpuTable table;
  for (const std::string_view line : split(embedded::cpus(), '\n')) {
    if (line.empty() || line.starts_with('#')) continue;
    TableFields fields = split(line, '|');
    std::ranges::transform(fields, fields.begin(), trim);
    fields.resize(8);
    if (fields[0] == "core") {
      table.cores.push_back(parse_core_row(fields));
    } else {
      table.rows.push_back(parse_model_row(fields, table.cores));
    }
  }
  return table;
}

const CpuTable& cpu_table() {
  static const CpuTable table = parse_cpu_table();
  return table;
}

bool row_fits(const ModelRow& row, const host::CpuId& id) {
  // rr's key for AMD holds the base family, which is 0xf from the K8 on.
  const bool family_fits = row.family ? *row.family == id.family : id.family >= 0xf;
  if (row.vendor != id.vendor || row.variety != id.variety || !family_fits) return false;
  return std::ranges::any_of(split(row.models, ','), [&](std::string_view range) {
    const TableFields ends = split(range, '-');
    return parse_unsigned(ends.front(), 16) <= id.model && id.model <= parse_unsigned(ends.back(), 16);
  });
}

std::string core_key(std::string_view name) {
  std::string key = to_lower(name);
  std::erase_if(key, [](char c) { return c == ' ' || c == '-' || c == '_'; });
  return key;
}

}  // namespace

bool Core::has_trait(std::string_view trait) const { return std::ranges::count(traits, trait) != 0; }

std::span<const Core> all_cores() { return cpu_table().cores; }

CpuEntry look_up_cpu(const host::CpuId& id) {
  CpuEntry entry;
  for (const ModelRow& row : cpu_table().rows) {
    if (!row_fits(row, id)) continue;
    const Core* core = &all_cores()[row.core];
    if (row.is_chip && entry.chip == nullptr) entry.chip = core;
    if (row.is_rr && (entry.rr == nullptr || !row.last)) entry.rr = core;
  }
  return entry;
}

const Core* core_for_rr(const host::CpuId& id, RrRelease release) {
  for (const ModelRow& row : cpu_table().rows) {
    const bool in_force = row.is_rr && row.first <= release && release <= row.last.value_or(release);
    if (in_force && row_fits(row, id)) return &all_cores()[row.core];
  }
  return nullptr;
}

std::optional<RrRelease> first_rr_release(const host::CpuId& id) {
  std::optional<RrRelease> first;
  for (const ModelRow& row : cpu_table().rows) {
    if (row.is_rr && row_fits(row, id)) first = std::min(first.value_or(row.first), row.first);
  }
  return first;
}

const Core& find_core(std::string_view name) {
  std::vector<std::string> keys;
  for (const Core& core : all_cores()) {
    if (keys.emplace_back(core_key(core.name)) == core_key(name)) return core;
  }
  const auto id = host::parse_cpu_id(name);
  if (const Core* core = id ? look_up_cpu(*id).core() : nullptr) return *core;
  throw Error(fmt::format("unknown CPU '{}'", name),
              suggest(core_key(name), keys, "name a core, such as skylake, zen4 or neoverse-n1, or an id: intel-6-55"));
}

std::vector<TickEvent> candidate_tick_events(std::string_view vendor) {
  std::vector<TickEvent> candidates;
  for (const Core& core : all_cores()) {
    if (core.vendor != vendor || !core.ticks || std::ranges::count(candidates, *core.ticks) != 0) continue;
    candidates.insert(candidates.begin(), *core.ticks);
  }
  return candidates;
}

std::optional<uint64_t> raw_code_of(Portable event, const host::CpuId& id) {
  constexpr uint64_t inst_retired = 0x08, br_retired = 0x21;
  constexpr unsigned apple = 0x61;  // whose PMU has codes of its own
  if (id.vendor != "arm" || id.family == apple) return std::nullopt;
  if (event == Portable::instructions) return inst_retired;
  return event == Portable::branches ? std::optional(br_retired) : std::nullopt;
}

Encoding raw_encoding(uint64_t config, const std::optional<host::Pmu>& pmu) {
  return {.type = pmu ? pmu->type : uint32_t{PERF_TYPE_RAW}, .config = config};
}

std::vector<Encoding> ticks_encodings(const host::Cpu& cpu, std::optional<Portable> counts) {
  std::vector<Encoding> encodings;
  for (const host::CoreGroup& group : cpu.groups) {
    const Core* core = look_up_cpu(group.id).core();
    if (core == nullptr || !core->ticks || core->ticks->minus) return {};
    if (counts && core->ticks->counts != *counts) return {};
    Encoding encoding = raw_encoding(core->ticks->config, group.pmu);
    if (cpu.groups.size() > 1 && group.pmu) {
      // The kernel refuses to bind a PMU's event to a CPU of another kind.
      encoding.pmu = group.pmu->name;
      encoding.cpus = group.pmu->cpus;
    }
    const auto same_pmu = std::ranges::find(encodings, encoding.type, &Encoding::type);
    if (same_pmu == encodings.end()) {
      encodings.push_back(encoding);
    } else if (same_pmu->config != encoding.config) {
      return {};
    }
  }
  return encodings;
}

}  // namespace tally::events
