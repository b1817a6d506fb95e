#pragma once

#include <deque>

#include "pmu/sampler/recorder.h"
#include "pmu/translate/supervisor/supervisor.h"

namespace tally::pmu::translate {

// How often each instruction ran. It comes from the counters that are there anyway, so the program runs no slower.
class InstructionProfile final : public Instrument, private FlowSink {
 public:
  explicit InstructionProfile(const Job& job);

  FlowSink* sink(GuestThread& thread) override;
  void ends(GuestThread& thread) override;
  void describe(Measurement& measurement) const;

 private:
  struct Row {
    trace::FrameId frame{};
    bool is_entrance = false;
    SoftwareCounts counts;
  };
  struct ThreadRows {
    std::deque<Row> rows;
    std::vector<uint32_t> numbers;  // by frame: the row's, plus 1
    // By site and callee. Only those of direct branches have a site; the rest is what is left of each callee's count.
    std::map<std::pair<trace::FrameId, trace::FrameId>, uint64_t> edges;
  };

  void executed(const Unit& unit, const Node& body, unsigned first, uint64_t times) override;
  void fell_through(const Unit& unit, const Node& body, uint64_t times) override;
  void called(const Unit& unit, uint32_t source, uint64_t times) override;
  void missed(const Unit& unit, uint32_t source, const SoftwareCounts& counts) override;
  void branched(const Unit& unit, const Node& body, trace::FrameId site, uint64_t times);
  Row& count(const Unit& unit, uint32_t source, const SoftwareCounts& counts, uint64_t times);
  trace::FrameId frame_at(const Unit& unit, uint32_t source) const;
  Row& row_at(const Unit& unit, uint32_t source);

  const Job& job_;
  Recorder& recorder_;
  bool counts_calls_;  // with call paths, their profile does that better
  bool ran_changeable_code_ = false;
  std::map<const GuestThread*, ThreadRows> threads_;
  ThreadRows* current_ = nullptr;
  Pid pid_{};
};

}  // namespace tally::pmu::translate
