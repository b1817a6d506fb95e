// What the control library and the recorder agree on. The library is linked into users' programs, so none of it may
// change.
//
// A client connects to a SOCK_SEQPACKET socket, sends one byte, reads one byte and closes. With no lasting connection
// there is nothing to lock, and nothing that fork or a program's own close() can break.
#pragma once

#include <stddef.h>
#include <sys/un.h>

#ifdef __cplusplus
extern "C" {
#endif

#define TALLY_CONTROL_VARIABLE "TALLY_CONTROL_SOCKET"

enum { tally_request_query = 'q', tally_request_start = 's', tally_request_stop = 'p', tally_request_toggle = 't' };
enum { tally_reply_off = '0', tally_reply_on = '1', tally_reply_busy = 'b', tally_reply_unavailable = 'u' };

// Writes the path of this user's socket. Returns 0, or -1 if it does not fit.
int tally_control_socket_path(char* path, size_t size);

// An address holds only 107 bytes. A longer path is reached through a descriptor of its folder, which is put in
// `*folder` for the caller to close; otherwise that is -1. Returns 0, or -1 with errno set.
int tally_control_socket_address(const char* path, struct sockaddr_un* address, int* folder);

#ifdef __cplusplus
}
#endif
