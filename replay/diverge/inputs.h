#pragma once

#include "replay/diverge/paths.h"

namespace tally::replay {

// Whether two recordings hold the same bytes for a file.
bool is_same_file(std::span<IndexedRecording, 2> both, FileId first, FileId second);

// In words, and latest first: at most `limit` inputs that differed, of the threads whose paths split and of their
// ancestors.
std::vector<std::string> differing_inputs(std::span<IndexedRecording, 2> both, const std::array<PathSplit, 2>& splits,
                                          size_t limit);

// Lines on how the arguments and the environment differed with which those threads' program started, if they did.
std::string describe_starts(std::span<IndexedRecording, 2> both, const std::array<PathSplit, 2>& splits);

}  // namespace tally::replay
