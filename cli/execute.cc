// The only file that uses CLI11, which is slow to compile.

#include <CLI/CLI.hpp>
#include <cstdio>

#include "cli/command.h"
#include "cli/options/common_options.h"
#include "core/error.h"
#include "core/journal.h"
#include "core/log.h"
#include "core/process/own_limits.h"
#include "core/suggest.h"
#include "core/text.h"
#include "core/version.h"

namespace tally::cli {
namespace {

void apply_value(const Option& option, const std::string& value) {
  if (option.choices.empty()) return option.set(value);
  const auto found = std::ranges::find(option.choices, to_lower(value));
  if (found != option.choices.end()) return option.set(*found);
  throw Error(fmt::format("{} cannot be '{}'", split(option.names, ',').back(), value),
              "choose one of " + join(option.choices, ", "));
}

void add_to_parser(CLI::App& app, const Option& option) {
  if (option.placeholder.empty() && !option.choices.empty()) {
    // CLI11 gives "true" for a flag with no value.
    app.add_flag(option.names)->description(option.help)->each([&option](const std::string& value) {
      apply_value(option, value == "true" ? option.choices.front() : value);
    });
    return;
  }
  if (option.placeholder.empty()) {
    app.add_flag_callback(option.names, [&option] { option.set(""); }, option.help)->trigger_on_parse();
    return;
  }
  const auto apply_all = [&option](const CLI::results_t& values) {
    for (const std::string& value : values) apply_value(option, value);
    return true;
  };
  const std::string help = option.choices.empty() ? option.help : option.help + ": " + join(option.choices, ", ");
  CLI::Option* added = app.add_option(option.names, apply_all, help);
  added->type_name(option.is_positional() ? "" : option.placeholder)->required(option.required);
  if (option.repeats) added->expected(0, -1)->allow_extra_args();
  // Options take effect in the order typed, which matters for report filters.
  if (!option.is_positional()) added->multi_option_policy(CLI::MultiOptionPolicy::TakeAll)->trigger_on_parse();
}

std::string help_footer(const Description& description) {
  std::string footer = description.details;
  if (!description.examples.empty()) footer += "\n\nExamples:\n  " + join(description.examples, "\n  ");
  return footer;
}

[[noreturn]] void reject_word(const std::string& word, const Options& options, const std::string& see_help) {
  if (!word.starts_with('-')) throw Error(fmt::format("unexpected argument '{}'", word), see_help);
  std::vector<std::string> names;
  for (const Option& option : options.all()) {
    for (const std::string_view name : split(option.names, ',')) {
      if (name.starts_with("--")) names.emplace_back(name);
    }
  }
  const std::string name = word.substr(0, word.find('='));
  throw Error(fmt::format("unknown option '{}'", name), suggest(name, names, see_help));
}

// False if there is nothing left to do, because help or the version was asked for.
bool parse_arguments(const Description& description, const Options& options, const std::string& title,
                     std::vector<std::string> arguments) {
  const std::string see_help = fmt::format("see '{} --help'", title);
  CLI::App app(description.summary, title);
  app.footer(help_footer(description));
  app.set_help_flag(help_option.names, help_option.help);
  app.set_version_flag(version_option.names, fmt::format("{} {}", split(title, ' ').front(), version()),
                       version_option.help);
  app.add_flag_callback(verbose_option.names, [] { set_verbose(true); }, verbose_option.help);
  app.allow_extras();
  const Option* rest = nullptr;
  for (const Option& option : options.all()) {
    if (option.many) rest = &option;
    if (!option.many) add_to_parser(app, option);
  }

  // A program's arguments must reach it untouched, so CLI11 stops where they start and never sees those after "--".
  std::vector<std::string> after_dashes;
  if (rest != nullptr) {
    app.prefix_command();
    app.footer(fmt::format("{}...: {}\n\n{}", rest->names, rest->help, app.get_footer()));
    const auto dashes = std::ranges::find(arguments, "--");
    after_dashes.assign(dashes, arguments.end());
    arguments.erase(dashes, arguments.end());
  }
  std::ranges::reverse(arguments);
  try {
    app.parse(arguments);
  } catch (const CLI::Success& request) {
    app.exit(request);
    return false;
  } catch (const CLI::ParseError& error) {
    throw Error(error.what(), see_help);
  }

  std::vector<std::string> words = app.remaining();
  std::erase(words, "--");
  if (!words.empty() && (rest == nullptr || words[0].starts_with('-'))) reject_word(words[0], options, see_help);
  if (rest == nullptr) return true;
  const bool dashes_are_ours = words.empty() && !after_dashes.empty();
  words.insert(words.end(), after_dashes.begin() + (dashes_are_ours ? 1 : 0), after_dashes.end());
  for (const std::string& word : words) rest->set(word);
  return true;
}

// Only the names of Tally's own options: their values, and the program's arguments, may be private.
std::string journal_heading(const Options& options, const std::string& title,
                            const std::vector<std::string>& arguments) {
  std::string heading = title;
  for (const std::string& word : arguments) {
    if (word == "--") break;
    const std::string name = word.substr(0, word.starts_with("--") ? word.find('=') : 2);
    const auto has_name = [&](const Option& option) {
      return !option.is_positional() && std::ranges::count(split(option.names, ','), name) != 0;
    };
    if (std::ranges::any_of(options.all(), has_name)) heading += " " + name;
  }
  return fmt::format("{} (version {})", heading, version());
}

// Prints the lines of an error, and journals how the command ended.
int conclude(int status, const std::vector<std::string>& complaints = {}) {
  std::vector<std::string> lines = take_explanations();
  for (const std::string& complaint : complaints) {
    log_line(complaint);
    lines.push_back(complaint);
  }
  lines.push_back(fmt::format("exit status {}", status));
  write_journal(lines);
  return status;
}

}  // namespace

int execute(Command& command, const std::string& title, const std::vector<std::string>& arguments) {
  const Description description = command.describe();
  Options options;
  command.declare(options);
  // Written first, so that a crash shows as a command with no end.
  write_journal({{journal_heading(options, title, arguments)}});
  try {
    const int status = process::run_with_own_limits(
        [&] { return parse_arguments(description, options, title, arguments) ? command.run() : 0; });
    check_os(std::fflush(stdout), "write to standard output");
    if (std::ferror(stdout) != 0) throw Error("cannot write to standard output", "check where it leads");
    return conclude(status);
  } catch (const Error& error) {
    std::vector<std::string> complaints = {fmt::format("error: {}", error.what())};
    if (!error.remedy().empty()) complaints.push_back("remedy: " + error.remedy());
    return conclude(error.exit_status() != 0 ? error.exit_status() : description.error_status, complaints);
  } catch (const std::exception& error) {
    return conclude(description.error_status, {fmt::format("error: {}", error.what())});
  }
}

}  // namespace tally::cli
