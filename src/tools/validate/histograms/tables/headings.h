// What a column's heading says that the column holds.
#pragma once

enum heading {
  HEADING_UNKNOWN,
  HEADING_NAME, // of a histogram
  HEADING_BIN,  // a bin's number or centre
  HEADING_VALUE,
  HEADING_ERROR,
  HEADING_VARIANCE,
  HEADING_PASSED,
  HEADING_TOTAL,
  HEADING_MEASURE, // a mean or the like
  HEADING_REMARK,
  HEADING_COUNT
};

// The heading in lower case, without units, spaces or punctuation. Released with free().
char *heading_key(const char *heading);
enum heading heading_meaning(const char *heading);
