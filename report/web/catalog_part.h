// An exported page must not name what its selection leaves out.
#pragma once

#include "report/web/series.h"

namespace tally::web {

// A copy of the profile's catalog in which each thread, stack, frame, module and string that the figures do not lead to
// is blank. Ids keep their meaning.
trace::Catalog selected_part_of_catalog(const report::Profile& profile, const AllSeries& series);

}  // namespace tally::web
