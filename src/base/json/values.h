// Makes JSON values, each of which the caller owns. Bytes that are not UTF-8 become \xNN.
#pragma once

#include "base/words.h"

#include <jansson.h>
#include <stdint.h>
#include <stdio.h>

json_t *string(const char *text); // null for NULL
json_t *taken_string(char *text); // which it releases
json_t *number(uint64_t value);
json_t *real(double value); // null unless it is finite
json_t *strings(const struct words *words);

// Writes the document, and releases it.
void write_document(json_t *root, FILE *out);
