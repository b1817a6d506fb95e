#include <algorithm>

#include "core/files.h"
#include "core/symbols/elf/debug_files.h"

namespace tally::symbols {
namespace {

constexpr std::string_view dpkg_lists = "/var/lib/dpkg/info";

bool is_packaged_place(std::string_view path) {
  if (path.starts_with("/usr/local/")) return false;
  return path.starts_with("/usr/") || path.starts_with("/lib") || path.starts_with("/bin/") ||
         path.starts_with("/sbin/");
}

size_t common_prefix(std::string_view a, std::string_view b) {
  return std::mismatch(a.begin(), a.end(), b.begin(), b.end()).first - a.begin();
}

// What `dpkg -S` would say, in a fraction of its time: the lists with the likeliest names are read first.
std::optional<std::string> debian_package_of(std::string_view path) {
  std::vector<std::string> lists = list_directory(std::string(dpkg_lists));
  std::erase_if(lists, [](const std::string& name) { return !name.ends_with(".list"); });
  const std::string_view file = base_name(path).starts_with("ld-") ? "libc6" : base_name(path);
  const auto likelihood = [&](std::string_view list) {
    const bool is_basic = list.starts_with("libc6:") || list.starts_with("coreutils.");
    return is_basic ? SIZE_MAX : common_prefix(list, file);
  };
  std::stable_sort(lists.begin(), lists.end(),
                   [&](const std::string& a, const std::string& b) { return likelihood(a) > likelihood(b); });

  // With a merged /usr, a file may be listed with that prefix or without.
  const std::string_view tail = path.starts_with("/usr/") ? path.substr(4) : path;
  const std::string forms[] = {fmt::format("\n{}\n", tail), fmt::format("\n/usr{}\n", tail)};
  for (const std::string& list : lists) {
    const std::string files = try_read_file(fmt::format("{}/{}", dpkg_lists, list)).value_or("");
    if (files.find(forms[0]) == std::string::npos && files.find(forms[1]) == std::string::npos) continue;
    return list.substr(0, std::min(list.find(':'), list.rfind('.')));
  }
  return std::nullopt;
}

std::string debian_advice(std::string_view package) {
  if (package == "libc6") return "install libc6-dbg";
  if (package.starts_with("python3.") || package.starts_with("libpython3.")) {
    return fmt::format("install {}-dbg", package.substr(0, package.find('-')));
  }
  return fmt::format("install {}-dbgsym from your distribution's debug archive, or set DEBUGINFOD_URLS", package);
}

}  // namespace

std::string debug_package_hint(const std::string& path, const std::string& build_id) {
  if (!is_packaged_place(path)) return "build it with -g and do not strip it, or put its debug file beside it";
  if (const auto package = debian_package_of(path)) return debian_advice(*package);
  if (build_id.size() > 2 && path_exists("/usr/bin/dnf")) {
    return fmt::format("run dnf --enablerepo='*debug*' install /usr/lib/debug/.build-id/{}/{}.debug",
                       build_id.substr(0, 2), build_id.substr(2));
  }
  return "install its debug package, or set DEBUGINFOD_URLS";
}

}  // namespace tally::symbols
