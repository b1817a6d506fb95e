#include "report/gate/suite.h"

#include <algorithm>
#include <filesystem>

#include "core/command_line.h"
#include "core/error.h"
#include "core/files.h"
#include "core/scratch.h"
#include "core/suggest.h"
#include "core/text.h"
#include "core/toml_value.h"

namespace tally::report::gate {
namespace {

using diff::Limit;

constexpr std::string_view default_limit = "0.1%";
// From here on, a status is one of Tally's own, or a signal.
constexpr uint64_t lowest_reserved_status = 125;
constexpr uint64_t most_warm_up_runs = 100;

std::string checked_text(const TomlValue& field) {
  if (field.as_string().find('\0') != std::string::npos) field.reject("must not hold a NUL character");
  return field.text;
}

std::vector<std::string> checked_texts(const TomlValue& field) {
  if (field.kind != TomlValue::array) return {checked_text(field)};
  std::vector<std::string> texts(field.items.size());
  std::ranges::transform(field.items, texts.begin(), checked_text);
  return texts;
}

std::vector<std::string> read_names(const TomlValue& field) {
  std::vector<std::string> names = checked_texts(field);
  for (std::string& name : names) {
    name = std::string(trim(name));
    if (name.empty()) field.reject("has an empty name");
  }
  return names;
}

std::string read_choice(const TomlValue& field, const std::vector<std::string>& choices) {
  std::string choice = to_lower(trim(field.as_string()));
  if (std::ranges::count(choices, choice) != 0) return choice;
  field.reject(fmt::format("cannot be '{}'", field.text), "choose one of " + join(choices, ", "));
}

Limit read_limit(const TomlValue& field) {
  if (const std::optional<Limit> limit = Limit::parse(field.text)) return *limit;
  field.reject(field.text.empty() ? "is not a limit" : fmt::format("cannot be '{}'", field.text),
               R"(write a percentage in quotes, such as "0.5%", or a whole count such as 1000)");
}

void read_limits(const TomlValue& field, diff::Rules& limits) {
  if (field.kind != TomlValue::table) {
    limits.limit = read_limit(field);
    limits.limit_by_event.clear();
    return;
  }
  for (const TomlValue& item : field.items)
    limits.limit_by_event.insert_or_assign(to_lower(item.key), read_limit(item));
}

std::vector<std::string> read_command(const TomlValue& field) {
  std::vector<std::string> words = checked_texts(field);
  try {
    if (field.kind == TomlValue::string) words = split_command_line(field.text);
  } catch (const Error& error) {
    throw Error(fmt::format("{}: {}", field.place, error.what()), error.remedy());
  }
  if (words.empty() || words.front().empty()) field.reject("is empty");
  return words;
}

void read_variables(const TomlValue& field, Benchmark& benchmark) {
  const auto add = [&](const std::string& name, std::optional<std::string> value) {
    if (name.empty() || name.find_first_of(std::string_view("=\0", 2)) != std::string::npos) {
      field.reject(fmt::format("cannot have a variable named '{}'", name));
    }
    benchmark.variables[name] = std::move(value);
  };
  if (field.kind == TomlValue::table) {
    for (const TomlValue& item : field.items)
      add(item.key, item.kind == TomlValue::integer ? item.text : checked_text(item));
    return;
  }
  for (const std::string& entry : checked_texts(field)) {
    const size_t equals = entry.find('=');
    add(entry.substr(0, equals), equals == std::string::npos ? std::nullopt : std::optional(entry.substr(equals + 1)));
  }
}

uint64_t read_number(const TomlValue& field, uint64_t most) {
  const std::optional<uint64_t> number = parse_unsigned(trim(field.text), 10);
  if (!number || *number > most) field.reject(fmt::format("must be a whole number from 0 to {}", most));
  return *number;
}

void read_setup(const TomlValue& field, Benchmark& benchmark) {
  const bool is_none = field.kind == TomlValue::array ? field.items.empty() : trim(field.as_string()).empty();
  benchmark.setup = is_none ? std::vector<std::string>() : read_command(field);
}

void read_detail(const TomlValue& field, Benchmark& benchmark) {
  const std::string detail = read_choice(field, {"lines", "functions", "totals"});
  benchmark.detail = detail == "lines" ? Detail::lines : detail == "functions" ? Detail::functions : Detail::totals;
}

// For the keys that may also stand at the top of the file, as defaults. `other_keys` are those of only this place.
void read_setting(const TomlValue& field, const std::string& folder, Benchmark& benchmark,
                  std::vector<std::string> other_keys) {
  const std::string& key = field.key;
  if (key == "events") {
    benchmark.events = read_names(field);
    if (benchmark.events.empty()) field.reject("is empty");
  } else if (key == "limit") {
    read_limits(field, benchmark.limits);
  } else if (key == "regions") {
    benchmark.regions = read_names(field);
  } else if (key == "judge") {
    benchmark.limits.judges_only_regions = read_choice(field, {"all", "regions"}) == "regions";
  } else if (key == "setup") {
    read_setup(field, benchmark);
  } else if (key == "warm_up") {
    benchmark.warm_up = read_number(field, most_warm_up_runs);
  } else if (key == "directory") {
    benchmark.directory = absolute_path(checked_text(field), folder);
  } else if (key == "checkout") {
    benchmark.checkout = absolute_path(checked_text(field), folder);
  } else if (key == "input") {
    benchmark.input = absolute_path(checked_text(field), folder);
  } else if (key == "env") {
    read_variables(field, benchmark);
  } else if (key == "cpu_profile") {
    benchmark.cpu_profile = read_choice(field, {"x86-64-v2", "x86-64-v3", "native"});
  } else if (key == "engine") {
    benchmark.engine = read_choice(field, {"auto", "perf", "translate", "step"});
  } else if (key == "model") {
    benchmark.model = checked_text(field);
  } else if (key == "detail") {
    read_detail(field, benchmark);
  } else if (key == "exit_status") {
    benchmark.exit_status = static_cast<int>(read_number(field, lowest_reserved_status - 1));
  } else if (key == "timeout") {
    benchmark.time_limit = parse_duration(trim(field.text)).value_or(0);
    if (benchmark.time_limit == 0) field.reject("must be a time", R"(write "90s" or "10m")");
  } else {
    other_keys.insert(other_keys.end(),
                      {"events", "limit", "regions", "judge", "setup", "warm_up", "directory", "checkout", "input",
                       "env", "cpu_profile", "engine", "model", "detail", "exit_status", "timeout"});
    field.reject_key(other_keys);
  }
}

// The highest that the benchmark's relative paths climb to from the suite's. That follows from the suite alone, so it
// is the same in every copy of the project, with or without its version control.
std::string highest_folder(const Benchmark& benchmark, const std::string& folder) {
  if (!(benchmark.directory + '/').starts_with(folder + '/')) return folder;
  const std::filesystem::path directory = '.' + benchmark.directory.substr(folder.size());
  std::vector<std::filesystem::path> paths = {directory};
  for (const std::string& argument : benchmark.command) {
    for (const std::string_view word : split_words(argument)) {
      if (word.starts_with("../")) paths.push_back(directory / word);
    }
  }
  std::string highest = folder;
  for (const std::filesystem::path& path : paths) {
    std::string reached = folder;
    for (const std::filesystem::path& part : path.lexically_normal()) reached += part == ".." ? "/.." : "";
    if (reached.size() > highest.size()) highest = reached;
  }
  return highest;
}

Benchmark read_benchmark(const TomlValue& table, const std::string& folder, Benchmark benchmark) {
  if (table.kind != TomlValue::table) table.reject("must be a table", "start each benchmark with [benchmark.NAME]");
  for (const TomlValue& field : table.items) {
    if (field.key == "command") {
      benchmark.command = read_command(field);
    } else if (field.key == "name") {
      benchmark.name = trim(field.as_string());
    } else {
      read_setting(field, folder, benchmark, {"command", "name"});
    }
  }
  if (benchmark.name.empty()) table.reject("has no name", R"(add a line such as name = "parse")");
  if (benchmark.command.empty()) table.reject("has no command", R"(add a line such as command = "./parse big.json")");
  if (benchmark.checkout.empty()) benchmark.checkout = highest_folder(benchmark, folder);
  std::error_code error;
  benchmark.checkout = std::filesystem::canonical(benchmark.checkout + "/.", error);
  if (error) table.reject("has a checkout that is not a folder", "set 'checkout' to the project's top folder");
  return benchmark;
}

// From [benchmark.NAME] tables, or from a [[benchmark]] array.
std::vector<Benchmark> read_benchmarks(const TomlValue& list, const std::string& folder, Benchmark defaults) {
  std::vector<Benchmark> benchmarks;
  for (const TomlValue& table : list.items) {
    defaults.name = list.kind == TomlValue::table ? table.key : "";
    const std::string& name = benchmarks.emplace_back(read_benchmark(table, folder, defaults)).name;
    if (std::ranges::count(benchmarks, name, &Benchmark::name) > 1) {
      table.reject(fmt::format("repeats the name '{}'", name), "give each benchmark a name of its own");
    }
  }
  return benchmarks;
}

bool counts_event(const Benchmark& benchmark, const std::string& event) {
  return std::ranges::any_of(benchmark.events, [&](const std::string& list) {
    const std::string lower = to_lower(list);
    return lower == event || std::ranges::count(split(lower, ','), event, trim) != 0;
  });
}

// A limit that is meant for all applies to those that count its event. One that applies to none is a mistake.
void settle_limits(std::vector<Benchmark>& benchmarks, const diff::Rules& overrides, const std::string& path) {
  for (Benchmark& benchmark : benchmarks) {
    auto& limits = benchmark.limits.limit_by_event;
    if (overrides.limit) {
      benchmark.limits.limit = overrides.limit;
      limits.clear();
    }
    for (const auto& [event, limit] : overrides.limit_by_event) limits.insert_or_assign(to_lower(event), limit);
    for (const auto& entry : limits) {
      if (std::ranges::any_of(benchmarks, [&](const Benchmark& any) { return counts_event(any, entry.first); }))
        continue;
      throw Error(fmt::format("there is a limit for '{}', which no benchmark of {} counts", entry.first, path),
                  suggest(entry.first, benchmark.events, "add it to 'events'"));
    }
    std::erase_if(limits, [&](const auto& entry) { return !counts_event(benchmark, entry.first); });
  }
}

}  // namespace

Suite load_suite(const std::string& path, const diff::Rules& overrides) {
  if (!path_exists(path)) {
    throw Error("there is no suite file " + path, "name one, or write one as 'tally gate --help' shows");
  }
  const TomlValue file = parse_toml(read_file(path, toml_size_limit), path);
  const std::string prefix = path.substr(0, path.size() - base_name(path).size());
  const std::string folder =
      absolute_path(prefix.empty() ? "." : prefix.substr(0, std::max<size_t>(prefix.size() - 1, 1)));

  Suite suite = {.baseline =
                     path.substr(0, path.ends_with(".toml") ? path.rfind('.') : path.size()) + ".baseline.json"};
  Benchmark defaults = {.directory = folder, .limits = {.limit = Limit::parse(default_limit)}};
  const TomlValue* list = nullptr;
  for (const TomlValue& field : file.items) {
    if (field.key == "benchmark") {
      list = &field;
    } else if (field.key == "baseline") {
      if (checked_text(field).empty()) field.reject("is empty");
      suite.baseline = field.text.starts_with('/') ? field.text : prefix + field.text;
    } else {
      read_setting(field, folder, defaults, {"benchmark", "baseline"});
    }
  }
  if (list != nullptr) suite.benchmarks = read_benchmarks(*list, folder, defaults);
  if (suite.benchmarks.empty()) throw Error(path + " has no benchmark", "add a [benchmark.NAME] table with a command");
  settle_limits(suite.benchmarks, overrides, path);
  return suite;
}

}  // namespace tally::report::gate
