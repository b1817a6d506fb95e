#include "core/fd.h"

#include <fcntl.h>

#include <array>

#include "core/error.h"

namespace tally {

Pipe make_pipe() {
  std::array<int, 2> ends{};
  check_os(::pipe2(ends.data(), O_CLOEXEC), "create a pipe");
  return {Fd(ends[0]), Fd(ends[1])};
}

}  // namespace tally
