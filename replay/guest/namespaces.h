// A thread in a pid namespace of its own knows itself, and others, by other ids than Tally does.
#pragma once

#include <optional>
#include <set>
#include <string>

#include "core/types.h"

namespace tally::replay {

// What gettid() gives the thread.
int own_id(Tid tid);
bool has_own_ids(Tid tid);
// The thread of one of `processes` that `asker` knows by this id.
std::optional<Tid> thread_known_as(int id, Tid asker, const std::set<Pid>& processes);

// It is the same for two threads if they share that kind of namespace, such as "ipc".
std::string namespace_of(Tid tid, std::string_view kind);

}  // namespace tally::replay
