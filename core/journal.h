// A small log of recent commands, for `tally bug-report`. It lives in the state directory, in two files of bounded
// size. It is a convenience, so failing to write it is never an error. TALLY_LOG=off switches it off.
#pragma once

#include <span>
#include <string>

namespace tally {

inline constexpr size_t journal_file_limit = size_t{64} << 10;

// Appends the lines in one piece, each with the time and our process id, and with no value of the environment in it.
void write_journal(std::span<const std::string> lines);
// Oldest line first.
std::string read_journal();

// `text` with "$NAME" for each value of our environment. Values of under five bytes, such as "1" or "root", would
// match by chance, and stay.
std::string hide_environment(std::string_view text);

}  // namespace tally
