// How a process found its driver, and what kept it or one of its libraries from starting.
#pragma once

#include "analyse/model/facts.h"
#include "format/installation.h"
#include "format/startup.h"

struct action;
struct process;

// Summaries store these: add to them, never renumber.
enum problem_kind {
  PROBLEM_SYMBOL,      // a look-up failed, and so did the library's call that made it
  PROBLEM_LAST_SYMBOL, // a look-up failed, nothing else was done with the GPU, and the process failed
  PROBLEM_INIT,
  PROBLEM_NEVER_INIT, // a module asked for the driver's version, and did not go on to start it
  PROBLEM_NO_DRIVER,
  PROBLEM_TWO_DRIVERS,
  PROBLEM_CUFILE_FALLS_BACK,
  PROBLEM_KIND_COUNT
};

// Something that kept the process or one of its libraries from starting. Its fact has the stack, the count,
// and the failures that followed.
struct startup_problem {
  enum problem_kind kind;
  struct fact *fact;
  const char *symbol;
  const struct module *asker, *driver; // either may be NULL
  uint16_t status;
  bool is_hidden;
  uint64_t at; // how many events came before its last occurrence
};

struct lookup {
  const char *symbol;
  const struct module *asker; // or NULL
  bool found;
};

struct surveyed_driver {
  const char *path; // the module's, or empty if none was loaded
  struct driver driver;
};

struct surveyed_library {
  struct library library;
  unsigned flags; // library_flags
};

// What outlasts the replay. Its plain strings belong to the history.
struct startup {
  const char *library_path, *preload,
      *visible;       // LD_LIBRARY_PATH, LD_PRELOAD and CUDA_VISIBLE_DEVICES, or NULL
  const char *hidden; // the globs of --hide-symbol, or NULL
  unsigned pretended; // the release that --driver gave, or 0
  unsigned release;   // the one that the program was told, or 0
  LIST(struct startup_problem) problems;
  LIST(const struct module *) modules; // the program first
  uint64_t last_work;                  // the number of the last event that was more than clearing up
  // From the survey of the files, made as the process ended.
  LIST(struct surveyed_driver) drivers;
  LIST(struct surveyed_library) libraries;
};

// A problem, if nothing comes to show otherwise.
struct suspected_problem {
  struct startup_problem problem; // without a fact
  const struct stack *stack;
};

// What only the replay needs.
struct startup_watch {
  LIST(struct suspected_problem) misses;  // since the process last got anywhere
  LIST(struct suspected_problem) queries; // for the driver's version
  bool last_miss_stopped_library;         // it was inside a library's call, which may now fail for it
  bool has_started;                       // cuInit has succeeded
  const struct stack *last_open;          // the last that asked dlopen for the driver
  struct fact *cause;                     // of the failures that come now
  const char *cause_runtime;              // if it stops only that library
};

bool startup_learn_surroundings(struct process *process, const struct surroundings_description *described);
bool startup_learn_lookup(struct process *process, const struct lookup_description *described);
bool startup_learn_step(struct process *process, const struct start_description *start);
bool startup_learn_driver(struct process *process, const struct driver_description *described);
bool startup_learn_library(struct process *process, const struct library_description *described);

// For a failed call: true if it failed because something had not started, which it is then put down to.
bool startup_explains_failure(struct process *process, const struct action *action);
// For a successful acquisition while there is a `cause`.
void startup_notice_success(struct process *process, const struct action *action);

void startup_finish(struct process *process);
void startup_free(struct startup *startup);

bool module_is_driver(const struct module *module);
// NULL if it was not surveyed. A NULL module stands for the first driver.
const struct driver *startup_driver(const struct startup *startup, const struct module *module);
const struct library *startup_library(const struct startup *startup, const struct module *module);
