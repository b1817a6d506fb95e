#include <unistd.h>

#include "cli/options/server_options.h"
#include "cli/remote/recording_service.h"
#include "core/files.h"
#include "core/log.h"
#include "core/process/stop_request.h"

namespace tally::cli {

void ServerOptions::serve(const std::function<void(web::Library&)>& fill, const web::Handler& recording) const {
  web::Library library;
  fill(library);
  const process::StopSignals signals(std::nullopt);
  web::Server server(address_, host_names_);
  web::ViewerOptions viewer = viewer_;
  viewer.can_record = static_cast<bool>(recording);
  web::add_viewer_routes(server, std::move(library), std::move(viewer));
  if (recording) server.delegate(remote::route_prefix, recording);

  if (!server.is_loopback()) {
    log_line(
        "warning: other machines can reach this port, and the token and the traces travel unencrypted; "
        "an SSH tunnel is safer");
  }
  log_line("open this address in a browser, and press Ctrl-C to stop");
  write_all(STDOUT_FILENO, server.url() + "\n", "standard output");
  server.run(process::stop_requested);
}

}  // namespace tally::cli
