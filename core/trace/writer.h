#pragma once

#include <memory>

#include "core/trace/container.h"
#include "core/trace/trace.h"

namespace tally::trace {

// Writes a trace as it is recorded. Rows reach the file when a batch fills and, from a thread of the writer's own,
// within a second. Any call may throw because the disk is full. Calls may come from several threads.
class Writer {
 public:
  struct SampleCounts {
    uint64_t all = 0;
    uint64_t truncated = 0;  // those whose stack is
  };

  // An existing file is renamed to PATH.old. With an empty path, the next profile_NNNN.tally is made.
  Writer(const std::string& path, Header header);
  Writer(const Writer&) = delete;
  Writer& operator=(const Writer&) = delete;
  // Without finish(), leaves what was added as an incomplete trace.
  ~Writer();

  const std::string& path() const;
  const Header& header() const;
  // Compressed bytes in the file so far.
  uint64_t bytes_written() const;
  SampleCounts sample_counts() const;

  // Equal values get equal ids.
  ModuleId intern_module(const Module& module);
  DataId intern_data(const DataObject& object);
  SignatureId intern_signature(const Signature& signature);
  StringId intern_string(std::string_view text);
  StackId intern_stack(StackId parent, FrameId frame);
  StackId intern_stack(std::span<const FrameId> innermost_first, bool truncated);

  // Always a new thread, since the kernel reuses ids.
  ThreadId add_thread(const Thread& thread);
  void rename_thread(ThreadId thread, std::string_view name);
  void set_symbol_hint(ModuleId module, std::string_view hint);

  // Always a new frame. `locations` are the inlined functions, innermost first, and then the real one; each has the
  // line reached in that function. There may be none.
  FrameId add_frame(const Frame& frame, std::span<const SourceLocation> locations);
  // The frame last added for an address, or none.
  FrameId find_frame(ModuleId module, uint64_t address) const;

  void add(const Sample& sample) { add({&sample, 1}); }
  void add(std::span<const Sample> samples);
  void add(const PathCost& cost);
  void add(const InstructionCost& cost);
  void add(const CallEdge& edge);
  // A message of another layer, such as a replay log's. Its kind is at least first_foreign_kind.
  void add_message(MessageKind kind, Bytes message);

  // Only its owner can read a trace, unless the caller says here that it holds no other user's process. Then finish()
  // gives it the usual permissions, provided that it has no kernel address, values or message of another layer.
  void allow_sharing();

  void flush();
  // Completes and closes the file.
  void finish(const Summary& summary);
  // Removes the file and puts PATH.old back, for a run that never started.
  void discard();

 private:
  class State;
  std::unique_ptr<State> state_;
};

}  // namespace tally::trace
