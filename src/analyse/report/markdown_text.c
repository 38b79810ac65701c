#include "analyse/report/markdown_text.h"

#include "base/memory.h"
#include "base/text.h"

#include <stdlib.h>
#include <string.h>

enum { LONGEST_ENTRY = 8000, LONGEST_CODE = 300 };

// Returns a row of at least `least` backticks that is longer than any in the text, which so cannot close it.
static char *fence_for(const char *text, size_t least) {
  size_t length = least;
  const char *row = strchr(text, '`');
  while (row) {
    size_t row_length = strspn(row, "`");
    if (row_length >= length) length = row_length + 1;
    row = strchr(row + row_length, '`');
  }
  return memset(memory_zeroed(length + 1), '`', length);
}

void markdown_put_code(FILE *out, const char *text, bool is_in_table) {
  char *safe = text_escaped(*text ? text : " ", true);
  char *cut = text_shortened(safe, LONGEST_CODE);
  char *fence = fence_for(cut, 1);
  const char *padding = strchr(cut, '`') ? " " : ""; // keeps the text's own backticks apart from the fence
  fprintf(out, "%s%s", fence, padding);
  for (const char *in = cut; *in; in++) {
    if (*in == '|' && is_in_table) fputc('\\', out);
    fputc(*in, out);
  }
  fprintf(out, "%s%s", padding, fence);
  free(fence);
  free(cut);
  free(safe);
}

size_t markdown_put_block(FILE *out, char *text) {
  size_t length = strlen(text);
  if (length > LONGEST_ENTRY) length = LONGEST_ENTRY;
  while (length && (text[length] & 0xC0) == 0x80) length--; // back to the start of a UTF-8 character
  while (length && text[length - 1] == '\n') length--;
  text[length] = '\0';
  char *fence = fence_for(text, 3);
  int written = fprintf(out, "\n%stext\n%s\n%s\n", fence, text, fence);
  free(fence);
  free(text);
  return written > 0 ? (size_t)written : 0;
}

void markdown_add_block(struct markdown_blocks *blocks, char *text) {
  if (blocks->room < (size_t)3 * LONGEST_ENTRY / 2) {
    blocks->left_out++;
    free(text);
    return;
  }
  size_t bytes = markdown_put_block(blocks->out, text);
  blocks->room -= bytes < blocks->room ? bytes : blocks->room;
}

void markdown_end_blocks(const struct markdown_blocks *blocks, const char *noun, const char *elsewhere) {
  if (blocks->left_out)
    fprintf(blocks->out, "\nAnd %s; %s lists them.\n", text_count(blocks->left_out, noun).text, elsewhere);
}
