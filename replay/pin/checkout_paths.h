#pragma once

#include <string>
#include <vector>

namespace tally::replay {

// Gives a project's folder the same path wherever it is checked out. The three folders above it have fixed names too,
// so that a path which climbs out of it still leads to the same file.
class CheckoutPaths {
 public:
  // With no folder, or with "/", every path stays as it is.
  explicit CheckoutPaths(const std::string& folder);

  bool is_active() const { return !folders_.empty(); }
  // Each returns other paths, and all relative ones, as they are.
  std::string visible(const std::string& real_path) const;
  std::string real(const std::string& visible_path) const;

 private:
  std::vector<std::string> folders_;  // the real paths of the fixed names, outermost first
};

}  // namespace tally::replay
