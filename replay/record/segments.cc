#include "replay/record/segments.h"

#include "replay/guest/mappings.h"
#include "replay/guest/memory.h"
#include "replay/log/wire.h"

namespace tally::replay {

void Segments::on_attach(process::Task& task, RecordedEvent& event) {
  const std::vector<process::MapEntry> maps = process::read_maps(task.tid());
  const process::MapEntry* const entry = process::entry_at(maps, {static_cast<uint64_t>(event.result)});
  if (entry == nullptr) return;  // it has been killed
  const SharedObject segment = SharedObject::behind(*entry, task.tid());
  const AddressRange range = entry->range;
  const bool is_new = outsiders_.watch(segment);
  outsiders_.check(is_new);
  FileId& file = files_[segment];
  if (is_new) file = log_.add_file({.path = entry->path, .shared = true});
  event.regions.push_back({range, protection_of(*entry), file});
  if (!is_new && is_attached_elsewhere(segment, task.pid(), range.begin)) return;

  // While the program had it nowhere, an outsider can have written to it, or another segment have got its id.
  event.updates.push_back({.file = file, .size = range.size(), .zeros = range.size()});
  for (uint64_t at = 0; at < range.size(); at += wire::chunk_size) {
    const Address begin = range.begin + at;
    std::string bytes = read_range(task.memory(), {begin, std::min(begin + wire::chunk_size, range.end)});
    bytes.resize(bytes.find_last_not_of('\0') + 1);
    if (!bytes.empty()) event.updates.push_back({file, range.size(), at, std::move(bytes)});
  }
}

bool Segments::is_attached_elsewhere(const SharedObject& segment, Pid caller, Address place) const {
  for (const Pid pid : processes_) {
    for (const process::MapEntry& entry : process::read_maps(main_thread(pid))) {
      if (!entry.shared || (pid == caller && entry.range.begin == place)) continue;
      if (SharedObject::behind(entry, main_thread(pid)) == segment) return true;
    }
  }
  return false;
}

}  // namespace tally::replay
