// The handler that runs in the program's process, and makes, pins, records or replays a system call with no stop.
// It is compiled by itself, with no library, and pmu/translate/x86_64/syscall_hook.h says how it is called.
#include "pmu/translate/x86_64/layout.h"
#include "replay/buffer/x86_64/pinner.h"
#include "replay/buffer/x86_64/records.h"

namespace tally::replay::buffer {
namespace {

// Longer output is cheaper to record by its checksum, at a stop.
constexpr int64_t most_recorded_output = 32 << 10;

const Rules& all_rules() { return *reinterpret_cast<const Rules*>(TALLY_HOOK_HANDLER_END - sizeof(Rules)); }

const Rule* rule_for(const RawCall& call) {
  const Rules& table = all_rules();
  if (static_cast<uint64_t>(call.number) >= table.first.size() || table.first[call.number] == 0) return nullptr;
  for (const Rule* rule = &table.rules[table.first[call.number]]; rule->number == call.number; ++rule) {
    if ((call[rule->operation_argument] & rule->operation.first) != rule->operation.second) continue;
    const uint64_t bits = call[rule->stop_argument];
    if ((bits & rule->stop.first) != 0 && (bits & rule->stop.second) == 0) return nullptr;
    for (size_t i = 0; i < call.arguments.size(); ++i) {
      if ((rule->nulls >> i & 1) != 0 && call[i] != 0) return nullptr;
    }
    return rule;
  }
  return nullptr;
}

class LiveCall {
 public:
  LiveCall(State& state, Kernel kernel, const RawCall& call, const Rule& rule)
      : state_(state), kernel_(kernel), call_(call), rule_(rule), files_(state, kernel), pinner_(state, kernel, call) {}

  // Returns whether it is finished. If not, the state's attempt is for the supervisor to go on from.
  bool run() {
    if (pins() && !pinner_.has_ordinary_paths(rule_, all_rules().special_paths.data())) return false;
    Attempt& attempt = state_.attempt = make();
    // The attempt must be in memory before anything that could fault.
    asm volatile("" : : : "memory");
    if (attempt.kind != Attempt::made) return false;
    if (!pins()) return record(attempt.value);
    if (attempt.value < 0 ? is_final_failure(attempt.value) : pinner_.pin(rule_, attempt.value)) return true;
    // The supervisor asks the kernel something else for these. None has done anything that it could not do twice.
    if (attempt.value < 0 || rule_.method == Method::gives_link) attempt = {};
    return false;
  }

 private:
  bool pins() const { return state_.mode == Mode::pinning; }
  bool is_final_failure(int64_t error) const {
    if (rule_.method == Method::gives_time || (rule_.method == Method::gives_link && error == -EFAULT)) return false;
    return error != -ENOENT || !pinner_.may_have_virtual_path(rule_);
  }
  Attempt make_if(bool condition) const { return condition ? attempt_with(kernel_(call_)) : Attempt{}; }

  Attempt make() {
    switch (rule_.method) {
      case Method::opens: return files_.open(call_, rule_.subject);
      case Method::closes:
      case Method::replaces: files_.forget(call_.integer(rule_.method == Method::closes ? 0 : 1)); return make_if(true);
      case Method::reads:
      case Method::writes: return transfer();
      case Method::polls: return files_.poll(call_, rule_.subject);
      case Method::wakes: {
        const bool wakes_nobody = call_[0] % sizeof(uint32_t) == 0 && !state_.awaited.may_hold(call_[0]);
        return wakes_nobody ? Attempt{Attempt::made, 0} : Attempt{};
      }
      case Method::browses: return make_if(!pins() || files_.describe(call_.integer(0)).is_ordinary);
      case Method::gives_random_bytes: return make_if(!pins() || pinner_.has_random_bytes(call_[1]));
      case Method::gives_time: return make_if(!pins() || pinner_.knows_time());
      default: return make_if(true);
    }
  }

  Attempt transfer() {
    const Descriptor file = files_.describe(call_.integer(0));
    const bool writes = rule_.method == Method::writes;
    if (writes) stream_ = file.stream;
    if (stream_ != 0 && file.is_sink && !has_readable_bytes()) return {};
    switch (writes ? file.writing : file.reading) {
      case Way::directly: return make_if(true);
      case Way::if_ready: return files_.transfer_if_ready(call_, rule_);
      case Way::randomly: {
        const Attempt attempt = make_if(!rule_.has_vectors && pinner_.has_random_bytes(call_[2]));
        if (attempt.value > 0) pinner_.fill_randomly(call_.pointer<void>(1), attempt.value);
        return attempt;
      }
      default: return {};
    }
  }

  bool has_readable_bytes() const {
    if (rule_.has_vectors || call_[2] > most_recorded_output) return false;
    for (uint64_t offset = 0; offset < call_[2]; offset += page_bytes - (call_[1] + offset) % page_bytes) {
      if (!is_readable(call_[1] + offset, state_, kernel_)) return false;
    }
    return true;
  }

  bool record(int64_t result) {
    RecordWriter writer(state_);
    if (result < 0) {
      const bool may_have_written = result == -EFAULT || (rule_.writes_on_failure && result != -ENOTTY);
      return !may_have_written && writer.finish(call_, result, 0);
    }
    if (stream_ != 0) {
      if (result > most_recorded_output) return false;
      writer.add({rule_.has_vectors ? Output::iovecs : Output::by_result, 2, 1, 1}, call_, result);
    }
    for (const Output& output : rule_.outputs) writer.add(output, call_, result);
    return writer.finish(call_, result, stream_);
  }

  State& state_;
  Kernel kernel_;
  const RawCall& call_;
  const Rule& rule_;
  Files files_;
  Pinner pinner_;
  uint8_t stream_ = 0;
};

}  // namespace

extern "C" [[gnu::section(".text.entry")]] int handle_system_call(RawCall& call, State& state, Kernel kernel) {
  if (state.calls >= state.most_calls) return TALLY_HOOK_DECLINED;
  if (state.mode == Mode::replaying) {
    const CallRecord* const record = replay_record(state, call);
    if (record == nullptr) return TALLY_HOOK_DECLINED;
    state.attempt.value = record->result;
  } else if (const Rule* const rule = rule_for(call); rule == nullptr || !LiveCall(state, kernel, call, *rule).run()) {
    return state.attempt.kind == Attempt::none ? TALLY_HOOK_DECLINED : TALLY_HOOK_BEGUN;
  }
  ++state.calls;
  call.number = state.attempt.value;
  state.attempt = {};
  return TALLY_HOOK_FINISHED;
}

}  // namespace tally::replay::buffer
