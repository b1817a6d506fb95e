// The suite file of `tally gate`. docs/ci.md describes it.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "report/diff/diff.h"

namespace tally::report::gate {

// How much of a run the baseline keeps.
enum class Detail { totals, functions, lines };

struct Benchmark {
  std::string name;
  std::vector<std::string> command;
  std::vector<std::string> setup;  // a command, or empty
  uint64_t warm_up = 0;
  std::string directory;  // this, `checkout` and `input` are absolute
  std::string checkout;
  std::string input = "/dev/null";
  std::vector<std::string> events = {"instructions"};  // each may be a comma list
  std::vector<std::string> regions;
  diff::Rules limits;
  std::map<std::string, std::optional<std::string>> variables;  // with no value, the caller's is passed on
  std::string cpu_profile = "x86-64-v2";
  std::string engine = "auto";
  std::string model;
  Detail detail = Detail::lines;
  int exit_status = 0;
  uint64_t time_limit = 600'000'000'000;
  std::optional<uint64_t> clock_speed;  // in percent, for the gate's own trials
};

struct Suite {
  std::string baseline;  // a path
  std::vector<Benchmark> benchmarks;
};

// The limits of `overrides` take the place of the file's.
Suite load_suite(const std::string& path, const diff::Rules& overrides);

}  // namespace tally::report::gate
