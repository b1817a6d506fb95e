// Makes a Site for each place where an event with values is found, and keeps them for the whole run.
#pragma once

#include <deque>
#include <map>

#include "core/symbols/module.h"
#include "pmu/engine.h"
#include "pmu/values/site.h"

namespace tally::pmu::values {

// Throws if --values, --where or --weight can do nothing for the job's events, or on an expression's bad syntax.
trace::ValueQuery make_query(const Job& job);

class Sites {
 public:
  explicit Sites(const Job& job);

  const trace::ValueQuery& query() const { return query_; }
  trace::ValueQuery::Scope scope(size_t event) const { return scopes_[event]; }
  // Whether the event's occurrences go through sites at all.
  bool has_values(size_t event) const { return needs_values(job_, event); }

  // The entry of a function, or of an allocator.
  const Site& function(size_t event, symbols::Module& module, symbols::Vaddr address);
  // One of the inlined copies of `name` that begin at an address.
  const Site& inlined(size_t event, symbols::Module& module, std::string_view name, symbols::Vaddr address,
                      size_t copy);
  // `part` is what the debug information says of the watched bytes.
  const Site& variable(size_t event, const std::optional<symbols::DataPart>& part);
  const Site& syscall(size_t event, long number);
  // Those of a module that are no events. They are needed beside any site that awaits a result.
  const std::map<symbols::Vaddr, const Site*>& escapes(symbols::Module& module);
  // The first event that may wait for the result of a function.
  std::optional<size_t> first_awaiting() const { return first_awaiting_; }

  // Throws if the query has a name that no site so far offers. Only the first call does anything.
  void check_names();

 private:
  using Place = std::tuple<size_t, symbols::Module*, symbols::Vaddr>;

  Site& start(Site::Kind kind, size_t event);
  const Site& finish(Site& site);
  const Site& call(size_t event, const symbols::Prototype& prototype);
  const Site& allocator(size_t event, const Allocator& allocator, symbols::Architecture architecture);

  const Job& job_;
  trace::ValueQuery query_;
  std::vector<trace::ValueQuery::Scope> scopes_;  // by event
  std::optional<size_t> first_awaiting_;
  bool are_names_checked_ = false;
  std::deque<Site> sites_;
  std::map<Place, const Site*> functions_;
  std::map<std::pair<size_t, symbols::Module*>, std::map<symbols::Vaddr, std::vector<const Site*>>> inlined_;
  std::map<std::tuple<size_t, std::string, unsigned, unsigned>, const Site*> variables_;
  std::map<size_t, const Site*> syscalls_;
  std::map<symbols::Module*, std::map<symbols::Vaddr, Allocator>> allocators_;
  std::map<symbols::Module*, std::map<symbols::Vaddr, const Site*>> escapes_;
};

}  // namespace tally::pmu::values
