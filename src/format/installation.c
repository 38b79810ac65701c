#include "format/installation.h"

#include "base/memory.h"

#include <stdlib.h>

void driver_free(struct driver *driver) {
  char *strings[] = {driver->path,           driver->reason,  driver->change,         driver->version,
                     driver->module_version, driver->visible, driver->device_trouble, driver->gpus};
  for (size_t i = 0; i < COUNT_OF(strings); i++) free(strings[i]);
  *driver = (struct driver){0};
}

void library_free(struct library *library) {
  char *strings[] = {library->path,    library->version,  library->package, library->package_version,
                     library->manager, library->gpu_code, library->missing};
  for (size_t i = 0; i < COUNT_OF(strings); i++) free(strings[i]);
  *library = (struct library){0};
}
