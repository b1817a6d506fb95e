// The commands of the GDB remote protocol, in all-stop mode, and the few more that lldb needs.
#include <algorithm>

#include "core/escape.h"
#include "core/text.h"
#include "replay/debug/journey.h"
#include "replay/debug/link.h"
#include "replay/debug/monitor.h"
#include "replay/debug/served_files.h"
#include "replay/debug/thread_locals.h"
#include "replay/guest/mappings.h"
#include "replay/replayer/watchpoints.h"
#include "replay/x86_64/gdb_target.h"

namespace tally::replay {
namespace {

constexpr const char* refused = "E01";

bool consume(std::string_view& text, std::string_view prefix) {
  if (!text.starts_with(prefix)) return false;
  text.remove_prefix(prefix.size());
  return true;
}

// What is before the first separator, and what is after it.
std::pair<std::string_view, std::string_view> cut(std::string_view text, char separator) {
  const size_t at = std::min(text.find(separator), text.size());
  return {text.substr(0, at), text.substr(std::min(at + 1, text.size()))};
}

// Each is "XLENGTH,BYTES".
std::vector<std::string> parse_conditions(std::string_view text) {
  std::vector<std::string> conditions;
  for (const std::string_view condition : split(text, 'X')) {
    if (!condition.empty()) conditions.push_back(from_hex_digits(cut(condition, ',').second));
  }
  return conditions;
}

class GdbServer {
 public:
  GdbServer(Debugger& debugger, GdbLink& link, bool shares_folder)
      : debugger_(debugger), link_(link), names_(debugger, shares_folder) {
    debugger.is_interrupted = [&link] { return link.is_interrupted(); };
    debugger.console = [&link](std::string_view text) { link.show(text); };
  }

  void serve() {
    while (const std::optional<std::string> packet = link_.receive()) {
      if (*packet == "k") return is_lldb_ ? link_.send("X09") : void();
      if (packet->starts_with('D') || packet->starts_with("vKill")) return link_.send("OK");
      link_.send(answer(*packet));
      if (*packet == "QStartNoAckMode") link_.stop_acknowledging();
    }
  }

 private:
  // An empty answer means that the command is not known.
  std::string answer(std::string_view packet) {
    if (packet == "vCont?") return "vCont;c;C;s;S";
    if (packet == "bc" || packet == "bs") return go_back(packet == "bs");
    if (consume(packet, "vCont;")) return go_forward(packet);
    if (consume(packet, "vFile:")) return files_.answer(packet);
    if (consume(packet, "Hg")) return select(viewed_, packet);
    if (consume(packet, "Hc")) return select(resumed_, packet);
    if (packet.empty()) return {};
    const std::string_view rest = packet.substr(1);
    switch (packet[0]) {
      case '?': return stop_reply(debugger_.last_stop());
      case 'q': return query(rest);
      case 'Q': return configure(rest);
      case 'g': return to_hex_digits(join(viewed_registers(), ""));
      case 'p': return read_register(hex_numbers(rest));
      case 'G': return write_registers({0}, rest);
      case 'P': return write_registers(hex_numbers(cut(rest, '=').first), cut(rest, '=').second);
      case 'm': return read_memory(hex_numbers(rest));
      case 'M': return write_memory(hex_numbers(cut(rest, ':').first), from_hex_digits(cut(rest, ':').second));
      case 'X': return write_memory(hex_numbers(cut(rest, ':').first), unescape_binary(cut(rest, ':').second));
      case 'T': return find_thread(rest) != nullptr ? "OK" : refused;
      case 'Z':
      case 'z': return set_trap(packet[0] == 'Z', hex_numbers(cut(rest, ';').first), cut(rest, ';').second);
      case 'c':
      case 'C':
      case 's':
      case 'S': return go_forward(packet.substr(0, 1));
      default: return {};
    }
  }

  std::string query(std::string_view packet) {
    if (packet.starts_with("Supported")) {
      return fmt::format(
          "PacketSize={:x};QStartNoAckMode+;swbreak+;hwbreak+;ReverseContinue+;ReverseStep+;vContSupported+;"
          "multiprocess+;ConditionalBreakpoints+;QCatchSyscalls+;QPassSignals+;qXfer:features:read+;qXfer:auxv:read+;"
          "qXfer:exec-file:read+;qXfer:threads:read+;qXfer:libraries-svr4:read+;qXfer:siginfo:read+",
          GdbLink::packet_limit);
    }
    if (packet == "C") return "QC" + thread_id(debugger_.current_thread());
    if (packet.starts_with("Attached")) return "0";
    if (packet == "fThreadInfo") return thread_ids();
    if (packet == "sThreadInfo") return "l";
    if (packet == "HostInfo" || packet == "ProcessInfo") return greet_lldb(packet == "ProcessInfo");
    if (packet == "ShlibInfoAddr")
      return loader().debug_slot() ? fmt::format("{:x}", loader().debug_slot()->value) : refused;
    if (consume(packet, "MemoryRegionInfo:")) return describe_region({parse_unsigned(packet, 16).value_or(0)});
    if (consume(packet, "ThreadStopInfo")) return thread_stop_reply(packet);
    if (consume(packet, "Symbol:")) return thread_locals_.exchange_symbols(packet);
    if (consume(packet, "GetTLSAddr:"))
      return find_thread_local(cut(packet, ',').first, hex_numbers(cut(packet, ',').second));
    if (consume(packet, "Rcmd,")) return run_monitor_command(from_hex_digits(packet));
    return consume(packet, "Xfer:") ? transfer(split(packet, ':')) : "";
  }

