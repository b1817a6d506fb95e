// The kernel's tracepoints, "subsystem:name", from tracefs.
#pragma once

#include "core/host/source.h"
#include "events/event.h"

namespace tally::events {

// False if tracefs is not mounted, or this user may not read it.
bool tracepoints_visible(const host::Source& source);
std::optional<Event> find_tracepoint(const host::Source& source, std::string_view name);
std::vector<Listing> list_tracepoints(const host::Source& source);

}  // namespace tally::events
