// What following calls and thread-local variables must know of an architecture and its C libraries.
#pragma once

#include "core/process/task.h"
#include "core/symbols/declarations.h"

namespace tally::pmu::values {

// How far the stack pointer rises from the entry of a function to just after its return.
extern const uint64_t return_address_size;

// At the instruction after a call: whether control can have come by a return. A jump may lead there too.
bool may_have_returned(const process::Registers& registers, const process::Memory& memory);
// At the entry to longjmp: the stack pointer that it will restore, if that can be told.
std::optional<Address> long_jump_target(const process::Registers& registers, const process::Memory& memory);

// Of a stopped thread; 0 until the C library has set it.
Address thread_pointer(process::Task& task);
// From that to the thread-local variables of the main program. It wraps where they lie below.
uint64_t program_tls_offset(const symbols::TlsSegment& segment);
// From that to glibc's pointer to its table of each module's variables.
extern const uint64_t dtv_pointer_offset;

}  // namespace tally::pmu::values
