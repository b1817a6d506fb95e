// The cells of rr_cpus.txt.
#pragma once

#include "core/files.h"
#include "core/text.h"
#include "events/cpu_table.h"

namespace tally::events {

struct RrCpuFact {
  host::CpuId id;
  RrRelease release;
  std::string name;
};

inline std::vector<RrCpuFact> rr_cpu_facts() {
  std::vector<RrCpuFact> facts;
  const std::string text = read_file(TALLY_TESTS_DIR "/events/rr_cpus.txt");
  for (const std::string_view line : split(text, '\n')) {
    if (line.empty() || line.starts_with('#')) continue;
    const std::vector<std::string_view> words = split_words(line);
    for (size_t i = 0; i < rr_releases.size(); ++i) {
      facts.push_back({host::parse_cpu_id(words.at(0)).value(), rr_releases[i], std::string(words.at(i + 1))});
    }
  }
  return facts;
}

}  // namespace tally::events
