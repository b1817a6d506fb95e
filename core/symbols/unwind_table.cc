#include "core/symbols/unwind_table.h"

#include "core/files.h"
#include "core/symbols/unwind/code_patterns.h"

namespace tally::symbols {
namespace {

// The start-up files that compilers link in have no unwind entries, and take less room than this.
constexpr uint64_t startup_code_size = 512;

}  // namespace

UnwindRule UnwindTable::make_rule(Vaddr address) {
  const ElfFile& file = tables_.file();
  // Arm's vDSO describes its trampoline loosely or not at all.
  if (file.architecture() == Architecture::aarch64) {
    if (auto rule = signal_trampoline_rule(file, address)) return *rule;
  }
  std::optional<UnwindRule> rule;
  tables_.attempt([&] {
    rule = rule_from_frames(tables_.eh_frames(), address);
    if (!rule) rule = signal_trampoline_rule(file, address);
    if (!rule) rule = rule_from_go(address);
    if (!rule) rule = rule_from_frames(tables_.debug_frames(), address);
    if (!rule) rule = guess_rule(address);
  });
  return rule.value_or(UnwindRule{UnwindRule::Kind::frame_pointer});
}

std::optional<UnwindRule> UnwindTable::rule_from_frames(const CallFrames& frames, Vaddr address) {
  const auto entry = frames.entry_at(address);
  if (!entry) return std::nullopt;
  // An entry point that is written in C does not say that it has no caller.
  const ElfFile& file = tables_.file();
  if (entry->start == file.entry_point() && file.is_program()) return UnwindRule{UnwindRule::Kind::outermost};
  return compile_rule(*entry, address);
}

std::optional<UnwindRule> UnwindTable::rule_from_go(Vaddr address) {
  const GoTable* go = tables_.go();
  const auto function = go != nullptr ? go->function_at(address) : std::nullopt;
  if (!function) return std::nullopt;
  // sigtramp is marked as the top too, but the kernel's frame leads on from it.
  const bool is_handler = function->name.ends_with("igtramp");
  // These run on a fresh stack, from which Go's scheduler never returns.
  const bool leaves_goroutine = function->name == "runtime.mcall" || function->name == "runtime.morestack";
  if ((function->outermost && !is_handler) || leaves_goroutine) return UnwindRule{UnwindRule::Kind::outermost};
  const auto size = go->frame_size(*function, address);
  if (!size || function->switches_stack) return UnwindRule{UnwindRule::Kind::frame_pointer};

  const Architecture architecture = tables_.file().architecture();
  const RegisterRoles roles = roles_of(architecture);
  constexpr auto saved = RegisterRule::How::saved_at_offset;
  UnwindRule rule = entry_rule(architecture);
  rule.cfa_offset += *size;
  if (*size == 0) return rule;
  if (architecture == Architecture::aarch64) {
    rule.registers = {{roles.frame_pointer, saved, -*size - 8}, {roles.return_address, saved, -*size}};
  } else {
    rule.registers.push_back({roles.frame_pointer, saved, -16});
  }
  return rule;
}

bool UnwindTable::is_startup_code(const Symbol* function, Vaddr address) {
  const ElfFile& file = tables_.file();
  const Vaddr entry = file.entry_point();
  if (function != nullptr && function->contains(entry) && file.is_program()) return true;
  // The loader's entry runs on into _dl_start_user, which calls the constructors of libraries.
  const bool is_loader = base_name(file.path()).starts_with("ld-") && file.program_header(PT_INTERP) == nullptr;
  return is_loader && address - entry < startup_code_size &&
         address < tables_.eh_frames().next_start(entry).value_or(UINT64_MAX);
}

UnwindRule UnwindTable::guess_rule(Vaddr address) {
  const ElfFile& file = tables_.file();
  const Symbol* function = tables_.symbols().code_at(address);
  if (is_startup_code(function, address)) return {UnwindRule::Kind::outermost};
  if (function != nullptr) return rule_from_prologue(file, *function, address);
  const Section* section = file.section_at(address);
  const auto next = tables_.eh_frames().next_start(address);
  const bool is_glue =
      (section != nullptr && section->name != ".text") || (next && *next - address < startup_code_size);
  return {is_glue ? UnwindRule::Kind::small_frame : UnwindRule::Kind::frame_pointer};
}

}  // namespace tally::symbols
