// `tally report --format html`: the viewer and one trace in a file that needs no server and no network.
#pragma once

#include <set>

#include "report/annotate/annotate.h"
#include "report/model/profile.h"

namespace tally::web {

struct PageOptions {
  report::Shaping shaping;  // the filters become breadcrumbs, which the reader can undo
  std::optional<double> minimum_percent;
  bool with_code = true;  // include the source and assembly of the costliest functions
  annotate::ListingOptions listing;
  std::vector<std::string> binaries;  // as for annotate::Annotator
};

struct OfflinePage {
  std::string html;
  std::set<std::string> source_folders;  // those of the files whose lines it holds
};

// The page holds only the samples in the selection of `profile`, which was collected from `reader` with no grouping.
OfflinePage offline_page(trace::Reader& reader, const report::Profile& profile, const PageOptions& options);

}  // namespace tally::web
