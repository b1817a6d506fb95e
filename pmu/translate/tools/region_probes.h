// Stops a process's threads as they enter a function that is a region, and where it returns to. Only the lines of the
// functions that several regions share depend on that (see region_tables.h), so it is given up once it gets costly.
#pragma once

#include "pmu/translate/tools/function_table.h"

namespace tally::pmu::translate {

class RegionProbes {
 public:
  // What is left for the whole run.
  struct Budget {
    size_t stops = 20'000;
    size_t return_places = 64;  // each has its module translated anew
  };

  void follow(Thread& thread, const ModuleMap::Changes& changes, FunctionTable& functions);
  // The probe may be someone else's.
  void hit(Thread& thread, Address address, Budget& budget);

 private:
  static constexpr size_t most_stops_at_one_place = 2'000;

  struct Probe {
    bool is_entry = false;
    size_t stops = 0;
  };

  std::map<Address, Probe> probes_;
};

}  // namespace tally::pmu::translate
