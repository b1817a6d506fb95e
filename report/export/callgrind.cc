// The Callgrind format, for KCachegrind and callgrind_annotate.
//
// Both take a function's inclusive cost from the calls to it. So every stack starts with a call from "[all]", and a
// call to a function that is already on the stack carries no cost: no figure then passes 100%.
#include <algorithm>
#include <cctype>

#include "core/escape.h"
#include "core/version.h"
#include "report/export/exports.h"
#include "report/text/text_report.h"

namespace tally::report {
namespace {

// The two trees number their labels differently, so functions are known here by what they are called.
struct FunctionName {
  std::string_view module;
  std::string_view name;

  auto operator<=>(const FunctionName&) const = default;
};

struct Position {
  std::string_view file;
  uint64_t address = 0;
  uint32_t line = 0;

  auto operator<=>(const Position&) const = default;
};

struct Arc {
  uint64_t calls = 0;
  std::vector<uint64_t> costs;
};

struct FunctionCosts {
  std::string_view file;
  uint64_t address = 0;
  std::string title;
  std::map<Position, std::vector<uint64_t>> self;
  std::map<std::pair<Position, FunctionName>, Arc> arcs;
};

// "(7) name" defines a number, and "(7)" uses it.
class Aliases {
 public:
  std::string operator()(std::string_view name) {
    const auto [entry, is_new] = numbers_.try_emplace(name, numbers_.size() + 1);
    if (!is_new) return fmt::format("({})", entry->second);
    return fmt::format("({}) {}", entry->second, name.empty() ? "???" : printable(name));
  }

 private:
  std::map<std::string_view, size_t> numbers_;
};

class CallgrindWriter {
 public:
  CallgrindWriter(Output& out, const CallTree& paths, const CallTree* instructions)
      : out_(out), profile_(paths.profile()), width_(profile_.events.size() + (profile_.flat ? 1 : 0)) {
    add_self_costs(instructions != nullptr ? *instructions : paths);
    if (instructions != nullptr) add_costs_without_lines(paths, *instructions);
    if (!profile_.flat) add_arcs(paths);
    if (!profile_.flat && profile_.is_exact()) move_arcs_to_their_sites();
  }

  void write() {
    write_header();
    give_titles();
    std::vector<uint64_t> totals(width_);
    for (const auto& [name, function] : functions_) {
      write_function(name, function);
      for (const auto& [position, costs] : function.self) {
        for (size_t i = 0; i < width_; ++i) totals[i] += costs[i];
      }
    }
    write_costs("\ntotals:", totals);
  }

 private:
  static LabelId function_of(const CallTree& tree, NodeId node) {
    return tree.label(node).function != 0 ? tree.label(node).function : tree[node].label;
  }

  static FunctionName name_of(const Labels& labels, LabelId id) {
    return {labels.module_path(id), labels.function_name(id)};
  }
  static FunctionName name_of(const CallTree& tree, NodeId node) { return name_of(tree.labels(), tree[node].label); }

  static Position position_of(const Labels& labels, LabelId id) {
    return {labels.file_path(id), labels[id].address, labels[id].line};
  }
  static Position position_of(const CallTree& tree, NodeId node) {
    return position_of(tree.labels(), tree[node].label);
  }

  FunctionCosts& costs_of(const CallTree& tree, NodeId node) {
    const LabelId id = function_of(tree, node);
    const FunctionCosts fresh{tree.labels().file_path(id), tree.labels()[id].address};
    return functions_.try_emplace(name_of(tree, node), fresh).first->second;
  }

  void add_figures(std::vector<uint64_t>& costs, std::span<const Figure> figures) const {
    costs.resize(width_);
    for (size_t i = 0; i < figures.size(); ++i) costs[i] += figures[i].value;
  }

  void add_self_costs(const CallTree& tree) {
    // The cost of an exact call path belongs to its function, and not to the address that stands for it.
    const bool knows_positions = tree.profile().flat || !tree.profile().is_exact();
    for (NodeId node = 1; node < tree.size(); ++node) {
      const uint64_t calls = profile_.flat ? tree.extras(node).calls : 0;
      if (calls == 0 && is_nothing(tree.self(node))) continue;
      FunctionCosts& function = costs_of(tree, node);
      std::vector<uint64_t>& costs = function.self[knows_positions ? position_of(tree, node) : Position{function.file}];
      add_figures(costs, tree.self(node));
      costs.back() += calls;
    }
  }

  // In a region, a function that also ran outside it may have costs on its call paths and none by instruction.
  void add_costs_without_lines(const CallTree& paths, const CallTree& instructions) {
    if (std::ranges::equal(paths.whole(), instructions.whole(), {}, &Figure::value, &Figure::value)) return;
    std::map<FunctionCosts*, std::vector<uint64_t>> on_paths;
    for (NodeId node = 1; node < paths.size(); ++node) add_figures(on_paths[&costs_of(paths, node)], paths.self(node));
    for (auto& [function, rest] : on_paths) {
      for (const auto& [position, costs] : function->self) {
        for (size_t i = 0; i < width_; ++i) rest[i] -= std::min(rest[i], costs[i]);
      }
      if (std::ranges::any_of(rest, std::identity())) {
        std::vector<uint64_t>& costs = function->self[Position{function->file}];
        costs.resize(width_);
        std::ranges::transform(costs, rest, costs.begin(), std::plus());
      }
    }
  }

