// Where the subjects are in one address space. It follows the modules as they come and go, and keeps a probe at
// each place that matters.
#pragma once

#include "pmu/observer.h"
#include "pmu/probes/search.h"
#include "pmu/probes/triggers.h"
#include "pmu/probes/watched_contents.h"
#include "pmu/sampler/module_map.h"

namespace tally::pmu::probes {

// What one thread is in the middle of.
struct Excursions {
  struct Resolution {
    const Subject* subject = nullptr;
    Address returns_to;
  };

  std::set<Address> loops;  // the stack pointers of functions that are jumping back to their own start
  std::vector<Resolution> resolutions;
};

class Program {
 public:
  using Owner = std::pair<symbols::Module*, uint64_t>;  // a module and its bias

  struct Watch {
    const Subject* subject = nullptr;
    AddressRange range;
    Owner owner;  // with no module for a raw address
    bool may_be_stack = true;
    bool is_thread_local = false;        // then the range is measured from each thread's pointer
    const values::Site* site = nullptr;  // if its values are needed
    size_t serial = 0;

    AddressRange range_for(Address thread_pointer) const {
      const uint64_t base = is_thread_local ? thread_pointer.value : 0;
      return {range.begin + base, range.end + base};
    }

    bool operator==(const Watch&) const = default;
  };

  explicit Program(Search& search) : search_(&search), space_(search.modules()) {}

  // At exec, or on attaching to a program that is `running` already.
  void load(Thread& thread, bool running);
  ModuleMap::Changes update(Thread& thread);
  // The driver cannot vouch for the probe at this address.
  void note_missed(Address address) const;
  // For a driver that has just taken over.
  void plant_probes(Thread& thread) const;
  // Appends the subjects that happen when a thread passes a probe with that stack pointer.
  // One whose values are needed goes to `sites` instead.
  void pass(Address address, Address sp, Excursions& excursions, std::vector<const Subject*>& happened,
            std::vector<const values::Site*>& sites) const;
  // Those that happen each time at a probe that was only counted, even if its code has gone since.
  std::vector<const Subject*> counted_at(Address address) const;
  // For a thread that is stopped at a probe: finds out what the resolvers of IFUNCs choose.
  void follow_resolvers(Thread& thread, Address address, Excursions& excursions);
  // Likewise: begins the watches of thread-local variables, if this is the moment. Returns whether it was.
  bool reach_thread_locals(Thread& thread, Address address);
  // A probe at which nothing happens, but that a subject's values depend on. False unless it is in a module's code.
  bool add_landmark(Thread& thread, Address address, const Subject& subject, InlineNeeds needs);

  WatchedContents& contents() { return contents_; }
  const ModuleMap& space() const { return space_; }
  const std::vector<Watch>& watches() const { return watches_; }
  // The watch of that event which holds an address; null if it has gone.
  const Watch* watch_at(size_t event, Address address, Address thread_pointer) const;
  // What the debug registers need for all the watches, or one more than there are registers.
  std::vector<Watchpoint> watchpoints(Address thread_pointer = {}) const;
  // Whether this is the dynamic loader zeroing or relocating a named variable of another module.
  bool is_set_up_by_loader(const Watch& watch, Address instruction) const;

  // Where the program itself starts, once its libraries are loaded; nothing if it has no dynamic loader.
  std::optional<Address> start_after_loading() const { return loader_ ? std::optional(start_) : std::nullopt; }

 private:
  struct Probe {
    // Those at one address are handled in this order.
    enum Kind { entry, place, loop_exit, loop_back, resolver, resolver_return, landmark, thread_locals_ready };

    Kind kind = entry;
    const Subject* subject = nullptr;
    Owner owner;
    size_t times = 1;
    InlineNeeds needs = 0;
    const values::Site* site = nullptr;

    auto operator<=>(const Probe&) const = default;
  };
  struct Match {
    const Subject* subject = nullptr;
    Owner owner;
    bool is_private = false;
  };

  // Probes whose code is not there at present. It may come back, as when a program moves its text to huge pages.
  struct Dormant {
    std::set<Probe> probes;
    bool was_unmapped = false;  // as opposed to replaced
  };

  Owner owner_of(Address address) const;
  Role role_of(const Owner& owner) const;
  void add_modules(Thread& thread, std::span<const symbols::LoadedModule> modules);
  void forget(const Owner& owner);
  bool has_its_code(Address address, const std::set<Probe>& probes) const;
  void suspend_probes(Thread& thread, const AddressRange& range);
  void revive_probes(Thread& thread, const AddressRange& range);
  void note_missed(const std::set<Probe>& probes, std::string_view why) const;
  void search(Thread& thread, const Owner& owner, const Subject& subject);
  void add_probe(Thread& thread, Address address, const Probe& probe);
  static void plant(Thread& thread, Address address, const Probe& probe);
  void add_function(Thread& thread, Address address, const Subject& subject);
  void add_implementation(Thread& thread, Address address, const Subject& subject);
  void add_bound_implementations(Thread& thread, const Subject& subject, Address resolver);
  void add_variable(const Subject& subject, const Owner& owner, const symbols::Symbol& variable,
                    const std::optional<symbols::DataPart>& part);
  void add_escapes(Thread& thread, const Owner& owner);
  void await_thread_locals(Thread& thread);
  void place_thread_locals(Thread& thread);

  Search* search_;
  ModuleMap space_;
  Address start_;
  Owner program_;
  std::optional<Owner> loader_;
  AddressRange loader_range_;
  std::set<Owner> loaded_;
  std::vector<Match> matches_;
  std::map<Address, std::set<Probe>> probes_;
  std::map<Address, Dormant> dormant_;
  std::vector<Watch> watches_;
  std::vector<Watch> unplaced_;     // thread-local, and measured from the start of their module's block
  bool has_thread_locals_ = false;  // the loader has made those of the first thread
  size_t watches_made_ = 0;
  WatchedContents contents_;
};

}  // namespace tally::pmu::probes
