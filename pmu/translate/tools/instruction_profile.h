#pragma once

#include <deque>

#include "core/integer_map.h"
#include "pmu/sampler/recorder.h"
#include "pmu/translate/supervisor/supervisor.h"
#include "pmu/translate/tools/region_tables.h"

namespace tally::pmu::translate {

// How often each instruction ran. It comes from the counters that are there anyway, so the program runs no slower.
class InstructionProfile final : public Instrument, public ScopedProfile, private FlowSink {
 public:
  // It must hear of a thread's end after the profile of paths has.
  InstructionProfile(const Job& job, RegionTables& tables);

  FlowSink* sink(GuestThread& thread) override;
  void ends(GuestThread& thread) override;
  void end_scope(GuestThread& thread, const Mark* mark) override;
  void describe(Measurement& measurement) const;

 private:
  struct Row {
    trace::FrameId frame{};
    bool is_entrance = false;
    RowScopes scopes;
    uint32_t function = 0;  // its number in the log of calls, if there are regions to follow there
    SoftwareCounts counts;
  };
  struct ThreadRows {
    std::deque<Row> rows;
    std::map<std::pair<Scope, Scope>, IntegerMap> numbers;  // by RowScopes and by frame: the row's, plus 1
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
  void select(GuestThread& thread, RowScopes scopes);
  Row& row_at(const Unit& unit, uint32_t source);
  static void fold_negative_rows(std::deque<Row>& rows);
  void write_rows(GuestThread& thread, const std::deque<Row>& rows);

  const Job& job_;
  Recorder& recorder_;
  RegionTables& tables_;
  bool counts_calls_;  // with call paths, their profile does that better
  bool ran_changeable_code_ = false;
  std::map<const GuestThread*, ThreadRows> threads_;
  ThreadRows* current_ = nullptr;
  IntegerMap* numbers_ = nullptr;
  RowScopes scopes_;
  Pid pid_{};
};

}  // namespace tally::pmu::translate