  void add_arcs(const CallTree& tree) {
    const auto key = [&](NodeId node) { return function_of(tree, node); };
    tree.visit_by_key(tree.labels().size(), key, [&](NodeId node, bool is_outermost) {
      costs_of(tree, node);
      const NodeId caller = tree[node].parent;
      Arc& arc = costs_of(tree, caller).arcs[{position_of(tree, caller), name_of(tree, node)}];
      add_figures(arc.costs, is_outermost ? tree.total(node) : std::span<const Figure>());
      arc.calls += profile_.is_exact() ? tree.extras(node).calls : tree.total(node)[0].samples;
    });
  }

  // An exact path knows its functions, but not where each called the next. If one site made all the calls between two
  // functions, it is that one. Otherwise the cost stays at the caller's entry, since nothing says how to share it out.
  void move_arcs_to_their_sites() {
    Labels labels(*profile_.catalog);
    std::map<std::pair<LabelId, LabelId>, uint64_t> calls;
    for (const trace::CallEdge& edge : profile_.call_edges) {
      if (edge.site == trace::FrameId::none) continue;
      calls[{labels.address(edge.site, 0), labels.function(edge.callee, 0)}] += edge.count;
    }
    for (const auto& [ends, count] : calls) {
      const auto caller = functions_.find(name_of(labels, ends.first));
      if (caller == functions_.end()) continue;
      auto& arcs = caller->second.arcs;
      const FunctionName callee = name_of(labels, ends.second);
      const auto arc = std::ranges::find(arcs, callee, [](const auto& entry) { return entry.first.second; });
      if (arc == arcs.end() || arc->second.calls != count) continue;
      auto moved = arcs.extract(arc);
      moved.key().first = position_of(labels, ends.first);
      arcs.insert(std::move(moved));
    }
  }

  // callgrind_annotate ignores modules, and would add up functions of the same file and name, such as two _starts.
  void give_titles() {
    std::map<std::pair<std::string_view, std::string_view>, size_t> namesakes;
    for (const auto& [name, function] : functions_) ++namesakes[{function.file, name.name}];
    for (auto& [name, function] : functions_) {
      function.title = name.name;
      if (namesakes[{function.file, name.name}] > 1) function.title += fmt::format(" in {}", name.module);
    }
  }

  void write_header() {
    out_.print("# callgrind format\nversion: 1\ncreator: tally {}\ncmd: {}\n", version(),
               format_command(profile_.catalog->header));
    for (const EventInfo& event : profile_.events) out_.print("desc: Event: {}\n", printable(describe_event(event)));
    for (const std::string& warning : warnings_for(profile_)) out_.print("desc: Warning: {}\n", printable(warning));
    if (profile_.flat) out_ << "desc: Calls: a flat profile has no call paths; calls are counted as an event\n";
    if (!profile_.is_exact()) out_ << "desc: Calls: call counts are numbers of samples, and not of calls\n";
    if (!profile_.flat && profile_.is_exact()) {
      out_ << "desc: Calls: those that a function makes to another from several places are shown at its entry\n";
    }
    out_ << "positions: instr line\n";

    std::vector<std::string> names;
    for (size_t i = 0; i < width_; ++i) {
      const std::string name = i < profile_.events.size() ? profile_.events[i].name : "called";
      std::string word = name;
      std::ranges::replace_if(word, [](unsigned char c) { return std::isalnum(c) == 0; }, '_');
      while (word.empty() || std::ranges::count(names, word) != 0) word += '_';
      out_.print("event: {} : {}\n", word, printable(name));
      names.push_back(std::move(word));
    }
    out_ << "events:";
    for (const std::string& name : names) out_ << " " << name;
    out_ << "\n";
  }

  void write_costs(std::string_view lead, const std::vector<uint64_t>& costs) {
    out_ << lead;
    for (const uint64_t cost : costs) out_.print(" {}", cost);
    out_ << "\n";
  }

  void write_function(const FunctionName& name, const FunctionCosts& function) {
    out_.print("\nob={}\nfl={}\nfn={}\n", modules_(name.module), files_(function.file), names_(function.title));
    std::string_view file = function.file;
    const auto enter = [&](const Position& position) {
      const std::string_view wanted = position.file.empty() ? function.file : position.file;
      if (std::exchange(file, wanted) != wanted) out_.print("fi={}\n", files_(wanted));
      return fmt::format("{:#x} {}", position.address, position.line);
    };
    for (const auto& [position, costs] : function.self) write_costs(enter(position), costs);
    for (const auto& [key, arc] : function.arcs) {
      const std::string site = enter(key.first);
      const FunctionCosts& callee = functions_.at(key.second);
      out_.print("cob={}\n", modules_(key.second.module));
      if (callee.file != file) out_.print("cfi={}\n", files_(callee.file));
      // Readers take the line after "calls=0" for a self cost.
      out_.print("cfn={}\ncalls={} {:#x} 0\n", names_(callee.title), std::max<uint64_t>(arc.calls, 1), callee.address);
      write_costs(site, arc.costs);
    }
  }

  Output& out_;
  const Profile& profile_;
  size_t width_;
  std::map<FunctionName, FunctionCosts> functions_;
  Aliases modules_;
  Aliases files_;
  Aliases names_;
};

}  // namespace

void write_callgrind(Output& out, const CallTree& paths, const CallTree* instructions) {
  CallgrindWriter(out, paths, instructions).write();
}

}  // namespace tally::report
