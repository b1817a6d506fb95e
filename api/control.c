#include "api/tally/control.h"

#include <errno.h>
#include <limits.h>
#include <pthread.h>
#include <stdatomic.h>
#include <sys/socket.h>
#include <sys/time.h>
#include <unistd.h>

#include "api/control_protocol.h"

static atomic_int is_connected;

static int result_of_errno(void) {
  switch (errno) {
    case ENOENT:
    case ENOTDIR:
    case ECONNREFUSED:
    case ECONNRESET:
    case EPIPE: return TALLY_CONTROL_NO_CONNECTION;
    case EACCES: return TALLY_CONTROL_UNAVAILABLE;
    case EAGAIN: return TALLY_CONTROL_BUSY;
    default: return TALLY_CONTROL_ERROR;
  }
}

static int reach_recorder(int fd) {
  char path[PATH_MAX];
  struct sockaddr_un address;
  int folder = -1;
  if (tally_control_socket_path(path, sizeof path) != 0) return TALLY_CONTROL_ERROR;
  if (tally_control_socket_address(path, &address, &folder) != 0) return result_of_errno();

  const struct timeval patience = {.tv_sec = 10};
  setsockopt(fd, SOL_SOCKET, SO_SNDTIMEO, &patience, sizeof patience);
  setsockopt(fd, SOL_SOCKET, SO_RCVTIMEO, &patience, sizeof patience);
  const long outcome = TEMP_FAILURE_RETRY(connect(fd, (const struct sockaddr*)&address, sizeof address));
  const int result = outcome == 0 ? TALLY_CONTROL_OK : result_of_errno();
  if (folder >= 0) close(folder);
  if (result != TALLY_CONTROL_OK) return result;

  // Anyone can put a socket in /tmp.
  struct ucred peer;
  socklen_t size = sizeof peer;
  if (getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &peer, &size) != 0) return TALLY_CONTROL_ERROR;
  return peer.uid == geteuid() || peer.uid == 0 ? TALLY_CONTROL_OK : TALLY_CONTROL_UNAVAILABLE;
}

static int converse(int fd, char request, int* sampling) {
  const int result = reach_recorder(fd);
  if (result != TALLY_CONTROL_OK) return result;
  if (TEMP_FAILURE_RETRY(send(fd, &request, 1, MSG_NOSIGNAL)) < 0) return result_of_errno();
  char reply = 0;
  const long received = TEMP_FAILURE_RETRY(recv(fd, &reply, 1, 0));
  if (received <= 0) return received == 0 ? TALLY_CONTROL_NO_CONNECTION : result_of_errno();
  *sampling = reply == tally_reply_on;
  switch (reply) {
    case tally_reply_on:
    case tally_reply_off: return TALLY_CONTROL_OK;
    case tally_reply_busy: return TALLY_CONTROL_BUSY;
    case tally_reply_unavailable: return TALLY_CONTROL_UNAVAILABLE;
    default: return TALLY_CONTROL_ERROR;
  }
}

static int ask(char request, int* sampling) {
  const int saved_errno = errno;
  // A thread that was cancelled in here would leak the socket.
  int cancel_state = 0;
  pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancel_state);
  const int fd = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0);
  const int result = fd < 0 ? TALLY_CONTROL_ERROR : converse(fd, request, sampling);
  if (fd >= 0) close(fd);
  pthread_setcancelstate(cancel_state, &cancel_state);
  errno = saved_errno;
  return result;
}

static int ask_if_connected(char request, int* sampling) {
  if (sampling == NULL) return TALLY_CONTROL_ERROR;
  *sampling = 0;
  return is_connected ? ask(request, sampling) : TALLY_CONTROL_NO_CONNECTION;
}

int tally_control_connect(void) {
  const int result = ask(tally_request_query, &(int){0});
  is_connected = result == TALLY_CONTROL_OK;
  return result;
}

int tally_control_disconnect(void) {
  return atomic_exchange(&is_connected, 0) ? TALLY_CONTROL_OK : TALLY_CONTROL_NO_CONNECTION;
}

int tally_control_start(void) { return ask_if_connected(tally_request_start, &(int){0}); }
int tally_control_stop(void) { return ask_if_connected(tally_request_stop, &(int){0}); }
int tally_control_toggle(int* sampling) { return ask_if_connected(tally_request_toggle, sampling); }
int tally_control_is_sampling(int* sampling) { return ask_if_connected(tally_request_query, sampling); }

const char* tally_control_error_name(int result) {
  switch (result) {
    case TALLY_CONTROL_OK: return "ok";
    case TALLY_CONTROL_NO_CONNECTION: return "no connection";
    case TALLY_CONTROL_UNAVAILABLE: return "unavailable";
    case TALLY_CONTROL_BUSY: return "busy";
    default: return "other error";
  }
}
