#include "replay/guest/namespaces.h"

#include "core/files.h"
#include "core/process/proc_file.h"
#include "core/process/status.h"
#include "core/text.h"

namespace tally::replay {
namespace {

// From Tally's namespace inwards.
std::vector<int> nested_ids(Tid tid) {
  std::vector<int> ids;
  const std::string line = process::Status(tid).field("NSpid").value_or(std::to_string(raw(tid)));
  for (const std::string_view id : split(line, '\t')) ids.push_back(static_cast<int>(parse_unsigned(id).value_or(0)));
  return ids;
}

}  // namespace

int own_id(Tid tid) { return nested_ids(tid).back(); }

bool has_own_ids(Tid tid) { return nested_ids(tid).size() > 1; }

std::optional<Tid> thread_known_as(int id, Tid asker, const std::set<Pid>& processes) {
  const size_t depth = nested_ids(asker).size();
  if (depth == 1) return process::is_our_tracee(Tid{id}) ? std::optional(Tid{id}) : std::nullopt;
  for (const Pid pid : processes) {
    for (const int tid : process::list_proc_folder(main_thread(pid), "task")) {
      const std::vector<int> ids = nested_ids(Tid{tid});
      if (ids.size() < depth || ids[depth - 1] != id) continue;
      if (ids.size() > depth || namespace_of(Tid{tid}, "pid") == namespace_of(asker, "pid")) return Tid{tid};
    }
  }
  return std::nullopt;
}

std::string namespace_of(Tid tid, std::string_view kind) {
  return link_target(fmt::format("/proc/{}/ns/{}", tid, kind));
}

}  // namespace tally::replay
