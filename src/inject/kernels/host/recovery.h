// How the checker gives up without harming the program, when it runs out of host memory or an assertion
// fails.
//
// All of the checker's work runs as an attempt. A failed allocation jumps out of the attempt, whose mutexes
// and driver state are then put back, and checking stops for good. The checker's data may be half changed by
// then, so the attempts of other threads are abandoned too, as soon as they take a mutex. stopped.c serves
// the program's calls from there on.
#pragma once

#include <pthread.h>
#include <setjmp.h>
#include <stdbool.h>
#include <stdint.h>

enum { MOST_HELD_MUTEXES = 4 };

struct attempt {
  // What the caller needs to finish the program's call.
  bool has_result; // the call has taken effect, so it must not be made again
  uint32_t result;
  bool has_unrecorded_padding; // it allocated more than the program asked for, and that is in no table yet

  // What an abandoned attempt puts back.
  pthread_mutex_t *held[MOST_HELD_MUTEXES];
  int cache_claim; // a descriptor whose lock other processes wait for, or -1
  unsigned pushed_contexts;
  bool has_relaxed_capture;
  int capture_mode; // the thread's, before that

  jmp_buf way_out; // it comes last, and is not cleared
};

// Fills in `attempt`, and runs the work. False if it was abandoned, or could not begin.
bool recovery_try(struct attempt *attempt, void (*work)(void *data), void *data);

// The calling thread's attempt. Outside one, it gives a record that nothing reads. Never NULL.
struct attempt *recovery_attempt(void);
// Notes that the program's call has taken effect, with this result.
void recovery_note_result(uint32_t result);

bool recovery_has_stopped(void);
// Does not return if checking has stopped, unless there is no attempt to abandon.
void recovery_abandon_if_stopped(void);

// Every mutex of the checker's is taken with these. mutex_take abandons the attempt if checking has stopped.
// The second is for code that is safe even then.
void mutex_take(pthread_mutex_t *mutex);
void mutex_take_even_if_stopped(pthread_mutex_t *mutex);
bool mutex_take_within(pthread_mutex_t *mutex, unsigned seconds);
void mutex_give(pthread_mutex_t *mutex);
