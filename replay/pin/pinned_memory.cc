#include "replay/pin/pinned_memory.h"

#include "core/error.h"
#include "replay/guest/memory.h"

namespace tally::replay {

void overwrite(const process::Memory& memory, Address place, Bytes bytes) {
  if (memory.write(place, bytes) || read_range(memory, {place, place + bytes.size()}).size() < bytes.size()) return;
  throw Error(fmt::format("cannot pin a value of the program's at {}: its memory there cannot be written", hex(place)),
              "run it without --deterministic");
}

void ArgumentPatches::patch(const process::Task& task, Address place, Bytes bytes) {
  std::string original = read_range(task.memory(), {place, place + bytes.size()});
  if (original == as_text(bytes)) return;
  originals_.emplace(&task, std::pair(place, std::move(original)));
  overwrite(task.memory(), place, bytes);
}

void ArgumentPatches::after_exec(const process::Task& task, std::optional<Tid> parent) {
  if (parent && originals_.contains(&task)) restore_in(task, process::Memory(*parent));
  originals_.erase(&task);
}

void ArgumentPatches::restore_in(const process::Task& task, const process::Memory& memory) {
  const auto [first, last] = originals_.equal_range(&task);
  for (auto at = first; at != last; ++at) overwrite(memory, at->second.first, as_bytes(at->second.second));
  originals_.erase(first, last);
}

}  // namespace tally::replay
