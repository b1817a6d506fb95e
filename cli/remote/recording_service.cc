#include "cli/remote/recording_service.h"

#include <unistd.h>

#include <list>
#include <mutex>

#include "cli/remote/catalogues.h"
#include "cli/remote/recorder_process.h"
#include "cli/remote/refusal.h"
#include "core/json.h"
#include "core/json_field.h"
#include "core/scratch.h"
#include "core/text.h"

namespace tally::cli::remote {
namespace {

constexpr size_t remembered_recordings = 16;

Reply json_reply(const Json& document, int status = 200) { return {status, dump_json(document, -1)}; }

void require_method(std::string_view method, std::string_view wanted) {
  if (method == wanted) return;
  throw Refusal(Refusal::wrong_method, fmt::format("this route does not take {}", method),
                fmt::format("use {}", wanted));
}

Json change_config(std::string_view method, std::string_view name, std::string_view body) {
  if (method == "DELETE") {
    delete_config(name);
  } else {
    require_method(method, "PUT");
    save_config(name, JsonField::parse(body, "the request", R"(send {"text": TOML})")["text"].text());
  }
  return list_configs();
}

}  // namespace

struct RecordingService::State {
  ServiceOptions options;
  std::mutex mutex;
  std::list<RecorderProcess> recordings;  // newest first

  RecorderProcess* current() {
    return recordings.empty() || !recordings.front().is_running() ? nullptr : &recordings.front();
  }
  std::string unfinished() { return current() == nullptr ? "" : recordings.front().trace_name(); }

  std::optional<std::string> result_path(std::string_view name) {
    if (name == unfinished() || !is_result(options.directory, name)) return std::nullopt;
    return fmt::format("{}/{}", options.directory, name);
  }

  Json status() {
    Json rows = Json::array();
    for (const RecorderProcess& recording : recordings) rows.push_back(recording.to_json());
    // From the row, since the recording may end at any moment.
    const bool running = !rows.empty() && rows[0]["running"].get<bool>();
    return {{"schema", 1},
            {"allow_exec", options.allow_exec},
            {"directory", options.directory},
            {"state", !running                           ? "idle"
                      : recordings.front().is_stopping() ? "stopping"
                                                         : "recording"},
            {"recordings", std::move(rows)}};
  }

  void start(std::string_view body) {
    StartRequest request = parse_start_request(body, options.allow_exec);
    if (current() != nullptr)
      throw Refusal(Refusal::conflict, "a recording is under way", "stop it, or wait for its end");
    recordings.emplace_front(recordings.empty() ? 1 : recordings.front().id() + 1, options.directory,
                             std::move(request));
    if (recordings.size() > remembered_recordings) recordings.pop_back();
  }

  void stop(std::string_view body) {
    const JsonField root = JsonField::parse(trim(body).empty() ? "{}" : body, "the request", R"(send {} or {"id": N})");
    root.check_keys(std::vector<std::string>{"id"});
    const std::optional<uint64_t> id = root["id"] ? std::optional(root["id"].count()) : std::nullopt;
    if (RecorderProcess* recording = current(); recording != nullptr && (!id || id == recording->id()))
      recording->stop();
  }

  Reply route(std::string_view method, std::string_view path, std::string_view body) {
    const std::string_view name = path.substr(path.find('/') + 1);
    if (path.starts_with("configs/")) return json_reply(change_config(method, name, body));
    if (path == "start" || path == "stop") {
      require_method(method, "POST");
      path == "start" ? start(body) : stop(body);
      return json_reply(status());
    }
    const auto get = [&](Reply reply) {
      require_method(method, "GET");
      return reply;
    };
    if (path == "status") return get(json_reply(status()));
    if (path == "targets") return get(json_reply(list_targets()));
    if (path == "configs") return get(json_reply(list_configs()));
    if (path == "results") return get(json_reply(list_results(options.directory, unfinished())));
    if (!path.starts_with("results/"))
      throw Refusal(Refusal::not_found, "there is no such route", "see docs/remote.md");
    if (const std::optional<std::string> file = result_path(name)) return get({.file = *file});
    throw Refusal(Refusal::not_found, fmt::format("there is no trace named '{}'", name), "list them with GET results");
  }
};

RecordingService::RecordingService(const ServiceOptions& options) : state_(std::make_unique<State>()) {
  state_->options = {absolute_path(options.directory), options.allow_exec};
  if (::access((options.directory + "/.").c_str(), W_OK | X_OK) == 0) return;
  throw os_error(errno, "write traces in " + state_->options.directory, "serve from a folder that you can write");
}

RecordingService::~RecordingService() = default;

Reply RecordingService::handle(std::string_view method, std::string_view path, std::string_view body) {
  const auto failure = [](const Error& error, int status) {
    return json_reply({{"schema", 1}, {"error", error.what()}, {"remedy", error.remedy()}}, status);
  };
  try {
    const std::scoped_lock lock(state_->mutex);
    return state_->route(method, path.substr(route_prefix.size()), body);
  } catch (const Refusal& refusal) {
    return failure(refusal, refusal.status());
  } catch (const Error& error) {
    return failure(error, error.error_number() == 0 ? 400 : 500);
  } catch (const std::exception& error) {
    return failure(Error(error.what()), 500);
  }
}

std::optional<std::string> RecordingService::result_path(std::string_view name) const {
  const std::scoped_lock lock(state_->mutex);
  return state_->result_path(name);
}

}  // namespace tally::cli::remote
