#include "inject/kernels/host/call_sites.h"

#include "format/kernel_gaps.h"

#include <stdlib.h>
#include <string.h>

static LIST(struct call_site *) call_sites; // in the order of their numbers
static struct table by_kernel_and_stack;
static struct rangemap by_copy_site;

static void report_machine_code(const struct kernel *kernel) {
  char *why =
      text_format(KERNEL_IS_PATCHED "%s", text_or(kernel->image->why_not_ptx, "--instrument asked for it"));
  report_unchecked(GAP_KERNEL, kernel->name, why);
  free(why);
}

struct call_site *call_sites_of(const struct checked_call *call, const struct kernel *kernel) {
  uint64_t key[] = {WORD(kernel), recorder->stack_of(call)};
  void **slot = table_slot(&by_kernel_and_stack, key, sizeof key);
  if (*slot) return *slot;

  struct call_site *call_site = NEW(struct call_site);
  *LIST_ADD(call_sites) = call_site;
  *slot = call_site;
  call_site->number = call_sites.count;
  call_site->kernel = kernel;
  recorder->record_call_site(call, &(struct event){.call_site.number = call_site->number});
  // The analysis tells whose the kernel is by the call site that comes just before this in the recording.
  if (kernel && kernel->what_is_unchecked)
    report_unchecked(GAP_KERNEL, kernel->name, kernel->what_is_unchecked);
  if (kernel && kernel->is_machine_code) report_machine_code(kernel);
  return call_site;
}

static bool has_launched_in_epoch(const struct call_site *call_site, const struct context *context) {
  return call_site->context_serial == context->serial && call_site->epoch == context->epoch.number;
}

void call_site_note_launch(struct call_site *call_site, const struct context *context,
                           struct launch_shape shape) {
  bool earlier_may_still_run = has_launched_in_epoch(call_site, context);
  if (call_site->is_in_graph) earlier_may_still_run = call_site->epoch != 0;
  if (!earlier_may_still_run) call_site->given_count = 0;
  if (earlier_may_still_run) {
    if (call_site->shape.threads_in_block != shape.threads_in_block) shape.threads_in_block = 0;
    if (call_site->shape.grid_width != shape.grid_width) shape.grid_width = 0;
  }
  call_site->shape = shape;
  call_site->context_serial = context->serial;
  call_site->epoch = context->epoch.number;
}

void call_site_note_pointer(struct call_site *call_site, struct given_pointer pointer) {
  if (call_site->given_count > MOST_GIVEN_POINTERS) return;
  for (size_t i = 0; i < call_site->given_count; i++)
    if (call_site->given[i].address == pointer.address &&
        call_site->given[i].acquired_at == pointer.acquired_at)
      return;
  if (call_site->given_count < MOST_GIVEN_POINTERS) call_site->given[call_site->given_count] = pointer;
  call_site->given_count++;
}

const struct call_site *call_sites_numbered(uint64_t number) {
  return number ? call_sites.items[number - 1] : NULL;
}

uint32_t call_sites_site_of_copy(const struct checked_call *call) {
  struct call_site *call_site = call_sites_of(call, NULL);
  if (!call_site->copy_site) {
    call_site->copy_site = images_reserve_sites(1);
    rangemap_put(&by_copy_site, call_site->copy_site, call_site);
  }
  return call_site->copy_site;
}

const struct call_site *call_sites_copy_at(uint32_t site) { return rangemap_get(&by_copy_site, site); }

static bool may_have_shape(const struct call_site *call_site, struct launch_shape shape) {
  struct launch_shape known = call_site->shape;
  if (known.threads_in_block && known.threads_in_block != shape.threads_in_block) return false;
  return !known.grid_width || known.grid_width == shape.grid_width;
}

// A pool gives the same addresses out again, so the allocation must also have been made at the same call
// site.
static bool may_have_been_given(const struct call_site *call_site, const struct kernel_fault *fault) {
  if (call_site->given_count > MOST_GIVEN_POINTERS) return true;
  for (size_t i = 0; i < call_site->given_count; i++) {
    struct given_pointer given = call_site->given[i];
    if (given.address - fault->block > fault->extent) continue;
    if (!fault->acquired_at || given.acquired_at == fault->acquired_at) return true;
  }
  return false;
}

// How well the call site fits the fault: a point each for its image, its kernel, its shape, and a pointer to
// the allocation. A kernel that another kernel launched fits by its image only.
static unsigned score_of(const struct call_site *call_site, struct fault_origin origin,
                         const struct kernel_fault *fault) {
  if (!call_site->kernel || !image_has_unit(call_site->kernel->image, origin.unit)) return 0;
  if (origin.kernel && strcmp(origin.kernel, call_site->kernel->name) != 0) return 1;
  if (!may_have_shape(call_site, origin.shape)) return 2;
  if (!fault->block || !may_have_been_given(call_site, fault)) return 3;
  return 4;
}

const struct call_site *call_sites_match(const struct context *context, struct fault_origin origin,
                                         struct kernel_fault *fault) {
  unsigned best_score = 1;
  size_t count = 0;
  LIST_EACH (each, call_sites) {
    const struct call_site *call_site = *each;
    if (!call_site->is_in_graph && !has_launched_in_epoch(call_site, context)) continue;
    unsigned score = score_of(call_site, origin, fault);
    if (score > best_score) {
      best_score = score;
      memset(fault->launches, 0, sizeof fault->launches);
      count = 0;
    }
    if (score == best_score && count < FAULT_MOST_LAUNCHES) fault->launches[count++] = call_site->number;
  }
  return call_sites_numbered(fault->launches[0]);
}
