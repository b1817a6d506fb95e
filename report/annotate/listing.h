// A function's listing, as far as its binary and its sources give it.
#pragma once

#include "core/symbols/module.h"
#include "report/annotate/annotate.h"
#include "report/annotate/documents.h"
#include "report/annotate/source_files.h"

namespace tally::annotate {

// Of a larger function, only this much is disassembled.
inline constexpr uint64_t listed_code_limit = 1 << 20;

// The instructions of the code from `address`, with no costs, sources or neighbours.
Listing list_code(symbols::Module& module, Vaddr address, uint64_t size, const ListingOptions& options);

// Adds the lines that the instructions come from, and those around them. It notes the files that it does not read.
void add_sources(Listing& listing, const BuildFacts& build, const ListingOptions& options,
                 std::vector<std::string>& notes);

void add_note(std::vector<std::string>& notes, std::string text);
// What the module has to say of its debug information.
void add_module_notes(std::vector<std::string>& notes, symbols::Module& module);

// "0x1140" as a number.
std::optional<Vaddr> parse_code_address(std::string_view text);

}  // namespace tally::annotate
