// What a call has written through a descriptor: to a mapped file, to our own output, or to a process's memory.
#pragma once

#include "replay/record/mapped_files.h"

namespace tally::replay {

// A call that has returned, with its result in the event. `processes` are those of the recording that are alive.
void note_file_change(process::Task& task, const Call& call, MappedFiles& files, const std::set<Pid>& processes,
                      RecordedEvent& event);
// Whether a call would move bytes to our output without their passing through memory, where a replay finds them.
bool bypasses_memory(process::Task& task, const Call& call);

}  // namespace tally::replay
