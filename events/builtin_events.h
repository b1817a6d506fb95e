// The names that need no file or library: the portable events, and those that the kernel defines for every machine.
#pragma once

#include "events/event.h"

namespace tally::events {

// `name` is in lower case. A hardware event comes with the kernel's generic encoding, if there is one.
std::optional<Event> find_builtin_event(std::string_view name);
std::vector<Listing> list_builtin_events();

// Whether the event can only ever happen in the kernel, so that a user-mode count of it would always be 0.
bool happens_in_kernel(const Encoding& encoding);
// cpu-clock and task-clock.
bool is_clock(const Encoding& encoding);

}  // namespace tally::events
