// A web page in one file: the shared style and script, a script of its own, and its data.
#pragma once

#include <jansson.h>
#include <stdio.h>

extern const char page_report_script[];

// Takes over `data`. Users' text belongs only there: the scripts make text nodes of it.
void page_write(FILE *out, const char *title, json_t *data, const char *script);