  std::string configure(std::string_view packet) {
    if (packet == "StartNoAckMode") return "OK";
    if (consume(packet, "PassSignals:")) {
      const std::vector<uint64_t> passed = hex_numbers(packet, ';');
      debugger_.passed_signals.clear();
      for (int signal = 1; signal < NSIG; ++signal) {
        if (std::ranges::count(passed, client_signal(signal)) != 0) debugger_.passed_signals.insert(signal);
      }
      return "OK";
    }
    if (!consume(packet, "CatchSyscalls:")) return {};
    const std::vector<uint64_t> numbers = hex_numbers(cut(packet, ';').second, ';');
    debugger_.requests.calls.reset();
    if (packet.starts_with('1')) debugger_.requests.calls.emplace(numbers.begin(), numbers.end());
    return "OK";
  }

  // lldb numbers signals as Linux does, once it knows the system.
  int client_signal(int signal) const { return is_lldb_ ? signal : gdb_signal(signal); }

  std::string greet_lldb(bool about_process) {
    is_lldb_ = true;
    names_.use_only_local_files();
    // lldb would map memory for its expressions once, and expect it to last. Without any, it interprets them.
    debugger_.calls_can_map_memory = false;
    return fmt::format("{}triple:{};ostype:linux;endian:little;ptrsize:8;",
                       about_process ? fmt::format("pid:{:x};", raw(pid_)) : "", to_hex_digits(target_triple));
  }

  // The mapping at an address, or else the gap from there to the next. lldb finds the dynamic loader in this way.
  std::string describe_region(Address address) {
    const std::vector<process::MapEntry> maps = visible_mappings(*debugger_.current_thread().thread);
    const auto next = std::ranges::find_if(maps, [&](const auto& entry) { return address < entry.range.end; });
    if (next == maps.end() || address < next->range.begin) {
      const uint64_t end = next == maps.end() ? UINT64_MAX : next->range.begin.value;
      return fmt::format("start:{:x};size:{:x};", address.value, end - address.value);
    }
    return fmt::format("start:{:x};size:{:x};permissions:{}{}{};name:{};", next->range.begin.value, next->range.size(),
                       next->readable ? "r" : "", next->writable ? "w" : "", next->executable ? "x" : "",
                       to_hex_digits(names_.name_of(*next)));
  }

  std::string run_monitor_command(const std::string& line) {
    try {
      link_.show(monitor_.execute(line));
    } catch (const Error& error) {
      link_.show(fmt::format("error: {}\nremedy: {}\n", error.what(), error.remedy()));
      return refused;
    }
    if (monitor_.destination) journey_.emplace(debugger_, *std::exchange(monitor_.destination, std::nullopt));
    return "OK";
  }

  // OBJECT, "read", ANNEX and "OFFSET,LENGTH".
  std::string transfer(const std::vector<std::string_view>& fields) {
    if (fields.size() != 4 || fields[1] != "read") return {};
    const std::optional<std::string> content = content_of(fields[0]);
    if (!content) return {};
    const std::vector<uint64_t> part = hex_numbers(fields[3]);
    if (content->empty() || part.size() != 2 || part[0] > content->size()) return refused;
    const std::string piece = content->substr(part[0], part[1]);
    return (part[0] + piece.size() < content->size() ? "m" : "l") + escape_binary(piece);
  }

  std::optional<std::string> content_of(std::string_view object) {
    if (object == "features") return target_description();
    if (object == "auxv") return debugger_.space().auxiliary_vector;
    if (object == "exec-file") return names_.program_name();
    if (object == "threads") return thread_list();
    if (object == "libraries-svr4") return names_.library_list(loader().objects());
    if (object == "siginfo") return debugger_.signal_info();
    return std::nullopt;
  }

  LoaderState loader() { return {memory(), debugger_.space().auxiliary_vector}; }
  const process::Memory& memory() { return debugger_.current_thread().task().memory(); }

