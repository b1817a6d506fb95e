#include "report/model/labels.h"

#include <linux/perf_event.h>

#include <algorithm>
#include <array>

#include "core/files.h"

namespace tally::report {
namespace {

constexpr std::string_view unknown_name = "[unknown]";

std::string or_unknown(std::string_view name) { return std::string(name.empty() ? unknown_name : name); }

std::string numbered(std::string_view kind, int number) {
  return number < 0 ? fmt::format("[unknown {}]", kind) : fmt::format("{} {}", kind, number);
}

trace::Cpu find_cpu(const trace::Header& header, int cpu) {
  const auto found = std::ranges::find(header.cpus, cpu, &trace::Cpu::cpu);
  return found == header.cpus.end() ? trace::Cpu{cpu} : *found;
}

std::string_view memory_level(perf_mem_data_src source) {
  constexpr std::array<std::string_view, 16> by_number = {"", "L1",  "L2",  "L3",    "L4",  "",    "",     "",
                                                          "", "CXL", "I/O", "cache", "LFB", "RAM", "PMEM", ""};
  if (!by_number[source.mem_lvl_num].empty()) return by_number[source.mem_lvl_num];
  constexpr std::array<std::pair<unsigned, std::string_view>, 9> by_bit = {{
      {PERF_MEM_LVL_L1, "L1"},
      {PERF_MEM_LVL_LFB, "LFB"},
      {PERF_MEM_LVL_L2, "L2"},
      {PERF_MEM_LVL_L3, "L3"},
      {PERF_MEM_LVL_LOC_RAM, "RAM"},
      {PERF_MEM_LVL_REM_RAM1 | PERF_MEM_LVL_REM_RAM2, "RAM"},
      {PERF_MEM_LVL_REM_CCE1 | PERF_MEM_LVL_REM_CCE2, "cache"},
      {PERF_MEM_LVL_IO, "I/O"},
      {PERF_MEM_LVL_UNC, "uncached"},
  }};
  for (const auto& [bits, name] : by_bit) {
    if ((source.mem_lvl & bits) != 0) return name;
  }
  return {};
}

}  // namespace

Labels::Labels(const trace::Catalog& catalog) : catalog_(&catalog), process_names_(process_names(catalog)) {
  for (const char* name : {"[all]", "[truncated]", "[no frames]", "[other]"}) add({.name = name});
}

LabelId Labels::add(Label label) {
  labels_.push_back(std::move(label));
  return static_cast<LabelId>(labels_.size() - 1);
}

LabelId Labels::intern(Label label, uint64_t identity) {
  LabelId& id = others_[{*label.key, identity, label.name}];
  if (id == 0) id = add(std::move(label));
  return id;
}

trace::Location Labels::location_at(trace::FrameId frame, size_t depth) const {
  const std::span<const trace::Location> locations = catalog_->locations(frame);
  return locations.empty() ? trace::Location{} : locations[locations.size() - 1 - depth];
}

std::string Labels::name_of_address(trace::ModuleId module, uint64_t address) const {
  const std::string_view name = base_name((*catalog_)[module].path);
  return name.empty() ? hex({address}) : fmt::format("{}+{:#x}", name, address);
}

LabelId Labels::function(trace::FrameId frame_id, size_t depth) {
  const trace::Frame& frame = (*catalog_)[frame_id];
  const trace::Location location = location_at(frame_id, depth);
  Label label{.key = Key::function, .module = frame.module, .inlined = true, .marks = frame.marks};
  LabelId id = 0;
  if (location.function == trace::StringId::empty) {
    const uint64_t start = frame.function_address != 0 ? frame.function_address : frame.address;
    label.name = frame_id == trace::FrameId::none ? std::string(unknown_name) : name_of_address(frame.module, start);
    id = intern(std::move(label), row(frame.module));
  } else {
    LabelId& known = named_functions_[IntegerMap::pair(row(frame.module), row(location.function))];
    if (known == 0) {
      label.name = (*catalog_)[location.function];
      known = add(std::move(label));
    }
    id = known;
  }

  Label& function = labels_[id];
  function.function = id;
  function.marks.no_debug_info &= frame.marks.no_debug_info;
  if (depth == 0 && std::exchange(function.inlined, false)) function.address = frame.function_address;
  if (location.file != trace::StringId::empty && location.file != function.file) {
    const auto [lowest, is_first] = lowest_address_.try_emplace(id, frame.address);
    if (is_first || frame.address < lowest->second) {
      lowest->second = frame.address;
      function.file = location.file;
    }
  }
  return id;
}

LabelId Labels::address(trace::FrameId frame_id, size_t depth) {
  LabelId& id = addresses_[IntegerMap::pair(row(frame_id), static_cast<uint32_t>(depth))];
  if (id != 0) return id;
  const trace::Frame& frame = (*catalog_)[frame_id];
  const trace::Location location = location_at(frame_id, depth);
  const LabelId owner = function(frame_id, depth);
  // A trace may have several frames for one address.
  return id = intern({Key::address, name_of_address(frame.module, frame.address), frame.module, owner, location.file,
                      location.line, frame.address, depth != 0, frame.marks},
                     IntegerMap::pair(owner, static_cast<uint32_t>(depth)));
}

LabelId Labels::enclosing(LabelId id, Key key) {
  const Label& inner = labels_[id];
  if (!inner.is_code() || inner.key == key) return id;
  if (key == Key::module) {
    return intern({.key = key, .name = or_unknown(base_name(module_path(id))), .module = inner.module},
                  row(inner.module));
  }
  const std::string_view file = file_path(id);
  if (key == Key::file) {
    if (!file.empty()) return intern({.key = key, .name = std::string(file), .file = inner.file}, 0);
    const std::string name = fmt::format("[no source in {}]", or_unknown(base_name(module_path(id))));
    return intern({.key = key, .name = name, .module = inner.module}, row(inner.module));
  }
  const std::string name = file.empty() ? function_name(id) : fmt::format("{}:{}", base_name(file), inner.line);
  return intern({key, name, inner.module, inner.function, inner.file, inner.line, 0, false, inner.marks},
                IntegerMap::pair(inner.function, row(inner.file)));
}

LabelId Labels::group(const Context& context, Key key) {
  const trace::Thread& thread = (*catalog_)[context.thread];
  const trace::DataObject& data = (*catalog_)[context.data];
  const auto named = [&](std::string name, uint64_t identity = 0) { return intern({key, std::move(name)}, identity); };
  const auto task = [&](std::string_view name, int id) {
    return context.thread == trace::ThreadId::unknown ? std::string(unknown_name) : fmt::format("{} ({})", name, id);
  };
  switch (key) {
    case Key::process: return named(task(process_names_[row(context.thread)], raw(thread.pid)));
    case Key::thread: return named(task(thread.name, raw(thread.tid)), row(context.thread));
    case Key::cpu: return named(numbered("CPU", context.cpu));
    case Key::socket: return named(numbered("socket", find_cpu(catalog_->header, context.cpu).socket));
    case Key::node: return named(numbered("node", find_cpu(catalog_->header, context.cpu).node));
    case Key::state: return named(std::string(to_string(context.state)));
    case Key::data: return named(or_unknown(data.symbol.empty() ? data.mapping : data.symbol));
    case Key::data_source: return named(describe_data_source(context.data_source));
    default: break;
  }
  if (!context.data_address) return named(std::string(unknown_name));
  const uint64_t address = *context.data_address;
  // Processes map a shared file at different addresses, so the place in the file is what they have in common.
  if (data.shared && data.inode != 0) {
    return named(fmt::format("{}+{:#x} (shared)", data.mapping, data.file_offset + (address - data.start)),
                 data.inode ^ data.device << 40);
  }
  if (context.data == trace::DataId::none) return named(hex({address}));
  return named(fmt::format("{:#x} {}", address, describe_data(*catalog_, context.data, address)));
}

const std::string& Labels::function_name(LabelId id) const {
  return labels_[labels_[id].function != 0 ? labels_[id].function : id].name;
}

std::string describe_data(const trace::Catalog& catalog, trace::DataId data, uint64_t address) {
  const trace::DataObject& object = catalog[data];
  const uint64_t offset = address - object.start;
  if (!object.symbol.empty()) return offset == 0 ? object.symbol : fmt::format("{}+{}", object.symbol, offset);
  if (object.mapping.empty()) return hex({address});
  return fmt::format("{}+{:#x}", base_name(object.mapping), offset);
}

std::string describe_data_source(uint64_t source) {
  const perf_mem_data_src fields{.val = source};
  const std::string_view level = memory_level(fields);
  if (level.empty()) return std::string(unknown_name);
  constexpr unsigned remote_levels =
      PERF_MEM_LVL_REM_RAM1 | PERF_MEM_LVL_REM_RAM2 | PERF_MEM_LVL_REM_CCE1 | PERF_MEM_LVL_REM_CCE2;
  const bool remote = fields.mem_remote != 0 || (fields.mem_lvl & remote_levels) != 0;
  return fmt::format("{}{} {}{}", remote ? "remote " : "", level,
                     (fields.mem_lvl & PERF_MEM_LVL_MISS) != 0 ? "miss" : "hit",
                     (fields.mem_snoop & PERF_MEM_SNOOP_HITM) != 0 ? ", modified elsewhere" : "");
}

std::string_view to_string(trace::ThreadState state) {
  constexpr std::array<std::string_view, 3> names = {"unknown", "running", "blocked"};
  return names.at(static_cast<size_t>(state));
}

}  // namespace tally::report
