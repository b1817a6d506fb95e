#include <algorithm>
#include <array>

#include "cli/command.h"
#include "core/error.h"
#include "core/output_guard.h"
#include "core/process/launch.h"
#include "core/text.h"

namespace tally::cli {
namespace {

std::string longest_name(const std::string& names) { return std::string(split(names, ',').back()); }

// In every command, these are the options that name a file to write.
constexpr std::array<std::string_view, 4> output_options = {"--output", "--json", "--junit", "--markdown"};

void note_program(const std::string& name) {
  note_input("/dev/stdin", "the program's input");
  std::string path;
  try {
    path = process::find_program(name);
  } catch (const Error&) {
    // The launch will say so, unless the program is another machine's.
    return;
  }
  note_input(path, "the program");
}

}  // namespace

Option& Options::add(std::string names, std::string placeholder, std::string help,
                     std::function<void(const std::string&)> set) {
  if (const std::string name = longest_name(names); std::ranges::count(output_options, name) != 0) {
    set = [name, store = std::move(set)](const std::string& value) {
      declare_output(name, value);
      store(value);
    };
  }
  options_.push_back({std::move(names), std::move(placeholder), std::move(help), std::move(set)});
  return options_.back();
}

Option& Options::flag(std::string names, bool& target, std::string help) {
  return add(std::move(names), "", std::move(help), [&target](const std::string&) { target = true; });
}

Option& Options::text(std::string names, std::string placeholder, std::string& target, std::string help) {
  return add(std::move(names), std::move(placeholder), std::move(help),
             [&target](const std::string& value) { target = value; });
}

Option& Options::list(std::string names, std::string placeholder, std::vector<std::string>& target, std::string help) {
  return add(std::move(names), std::move(placeholder), std::move(help),
             [&target](const std::string& value) { target.push_back(value); });
}

Option& Options::choice(std::string names, std::string placeholder, std::string& target,
                        std::vector<std::string> choices, std::string help) {
  Option& option = text(std::move(names), std::move(placeholder), target, std::move(help));
  option.choices = std::move(choices);
  return option;
}

Option& Options::count(std::string names, std::string placeholder, std::optional<uint64_t>& target, std::string help,
                       uint64_t minimum) {
  auto set = [&target, minimum, name = longest_name(names)](const std::string& value) {
    target = parse_count(value);
    if (target && *target >= minimum) return;
    throw Error(fmt::format("{} cannot be '{}'", name, value),
                fmt::format("give a whole number of at least {}, such as 1000 or 100k", minimum));
  };
  return add(std::move(names), std::move(placeholder), std::move(help), std::move(set));
}

Option& Options::duration(std::string names, std::optional<uint64_t>& nanoseconds, std::string help) {
  auto set = [&nanoseconds, name = longest_name(names)](const std::string& value) {
    nanoseconds = parse_duration(value);
    if (!nanoseconds) throw Error(fmt::format("{} cannot be '{}'", name, value), "give a time such as 2s or 500ms");
  };
  return add(std::move(names), "TIME", std::move(help), std::move(set));
}

Option& Options::positional(const std::string& name, std::string& target, std::string help) {
  return text(name, name, target, std::move(help));
}

void Options::program(std::vector<std::string>& target, std::string help) {
  // The parser gives these words last, so the outputs are known.
  const auto add_word = [&target](const std::string& word) {
    if (target.empty()) {
      note_program(word);
    } else {
      note_arguments({&word, 1});
    }
    target.push_back(word);
  };
  add("COMMAND", "COMMAND", std::move(help), add_word).many = true;
}

}  // namespace tally::cli
