#include "report/web/series.h"

#include <algorithm>
#include <unordered_map>

#include "core/error.h"
#include "core/escape.h"
#include "core/text.h"
#include "report/model/labels.h"
#include "report/model/selection.h"
#include "report/model/value_text.h"

namespace tally::web {
namespace {

class SeriesGatherer final : public trace::Visitor {
 public:
  explicit SeriesGatherer(const report::Profile& profile)
      : profile_(profile), columns_(report::columns_by_event(profile)) {}

  void samples(std::span<const trace::Sample> batch) override {
    if (profile_.is_exact()) return;
    for (const trace::Sample& sample : batch) {
      const std::optional<uint64_t> weight = profile_.selected_weight(sample);
      if (!weight) continue;
      add_weight(sample, sample.event, *weight);
      for (const trace::CounterValue& counter : sample.counters) add_weight(sample, counter.event, counter.value);
    }
  }

  void instruction_costs(std::span<const trace::InstructionCost> batch) override {
    for (const trace::InstructionCost& cost : batch) {
      if (!is_selected(cost.thread) || !profile_.has_scope(cost.scope)) continue;
      all_.instructions.push_back({cost.thread, cost.frame, cost.executions, cost.taken});
      for (const report::EventInfo& event : profile_.events) all_.instruction_costs.push_back(cost.costs[event.index]);
    }
  }

  void add_exact_rows() {
    for (size_t i = 0; i < profile_.rows.size(); ++i) {
      const trace::ThreadId thread = profile_.contexts[profile_.rows[i].context].thread;
      const auto add_cost = [&](int event, uint64_t cost) {
        if (cost != 0) add({event, thread}, {.weight = cost, .place = profile_.rows[i].place});
      };
      for (size_t event = 0; event < profile_.events.size(); ++event) {
        add_cost(static_cast<int>(event), profile_.figures[i][event].value);
      }
      if (!profile_.extras.empty()) add_cost(SeriesKey::calls, profile_.extras[i].calls);
    }
  }

  AllSeries finish() && {
    for (auto& [key, entries] : all_.entries) {
      if (!std::ranges::is_sorted(entries, {}, &SeriesEntry::time)) {
        std::ranges::stable_sort(entries, {}, &SeriesEntry::time);
      }
    }
    return std::move(all_);
  }

 private:
  // A trace that is still being written may have gained threads since the profile was collected.
  bool is_selected(trace::ThreadId thread) const {
    return row(thread) < profile_.has_thread.size() && profile_.has_thread[row(thread)];
  }

  void add(const SeriesKey& key, const SeriesEntry& entry) {
    all_.entries[key].push_back(entry);
    ++all_.size;
  }

  void add_weight(const trace::Sample& sample, size_t event, uint64_t weight) {
    if (columns_[event] == report::no_column) return;
    add({static_cast<int>(columns_[event]), sample.thread, sample.state == trace::ThreadState::blocked},
        {profile_.time_of(sample), weight, row(sample.stack), detail_of(sample), sample.cpu, extra_of(sample)});
  }

  uint32_t extra_of(const trace::Sample& sample) {
    if (!sample.tick && sample.values == nullptr) return 0;
    if (sample.values != nullptr)
      all_.value_text += printable(report::describe_values(*profile_.catalog, *sample.values));
    all_.extras.push_back({sample.tick, all_.value_text.size()});
    return static_cast<uint32_t>(all_.extras.size() - 1);
  }

  uint32_t detail_of(const trace::Sample& sample) {
    if (!sample.data_address) return 0;
    std::string text = report::describe_data(*profile_.catalog, sample.data, *sample.data_address);
    if (sample.data_source != 0) text += ", " + report::describe_data_source(sample.data_source);
    if (sample.latency != 0) text += fmt::format(", {} cycles", sample.latency);
    const auto [entry, is_new] = detail_numbers_.try_emplace(text, all_.details.size());
    if (is_new) all_.details.push_back(text);
    return entry->second;
  }

  const report::Profile& profile_;
  std::vector<size_t> columns_;
  std::unordered_map<std::string, uint32_t> detail_numbers_;
  AllSeries all_;
};

}  // namespace

AllSeries gather_series(trace::Reader& reader, const report::Profile& profile, size_t limit) {
  uint64_t count = 0;
  for (const report::EventInfo& event : profile.events) count += event.selected.samples;
  if (count > limit) {
    throw Error(fmt::format("{} has {} samples, and the viewer takes at most {}", reader.path(), group_digits(count),
                            group_digits(limit)),
                "use the text views of `tally report`, or export one event, thread or time range with --format html");
  }
  SeriesGatherer gatherer(profile);
  if (profile.is_exact()) gatherer.add_exact_rows();
  reader.read(gatherer);
  return std::move(gatherer).finish();
}

}  // namespace tally::web
