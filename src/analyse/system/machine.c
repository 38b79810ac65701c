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
  return text_format("%s%s", root ? root : "", path);
}

static bool can_access(const char *path, int mode) {
  char *whole = machine_path(path);
  int refused = access(whole, mode), cause = errno;
  free(whole);
  errno = cause;
  return !refused;
}

bool machine_has(const char *path) { return can_access(path, F_OK); }

static char *read_in(const char *folder, const char *name) {
  char *path = text_format("%s%s", folder, name),
       *text = text_file_read(path, FILE_LIMIT, &(struct error){0});
  if (text && text_ends_with(text, "\n")) text[strlen(text) - 1] = '\0';
  free(path);
  return text;
}

char *machine_read(const char *path) {
  char *whole = machine_path(path), *text = read_in(whole, "");
  free(whole);
  return text;
}

char *machine_module_version(void) {
  char *text = machine_read("/proc/driver/nvidia/version"), *version = NULL;
  if (!text) text = machine_read("/sys/module/nvidia/version");
  for (char *rest = text, *word; !version && (word = strsep(&rest, " \n"));)
    if (isdigit((unsigned char)*word) && strchr(word, '.') && !word[strspn(word, "0123456789.")])
      version = text_copy(word);
  free(text);
  return version;
}

bool machine_is_wsl(void) { return machine_has("/dev/dxg"); }

bool machine_is_container(void) {
  return machine_has("/.dockerenv") || machine_has("/run/.containerenv") || machine_has("/.singularity.d");
}

static unsigned count_on_bus(const char *root) {
  struct words devices = {0};
  words_glob(&devices, root, "sys/bus/pci/devices/*");
  unsigned count = 0;
  LIST_EACH (device, devices) {
    char *vendor = read_in(*device, "/vendor"), *class = read_in(*device, "/class");
    count += vendor && class && !strcmp(vendor, "0x10de") && text_starts_with(class, "0x03");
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
    if (model) model += strlen("Model:") + strspn(model + strlen("Model:"), " \t");
    if (model) words_add(models, text_format("%.*s", (int)strcspn(model, "\n"), model));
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
  for (size_t i = 0; i < COUNT_OF(files); i++)
    if (!can_access(files[i], R_OK | W_OK))
      return errno == ENOENT ? text_format("%s is missing", files[i])
                             : text_format("%s cannot be opened: %s", files[i], strerror(errno));
  char *root = machine_path("");
  struct words devices = {0};
  words_glob(&devices, root, "dev/nvidia[0-9]*");
  bool has_one = devices.count;
  words_free(&devices);
  free(root);
  return has_one ? NULL : text_copy("no GPU has a device file, such as /dev/nvidia0");
}

// The table writes a space as \040.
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

static bool holds(const char *point, const char *path) {
  size_t length = strcmp(point, "/") ? strlen(point) : 0;
  return !strncmp(point, path, length) && (!path[length] || path[length] == '/');
}

// "ID PARENT DEVICE ROOT POINT OPTIONS [TAG...] - TYPE SOURCE OPTIONS"
static void consider_mount(char *line, const char *path, struct mount *mount) {
  char *tail = strstr(line, " - "), *field[5];
  if (!tail) return;
  *tail = '\0';
  tail += strlen(" - ");
  for (size_t i = 0; i < COUNT_OF(field); i++) field[i] = strsep(&line, " ");
  char *type = strsep(&tail, " "), *source = strsep(&tail, " ");
  if (!field[4] || !tail || !holds(unescaped(field[4]), path)) return;
  if (mount->point && strlen(mount->point) > strlen(field[4])) return;
  mount_free(mount);
  *mount =
      (struct mount){text_copy(field[4]), text_copy(type), text_copy(unescaped(source)), text_copy(tail), ""};
  snprintf(mount->device, sizeof mount->device, "%s", field[2]);
}

bool machine_find_mount(const char *path, struct mount *mount) {
  *mount = (struct mount){0};
  char *table = machine_read("/proc/self/mountinfo");
  for (char *rest = table, *line; (line = strsep(&rest, "\n"));) consider_mount(line, path, mount);
  free(table);
  return mount->point;
}

void mount_free(struct mount *mount) {
  free(mount->point);
  free(mount->type);
  free(mount->source);
  free(mount->options);
}
