#pragma once

#include <string>

namespace tally {

// Tells a project's own source from that of the system, the compiler and the project's dependencies. It goes by what
// paths are not, since a program is often built in another folder than the one that it is measured in.
class ProjectSources {
 public:
  // The names of the folders above `root` do not count, so the project may itself lie in a folder such as `vendor`.
  explicit ProjectSources(std::string root = {}) : root_(std::move(root)) {}

  const std::string& root() const { return root_; }
  // A quick test that rules out whole libraries.
  bool may_own(std::string_view module_path) const;
  bool owns(std::string_view module_path, std::string_view function, std::string_view file) const;

 private:
  bool is_foreign(std::string_view path) const;

  std::string root_;
};

}  // namespace tally
