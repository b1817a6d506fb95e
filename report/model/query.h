// What a report is asked for.
//
// Every report is made in the same three steps, and nothing in this folder opens or writes a file:
//
//   collect(reader, selection, grouping)   sums the selected rows of a trace           profile.h
//   CallTree(profile, shaping)             names, filters and groups their call paths  call_tree.h
//   leaf_table(), butterfly(), ...         derives a view                              tables.h, event_list.h
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

namespace tally::report {

// Which rows of a trace to read. An empty list selects everything.
struct Selection {
  std::vector<std::string> events;     // names, in any letter case; an entry may be a comma list
  std::vector<std::string> processes;  // ids, or patterns of names
  std::vector<std::string> threads;    // likewise
  std::vector<int> cpus;
  // Nanoseconds since the start of the recording: `from` is included, and `to` is not.
  std::optional<uint64_t> from;
  std::optional<uint64_t> to;
  std::optional<std::string> region;  // of an exact profile
  // Expressions over each event's values: which to keep, and what to sum.
  std::optional<std::string> where;
  std::optional<std::string> weight;
};

enum class Key : uint8_t {
  // What a step of a call path stands for.
  function,
  module,
  file,
  line,
  address,
  // The circumstances of a sample.
  process,
  thread,
  cpu,
  socket,
  node,
  state,
  data,
  data_address,
  data_source,
};

constexpr bool is_code(Key key) { return key <= Key::address; }
std::string_view to_string(Key key);
std::vector<std::string> key_names();

struct Grouping {
  std::vector<Key> groups;  // circumstances, outermost first
  std::optional<Key> code;  // if unset, trees show functions and the leaf table shows only the groups
  // Whether rows keep their threads even if no group or selection needs them. That takes a row for each thread that
  // shares a stack.
  bool keeps_threads = true;

  Key code_key() const { return code.value_or(Key::function); }
  bool has(Key key) const;
};

// "thread,line". Throws on an unknown key, or on two keys for code.
Grouping parse_grouping(std::string_view keys);

struct Filter {
  enum class Kind : uint8_t {
    focus,  // keeps the stacks that pass through a match, from the outermost match on
    hide,   // drops the stacks that pass through a match
    merge,  // takes matching frames out, and charges their callers
    focus_module,
    hide_module,
    merge_module,
    collapse_recursion,        // a function that is already on the path takes the path back to there
    hide_kernel,               // merges kernel frames
    hide_no_debug_info,        // merges frames that have no debug info
    flatten_system_libraries,  // merges system library frames that a system library called
  };

  Kind kind{};
  std::string pattern;  // for the first six kinds
};

// The name of its option, such as "hide-kernel".
std::string_view to_string(Filter::Kind kind);
std::optional<Filter::Kind> parse_filter_kind(std::string_view name);
constexpr bool takes_pattern(Filter::Kind kind) { return kind <= Filter::Kind::merge_module; }

// How call paths are rewritten.
struct Shaping {
  std::vector<Filter> filters;  // applied in order
  bool inline_frames = true;
};

// Whether `pattern` is all of `text`, where * stands for any characters and ? for any one.
bool matches_pattern(std::string_view pattern, std::string_view text);

}  // namespace tally::report
