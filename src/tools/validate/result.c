#include "tools/validate/result.h"

#include "base/json/fields.h"
#include "base/json/values.h"

const char *status_name(enum status status) {
  static const char *const names[] = {"passed",  "partly-checked", "failed",
                                      "crashed", "timed-out",      "did-not-run"};
  return names[status];
}

json_t *result_new(void) {
  json_t *result = json_pack("{sn si}", "status", "errors", 0);
  result_set(result, STATUS_PASSED, NULL, NULL);
  return result;
}

void result_set(json_t *result, enum status status, const char *cause, char *why) {
  json_object_set_new(result, "status", json_string(status_name(status)));
  json_object_set_new(result, "cause", string(cause));
  json_object_set_new(result, "why", taken_string(why));
}

enum status result_status(const json_t *result) {
  enum status status = STATUS_PASSED;
  while (status < STATUS_DID_NOT_RUN && !field_is(result, "status", status_name(status))) status++;
  return status;
}

bool result_ran(const json_t *result) { return result_status(result) < STATUS_CRASHED; }

const char *result_mishap(const json_t *result) {
  enum status status = result_status(result);
  return status == STATUS_CRASHED     ? "crashed"
         : status == STATUS_TIMED_OUT ? "timed out"
                                      : field_text(result, "cause");
}

double result_share(const json_t *result) {
  uint64_t all = field_count(result, "launches"), checked = field_count(result, "checked_launches");
  return checked < all ? (double)checked / (double)all : 1;
}

struct phrase share_text(double share) {
  struct phrase phrase = {"under 1%"};
  if (share == 0 || share >= 0.01)
    snprintf(phrase.text, sizeof phrase.text, "%d%%", (int)(100 * share + 1e-12));
  return phrase;
}
