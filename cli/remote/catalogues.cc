#include "cli/remote/catalogues.h"

#include <sys/stat.h>

#include <algorithm>

#include "cli/remote/refusal.h"
#include "core/files.h"
#include "core/json.h"
#include "core/text.h"
#include "core/toml_value.h"
#include "core/trace/reader.h"
#include "events/sampling_config.h"
#include "pmu/sampler/recording.h"

namespace tally::cli::remote {
namespace {

constexpr size_t shown_command_bytes = 1024;

// Null for a kernel thread, a zombie, another user's process, or one that has just gone.
Json describe_process(const std::string& pid) {
  const std::string folder = "/proc/" + pid;
  struct stat owner{};
  if (::stat(folder.c_str(), &owner) != 0 || (::geteuid() != 0 && owner.st_uid != ::geteuid())) return {};
  std::string command = try_read_file(folder + "/cmdline").value_or("").substr(0, shown_command_bytes);
  command.erase(command.find_last_not_of('\0') + 1);

  // "PID (NAME) STATE ...", where the name may hold anything. proc(5) numbers the state 3.
  const std::string line = try_read_file(folder + "/stat").value_or("");
  const size_t open = line.find('(');
  const size_t close = line.rfind(')');
  if (command.empty() || close == std::string::npos) return {};
  const std::vector<std::string_view> fields = split_words(std::string_view(line).substr(close + 1));
  const auto field = [&](size_t number) { return parse_unsigned(fields.at(number - 3), 10).value_or(0); };
  return {{"pid", parse_unsigned(pid, 10).value_or(0)},
          {"name", line.substr(open + 1, close - open - 1)},
          {"command", split(command, '\0')},
          {"threads", field(20)},
          {"cpu_ms", (field(14) + field(15)) * 1000 / ::sysconf(_SC_CLK_TCK)}};
}

Json config_row(const events::SamplingConfig& config, bool builtin, const std::string& text, const Json& error) {
  return {{"name", config.name},   {"builtin", builtin}, {"description", config.description},
          {"event", config.event}, {"text", text},       {"error", error}};
}

// Throws unless its events exist, and its period suits them.
events::SamplingConfig checked(events::SamplingConfig config) {
  pmu::Job unused;
  pmu::set_sampled_events(config, {}, unused);
  return config;
}

// A broken file is listed too, so that it can be mended.
Json user_config_row(const std::string& name) {
  std::string text;
  try {
    text = read_file(events::user_config_path(name), toml_size_limit);
    return config_row(checked(events::find_sampling_config(name)), false, text, nullptr);
  } catch (const Error& error) {
    return config_row({.name = name}, false, text, error.what());
  }
}

void refuse_builtin(std::string_view name) {
  if (std::ranges::count(events::builtin_configs(), to_lower(name), &events::SamplingConfig::name) == 0) return;
  throw Refusal(Refusal::conflict, fmt::format("the config '{}' is built in", name), "save a copy under another name");
}

}  // namespace

Json list_targets() {
  std::vector<Json> processes;
  for (const std::string& name : list_directory("/proc")) {
    if (!parse_unsigned(name, 10) || name == std::to_string(::getpid())) continue;
    if (Json process = describe_process(name); !process.is_null()) processes.push_back(std::move(process));
  }
  std::ranges::stable_sort(processes, std::greater{}, [](const Json& row) { return row["cpu_ms"].get<uint64_t>(); });
  return {{"schema", 1}, {"processes", processes}};
}

Json list_configs() {
  Json configs = Json::array();
  for (const auto& config : events::builtin_configs())
    configs.push_back(config_row(config, true, to_toml(config), nullptr));
  for (const std::string& name : events::user_config_names()) configs.push_back(user_config_row(name));
  return {{"schema", 1}, {"configs", std::move(configs)}};
}

void save_config(std::string_view name, const std::string& text) {
  refuse_builtin(name);
  const std::string path = events::user_config_path(name);
  checked(events::parse_sampling_config(text, std::string(base_name(path))));
  make_directories(path.substr(0, path.rfind('/')));
  write_file(path, text);
}

void delete_config(std::string_view name) {
  const std::string path = events::user_config_path(name);
  if (!path_exists(path)) {
    refuse_builtin(name);
    throw Refusal(Refusal::not_found, fmt::format("there is no config named '{}'", name), "list them with GET configs");
  }
  check_os(::unlink(path.c_str()), "delete {}", path);
}

bool is_result(const std::string& directory, std::string_view name) {
  if (!name.ends_with(".tally") || name.find_first_of(std::string_view("/\0", 2)) != std::string_view::npos)
    return false;
  const std::string path = fmt::format("{}/{}", directory, name);
  struct stat status{};
  if (::lstat(path.c_str(), &status) != 0 || !S_ISREG(status.st_mode)) return false;
  try {
    const trace::Reader reader(path);
    return true;
  } catch (const Error&) {
    return false;
  }
}

Json list_results(const std::string& directory, std::string_view unfinished) {
  std::map<std::pair<int64_t, std::string>, int64_t, std::greater<>> sizes;
  for (const std::string& name : list_directory(directory)) {
    struct stat status{};
    if (name == unfinished || !is_result(directory, name)) continue;
    if (::stat(fmt::format("{}/{}", directory, name).c_str(), &status) == 0)
      sizes[{status.st_mtime, name}] = status.st_size;
  }
  Json results = Json::array();
  for (const auto& [key, size] : sizes)
    results.push_back({{"name", key.second}, {"size", size}, {"modified", key.first}});
  return {{"schema", 1}, {"results", std::move(results)}};
}

}  // namespace tally::cli::remote
