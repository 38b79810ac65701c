// Numbers as people and spreadsheets write them: 1,234.5 and 1.234,5 and 1 234,5 and 12% and (3), and as
// Python prints them: np.float64(1.5).
#pragma once

#include <stdbool.h>

enum reading { NOT_A_NUMBER, A_NUMBER, AMBIGUOUS };

// `mark` is the decimal mark of the text's file: '.' or ',', or 0 if that is not known. It decides only where
// the text itself cannot, as for 1,234.
enum reading numbers_read(const char *text, char mark, double *number);

// The decimal mark that this text shows its file to have, or 0.
char numbers_mark(const char *text);

// A number that may have an uncertainty and a unit: "1.0±0.1", "3ms", "2.5 +/- 0.1 GeV".
struct quantity {
  double value, error;
  bool has_error;
  const char *unit; // points into the text; empty if there is none
};
enum reading numbers_read_quantity(const char *text, char mark, struct quantity *quantity);
