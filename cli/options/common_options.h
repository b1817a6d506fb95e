// The options that execute() gives to every command.
#pragma once

namespace tally::cli {

struct CommonOption {
  const char* names;
  const char* help;
};

inline constexpr CommonOption help_option = {"-h,--help", "Print this help message and exit"};
inline constexpr CommonOption version_option = {"--version", "Print the version and exit"};
inline constexpr CommonOption verbose_option = {"-v,--verbose", "Explain each decision"};

}  // namespace tally::cli
