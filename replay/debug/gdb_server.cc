// The commands of the GDB remote protocol, in all-stop mode. A replay cannot be changed, so every write is refused.
#include <algorithm>

#include "core/escape.h"
#include "core/text.h"
#include "replay/debug/debugger.h"
#include "replay/debug/link.h"
#include "replay/debug/served_files.h"
#include "replay/x86_64/gdb_target.h"

namespace tally::replay {
namespace {

constexpr const char* refused = "E01";

bool consume(std::string_view& text, std::string_view prefix) {
  if (!text.starts_with(prefix)) return false;
  text.remove_prefix(prefix.size());
  return true;
}

class GdbServer {
 public:
  GdbServer(Recording& recording, Debugger& debugger, GdbLink& link)
      : recording_(recording), debugger_(debugger), link_(link), files_(recording, debugger.files()) {
    debugger.traps().is_interrupted = [&link] { return link.is_interrupted(); };
  }

  void serve() {
    while (const std::optional<std::string> packet = link_.receive()) {
      if (*packet == "k") return;
      if (packet->starts_with('D') || packet->starts_with("vKill")) return link_.send("OK");
      link_.send(answer(*packet));
      if (*packet == "QStartNoAckMode") link_.stop_acknowledging();
    }
  }

 private:
  // An empty answer means that the command is not known.
  std::string answer(std::string_view packet) {
    if (packet == "?") return stop_reply();
    if (packet == "g") return to_hex_digits(register_bytes(*thread_or_current(viewed_).thread));
    if (packet == "QStartNoAckMode") return "OK";
    if (packet == "vCont?") return "vCont;c;C;s;S";
    if (packet == "bc" || packet == "bs") return go_back(packet == "bs");
    if (consume(packet, "vCont;")) return go_forward(packet);
    if (consume(packet, "vFile:")) return files_.answer(packet, debugger_.space().program);
    if (consume(packet, "q")) return query(packet);
    if (consume(packet, "m")) return read_memory(hex_numbers(packet));
    if (consume(packet, "T")) return find_thread(packet) != nullptr ? "OK" : refused;
    if (consume(packet, "Hg")) return select(viewed_, packet);
    if (consume(packet, "Hc")) return select(resumed_, packet);
    if (packet.starts_with('Z') || packet.starts_with('z'))
      return set_trap(packet[0] == 'Z', hex_numbers(packet.substr(1)));
    if (packet.find_first_of("cCsS") == 0) return go_forward(packet.substr(0, 1));
    return packet.find_first_of("GMPX") == 0 ? refused : "";
  }

  std::string query(std::string_view packet) {
    if (packet.starts_with("Supported")) {
      return fmt::format(
          "PacketSize={:x};QStartNoAckMode+;swbreak+;hwbreak+;ReverseContinue+;ReverseStep+;vContSupported+;"
          "multiprocess+;"
          "qXfer:features:read+;qXfer:auxv:read+;qXfer:exec-file:read+;qXfer:threads:read+",
          GdbLink::packet_limit);
    }
    if (packet == "C") return "QC" + thread_id(debugger_.current_thread());
    if (packet.starts_with("Attached")) return "0";
    if (packet.starts_with("Symbol")) return "OK";
    if (consume(packet, "Rcmd,")) {
      const bool known = from_hex_digits(packet) == "when";
      return to_hex_digits((known ? debugger_.describe_now() : "The one command is 'monitor when'.") + "\n");
    }
    return consume(packet, "Xfer:") ? transfer(split(packet, ':')) : "";
  }

  // OBJECT, "read", ANNEX and "OFFSET,LENGTH".
  std::string transfer(const std::vector<std::string_view>& fields) {
    if (fields.size() != 4 || fields[1] != "read") return {};
    std::string content;
    if (fields[0] == "features") content = target_description();
    if (fields[0] == "auxv") content = debugger_.space().auxiliary_vector;
    if (fields[0] == "exec-file") content = recording_.file(debugger_.space().program).path;
    if (fields[0] == "threads") content = thread_list();
    const std::vector<uint64_t> part = hex_numbers(fields[3]);
    if (content.empty()) return {};
    if (part.size() != 2 || part[0] > content.size()) return refused;
    const std::string piece = content.substr(part[0], part[1]);
    return (part[0] + piece.size() < content.size() ? "m" : "l") + escape_binary(piece);
  }

