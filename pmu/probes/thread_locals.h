// Where the thread-local variables of one address space lie. For the program and the libraries that it starts with,
// that is the same distance from every thread's pointer.
#pragma once

#include "core/error.h"
#include "core/process/task.h"
#include "core/symbols/unwind.h"
#include "pmu/probes/subject.h"
#include "pmu/sampler/module_map.h"

namespace tally::pmu::probes {

// Functions that run once the first thread has its variables, and before any of the program's code. Some run earlier
// too, when it has no thread pointer. `module` is the loader, or a static program.
std::vector<symbols::Vaddr> thread_local_landmarks(symbols::Module& module);

// From the thread pointer to a library's variables, by glibc's tables. Nothing unless the task is stopped, and
// nothing if each thread allocates them at their first use, as after dlopen.
std::optional<uint64_t> library_tls_offset(process::Task& task, const ModuleMap& space,
                                           const symbols::LoadedModule& loader, const symbols::LoadedModule& library);
// For when that gives nothing.
Error unplaced_error(const Subject& subject, const symbols::Module& library, const process::Task& task);

}  // namespace tally::pmu::probes
