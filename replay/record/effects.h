// Turns what the kernel has just done into the parts of a RecordedEvent.
#pragma once

#include "core/error.h"
#include "replay/guest/thread_events.h"
#include "replay/record/mapped_files.h"

namespace tally::replay {

void note_memory(const process::Memory& memory, AddressRange range, RecordedEvent& event);

Error unrecordable_call(process::Task& task, const Call& call);
// A call that has returned, with its result in the event. Throws if it did what a replay could not.
void note_call(GuestThread& thread, const Call& call, MappedFiles& files, RecordedEvent& event);
// Whether a call would move bytes to our output without their passing through memory, where a replay finds them.
bool bypasses_memory(process::Task& task, const Call& call);

// A program that has been loaded, and has yet to run.
void note_program(GuestThread& thread, MappedFiles& files, RecordedEvent& event);

}  // namespace tally::replay
