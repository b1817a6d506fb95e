#pragma once

#include "core/process/maps.h"
#include "replay/debug/debugger.h"
#include "replay/debug/loader_state.h"

namespace tally::replay {

// Chooses the names under which a debugger is told of the program and its libraries, so that it reads them as they
// were recorded.
//
// gdb fetches a file with an absolute name from the server, and loads no script, such as a pretty-printer, for one that
// it has fetched. It opens a relative name itself. So a file that has scripts, and is unchanged, gets a relative name.
// lldb opens every file itself, so it gets the name of the replay's copy if the original has changed.
class FileNames {
 public:
  // `shares_folder` says whether the debugger's current folder is ours.
  FileNames(Debugger& debugger, bool shares_folder);

  void use_only_local_files() { is_all_local_ = true; }

  std::string program_name();
  // The XML of qXfer:libraries-svr4. Empty until the loader has begun its list.
  std::string library_list(std::span<const LoadedObject> objects);
  // For a mapping of the replayed process. Empty if it is not of a recorded file.
  std::string name_of(const process::MapEntry& mapping);
  // The file that the debugger means by a name, which it may also have from elsewhere.
  std::optional<FileId> find(const std::string& name) const;

 private:
  const std::string& name_of(FileId file, const std::string& usual_name);
  std::optional<FileId> file_of_copy(const std::string& copy);
  bool is_unchanged(FileId file, const std::string& path);

  Debugger& debugger_;
  std::string way_to_root_;
  bool is_all_local_ = false;
  std::map<FileId, std::string> names_;  // which never change once they are told
  std::map<std::string, FileId> last_told_;
};

}  // namespace tally::replay
