#include "inject/kernels/host/images.h"

#include "base/rangemap.h"
#include "format/kernel_gaps.h"
#include "inject/kernels/host/filter.h"
#include "inject/kernels/host/recorder.h"
#include "runtimes/cuda/cubin.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static struct table images; // by name
static struct table kernel_names;
static struct rangemap units; // by first site
static uint32_t next_site = 1;

struct digest images_unit_id(const struct digest *image_name, size_t index) {
  return digest_of((struct slice){(const char *)&index, sizeof index}, image_name);
}

struct phrase images_state_name(const struct digest *unit_id) {
  struct phrase name;
  snprintf(name.text, sizeof name.text, "__gputally_%s", unit_id->text);
  return name;
}

const char *images_why_left_out(const left_out_list *left_out, const char *kernel) {
  LIST_EACH (each, *left_out)
    if (!strcmp(each->name, kernel)) return each->why;
  return NULL;
}

void images_free_left_out(left_out_list *left_out) {
  LIST_EACH (kernel, *left_out) {
    free(kernel->name);
    free(kernel->why);
  }
  free(left_out->items);
}

struct checked_unit *image_add_unit(struct image *image, const struct digest *image_name, const char *file) {
  struct checked_unit *unit = NEW(struct checked_unit);
  unit->id = images_unit_id(image_name, image->units.count);
  unit->file = file;
  unit->is_machine_code = image->is_machine_code;
  *LIST_ADD(image->units) = unit;
  return unit;
}

struct image *images_named(const struct digest *name) {
  return table_get(&images, name, sizeof *name);
}

// CuPy compiles from a temporary file. It is told to keep a copy, of the same name, in the cache that it is
// given.
static void point_to_lasting_sources(struct manifest *manifest) {
  const char *cache = recorder->control()->kernel_cache;
  LIST_EACH (text, manifest->texts) {
    if (!*cache || (!text_ends_with(*text, ".cubin.cu") && !text_ends_with(*text, ".ltoir.cu"))) continue;
    char *copy = text_format("%s/cupy/%s", cache, text_file_name(*text));
    if (access(copy, F_OK)) {
      free(copy);
      continue;
    }
    free(*text);
    *text = copy;
  }
}

void images_add(const struct digest *name, struct image *image) {
  *table_slot(&images, name, sizeof *name) = image;
  LIST_EACH (each, image->units) {
    struct checked_unit *unit = *each;
    point_to_lasting_sources(&unit->manifest);
    // With one more, even a unit that has no sites gets a first site of its own.
    unit->first_site = images_reserve_sites(unit->manifest.sites.count + 1);
    rangemap_put(&units, unit->first_site, unit);
  }
}

struct image *images_unchecked(const char *why) {
  struct digest name = digest_of_text(why, NULL);
  struct image *image = images_named(&name);
  if (image) return image;
  image = NEW(struct image);
  image->why_unchecked = text_copy(why);
  images_add(&name, image);
  return image;
}

size_t image_count_checked_kernels(const struct image *image) {
  size_t count = 0;
  LIST_EACH (unit, image->units)
    LIST_EACH (kernel, (*unit)->manifest.kernels)
      if (kernel->name && kernel->is_checked) count++;
  return count;
}

void image_drop_code(struct image *image) {
  LIST_EACH (unit, image->units) {
    manifest_free(&(*unit)->manifest);
    free(*unit);
  }
  image->units.count = 0;
  free(image->cubin.bytes);
  image->cubin = (struct unit_code){0};
}

void image_free(struct image *image) {
  image_drop_code(image);
  free(image->units.items);
  images_free_left_out(&image->left_out);
  free(image->why_unchecked);
  free(image->why_not_ptx);
  free(image);
}

// An entry without a kernel's name speaks of the unit's functions, which any kernel may call.
static bool concerns(const struct kernel *kernel, const struct manifest *manifest, uint32_t name) {
  return !name || !strcmp(manifest_text(manifest, name), kernel->name);
}

// `instruction` becomes an example of those whose accesses are not checked: one that writes, if there is one.
static void learn_from(struct kernel *kernel, const struct manifest *manifest, const char **instruction) {
  LIST_EACH (entry, manifest->kernels) {
    if (!concerns(kernel, manifest, entry->name)) continue;
    if (entry->name) kernel->is_checked = entry->is_checked;
    if (entry->writes_unseen || (entry->unchecked_instruction && !*instruction))
      *instruction = manifest_text(manifest, entry->unchecked_instruction);
    if (entry->writes_unseen) kernel->writes_unseen = true;
    if (entry->launches) kernel->launches_kernels = true;
    kernel->flag_uses |= entry->flag_uses;
  }
  LIST_EACH (root, manifest->roots) {
    if (!concerns(kernel, manifest, root->kernel)) continue;
    if (root->is_argument)
      *LIST_ADD(kernel->pointer_arguments) = *root;
    else
      kernel->has_other_pointers = true;
  }
}

