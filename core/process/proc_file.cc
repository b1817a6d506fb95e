#include "core/process/proc_file.h"

#include <dirent.h>

#include <algorithm>
#include <memory>

#include "core/error.h"
#include "core/files.h"
#include "core/process/status.h"
#include "core/text.h"

namespace tally::process {

void check_proc_error(Tid tid, std::string_view name, int error_number) {
  if (error_number == ENOENT || error_number == ESRCH) return;
  const bool forbidden = error_number == EACCES || error_number == EPERM;
  if (forbidden && (name == "status" || !is_our_tracee(tid) || has_ended(tid))) return;
  throw os_error(error_number, fmt::format("read /proc/{}/{}", tid, name),
                 forbidden ? "the program has made itself undumpable; run with CAP_SYS_PTRACE" : "");
}

std::optional<std::string> read_proc_file(Tid tid, std::string_view name) {
  try {
    return read_file(fmt::format("/proc/{}/{}", tid, name));
  } catch (const Error& error) {
    if (error.error_number() == 0) throw;
    check_proc_error(tid, name, error.error_number());
    return std::nullopt;
  }
}

std::vector<int> list_proc_folder(Tid tid, std::string_view name) {
  std::vector<int> numbers;
  const std::string path = fmt::format("/proc/{}/{}", tid, name);
  const std::unique_ptr<DIR, int (*)(DIR*)> folder(::opendir(path.c_str()), ::closedir);
  while (folder) {
    errno = 0;
    const dirent* entry = ::readdir(folder.get());
    if (entry == nullptr) break;
    if (const auto number = parse_unsigned(entry->d_name, 10)) numbers.push_back(static_cast<int>(*number));
  }
  if (errno != 0) check_proc_error(tid, name, errno);
  std::ranges::sort(numbers);
  return numbers;
}

}  // namespace tally::process
