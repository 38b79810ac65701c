#include "inject/kernels/host/programs.h"

#include "base/rangemap.h"
#include "format/kernel_gaps.h"
#include "inject/kernels/host/driver.h"
#include "inject/kernels/host/filter.h"

#include <stdlib.h>
#include <string.h>

static struct table programs, kernel_names;
static struct rangemap units; // by first site
static uint32_t next_site = 1;

struct phrase programs_state_name(const struct digest *id) {
  struct phrase name;
  snprintf(name.text, sizeof name.text, "__gputally_%s", id->text);
  return name;
}

struct program *programs_named(const struct digest *name) {
  return table_get(&programs, name, sizeof *name);
}

void programs_add(const struct digest *name, struct program *program) {
  *table_slot(&programs, name, sizeof *name) = program;
  LIST_EACH (unit, program->units) {
    (*unit)->first_site = programs_reserve_sites((*unit)->manifest.sites.count + 1);
    rangemap_put(&units, (*unit)->first_site, *unit);
  }
}

struct program *programs_unchecked(const char *why) {
  struct digest name = digest_of_text(why, NULL);
  struct program *program = programs_named(&name);
  if (program) return program;
  program = NEW(struct program);
  program->why_unchecked = text_format("%s", why);
  programs_add(&name, program);
  return program;
}

void program_free(struct program *program) {
  LIST_EACH (unit, program->units) {
    manifest_free(&(*unit)->manifest);
    free((*unit)->text);
    free(*unit);
  }
  free(program->units.items);
  free(program->cubin);
  free(program);
}

// An entry without a name speaks of the unit's functions, which any kernel may call.
static void learn_from(struct kernel *kernel, const struct manifest *manifest, const char **instruction) {
  LIST_EACH (entry, manifest->kernels) {
    if (entry->name && strcmp(manifest_text(manifest, entry->name), kernel->name) != 0) continue;
    if (entry->name) kernel->is_checked = entry->is_checked;
    if (entry->writes_unseen || (entry->unchecked_instruction && !*instruction))
      *instruction = manifest_text(manifest, entry->unchecked_instruction);
    kernel->writes_unseen |= entry->writes_unseen;
    kernel->may_recurse |= entry->may_recurse;
    kernel->launches |= entry->launches;
  }
  LIST_EACH (root, manifest->roots) {
    if (root->kernel && strcmp(manifest_text(manifest, root->kernel), kernel->name) != 0) continue;
    if (root->is_argument) *LIST_ADD(kernel->roots) = *root;
    kernel->loads_roots |= !root->is_argument;
  }
}

static void describe_kernel(struct kernel *kernel, const struct program *program) {
  const char *instruction = NULL;
  LIST_EACH (unit, program->units) learn_from(kernel, &(*unit)->manifest, &instruction);
  kernel->writes_unseen |= !kernel->is_checked || program->has_unchecked_part;
  if (!filter_matches(recorder->control()->kernel_filter, kernel->name))
    kernel->shortfall = text_copy(KERNEL_IS_FILTERED_OUT);
  else if (!kernel->is_checked)
    kernel->shortfall =
        text_format("%s", program->why_unchecked ? program->why_unchecked : "its object has no PTX");
  else if (program->has_unchecked_part)
    kernel->shortfall =
        text_format(KERNEL_IS_PARTLY_CHECKED "but not the code without PTX that it is linked with");
  else if (instruction)
    kernel->shortfall = text_format(
        KERNEL_IS_PARTLY_CHECKED "except for the accesses of instructions such as %s", instruction);
  if (kernel->is_checked && kernel->writes_unseen)
    text_append(&kernel->shortfall, ", so all memory counts as written once it runs");
}

struct kernel *program_kernel(struct program *program, const char *name) {
  void **slot = table_slot(&program->kernels, name, strlen(name));
  if (!*slot) {
    struct kernel *kernel = *slot = NEW(struct kernel);
    *kernel = (struct kernel){.name = table_text(&kernel_names, name), .program = program};
    describe_kernel(kernel, program);
  }
  return *slot;
}

bool program_has_unit(const struct program *program, const struct rewritten *unit) {
  LIST_EACH (each, program->units)
    if (*each == unit) return true;
  return false;
}

uint32_t programs_reserve_sites(size_t count) {
  next_site += (uint32_t)count;
  return next_site - (uint32_t)count;
}

const struct manifest_site *programs_site(uint32_t number, const struct rewritten **unit) {
  const struct rewritten *holder = *unit = rangemap_at_or_below(&units, number).value;
  size_t index = holder ? number - holder->first_site : 0;
  return holder && index < holder->manifest.sites.count ? &holder->manifest.sites.items[index] : NULL;
}