  std::string thread_list() {
    std::string xml = "<threads>";
    for (const ReplayThread* replayed : debugger_.threads()) {
      xml +=
          fmt::format(R"(<thread id="{}" name="{}"/>)", thread_id(*replayed), escape_markup(replayed->task().name()));
    }
    return xml + "</threads>";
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

  std::string read_memory(const std::vector<uint64_t>& part) {
    if (part.size() != 2) return refused;
    const AddressRange range{{part[0]}, {part[0] + std::min<uint64_t>(part[1], GdbLink::packet_limit / 2)}};
    const std::string bytes = read_range(debugger_.current_thread().task().memory(), range);
    return bytes.empty() ? refused : to_hex_digits(bytes);
  }

  // The type, the address and the length. Given no watchpoint for reads alone, gdb takes one for any access.
  std::string set_trap(bool inserts, const std::vector<uint64_t>& fields) {
    enum Type : uint8_t { software, hardware, write, read, access };
    if (fields.size() != 3) return refused;
    if (fields[0] == read || fields[0] > access) return {};
    Traps& traps = debugger_.traps();
    const Address address{fields[1]};
    if (fields[0] <= hardware) {
      traps.breakpoints.erase(address);
      if (inserts) traps.breakpoints.insert(address);
      return "OK";
    }
    const Watch watch{{address, address + fields[2]}, fields[0] == access};
    if (!inserts) {
      if (const auto found = std::ranges::find(traps.watches, watch); found != traps.watches.end())
        traps.watches.erase(found);
      return "OK";
    }
    traps.watches.push_back(watch);
    if (watches_fit(traps.watches)) return "OK";
    traps.watches.pop_back();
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
    debugger_.go_forward(stepper, list.size() == 1);
    return stop_reply();
  }

  std::string go_back(bool steps) {
    const ReplayThread& thread = thread_or_current(find_thread(resumed_) != nullptr ? resumed_ : viewed_);
    debugger_.go_back(steps ? std::optional(thread.number) : std::nullopt);
    return stop_reply();
  }

  std::string stop_reply() {
    const Debugger::Stop& stop = debugger_.last_stop();
    viewed_.clear();
    std::string reason;
    if (stop.kind == Debugger::Stop::breakpoint) reason = "swbreak:;";
    if (stop.kind == Debugger::Stop::beginning) reason = "replaylog:begin;";
    if (stop.kind == Debugger::Stop::end) reason = "replaylog:end;";
    if (stop.kind == Debugger::Stop::watchpoint) {
      reason = fmt::format("{}watch:{:x};", stop.watch.reads_too ? "a" : "", stop.watch.range.begin.value);
    }
    return fmt::format("T{:02x}thread:{};{}", gdb_signal(stop.signal_number), thread_id(debugger_.current_thread()),
                       reason);
  }

  Recording& recording_;
  Debugger& debugger_;
  GdbLink& link_;
  ServedFiles files_;
  Pid pid_ = debugger_.threads().at(0)->pid;
  std::string viewed_;  // thread ids, as gdb gave them
  std::string resumed_;
};

}  // namespace

void serve_gdb(const std::string& path, const Destination& destination, std::optional<uint16_t> port,
               const std::function<void(uint16_t)>& on_listening) {
  std::unique_ptr<pmu::Alarm> keeper = port ? nullptr : keep_gdb_waiting();
  Recording recording(path);
  Debugger debugger(recording, destination, {port ? STDOUT_FILENO : STDERR_FILENO, STDERR_FILENO});
  keeper.reset();
  GdbLink link = port ? GdbLink(*port, on_listening) : GdbLink();
  GdbServer(recording, debugger, link).serve();
}

}  // namespace tally::replay
