// Puts users' text into Markdown as code, where nothing is a link, a tag or a mention.
#pragma once

#include <stdbool.h>
#include <stdio.h>

// A comment on GitHub holds 65,536 characters. This is what a report's main list may take of them.
enum { MARKDOWN_ROOM = 45000 };

// The last line of a report. By it, a later run can tell whether the user has added text of their own.
#define MARKDOWN_END "[//]: # (end of gputally's report)"

// The text must be fit for a terminal. It is taken over, and cut if it is long. Gives how many bytes that
// took.
size_t markdown_put_block(FILE *out, char *text);

// Any text, within a line or a cell of a table. It is cut if it is long.
void markdown_put_code(FILE *out, const char *text, bool is_in_table);

// As many blocks as there is room for.
struct markdown_blocks {
  FILE *out;
  size_t room, left_out;
};
void markdown_add_block(struct markdown_blocks *blocks, char *text);
// "And 3 more findings; `--json` lists them."
void markdown_end_blocks(const struct markdown_blocks *blocks, const char *noun, const char *elsewhere);
