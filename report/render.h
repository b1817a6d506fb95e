// From a trace to a finished report, in any view and format.
#pragma once

#include "report/annotate/annotate.h"
#include "report/text/text_report.h"

namespace tally::report {

enum class Format : uint8_t { text, json, csv, folded, svg, pprof, callgrind, speedscope, firefox, html };

struct Request {
  Format format = Format::text;
  Selection selection;
  Grouping grouping;
  Shaping shaping;
  ViewOptions view;
  // Overrides the view's. If unset, text leaves out what is small, unless it is of exactly recorded events.
  std::optional<double> minimum_percent;
  TextStyle style;
  bool with_code = true;             // an HTML page holds the source and assembly of the costliest functions
  annotate::ListingOptions listing;  // where to find those
  std::vector<std::string> binaries;
};

// What the user has still to be told.
struct Remarks {
  std::vector<std::string> warnings;
  std::vector<std::string> source_folders;  // those of the files whose lines are in the output
};

Remarks render(trace::Reader& reader, const Request& request, Output& out);

}  // namespace tally::report
