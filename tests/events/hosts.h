// The machines of tests/events/hosts/, for the tests of hardware that is not at hand.
#pragma once

#include "core/error.h"
#include "core/files.h"
#include "events/resolver.h"

namespace tally::events {

struct DescribedHost {
  explicit DescribedHost(const std::string& name, std::string_view amendments = {})
      : source(read_file(TALLY_TESTS_DIR "/events/hosts/" + name + ".txt") + std::string(amendments)) {
    resolver.set_aliases({});
  }

  std::vector<Event> resolve(const std::string& list) { return resolver.resolve_lists({&list, 1}); }
  std::string encoding(const std::string& name) { return describe_encodings(resolver.resolve(name)); }

  // The cause and the remedy with which a list is refused; empty if it is not.
  std::string refusal(const std::string& list) {
    try {
      resolve(list);
      return {};
    } catch (const Error& error) {
      return std::string(error.what()) + "; " + error.remedy();
    }
  }

  host::RecordedSource source;
  Resolver resolver{source};
};

}  // namespace tally::events
