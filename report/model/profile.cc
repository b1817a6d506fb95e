#include "report/model/profile.h"

#include <algorithm>
#include <unordered_map>
#include <utility>

#include "core/error.h"
#include "core/integer_map.h"
#include "report/model/selection.h"
#include "report/model/value_filter.h"

namespace tally::report {
namespace {

struct ContextHash {
  size_t operator()(const Context& context) const {
    size_t hash = context.data_address.value_or(0);
    for (const uint64_t part : {uint64_t{row(context.thread)}, static_cast<uint64_t>(context.cpu),
                                uint64_t{row(context.data)}, context.data_source}) {
      hash = hash * 1'000'003 + part;
    }
    return hash;
  }
};

bool needs_threads(const Profile& profile) {
  const Grouping& grouping = profile.grouping;
  return grouping.keeps_threads || grouping.has(Key::thread) || grouping.has(Key::process) ||
         !profile.selection.threads.empty() || !profile.selection.processes.empty();
}

class RowCollector final : public trace::Visitor {
 public:
  explicit RowCollector(Profile& profile)
      : profile_(profile),
        columns_(columns_by_event(profile)),
        remarks_(columns_.size()),
        by_thread_(needs_threads(profile)),
        by_cpu_(profile.grouping.has(Key::cpu) || profile.grouping.has(Key::socket) || profile.grouping.has(Key::node)),
        by_state_(profile.grouping.has(Key::state)),
        by_address_(profile.grouping.has(Key::data_address)),
        by_data_(by_address_ || profile.grouping.has(Key::data)),
        by_source_(profile.grouping.has(Key::data_source)) {}

  const trace::QueryRemarks& remarks(size_t event) const { return remarks_[event]; }

  void samples(std::span<const trace::Sample> batch) override {
    if (profile_.is_exact()) return;
    first_rows_.resize(profile_.catalog->stacks.size());
    for (size_t i = 0; i < batch.size(); ++i) {
      prefetch(batch.subspan(i));
      const trace::Sample& sample = batch[i];
      const std::optional<uint64_t> weight = weight_of(sample);
      const bool wanted = weight.has_value();
      add_weight(sample, sample.event, sample.weight, weight);
      for (const trace::CounterValue& counter : sample.counters) {
        add_weight(sample, counter.event, counter.value, wanted ? std::optional(counter.value) : std::nullopt);
      }
      if (sample.latency != 0 && wanted && columns_[sample.event] != no_column) {
        extras_of(row_of(sample)) += {.latency = sample.latency, .timed = 1};
      }
    }
  }

  void path_costs(std::span<const trace::PathCost> batch) override {
    if (profile_.flat || !profile_.is_exact()) return;
    for (const trace::PathCost& cost : batch) {
      if (!take(cost)) continue;
      add_costs(row_of({cost.thread}, row(cost.stack)), cost.costs, {.calls = cost.calls});
    }
  }

  void instruction_costs(std::span<const trace::InstructionCost> batch) override {
    if (!profile_.flat) return;
    for (const trace::InstructionCost& cost : batch) {
      if (!take(cost)) continue;
      add_costs(row_of({cost.thread}, row(cost.frame)), cost.costs,
                {.executions = cost.executions,
                 .branches = cost.taken ? cost.executions : 0,
                 .taken = cost.taken.value_or(0)});
    }
  }

  void call_edges(std::span<const trace::CallEdge> batch) override {
    // They are not kept by region.
    if (profile_.selection.region) return;
    profile_.call_edges.insert(profile_.call_edges.end(), batch.begin(), batch.end());
    if (!profile_.flat) return;
    for (const trace::CallEdge& edge : batch) extras_of(row_of({edge.thread}, row(edge.callee))).calls += edge.count;
  }

 private:
  // With many stacks, a sample would wait for memory twice: for its row's number, and then for the row.
  [[gnu::always_inline]] void prefetch(std::span<const trace::Sample> coming) const {
    constexpr size_t distance = 12;
    if (coming.size() <= 2 * distance) return;
    __builtin_prefetch(&first_rows_[row(coming[2 * distance].stack)]);
    const uint32_t number = first_rows_[row(coming[distance].stack)].number;
    if (number == 0) return;
    const std::span<const Figure> figures = std::as_const(profile_.figures)[number - 1];
    __builtin_prefetch(figures.data());
    __builtin_prefetch(&figures.back().squares);
  }

