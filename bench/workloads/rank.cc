// Input for the compiler workload: a small function that instantiates much of the standard library.
#include <algorithm>
#include <map>
#include <string>
#include <vector>

std::vector<std::string> most_common_first(const std::vector<std::string>& tokens) {
  std::map<std::string, int> uses;
  for (const std::string& token : tokens) uses[token] += 1;
  std::vector<std::string> ranked;
  ranked.reserve(uses.size());
  for (const auto& [token, count] : uses) ranked.push_back(token);
  std::sort(ranked.begin(), ranked.end(),
            [&](const auto& left, const auto& right) { return uses[left] > uses[right]; });
  return ranked;
}
