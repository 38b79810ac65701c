#include "inject/kernels/host/places.h"

#include <string.h>

static struct table by_stack;
static LIST(struct place *) places;
static struct rangemap copies;

struct place *places_of(const struct checked_call *call, const struct kernel *kernel) {
  uint64_t key[] = {WORD(kernel), recorder->stack_of(call)};
  void **slot = table_slot(&by_stack, key, sizeof key);
  if (*slot) return *slot;
  struct place *place = NEW(struct place);
  *LIST_ADD(places) = *slot = place;
  *place = (struct place){places.count, kernel, .period = 0};
  recorder->record_place(call, &(struct event){.call_site.number = place->number});
  // The analysis tells whose the kernel is by the place that comes just before this in the recording.
  if (kernel && kernel->shortfall) report_unchecked(GAP_KERNEL, kernel->name, kernel->shortfall);
  return place;
}

void places_note_launch(struct place *place, const struct context *context, struct shape shape) {
  bool adds = place->is_in_graph ? place->period
                                 : place->context == context->serial && place->period == context->period;
  place->shape.threads = !adds || place->shape.threads == shape.threads ? shape.threads : 0;
  place->shape.grid_width = !adds || place->shape.grid_width == shape.grid_width ? shape.grid_width : 0;
  place->context = context->serial;
  place->period = context->period;
}

const struct place *places_numbered(uint64_t number) { return number ? places.items[number - 1] : NULL; }

uint32_t places_site_of_copy(const struct checked_call *call) {
  struct place *place = places_of(call, NULL);
  if (!place->site) rangemap_put(&copies, place->site = programs_reserve_sites(1), place);
  return place->site;
}

const struct place *places_copy_at(uint32_t site) { return rangemap_get(&copies, site); }

// A kernel that a kernel launched matches only loosely: by its program.
enum fit { FITS_NOT, FITS_PROGRAM, FITS_KERNEL, FITS_SHAPE };

static enum fit fit_of(const struct place *place, const struct rewritten *unit, const char *kernel,
                       struct shape shape) {
  if (!place->kernel || !program_has_unit(place->kernel->program, unit)) return FITS_NOT;
  if (kernel && strcmp(kernel, place->kernel->name) != 0) return FITS_PROGRAM;
  bool same_shape = (!place->shape.threads || place->shape.threads == shape.threads) &&
                    (!place->shape.grid_width || place->shape.grid_width == shape.grid_width);
  return same_shape ? FITS_SHAPE : FITS_KERNEL;
}

const struct place *places_match(const struct context *context, const struct rewritten *unit,
                                 const char *kernel, struct shape shape, struct kernel_fault *fault) {
  enum fit best = FITS_PROGRAM;
  size_t count = 0;
  LIST_EACH (each, places) {
    const struct place *place = *each;
    bool may_run =
        place->is_in_graph || (place->context == context->serial && place->period == context->period);
    enum fit fit = may_run ? fit_of(place, unit, kernel, shape) : FITS_NOT;
    if (fit > best) memset(fault->launches, 0, sizeof fault->launches);
    if (fit > best) best = fit, count = 0;
    if (fit == best && count < FAULT_MOST_LAUNCHES) fault->launches[count++] = place->number;
  }
  return places_numbered(fault->launches[0]);
}
