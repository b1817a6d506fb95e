// Finding the events and threads that a Selection names.
#pragma once

#include "report/model/profile.h"

namespace tally::report {

// Indexes of the header's events, in the order named; all of them if `names` is empty.
std::vector<size_t> select_events(const trace::Header& header, std::span<const std::string> names);
// A flag for each of the catalog's threads.
std::vector<bool> select_threads(const trace::Catalog& catalog, const Selection& selection);
// Throws if the trace has no rows for it.
const trace::Region& select_region(const trace::Catalog& catalog, std::string_view name);

inline constexpr size_t no_column = SIZE_MAX;
// For each of the header's events, its index in Profile::events, or no_column.
std::vector<size_t> columns_by_event(const Profile& profile);

}  // namespace tally::report
