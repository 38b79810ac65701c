// What the kernel says of the GPUs and the storage, through /proc, /sys and /dev.
//
// GPUTALLY_SYSROOT names a folder to read those from instead. Returned strings are released with free().
#pragma once

#include "base/words.h"

char *machine_path(const char *path);
bool machine_has(const char *path);
char *machine_read(const char *path); // without its last line break; NULL if it cannot be read

char *machine_module_version(void); // of NVIDIA's kernel module: "580.65.06", or NULL if it is not loaded
bool machine_is_wsl(void);          // where Windows has the kernel's part of the driver
bool machine_is_container(void);

// How many GPUs the module drives, and their models. Without it, how many of NVIDIA's are on the bus.
unsigned machine_count_gpus(struct words *models);

// "/dev/nvidiactl is missing", or NULL if the driver's device files are in order.
char *machine_device_trouble(void);

struct mount {
  char *point, *type, *source, *options;
  char device[24]; // "259:3"
};
// The mount that holds a path, which must be absolute and free of links. False if there is none.
bool machine_find_mount(const char *path, struct mount *mount);
void mount_free(struct mount *mount);
