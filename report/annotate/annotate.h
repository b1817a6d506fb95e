// Code beside its costs: the documents of `tally annotate` and `tally inspect`, which the code browser shows too.
//
// docs/schemas/annotate.schema.json and inspect.schema.json describe the fields. Both documents hold listings of one
// form, a function's instructions and source lines; those of an Inspector have no costs. Each object here keeps caches,
// and must be used by one thread at a time.
#pragma once

#include <memory>
#include <string>
#include <vector>

#include "core/json_fwd.h"

namespace tally::annotate {

struct Annotation;
struct Inspection;
struct Listing;
struct SymbolLists;

// Sources that were under `from` when they were compiled are now under `to`.
struct SourceMapping {
  std::string from;
  std::string to;
};

struct ListingOptions {
  std::vector<SourceMapping> source_map;
  bool intel_syntax = false;
};

// "OLD=NEW". Throws if it is not.
SourceMapping parse_source_mapping(std::string_view text);

class Annotator {
 public:
  // Reads the whole trace. `binaries` are further files, or folders, in which to look for its modules.
  explicit Annotator(const std::string& trace_path, ListingOptions options = {},
                     std::vector<std::string> binaries = {});
  ~Annotator();

  // The listing of each function that `name` can mean, costliest first. `name` is as a report shows it, as for
  // call:FUNC, or an address; an inlined function gives those that hold it too. `module` is a path, a file name, or
  // empty for any. Throws, with suggestions, if there is none. Without its binary, a listing has what the trace alone
  // knows.
  Annotation annotation(std::string_view name, std::string_view module = {});
  Json annotate(std::string_view name, std::string_view module = {});
  // For the viewer, which works out the costs of its own selection: an object that has a listing with no costs, and
  // with notes of its own, under each number. The numbers are positions in TracedFunctions::all().
  Json code(const std::vector<uint64_t>& functions);

 private:
  Listing bare_listing(uint64_t function, std::vector<std::string>& notes);

  class State;
  std::unique_ptr<State> state_;
};

class Inspector {
 public:
  explicit Inspector(const std::string& elf_path, ListingOptions options = {});
  ~Inspector();

  // The file's facts, and its code, data, imports and labels whose names hold `filter`.
  SymbolLists symbol_lists(std::string_view filter = {});
  Json symbols(std::string_view filter = {});
  // The listings of the functions, and the bytes of the variables, that a name or an address can mean. Throws, with
  // suggestions, if there is none.
  Inspection inspection(std::string_view name);
  Json show(std::string_view name);

 private:
  class State;
  std::unique_ptr<State> state_;
};

}  // namespace tally::annotate
