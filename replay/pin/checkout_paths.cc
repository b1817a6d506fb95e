#include "replay/pin/checkout_paths.h"

#include <array>
#include <filesystem>

#include "core/error.h"

namespace tally::replay {
namespace {

// Users' baselines depend on these.
constexpr std::array<std::string_view, 4> checkout_names = {"tally-up3", "up2", "up1", "checkout"};

}  // namespace

CheckoutPaths::CheckoutPaths(const std::string& folder) {
  if (folder.empty()) return;
  std::error_code error;
  std::filesystem::path path = std::filesystem::canonical(folder + "/.", error);
  if (error) throw os_error(error.value(), "use the checkout " + folder, "name the project's top folder");
  if (path == "/") return;
  for (; folders_.size() < checkout_names.size(); path = path.parent_path()) folders_.insert(folders_.begin(), path);
}

std::string CheckoutPaths::visible(const std::string& real_path) const {
  if (!is_active() || !real_path.starts_with(folders_.back())) return real_path;
  const std::string_view rest = std::string_view(real_path).substr(folders_.back().size());
  if (!rest.empty() && rest.front() != '/') return real_path;
  std::string path;
  for (const std::string_view name : checkout_names) path.append("/").append(name);
  return path.append(rest);
}

std::string CheckoutPaths::real(const std::string& visible_path) const {
  if (!is_active() || !visible_path.starts_with('/')) return visible_path;
  // Follows the path for as long as it keeps to the fixed names.
  size_t depth = 0;
  bool has_entered = false;
  std::string_view rest = visible_path;
  while (rest.size() > 1) {
    const std::string_view name = rest.substr(1, rest.find('/', 1) - 1);
    if (depth < checkout_names.size() && name == checkout_names[depth]) {
      ++depth;
      has_entered = true;
    } else if (name == ".." && depth > 0) {
      --depth;
    } else if (!name.empty() && name != ".") {
      break;
    }
    rest.remove_prefix(name.size() + 1);
  }
  if (!has_entered) return visible_path;
  const std::string folder = depth == 0 ? "/" : folders_[depth - 1];
  return folder == "/" && !rest.empty() ? std::string(rest) : folder + std::string(rest);
}

}  // namespace tally::replay
