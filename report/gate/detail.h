// The file beside a baseline that has its costs by function and line: JSON, compressed with zstd. The gate judges
// without it.
#pragma once

#include "report/gate/baseline.h"

namespace tally::report::gate {

std::string detail_path(const std::string& baseline_path);
// Empty if no benchmark has a profile.
std::string format_detail(const Baseline& baseline);
// Gives each benchmark its profiles, if they are of the run that has these totals. Throws if the file is damaged.
void add_detail(std::string_view bytes, const std::string& path, Baseline& baseline);

// Rows of [module, function, file, {line: cost}], as a baseline of the first format has them too.
diff::Places parse_places(const JsonField& rows);

}  // namespace tally::report::gate
