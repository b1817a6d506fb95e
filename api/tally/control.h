/* Lets a program choose which of its phases are recorded, under `tally record --allow-control`.
 *
 *     tally_control_connect();
 *     tally_control_start();
 *     interesting_phase();
 *     tally_control_stop();
 *
 * With no recorder the calls do nothing, and return TALLY_CONTROL_NO_CONNECTION. Any thread may make any call, also
 * after fork. None allocates memory, keeps a descriptor, raises a signal or changes errno.
 *
 * Link with `pkg-config --cflags --libs tally`, or with tally::control of CMake's find_package(tally). */
#ifndef TALLY_CONTROL_H
#define TALLY_CONTROL_H

#ifdef __cplusplus
extern "C" {
#endif

enum {
  TALLY_CONTROL_OK = 0,
  TALLY_CONTROL_NO_CONNECTION = -1, /* no recorder listens, or tally_control_connect() has not succeeded */
  TALLY_CONTROL_UNAVAILABLE = -2,   /* the recorder is another user's, or does not know the request */
  TALLY_CONTROL_BUSY = -3,          /* sampling has been started already, or the recorder did not answer in 10 s */
  TALLY_CONTROL_ERROR = -1000       /* anything else, such as a null argument or no free descriptor */
};

/* Looks for this user's recorder. Until this has succeeded, the other calls make no system call. */
int tally_control_connect(void);
/* Leaves sampling as it is. */
int tally_control_disconnect(void);

/* These act on the whole recording, not on one thread, and have taken effect when they return. */
int tally_control_start(void);
/* It is no error if sampling is stopped already. */
int tally_control_stop(void);

/* Both set `*sampling` to 1 if sampling is now on, and otherwise, or on an error, to 0. */
int tally_control_toggle(int* sampling);
int tally_control_is_sampling(int* sampling);

/* "ok", "no connection", "unavailable", "busy" or "other error". */
const char* tally_control_error_name(int result);

#ifdef __cplusplus
}
#endif

#endif
