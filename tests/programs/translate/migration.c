// Threads take turns to run coroutines. Each coroutine is in left() or right(), which differ only in their names and
// costs, when it yields. argv[1] chooses between the C library's switch and one like those of coroutine libraries.
#include <pthread.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <ucontext.h>

#define WHOLE __attribute__((noipa))
// Keeps the call before it from becoming a jump.
#define RETURNS_HERE __asm__ volatile("")

enum { thread_count = 3, coroutine_count = 4, rounds = 50, stack_size = 1 << 16 };

// work() runs 2 * times + 1 instructions.
void work(long times);
__asm__(".text; .type work, @function; work: dec %rdi; jnz work; ret; .size work, . - work");

void hop(void** save, void* load);
__asm__(
    ".text; .type hop, @function; hop: push %rbp; push %rbx; push %r12; push %r13; push %r14; push %r15;"
    "mov %rsp, (%rdi); mov %rsi, %rsp;"
    "pop %r15; pop %r14; pop %r13; pop %r12; pop %rbx; pop %rbp; pop %rax; jmp *%rax; .size hop, . - hop");

struct Context {
  ucontext_t full;
  void* sp;
};
static struct Coroutine {
  struct Context own, runner;
  _Atomic int turn;
} coroutines[coroutine_count];
static struct Coroutine* _Atomic starting;
static int uses_library;

#define SWITCH(from, to) (uses_library ? (void)swapcontext(&(from).full, &(to).full) : hop(&(from).sp, (to).sp))

WHOLE static void yield(struct Coroutine* self) {
  SWITCH(self->own, self->runner);
  RETURNS_HERE;
}

WHOLE static void left(struct Coroutine* self) {
  yield(self);
  work(100);
  RETURNS_HERE;
}

WHOLE static void right(struct Coroutine* self) {
  yield(self);
  work(300);
  RETURNS_HERE;
}

WHOLE static void body(void) {
  for (struct Coroutine* self = starting;;) {
    left(self);
    right(self);
  }
}

WHOLE static void* runner(void* number) {
  for (int turn = (int)(intptr_t)number; turn < 2 * rounds; turn += thread_count) {
    for (struct Coroutine* next = coroutines; next < coroutines + coroutine_count; ++next) {
      while (next->turn != turn) sched_yield();
      SWITCH(next->runner, next->own);
      ++next->turn;
      work(1000);
    }
  }
  return NULL;
}

int main(int argc, char** argv) {
  uses_library = argc > 1 && strcmp(argv[1], "ucontext") == 0;
  static void* stacks[coroutine_count][stack_size / sizeof(void*)] __attribute__((aligned(16)));
  for (int i = 0; i < coroutine_count; ++i) {
    struct Context* own = &coroutines[i].own;
    getcontext(&own->full);
    own->full.uc_stack = (stack_t){.ss_sp = (void*)stacks[i], .ss_size = stack_size};
    makecontext(&own->full, body, 0);
    void** const entry = &stacks[i][stack_size / sizeof(void*) - 16];
    *entry = (void*)body;
    own->sp = (void*)(entry - 6);
    starting = &coroutines[i];
    SWITCH(coroutines[i].runner, coroutines[i].own);
  }
  pthread_t threads[thread_count];
  for (intptr_t i = 0; i < thread_count; ++i) pthread_create(&threads[i], NULL, runner, (void*)i);
  for (int i = 0; i < thread_count; ++i) pthread_join(threads[i], NULL);
  return 0;
}
