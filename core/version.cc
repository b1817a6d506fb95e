#include "core/version.h"

#include <string>

namespace tally {

// cmake/commit.cmake writes over this section once a program is linked. It pads the text with spaces.
[[gnu::section(".tally_commit")]] char commit_suffix[32] = " ";

std::string_view version() {
  static const std::string text = [] {
    const std::string_view suffix(commit_suffix, sizeof commit_suffix);
    return std::string(TALLY_VERSION).append(suffix.substr(0, suffix.find(' ')));
  }();
  return text;
}

}  // namespace tally
