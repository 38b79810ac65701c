#include "analyse/report/location_json.h"

#include "analyse/report/wording.h"
#include "base/json/values.h"

json_t *location_json(const struct report *report, const struct frame *frame) {
  if (!frame) return json_object();
  return json_pack("{so so so so so}", "file", string(frame->file ? wording_path(report, frame->file) : NULL),
                   "line", frame->file ? number(frame->line) : json_null(), "function",
                   string(frame->function), "module",
                   string(wording_path(report, frame->address->module->path)), "offset",
                   frame->address->module->is_script ? json_null() : number(frame->address->offset));
}
