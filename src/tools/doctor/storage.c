// GPUDirect Storage: whether cuFile can work here, and whether it takes the direct path to the GPU.
#include "analyse/system/machine.h"
#include "base/text.h"
#include "base/text_file.h"
#include "tools/doctor/doctor.h"

#include <errno.h>
#include <jansson.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#define STORAGE "GPUDirect Storage (cuFile)"
enum { SETTINGS_LIMIT = 1 << 20 };

static const char *const network_filesystems = "lustre wekafs nfs nfs4 gpfs beegfs scatefs";

// cufile.json has comments, which JSON does not allow.
static void blank_comments(char *text) {
  for (bool in_string = false; *text; text++) {
    if (in_string && *text == '\\' && text[1]) {
      text++;
    } else if (*text == '"') {
      in_string = !in_string;
    } else if (!in_string && text[0] == '/' && (text[1] == '/' || text[1] == '*')) {
      char *end = text[1] == '/' ? strchrnul(text, '\n') : strstr(text + 2, "*/");
      end = !end ? strchr(text, '\0') : end + (text[1] == '*' ? 2 : 0);
      for (; text < end; text++) *text = *text == '\n' ? '\n' : ' ';
      text--;
    }
  }
}

// What forbids the fallback, to be released with free(); or NULL.
static char *compat_forbidder(struct findings *findings) {
  const char *forced = getenv("CUFILE_FORCE_COMPAT_MODE"), *allowed = getenv("CUFILE_ALLOW_COMPAT_MODE");
  if (forced && !strcasecmp(forced, "true")) return NULL;
  if (allowed) return strcasecmp(allowed, "false") ? NULL : text_copy("CUFILE_ALLOW_COMPAT_MODE");
  const char *named = getenv("CUFILE_ENV_PATH_JSON");
  char *path = named ? text_copy(named) : machine_path("/etc/cufile.json"), *forbidder = NULL;
  struct error error;
  char *text = text_file_read(path, SETTINGS_LIMIT, &error);
  if (text) blank_comments(text);
  json_error_t fault;
  json_t *settings = text ? json_loads(text, 0, &fault) : NULL;
  if (json_is_false(json_object_get(json_object_get(settings, "properties"), "allow_compat_mode")))
    forbidder = text_format("allow_compat_mode in %s", path);
  if (text && !settings) error_set(&error, "%s, line %d: %s", path, fault.line, fault.text);
  if (!settings && (text || named))
    findings_add_unchecked(findings, text_copy("cuFile's settings"), text_copy(error.message));
  json_decref(settings);
  free(text);
  free(path);
  return forbidder;
}

static char *nvidia_fs_version(void) {
  char *version = machine_read("/sys/module/nvidia_fs/version");
  return version || !machine_has("/proc/driver/nvidia-fs") ? version : text_copy("loaded");
}

void doctor_examine_storage(struct doctor *doctor) {
  char *version = nvidia_fs_version(), *forbidder = compat_forbidder(doctor->findings);
  findings_observe(
      doctor->findings, STORAGE, "nvidia-fs module",
      text_copy(version ? version : "not loaded; only the direct path from disk to GPU needs it"));
  findings_observe(doctor->findings, STORAGE, "compatibility mode",
                   forbidder ? text_format("forbidden by %s", forbidder)
                             : text_copy("allowed: cuFile can fall back to ordinary reads and writes"));
  findings_observe(doctor->findings, STORAGE, "udev",
                   text_copy(machine_has("/run/udev/data")
                                 ? "present"
                                 : "/run/udev is missing; cuFile needs it for files on local disks"));
  if (forbidder && !version) {
    struct finding *finding =
        findings_add_cause(doctor->findings, KIND_SETUP, SEVERITY_WARNING, text_copy("no fallback"));
    finding->message =
        text_format("cuFile will not start: the kernel module nvidia-fs is not loaded, and %s forbids "
                    "falling back",
                    forbidder);
    advice_remedy(&finding->advice, text_copy("export CUFILE_ALLOW_COMPAT_MODE=true"),
                  "allow the fallback to ordinary reads and writes");
    finding->advice.request =
        text_copy("Please install and load nvidia-fs (the package nvidia-gds), which GPUDirect "
                  "Storage needs.");
  }
  free(forbidder);
  free(version);
}

