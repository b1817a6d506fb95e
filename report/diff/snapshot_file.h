#pragma once

#include "core/project_sources.h"
#include "report/diff/snapshot.h"

namespace tally::report::diff {

// A trace, or the JSON of `tally stat`, whatever its name.
Snapshot load_snapshot(const std::string& path, const ProjectSources& project = ProjectSources());

}  // namespace tally::report::diff
