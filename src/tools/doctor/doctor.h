// `gputally doctor`: examines the machine, programs and logs, and adds to the findings.
#pragma once

#include "analyse/causes/causes.h"
#include "analyse/system/probe.h"

// What the examinations share. The machine is looked at when one of them first needs it.
struct doctor {
  struct findings *findings;
  const char *probe_helper;
  unsigned seconds;      // the limit for the probe
  unsigned pretended;    // the release that --driver gave, or 0
  struct words examined; // for the summary
  bool is_undecided;     // something that matters could not be judged, so there can be no pass
  struct environment environment;
  bool has_environment;
  bool has_driver; // `driver` and `probe` are filled in
  bool has_judged_driver, has_examined_machine;
  struct driver driver;
  struct probe probe;
};

// The active conda or pip environment.
const struct environment *doctor_environment(struct doctor *doctor);
// The driver that a program with no search path of its own gets.
const struct driver *doctor_driver(struct doctor *doctor);
// Gives a driver the release that --driver named, if it named one.
void doctor_apply_pretended(const struct doctor *doctor, struct driver *driver);
// Adds a finding if that driver is broken, the first time that it is called. Returns whether a GPU can be
// used.
bool doctor_judge_driver(struct doctor *doctor);
// Writes the summary, concludes the findings, and releases the doctor.
void doctor_conclude(struct doctor *doctor);

void doctor_examine_machine(struct doctor *doctor);
void doctor_examine_environment(struct doctor *doctor);
void doctor_examine_storage(struct doctor *doctor);

// These are false if the input is not of their kind, or cannot be read.
bool doctor_examine_path(struct doctor *doctor, const char *path, struct error *error); // its filesystem
bool doctor_examine_program(struct doctor *doctor, const char *path, struct error *error);
// "-" is standard input.
bool doctor_examine_log(struct doctor *doctor, const char *path, struct error *error);
