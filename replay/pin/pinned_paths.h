#pragma once

#include "replay/guest/thread_events.h"
#include "replay/pin/checkout_paths.h"
#include "replay/pin/virtual_ids.h"
#include "replay/syscalls/call.h"

namespace tally::replay {

// Translates the paths that pass between the program and the kernel, and puts the listings of folders in order.
class PinnedPaths {
 public:
  // Listings leave out the files whose paths are in `unlisted`.
  PinnedPaths(const CheckoutPaths& checkout, const VirtualIds& ids, const std::vector<std::string>& unlisted);

  // May answer the call, or change it.
  std::optional<int64_t> on_entry(GuestThread& thread, Call& call) const;
  // `call` is as the program made it. Returns the result that the program is to see.
  int64_t on_exit(GuestThread& thread, const Call& call, int64_t result) const;

 private:
  std::string real(const std::string& path) const;
  void translate_socket_address(GuestThread& thread, Call& call) const;
  int64_t deliver_link(GuestThread& thread, const Call& call, size_t index, int64_t size) const;
  int64_t sort_listing(process::Task& task, const Call& call, int64_t size) const;

  const CheckoutPaths& checkout_;
  const VirtualIds& ids_;
  std::vector<std::string> unlisted_;
};

}  // namespace tally::replay
