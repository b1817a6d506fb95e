// Writes to members, elements and thread-local variables, each a known number of times.
#include <errno.h>
#include <pthread.h>

struct Row {
  int count;
  short cells[2][3];
};

volatile struct {
  char tag;
  struct Row rows[4];
  union {
    long whole;
    double ratio;
  };
  unsigned low : 3;
  int high : 4;
  struct Row* next;
} state = {.rows[1].count = -7};
volatile int table[8];
__thread volatile long other_local = 1;
__thread volatile int own = 100;

static void* work(void* rounds) {
  for (long i = 0; i < (long)rounds; i++) {
    own = own + 1;
    *(volatile int*)&errno = 1000;
    other_local = i;
  }
  return NULL;
}

int main(void) {
  for (int i = 0; i < 8; i++) {
    for (int round = 0; round < i; round++) table[i] = -round;
  }
  for (int i = 0; i < 3; i++) state.rows[1].count = i;
  for (int i = 0; i < 5; i++) state.rows[2].cells[1][2] = i;
  state.rows[2].cells[1][1] = 1;
  state.ratio = 0.25;
  state.high = -3;

  work((void*)2);
  for (long rounds = 3; rounds <= 4; rounds++) {
    pthread_t thread;
    pthread_create(&thread, NULL, work, (void*)rounds);
    pthread_join(thread, NULL);
  }
}
