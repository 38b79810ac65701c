// Links from the summaries to a cell's report, plots and log.
#pragma once

#include "base/error.h"

#include <jansson.h>
#include <stdio.h>

// Gives each mark of the summary's table its "links". Each has a "name", and an "href" that leads from the
// output folder.
void links_add_to_marks(json_t *summary);

// The links of the first cell that a statement is about, or NULL if it is about none.
const json_t *links_of_statement(const json_t *summary, const json_t *statement);

// Whether `url` can stand for the output folder in a summary that is published.
bool links_check_base_url(const char *url, struct error *error);

// Writes one link. `base_url` is where the output folder is published, or NULL for a relative link. `name` is
// in gputally's words alone.
void links_put_one(FILE *out, const char *base_url, const char *name, const char *href);

// Writes " ([report](...), [log](...))", or nothing if there are no links.
void links_put_list(FILE *out, const char *base_url, const json_t *links);
