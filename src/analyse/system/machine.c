#include "analyse/system/machine.h"

#include "base/text.h"
#include "base/text_file.h"

#include <ctype.h>
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { FILE_LIMIT = 16 << 20 };

char *machine_path(const char *path) {
  const char *root = getenv("GPUTALLY_SYSROOT");
  return text_format("%s%s", text_or(root, ""), path);
}

// On failure, errno has the cause.
static bool can_access(const char *path, int mode) {
  char *whole = machine_path(path);
  int refused = access(whole, mode);
  int cause = errno;
  free(whole);
  errno = cause;
  return !refused;
}

bool machine_has(const char *path) { return can_access(path, F_OK); }

static char *read_in(const char *folder, const char *name) {
  char *path = text_format("%s%s", folder, name);
  char *text = text_file_read(path, FILE_LIMIT, &(struct error){0});
  if (text && text_ends_with(text, "\n")) text[strlen(text) - 1] = '\0';
  free(path);
  return text;
}

char *machine_read(const char *path) {
  char *whole = machine_path(path);
  char *text = read_in(whole, "");
  free(whole);
  return text;
}

static bool is_version(const char *word) {
  return isdigit((unsigned char)*word) && strchr(word, '.') && !word[strspn(word, "0123456789.")];
}

char *machine_module_version(void) {
  char *text = machine_read("/proc/driver/nvidia/version");
  if (!text) text = machine_read("/sys/module/nvidia/version");
  char *version = NULL;
  char *rest = text;
  while (rest && !version) {
    const char *word = strsep(&rest, " \n");
    if (is_version(word)) version = text_copy(word);
  }
  free(text);
  return version;
}

bool machine_is_wsl(void) { return machine_has("/dev/dxg"); }

bool machine_is_container(void) {
  return machine_has("/.dockerenv") || machine_has("/run/.containerenv") || machine_has("/.singularity.d");
}

// Counts the PCI devices of NVIDIA (vendor 0x10de) that are display controllers (class 0x03).
static unsigned count_on_bus(const char *root) {
  struct words devices = {0};
  words_glob(&devices, root, "sys/bus/pci/devices/*");
  unsigned count = 0;
  LIST_EACH (device, devices) {
    char *vendor = read_in(*device, "/vendor");
    char *class = read_in(*device, "/class");
    if (vendor && class && !strcmp(vendor, "0x10de") && text_starts_with(class, "0x03")) count++;
    free(vendor);
    free(class);
  }
  words_free(&devices);
  return count;
}

unsigned machine_count_gpus(struct words *models) {
  char *root = machine_path("");
  struct words gpus = {0};
  words_glob(&gpus, root, "proc/driver/nvidia/gpus/*");
  LIST_EACH (gpu, gpus) {
    char *text = read_in(*gpu, "/information");
    const char *model = text ? strstr(text, "Model:") : NULL;
    if (model) {
      model += strlen("Model:");
      model += strspn(model, " \t");
      words_add(models, text_format("%.*s", (int)strcspn(model, "\n"), model));
    }
    free(text);
  }
  unsigned count = gpus.count ? (unsigned)gpus.count : count_on_bus(root);
  words_free(&gpus);
  free(root);
  return count;
}

char *machine_device_trouble(void) {
  static const char *const files[] = {"/dev/nvidiactl", "/dev/nvidia-uvm"};
  if (machine_is_wsl()) return NULL;
  for (size_t i = 0; i < COUNT_OF(files); i++) {
    if (can_access(files[i], R_OK | W_OK)) continue;
    if (errno == ENOENT) return text_format("%s is missing", files[i]);
    return text_format("%s cannot be opened: %s", files[i], strerror(errno));
  }
  char *root = machine_path("");
  struct words devices = {0};
  words_glob(&devices, root, "dev/nvidia[0-9]*");
  bool has_one = devices.count;
  words_free(&devices);
  free(root);
  if (has_one) return NULL;
  return text_copy("no GPU has a device file, such as /dev/nvidia0");
}

// Undoes, in place, the octal escapes of /proc/self/mountinfo, which writes a space as \040.
static char *unescaped(char *field) {
  char *out = field;
  for (const char *in = field; *in; out++)
    if (*in == '\\' && strspn(in + 1, "01234567") >= 3) {
      *out = (char)((in[1] - '0') << 6 | (in[2] - '0') << 3 | (in[3] - '0'));
      in += 4;
    } else {
      *out = *in++;
    }
  *out = '\0';
  return field;
}

static bool is_under_mount_point(const char *point, const char *path) {
  size_t length = strcmp(point, "/") ? strlen(point) : 0;
  return !strncmp(point, path, length) && (!path[length] || path[length] == '/');
}

// Reads a line of mountinfo: "ID PARENT DEVICE ROOT POINT OPTIONS [TAG...] - TYPE SOURCE OPTIONS". It
// replaces `mount` if it contains the path and is at least as deep, since a later mount hides an earlier one.
static void consider_mount(char *line, const char *path, struct mount *mount) {
  enum { DEVICE_FIELD = 2, POINT_FIELD = 4 };
  char *tail = strstr(line, " - ");
  if (!tail) return;
  *tail = '\0';
  tail += strlen(" - ");
  char *fields[POINT_FIELD + 1];
  for (size_t i = 0; i < COUNT_OF(fields); i++) fields[i] = strsep(&line, " ");
  const char *type = strsep(&tail, " ");
  char *source = strsep(&tail, " ");
  const char *options = tail;
  if (!fields[POINT_FIELD] || !options) return;

  const char *point = unescaped(fields[POINT_FIELD]);
  if (!is_under_mount_point(point, path)) return;
  if (mount->point && strlen(mount->point) > strlen(point)) return;
  mount_free(mount);
  *mount = (struct mount){.point = text_copy(point),
                          .type = text_copy(type),
                          .source = text_copy(unescaped(source)),
                          .options = text_copy(options)};
  snprintf(mount->device, sizeof mount->device, "%s", fields[DEVICE_FIELD]);
}

bool machine_find_mount(const char *path, struct mount *mount) {
  *mount = (struct mount){0};
  char *table = machine_read("/proc/self/mountinfo");
  char *rest = table;
  while (rest) consider_mount(strsep(&rest, "\n"), path, mount);
  free(table);
  return mount->point;
}

void mount_free(struct mount *mount) {
  free(mount->point);
  free(mount->type);
  free(mount->source);
  free(mount->options);
}
