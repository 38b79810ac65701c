// What each kind of finding means, with an example. The one source is docs/kinds.md, which is built into the
// command. A kind's section there has two paragraphs, a block of code and a block of commands.
#pragma once

#include "analyse/findings/kinds.h"

struct explanation {
  char *meaning, *advice; // each is one line of Markdown, without links
  // Both are written as a diff: a line begins with '-' if it is faulty, '+' if it is the fix, or a space.
  char *program, *commands;
};

struct explanation explanation_of(enum kind kind);
void explanation_free(struct explanation *explanation);
