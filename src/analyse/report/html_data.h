// What the HTML report's script is given. Frames and stacks are kept once, and named by their index.
#pragma once

#include "analyse/report/reports.h"

// It starts zeroed but for `report` and the three arrays, which are the document's.
struct html_data {
  const struct report *report;
  json_t *frames, *stacks, *sources;
  struct table frame_numbers, stack_numbers, source_numbers;
};

json_t *html_stack(struct html_data *data, const struct site *site);
json_t *html_frame(struct html_data *data, const struct frame *frame); // null for NULL
// Adds the source lines round a frame to its file's entry in `sources`. Returns that entry's index and the
// frame's line, or null if the source is not known.
json_t *html_excerpt(struct html_data *data, const struct frame *frame);
// Appends that excerpt to the frame's entry in `frames`, unless it is there already.
void html_add_frame_source(struct html_data *data, const struct frame *frame);

json_t *html_findings(struct html_data *data);
json_t *html_memory(struct html_data *data);
