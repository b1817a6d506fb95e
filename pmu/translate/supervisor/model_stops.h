// The stop at the end of the model's routines. A routine makes it if a miss has passed a deadline, or if asked to.
#pragma once

#include "pmu/translate/supervisor/clocks.h"

namespace tally::pmu::translate {

// In place of a single step. A routine, or the rep instruction before one, can take millions of steps, so a thread that
// is in either is resumed, to run up to the stop. False, with nothing done, if it is anywhere else.
bool run_to_model_stop(GuestThread& thread);

// Offers the instruments each deadline that has been passed, with the thread shown at the instruction that missed. The
// thread stays where it is, since to run the instruction's checks again would disturb the model. Returns whether it
// must leave the cache after that instruction, because a deadline is still due in its block.
bool take_model_stop(GuestThread& thread, Clocks& clocks, std::span<Instrument* const> instruments);

}  // namespace tally::pmu::translate
