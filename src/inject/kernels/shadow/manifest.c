// A manifest's lines are comments, each with a letter that says what it holds:
//
//   //tTEXT       a text, with a space after it
//   //p 0 1 2 3   the fields of a source location; likewise s for a site, k for a kernel and r for a root
#include "inject/kernels/shadow/manifest.h"

#include "base/text.h"

#include <stdlib.h>
#include <string.h>

#define FIRST_LINE "\n// gputally manifest\n"
#define LAST_LINE "//.\n"

enum { PREFIX_LENGTH = 3 }; // the slashes and the letter
enum { OCTAL_DIGITS = 3 };

uint32_t manifest_add_text(struct manifest *manifest, struct slice text) {
  if (!text.length) return 0;
  void **slot = table_slot(&manifest->text_numbers, text.text, text.length);
  if (!*slot) {
    *LIST_ADD(manifest->texts) = text_format("%.*s", SLICE_FORMAT(text));
    *slot = (void *)manifest->texts.count;
  }
  return (uint32_t)(uintptr_t)*slot;
}

// ptxas takes ASCII only, so other bytes are escaped.
static void write_text(FILE *out, const char *text) {
  fputs("//t", out);
  for (const unsigned char *in = (const unsigned char *)text; *in; in++) {
    if (*in >= ' ' && *in <= '~')
      fputc(*in, out);
    else
      fprintf(out, "\\%03o", *in);
  }
  fputs(" \n", out);
}

// Every record is made of uint32_t fields only.
static void write_numbers(FILE *out, char letter, const void *record, size_t bytes) {
  const uint32_t *numbers = record;
  fprintf(out, "//%c", letter);
  for (size_t i = 0; i < bytes / sizeof *numbers; i++) fprintf(out, " %u", numbers[i]);
  fputc('\n', out);
}

void manifest_write(const struct manifest *manifest, FILE *out) {
  fputs(FIRST_LINE, out);
  LIST_EACH (text, manifest->texts) write_text(out, *text);
  LIST_EACH (location, manifest->locations) write_numbers(out, 'p', location, sizeof *location);
  LIST_EACH (site, manifest->sites) write_numbers(out, 's', site, sizeof *site);
  LIST_EACH (kernel, manifest->kernels) write_numbers(out, 'k', kernel, sizeof *kernel);
  LIST_EACH (root, manifest->roots) write_numbers(out, 'r', root, sizeof *root);
  fputs(LAST_LINE, out);
}

static bool starts_with_octal(const char *in, const char *end) {
  return end - in >= OCTAL_DIGITS && strspn(in, "01234567") >= OCTAL_DIGITS;
}

// A backslash is followed by three octal digits, or else by a character that stands for itself.
static char *read_text(const char *in, const char *end) {
  char *text = memory_zeroed((size_t)(end - in) + 1);
  for (char *out = text; in < end; out++) {
    bool is_escaped = *in == '\\' && in + 1 < end;
    if (is_escaped) in++;
    if (is_escaped && starts_with_octal(in, end)) {
      *out = (char)((in[0] - '0') << 6 | (in[1] - '0') << 3 | (in[2] - '0'));
      in += OCTAL_DIGITS;
    } else {
      *out = *in;
      in++;
    }
  }
  return text;
}

static void read_numbers(const char *in, void *record, size_t bytes) {
  uint32_t *numbers = record;
  for (size_t i = 0; i < bytes / sizeof *numbers && *in == ' '; i++) {
    char *after;
    numbers[i] = (uint32_t)strtoul(in, &after, 10);
    in = after;
  }
}

static void read_line(struct manifest *manifest, const char *line, const char *end) {
  const char *body = line + PREFIX_LENGTH;
  switch (line[PREFIX_LENGTH - 1]) {
  case 't': *LIST_ADD(manifest->texts) = read_text(body, end - 1); break;
  case 'p': read_numbers(body, LIST_ADD(manifest->locations), sizeof(struct manifest_location)); break;
  case 's': read_numbers(body, LIST_ADD(manifest->sites), sizeof(struct manifest_site)); break;
  case 'k': read_numbers(body, LIST_ADD(manifest->kernels), sizeof(struct manifest_kernel)); break;
  case 'r': read_numbers(body, LIST_ADD(manifest->roots), sizeof(struct manifest_root)); break;
  default: break;
  }
}

// Whether every number refers to something that exists. A caller comes before its callee, so there is no
// cycle.
static bool is_consistent(const struct manifest *manifest) {
  size_t texts = manifest->texts.count;
  for (size_t i = 0; i < manifest->locations.count; i++) {
    const struct manifest_location *location = &manifest->locations.items[i];
    if (location->caller > i || location->function > texts || location->file > texts) return false;
  }
  LIST_EACH (site, manifest->sites)
    if (site->location > manifest->locations.count || site->kernel > texts || site->variable > texts)
      return false;
  LIST_EACH (kernel, manifest->kernels)
    if (kernel->name > texts || kernel->unchecked_instruction > texts || kernel->why_unchecked > texts)
      return false;
  LIST_EACH (root, manifest->roots)
    if (root->kernel > texts) return false;
  return true;
}

// The program's own text may hold what looks like a manifest, so it is the last one that counts.
static const char *find_start(const char *ptx) {
  const char *start = NULL;
  for (const char *found = strstr(ptx, FIRST_LINE); found; found = strstr(start, FIRST_LINE))
    start = found + strlen(FIRST_LINE);
  return start;
}

bool manifest_read(struct manifest *manifest, const char *ptx) {
  *manifest = (struct manifest){0};
  const char *line = find_start(ptx);
  if (!line) return false;
  for (const char *end = strchr(line, '\n'); end && end - line > PREFIX_LENGTH; end = strchr(line, '\n')) {
    read_line(manifest, line, end);
    line = end + 1;
  }
  return !strcmp(line, LAST_LINE) && is_consistent(manifest);
}

void manifest_free(struct manifest *manifest) {
  LIST_EACH (text, manifest->texts) free(*text);
  free(manifest->texts.items);
  free(manifest->locations.items);
  free(manifest->sites.items);
  free(manifest->kernels.items);
  free(manifest->roots.items);
  table_free(&manifest->text_numbers, NULL);
}