  std::optional<uint64_t> weight_of(const trace::Sample& sample) {
    if (!profile_.is_in_range(sample)) return std::nullopt;
    return profile_.value_filter ? profile_.value_filter->weight_of(sample, remarks_[sample.event]) : sample.weight;
  }

  void add_weight(const trace::Sample& sample, size_t event, uint64_t recorded, std::optional<uint64_t> selected) {
    const size_t column = columns_[event];
    if (column == no_column) return;
    profile_.events[column].recorded.add_sample(recorded);
    if (!selected) return;
    const uint32_t index = row_of(sample);
    profile_.figures[index][column].add_sample(*selected);
  }

  // Counts a row as recorded, and says whether it is selected too.
  template <typename Cost>
  bool take(const Cost& cost) {
    for (EventInfo& event : profile_.events) event.recorded.value += cost.costs[event.index];
    return profile_.has_scope(cost.scope);
  }

  void add_costs(uint32_t index, std::span<const uint64_t> costs, const Extras& extras) {
    for (size_t column = 0; column < profile_.events.size(); ++column) {
      profile_.figures[index][column].value += costs[profile_.events[column].index];
    }
    extras_of(index) += extras;
  }

  Extras& extras_of(uint32_t index) {
    profile_.extras.resize(profile_.rows.size());
    return profile_.extras[index];
  }

  uint32_t row_of(const trace::Sample& sample) {
    Context context{sample.thread};
    if (by_cpu_) context.cpu = sample.cpu;
    if (by_state_) context.state = sample.state;
    if (by_data_) context.data = sample.data;
    if (by_address_) context.data_address = sample.data_address;
    if (by_source_) context.data_source = sample.data_source;
    return row_of(context, row(sample.stack));
  }

  uint32_t row_of(Context context, uint32_t place) {
    if (!by_thread_) context.thread = trace::ThreadId::unknown;
    const uint32_t context_id = id_of(context);
    if (place >= first_rows_.size()) first_rows_.resize(place + 1);
    FirstRow& first = first_rows_[place];
    if (first.number == 0) first.context = context_id;
    uint32_t& count = first.context == context_id ? first.number : row_numbers_[IntegerMap::pair(context_id, place)];
    if (count == 0) {
      profile_.rows.push_back({context_id, place});
      profile_.figures.resize(profile_.rows.size());
      count = static_cast<uint32_t>(profile_.rows.size());
    }
    return count - 1;
  }

  uint32_t id_of(const Context& context) {
    // A thread's circumstances seldom change from one sample to the next.
    if (row(context.thread) >= last_context_.size()) last_context_.resize(row(context.thread) + 1);
    uint32_t& last = last_context_[row(context.thread)];
    if (last < profile_.contexts.size() && profile_.contexts[last] == context) return last;
    const auto [entry, is_new] = context_ids_.try_emplace(context, profile_.contexts.size());
    if (is_new) profile_.contexts.push_back(context);
    return last = entry->second;
  }

