// What the nodes of a tree and the rows of a table stand for.
#pragma once

#include <deque>
#include <map>
#include <tuple>

#include "core/integer_map.h"
#include "report/model/profile.h"

namespace tally::report {

using LabelId = uint32_t;

// Labels that stand for no code. Every Labels has them.
inline constexpr LabelId root_label = 0;       // "[all]"
inline constexpr LabelId truncated_label = 1;  // "[truncated]": the root of stacks whose outer frames are missing
inline constexpr LabelId no_frames_label = 2;  // "[no frames]": a sample had none, or filters took them all
inline constexpr LabelId other_label = 3;      // "[other]": all that is below the minimum percentage

// Names are raw bytes, which each output escapes in its own way.
struct Label {
  std::optional<Key> key;  // unset in the four above
  std::string name;        // such as "rare", "ev.c:11", "libc.so.6+0x271ca" or "worker (4711)"

  // For code, as far as the key tells them apart. Within a module, a function is known by its name.
  trace::ModuleId module{};
  LabelId function = 0;    // the label of the function, in those of functions, lines and addresses
  trace::StringId file{};  // of a function: that of its lowest address
  uint32_t line = 0;
  uint64_t address = 0;  // of a function: its start, or 0 if it is only ever inlined
  bool inlined = false;  // of a function: everywhere in the trace
  trace::FrameMarks marks;

  bool is_code() const { return key && report::is_code(*key); }
};

class Labels {
 public:
  explicit Labels(const trace::Catalog& catalog);

  const Label& operator[](LabelId id) const { return labels_[id]; }
  size_t size() const { return labels_.size(); }
  const trace::Catalog& catalog() const { return *catalog_; }

  // A frame stands for its real function, at depth 0, and for each one inlined into that.
  size_t depth_of(trace::FrameId frame) const { return std::max<size_t>(1, catalog_->locations(frame).size()); }
  LabelId function(trace::FrameId frame, size_t depth);
  LabelId address(trace::FrameId frame, size_t depth);
  // The module, file or line that the label of an address is in, or the module of a function.
  LabelId enclosing(LabelId id, Key key);
  LabelId group(const Context& context, Key key);

  // The name of the function, where the label has one, and otherwise its own.
  const std::string& function_name(LabelId id) const;
  std::string_view module_path(LabelId id) const { return (*catalog_)[labels_[id].module].path; }
  std::string_view file_path(LabelId id) const { return (*catalog_)[labels_[id].file]; }

 private:
  trace::Location location_at(trace::FrameId frame, size_t depth) const;
  std::string name_of_address(trace::ModuleId module, uint64_t address) const;
  LabelId add(Label label);
  // `identity` tells apart the labels of a key that have the same name.
  LabelId intern(Label label, uint64_t identity);

  const trace::Catalog* catalog_;
  std::deque<Label> labels_;
  IntegerMap named_functions_;  // by module and name
  IntegerMap addresses_;        // by frame and depth
  std::map<LabelId, uint64_t> lowest_address_;
  std::map<std::tuple<Key, uint64_t, std::string>, LabelId> others_;
  std::vector<std::string_view> process_names_;
};

// "g+8", "[heap]+0x1f40" or "0x7ffe1000": what a data address points into.
std::string describe_data(const trace::Catalog& catalog, trace::DataId data, uint64_t address);
// "L1 hit" or "remote RAM hit", from a perf_mem_data_src.
std::string describe_data_source(uint64_t source);
std::string_view to_string(trace::ThreadState state);

}  // namespace tally::report
