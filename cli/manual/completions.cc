#include <fmt/core.h>

#include <algorithm>
#include <utility>

#include "cli/manual/manual.h"
#include "core/escape.h"
#include "core/text.h"

namespace tally::cli::manual {
namespace {

bool takes_file(const Option& option) {
  if (!option.choices.empty() || option.many) return false;
  const auto mentions = [&](const char* word) { return option.placeholder.find(word) != std::string::npos; };
  return option.is_positional() || mentions("FILE") || mentions("DIR") || mentions("PATH");
}

std::string last_word(const Page& page) { return std::string(split(page.title, ' ').back()); }

std::string with_escapes(std::string_view text, std::string_view special) {
  std::string escaped;
  for (const char c : text) {
    if (special.find(c) != std::string_view::npos) escaped += '\\';
    escaped += c == '\n' ? ' ' : c;
  }
  return escaped;
}

// Placeholders: the program, and a `case` arm for each page. The arms fill `values` with what may follow each option:
// a list of words, or "@file".
constexpr std::string_view bash_template = R"(# Completion of {0} for bash.
_{0}() {{
  local current=${{COMP_WORDS[COMP_CWORD]}} command= first=1 flags= operands= runs_program= wanted= word i
  local -A values=()
  ((COMP_CWORD > 1)) && command=${{COMP_WORDS[1]}}
  case $command in
{1}  esac

  for ((i = first; i <= COMP_CWORD; i++)); do
    word=${{COMP_WORDS[i]}}
    [[ $wanted && $word == = ]] && continue
    if [[ $runs_program && ! $wanted && ($word != -* || ${{COMP_WORDS[i - 1]}} == --) ]]; then
      if declare -F _command_offset >/dev/null; then
        _command_offset "$i"
      elif ((i == COMP_CWORD)); then
        mapfile -t COMPREPLY < <(compgen -c -- "$current")
      else
        mapfile -t COMPREPLY < <(compgen -f -- "$current")
      fi
      return
    fi
    ((i == COMP_CWORD)) && break
    if [[ ! $wanted && $word == -* ]]; then wanted=${{values[$word]-}}; else wanted=; fi
  done

  [[ $current == = ]] && current=
  [[ ! $wanted && $current == -* ]] && wanted="$flags ${{!values[*]}}"
  wanted=${{wanted:-$operands}}
  if [[ $wanted == @file ]]; then
    compopt -o filenames 2>/dev/null
    mapfile -t COMPREPLY < <(compgen -f -- "$current")
  else
    mapfile -t COMPREPLY < <(compgen -W "$wanted" -- "$current")
  fi
}}
complete -F _{0} {0}
)";

std::string bash_candidates(const Option& option) {
  return takes_file(option) ? "@file" : option.choices.empty() ? " " : join(option.choices, " ");
}

std::string bash_settings(const Page& page, std::string operands) {
  std::vector<std::string> flags;
  std::vector<std::string> values;
  bool runs_program = false;
  for (const Option& option : page.options) {
    if (option.is_positional()) {
      runs_program = runs_program || (option.many && operands.empty());
      if (operands.empty()) operands = bash_candidates(option);
      continue;
    }
    for (const std::string_view name : split(option.names, ',')) {
      if (option.placeholder.empty()) {
        flags.emplace_back(name);
      } else {
        values.push_back(fmt::format("[{}]={}", name, quote_shell(bash_candidates(option))));
      }
    }
  }
  return fmt::format("flags={} operands={}{}\n      values=({}) ;;\n", quote_shell(join(flags, " ")),
                     quote_shell(operands), runs_program ? " runs_program=1" : "", join(values, " "));
}

std::string zsh_action(const Option& option) {
  if (!option.choices.empty()) return "(" + join(option.choices, " ") + ")";
  return takes_file(option) ? "_files" : " ";
}

// The arguments for _arguments that describe a page.
std::string zsh_specifications(const Page& page) {
  std::string out;
  const auto add = [&](const std::string& specification) { out += " \\\n      " + quote_shell(specification); };
  for (const Option& option : page.options) {
    const std::string value = fmt::format(":{}:{}", with_escapes(option.placeholder, ":"), zsh_action(option));
    if (option.is_positional()) {
      add(option.many ? "(-)*::command:_normal" : option.repeats ? "*" + value : value);
      continue;
    }
    for (const std::string_view name : split(option.names, ',')) {
      const std::string help = with_escapes(option.help, "[]:\\");
      add(option.placeholder.empty() ? fmt::format("{}[{}]", name, help)
                                     : fmt::format("*{}{}[{}]{}", name, name.size() > 2 ? '=' : '+', help, value));
    }
  }
  return out;
}

std::string fish_quoted(std::string_view text) { return "'" + with_escapes(text, "'\\") + "'"; }

std::string fish_lines(const Page& page, const std::string& start) {
  std::string out;
  // Completions are not tied to a position here, so only the first positional argument has any.
  bool has_operand = false;
  for (const Option& option : page.options) {
    if (option.is_positional() && std::exchange(has_operand, true)) continue;
    out += start;
    if (!option.is_positional()) {
      for (const std::string_view name : split(option.names, ',')) {
        out += name.starts_with("--") ? fmt::format(" -l {}", name.substr(2)) : fmt::format(" -s {}", name.substr(1));
      }
      if (!option.placeholder.empty()) out += takes_file(option) ? " -r" : " -x";
      out += " -d " + fish_quoted(option.help);
    }
    if (takes_file(option) || option.many) out += " -F";
    if (option.many) out += " -a '(__fish_complete_command)'";
    if (!option.choices.empty()) out += " -a " + fish_quoted(join(option.choices, " "));
    out += '\n';
  }
  return out;
}

std::string subcommand_names(const Program& program) {
  std::vector<std::string> names(program.subcommands.size());
  std::ranges::transform(program.subcommands, names.begin(), last_word);
  return join(names, " ");
}

}  // namespace

