// Hardware breakpoints as perf spells them: "mem:ADDRESS[/LENGTH][:ACCESS]".
#pragma once

#include "events/event.h"

namespace tally::events {

bool is_breakpoint_name(std::string_view name);
// The encoding has the kind of access in `config`, the address in `config1` and the length in `config2`.
Event parse_breakpoint(std::string_view name);

}  // namespace tally::events
