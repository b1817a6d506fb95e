// The selected rows of a trace, summed by where they happened. Its size follows the distinct stacks, not the samples.
#pragma once

#include <memory>

#include "core/trace/reader.h"
#include "report/model/figures.h"
#include "report/model/query.h"

namespace tally::report {

class ValueFilter;

// A selected event: one column of every table.
struct EventInfo {
  size_t index = 0;  // among the trace's events
  std::string name;
  std::string engine;
  std::string note;
  trace::Unit unit = trace::Unit::count;
  uint64_t period = 1;
  Quality quality = Quality::exact;  // of the figures in the report
  bool sampled = false;              // they have a sampling error, whatever else their quality says
  bool weighted = false;             // they are sums of a value, and not counts
  bool reweighted = false;           // by the selection, so that `selected` is no part of `recorded`
  uint64_t total = 0;                // as the engine counted it
  uint64_t lost = 0;
  Figure recorded;   // all that the trace holds
  Figure selected;   // the part of that in the selection
  Figure truncated;  // the part of that with a truncated stack
};

// The circumstances of a sample. Only those that the grouping and the selection need are set.
struct Context {
  trace::ThreadId thread{};
  int cpu = -1;
  trace::ThreadState state = trace::ThreadState::unknown;
  trace::DataId data{};
  std::optional<uint64_t> data_address;
  uint64_t data_source = 0;

  bool operator==(const Context&) const = default;
};

struct Profile {
  struct Row {
    uint32_t context = 0;
    uint32_t place = 0;  // a row of the catalog's stacks or, if `flat`, of its frames
  };

  const trace::Catalog* catalog = nullptr;  // the reader's
  Selection selection;
  Grouping grouping;
  // The rows are the instructions of an exact profile, and have no callers.
  bool flat = false;

  std::vector<EventInfo> events;
  std::vector<bool> has_thread;  // whether each of the catalog's threads is selected
  std::vector<Context> contexts;
  std::vector<Row> rows;
  FigureTable figures;                              // for each row
  std::vector<Extras> extras;                       // for each row, or empty if no row has any
  std::vector<trace::CallEdge> call_edges;          // of an exact profile
  std::shared_ptr<const ValueFilter> value_filter;  // if the selection looks at values
  std::vector<uint32_t> region_scopes;              // sorted; those of the selected region
  std::vector<std::string> notes;                   // the trace's, and then the selection's

  bool is_exact() const { return catalog->header.content != trace::Content::samples; }
  // Unknown if the trace is incomplete or was imported.
  std::optional<int> exit_status() const;
  // Whether a sample is within the selected time and CPUs.
  bool is_in_range(const trace::Sample& sample) const;
  // Whether a row of an exact profile is within the selected region, if there is one.
  bool has_scope(uint32_t scope) const;
  // What a sample counts for; nothing if its thread, time, CPU or values are not selected.
  std::optional<uint64_t> selected_weight(const trace::Sample& sample) const;
  // Nanoseconds since the start of the recording.
  uint64_t time_of(const trace::Sample& sample) const;
};

// An exact profile has costs by call path and by instruction, but not by both at once.
enum class ExactRows : uint8_t {
  as_grouped,  // instructions for a grouping by file, line or address, and otherwise paths
  paths,       // if the trace has them
};

// Reads the whole trace. The reader must outlive the result, and may be collected from again. Throws if the selection
// names something that the trace does not have, or asks an exact profile for what only samples have.
Profile collect(trace::Reader& reader, const Selection& selection = {}, const Grouping& grouping = {},
                ExactRows exact_rows = ExactRows::as_grouped);

// The name of the process that a thread belongs to: that of its main thread, or else its own.
std::vector<std::string_view> process_names(const trace::Catalog& catalog);

}  // namespace tally::report
