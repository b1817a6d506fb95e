#include "replay/replayer/recorded_labels.h"

namespace tally::replay {

void RecordedLabels::note(const RecordedEvent& event) {
  if (threads_.empty() || event.kind == EventKind::spawn) threads_.push_back({{event.pid, event.tid}});
  ticks_ += event.ticks - std::exchange(threads_.at(event.thread).ticks, event.ticks);
}

void RecordedLabels::relabel(pmu::Measurement& measurement, const std::deque<pmu::SoftwareThread>& rows) const {
  std::map<Tid, size_t> numbers;
  for (size_t number = 0; number < rows.size(); ++number) numbers.try_emplace(rows[number].tid, number);
  for (pmu::ThreadCounts& row : measurement.threads) {
    if (const auto number = numbers.find(row.tid); number != numbers.end())
      std::tie(row.pid, row.tid) = ids(number->second);
  }
}

}  // namespace tally::replay