  std::string thread_list() {
    std::string xml = "<threads>";
    for (const ReplayThread* replayed : debugger_.threads()) {
      xml +=
          fmt::format(R"(<thread id="{}" name="{}"/>)", thread_id(*replayed), escape_markup(replayed->task().name()));
    }
    return xml + "</threads>";
  }

  std::string thread_ids() {
    std::vector<std::string> ids;
    for (const ReplayThread* replayed : debugger_.threads()) ids.push_back(thread_id(*replayed));
    return "m" + join(ids, ",");
  }

  // A child of vfork shares the memory, and so passes for a thread.
  std::string thread_id(const ReplayThread& replayed) const {
    return fmt::format("p{:x}.{:x}", raw(pid_), raw(replayed.tid));
  }

  // Null for "any" and "all" too.
  ReplayThread* find_thread(std::string_view id) {
    const std::optional<uint64_t> tid = parse_unsigned(id.substr(id.find('.') + 1), 16);
    for (ReplayThread* replayed : debugger_.threads()) {
      if (static_cast<uint64_t>(raw(replayed->tid)) == tid) return replayed;
    }
    return nullptr;
  }

  ReplayThread& thread_or_current(std::string_view id) {
    if (ReplayThread* named = find_thread(id)) return *named;
    return debugger_.current_thread();
  }

  static std::string select(std::string& choice, std::string_view id) {
    choice = id;
    return "OK";
  }

  std::vector<std::string> viewed_registers() {
    const ReplayThread& viewed = thread_or_current(viewed_);
    const DebugStop& stop = debugger_.last_stop();
    const bool is_caught =
        stop.thread == viewed.number && (stop.kind == DebugStop::call_entry || stop.kind == DebugStop::call_return);
    return load_registers(*viewed.thread, is_caught ? std::optional(stop.call) : std::nullopt);
  }

  std::string read_register(const std::vector<uint64_t>& number) {
    const std::vector<std::string> values = viewed_registers();
    return number.size() == 1 && number[0] < values.size() ? to_hex_digits(values[number[0]]) : refused;
  }

  std::string write_registers(const std::vector<uint64_t>& first, std::string_view digits) {
    const std::string bytes = from_hex_digits(digits);
    if (first.size() != 1 || bytes.empty()) return refused;
    return debugger_.divert().write_registers(thread_or_current(viewed_), first[0], bytes) ? "OK" : refused;
  }

  std::string read_memory(const std::vector<uint64_t>& part) {
    if (part.size() != 2) return refused;
    const AddressRange range{{part[0]}, {part[0] + std::min<uint64_t>(part[1], GdbLink::packet_limit / 2)}};
    const std::string bytes = read_range(memory(), range);
    return bytes.empty() ? refused : to_hex_digits(bytes);
  }

  // gdb tries an empty write first, to see whether the packet is known.
  std::string write_memory(const std::vector<uint64_t>& part, const std::string& bytes) {
    if (part.size() != 2 || part[1] != bytes.size()) return refused;
    return bytes.empty() || debugger_.divert().write_memory(debugger_.current_thread(), {part[0]}, as_bytes(bytes))
               ? "OK"
               : refused;
  }

  // The offset in the file's block, and the file's link map.
  std::string find_thread_local(std::string_view id, const std::vector<uint64_t>& fields) {
    const ReplayThread* const replayed = find_thread(id);
    if (replayed == nullptr || fields.size() != 2) return refused;
    const std::optional<Address> block =
        thread_locals_.find_block(memory(), loader(), {thread_pointer(replayed->thread->registers())}, {fields[1]});
    return block ? fmt::format("{:x}", block->value + fields[0]) : refused;
  }

  // The type, the address and the length. Given no watchpoint for reads alone, gdb takes one for any access.
  std::string set_trap(bool inserts, const std::vector<uint64_t>& fields, std::string_view conditions) {
    enum Type : uint8_t { software, hardware, write, read, access };
    if (fields.size() != 3) return refused;
    if (fields[0] == read || fields[0] > access) return {};
    StopRequests& requests = debugger_.requests;
    const Address address{fields[1]};
    if (fields[0] <= hardware) {
      requests.breakpoints.erase(address);
      if (inserts) requests.breakpoints[address] = parse_conditions(conditions);
      return "OK";
    }
    if (fields[2] == 0 || fields[2] > UINT64_MAX - address.value) return refused;
    const Watch watch{{address, address + fields[2]}, fields[0] == access};
    if (!inserts) {
      if (const auto found = std::ranges::find(requests.watches, watch); found != requests.watches.end())
        requests.watches.erase(found);
      return "OK";
    }
    requests.watches.push_back(watch);
    if (can_watch(requests.watches)) return "OK";
    requests.watches.pop_back();
    return refused;
  }

