// Named ways to sample. The built-in ones are in data/sampling_configs.toml; each of the user's is a file of its own.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

namespace tally::events {

inline constexpr uint64_t stack_depth_limit = 65536;
inline constexpr uint64_t stack_bytes_limit = 61440;  // a perf record must stay below 64 KB

// So many events, or so much time.
struct Period {
  uint64_t value = 1;
  bool is_time = false;  // it was given with a unit, and is in nanoseconds

  bool operator==(const Period&) const = default;
};

// "1000", "100k" or "1ms". Nothing for 0.
std::optional<Period> parse_period(std::string_view text);
std::string to_string(Period period);

struct SamplingConfig {
  std::string name;
  std::string path;  // empty if it is built in
  std::string description;
  std::string event;
  std::optional<Period> period;
  std::vector<std::string> counters;  // read at each sample
  std::optional<uint64_t> stack_depth;
  std::optional<uint64_t> stack_bytes;
  std::string mode = "default";  // or "user", "kernel" or "both"

  // The modifiers that `mode` adds to each event, such as "uk".
  std::string_view mode_letters() const;
};

SamplingConfig parse_sampling_config(std::string_view text, const std::string& path);
// A file for the user to edit, with each key explained.
std::string to_toml(const SamplingConfig& config);

const std::vector<SamplingConfig>& builtin_configs();
std::vector<std::string> user_config_names();
// Where the user's config of that name is, or would be. Throws if it is no fit name for one.
std::string user_config_path(std::string_view name);
// By name, or by a path that ends in ".toml". Throws, with suggestions.
SamplingConfig find_sampling_config(const std::string& name);

}  // namespace tally::events
