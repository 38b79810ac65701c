// The ends of a program's output, where its answer or its complaint usually is.
#pragma once

// Removes the line breaks at the end of the text.
void lines_trim_end(char *text);

// Points at the last line of a text that does not end in a line break.
const char *lines_last(const char *text);
