#include "pmu/probes/thread_locals.h"

#include <link.h>

#include "core/files.h"
#include "core/symbols/module.h"
#include "pmu/values/abi.h"

namespace tally::pmu::probes {
namespace {

// The loader numbers the modules that have such variables from 1, in the order of its list.
std::optional<uint64_t> tls_module_number(const process::Memory& memory, const ModuleMap& space,
                                          const symbols::LoadedModule& loader, const symbols::LoadedModule& library) {
  constexpr size_t most_modules = 100'000;
  const std::vector<symbols::Symbol> roots = loader.module->find_data("_r_debug");
  if (roots.empty()) return std::nullopt;
  const auto word_at = [&](Address address) { return memory.read_value<Address>(address).value_or(Address{}); };
  Address entry = word_at({roots.front().address + loader.bias + offsetof(r_debug, r_map)});
  uint64_t number = 0;
  for (size_t seen = 0; entry && seen < most_modules; ++seen, entry = word_at(entry + offsetof(link_map, l_next))) {
    const auto [module, bias] = space.module_around(word_at(entry + offsetof(link_map, l_ld)));
    if (module != nullptr && module->tls_segment()) ++number;
    if (module == library.module && bias == library.bias) return number;
  }
  return std::nullopt;
}

}  // namespace

std::vector<symbols::Vaddr> thread_local_landmarks(symbols::Module& module) {
  std::vector<symbols::Vaddr> addresses;
  for (const symbols::Symbol& symbol : module.symbols()) {
    if (symbol.name == "_dl_debug_state" || symbol.name == "__libc_init_first" || symbol.name == "__libc_start_init" ||
        symbol.name == "main") {
      addresses.push_back(symbol.address);
    }
  }
  return addresses;
}

std::optional<uint64_t> library_tls_offset(process::Task& task, const ModuleMap& space,
                                           const symbols::LoadedModule& loader, const symbols::LoadedModule& library) {
  constexpr uint64_t entry_size = 16;
  if (!task.stopped() || loader.module == nullptr) return std::nullopt;
  const process::Memory& memory = task.memory();
  const Address pointer = values::thread_pointer(task);
  const std::optional<uint64_t> number = tls_module_number(memory, space, loader, library);
  const std::optional<Address> table = memory.read_value<Address>(pointer + values::dtv_pointer_offset);
  // The table's length comes before it. An entry has the block, and then what to free, which is null for a fixed one.
  if (!number || !table || memory.read_value<uint64_t>(*table - entry_size) < number) return std::nullopt;
  const auto entry = memory.read_value<std::array<Address, 2>>(*table + *number * entry_size);
  if (!entry || !entry->front() || entry->front().value == UINT64_MAX || entry->back()) return std::nullopt;
  return entry->front() - pointer;
}

Error unplaced_error(const Subject& subject, const symbols::Module& library, const process::Task& task) {
  const std::string cause =
      fmt::format("{}: the thread-local variables of {}", subject.label, base_name(library.path()));
  if (!task.stopped()) return Error(cause + " cannot be found while the process is asleep", "launch it under tally");
  return Error(cause + " have no fixed place, as after dlopen or with another C library than glibc",
               "load the library at the start, with LD_PRELOAD, or watch one thread's copy as 0xADDRESS/LENGTH");
}

}  // namespace tally::pmu::probes
