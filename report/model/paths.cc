#include "report/model/paths.h"

#include <algorithm>

#include "core/error.h"
#include "core/files.h"
#include "core/suggest.h"

namespace tally::report {
namespace {

// Turns stacks and frames into paths of functions or, where the grouping needs more, of addresses.
class PathReader {
 public:
  PathReader(const Profile& profile, const Shaping& shaping, Labels& labels)
      : profile_(profile),
        labels_(labels),
        by_address_(profile.grouping.code_key() >= Key::file),
        // The frames of an exact call path may be any address in their functions, so what is inlined there is chance.
        // Flat profiles follow suit by function, so that the two kinds agree.
        inline_frames_(shaping.inline_frames && (!profile.is_exact() || (profile.flat && by_address_))),
        first_label_(profile.catalog->frames.size()) {}

  Paths read() && {
    const trace::Catalog& catalog = *profile_.catalog;
    std::vector<PathEnd> ends(profile_.flat ? catalog.frames.size() : catalog.stacks.size());
    if (profile_.flat) {
      for (uint32_t i = 0; i < ends.size(); ++i) ends[i].node = extend(root_node, trace::FrameId{i});
    } else {
      ends[row(trace::StackId::root)].node = root_node;
      ends[row(trace::StackId::truncated)].node = trie_.child(root_node, truncated_label);
      for (size_t i = 2; i < ends.size(); ++i) {
        ends[i].node = extend(ends[row(catalog.stacks[i].parent)].node, catalog.stacks[i].frame);
      }
    }
    return {std::move(trie_).take_nodes(), std::move(ends)};
  }

 private:
  NodeId extend(NodeId node, trace::FrameId frame) {
    const size_t depth = inline_frames_ ? labels_.depth_of(frame) : 1;
    size_t& first = first_label_[row(frame)];
    if (first == 0) {
      first = frame_labels_.size();
      for (size_t i = 0; i < depth; ++i) {
        frame_labels_.push_back(by_address_ ? labels_.address(frame, i) : labels_.function(frame, i));
      }
    }
    for (size_t i = 0; i < depth; ++i) node = trie_.child(node, frame_labels_[first + i]);
    return node;
  }

