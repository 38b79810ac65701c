#include "tools/doctor/doctor.h"

#include "base/text.h"

#include <stdlib.h>

const struct environment *doctor_environment(struct doctor *doctor) {
  if (!doctor->has_environment) environment_read_active(&doctor->environment);
  doctor->has_environment = true;
  return &doctor->environment;
}

void doctor_apply_pretended(const struct doctor *doctor, struct driver *driver) {
  if (!doctor->pretended) return;
  driver->release = doctor->pretended;
  driver->flags |= DRIVER_PRETENDED;
}

const struct driver *doctor_driver(struct doctor *doctor) {
  if (doctor->has_driver) return &doctor->driver;
  doctor->has_driver = true;
  // The probe has no search path of its own, so it stands for an ordinary program.
  struct error error;
  struct choices choices = {0};
  struct binary *helper = binary_open(doctor->probe_helper, &error);
  if (!helper || !loader_resolve(helper, search_here(), "libcuda.so.1", &choices, &error))
    findings_add_unchecked(doctor->findings, text_copy("which libcuda the loader picks"),
                           text_copy(error.message));
  driver_describe(&doctor->driver, choices_find(&choices, "libcuda.so*"), search_here(),
                  getenv("CUDA_VISIBLE_DEVICES"));
  choices_free(&choices);
  binary_close(helper);

  probe_run(&doctor->probe, doctor->probe_helper, doctor->seconds);
  if (doctor->probe.release) doctor->driver.release = doctor->probe.release;
  doctor_apply_pretended(doctor, &doctor->driver);
  return &doctor->driver;
}

void doctor_conclude(struct doctor *doctor) {
  char *list = words_listed(&doctor->examined, 5);
  if (doctor->examined.count)
    doctor->findings->summary = text_format("Examined %s.", list);
  else
    doctor->findings->summary = text_copy("Nothing was examined.");
  if (doctor->is_undecided && !findings_count(doctor->findings, SEVERITY_ERROR))
    text_append(&doctor->findings->summary, " That is not enough to call it sound.");
  doctor->findings->saw_activity = doctor->examined.count && !doctor->is_undecided;
  findings_conclude(doctor->findings);
  free(list);
  words_free(&doctor->examined);
  environment_free(&doctor->environment);
  driver_free(&doctor->driver);
  probe_free(&doctor->probe);
}