static bool is_among(const char *word, const char *list, const char *separator) {
  struct words words = {0};
  words_split(&words, list, separator);
  bool is = words_has(&words, word);
  words_free(&words);
  return is;
}

static bool udev_knows(const struct mount *mount) {
  char *path = text_format("/run/udev/data/b%s", mount->device);
  bool knows = machine_has(path);
  free(path);
  return knows;
}

static void add_obstacles(const struct mount *mount, struct words *obstacles) {
  char *version = nvidia_fs_version();
  if (!version) words_add(obstacles, text_copy("the kernel module nvidia-fs is not loaded"));
  free(version);
  if (is_among(mount->type, network_filesystems, " ")) {
    if (text_starts_with(mount->type, "nfs") && !strstr(mount->options, "proto=rdma"))
      words_add(obstacles, text_copy("NFS is not mounted over RDMA"));
    return;
  }
  if (!is_among(mount->type, "ext4 xfs", " ")) {
    words_add(obstacles, text_format("%s is not ext4, XFS or a supported network filesystem", mount->type));
    return;
  }
  if (!strcmp(mount->type, "ext4") && !is_among("data=ordered", mount->options, ","))
    words_add(obstacles, text_copy("ext4 is not mounted with an explicit data=ordered"));
  if (!text_starts_with(mount->source, "/dev/nvme") && !text_starts_with(mount->source, "/dev/md"))
    words_add(obstacles, text_format("%s is not an NVMe disk, or a RAID of them", mount->source));
}

static void judge_mount(struct doctor *doctor, const char *path, const struct mount *mount) {
  struct words obstacles = {0};
  add_obstacles(mount, &obstacles);
  bool is_local = !is_among(mount->type, network_filesystems, " "),
       is_refused = is_local && !udev_knows(mount);
  findings_observe(doctor->findings, path, "direct path to GPU",
                   text_copy(obstacles.count || is_refused ? "no" : "nothing seen stands in its way"));
  if (obstacles.count || is_refused) {
    struct finding *finding =
        findings_add_cause(doctor->findings, KIND_SETUP, is_refused ? SEVERITY_WARNING : SEVERITY_NOTE,
                           text_format("mount %s", mount->point));
    struct advice *advice = &finding->advice;
    if (!finding->message && is_refused) {
      finding->message =
          text_format("cuFile may refuse the files under %s: udev knows nothing of their device", path);
      advice->inference =
          text_copy("most releases of cuFile then fail in cuFileHandleRegister, and do not fall back");
      advice_remedy(advice, text_copy("docker run -v /run/udev:/run/udev:ro -v DATA_FOLDER:/data ..."),
                    "keep the files on ext4 or XFS; in a container, mount that folder, and udev's too");
    } else if (!finding->message) {
      finding->message = text_format(
          "cuFile will read the files under %s through host memory, which works but is slower", path);
    }
    LIST_EACH (obstacle, obstacles) advice_detail(advice, "in the way of the direct path: %s", *obstacle);
  }
  words_free(&obstacles);
}

bool doctor_examine_path(struct doctor *doctor, const char *path, struct error *error) {
  char *real = realpath(path, NULL);
  if (!real) return error_set(error, "cannot examine %s: %s", path, strerror(errno));
  struct mount mount;
  bool found = machine_find_mount(real, &mount);
  free(real);
  if (!found)
    return error_set(error, "cannot examine %s: /proc/self/mountinfo has no mount that holds it", path);
  findings_observe(doctor->findings, path, "filesystem",
                   text_format("%s on %s, mounted at %s", mount.type, mount.source, mount.point));
  judge_mount(doctor, path, &mount);
  words_add(&doctor->examined, text_format("the filesystem of %s", path));
  mount_free(&mount);
  return true;
}