  const Profile& profile_;
  Labels& labels_;
  bool by_address_;
  bool inline_frames_;
  Trie trie_;
  std::vector<size_t> first_label_;  // for each frame, in frame_labels_
  std::vector<LabelId> frame_labels_{0};
};

// Maps each node to its place in a new tree. `step` is given that tree, the new place of the node's parent (which may
// be no_node) and the node.
template <typename Step>
void rewrite(Paths& paths, NodeId new_root, const Step& step) {
  Trie trie;
  std::vector<PathEnd> moved(paths.nodes.size());
  moved[root_node].node = new_root;
  for (size_t i = 1; i < moved.size(); ++i) moved[i] = step(trie, moved[paths.nodes[i].parent].node, paths.nodes[i]);
  for (PathEnd& end : paths.ends) {
    if (end.node != no_node) end = {moved[end.node].node, end.is_own && moved[end.node].is_own};
  }
  paths.nodes = std::move(trie).take_nodes();
}

template <typename Predicate>
void merge_where(Paths& paths, const Predicate& merges) {
  rewrite(paths, root_node, [&](Trie& trie, NodeId parent, const Node& node) {
    return merges(node) ? PathEnd{parent, false} : PathEnd{trie.child(parent, node.label)};
  });
}

void focus_on(Paths& paths, const std::vector<bool>& marked) {
  rewrite(paths, no_node, [&](Trie& trie, NodeId parent, const Node& node) {
    if (parent == no_node && !marked[node.label]) return PathEnd{};
    return PathEnd{trie.child(parent == no_node ? root_node : parent, node.label)};
  });
}

void drop_through(Paths& paths, const std::vector<bool>& marked) {
  rewrite(paths, root_node, [&](Trie& trie, NodeId parent, const Node& node) {
    return parent == no_node || marked[node.label] ? PathEnd{} : PathEnd{trie.child(parent, node.label)};
  });
}

void collapse_recursion(Paths& paths, const Labels& labels) {
  rewrite(paths, root_node, [&](Trie& trie, NodeId parent, const Node& node) {
    const LabelId function = labels[node.label].function;
    for (NodeId above = parent; above != root_node; above = trie[above].parent) {
      if (labels[trie[above].label].function == function) return PathEnd{trie.child(trie[above].parent, node.label)};
    }
    return PathEnd{trie.child(parent, node.label)};
  });
}

bool matches_function(std::string_view pattern, std::string_view name) {
  if (matches_pattern(pattern, name)) return true;
  // The parameters are the last parentheses, unless a scope follows them.
  const size_t close = name.rfind(')');
  if (close == std::string_view::npos || name.find_first_of(":.", close) != std::string_view::npos) return false;
  int depth = 0;
  for (size_t i = close + 1; i-- > 0;) {
    if (name[i] == ')') ++depth;
    if (name[i] == '(' && --depth == 0) return matches_pattern(pattern, name.substr(0, i));
  }
  return false;
}

bool names_module(Filter::Kind kind) { return takes_pattern(kind) && kind >= Filter::Kind::focus_module; }

bool is_marked(const Filter& filter, const Labels& labels, LabelId id) {
  if (!labels[id].is_code()) return false;
  const std::string_view module = labels.module_path(id);
  switch (filter.kind) {
    case Filter::Kind::hide_kernel: return labels[id].marks.kernel;
    case Filter::Kind::hide_no_debug_info: return labels[id].marks.no_debug_info;
    case Filter::Kind::flatten_system_libraries: return is_system_library(module);
    default: break;
  }
  return matches_pattern(filter.pattern, module) || matches_pattern(filter.pattern, base_name(module));
}

[[noreturn]] void fail_unmatched(const Filter& filter, const Labels& labels) {
  const bool of_module = names_module(filter.kind);
  std::vector<std::string> names;
  for (LabelId id = 0; id < labels.size(); ++id) {
    if (labels[id].key != Key::function) continue;
    names.emplace_back(of_module ? base_name(labels.module_path(id)) : labels[id].name);
  }
  std::ranges::sort(names);
  names.erase(std::unique(names.begin(), names.end()), names.end());
  const std::string_view kind = of_module ? "module" : "function";
  throw Error(fmt::format("--{}: the trace has no {} '{}'", to_string(filter.kind), kind, filter.pattern),
              suggest(filter.pattern, names,
                      fmt::format("list them with 'tally report --view leaf --by {}'; * matches any text", kind)));
}

void apply_filter(const Filter& filter, const Labels& labels, Paths& paths) {
  if (filter.kind == Filter::Kind::collapse_recursion) return collapse_recursion(paths, labels);
  std::vector<bool> marked(labels.size());
  if (filter.kind < Filter::Kind::focus_module) {
    marked = match_functions(labels, filter.pattern);
  } else {
    for (LabelId id = 0; id < labels.size(); ++id) marked[id] = is_marked(filter, labels, id);
  }
  if (takes_pattern(filter.kind) && std::ranges::count(marked, true) == 0) fail_unmatched(filter, labels);
  switch (filter.kind) {
    case Filter::Kind::focus:
    case Filter::Kind::focus_module: return focus_on(paths, marked);
    case Filter::Kind::hide:
    case Filter::Kind::hide_module: return drop_through(paths, marked);
    case Filter::Kind::flatten_system_libraries:
      return merge_where(
          paths, [&](const Node& node) { return marked[node.label] && marked[paths.nodes[node.parent].label]; });
    default: return merge_where(paths, [&](const Node& node) { return marked[node.label]; });
  }
}

void widen_labels(Paths& paths, Key key, Labels& labels) {
  std::vector<LabelId> wider(labels.size());
  rewrite(paths, root_node, [&](Trie& trie, NodeId parent, const Node& node) {
    LabelId& label = wider[node.label];
    if (label == 0) label = labels.enclosing(node.label, key);
    const bool stays_inside = key != Key::line && trie[parent].label == label;
    return stays_inside ? PathEnd{parent, false} : PathEnd{trie.child(parent, label)};
  });
}

}  // namespace

std::vector<LabelId> Paths::labels_to(NodeId node) const {
  std::vector<LabelId> labels;
  for (; node != root_node; node = nodes[node].parent) labels.push_back(nodes[node].label);
  std::ranges::reverse(labels);
  return labels;
}

Paths shape_paths(const Profile& profile, const Shaping& shaping, Labels& labels) {
  Paths paths = PathReader(profile, shaping, labels).read();
  for (const Filter& filter : shaping.filters) apply_filter(filter, labels, paths);
  const Key key = profile.grouping.code_key();
  if (key != Key::function && key != Key::address) widen_labels(paths, key, labels);

  const auto no_frames = static_cast<NodeId>(paths.nodes.size());
  paths.nodes.push_back({root_node, no_frames_label});
  for (PathEnd& end : paths.ends) {
    if (end.node == root_node) end = {no_frames, false};
  }
  return paths;
}

bool is_system_library(std::string_view path) {
  if (path == "[vdso]") return true;
  // Programs live there too, as /usr/lib/gcc/x86_64-linux-gnu/12/cc1 does.
  if (base_name(path).find(".so") == std::string_view::npos) return false;
  if (path.starts_with("/usr/")) path.remove_prefix(4);
  return path.starts_with("/lib/") || path.starts_with("/lib64/");
}

std::vector<bool> match_functions(const Labels& labels, std::string_view pattern) {
  const auto mark = [&](const auto& matches) {
    std::vector<bool> marked(labels.size());
    for (LabelId id = 0; id < labels.size(); ++id) {
      marked[id] = (labels[id].is_code() || id == truncated_label) && matches(id);
    }
    return marked;
  };
  std::vector<bool> exact = mark([&](LabelId id) { return labels.function_name(id) == pattern; });
  if (std::ranges::count(exact, true) != 0) return exact;
  return mark([&](LabelId id) { return id != truncated_label && matches_function(pattern, labels.function_name(id)); });
}

}  // namespace tally::report
