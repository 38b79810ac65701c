// A STAND-IN for another compiler's OpenACC runtime, for tests. It is never installed.
//
// It counts references to one range, and reports through the profiling interface as the standard describes.
#include <acc_prof.h>

static acc_prof_callback callbacks[acc_ev_last];
static int references;

void acc_prof_register(acc_event_t event, acc_prof_callback callback, acc_register_t how) {
  (void)how, callbacks[event] = callback;
}

static void tell(acc_event_t event, const void *host, unsigned long bytes) {
  acc_event_info info = {
      .data_event = {.event_type = event, .var_name = "voltage", .bytes = bytes, .host_ptr = host}};
  if (callbacks[event]) callbacks[event](&(acc_prof_info){.event_type = event}, &info, &(acc_api_info){0});
}

// What its compiler would call for the directives.
void stand_in_enter(void *host, unsigned long bytes) {
  if (!references++) tell(acc_ev_create, host, bytes);
}
void stand_in_exit(void *host, unsigned long bytes) {
  if (!--references) tell(acc_ev_delete, host, bytes);
}

void *acc_copyin(void *host, size_t bytes) { return stand_in_enter(host, bytes), host; }
void acc_delete(void *host, unsigned long bytes) { stand_in_exit(host, bytes); }
