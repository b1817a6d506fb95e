#include <csignal>
#include <thread>

#include "cli/http/client.h"
#include "cli/output/recording_text.h"
#include "cli/output/stat_output.h"
#include "cli/remote/remote_options.h"
#include "core/error.h"
#include "core/escape.h"
#include "core/files.h"
#include "core/json.h"
#include "core/log.h"
#include "core/output_file.h"
#include "core/process/stop_request.h"
#include "core/terminal.h"
#include "core/text.h"
#include "core/trace/naming.h"

namespace tally::cli::remote {
namespace {

JsonField find_recording(const JsonField& status, uint64_t id, const Client& client) {
  for (const JsonField& row : status["recordings"].elements()) {
    if (row["id"].count() == id) return row;
  }
  throw Error(client.name() + " no longer knows of the recording", "look for its trace in the server's folder");
}

// Starts a recording, and returns its row once it has ended. The first signal stops it; the next ends us.
JsonField run_recording(const Client& client, const std::string& request) {
  std::optional<process::StopSignals> signals(std::in_place, std::nullopt);
  const std::vector<JsonField> rows = client.post("start", request)["recordings"].elements();
  if (rows.empty()) throw Error(client.name() + " did not start a recording");
  const uint64_t id = rows.front()["id"].count();
  log_line(fmt::format("recording {} on {}; Ctrl-C stops", rows.front()["target"].text(), client.name()));
  for (;;) {
    if (signals && process::stop_requested()) {
      signals.reset();
      client.post("stop", dump_json({{"id", id}}));
    }
    JsonField row = find_recording(client.get("status"), id, client);
    if (!row["running"].flag()) return row;
    std::this_thread::sleep_for(std::chrono::milliseconds(50));
  }
}

// Another machine's text must not control this one's terminal.
void relay_output(int fd, const std::string& text) {
  std::string safe;
  for (const std::string_view line : split(text, '\n')) {
    for (const std::string_view cell : split(line, '\t')) safe += printable(cell) + '\t';
    safe.back() = '\n';
  }
  safe.pop_back();
  write_all(fd, safe, "the remote output");
}

// An older trace at `path` is moved aside only once the new one is whole. The copy is private, since only the server
// knows whose processes are in it.
void fetch_trace(const Client& client, const std::string& name, const std::string& path) {
  try {
    OutputFile file(path, private_mode);
    Progress progress("fetching bytes");
    uint64_t size = 0;
    client.download("results/" + name, [&](std::string_view part) {
      file.write(part);
      progress.update(size += part.size());
    });
    file.commit(/*keep_old=*/true);
  } catch (const Error& error) {
    throw Error(fmt::format("{}; the server still has the trace, as {}", error.what(), name), error.remedy());
  }
}

// Other users can read a command line. The kernel reads it from our memory, where it starts with the program's name.
void blank_token_in_command_line(const std::string& token) {
  const std::string words = read_file("/proc/self/cmdline");
  for (size_t at = words.find(token); at != std::string::npos; at = words.find(token, at + token.size())) {
    std::fill_n(program_invocation_name + at, token.size(), '*');
  }
}

}  // namespace

int RemoteOptions::record(const std::string& path) const {
  const Client client(*address_);
  blank_token_in_command_line(client.token());
  const std::string request = start_request();
  check_writable(path.empty() ? trace::next_trace_name() : path);
  std::signal(SIGPIPE, SIG_IGN);

  const JsonField row = run_recording(client, request);
  const int status = static_cast<int>(row["exit_status"].count(255));
  relay_output(STDOUT_FILENO, row["output"].text());
  std::string log = row["log"].text();
  // The recorder's advice names the file on its own machine.
  if (row["result"]) log.erase(std::min(log.rfind(how_to_see(row["result"].text())), log.size()));
  relay_output(STDERR_FILENO, log);
  if (!row["result"]) {
    const bool is_programs_fault = status == 126 || status == 127;
    throw Error(fmt::format("{} made no trace: {}", client.name(), row["error"].text()))
        .with_exit_status(is_programs_fault ? status : 0);
  }
  const std::string copy = path.empty() ? trace::next_trace_name() : path;
  fetch_trace(client, row["result"].text(), copy);
  log_line(fmt::format("fetched {} from {} as {}", row["result"].text(), client.name(), copy));
  fmt::print(stderr, "{}", how_to_see(copy));
  return status;
}

}  // namespace tally::cli::remote
