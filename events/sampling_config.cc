#include "events/sampling_config.h"

#include <algorithm>

#include "core/error.h"
#include "core/files.h"
#include "core/suggest.h"
#include "core/text.h"
#include "core/toml_value.h"
#include "embedded/sampling_configs.h"

namespace tally::events {
namespace {

constexpr std::string_view config_suffix = ".toml";

uint64_t bounded_count(const TomlValue& field, uint64_t least, uint64_t most) {
  const std::optional<uint64_t> count = parse_count(field.text);
  if (count && *count >= least && *count <= most) return *count;
  field.reject(fmt::format("must be a whole number from {} to {}", least, most));
}

void read_config_field(const TomlValue& field, SamplingConfig& config) {
  if (field.key == "description") {
    config.description = field.as_string();
  } else if (field.key == "event") {
    config.event = trim(field.as_string());
  } else if (field.key == "period") {
    config.period = parse_period(trim(field.text));
    if (!config.period) field.reject("must be a count above 0, or a time", R"(write 1000, "100k" or "1ms")");
  } else if (field.key == "counters") {
    config.counters = field.as_strings();
  } else if (field.key == "stack_depth") {
    config.stack_depth = bounded_count(field, 1, stack_depth_limit);
  } else if (field.key == "stack_bytes") {
    config.stack_bytes = bounded_count(field, 0, stack_bytes_limit);
  } else if (field.key == "mode") {
    config.mode = to_lower(trim(field.as_string()));
    if (config.mode != "default" && config.mode_letters().empty()) {
      field.reject(fmt::format("cannot be '{}'", field.text), "choose one of default, user, kernel, both");
    }
  } else {
    field.reject_key(
        std::vector<std::string>{"description", "event", "period", "counters", "stack_depth", "stack_bytes", "mode"});
  }
}

SamplingConfig config_from_table(const TomlValue& table, const std::string& path) {
  SamplingConfig config;
  for (const TomlValue& field : table.as_table()) read_config_field(field, config);
  if (config.event.empty()) throw Error(path + " names no event", R"(add a line such as event = "cpu-clock")");
  return config;
}

std::vector<SamplingConfig> parse_builtin_configs() {
  const std::string path = "sampling_configs.toml";
  const TomlValue file = parse_toml(embedded::sampling_configs(), path);
  std::vector<SamplingConfig> configs;
  for (const TomlValue& table : file.items) configs.emplace_back(config_from_table(table, path)).name = table.key;
  return configs;
}

SamplingConfig load_config(const std::string& path) {
  SamplingConfig config = parse_sampling_config(read_file(path, toml_size_limit), path);
  config.name = base_name(path.substr(0, path.size() - config_suffix.size()));
  return config;
}

std::string toml_string(std::string_view text) {
  std::string quoted = "\"";
  for (const char c : text) {
    if (c == '"' || c == '\\') quoted += '\\';
    const auto code = static_cast<unsigned char>(c);
    quoted += code < 0x20 || code == 0x7f ? fmt::format("\\u{:04x}", code) : std::string(1, c);
  }
  return quoted + '"';
}

bool is_config_name(std::string_view name) {
  return !name.empty() && name.size() <= 64 && name.front() != '-' &&
         name.find_first_not_of("abcdefghijklmnopqrstuvwxyz0123456789-_") == std::string_view::npos;
}

}  // namespace

std::optional<Period> parse_period(std::string_view text) {
  // "2m" could be two million or two minutes. As a period it is the first.
  const bool is_time = text.ends_with('s');
  const std::optional<uint64_t> value = is_time ? parse_duration(text) : parse_count(text);
  if (!value || *value == 0 || *value > INT64_MAX) return std::nullopt;
  return Period{*value, is_time};
}

std::string to_string(Period period) {
  if (!period.is_time) return std::to_string(period.value);
  uint64_t value = period.value;
  for (const char* unit : {"ns", "us", "ms"}) {
    if (value % 1000 != 0) return fmt::format("{}{}", value, unit);
    value /= 1000;
  }
  return fmt::format("{}s", value);
}

std::string_view SamplingConfig::mode_letters() const {
  if (mode == "both") return "uk";
  if (mode == "user") return "u";
  return mode == "kernel" ? "k" : "";
}

SamplingConfig parse_sampling_config(std::string_view text, const std::string& path) {
  SamplingConfig config = config_from_table(parse_toml(text, path), path);
  config.path = path;
  return config;
}

std::string to_toml(const SamplingConfig& config) {
  std::string text = fmt::format("description = {}\n", toml_string(config.description));
  const auto add = [&](std::string_view comment, std::string_view key, bool is_set, const std::string& value) {
    text += fmt::format("\n# {}\n{}{} = {}\n", comment, is_set ? "" : "# ", key, value);
  };
  const Period period = config.period.value_or(Period{1000});
  std::vector<std::string> counters = config.counters;
  for (std::string& counter : counters) counter = toml_string(counter);
  add("What triggers a sample: see 'tally events'.", "event", true, toml_string(config.event));
  add("One sample for so many events or, for a clock, a time such as \"1ms\".", "period", config.period.has_value(),
      period.is_time ? toml_string(to_string(period)) : to_string(period));
  add("Further events to read at each sample.", "counters", true, "[" + join(counters, ", ") + "]");
  add("The most frames to keep of a stack.", "stack_depth", config.stack_depth.has_value(),
      std::to_string(config.stack_depth.value_or(4096)));
  add("How much stack memory each sample copies for unwinding; 0 follows frame pointers instead.", "stack_bytes",
      config.stack_bytes.has_value(), std::to_string(config.stack_bytes.value_or(stack_bytes_limit)));
  add("Where to watch: \"user\", \"kernel\", \"both\", or each event's \"default\".", "mode", true,
      toml_string(config.mode));
  return text;
}

const std::vector<SamplingConfig>& builtin_configs() {
  static const std::vector<SamplingConfig> configs = parse_builtin_configs();
  return configs;
}

std::vector<std::string> user_config_names() {
  const std::optional<std::string> folder = config_directory();
  std::vector<std::string> names;
  for (const std::string& file : folder ? list_directory(*folder + "/configs") : std::vector<std::string>{}) {
    if (!file.ends_with(config_suffix)) continue;
    std::string name = file.substr(0, file.size() - config_suffix.size());
    if (is_config_name(name)) names.push_back(std::move(name));
  }
  return names;
}

std::string user_config_path(std::string_view name) {
  if (!is_config_name(to_lower(name))) {
    throw Error(fmt::format("'{}' cannot name a config", name), "use up to 64 letters, digits, '-' and '_'");
  }
  const std::optional<std::string> folder = config_directory();
  if (!folder) throw Error("there is no folder for your configs", "set HOME or XDG_CONFIG_HOME");
  return fmt::format("{}/configs/{}{}", *folder, to_lower(name), config_suffix);
}

SamplingConfig find_sampling_config(const std::string& name) {
  if (to_lower(name).ends_with(config_suffix)) return load_config(name);
  std::vector<std::string> names = user_config_names();
  const bool is_users = std::ranges::count(names, to_lower(name)) != 0;
  for (const SamplingConfig& config : builtin_configs()) {
    if (config.name == to_lower(name) && is_users) {
      throw Error(fmt::format("{} has the name of a built-in config", user_config_path(name)), "rename that file");
    }
    if (config.name == to_lower(name)) return config;
    names.push_back(config.name);
  }
  if (is_users) return load_config(user_config_path(name));
  throw Error(fmt::format("there is no config named '{}'", name), suggest(name, names, "see 'tally config list'"));
}

}  // namespace tally::events