// A kernel can launch only those of its own image, but the manifest does not say which. So it takes on the
// gaps of all.
static void learn_from_children(struct kernel *kernel, const struct manifest *manifest,
                                const char **instruction) {
  LIST_EACH (child, manifest->kernels) {
    if (!child->is_checked) kernel->may_launch_unchecked = true;
    kernel->flag_uses |= child->flag_uses;
    if (child->writes_unseen) *instruction = manifest_text(manifest, child->unchecked_instruction);
    if (!child->is_checked || child->writes_unseen) kernel->writes_unseen = true;
  }
}

static char *why_not_patched(const struct kernel *kernel) {
  const struct image *image = kernel->image;
  const char *why = images_why_left_out(&image->left_out, kernel->name);
  if (!why) why = text_or(image->why_unchecked, "its image does not list it");
  if (!image->why_not_ptx) return text_format("its machine code is not patched, because %s", why);
  return text_format("%s. Nor is its machine code patched, because %s", image->why_not_ptx, why);
}

static char *why_not_wholly_checked(const struct kernel *kernel, const char *instruction) {
  const struct image *image = kernel->image;
  const char *why = filter_leaves_out(recorder->control(), kernel->name);
  if (why) return text_copy(why);
  if (image->is_machine_code && !kernel->is_checked) return why_not_patched(kernel);
  why = images_why_left_out(&image->left_out, kernel->name);
  if (why) return text_format(CHECKS_NOT_ADDED "%s", why);
  if (image->why_unchecked) return text_copy(image->why_unchecked);
  if (!kernel->is_checked) return text_copy("its object has no PTX");
  if (image->has_unchecked_part)
    return text_copy(KERNEL_IS_PARTLY_CHECKED "but not the code without PTX that it is linked with");
  if (kernel->may_launch_unchecked)
    return text_copy(KERNEL_IS_PARTLY_CHECKED "but it may launch a kernel that is not");
  if (instruction)
    return text_format(KERNEL_IS_PARTLY_CHECKED "except for the accesses of instructions such as %s",
                       instruction);
  return NULL;
}

static struct kernel *new_kernel(const struct image *image, const char *name) {
  struct kernel *kernel = NEW(struct kernel);
  kernel->name = table_text(&kernel_names, name);
  kernel->image = image;
  const char *instruction = NULL;
  LIST_EACH (unit, image->units) learn_from(kernel, &(*unit)->manifest, &instruction);
  if (kernel->launches_kernels)
    LIST_EACH (unit, image->units) learn_from_children(kernel, &(*unit)->manifest, &instruction);
  if (!kernel->is_checked || image->has_unchecked_part) kernel->writes_unseen = true;
  if (image->has_unchecked_part) kernel->flag_uses |= FLAG_ORDERS | FLAG_MAY_WAIT;
  kernel->is_machine_code = kernel->is_checked && image->is_machine_code;

  kernel->what_is_unchecked = why_not_wholly_checked(kernel, instruction);
  if (kernel->is_checked && kernel->writes_unseen)
    text_append(&kernel->what_is_unchecked, ", so all memory counts as written once it runs");
  if (kernel->what_is_unchecked)
    recorder->log("kernel checker: left out of kernel %s: %s", name, kernel->what_is_unchecked);
  return kernel;
}

const struct kernel *image_kernel(struct image *image, const char *name) {
  void **slot = table_slot(&image->kernels, name, strlen(name));
  if (!*slot) *slot = new_kernel(image, name);
  return *slot;
}

bool image_may_recurse(const struct image *image) {
  LIST_EACH (unit, image->units)
    LIST_EACH (kernel, (*unit)->manifest.kernels)
      if (kernel->may_recurse) return true;
  return cubin_has_unbounded_stack((struct slice){image->cubin.bytes, image->cubin.length});
}

bool image_has_unit(const struct image *image, const struct checked_unit *unit) {
  LIST_EACH (each, image->units)
    if (*each == unit) return true;
  return false;
}

uint32_t images_reserve_sites(size_t count) {
  uint32_t first = next_site;
  next_site += (uint32_t)count;
  return first;
}

struct checked_site images_find_site(uint32_t number) {
  const struct checked_unit *unit = rangemap_at_or_below(&units, number).value;
  if (!unit) return (struct checked_site){0};
  size_t index = number - unit->first_site;
  if (index >= unit->manifest.sites.count) return (struct checked_site){0};
  return (struct checked_site){unit, &unit->manifest.sites.items[index]};
}
