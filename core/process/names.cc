#include "core/process/names.h"

#include <asm/unistd.h>
#include <fmt/core.h>

#include <csignal>
#include <cstring>
#include <map>

#include "core/text.h"

namespace tally::process {
namespace {

const std::map<long, std::string_view>& syscall_table() {
  static const std::map<long, std::string_view> table = {
#include "syscall_table.inc"
      // Calls that the kernel headers may be too old for. These numbers are the same on every architecture.
      {451, "cachestat"},         {452, "fchmodat2"},         {453, "map_shadow_stack"}, {454, "futex_wake"},
      {455, "futex_wait"},        {456, "futex_requeue"},     {457, "statmount"},        {458, "listmount"},
      {459, "lsm_get_self_attr"}, {460, "lsm_set_self_attr"}, {461, "lsm_list_modules"}, {462, "mseal"},
      {463, "setxattrat"},        {464, "getxattrat"},        {465, "listxattrat"},      {466, "removexattrat"},
      {467, "open_tree_attr"},    {468, "file_getattr"},      {469, "file_setattr"},
  };
  return table;
}

// Empty if it has none.
std::string name_of_signal(int number) {
  if (number == SIGIO) return "SIGIO";
  if (const char* abbreviation = ::sigabbrev_np(number)) return fmt::format("SIG{}", abbreviation);
  if (number < SIGRTMIN || number > SIGRTMAX) return {};
  return number == SIGRTMIN ? "SIGRTMIN" : fmt::format("SIGRTMIN+{}", number - SIGRTMIN);
}

}  // namespace

std::string syscall_name(long number) {
  const auto found = syscall_table().find(number);
  return found != syscall_table().end() ? std::string(found->second) : fmt::format("syscall {}", number);
}

std::optional<long> syscall_number(std::string_view name) {
  constexpr uint64_t number_limit = 1024;
  if (const auto number = parse_unsigned(name); number && *number < number_limit) return static_cast<long>(*number);
  const std::string wanted = to_lower(name);
  for (const auto& [number, known] : syscall_table()) {
    if (known == wanted) return number;
  }
  return std::nullopt;
}

std::vector<std::string> syscall_names() {
  std::vector<std::string> names;
  for (const auto& [number, name] : syscall_table()) names.emplace_back(name);
  return names;
}

std::string signal_name(int number) {
  const std::string name = name_of_signal(number);
  return name.empty() ? fmt::format("signal {}", number) : name;
}

std::optional<int> signal_number(std::string_view name) {
  if (const auto number = parse_unsigned(name); number && *number > 0 && *number < NSIG)
    return static_cast<int>(*number);
  std::string wanted = to_upper(name);
  if (!wanted.starts_with("SIG")) wanted.insert(0, "SIG");
  const std::map<std::string, int> synonyms = {
      {"SIGPOLL", SIGIO}, {"SIGIOT", SIGABRT}, {"SIGCLD", SIGCHLD}, {"SIGRTMAX", SIGRTMAX}};
  if (const auto synonym = synonyms.find(wanted); synonym != synonyms.end()) return synonym->second;
  for (int number = 1; number < NSIG; ++number) {
    if (name_of_signal(number) == wanted) return number;
    if (number >= SIGRTMIN && wanted == fmt::format("SIGRTMAX-{}", SIGRTMAX - number)) return number;
  }
  return std::nullopt;
}

std::vector<std::string> signal_names() {
  std::vector<std::string> names;
  for (int number = 1; number < NSIG; ++number) names.push_back(name_of_signal(number));
  std::erase(names, "");
  return names;
}

}  // namespace tally::process
