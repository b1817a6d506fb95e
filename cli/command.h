// A subcommand describes itself as data, so that the parser, the help text, the man pages and the shell completions
// all come from one source.
#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

namespace tally::cli {

// The exit status for Tally's own errors. Commands that pass on a program's status need one that programs rarely use.
inline constexpr int status_error = 2;
inline constexpr int status_error_beside_program = 125;

struct Option {
  std::string names;        // "-o,--output", or "FILE" for a positional argument
  std::string placeholder;  // empty for a flag
  std::string help;
  std::function<void(const std::string&)> set;  // called for each occurrence; throws Error on a bad value
  std::vector<std::string> choices;             // for a flag, what may follow "="; alone, it means the first
  bool required = false;
  bool many = false;     // a positional argument that takes all that remain
  bool repeats = false;  // a positional argument that may be given many times, among the options

  bool is_positional() const { return !names.starts_with('-'); }
};

class Options {
 public:
  // The reference that each returns is valid until the next is added.
  Option& add(std::string names, std::string placeholder, std::string help,
              std::function<void(const std::string&)> set);
  Option& flag(std::string names, bool& target, std::string help);
  Option& text(std::string names, std::string placeholder, std::string& target, std::string help);
  // May be given many times.
  Option& list(std::string names, std::string placeholder, std::vector<std::string>& target, std::string help);
  Option& choice(std::string names, std::string placeholder, std::string& target, std::vector<std::string> choices,
                 std::string help);
  // As parse_count() and parse_duration() read them.
  Option& count(std::string names, std::string placeholder, std::optional<uint64_t>& target, std::string help,
                uint64_t minimum = 0);
  Option& duration(std::string names, std::optional<uint64_t>& nanoseconds, std::string help);
  Option& positional(const std::string& name, std::string& target, std::string help);
  // The program to run and its arguments: all that follows "--", or the first word that is no option of ours.
  void program(std::vector<std::string>& target, std::string help);

  const std::vector<Option>& all() const { return options_; }

 private:
  std::vector<Option> options_;
};

struct Description {
  std::string name;
  std::string summary;                // one line, with no full stop
  std::string details;                // paragraphs for --help and the man page, exit statuses included
  std::vector<std::string> examples;  // whole command lines
  int error_status = status_error;
};

class Command {
 public:
  virtual ~Command() = default;

  virtual Description describe() const = 0;
  virtual void declare(Options& options) = 0;
  // Returns the exit status. Errors are thrown.
  virtual int run() = 0;
};

// Every subcommand of tally. The file commands/NAME.cc defines `std::unique_ptr<Command> NAME_command()`.
std::vector<std::unique_ptr<Command>> all_commands();

// Parses `arguments`, runs the command, and prints any error. `title` is how the command is typed: "tally stat".
int execute(Command& command, const std::string& title, const std::vector<std::string>& arguments);

}  // namespace tally::cli
