#include "cli/options/server_options.h"
#include "cli/remote/recording_service.h"

namespace tally::cli {
namespace {

class ServeCommand final : public Command {
 public:
  Description describe() const override {
    return {.name = "serve",
            .summary = "Record and view from a browser, or for 'tally record --remote'",
            .details =
                "Serves the viewer with a page that starts and stops recordings on this machine, and prints its "
                "address, which holds a token that every request needs. Whoever has the token can profile any "
                "process of this user, and read the traces in the directory.\n\n"
                "The server listens on loopback unless told otherwise. To use it from another machine, make an "
                "SSH tunnel to its port.\n\nExit status: 0 once it is stopped, or 2 on an error.",
            .examples = {"tally serve --port 7000", "tally serve --allow-exec --directory traces"}};
  }

  void declare(Options& options) override {
    options.text("-d,--directory", "DIR", service_.directory, "Keep traces and run commands here (default: .)");
    options.flag("--allow-exec", service_.allow_exec, "Let whoever has the token launch commands as this user");
    server_.declare(options);
  }

  int run() override {
    remote::RecordingService service(service_);
    const auto fill = [&](web::Library& library) { library.add_directory(service_.directory); };
    server_.serve(fill, [&](const web::Request& request) {
      remote::Reply reply = service.handle(request.method, request.path, request.body);
      if (!reply.file.empty()) return web::download_response(reply.file);
      return web::Response{reply.status, "application/json", std::move(reply.json)};
    });
    return 0;
  }

 private:
  remote::ServiceOptions service_;
  ServerOptions server_;
};

}  // namespace

std::unique_ptr<Command> serve_command() { return std::make_unique<ServeCommand>(); }

}  // namespace tally::cli
