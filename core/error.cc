#include "core/error.h"

#include <system_error>

namespace tally {
namespace {

const char* usual_remedy(int error_number) {
  switch (error_number) {
    case ENOSPC:
    case EDQUOT: return "free some disk space, or write to another file system";
    case EFBIG: return "raise the file size limit (ulimit -f), or write to another file system";
    case EMFILE: return "raise the limit on open files (ulimit -n)";
    case ENOENT:
    case ENOTDIR: return "check the path";
    case EISDIR: return "name a file, not a directory";
    case EACCES: return "check its permissions, and those of the directories above it";
    case EROFS: return "write to another file system";
    default: return "";
  }
}

}  // namespace

Error os_error(int error_number, std::string_view operation, std::string remedy) {
  if (remedy.empty()) remedy = usual_remedy(error_number);
  return Error(fmt::format("cannot {}: {}", operation, std::generic_category().message(error_number)),
               std::move(remedy), error_number);
}

}  // namespace tally
