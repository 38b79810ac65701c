#include "analyse/collect/preload.h"

#include "base/text.h"
#include "base/words.h"
#include "format/spool.h"

#include <string.h>

char *preload_without_recorder(const char *preload) {
  struct words all = {0};
  words_split(&all, preload, ": ");
  char *others = text_copy("");
  LIST_EACH (library, all)
    if (**library && strcmp(text_file_name(*library), RECORDER_FILE_NAME) != 0)
      text_append(&others, "%s%s", *others ? ":" : "", *library);
  words_free(&all);
  return others;
}
