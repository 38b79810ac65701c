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

json_t *html_findings(struct html_data *data);
json_t *html_memory(struct html_data *data);