  Profile& profile_;
  std::vector<size_t> columns_;
  std::vector<trace::QueryRemarks> remarks_;  // by event
  bool by_thread_;
  bool by_cpu_;
  bool by_state_;
  bool by_address_;
  bool by_data_;
  bool by_source_;
  // Most places are seen in one context only, so their rows need no hashing. Numbers count from 1.
  struct FirstRow {
    uint32_t context = 0;
    uint32_t number = 0;
  };
  std::vector<FirstRow> first_rows_;
  IntegerMap row_numbers_;
  std::unordered_map<Context, uint32_t, ContextHash> context_ids_;
  std::vector<uint32_t> last_context_;
};

void refuse_what_needs_samples(const Selection& selection, const Grouping& grouping) {
  const std::string remedy = "record samples, without --exact";
  if (selection.from || selection.to) throw Error("an exact profile has no times to select from", remedy);
  if (!selection.cpus.empty()) throw Error("an exact profile has no CPUs to select from", remedy);
  for (const Key key : grouping.groups) {
    if (key == Key::process || key == Key::thread) continue;
    throw Error(fmt::format("an exact profile cannot be grouped by {}", to_string(key)), remedy);
  }
}

// The regions come at the end of a trace, and so take a pass of their own.
void find_region(trace::Reader& reader, Profile& profile) {
  if (!profile.is_exact()) throw Error("--region needs an exact profile", "record with --exact");
  trace::Visitor ignores_figures;
  reader.read(ignores_figures);
  const trace::Region& region = select_region(reader.catalog(), *profile.selection.region);
  profile.region_scopes = region.scopes;
  std::ranges::sort(profile.region_scopes);
  if (profile.flat && !region.has_lines) {
    profile.notes.push_back(
        fmt::format("some functions of region {} have no costs by line, and are left out here", region.name));
  }
}

// Threads are renamed as they run, so they can be selected only once all is read.
void keep_selected_threads(Profile& profile) {
  profile.has_thread = select_threads(*profile.catalog, profile.selection);
  if (!profile.extras.empty()) profile.extras.resize(profile.rows.size());
  size_t kept = 0;
  for (size_t i = 0; i < profile.rows.size(); ++i) {
    if (!profile.has_thread[row(profile.contexts[profile.rows[i].context].thread)]) continue;
    if (kept++ == i) continue;
    profile.rows[kept - 1] = profile.rows[i];
    std::ranges::copy(profile.figures[i], profile.figures[kept - 1].begin());
    if (!profile.extras.empty()) profile.extras[kept - 1] = profile.extras[i];
  }
  profile.rows.resize(kept);
  profile.figures.resize(kept);
  if (!profile.extras.empty()) profile.extras.resize(kept);
  std::erase_if(profile.call_edges, [&](const trace::CallEdge& edge) { return !profile.has_thread[row(edge.thread)]; });
}

void sum_selection(Profile& profile) {
  const std::vector<trace::Stack>& stacks = profile.catalog->stacks;
  std::vector<bool> is_truncated(stacks.size());
  is_truncated[row(trace::StackId::truncated)] = true;
  for (size_t i = 2; i < stacks.size(); ++i) is_truncated[i] = is_truncated[row(stacks[i].parent)];
  for (size_t i = 0; i < profile.rows.size(); ++i) {
    for (size_t column = 0; column < profile.events.size(); ++column) {
      EventInfo& event = profile.events[column];
      event.selected += profile.figures[i][column];
      if (!profile.flat && is_truncated[profile.rows[i].place]) event.truncated += profile.figures[i][column];
    }
  }
}

void describe_outcome(const Profile& profile, EventInfo& event) {
  const trace::EventTotal& total = profile.catalog->summary.totals[event.index];
  if (!total.engine.empty()) event.engine = total.engine;
  event.note = total.note;
  event.total = total.total;
  event.lost = total.lost;
  // A recording has its totals and no samples.
  if (event.period == 0 && event.recorded.samples == 0 && !profile.is_exact() && profile.rows.empty()) {
    event.quality = total.quality;
    return;
  }
  const bool is_thinned = event.recorded.value != event.recorded.samples && !event.weighted;
  event.sampled = !profile.is_exact() && (event.period != 1 || is_thinned || total.quality == Quality::sampled);
  event.quality = worse(total.quality, event.sampled ? Quality::sampled : Quality::exact);
  if (event.lost != 0) event.quality = Quality::incomplete;
  if (!event.sampled && !is_doubtful(event.quality) && event.recorded.value != event.total) {
    event.quality = Quality::incomplete;
    event.note += fmt::format("{}the trace accounts for {} of the {} that were counted", event.note.empty() ? "" : "; ",
                              event.recorded.value, event.total);
  }
}

void describe_filtering(Profile& profile, EventInfo& event, const trace::QueryRemarks& remarks) {
  event.reweighted = profile.value_filter->weighs(event.index);
  event.weighted |= event.reweighted;
  for (std::string& note : profile.value_filter->notes(event.index, remarks)) profile.notes.push_back(std::move(note));
  const std::string gap = remarks.gap();
  if (gap.empty()) return;
  event.quality = Quality::incomplete;
  event.note += (event.note.empty() ? "" : "; ") + gap;
}

}  // namespace

std::optional<int> Profile::exit_status() const {
  const bool is_known = catalog->complete && !catalog->summary.conditions.contains("imported_from");
  return is_known ? std::optional(catalog->summary.exit_status) : std::nullopt;
}

uint64_t Profile::time_of(const trace::Sample& sample) const {
  return sample.time - std::min(sample.time, catalog->header.start_time);
}

bool Profile::is_in_range(const trace::Sample& sample) const {
  if (selection.from && time_of(sample) < *selection.from) return false;
  if (selection.to && time_of(sample) >= *selection.to) return false;
  return selection.cpus.empty() || std::ranges::binary_search(selection.cpus, sample.cpu);
}

bool Profile::has_scope(uint32_t scope) const {
  return !selection.region || std::ranges::binary_search(region_scopes, scope);
}

std::optional<uint64_t> Profile::selected_weight(const trace::Sample& sample) const {
  // A trace that is still being written may have gained threads since it was collected.
  const bool is_selected = row(sample.thread) < has_thread.size() && has_thread[row(sample.thread)];
  if (!is_selected || !is_in_range(sample)) return std::nullopt;
  if (!value_filter) return sample.weight;
  trace::QueryRemarks made_already;
  return value_filter->weight_of(sample, made_already);
}

Profile collect(trace::Reader& reader, const Selection& selection, const Grouping& grouping, ExactRows exact_rows) {
  const trace::Header& header = reader.catalog().header;
  Profile profile{.catalog = &reader.catalog(), .selection = selection, .grouping = grouping};
  std::ranges::sort(profile.selection.cpus);
  if (selection.from && selection.to && *selection.from >= *selection.to) {
    throw Error("the time range is empty", "give a start that is before the end");
  }
  if (profile.is_exact()) refuse_what_needs_samples(selection, grouping);
  const bool needs_instructions = exact_rows == ExactRows::as_grouped && grouping.code_key() >= Key::file;
  profile.flat = header.content == trace::Content::exact_flat || (profile.is_exact() && needs_instructions);
  if (selection.region) find_region(reader, profile);
  const std::vector<size_t> events = select_events(header, selection.events);
  if (selection.where || selection.weight)
    profile.value_filter = std::make_shared<ValueFilter>(reader, selection, events);
  for (const size_t index : events) {
    const trace::EventType& event = header.events[index];
    profile.events.push_back({.index = index,
                              .name = event.name,
                              .engine = event.engine,
                              .unit = event.unit,
                              .period = event.period,
                              .weighted = event.weighted});
  }
  profile.figures = FigureTable(profile.events.size());

  RowCollector collector(profile);
  reader.read(collector);
  keep_selected_threads(profile);
  sum_selection(profile);
  const std::vector<std::string>& notes = profile.catalog->summary.notes;
  profile.notes.insert(profile.notes.begin(), notes.begin(), notes.end());
  for (EventInfo& event : profile.events) {
    describe_outcome(profile, event);
    if (profile.value_filter) describe_filtering(profile, event, collector.remarks(event.index));
  }
  return profile;
}

std::vector<std::string_view> process_names(const trace::Catalog& catalog) {
  // Ids are reused, so a thread takes the name of the latest main thread before it, if there is one.
  std::unordered_map<Pid, std::string_view> current;
  for (const trace::Thread& thread : catalog.threads) {
    if (thread.tid == main_thread(thread.pid)) current.try_emplace(thread.pid, thread.name);
  }
  std::vector<std::string_view> names;
  names.reserve(catalog.threads.size());
  for (const trace::Thread& thread : catalog.threads) {
    if (thread.tid == main_thread(thread.pid)) current[thread.pid] = thread.name;
    names.push_back(current.try_emplace(thread.pid, thread.name).first->second);
  }
  return names;
}

}  // namespace tally::report
