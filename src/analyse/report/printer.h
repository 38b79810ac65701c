// Writes the text reports. Everything goes through here, so nothing of the user's can steer the terminal.
#pragma once

#include <stdbool.h>
#include <stdio.h>

#define BOLD "1"
#define DIM "2"
#define RED "1;31"
#define GREEN "1;32"
#define YELLOW "1;33"
#define BLUE "1;34"
#define CYAN "1;36"

struct printer {
  const struct report *report; // may be NULL where nothing needs it
  FILE *out;
  bool colour;
};

// `colour` may be NULL.
void put(struct printer *printer, const char *colour, const char *format, ...)
    __attribute__((format(printf, 3, 4)));
void end_line(struct printer *printer);
// The colour is the label's. Takes over `text`.
void put_line(struct printer *printer, const char *colour, const char *label, char *text);

// A printer without colour, which writes to a string. printer_text ends it, and gives that to the caller.
struct string_printer {
  struct printer printer;
  char *text;
  size_t bytes;
};
struct printer *printer_to_string(struct string_printer *string, const struct report *report);
char *printer_text(struct string_printer *string);
