// Finding subjects in modules, and saying why one was not found.
//
// A count should not change because someone installs a debug package. So a name with no @MODULE passes over what only
// such a package reveals: inlined copies in system libraries, and the dynamic loader's own malloc, strlen and so on.
#pragma once

#include <map>
#include <set>

#include "core/error.h"
#include "pmu/probes/subject.h"
#include "pmu/sampler/module_cache.h"
#include "pmu/values/sites.h"

namespace tally::pmu::probes {

enum class Role { program, loader, library };

// Where a subject is in one module.
struct Findings {
  std::vector<symbols::Symbol> symbols;                 // functions or variables
  std::vector<std::optional<symbols::DataPart>> parts;  // of each variable
  std::optional<Error> failure;             // why a variable that is here does not have the part that was named
  std::map<symbols::Vaddr, size_t> places;  // of lines and inlined copies, with how many begin at each
  bool optimised = false;                   // the places are only as good as the compiler's account of its work
  bool is_private = false;                  // to a system library, so that any other match has a better claim

  bool empty() const { return symbols.empty() && places.empty(); }
};

// Shared by all the processes of a run.
class Search {
 public:
  Search(const Job& job, std::vector<Subject> subjects) : subjects_(std::move(subjects)), sites_(job) {}

  const std::vector<Subject>& subjects() const { return subjects_; }
  values::Sites& sites() { return sites_; }
  const values::Sites& sites() const { return sites_; }
  ModuleCache& modules() { return modules_; }

  // With `public_only`, a system library's private names are not looked at.
  const Findings& find(const Subject& subject, symbols::Module& module, Role role, bool public_only);

  // Null if each has been found somewhere.
  const Subject* first_missing() const;
  bool was_found(const Subject& subject) const { return !subject.needs_search() || homes_.contains(subject.event); }
  // Whether a module that the subject names, or with no '@' any module, has been searched.
  bool has_looked_for(const Subject& subject) const { return !searched_for(subject).empty(); }
  Error not_found(const Subject& subject) const;

  // Something may have made the subject's count wrong. The first reason is kept.
  void note_gap(const Subject& subject, std::string_view why) { gaps_.emplace(subject.event, why); }
  std::optional<std::string> gap_in(const Subject& subject) const;

  void add_note(std::string note) { notes_.insert(std::move(note)); }
  std::vector<std::string> notes() const;

 private:
  std::vector<symbols::Module*> searched_for(const Subject& subject) const;

  std::vector<Subject> subjects_;
  values::Sites sites_;
  ModuleCache modules_;
  std::vector<symbols::Module*> searched_;  // in order
  std::set<symbols::Module*> was_searched_;
  std::map<std::tuple<size_t, symbols::Module*, bool>, Findings> findings_;
  std::map<size_t, std::set<std::string>> homes_;  // by event, the names of the modules that have it
  std::map<size_t, std::string> gaps_;             // by event
  std::set<std::string> notes_;
};

// Whether a module imports a function that loads more code or starts another program.
bool can_bring_code(symbols::Module& module);

}  // namespace tally::pmu::probes
