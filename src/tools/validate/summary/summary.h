// The summary of a finished validation. It is one JSON document, from which each of its forms is written.
#pragma once

#include "analyse/report/printer.h"
#include "tools/validate/matrix.h"

// Every tree and cell must have its result.
json_t *summary_make(struct matrix *matrix);

void summary_write_page(const json_t *summary, FILE *out);
void summary_write_markdown(const json_t *summary, FILE *out); // it fits a comment on GitHub
void summary_write_json(const json_t *summary, FILE *out);     // without the plots and the table of marks
void summary_write_text(const json_t *summary, struct printer *printer);

// "gpu on ttbar: leaks, kernels; cpu on ttbar: leaks", for a statement. Released with free().
char *summary_where(const json_t *statement);