std::string bash_completion(const Program& program) {
  std::string arms;
  for (const Page& page : program.subcommands) {
    arms += fmt::format("    {})\n      first=2 {}", last_word(page), bash_settings(page, ""));
  }
  arms += "    *)\n      " + bash_settings(program.page, subcommand_names(program));
  return fmt::format(bash_template, program.page.title, arms);
}

std::string zsh_completion(const Program& program) {
  std::string out = fmt::format("#compdef {}\n\ncase ${{${{words[1,CURRENT-1]}}[2]}} in\n", program.page.title);
  std::vector<std::string> commands;
  for (const Page& page : program.subcommands) {
    out += fmt::format("  {})\n    shift words; (( CURRENT-- ))\n    _arguments -S{} ;;\n", last_word(page),
                       zsh_specifications(page));
    commands.push_back(fmt::format("{}\\:\"{}\"", last_word(page), with_escapes(page.description.summary, "\"$`\\")));
  }
  return out + fmt::format("  *)\n    _arguments{} \\\n      {} ;;\nesac\n", zsh_specifications(program.page),
                           quote_shell("1:command:((" + join(commands, " ") + "))"));
}

std::string fish_completion(const Program& program) {
  const std::string& name = program.page.title;
  const auto when = [&](const std::string& condition) {
    return fmt::format("complete -c {} -n {}", name, fish_quoted(condition));
  };
  std::string out = fmt::format(
      "# Completion of {0} for fish.\n"
      "function __{0}_command_is\n"
      "    set -l words (commandline -opc)\n"
      "    contains -- \"$words[2]\" $argv\n"
      "end\n"
      "complete -c {0} -f\n",
      name);
  out += fish_lines(program.page, when(fmt::format("not __{}_command_is {}", name, subcommand_names(program))));
  for (const Page& page : program.subcommands) {
    out += fmt::format("{} -a {} -d {}\n", when("test (count (commandline -opc)) = 1"), last_word(page),
                       fish_quoted(page.description.summary));
    out += fish_lines(page, when(fmt::format("__{}_command_is {}", name, last_word(page))));
  }
  return out;
}

}  // namespace tally::cli::manual
