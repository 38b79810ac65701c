#include "inject/kernels/shadow/manifest.h"

#include "base/text.h"

#include <stdlib.h>
#include <string.h>

#define FIRST_LINE "\n// gputally manifest\n"
#define LAST_LINE "//.\n"

uint32_t manifest_add_text(struct manifest *manifest, struct slice text) {
  if (!text.length) return 0;
  void **slot = table_slot(&manifest->text_numbers, text.text, text.length);
  if (!*slot) {
    *LIST_ADD(manifest->texts) = text_format("%.*s", SLICE_FORMAT(text));
    *slot = (void *)manifest->texts.count;
  }
  return (uint32_t)(uintptr_t)*slot;
}

static void write_numbers(FILE *out, char letter, const void *record, size_t bytes) {
  fprintf(out, "//%c", letter);
  for (size_t i = 0; i < bytes / sizeof(uint32_t); i++) fprintf(out, " %u", ((const uint32_t *)record)[i]);
  fputc('\n', out);
}

void manifest_write(const struct manifest *manifest, FILE *out) {
  fputs(FIRST_LINE, out);
  LIST_EACH (text, manifest->texts) {
    fputs("//t", out);
    for (const unsigned char *in = (unsigned char *)*text; *in; in++) // ptxas takes ASCII only
      fprintf(out, *in < ' ' || *in > '~' ? "\\%03o" : "%c", *in);
    fputs(" \n", out);
  }
  LIST_EACH (place, manifest->places) write_numbers(out, 'p', place, sizeof *place);
  LIST_EACH (site, manifest->sites) write_numbers(out, 's', site, sizeof *site);
  LIST_EACH (kernel, manifest->kernels) write_numbers(out, 'k', kernel, sizeof *kernel);
  LIST_EACH (root, manifest->roots) write_numbers(out, 'r', root, sizeof *root);
  fputs(LAST_LINE, out);
}

static char *unescaped(const char *in, const char *end) {
  char *text = memory_zeroed((size_t)(end - in) + 1);
  for (char *out = text; in < end; out++) {
    bool escaped = *in == '\\' && in + 1 < end;
    in += escaped;
    if (escaped && end - in >= 3 && strspn(in, "01234567") >= 3) {
      *out = (char)((in[0] - '0') << 6 | (in[1] - '0') << 3 | (in[2] - '0'));
      in += 3;
    } else {
      *out = *in++;
    }
  }
  return text;
}

static void read_numbers(const char *in, void *record, size_t bytes) {
  for (size_t i = 0; i < bytes / sizeof(uint32_t) && *in == ' '; i++)
    ((uint32_t *)record)[i] = (uint32_t)strtoul(in, (char **)&in, 10);
}

static bool is_consistent(const struct manifest *manifest) {
  size_t texts = manifest->texts.count;
  LIST_EACH (place, manifest->places)
    if (place->caller > (size_t)(place - manifest->places.items) || place->function > texts ||
        place->file > texts)
      return false;
  LIST_EACH (site, manifest->sites)
    if (site->place > manifest->places.count || site->kernel > texts || site->variable > texts) return false;
  LIST_EACH (kernel, manifest->kernels)
    if (kernel->name > texts || kernel->unchecked_instruction > texts) return false;
  LIST_EACH (root, manifest->roots)
    if (root->kernel > texts) return false;
  return true;
}

bool manifest_read(struct manifest *manifest, const char *ptx) {
  *manifest = (struct manifest){0};
  const char *line = NULL;
  for (const char *found = ptx; (found = strstr(found, FIRST_LINE));) line = found += strlen(FIRST_LINE);
  for (const char *end; line && (end = strchr(line, '\n')) && end - line > 3; line = end + 1) {
    if (line[2] == 't') *LIST_ADD(manifest->texts) = unescaped(line + 3, end - 1);
    if (line[2] == 'p') read_numbers(line + 3, LIST_ADD(manifest->places), sizeof(struct manifest_place));
    if (line[2] == 's') read_numbers(line + 3, LIST_ADD(manifest->sites), sizeof(struct manifest_site));
    if (line[2] == 'k') read_numbers(line + 3, LIST_ADD(manifest->kernels), sizeof(struct manifest_kernel));
    if (line[2] == 'r') read_numbers(line + 3, LIST_ADD(manifest->roots), sizeof(struct manifest_root));
  }
  return line && !strcmp(line, LAST_LINE) && is_consistent(manifest);
}

void manifest_free(struct manifest *manifest) {
  LIST_EACH (text, manifest->texts) free(*text);
  free(manifest->texts.items);
  free(manifest->places.items);
  free(manifest->sites.items);
  free(manifest->kernels.items);
  free(manifest->roots.items);
  table_free(&manifest->text_numbers, NULL);
}
