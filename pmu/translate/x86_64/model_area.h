// The supervisor's view of the model's state in one thread area.
#pragma once

#include "core/process/registers.h"
#include "events/event.h"
#include "pmu/translate/x86_64/model_templates.h"

namespace tally::pmu::translate {

class ModelArea {
 public:
  // `area` is this process's view of the thread area.
  explicit ModelArea(uint8_t* area) : area_(area) {}

  // For a new thread, since the area may have been another's.
  void forget() const;
  // Sets up empty caches and predictors, unless the thread has them. The program has the area at `address`.
  void prepare(const CacheGeometry& geometry, Address address) const;
  // From now on, each miss advances that clock as it does the event.
  void drive_clock(size_t clock, events::Portable event) const;

  // For a thread that enters code with a model, unless it is in such code already. With `are_lent` it keeps its own.
  void take_registers(process::Registers& registers, bool are_lent) const;
  // For any thread that leaves the cache.
  void give_back_registers(process::Registers& registers) const;

  // Where the routines stop for the supervisor.
  static Address trap();
  // Whether a thread at `pc` is in a routine, and has yet to see whether it must stop.
  static bool will_see_stop(Address pc);
  void ask_to_stop(bool stop) const;
  // For a pc in a routine, the place in the stub that called it. Any other is returned as it is.
  Address outside_routines(Address pc) const;
  // For a thread that leaves the cache between two instructions, whose checks may share one saving of the flags.
  void give_back_flags(process::Registers& registers) const;
  // At trap(), for the check whose stub has led there: gives back the program's general registers.
  void restore(const ModelCheck& check, process::Registers& registers) const;

 private:
  void prepare_first_level(size_t cache, const FirstLevelTable& table, uint32_t owners, uint64_t displaced) const;
  uint32_t& half_word(size_t offset) const { return *reinterpret_cast<uint32_t*>(area_ + offset); }
  uint64_t& word(size_t offset) const { return *reinterpret_cast<uint64_t*>(area_ + offset); }

  uint8_t* area_;
};

}  // namespace tally::pmu::translate
