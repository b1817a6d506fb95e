// A replay never runs the recorded program's file, or its loader's. It execs Tally's own as a stub, and before the
// first instruction replaces the whole address space with the recorded one.
#pragma once

#include "core/process/tracer.h"
#include "replay/replayer/file_store.h"
#include "replay/syscalls/call.h"

namespace tally::replay {

inline constexpr const char* stub_program = "/proc/self/exe";

void load_image(process::Tracer& tracer, process::Task& task, const RecordedEvent& exec, FileStore& files);

// Calls for a replayed process to make. Their strings go into memory that load_image() has reserved.
Call stub_exec(const process::Memory& memory);
Call open_call(const process::Memory& memory, FileId file, FileStore& files, bool to_share = false);

bool is_scratch_memory(AddressRange range);

// Throws unless a call that rebuilds the program's memory has succeeded.
uint64_t check_rebuilt(int64_t result, const Call& call);

}  // namespace tally::replay
