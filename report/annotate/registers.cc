#include <algorithm>

#include "report/annotate/instruction.h"

namespace tally::annotate {
namespace {

// "12" for "r12d".
std::string_view register_number(std::string_view name) {
  constexpr std::string_view digits = "0123456789";
  name.remove_prefix(std::min(name.find_first_of(digits), name.size()));
  return name.substr(0, name.find_first_not_of(digits));
}

std::string canonical_x86_register(std::string_view name) {
  const std::string_view number = register_number(name);
  if (name.ends_with("flags")) return "flags";
  if (name.substr(1).starts_with("mm")) return fmt::format("xmm{}", number);
  if (name.starts_with('r') && !number.empty()) return fmt::format("r{}", number);
  // x87 registers are renumbered by every push, so their names say nothing of dependencies.
  if (!number.empty()) return name.starts_with('k') || name.starts_with("mm") ? std::string(name) : "";
  if (name.size() == 3 && (name[0] == 'r' || name[0] == 'e')) name.remove_prefix(1);
  for (const std::string_view pointer : {"si", "di", "bp", "sp"}) {
    if (name.starts_with(pointer)) return fmt::format("r{}", pointer);
  }
  const bool is_general = name.size() == 2 && name.find_first_of("abcd") == 0 && name.find_first_of("lhx") == 1;
  return is_general ? fmt::format("r{}x", name[0]) : "";
}

std::string canonical_arm_register(std::string_view name) {
  if (name == "nzcv") return "flags";
  if (name.ends_with("sp")) return "sp";
  if (name == "fp") return "x29";
  if (name == "lr") return "x30";
  const std::string_view number = register_number(name);
  if (number.empty()) return {};
  return fmt::format("{}{}", name[0] == 'w' || name[0] == 'x' ? 'x' : 'v', number);
}

}  // namespace

std::string canonical_register(Architecture architecture, std::string_view name) {
  if (name.empty()) return {};
  return architecture == Architecture::aarch64 ? canonical_arm_register(name) : canonical_x86_register(name);
}

void add_register(std::vector<std::string>& registers, Architecture architecture, std::string_view name) {
  std::string canonical = canonical_register(architecture, name);
  if (!canonical.empty() && std::ranges::find(registers, canonical) == registers.end()) {
    registers.push_back(std::move(canonical));
  }
}

}  // namespace tally::annotate
