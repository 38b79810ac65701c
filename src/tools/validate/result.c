#include "tools/validate/result.h"

#include "base/json/fields.h"
#include "base/json/values.h"

static const struct {
  const char *name;
  bool ran; // to its end, so that its findings and output can be judged
} statuses[STATUS_COUNT] = {
    [STATUS_PASSED] = {"passed", true},        [STATUS_PARTLY_CHECKED] = {"partly-checked", true},
    [STATUS_FAILED] = {"failed", true},        [STATUS_CRASHED] = {"crashed", false},
    [STATUS_TIMED_OUT] = {"timed-out", false}, [STATUS_DID_NOT_RUN] = {"did-not-run", false},
};

json_t *result_new(void) {
  json_t *result = json_pack("{sn si}", "status", "errors", 0);
  result_set(result, STATUS_PASSED, NULL, NULL);
  return result;
}

void result_set(json_t *result, enum status status, const char *cause, char *why) {
  json_object_set_new(result, "status", json_string(statuses[status].name));
  json_object_set_new(result, "cause", string(cause));
  json_object_set_new(result, "why", taken_string(why));
}

enum status result_status(const json_t *result) {
  for (enum status status = 0; status < STATUS_COUNT; status++)
    if (field_is(result, "status", statuses[status].name)) return status;
  return STATUS_DID_NOT_RUN;
}

bool result_ran(const json_t *result) { return statuses[result_status(result)].ran; }

const char *result_failure(const json_t *result) {
  switch (result_status(result)) {
  case STATUS_CRASHED: return "crashed";
  case STATUS_TIMED_OUT: return "timed out";
  default: return field_text(result, "cause");
  }
}

double result_share(const json_t *result) {
  uint64_t all = field_count(result, "launches");
  uint64_t checked = field_count(result, "checked_launches");
  if (checked >= all) return 1;
  return (double)checked / (double)all;
}

struct phrase share_text(double share) {
  struct phrase phrase = {"under 1%"};
  if (share == 0 || share >= 0.01)
    snprintf(phrase.text, sizeof phrase.text, "%d%%", (int)(100 * share + 1e-12));
  return phrase;
}
