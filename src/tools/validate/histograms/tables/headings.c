#include "tools/validate/histograms/tables/headings.h"

#include "base/text.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

// The headings that have each meaning, as heading_key gives them, with a space on either side of each.
static const char *const keys[HEADING_COUNT] = {
    [HEADING_NAME] = " histogram histo hist name histogramname plot ",
    [HEADING_BIN] = " bin bins index binindex binnumber centre center bincentre bincenter mid ",
    [HEADING_VALUE] =
        " count counts value values content contents bincontent entries n sumw weight frequency events ",
    [HEADING_ERROR] = " error errors err binerror sigma uncertainty ",
    [HEADING_VARIANCE] = " variance variances sumw2 ",
    [HEADING_PASSED] = " passed pass numerator ",
    [HEADING_TOTAL] = " total all denominator ",
    [HEADING_MEASURE] = " mean average avg median rms std stddev sum efficiency eff ratio fraction density ",
    [HEADING_REMARK] = " remark remarks note notes comment comments description ",
};

char *heading_key(const char *heading) {
  char *key = text_copy(heading);
  char *out = key;
  // A bracket begins a unit, as in "pt [GeV]".
  for (const char *in = heading; *in && *in != '[' && *in != '('; in++)
    if (isalnum((unsigned char)*in) || *in & 0x80) *out++ = (char)tolower((unsigned char)*in);
  *out = '\0';
  return key;
}

enum heading heading_meaning(const char *heading) {
  char *key = heading_key(heading);
  char *spaced = text_format(" %s ", key);
  enum heading meaning = HEADING_UNKNOWN;
  for (enum heading each = 0; each < HEADING_COUNT; each++)
    if (keys[each] && strstr(keys[each], spaced)) meaning = each;
  free(spaced);
  free(key);
  return meaning;
}
