// libpfm4's names for the events of each CPU: "[pmu::]EVENT[:UMASK...][:modifier=value...]".
// The library has global state, so only one thread may use this at a time.
#pragma once

#include "events/event.h"

namespace tally::events::libpfm {

// The models, such as "skx" and "skx_unc_imc0", that the library has detected on this machine. Cores come first.
std::vector<std::string> detected_models();
bool has_model(std::string_view model);

struct Match {
  Encoding encoding;
  bool of_core = true;
};

// Encodes for any model, present or not. Nothing if it has no such event. Throws if it has the event, and the rest of
// the name is wrong.
std::optional<Match> encode(std::string_view model, std::string_view name);
// Each event of a model, once for each of its unit masks, and without the "model::".
std::vector<Listing> list(std::string_view model);

}  // namespace tally::events::libpfm
