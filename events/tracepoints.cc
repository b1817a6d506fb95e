#include "events/tracepoints.h"

#include <fmt/core.h>
#include <linux/perf_event.h>

#include "core/text.h"

namespace tally::events {
namespace {

std::string tracepoint_folder(const host::Source& source) {
  for (const char* folder : {"/sys/kernel/tracing/events", "/sys/kernel/debug/tracing/events"}) {
    if (!source.list(folder).empty()) return folder;
  }
  return {};
}

// Only names that the directory lists are looked into, so what the user types never becomes a path.
std::optional<std::string> listed_path(const host::Source& source, const std::string& folder, std::string_view name) {
  const std::string wanted = to_lower(name);
  for (const std::string& entry : source.list(folder)) {
    if (to_lower(entry) == wanted) return fmt::format("{}/{}", folder, entry);
  }
  return std::nullopt;
}

}  // namespace

bool tracepoints_visible(const host::Source& source) { return !tracepoint_folder(source).empty(); }

std::optional<Event> find_tracepoint(const host::Source& source, std::string_view name) {
  const std::vector<std::string_view> parts = split(name, ':');
  if (parts.size() != 2) return std::nullopt;
  std::optional<std::string> path = listed_path(source, tracepoint_folder(source), parts[0]);
  if (path) path = listed_path(source, *path, parts[1]);
  const std::optional<int64_t> id = path ? source.read_number(*path + "/id") : std::nullopt;
  if (!id) return std::nullopt;
  return Event{.encodings = {{.type = PERF_TYPE_TRACEPOINT, .config = static_cast<uint64_t>(*id), .kernel = true}}};
}

std::vector<Listing> list_tracepoints(const host::Source& source) {
  const std::string folder = tracepoint_folder(source);
  std::vector<Listing> all;
  for (const std::string& subsystem : source.list(folder)) {
    for (const std::string& name : source.list(fmt::format("{}/{}", folder, subsystem))) {
      if (!source.read_number(fmt::format("{}/{}/{}/id", folder, subsystem, name))) continue;
      all.push_back({fmt::format("{}:{}", subsystem, name), "tracepoint", ""});
    }
  }
  return all;
}

}  // namespace tally::events
