// Finding the other files that describe a module. One that belongs to a different build is refused, with a note.
#pragma once

#include "core/symbols/elf/elf_file.h"
#include "core/symbols/notes.h"

namespace tally::symbols {

// By build id, then by .gnu_debuglink, then from debuginfod. Null if there is none.
std::unique_ptr<ElfFile> find_debug_file(ElfFile& module, Notes& notes);
// The file to which dwz moved what `debug` shares with others.
std::unique_ptr<ElfFile> find_shared_debug_file(ElfFile& debug, Notes& notes);
// The symbol table that Fedora and Android leave, compressed, in stripped files.
std::unique_ptr<ElfFile> open_mini_debug_info(ElfFile& module);

// What to install or do to get a module's debug information.
std::string debug_package_hint(const std::string& path, const std::string& build_id);

}  // namespace tally::symbols
