#include "pmu/tracing/thread_directory.h"

#include <linux/capability.h>

#include <algorithm>

#include "core/files.h"
#include "core/process/capabilities.h"
#include "core/process/status.h"
#include "core/text.h"

namespace tally::pmu {
namespace {

std::string namespace_of(InterceptedThread& thread, std::string_view kind) {
  return link_target(fmt::format("/proc/{}/ns/{}", thread.task().tid(), kind));
}

}  // namespace

const std::vector<ThreadDirectory::Ids>& ThreadDirectory::levels(InterceptedThread& thread) {
  std::vector<Ids>& levels = threads_.at(&thread);
  if (!levels.empty()) return levels;
  const process::Task& task = thread.task();
  levels.push_back({raw(task.pid()), raw(task.tid())});
  const process::Status status(task.tid());
  const std::string pid_line = status.field("NStgid").value_or("");
  const std::string tid_line = status.field("NSpid").value_or("");
  const std::vector<std::string_view> pids = split_words(pid_line);
  const std::vector<std::string_view> tids = split_words(tid_line);
  const auto number = [](std::string_view text) { return static_cast<int>(parse_unsigned(text).value_or(0)); };
  for (size_t i = 1; i < std::min(pids.size(), tids.size()); ++i) levels.push_back({number(pids[i]), number(tids[i])});
  return levels;
}

ThreadDirectory::Ids ThreadDirectory::ids_of(InterceptedThread& thread, size_t depth) {
  if (depth == 0) return {raw(thread.task().pid()), raw(thread.task().tid())};
  const std::vector<Ids>& all = levels(thread);
  return depth < all.size() ? all[depth] : Ids{};
}

InterceptedThread* ThreadDirectory::find(int id, InterceptedThread& asker) {
  const size_t depth = depth_of(asker);
  for (const auto& [thread, unused] : threads_) {
    if (id <= 0 || ids_of(*thread, depth).tid != id) continue;
    if (depth == 0 || namespace_of(*thread, "pid") == namespace_of(asker, "pid")) return thread;
  }
  return nullptr;
}

bool may_inspect(InterceptedThread& asker, InterceptedThread& target) {
  if (&target.task().memory() == &asker.task().memory()) return true;
  if (process::has_capability(asker.task().tid(), CAP_SYS_PTRACE) &&
      namespace_of(asker, "user") == namespace_of(target, "user")) {
    return true;
  }
  const process::Status ours(asker.task().tid());
  const process::Status theirs(target.task().tid());
  return std::ranges::all_of(std::array{"Uid", "Gid", "CapPrm"},
                             [&](const char* field) { return ours.field(field) == theirs.field(field); });
}

}  // namespace tally::pmu
