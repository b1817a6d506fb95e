// The viewer's page, and the documents that it asks for. docs/viewer.md describes the routes.
#pragma once

#include "report/annotate/annotate.h"
#include "report/web/library.h"
#include "report/web/server.h"

namespace tally::web {

struct ViewerOptions {
  annotate::ListingOptions listing;
  std::vector<std::string> binaries;  // as for annotate::Annotator
  bool can_record = false;            // the server has the recording routes too
};

void add_viewer_routes(Server& server, Library library, ViewerOptions options);

// What the page asks for first.
Json describe_files(const std::vector<LibraryFile>& files, bool can_record);

// Sends a file for the browser to save.
Response download_response(const std::string& path);

}  // namespace tally::web
