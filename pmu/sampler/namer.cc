#include "pmu/sampler/namer.h"

#include <algorithm>

#include "core/symbols/names.h"
#include "pmu/sampler/runtime_hints.h"

namespace tally::pmu {

const symbols::RuntimeSymbol* ProcessView::compiled_at(Address address) const {
  if (!jit) return nullptr;
  if (!space.jit_dump().empty()) jit->follow_dump(space.jit_dump());
  return jit->find(address);
}

trace::FrameId Namer::frame(ProcessView& process, Address address) {
  if (const auto known = process.frames.find(address); known != process.frames.end()) return known->second;
  const trace::FrameId id = frame_once(process, address);
  // A JIT puts new functions at old addresses, so its frames are not cached by address alone.
  const Region* region = process.space.region_at(address);
  if (region != nullptr && region->loaded.module != nullptr) process.frames[address] = id;
  return id;
}

trace::FrameId Namer::frame_once(ProcessView& process, Address address) {
  const Region* region = process.space.region_at(address);
  if (region != nullptr && region->loaded.module != nullptr) return elf_frame(*region, address);
  if (const symbols::RuntimeSymbol* symbol = process.compiled_at(address)) {
    return runtime_frame(*symbol, address, {.jit = true, .no_debug_info = symbol->lines.empty()});
  }
  const trace::FrameId frame = unnamed_frame(region, address);
  if (region != nullptr && !region->mapping.path.starts_with('/')) unnamed_code_[frame] = address;
  return frame;
}

// Java writes its map when it exits, and Node buffers its jitdump.
trace::FrameId Namer::named_since(const ProcessView& process, trace::FrameId frame) {
  const auto unnamed = unnamed_code_.find(frame);
  const symbols::RuntimeSymbol* symbol =
      unnamed == unnamed_code_.end() ? nullptr : process.compiled_at(unnamed->second);
  if (symbol == nullptr || symbol->replaces_another) return frame;
  return runtime_frame(*symbol, unnamed->second, {.jit = true, .no_debug_info = symbol->lines.empty()});
}

trace::ModuleId Namer::module_id(const Region& region) {
  symbols::Module& module = *region.loaded.module;
  if (const auto known = modules_.find(&module); known != modules_.end()) return known->second;
  // Text that has been moved to other memory, or that a replay maps from a copy, lacks its file's identity.
  const bool is_from_file = region.mapping.path == module.path();
  trace::Module row{.path = module.path(),
                    .build_id = module.build_id(),
                    .device = is_from_file ? region.mapping.device : 0,
                    .inode = is_from_file ? region.mapping.inode : 0,
                    .modified = module.modification_time(),
                    .symbol_hint = module.debug_hint()};
  // Two versions of a file can agree in all of that, and must not share their frames.
  trace::ModuleId id = writer_.intern_module(row);
  for (; !module_ids_.insert(id).second; id = writer_.intern_module(row)) ++row.modified;
  return modules_[&module] = id;
}

trace::FrameId Namer::elf_frame(const Region& region, Address address) {
  symbols::Module& module = *region.loaded.module;
  const trace::ModuleId id = module_id(region);
  const symbols::Vaddr place = address.value - region.loaded.bias;
  if (const trace::FrameId known = writer_.find_frame(id, place); known != trace::FrameId::none) return known;

  std::vector<trace::SourceLocation> locations;
  for (const symbols::Frame& one : module.frames_at(place)) locations.push_back({one.function, one.file, one.line});
  const symbols::Symbol* function = module.function_at(place);
  const trace::FrameId frame = writer_.add_frame({.module = id,
                                                  .address = place,
                                                  .function_address = function != nullptr ? function->address : 0,
                                                  .marks = {.no_debug_info = locations.back().file.empty()}},
                                                 locations);
  if (function != nullptr && function->address == place && !symbols::is_cold_part(function->name)) {
    entrances_.resize(trace::row(frame) + 1);
    entrances_.back() = true;
  }
  return frame;
}

trace::FrameId Namer::unnamed_frame(const Region* region, Address address) {
  trace::Frame frame{.address = address.value, .marks = {.no_debug_info = true}};
  if (region != nullptr) {
    const process::MapEntry& mapping = region->mapping;
    const bool from_file = mapping.path.starts_with('/');
    if (from_file) frame.address = address - mapping.range.begin + mapping.file_offset;
    frame.marks.jit = mapping.path.empty();
    frame.module = writer_.intern_module(
        {.path = mapping.path.empty() ? "[anonymous]" : mapping.path,
         .device = mapping.device,
         .inode = mapping.inode,
         .symbol_hint = from_file ? "the file was gone, changed, unreadable or not 64-bit ELF when recorded" : ""});
  }
  const trace::FrameId known = writer_.find_frame(frame.module, frame.address);
  return known != trace::FrameId::none ? known : writer_.add_frame(frame, {});
}

trace::FrameId Namer::runtime_frame(const symbols::RuntimeSymbol& symbol, Address address, trace::FrameMarks marks) {
  trace::FrameId& id = runtime_frames_[{address, symbol.name}];
  if (id != trace::FrameId::none) return id;
  has_jit_names_ |= marks.jit;
  trace::SourceLocation location{.function = symbol.name};
  if (const symbols::RuntimeLine* line = symbol.line_at(address)) location = {symbol.name, *line->file, line->line};
  return id = writer_.add_frame({.module = writer_.intern_module({.path = symbol.module}),
                                 .address = address.value,
                                 .function_address = symbol.range.begin.value,
                                 .marks = marks},
                                {&location, 1});
}

trace::FrameId Namer::kernel_frame(Address address) {
  trace::FrameId& id = kernel_frames_[address];
  if (id != trace::FrameId::none) return id;
  if (name_kernel_ && !kernel_) kernel_ = symbols::KernelSymbols::load();
  constexpr trace::FrameMarks marks{.kernel = true, .no_debug_info = true};
  if (const symbols::RuntimeSymbol* symbol = kernel_ ? kernel_->find(address) : nullptr) {
    return id = runtime_frame(*symbol, address, marks);
  }
  const std::string hint = kernel_ ? kernel_->hint() : "the recording is of another kernel than the one that runs";
  const trace::ModuleId module = writer_.intern_module({.path = "[kernel]", .symbol_hint = hint});
  return id = writer_.add_frame({.module = module, .address = address.value, .marks = marks}, {});
}

trace::DataId Namer::data(const ProcessView& process, Address address) {
  const Region* region = process.space.region_at(address);
  trace::DataObject object;
  if (region != nullptr) {
    const process::MapEntry& mapping = region->mapping;
    object = {.mapping = mapping.path.empty() ? "[anonymous]" : mapping.path,
              .start = mapping.range.begin.value,
              .file_offset = mapping.file_offset,
              .device = mapping.device,
              .inode = mapping.inode,
              .shared = mapping.shared};
  }
  const auto [module, bias] = process.space.module_around(address);
  if (const symbols::Symbol* variable = module != nullptr ? module->data_at(address.value - bias) : nullptr) {
    object.symbol = symbols::demangle(variable->name);
    object.mapping = module->path();
    object.start = variable->address + bias;
    object.file_offset = module->offset_of_address(variable->address).value_or(0);
  }
  return object.mapping.empty() ? trace::DataId::none : writer_.intern_data(object);
}

std::vector<std::string> Namer::notes() const {
  std::vector<std::string> all;
  for (const auto& [module, id] : modules_) all.insert(all.end(), module->notes().begin(), module->notes().end());
  std::ranges::sort(all);
  if (has_jit_names_ || writer_.header().content == trace::Content::samples) return all;
  std::set<std::string> paths;
  for (const auto& [module, id] : modules_) paths.insert(module->path());
  for (const std::string& hint : hints_for_runtimes(paths)) all.push_back(hint);
  return all;
}

}  // namespace tally::pmu
