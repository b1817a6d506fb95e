#include "pmu/ptrace/loader_hook.h"

#include <link.h>

namespace tally::pmu::ptrace {

std::optional<LoaderHook> LoaderHook::find(Tid tid, ModuleCache& modules) {
  // A program that has no interpreter is its own loader.
  Address inside{process::read_auxiliary_value(tid, AT_BASE).value_or(0)};
  if (!inside) inside.value = process::read_auxiliary_value(tid, AT_ENTRY).value_or(0);
  for (const process::MapEntry& mapping : process::read_maps(tid)) {
    symbols::Module* loader = mapping.range.contains(inside) ? modules.find(mapping, tid) : nullptr;
    if (loader == nullptr) continue;
    const auto bias = loader->load_bias(mapping.range.begin, mapping.file_offset, mapping.executable);
    const std::vector<symbols::Symbol> functions = loader->find_functions("_dl_debug_state");
    if (!bias || functions.empty()) break;
    const std::vector<symbols::Symbol> data = loader->find_data("_r_debug");
    return LoaderHook{{functions.front().address + *bias},
                      {data.empty() ? 0 : data.front().address + *bias + offsetof(r_debug, r_state)}};
  }
  return std::nullopt;
}

bool LoaderHook::change_begins(process::Task& task) const {
  return state && task.memory().read_value<int>(state).value_or(0) != r_debug::RT_CONSISTENT;
}

}  // namespace tally::pmu::ptrace
