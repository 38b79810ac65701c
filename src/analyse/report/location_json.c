#include "analyse/report/location_json.h"

#include "analyse/report/json_fields.h"
#include "analyse/report/wording.h"

json_t *location_json(const struct report *report, const struct frame *frame) {
  json_t *object = json_object();
  if (!frame) return object;
  const struct module *module = frame->address->module;
  set_field(object, "file", frame->file ? string(wording_path(report, frame->file)) : json_null());
  set_field(object, "line", number_or_null(frame->file != NULL, frame->line));
  set_field(object, "function", string(frame->function));
  set_field(object, "module", string(wording_path(report, module->path)));
  set_field(object, "offset", number_or_null(!module->is_script, frame->address->offset));
  return object;
}
