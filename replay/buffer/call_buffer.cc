#include "replay/buffer/call_buffer.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>

#include "core/process/descriptors.h"
#include "replay/guest/descriptors.h"

namespace tally::replay {
namespace {

// Whether a descriptor's number may now stand for another file, or its file be mapped.
bool outdates_descriptors(const Call& call) {
  switch (call.number) {
    case SYS_close:
    case SYS_close_range:
    case SYS_dup2:
    case SYS_dup3: return true;
    case SYS_mmap: return (call[3] & MAP_ANONYMOUS) == 0;
    default: return false;
  }
}

// A tracer must see every call, a lease makes opening a file wait, and a ring can close descriptors at any time. A
// virtual counter looks like a pipe to the handler, but only the supervisor can read it.
bool ends_buffering(const Call& call) {
  return call.number == SYS_ptrace || call.number == SYS_io_uring_setup || call.number == SYS_perf_event_open ||
         (call.number == SYS_fcntl && call.integer(1) == F_SETLEASE);
}

}  // namespace

CallBuffer::CallBuffer(buffer::Mode mode, pmu::translate::Supervisor& supervisor, BufferLimits limits) : mode_(mode) {
  std::ranges::copy(supervisor.calls_that_must_stop(), std::back_inserter(limits.must_stop));
  rules_ = make_call_rules(mode, limits);
  for (size_t stream = 0; stream < our_streams_.size(); ++stream) {
    struct stat file{};
    if (::fstat(static_cast<int>(stream), &file) == 0) our_streams_.at(stream) = {file.st_dev, file.st_ino};
  }
}

void CallBuffer::program_loaded(GuestThread& thread) {
  forget_descriptors();
  install_handler(thread, &rules_);
}

void CallBuffer::call_finished(GuestThread& thread, const Call& call, bool may_repeat, int stream) {
  if (outdates_descriptors(call)) forget_descriptors();
  const auto result = static_cast<int64_t>(thread.task().registers().result());
  if (result < 0) return;
  if (ends_buffering(call)) is_on_ = false;
  if (may_repeat && result > 0 && is_on_ && thread.has_space()) allow_transfers(thread, call, stream);
}

// The handler finds the rest for itself.
void CallBuffer::allow_transfers(GuestThread& thread, const Call& call, int stream) {
  const bool writes = call.does(Action::writes);
  if (!writes && (mode_ != buffer::Mode::pinning || !call.does(Action::reads))) return;
  const int descriptor = call.integer(0);
  const std::optional<struct stat> file = process::descriptor_status(thread.task().tid(), descriptor);
  if (!file) return;
  const auto is_stream = [&](size_t number) {
    return our_streams_.at(number) == buffer::FileIdentity{file->st_dev, file->st_ino};
  };
  // The kernel's own files take no space.
  const bool is_plain = S_ISREG(file->st_mode) && file->st_blocks != 0;
  const bool is_our_pipe = is_stream(STDIN_FILENO) && (S_ISFIFO(file->st_mode) || S_ISSOCK(file->st_mode));
  if (writes ? !is_plain && !is_stream(STDOUT_FILENO) && !is_stream(STDERR_FILENO) : !is_our_pipe) return;

  switch_to(thread);
  buffer::Descriptor& known = HandlerMemory(thread).state().place_of(descriptor);
  if (known.generation != generation_ || known.number != descriptor) {
    known = {generation_, descriptor, is_plain ? buffer::Way::directly : buffer::Way::stopping};
  }
  if (writes) {
    known.writing = buffer::Way::directly;
    known.is_sink = S_ISCHR(file->st_mode);
    known.stream = static_cast<uint8_t>(stream);
  } else {
    known.reading = buffer::Way::if_ready;
  }
}

void CallBuffer::switch_to(const GuestThread& thread) {
  if (std::exchange(thread_, thread.number()) != thread.number()) forget_descriptors();
}

buffer::State* CallBuffer::open(GuestThread& thread, uint64_t most_calls) {
  switch_to(thread);
  if (!is_on_ || most_calls == 0 || !thread.has_space()) return nullptr;
  memory_.emplace(thread).open(mode_, most_calls);
  buffer::State& state = memory_->state();
  state.position = 0;
  state.readable_pages.fill(UINT64_MAX);
  state.generation = generation_;
  state.our_streams = our_streams_;
  state.proc_device = proc_device();
  state.pins.random_words_used = 0;
  return &state;
}

void CallBuffer::close(const std::function<void(const Batch&)>& take) {
  const std::optional<HandlerMemory> memory = std::exchange(memory_, std::nullopt);
  if (!memory) return;
  const buffer::State& state = memory->state();
  const Batch batch{memory->close(), state.attempt, as_text(memory->records()),
                    std::min(state.pins.random_words_used, state.pins.random_words.size())};
  calls_ += batch.calls;
  take(batch);
}

}  // namespace tally::replay
