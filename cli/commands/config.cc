#include <sys/wait.h>

#include <algorithm>

#include "cli/options/sampling_options.h"
#include "core/error.h"
#include "core/escape.h"
#include "core/files.h"
#include "core/text.h"
#include "core/toml_value.h"

namespace tally::cli {
namespace {

void run_editor(const std::string& path) {
  const std::string editor = environment_value("VISUAL").value_or(environment_value("EDITOR").value_or("vi"));
  // The variable may hold arguments too, so a shell reads it.
  process::Child child({.arguments = {"/bin/sh", "-c", editor + " \"$1\"", "sh", path}});
  child.release();
  child.check_exec();
  int status = 0;
  check_os(retry_interrupted([&] { return ::waitpid(raw(child.pid()), &status, 0); }), "wait for the editor");
  if (status == 0) return;
  throw Error(fmt::format("the editor '{}' ended with status {}", editor, process::shell_status(status)),
              "set EDITOR, or give the new values as options");
}

std::string config_line(const events::SamplingConfig& config) {
  const std::string period = config.period ? " every " + to_string(*config.period) : "";
  return printable(fmt::format("{:<16} {:<9} {:<28} {}", config.name, config.path.empty() ? "built-in" : "user",
                               config.event + period, config.description));
}

class ConfigCommand final : public Command {
 public:
  Description describe() const override {
    return {.name = "config",
            .summary = "List, show, create, edit and delete sampling configs",
            .details =
                "A config names a way to sample, for 'tally record --config NAME'. Yours are TOML files in "
                "~/.config/tally/configs. 'new' and 'edit' take the values as options; 'edit' with none opens "
                "VISUAL or EDITOR. A config is saved only if it is valid.\n\n"
                "The exit status is 0, or 2 for an error.",
            .examples = {"tally config list", "tally config new fast --from time -c 100us",
                         "tally config new ipc -e cycles -c 1M --counters instructions", "tally config edit fast"}};
  }

  void declare(Options& options) override {
    options.positional("ACTION", action_, "What to do (default: list)").choices = {"list", "show", "new", "edit",
                                                                                   "delete"};
    options.positional("NAME", name_, "The config");
    options.text("--from", "NAME", model_, "For 'new': start from this config");
    const auto field = [&](std::string names, std::string placeholder, std::string help, auto set) -> Option& {
      return options.add(std::move(names), std::move(placeholder), std::move(help),
                         [this, set](const std::string& value) {
                           changes_.emplace_back([set, value](events::SamplingConfig& config) { set(config, value); });
                         });
    };
    using Config = events::SamplingConfig;
    using Text = const std::string&;
    field("-e,--event", "EVENT", "What triggers a sample", [](Config& config, Text text) { config.event = text; });
    field("-c,--period", "PERIOD", "One sample for so many events, or in a time like 1ms",
          [](Config& config, Text text) { config.period = period_option(text); });
    options.list("--counters", "EVENTS", counters_, "Further events to read at each sample; '' for none");
    options.count("--stack-depth", "N", stack_depth_, "The most frames to keep of a stack", 1);
    options.count("--stack-bytes", "N", stack_bytes_, "How much stack each sample copies; 0 follows frame pointers");
    field("--mode", "MODE", "Where to watch", [](Config& config, Text text) { config.mode = text; }).choices = {
        "default", "user", "kernel", "both"};
    field("--description", "TEXT", "What it is for", [](Config& config, Text text) { config.description = text; });
  }

  int run() override {
    if (action_ == "list" && !name_.empty()) throw Error("'list' takes no name", "use 'tally config show NAME'");
    if (action_ != "list" && name_.empty())
      throw Error(fmt::format("'{}' needs a name", action_), "see 'tally config list'");
    if (action_ != "new" && (!model_.empty() || (action_ != "edit" && has_changes()))) {
      throw Error(fmt::format("those options do not apply to '{}'", action_), "see 'tally config --help'");
    }
    if (action_ == "list") list();
    if (action_ == "show") fmt::print("{}", to_toml(events::find_sampling_config(name_)));
    if (action_ == "new") create();
    if (action_ == "edit") edit();
    if (action_ == "delete") remove();
    return 0;
  }

