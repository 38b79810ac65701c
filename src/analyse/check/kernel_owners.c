#include "analyse/check/kernel_owners.h"

#include <fnmatch.h>

// kernel_owners.def explains each.
enum row_kind { ROW_FRAMEWORK, ROW_LAUNCHER, ROW_FOR_USER, ROW_ALWAYS, ROW_WITHOUT_LINE, ROW_WITHOUT_STACK };

static const struct row {
  enum row_kind kind;
  const char *owner, *glob;
} rows[] = {
#define FRAMEWORK(owner, path) {ROW_FRAMEWORK, owner, path},
#define LAUNCHER(path) {ROW_LAUNCHER, NULL, path},
#define FOR_USER(path) {ROW_FOR_USER, NULL, path},
#define KERNEL(owner, when, name) {ROW_##when, owner, name},
#include "analyse/check/kernel_owners.def"
};

static const struct row *row_matching(enum row_kind kind, const char *text) {
  for (size_t i = 0; i < COUNT_OF(rows); i++)
    if (rows[i].kind == kind && !fnmatch(rows[i].glob, text, FNM_EXTMATCH)) return &rows[i];
  return NULL;
}

static const char *owner_by(enum row_kind kind, const char *text) {
  const struct row *row = row_matching(kind, text);
  return row ? row->owner : NULL;
}

// The innermost frame that does more than pass the launch on, or NULL. A frame with no owner that is not
// among the user's lies inside a statically linked library, whose entry point comes further out.
static const struct frame *launching_frame(const struct site *site) {
  LIST_EACH (each, site->frames) {
    const struct frame *frame = *each;
    if (row_matching(ROW_LAUNCHER, frame->address->module->path)) continue;
    const struct owner *owner = owner_of_frame(frame);
    if (owner && owner_keeps_resources(owner)) return frame;
    LIST_EACH (users, site->user)
      if (*users == frame) return frame;
  }
  return NULL;
}

static const char *owner_of_launch(const struct frame *frame) {
  const char *path = frame->address->module->path;
  if (row_matching(ROW_FOR_USER, path)) return NULL;
  const struct owner *owner = owner_of_frame(frame);
  if (owner && owner_has_own_kernels(owner)) return owner->name;
  return owner_by(ROW_FRAMEWORK, path);
}

// The kernel's name is trusted more the less is known of the code that launched it.
const char *kernel_owner(const char *name, const struct site *launch) {
  const struct frame *frame = launch ? launching_frame(launch) : NULL;
  const char *owner = owner_by(ROW_ALWAYS, name);
  if (!owner && frame) owner = owner_of_launch(frame);
  if (!owner && !(frame && frame->file)) owner = owner_by(ROW_WITHOUT_LINE, name);
  if (!owner && !frame) owner = owner_by(ROW_WITHOUT_STACK, name);
  return owner;
}