  // The recording decides which thread runs, and which signals come. All that counts is whether one is to step.
  std::string go_forward(std::string_view actions) {
    const std::vector<std::string_view> list = split(actions, ';');
    std::optional<uint32_t> stepper;
    for (const std::string_view action : list) {
      const size_t colon = action.find(':');
      if (action.find_first_of("sS") != 0) continue;
      stepper = thread_or_current(colon == std::string_view::npos ? resumed_ : action.substr(colon + 1)).number;
    }
    if (journey_) return go_on_journey(stepper);
    debugger_.go_forward(stepper, list.size() == 1);
    return debugger_.last_stop().kind == DebugStop::end ? end_reply() : stop_reply(debugger_.last_stop());
  }

  std::string go_back(bool steps) {
    const uint32_t thread = thread_or_current(find_thread(resumed_) != nullptr ? resumed_ : viewed_).number;
    if (journey_) return go_on_journey(steps ? std::optional(thread) : std::nullopt);
    steps ? debugger_.step_back(thread) : debugger_.go_back(debugger_.requests);
    return stop_reply(debugger_.last_stop());
  }

  std::string go_on_journey(std::optional<uint32_t> stepper) {
    DebugStop stop = journey_->go_on(is_lldb_ ? std::nullopt : stepper);
    if (stop.kind == DebugStop::arrival) journey_.reset();
    // lldb goes on after a stop that has no signal.
    if (stop.kind == DebugStop::arrival && is_lldb_) stop.signal_number = SIGSTOP;
    return stop_reply(stop);
  }

  // gdb stays with a process that is about to end, to go back from there. lldb cannot, and is told of the end.
  std::string end_reply() {
    const RecordedEvent& last = debugger_.last_event();
    if (last.kind == EventKind::exec) {
      link_.show(
          fmt::format("The process now starts {}. To debug its last program: tally replay {} --process {} --debug\n",
                      printable(debugger_.recording().file(last.file).path),
                      printable(quote_shell(debugger_.recording().path())), last.pid));
    }
    if (is_lldb_ && last.kind == EventKind::death) return fmt::format("X{:02x}", last.result);
    if (is_lldb_ && last.kind == EventKind::exit)
      return fmt::format("W{:02x}", Call::of(last.before.value())[0] & UINT8_MAX);
    return stop_reply(debugger_.last_stop());
  }

  std::string thread_stop_reply(std::string_view id) {
    const uint32_t thread = thread_or_current(id).number;
    return format_stop(thread == debugger_.last_stop().thread ? debugger_.last_stop()
                                                              : DebugStop{DebugStop::step, thread, 0});
  }

  std::string stop_reply(const DebugStop& stop) {
    viewed_.clear();
    return format_stop(stop);
  }

  std::string format_stop(const DebugStop& stop) {
    const ReplayThread& replayed = debugger_.thread(stop.thread);
    std::string reply = fmt::format("T{:02x}thread:{};", client_signal(stop.signal_number), thread_id(replayed));
    for (const size_t number : frame_registers()) {
      const uint64_t value = register_value(*replayed.thread, number).value();
      reply += fmt::format("{:02x}:{};", number, to_hex_digits({reinterpret_cast<const char*>(&value), sizeof value}));
    }
    switch (stop.kind) {
      case DebugStop::breakpoint: return reply + "swbreak:;";
      case DebugStop::watchpoint:
        return reply + fmt::format("{}watch:{:x};", stop.watch.reads_too ? "a" : "", stop.watch.range.begin.value);
      case DebugStop::call_entry: return reply + fmt::format("syscall_entry:{:x};", stop.call);
      case DebugStop::call_return: return reply + fmt::format("syscall_return:{:x};", stop.call);
      case DebugStop::beginning: return reply + "replaylog:begin;";
      case DebugStop::end: return reply + "replaylog:end;";
      default: return reply;
    }
  }

  Debugger& debugger_;
  GdbLink& link_;
  FileNames names_;
  ServedFiles files_{debugger_, names_};
  ThreadLocals thread_locals_;
  Monitor monitor_{debugger_};
  std::optional<Journey> journey_;
  bool is_lldb_ = false;
  Pid pid_ = debugger_.threads().at(0)->pid;
  std::string viewed_;  // thread ids, as gdb gave them
  std::string resumed_;
};

}  // namespace

void serve_gdb(const std::string& path, const Destination& destination, const GdbService& service) {
  const std::optional<uint16_t> port = service.port;
  std::unique_ptr<pmu::Alarm> keeper = port ? nullptr : keep_gdb_waiting();
  Recording recording(path);
  if (const std::optional<std::string> warning = recording.warning()) service.on_warning(*warning);
  Debugger debugger(
      recording, destination,
      {.output = {port ? STDOUT_FILENO : STDERR_FILENO, STDERR_FILENO}, .marks_output = service.marks_output});
  keeper.reset();
  GdbLink link = port ? GdbLink(*port, service.on_listening) : GdbLink();
  GdbServer(debugger, link, !port).serve();
}

}  // namespace tally::replay