 private:
  static void list() {
    for (const events::SamplingConfig& config : events::builtin_configs()) fmt::print("{}\n", config_line(config));
    for (const std::string& name : events::user_config_names()) {
      try {
        fmt::print("{}\n", trim(config_line(events::find_sampling_config(name))));
      } catch (const Error& error) {
        fmt::print("{:<16} {:<9} {}\n", name, "broken", printable(error.what()));
      }
    }
  }

  bool has_changes() const { return !changes_.empty() || !counters_.empty() || stack_depth_ || stack_bytes_; }

  std::string changed(events::SamplingConfig config) const {
    for (const auto& change : changes_) change(config);
    if (!counters_.empty()) config.counters = counters_;
    std::erase(config.counters, "");
    if (stack_depth_) config.stack_depth = stack_depth_;
    if (stack_bytes_) config.stack_bytes = stack_bytes_;
    return to_toml(config);
  }

  bool is_builtin() const {
    return std::ranges::count(events::builtin_configs(), to_lower(name_), &events::SamplingConfig::name) != 0;
  }

  std::string existing_path() const {
    std::string path = events::user_config_path(name_);
    if (path_exists(path)) return path;
    events::find_sampling_config(name_);  // throws, with suggestions, unless it is built in
    throw Error(fmt::format("the config '{}' is built in, and cannot be changed", name_),
                fmt::format("make your own with 'tally config new NAME --from {}'", name_));
  }

  // `origin` names the text in errors.
  static void save(const std::string& path, const std::string& text, const std::string& origin) {
    pmu::Job unused;
    pmu::set_sampled_events(events::parse_sampling_config(text, origin), {}, unused);
    make_directories(path.substr(0, path.rfind('/')));
    write_file(path, text);
    fmt::print("Wrote {}\n", printable(path));
  }

  void create() const {
    const std::string path = events::user_config_path(name_);
    if (is_builtin() || path_exists(path)) {
      throw Error(fmt::format("there is a config named '{}' already", name_), "choose another name");
    }
    events::SamplingConfig model{.event = "cpu-clock"};
    if (!model_.empty()) model = events::find_sampling_config(model_);
    save(path, changed(model), path);
  }

  void edit() const {
    const std::string path = existing_path();
    if (has_changes()) return save(path, changed(events::find_sampling_config(name_)), path);
    // A draft that was refused is opened again, so that no typing is lost.
    const std::string draft = path + ".draft";
    if (!path_exists(draft)) write_file(draft, read_file(path, toml_size_limit));
    run_editor(draft);
    try {
      save(path, read_file(draft, toml_size_limit), draft);
    } catch (const Error& error) {
      const std::string again =
          fmt::format("the config is unchanged, and 'tally config edit {}' reopens your draft", name_);
      throw Error(error.what(), error.remedy().empty() ? again : fmt::format("{} ({})", error.remedy(), again));
    }
    ::unlink(draft.c_str());
  }

  void remove() const {
    const std::string path = existing_path();
    check_os(::unlink(path.c_str()), "delete {}", path);
    ::unlink((path + ".draft").c_str());
    fmt::print("Deleted {}\n", printable(path));
  }

  std::string action_ = "list";
  std::string name_;
  std::string model_;
  std::vector<std::function<void(events::SamplingConfig&)>> changes_;
  std::vector<std::string> counters_;
  std::optional<uint64_t> stack_depth_;
  std::optional<uint64_t> stack_bytes_;
};

}  // namespace

std::unique_ptr<Command> config_command() { return std::make_unique<ConfigCommand>(); }

}  // namespace tally::cli
