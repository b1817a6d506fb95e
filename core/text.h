// Taking text apart and putting it together.
#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <vector>

namespace tally {

// Keeps empty fields: "a,,b" has three, and "" has one.
std::vector<std::string_view> split(std::string_view text, char separator);
// The runs of characters between white space.
std::vector<std::string_view> split_words(std::string_view text);
std::string join(std::span<const std::string> parts, std::string_view separator);
std::string_view trim(std::string_view text);
std::string to_lower(std::string_view text);
std::string to_upper(std::string_view text);

// The whole of `text` as a number that fits. Base 0 means decimal, or hexadecimal after "0x".
std::optional<uint64_t> parse_unsigned(std::string_view text, int base = 0);
std::optional<int64_t> parse_signed(std::string_view text);
// A count as people type it: "100000", "100,000", "100_000", "100k", "2M", "1G" or "0x1000".
std::optional<uint64_t> parse_count(std::string_view text);
// "1.5s", "200ms", "10us", "5ns", "2m" or "1h", in nanoseconds. A bare number is in seconds.
std::optional<uint64_t> parse_duration(std::string_view text);
// "0-3,8", as the kernel writes sets of CPUs. The result is sorted and has no repeats.
std::optional<std::vector<int>> parse_cpu_list(std::string_view text);
std::string format_cpu_list(std::span<const int> sorted_cpus);

// "4,000,005".
std::string group_digits(uint64_t value);

// The value of a "Name: value" line, as in /proc/PID/status and /proc/cpuinfo.
std::optional<std::string_view> find_field(std::string_view text, std::string_view name);

}  // namespace tally
