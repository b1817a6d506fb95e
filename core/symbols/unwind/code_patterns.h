// The few sequences of machine code that can be recognised without a disassembler.
#pragma once

#include <optional>

#include "core/symbols/elf/elf_file.h"
#include "core/symbols/unwind/unwind_rule.h"

namespace tally::symbols {

// The rule at the first instruction of any function.
UnwindRule entry_rule(Architecture architecture);
// The rule in code that calls rt_sigreturn, if that is what lies at `address` or just after it.
std::optional<UnwindRule> signal_trampoline_rule(const ElfFile& file, Vaddr address);
// The best that the prologue tells of a function with no unwind information.
UnwindRule rule_from_prologue(const ElfFile& file, const Symbol& function, Vaddr address);

enum class CallKind { none, direct, indirect };

// The kind of x86-64 call that `code` seems to end with.
CallKind x86_call_ending(Bytes code);
// Whether `code`, which lies at `address`, seems to call or jump straight to `target`.
bool branches_to(Architecture architecture, Bytes code, Vaddr address, Vaddr target);

}  // namespace tally::symbols
