#include "events/breakpoint_events.h"

#include <linux/hw_breakpoint.h>
#include <linux/perf_event.h>

#include <bit>

#include "core/error.h"
#include "core/text.h"

namespace tally::events {
namespace {

#if defined(__x86_64__)
constexpr uint64_t instruction_watch_length = sizeof(long);
#else
constexpr uint64_t instruction_watch_length = HW_BREAKPOINT_LEN_4;
#endif

uint64_t access_kind(std::string_view letters) {
  if (letters == "rw" || letters == "wr") return HW_BREAKPOINT_RW;
  if (letters == "r") return HW_BREAKPOINT_R;
  if (letters == "w") return HW_BREAKPOINT_W;
  return letters == "x" ? HW_BREAKPOINT_X : HW_BREAKPOINT_EMPTY;
}

}  // namespace

bool is_breakpoint_name(std::string_view name) { return to_lower(name.substr(0, 4)) == "mem:"; }

Event parse_breakpoint(std::string_view name) {
  const std::string lower_name = to_lower(name);
  const std::vector<std::string_view> parts = split(lower_name, ':');
  const std::vector<std::string_view> place = split(parts.at(1), '/');
  const uint64_t kind = access_kind(parts.size() > 2 ? parts[2] : "rw");
  const std::optional<uint64_t> address = parse_unsigned(place[0]);
  uint64_t length = kind == HW_BREAKPOINT_X ? instruction_watch_length : 4;
  if (place.size() > 1) length = parse_unsigned(place[1]).value_or(0);
  if (parts.size() > 3 || place.size() > 2 || kind == HW_BREAKPOINT_EMPTY || !address || length > 8 ||
      !std::has_single_bit(length)) {
    throw Error(fmt::format("the event '{}' is malformed", name),
                "write mem:0xADDRESS/LENGTH:ACCESS, with a length of 1, 2, 4 or 8 and an access of w, rw or x");
  }
  return {.name = lower_name,
          .encodings = {{.type = PERF_TYPE_BREAKPOINT, .config = kind, .config1 = *address, .config2 = length}}};
}

}  // namespace tally::events
