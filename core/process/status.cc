#include "core/process/status.h"

#include <unistd.h>

#include "core/process/proc_file.h"
#include "core/text.h"

namespace tally::process {

Status::Status(Tid tid) : text_(read_proc_file(tid, "status").value_or("")) {}

std::optional<std::string> Status::field(std::string_view name) const {
  return std::optional<std::string>(find_field(text_, name));
}

uint64_t Status::signals(std::string_view name) const {
  return parse_unsigned(field(name).value_or(""), 16).value_or(0);
}

bool is_our_tracee(Tid tid) { return Status(tid).field("TracerPid") == std::to_string(::gettid()); }

bool has_ended(Tid tid) {
  const std::string state = Status(tid).field("State").value_or("Z");
  return state.starts_with('Z') || state.starts_with('X');
}

}  // namespace tally::process
