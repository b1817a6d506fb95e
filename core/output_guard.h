// Keeps a command from writing over a file that it reads, under whatever names and links the two are given.
//
// A command declares its outputs as its options are parsed. From then on core/files.h passes each file that it reads to
// note_input(), so inputs that only turn up later, such as the sources of a listing, are covered too.
#pragma once

#include <span>
#include <string>

namespace tally {

// `option` is what the user typed to name `path`. Throws if another option names the same file.
void declare_output(const std::string& option, const std::string& path);

// Throws if `path` is a declared output. `role` names it in the error.
void note_input(const std::string& path, std::string_view role = "the input");
// The same for each file that the arguments of a command name, as FILE or as --option=FILE.
void note_arguments(std::span<const std::string> arguments, const std::string& directory = ".");

// To be called before `path` is replaced. Throws if it was an input, even if the error of note_input() was caught.
// Afterwards the file may be read back.
void claim_output(const std::string& path);

}  // namespace tally
