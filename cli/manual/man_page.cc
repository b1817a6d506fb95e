#include <fmt/core.h>

#include <algorithm>

#include "cli/manual/manual.h"
#include "cli/options/common_options.h"
#include "core/text.h"
#include "core/version.h"

namespace tally::cli::manual {
namespace {

// Plain ASCII punctuation has to be asked for, or what a reader copies from the page will not work in a shell.
std::string roff(std::string_view text) {
  std::string escaped = text.starts_with('.') ? "\\&" : "";
  for (const char c : text) {
    switch (c) {
      case '\\': escaped += "\\e"; break;
      case '-': escaped += "\\-"; break;
      case '\'': escaped += "\\(aq"; break;
      case '`': escaped += "\\(ga"; break;
      case '~': escaped += "\\(ti"; break;
      case '^': escaped += "\\(ha"; break;
      case '\n': escaped += ' '; break;
      default: escaped += c;
    }
  }
  return escaped;
}

// An empty line ends a paragraph, and indented lines keep their layout.
std::string paragraphs(std::string_view text) {
  std::string out;
  bool verbatim = false;
  for (const std::string_view line : split(text, '\n')) {
    if (line.starts_with(' ') != verbatim) out += verbatim ? ".fi\n" : ".nf\n";
    verbatim = line.starts_with(' ');
    out += line.empty() ? ".PP\n" : roff(line) + '\n';
  }
  return out + (verbatim ? ".fi\n" : "");
}

std::string synopsis(const Page& page) {
  std::string line = fmt::format("\\fB{}\\fR [\\fIOPTIONS\\fR]", roff(page.title));
  for (const Option& option : page.options) {
    if (!option.is_positional()) continue;
    const std::string name = fmt::format("\\fI{}\\fR{}", roff(option.names), option.repeats ? "..." : "");
    line += option.many ? " [\\-\\-] " + name + "..." : option.required ? " " + name : " [" + name + "]";
  }
  return line + '\n';
}

std::string option_entry(const Option& option) {
  std::vector<std::string> names;
  for (const std::string_view name : split(option.names, ',')) {
    names.push_back(fmt::format("\\f{}{}\\fR", option.is_positional() ? 'I' : 'B', roff(name)));
  }
  const bool has_value = !option.is_positional() && !option.placeholder.empty();
  const std::string choices = option.choices.empty() ? "" : ": " + join(option.choices, ", ");
  return fmt::format(".TP\n{}{}\n{}\n", join(names, ", "), has_value ? " \\fI" + roff(option.placeholder) + "\\fR" : "",
                     roff(option.help + choices));
}

std::string reference(const Page& page) { return fmt::format("\\fB{}\\fR(1)", roff(page_name(page))); }

void add_common_options(Page& page, std::initializer_list<CommonOption> options) {
  for (const CommonOption& option : options) page.options.push_back({.names = option.names, .help = option.help});
}

}  // namespace

Page page_of(Command& command, std::string title) {
  Options options;
  command.declare(options);
  Page page = {std::move(title), command.describe(), options.all()};
  add_common_options(page, {verbose_option, help_option, version_option});
  return page;
}

Page overview_page(Description description) {
  Page page = {.title = description.name, .description = std::move(description)};
  add_common_options(page, {help_option, version_option});
  return page;
}

std::string page_name(const Page& page) {
  std::string name = page.title;
  std::ranges::replace(name, ' ', '-');
  return name;
}

std::string man_page(const Page& page, const Program& program) {
  const Description& description = page.description;
  const bool lists_commands = &page == &program.page && !program.subcommands.empty();
  std::string out =
      fmt::format(".TH {} 1 \"\" \"Tally {}\" \"Tally Manual\"\n.nh\n.ad l\n.SH NAME\n{} \\- {}\n",
                  roff(to_upper(page_name(page))), version(), roff(page_name(page)), roff(description.summary));
  out += ".SH SYNOPSIS\n" + synopsis(page);
  if (lists_commands) out += fmt::format(".br\n\\fB{}\\fR \\fICOMMAND\\fR [\\fIOPTIONS\\fR]\n", roff(page.title));
  out += ".SH DESCRIPTION\n" + paragraphs(description.details.empty() ? description.summary : description.details);
  if (lists_commands) {
    out += ".SH COMMANDS\n";
    for (const Page& other : program.subcommands) {
      out += fmt::format(".TP\n\\fB{}\\fR\n{}. See {}.\n", roff(split(other.title, ' ').back()),
                         roff(other.description.summary), reference(other));
    }
  }
  out += ".SH OPTIONS\n";
  for (const Option& option : page.options) out += option_entry(option);
  if (!description.examples.empty()) {
    out += ".SH EXAMPLES\n.nf\n";
    for (const std::string& example : description.examples) out += roff(example) + '\n';
    out += ".fi\n";
  }
  if (&page != &program.page) out += ".SH SEE ALSO\n" + reference(program.page) + '\n';
  return out;
}

}  // namespace tally::cli::manual
