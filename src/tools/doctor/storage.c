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

// The network filesystems that GPUDirect Storage supports.
static const char *const network_filesystems = "lustre wekafs nfs nfs4 gpfs beegfs scatefs";

// Points past the comment that begins at `start`. One that is never closed reaches to the end of the text.
static char *skip_comment(char *start) {
  if (start[1] == '/') return strchrnul(start, '\n');
  char *close = strstr(start + 2, "*/");
  if (!close) return strchr(start, '\0');
  return close + 2;
}

// Overwrites comments with spaces. cufile.json has them, and jansson refuses them. Line breaks stay, so that
// an error has the right line number.
static void blank_comments(char *text) {
  bool in_string = false;
  char *in = text;
  while (*in) {
    if (!in_string && in[0] == '/' && (in[1] == '/' || in[1] == '*')) {
      for (const char *end = skip_comment(in); in < end; in++)
        if (*in != '\n') *in = ' ';
      continue;
    }
    if (*in == '"')
      in_string = !in_string;
    else if (in_string && *in == '\\' && in[1])
      in++;
    in++;
  }
}

// Reads cufile.json, or returns NULL. A file that is broken goes into the findings as unchecked, and so does
// one that the user named and that cannot be read.
static json_t *read_settings(struct findings *findings, const char *path, bool is_named) {
  struct error error;
  char *text = text_file_read(path, SETTINGS_LIMIT, &error);
  if (!text && !is_named) return NULL;
  json_t *settings = NULL;
  if (text) {
    blank_comments(text);
    json_error_t fault;
    settings = json_loads(text, 0, &fault);
    if (!settings) error_set(&error, "%s, line %d: %s", path, fault.line, fault.text);
    free(text);
  }
  if (!settings) findings_add_unchecked(findings, text_copy("cuFile's settings"), text_copy(error.message));
  return settings;
}

// Names the setting that forbids cuFile to fall back to ordinary reads and writes, to be released with
// free(); or returns NULL. The environment overrides cufile.json.
static char *find_fallback_ban(struct findings *findings) {
  const char *forced = getenv("CUFILE_FORCE_COMPAT_MODE");
  if (forced && !strcasecmp(forced, "true")) return NULL;
  const char *allowed = getenv("CUFILE_ALLOW_COMPAT_MODE");
  if (allowed && !strcasecmp(allowed, "false")) return text_copy("CUFILE_ALLOW_COMPAT_MODE");
  if (allowed) return NULL;

  const char *named = getenv("CUFILE_ENV_PATH_JSON");
  char *path = named ? text_copy(named) : machine_path("/etc/cufile.json");
  json_t *settings = read_settings(findings, path, named != NULL);
  char *ban = NULL;
  if (json_is_false(json_object_get(json_object_get(settings, "properties"), "allow_compat_mode")))
    ban = text_format("allow_compat_mode in %s", path);
  json_decref(settings);
  free(path);
  return ban;
}

// The version of the kernel module nvidia-fs, "loaded" if it does not give one, or NULL if it is not loaded.
static char *nvidia_fs_version(void) {
  char *version = machine_read("/sys/module/nvidia_fs/version");
  if (!version && machine_has("/proc/driver/nvidia-fs")) return text_copy("loaded");
  return version;
}

void doctor_examine_storage(struct doctor *doctor) {
  char *version = nvidia_fs_version();
  char *ban = find_fallback_ban(doctor->findings);
  findings_observe(
      doctor->findings, STORAGE, "nvidia-fs module",
      text_copy(version ? version : "not loaded; only the direct path from disk to GPU needs it"));
  findings_observe(doctor->findings, STORAGE, "compatibility mode",
                   ban ? text_format("forbidden by %s", ban)
                       : text_copy("allowed: cuFile can fall back to ordinary reads and writes"));
  findings_observe(doctor->findings, STORAGE, "udev",
                   text_copy(machine_has("/run/udev/data")
                                 ? "present"
                                 : "/run/udev is missing; cuFile needs it for files on local disks"));
  if (ban && !version) {
    struct finding *finding =
        findings_add_cause(doctor->findings, KIND_SETUP, SEVERITY_WARNING, text_copy("no fallback"));
    finding->message =
        text_format("cuFile will not start: the kernel module nvidia-fs is not loaded, and %s forbids "
                    "falling back",
                    ban);
    advice_remedy(&finding->advice, text_copy("export CUFILE_ALLOW_COMPAT_MODE=true"),
                  "allow the fallback to ordinary reads and writes");
    finding->advice.request =
        text_copy("Please install and load nvidia-fs (the package nvidia-gds), which GPUDirect "
                  "Storage needs.");
  }
  free(ban);
  free(version);
}

static bool is_among(const char *word, const char *list, const char *separator) {
  struct words words = {0};
  words_split(&words, list, separator);
  bool found_it = words_has(&words, word);
  words_free(&words);
  return found_it;
}

static bool udev_knows(const struct mount *mount) {
  char *path = text_format("/run/udev/data/b%s", mount->device);
  bool knows = machine_has(path);
  free(path);
  return knows;
}

// Lists what keeps cuFile from taking the direct path between this filesystem and the GPU.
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

// Adds the finding for a filesystem that has no direct path. Paths on the same filesystem share it.
static void add_mount_finding(struct doctor *doctor, const char *path, const struct mount *mount,
                              bool is_refused, const struct words *obstacles) {
  enum severity severity = is_refused ? SEVERITY_WARNING : SEVERITY_NOTE;
  struct finding *finding =
      findings_add_cause(doctor->findings, KIND_SETUP, severity, text_format("mount %s", mount->point));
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
  LIST_EACH (obstacle, *obstacles) advice_detail(advice, "in the way of the direct path: %s", *obstacle);
}

// States whether the filesystem allows the direct path. cuFile may refuse a local one altogether if udev does
// not know its device.
static void judge_mount(struct doctor *doctor, const char *path, const struct mount *mount) {
  struct words obstacles = {0};
  add_obstacles(mount, &obstacles);
  bool is_local = !is_among(mount->type, network_filesystems, " ");
  bool is_refused = is_local && !udev_knows(mount);
  if (obstacles.count || is_refused) {
    findings_observe(doctor->findings, path, "direct path to GPU", text_copy("no"));
    add_mount_finding(doctor, path, mount, is_refused, &obstacles);
  } else {
    findings_observe(doctor->findings, path, "direct path to GPU",
                     text_copy("nothing seen stands in its way"));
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
