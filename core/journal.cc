#include "core/journal.h"

#include <fcntl.h>
#include <sys/resource.h>
#include <sys/stat.h>

#include <algorithm>
#include <array>
#include <cstdio>
#include <ctime>

#include "core/error.h"
#include "core/escape.h"
#include "core/files.h"

namespace tally {
namespace {

constexpr size_t shortest_hidden_value = 5;
constexpr size_t journal_line_limit = 400;

std::string current_journal(const std::string& directory) { return directory + "/recent.log"; }
std::string older_journal(const std::string& directory) { return directory + "/recent.log.1"; }

// Under sudo, HOME may still be the user's, who could not write to files that root left there.
bool is_anothers_folder(std::string path) {
  struct stat status{};
  while (!path.empty() && ::stat(path.c_str(), &status) != 0) path.resize(path.size() - base_name(path).size() - 1);
  return status.st_uid != 0 && status.st_uid != ::geteuid();
}

// Passing that limit raises SIGXFSZ, which would end the command.
bool file_size_is_limited() {
  rlimit limit{};
  return ::getrlimit(RLIMIT_FSIZE, &limit) == 0 && limit.rlim_cur < 2 * journal_file_limit;
}

std::string journal_prefix() {
  const time_t now = std::time(nullptr);
  tm parts{};
  std::array<char, 32> date{};
  std::strftime(date.data(), date.size(), "%FT%TZ", ::gmtime_r(&now, &parts));
  return fmt::format("{} [{}] ", date.data(), ::getpid());
}

void append_to_journal(const std::string& directory, std::string_view text) {
  make_directories(directory);
  const std::string path = current_journal(directory);
  struct stat status{};
  if (::stat(path.c_str(), &status) == 0 && status.st_size + text.size() > journal_file_limit) {
    check_os(std::rename(path.c_str(), older_journal(directory).c_str()), "rename {}", path);
  }
  write_all(open_file(path, O_WRONLY | O_CREAT | O_APPEND | O_NOFOLLOW | O_NONBLOCK, 0600).get(), text, path);
}

struct HiddenValue {
  std::string_view name;
  std::string_view value;
};

// Longest first, so that a value which contains another goes as a whole.
std::vector<HiddenValue> values_to_hide() {
  std::vector<HiddenValue> values;
  for (char** entry = environ; entry != nullptr && *entry != nullptr; ++entry) {
    const std::string_view text = *entry;
    const size_t equals = text.find('=');
    if (equals == std::string_view::npos || text.size() - equals - 1 < shortest_hidden_value) continue;
    values.push_back({text.substr(0, equals), text.substr(equals + 1)});
  }
  std::ranges::stable_sort(values, std::greater{}, [](const HiddenValue& hidden) { return hidden.value.size(); });
  return values;
}

std::string hide_values(std::string_view text, std::vector<HiddenValue> values) {
  std::erase_if(values, [&](const HiddenValue& hidden) { return text.find(hidden.value) == std::string_view::npos; });
  std::string result;
  while (!text.empty()) {
    const auto found = std::ranges::find_if(values, [&](const HiddenValue& v) { return text.starts_with(v.value); });
    if (found == values.end()) {
      result += text.front();
      text.remove_prefix(1);
    } else {
      result.append("$").append(found->name);
      text.remove_prefix(found->value.size());
    }
  }
  return result;
}

}  // namespace

void write_journal(std::span<const std::string> lines) {
  const auto directory = state_directory();
  if (!directory || !directory->starts_with('/') || environment_value("TALLY_LOG") == "off") return;
  if (is_anothers_folder(*directory) || file_size_is_limited()) return;

  const std::string prefix = journal_prefix();
  const std::vector<HiddenValue> values = values_to_hide();
  std::string text;
  for (const std::string& line : lines) {
    text += prefix + printable(hide_values(line, values).substr(0, journal_line_limit)) + '\n';
  }
  try {
    append_to_journal(*directory, text);
  } catch (const Error&) {
    return;
  }
}

std::string read_journal() {
  const auto directory = state_directory();
  if (!directory) return {};
  return try_read_file(older_journal(*directory)).value_or("") +
         try_read_file(current_journal(*directory)).value_or("");
}

std::string hide_environment(std::string_view text) { return hide_values(text, values_to_hide()); }

}  // namespace tally
