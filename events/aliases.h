// The user's own names for events, from events.toml in Tally's configuration folder.
#pragma once

#include <string>
#include <vector>

namespace tally::events {

struct Alias {
  std::string name;   // in lower case
  std::string event;  // any one event, such as "r3f24:u"
  std::string description;
  std::string cpu;    // the model that it is for; empty for all
  std::string place;  // "FILE:LINE"
};

// Those for one model come after those for all.
std::vector<Alias> parse_aliases(std::string_view text, const std::string& path);
// None if the user has no such file.
std::vector<Alias> load_user_aliases();

}  // namespace tally::events
