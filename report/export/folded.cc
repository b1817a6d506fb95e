#include <algorithm>
#include <numeric>

#include "core/escape.h"
#include "report/export/exports.h"

namespace tally::report {
namespace {

// The format has no escapes.
std::string folded_name(std::string_view name) {
  std::string text = printable(name);
  std::ranges::replace(text, ';', ':');
  return text;
}

}  // namespace

void write_folded(Output& out, const CallTree& tree) {
  // Labels of the same name, such as functions of different modules, make one line. Names are numbered in their order.
  std::map<std::string, std::vector<LabelId>> labels_by_name;
  for (LabelId id = 0; id < tree.labels().size(); ++id) {
    labels_by_name[folded_name(tree.labels()[id].name)].push_back(id);
  }
  std::vector<std::string_view> names;
  std::vector<LabelId> name_of(tree.labels().size());
  for (const auto& [name, ids] : labels_by_name) {
    for (const LabelId id : ids) name_of[id] = static_cast<LabelId>(names.size());
    names.emplace_back(name);
  }

  Trie trie;
  std::vector<NodeId> merged(tree.size(), root_node);
  std::vector<uint64_t> counts(tree.size());
  for (NodeId node = 1; node < tree.size(); ++node) {
    merged[node] = trie.child(merged[tree[node].parent], name_of[tree[node].label]);
    counts[merged[node]] += tree.self(node)[0].value;
  }

  // Sorted lines diff well.
  std::vector<NodeId> order(trie.size() - 1);
  std::iota(order.begin(), order.end(), 1);
  std::ranges::sort(order, {}, [&](NodeId node) { return IntegerMap::pair(trie[node].parent, trie[node].label); });
  std::string line;
  std::vector<std::pair<NodeId, size_t>> pending = {{root_node, 0}};  // with the length of the line at the parent
  while (!pending.empty()) {
    const auto [node, length] = pending.back();
    pending.pop_back();
    line.resize(length);
    if (node != root_node) line.append(length == 0 ? "" : ";").append(names[trie[node].label]);
    if (counts[node] != 0) out.print("{} {}\n", line, counts[node]);
    const auto children = std::ranges::equal_range(order, node, {}, [&](NodeId child) { return trie[child].parent; });
    for (size_t i = children.size(); i-- > 0;) pending.emplace_back(children.begin()[i], line.size());
  }
}

}  // namespace tally::report
