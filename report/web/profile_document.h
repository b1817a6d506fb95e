// A trace as the browser takes it.
//
// An exported page has no server to ask, so the browser selects, filters and sums for itself. The model still does all
// the reading: it names the functions, builds the call paths and judges each event's quality. app/model/ repeats only
// the filters and the sums, and the tests hold its figures equal to those of `tally report`.
//
// The document is a 32-bit length, that many bytes of JSON, and then columns of numbers, which the JSON locates.
// app/model/profile.js describes both. A page and its document always come from one build, so the form may change.
#pragma once

#include <string>

#include "report/model/profile.h"

namespace tally::web {

// A browser holds every sample in memory, at about 22 bytes each.
inline constexpr size_t sample_limit = 50'000'000;

// `profile` was collected from `reader` with no grouping, and its selection is all that the document holds.
std::string profile_document(trace::Reader& reader, const report::Profile& profile, bool inline_frames = true);

}  // namespace tally::web
