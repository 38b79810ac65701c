#include "analyse/report/printer.h"

#include "base/memory.h"
#include "base/text.h"

#include <stdlib.h>

void put(struct printer *printer, const char *colour, const char *format, ...) {
  va_list arguments;
  va_start(arguments, format);
  char *raw = text_format_list(format, arguments);
  va_end(arguments);
  char *safe = text_escaped(raw, true);
  if (colour && printer->colour)
    fprintf(printer->out, "\033[%sm%s\033[0m", colour, safe);
  else
    fputs(safe, printer->out);
  free(safe);
  free(raw);
}

void end_line(struct printer *printer) { fputc('\n', printer->out); }

void put_line(struct printer *printer, const char *colour, const char *label, char *text) {
  put(printer, colour, "%s", label);
  put(printer, NULL, "%s", text);
  end_line(printer);
  free(text);
}

struct printer *printer_to_string(struct string_printer *string, const struct report *report) {
  string->printer = (struct printer){.report = report, .out = open_memstream(&string->text, &string->bytes)};
  if (!string->printer.out) memory_exhausted();
  return &string->printer;
}

char *printer_text(struct string_printer *string) {
  if (fclose(string->printer.out)) memory_exhausted();
  return string->text;
}
