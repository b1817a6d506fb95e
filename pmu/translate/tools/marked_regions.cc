#include "pmu/translate/tools/marked_regions.h"

#include "pmu/translate/supervisor/address_space.h"

namespace tally::pmu::translate {

void MarkedRegions::begins(GuestThread& thread, GuestThread* parent) {
  totals_.begin(thread, parent, thread.row().counts);
}

void MarkedRegions::ends(GuestThread& thread) {
  totals_.close_all(thread, thread.row().counts);
  tables_.forget(thread);
  behind_.erase(&thread);
}

const SoftwareCounts& MarkedRegions::end_scope(GuestThread& thread, const Mark* mark) {
  const SoftwareCounts& so_far = thread.supervisor().counts(thread);
  for (ScopedProfile* profile : profiles_) profile->end_scope(thread, mark);
  return so_far;
}

// A thread in a cache has no whole counts. It is interrupted before this one runs on, so one that waits for this one
// does no work before it has caught up.
void MarkedRegions::marker(GuestThread& thread, RegionMarker marker) {
  const std::optional<Mark> mark = read_mark(thread, marker);
  if (!mark || !totals_.mark(thread, *mark, end_scope(thread, &*mark))) return;
  for (GuestThread* other : thread.space().threads()) {
    if (other == &thread) continue;
    behind_.insert(other);
    other->is_inside() ? Supervisor::interrupt(*other) : interrupted(*other);
  }
}

void MarkedRegions::interrupted(GuestThread& thread) {
  if (behind_.erase(&thread) != 0) totals_.catch_up(thread, end_scope(thread, nullptr));
}

}  // namespace tally::pmu::translate
