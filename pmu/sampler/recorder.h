// The one path from an occurrence to the trace: unwind, name, intern, write.
//
// Occurrences come from threads that are stopped, whose mappings are read from /proc, and from samples that were
// captured earlier, whose mappings are replayed from notifications. The second kind lags behind the first, so each has
// its own picture of every address space; modules, frames and threads are common to both. A module is opened when its
// mapping is first heard of, so it keeps its names if the file is then deleted or replaced.
//
// Any thread may make any call, and any call may throw because the disk is full.
#pragma once

#include <memory>

#include "core/process/maps.h"
#include "core/project_sources.h"
#include "core/symbols/unwind.h"
#include "core/trace/writer.h"
#include "pmu/measurement.h"
#include "pmu/observer.h"

namespace tally::pmu {

// An event in a thread that is stopped at it.
struct Occurrence {
  size_t event = 0;  // an index of Job::events, and of the trace header's events
  uint64_t weight = 1;
  std::optional<Address> instruction;  // the one to blame, if it is not the one at the pc
  std::optional<Address> data_address;
  // Set if the thread has moved on since, so that its callers are unknown. The stack is then marked truncated.
  bool instruction_only = false;
};

// An event in a thread that has since run on.
struct CapturedSample {
  Pid pid{};
  Tid tid{};
  trace::Sample columns;  // all but `thread`, `stack` and `data`, which the Recorder fills in
  // Addresses, innermost first, without perf's context markers. All but the first of each are return addresses.
  std::span<const uint64_t> kernel_chain;
  std::span<const uint64_t> user_chain;  // used if there are no registers; it may be just the pc
  bool user_chain_complete = true;       // if not, it is truncated unless it ends where a thread begins
  const symbols::DwarfRegisters* registers = nullptr;
  Bytes stack;  // a copy of the memory from the stack pointer up
};

// What only a replay knows of its threads.
class ReplayedRun {
 public:
  virtual ~ReplayedRun() = default;

  // Those that the thread had when it was recorded.
  virtual std::pair<Pid, Tid> recorded_ids(Thread& thread) = 0;
  // The present moment, as --to-tick takes it.
  virtual uint64_t tick(Thread& thread) = 0;
};

struct RecorderOptions {
  size_t depth_limit = symbols::default_depth_limit;
  // False when importing: the processes are not this machine's of today, so /proc says nothing about them. Files are
  // then trusted by build id where one is given, and otherwise by inode unless that is 0.
  bool live = true;
  // When importing, whether the recording's kernel is the one that is running, so that its symbols apply.
  bool same_kernel = false;
  symbols::Architecture architecture = symbols::host_architecture;
  ReplayedRun* replayed = nullptr;
};

// As an Observer it asks for nothing, so it never causes a tracer. An engine that records stopped threads sets
// Interest::code.
class Recorder final : public Observer {
 public:
  // The writer outlives the Recorder, and flushes by itself.
  explicit Recorder(trace::Writer& writer, const RecorderOptions& options = {});
  ~Recorder() override;

  trace::Writer& writer();

  // Stopped threads.
  void record(Thread& thread, const Occurrence& occurrence);
  // The two halves of that, for an occurrence whose values come later, or whose stack was interned in another way.
  trace::Sample describe(Thread& thread, const Occurrence& occurrence);
  void record(std::span<const trace::Sample> samples);
  // Parts of a description, for whoever puts one together. These work during a pause too.
  size_t depth_limit() const;
  trace::DataId data_at(Thread& thread, Address address);
  std::optional<uint64_t> tick(Thread& thread) const;
  // Says that mappings of data may have changed, which matters only for naming data addresses.
  void forget_data_mappings(Pid pid);

  // Exact profiles. Stacks are interned with writer().intern_stack().
  trace::ThreadId thread_id(Thread& thread);
  // Under the process's mappings as of the last code_changed. It is cached, and good up to the end of the last
  // thread_ending of the process. For a caller's frame, pass an address within the call instruction.
  trace::FrameId frame_at(Pid pid, Address address);
  // Whether that is the first instruction of a function in a module.
  bool is_entrance(trace::FrameId frame) const;
  // The start of the function around an address, under the same mappings.
  std::optional<Address> function_start(Pid pid, Address address);
  // The function that a JIT has compiled around an address, if it has said so.
  std::optional<AddressRange> compiled_function(Pid pid, Address address);
  // For generated code that had no name, the frame with the one that its JIT has given since. Otherwise `frame`.
  trace::FrameId named_since(Pid pid, trace::FrameId frame);
  // Whether the code at an address, or any function into which it was inlined, is the project's.
  bool is_own_code(Pid pid, Address address, const ProjectSources& project);
  // The whole stack of a stopped thread.
  trace::StackId stack_of(Thread& thread);

  // Captured samples, and the notifications that explain them: pass all in time order. A live process that no
  // notification has introduced is read from /proc.
  void record(const CapturedSample& sample);
  // Data mappings are welcome too. `build_id` is in hexadecimal. With no `time`, the mapping exists now.
  void note_mapping(Pid pid, const process::MapEntry& mapping, std::optional<uint64_t> time,
                    std::string_view build_id = {});
  // Reads the file of a live process's mapping ahead of note_mapping(), before anything can overwrite it. It does not
  // wait for other calls.
  void expect_mapping(Pid pid, const process::MapEntry& mapping, uint64_t time);
  // A new thread or, if the pids differ, a new process.
  void note_fork(Pid parent_pid, Tid parent_tid, Pid pid, Tid tid);
  void note_exec(Pid pid);
  void note_name(Pid pid, Tid tid, std::string_view name);
  void note_exit(Pid pid, Tid tid);

  // Events that happen during a pause, by their own time, are neither recorded nor lost: finish() takes their weight
  // off the totals.
  void pause();
  void resume();
  bool paused() const;
  // Leaves out, in the same way, all that happens from now on.
  void stop();

  // Completes the trace. An exact count of period 1 that differs from what was recorded is marked incomplete.
  // Returns what was written.
  trace::Summary finish(const Measurement& measurement);
  // How many samples have been written, and how many of those have a truncated stack.
  uint64_t samples() const;
  uint64_t truncated_samples() const;

  void launched(Pid pid) override;
  void attached(std::optional<Pid> pid) override;
  void thread_started(Thread& thread, Thread* parent) override;
  void program_loaded(Thread& thread) override;
  void code_changed(Thread& thread) override;
  void thread_ending(Thread& thread) override;

 private:
  struct State;
  std::unique_ptr<State> state_;
};

// For error messages: a line for each frame, innermost first, such as "  #0 0x401136 rare at rare.c:11 (rare)".
// It needs no Recorder, and its text is safe to print.
std::string describe_stack(Thread& thread, size_t depth_limit = 32);

}  // namespace tally::pmu
