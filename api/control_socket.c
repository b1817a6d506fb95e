#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

#include "api/control_protocol.h"

static int fits(int length, size_t size) { return length >= 0 && (size_t)length < size; }

// A relative folder would mean something else to each process.
static const char* absolute_folder(const char* variable) {
  const char* value = secure_getenv(variable);
  return value != NULL && value[0] == '/' ? value : NULL;
}

int tally_control_socket_path(char* path, size_t size) {
  const char* named = secure_getenv(TALLY_CONTROL_VARIABLE);
  const char* folder = absolute_folder("XDG_RUNTIME_DIR");
  if (folder == NULL) folder = absolute_folder("TMPDIR");
  if (folder == NULL) folder = "/tmp";
  const int length = named != NULL && named[0] != '\0' ? snprintf(path, size, "%s", named)
                                                       : snprintf(path, size, "%s/tally-%u/control", folder, geteuid());
  return fits(length, size) ? 0 : -1;
}

int tally_control_socket_address(const char* path, struct sockaddr_un* address, int* folder) {
  const size_t room = sizeof address->sun_path;
  *address = (struct sockaddr_un){.sun_family = AF_UNIX};
  *folder = -1;
  if (fits(snprintf(address->sun_path, room, "%s", path), room)) return 0;

  const char* name = strrchr(path, '/');
  char parent[PATH_MAX];
  if (name != NULL && fits(snprintf(parent, sizeof parent, "%.*s/", (int)(name - path), path), sizeof parent)) {
    *folder = open(parent, O_PATH | O_DIRECTORY | O_CLOEXEC);
    if (*folder < 0) return -1;
    if (fits(snprintf(address->sun_path, room, "/proc/self/fd/%d%s", *folder, name), room)) return 0;
    close(*folder);
    *folder = -1;
  }
  errno = ENAMETOOLONG;
  return -1;
}
