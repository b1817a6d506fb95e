// Turns what the kernel has just done to a thread's own memory into the parts of a RecordedEvent.
#pragma once

#include "replay/guest/thread_events.h"
#include "replay/record/mapped_files.h"

namespace tally::replay {

void note_memory(const process::Memory& memory, AddressRange range, RecordedEvent& event);

// A call that has returned, with its result in the event.
void note_own_memory(GuestThread& thread, const Call& call, RecordedEvent& event);
// The ids that the kernel has written for a new thread.
void note_spawn(GuestThread& parent, GuestThread& child, const Call& call, RecordedEvent& event);
// Does to the robust mutexes of a thread that is about to end what the kernel would do, at a moment that has an event.
void abandon_mutexes(Tid tid, const process::Memory& memory, RecordedEvent& event);
// Likewise for a call that ends its thread or its process, and is about to be made.
void note_exit(process::Task& task, const Call& call, RecordedEvent& event);

// A program that has been loaded, and has yet to run.
void note_program(GuestThread& thread, MappedFiles& files, RecordedEvent& event);

}  // namespace tally::replay
