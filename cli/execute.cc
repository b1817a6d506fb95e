// The only file that uses CLI11, which is slow to compile.

#include <CLI/CLI.hpp>
#include <cstdio>

#include "cli/command.h"
#include "core/error.h"
#include "core/log.h"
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
  if (option.placeholder.empty()) {
    app.add_flag_callback(option.names, [&option] { option.set(""); }, option.help);
    return;
  }
  const auto apply_all = [&option](const CLI::results_t& values) {
    for (const std::string& value : values) apply_value(option, value);
    return true;
  };
  const std::string help = option.choices.empty() ? option.help : option.help + ": " + join(option.choices, ", ");
  CLI::Option* added = app.add_option(option.names, apply_all, help);
  added->type_name(option.is_positional() ? "" : option.placeholder)->required(option.required);
  if (!option.is_positional()) added->multi_option_policy(CLI::MultiOptionPolicy::TakeAll);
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
bool parse_arguments(Command& command, const std::string& title, std::vector<std::string> arguments) {
  const Description description = command.describe();
  const std::string see_help = fmt::format("see '{} --help'", title);
  Options options;
  command.declare(options);

  CLI::App app(description.summary, title);
  app.footer(help_footer(description));
  app.set_version_flag("--version", fmt::format("{} {}", split(title, ' ').front(), version()));
  app.add_flag_callback("-v,--verbose", [] { set_verbose(true); }, "Explain each decision");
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

}  // namespace

int execute(Command& command, const std::string& title, const std::vector<std::string>& arguments) {
  try {
    const int status = parse_arguments(command, title, arguments) ? command.run() : 0;
    check_os(std::fflush(stdout), "write to standard output");
    return status;
  } catch (const Error& error) {
    log_line(fmt::format("error: {}", error.what()));
    if (!error.remedy().empty()) log_line("remedy: " + error.remedy());
    if (error.exit_status() != 0) return error.exit_status();
  } catch (const std::exception& error) {
    log_line(fmt::format("error: {}", error.what()));
  }
  return command.describe().error_status;
}

}  // namespace tally::cli
