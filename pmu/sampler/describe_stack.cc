#include "core/escape.h"
#include "core/files.h"
#include "pmu/sampler/recorder.h"
#include "pmu/sampler/stack_sources.h"

namespace tally::pmu {

std::string describe_stack(Thread& thread, size_t depth_limit) {
  ModuleCache modules;
  ModuleMap space(modules);
  space.read(thread.task().tid());
  LiveStack source(space, thread.task().memory());
  std::vector<symbols::StackFrame> frames;
  const symbols::StackEnd end = symbols::unwind(dwarf_registers(thread.registers()), source, frames, depth_limit);

  std::string text;
  size_t number = 0;
  for (const symbols::StackFrame& frame : frames) {
    const auto [module, bias] = space.code_at(frame.site()).value_or(symbols::LoadedModule{});
    if (module == nullptr) {
      text += fmt::format("  #{} {}\n", number++, hex(frame.pc));
      continue;
    }
    for (const symbols::Frame& place : module->frames_at(frame.site().value - bias)) {
      const std::string source_line =
          place.file.empty() ? "" : fmt::format(" at {}:{}", base_name(place.file), place.line);
      text += printable(fmt::format("  #{} {} {}{} ({})", number++, hex(frame.pc), place.function, source_line,
                                    base_name(module->path())));
      text += '\n';
    }
  }
  return end == symbols::StackEnd::complete ? text : text + "  ...\n";
}

}  // namespace tally::pmu
