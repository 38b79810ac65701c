// The checker's connection to the driver, and the lock on all its state. shadow/driver.h has the calls.
#pragma once

#include "inject/kernels/host/recorder.h"
#include "inject/kernels/shadow/driver.h"

// False, with that reported, if this call's driver lacks something that the checker needs.
bool driver_connect(const struct checked_call *call);

// Contexts are pushed and popped only with these, so that an abandoned attempt can pop them (recovery.h).
void driver_push_context(uint64_t handle);
void driver_pop_context(void);
// Whether the thread's current context can be used. One that has been reset stays current, but cannot.
bool driver_has_live_context(void);
// As 1000 * major + 10 * minor, or 0 if it is not known.
int driver_version(void);

// Between these, a thread's calls do not disturb a capture into a graph. The first gives the second's
// argument.
int driver_relax_capture(void);
void driver_restore_capture(int mode);

// One of the program's threads at a time holds the lock, and never across a call of the program's own. Taking
// it relaxes captures too. If checking has stopped, lock_take abandons the attempt (recovery.h).
void lock_take(void);
void lock_take_even_if_stopped(void);
bool lock_take_within(unsigned seconds);
void lock_give(void);
// For the thread that only collects faults. It also gets in while the holder waits in DRIVER_WAITING.
void lock_take_to_collect(void);
void lock_give_after_collecting(void);
