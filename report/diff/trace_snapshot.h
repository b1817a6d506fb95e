#pragma once

#include "core/project_sources.h"
#include "core/trace/reader.h"
#include "report/diff/snapshot.h"

namespace tally::report::diff {

// Reads the rest of a trace. Each self cost goes to the innermost inlined function, so that a compiler's change of
// mind about inlining moves little.
Snapshot snapshot_of_trace(trace::Reader& reader, const ProjectSources& project = ProjectSources());

}  // namespace tally::report::diff
