#include "inject/kernels/ptx/sites.h"

#include "inject/kernels/ptx/tag_plan.h"
#include "inject/kernels/shadow/protocol.h"

enum { MOST_FRAMES = 64 };

// A function that is called only once is as good as inlined there. That finds the user's line in a -G build,
// where even atomicAdd is a call.
static uint32_t calling_line(const struct writer *writer, const struct line *line) {
  if (line->inlined_at) return line->inlined_at;
  const struct statement *call = writer->analysis->only_calls[line->function];
  return call ? call->line : 0;
}

static struct slice function_name_of(const struct unit *unit, const struct line *line) {
  if (line->label.length) return lines_inlined_function(&unit->lines, line);
  return unit->functions.items[line->function].name;
}

// Gives a line's number among the manifest's locations, adding it and its callers if they are new.
static uint32_t location_of(struct writer *writer, uint32_t line_index, size_t depth) {
  if (!line_index || depth == MOST_FRAMES) return 0;
  if (writer->locations[line_index]) return writer->locations[line_index];
  const struct lines *lines = &writer->unit->lines;
  const struct line *line = &lines->all.items[line_index];
  struct manifest *manifest = &writer->manifest;

  struct manifest_location location = {.line = (uint32_t)line->number};
  location.caller = location_of(writer, calling_line(writer, line), depth + 1);
  location.function = manifest_add_text(manifest, function_name_of(writer->unit, line));
  location.file = manifest_add_text(manifest, lines_path(lines, line));
  *LIST_ADD(manifest->locations) = location;
  writer->locations[line_index] = (uint32_t)manifest->locations.count;
  return writer->locations[line_index];
}

uint32_t sites_add(struct writer *writer, const struct statement *statement, struct manifest_site site) {
  site.location = location_of(writer, statement->line, 0);
  if (writer->function->is_kernel) site.kernel = manifest_add_text(&writer->manifest, writer->function->name);
  *LIST_ADD(writer->manifest.sites) = site;
  return (uint32_t)writer->manifest.sites.count - 1;
}

struct manifest_site sites_describe(struct writer *writer, const struct access *access) {
  struct slice variable = unit_name(writer->unit, access->region.variable)->text;
  return (struct manifest_site){.variable = manifest_add_text(&writer->manifest, variable),
                                .bytes = access->needed_bytes,
                                .how = tag_plan_how(writer, access)};
}

void sites_add_proven_stores(struct writer *writer, const struct statement *statement) {
  struct accesses accesses = accesses_of(writer->analysis, statement);
  for (size_t i = 0; i < accesses.count; i++) {
    const struct access *access = &accesses.items[i];
    bool is_to_global =
        (access->how & HOW_WRITES) && !(access->how & (HOW_SHARED | HOW_LOCAL | HOW_IN_ARGUMENT));
    if (access->is_proven && is_to_global && access->bytes >= sizeof(uint64_t))
      sites_add(writer, statement, sites_describe(writer, access));
  }
}
