#include "core/process/status.h"

#include "core/files.h"
#include "core/text.h"

namespace tally::process {

Status::Status(Tid tid) : text_(try_read_file(fmt::format("/proc/{}/status", tid)).value_or("")) {}

std::optional<std::string> Status::field(std::string_view name) const {
  return std::optional<std::string>(find_field(text_, name));
}

uint64_t Status::signals(std::string_view name) const {
  return parse_unsigned(field(name).value_or(""), 16).value_or(0);
}

bool has_ended(Tid tid) {
  const std::string state = Status(tid).field("State").value_or("Z");
  return state.starts_with('Z') || state.starts_with('X');
}

}  // namespace tally::process
