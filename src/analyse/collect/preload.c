#include "analyse/collect/preload.h"

#include "base/text.h"
#include "format/spool.h"

#include <stdlib.h>
#include <string.h>

char *preload_without_recorder(const char *preload) {
  char *all = text_copy(preload), *others = text_copy("");
  for (char *rest = all, *each; all && (each = strtok_r(rest, ": ", &rest));)
    if (strcmp(text_file_name(each), RECORDER_FILE_NAME) != 0)
      text_append(&others, "%s%s", *others ? ":" : "", each);
  free(all);
  return others;
}
