#include "core/trace/reader.h"

#include <algorithm>

#include "core/error.h"
#include "core/terminal.h"
#include "core/trace/decode.h"

namespace tally::trace {
namespace {

// Adds up the figures as they pass, to refuse sums that would wrap and to stand in for a missing summary.
class RunningSums {
 public:
  RunningSums(const ContainerReader& file, const Header& header)
      : file_(file), header_(header), by_path_(header.events.size()), by_instruction_(header.events.size()) {}

  std::span<const Sample> add(std::span<const Sample> batch) {
    for (const Sample& sample : batch) {
      add_to_both(sample.event, sample.weight);
      for (const CounterValue& counter : sample.counters) add_to_both(counter.event, counter.value);
      last_time_ = std::max(last_time_, sample.time);
    }
    return batch;
  }

  std::span<const PathCost> add(std::span<const PathCost> batch) { return add_costs(batch, by_path_); }
  std::span<const InstructionCost> add(std::span<const InstructionCost> batch) {
    return add_costs(batch, by_instruction_);
  }

  Summary as_summary() const {
    Summary summary;
    summary.wall_time = last_time_ - std::min(last_time_, header_.start_time);
    for (size_t event = 0; event < header_.events.size(); ++event) {
      summary.totals.push_back({header_.events[event].engine, Quality::incomplete,
                                std::max(by_path_[event], by_instruction_[event]), 0,
                                "the trace is truncated: it was cut short, or its recorder did not finish"});
    }
    return summary;
  }

 private:
  void add_to(uint64_t& sum, uint64_t value) const {
    if (__builtin_add_overflow(sum, value, &sum)) file_.fail_corrupt("an event's total does not fit in 64 bits");
  }

  void add_to_both(size_t event, uint64_t value) {
    add_to(by_path_[event], value);
    add_to(by_instruction_[event], value);
  }

  template <typename Row>
  std::span<const Row> add_costs(std::span<const Row> batch, std::vector<uint64_t>& sums) {
    for (const Row& row : batch) {
      for (size_t event = 0; event < sums.size(); ++event) add_to(sums[event], row.costs[event]);
    }
    return batch;
  }

  const ContainerReader& file_;
  const Header& header_;
  std::vector<uint64_t> by_path_;
  std::vector<uint64_t> by_instruction_;
  uint64_t last_time_ = 0;
};

void add_header_facts(const Header& header, Summary& summary) {
  summary.host.insert(header.host.begin(), header.host.end());
  summary.conditions.insert(header.conditions.begin(), header.conditions.end());
  std::vector<std::string> notes = header.notes;
  for (std::string& note : summary.notes) {
    if (std::ranges::find(header.notes, note) == header.notes.end()) notes.push_back(std::move(note));
  }
  summary.notes = std::move(notes);
}

}  // namespace

Reader::Reader(const std::string& path) : file_(path) {
  const std::optional<Message> first = file_.next();
  if (!first) throw Error(fmt::format("{} is truncated: it ends within its header", path), "copy or record it again");
  if (first->kind != MessageKind::header) file_.fail_corrupt("it does not start with a header");
  Decoder(file_, catalog_).header(first->bytes);
  body_start_ = file_.position();
}

void Reader::read(Visitor& visitor) {
  const bool first_pass = !std::exchange(catalog_is_filled_, true);
  Decoder decoder(file_, catalog_);
  RunningSums sums(file_, catalog_.header);
  Progress progress("reading " + path());
  file_.seek(body_start_);
  while (const std::optional<Message> message = file_.next()) {
    if (first_pass && catalog_.complete) file_.fail_corrupt("there is more after the summary");
    switch (message->kind) {
      case MessageKind::header: file_.fail_corrupt("there is a second header");
      case MessageKind::tables:
        if (first_pass) decoder.tables(message->bytes);
        break;
      case MessageKind::samples: visitor.samples(sums.add(decoder.samples(message->bytes))); break;
      case MessageKind::path_costs: visitor.path_costs(sums.add(decoder.path_costs(message->bytes))); break;
      case MessageKind::instruction_costs:
        visitor.instruction_costs(sums.add(decoder.instruction_costs(message->bytes)));
        break;
      case MessageKind::call_edges: visitor.call_edges(decoder.call_edges(message->bytes)); break;
      case MessageKind::summary:
        if (first_pass) decoder.summary(message->bytes);
        catalog_.complete = true;
        break;
      default:
        if (message->kind >= first_foreign_kind) visitor.message(message->kind, message->bytes);
    }
    progress.update(file_.position(), file_.size());
  }
  if (!first_pass) return;
  if (catalog_.complete && file_.position() != file_.size()) file_.fail_corrupt("there is more after the summary");
  if (!catalog_.complete) catalog_.summary = sums.as_summary();
  add_header_facts(catalog_.header, catalog_.summary);
}

}  // namespace tally::trace
