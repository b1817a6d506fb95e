// Man pages and shell completions, made at build time from the definitions of the commands.
#pragma once

#include "cli/command.h"

namespace tally::cli::manual {

struct Page {
  std::string title;  // how the command is typed: "tally stat"
  Description description;
  std::vector<Option> options;  // the common ones too. Their setters must not be called
};

// The program's own page has no positional arguments; a subcommand's name is its first word, if it has one.
struct Program {
  Page page;
  std::vector<Page> subcommands;
};

Page page_of(Command& command, std::string title);
// For a program that does nothing without a subcommand.
Page overview_page(Description description);

// "tally-stat".
std::string page_name(const Page& page);
std::string man_page(const Page& page, const Program& program);

std::string bash_completion(const Program& program);
std::string zsh_completion(const Program& program);
std::string fish_completion(const Program& program);

}  // namespace tally::cli::manual
