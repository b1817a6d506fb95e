#pragma once

#include "pmu/translate/supervisor/supervisor.h"
#include "pmu/translate/tools/region_tables.h"

namespace tally::pmu::translate {

// The regions that the program marks. It must hear of a thread's end after the profiles have.
class MarkedRegions final : public Instrument {
 public:
  explicit MarkedRegions(RegionTables& tables) : tables_(tables), totals_(tables.totals()) {}

  void add(ScopedProfile& profile) { profiles_.push_back(&profile); }

  void begins(GuestThread& thread, GuestThread* parent) override;
  void ends(GuestThread& thread) override;
  void marker(GuestThread& thread, RegionMarker marker) override;
  void interrupted(GuestThread& thread) override;

 private:
  const SoftwareCounts& end_scope(GuestThread& thread, const Mark* mark);

  RegionTables& tables_;
  RegionTotals& totals_;
  std::vector<ScopedProfile*> profiles_;
  std::set<const GuestThread*> behind_;  // those that have yet to catch up with a request of another thread
};

}  // namespace tally::pmu::translate
