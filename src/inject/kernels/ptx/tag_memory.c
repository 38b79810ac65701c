#include "inject/kernels/ptx/tag_memory.h"

#include "inject/kernels/ptx/access_checks.h"
#include "inject/kernels/ptx/addresses.h"
#include "inject/kernels/ptx/payloads.h"
#include "inject/kernels/ptx/sites.h"
#include "inject/kernels/ptx/spreading.h"
#include "inject/kernels/ptx/stretches.h"
#include "inject/kernels/ptx/tag_plan.h"
#include "inject/kernels/ptx/tags.h"
#include "inject/kernels/shadow/protocol.h"

// The elements that one stretch can find tags for in shared memory, other than those that are sure to matter.
enum { MOST_FOUND = 32 };

// For store N of a stretch, #whereN is its address, or -1 if it was not made. #leftM, from M = N times
// MOST_ELEMENTS on, are the tags of its elements, and #copiedN is the tag that it leaves in global memory.
void tag_memory_declare(struct writer *writer) {
  writer_put(writer, ".reg .b64 #where<%d>; .reg .b32 #copied<%d>, #left<%d>, #in_shared<%d>;", MOST_CHECKS,
             MOST_CHECKS, MOST_CHECKS * MOST_ELEMENTS, MOST_FOUND);
}

static bool replaces_tags_in_shared(const struct writer *writer, const struct access *access) {
  return writer->tags.spreads_in_shared && payloads_may_store_to_shared(writer->unit, access);
}

bool tag_memory_uses_shared(const struct writer *writer, const struct stretch *stretch) {
  for (size_t i = 0; i < stretch->checks.count; i++) {
    const struct access *access = stretch->checks.items[i].access;
    if (tag_plan_looks_in_shared(writer, access) || replaces_tags_in_shared(writer, access)) return true;
  }
  return false;
}

// Sets #x to the access's address, or to -1 if its guard is false.
static void put_address(struct writer *writer, const struct access *access) {
  addresses_put(writer, access, access->address->number);
  struct slice guard = access->statement->guard_text;
  if (guard.length) writer_put(writer, "selp.b64 #x, #x, -1, %.*s;", SLICE_FORMAT(guard));
}

// The helpers take an offset into shared memory. Sets #k to that of #x, or to -1 if it lies elsewhere.
static void put_offset(struct writer *writer, const struct access *access) {
  if (access->space == SPACE_SHARED) {
    writer_put(writer, "cvt.u32.u64 #k, #x;");
    return;
  }
  writer_put(writer, "isspacep.shared #q, #x; cvta.to.shared.u64 #y, #x; cvt.u32.u64 #k, #y;");
  writer_put(writer, "selp.b32 #k, #k, -1, #q;");
}

static bool is_reported_when_found(const struct writer *writer, const struct statement *load,
                                   struct element element) {
  if (statement_is(load, "atom") && !slice_has(load->word, "exch")) return true;
  return element.name && effects_is_sure_to_matter(writer->analysis, element.name);
}

// Whether the element takes the next #in_shared register. `used` is how many have been taken.
static bool takes_found_tag(const struct writer *writer, const struct statement *load, struct element element,
                            unsigned used) {
  return used < MOST_FOUND && !is_reported_when_found(writer, load, element) &&
         tag_plan_has_tag(writer, element.name);
}

static void put_lookups(struct writer *writer, const struct access *load, unsigned *used) {
  struct payload payload = payloads_loaded(writer->unit, load->statement);
  for (size_t i = 0; i < payload.count && i * payload.bits / 8 < load->needed_bytes; i++) {
    bool is_reported = is_reported_when_found(writer, load->statement, payload.elements[i]);
    if (!is_reported && !takes_found_tag(writer, load->statement, payload.elements[i], *used)) continue;
    writer_put(writer, "call (#one), __gputally_find_tag, (#k, %zu);", i * payload.bits / 8);
    if (is_reported)
      writer_put(writer, "setp.ne.u32 #p, #one, 0; @#p or.b32 #verdict, #one, %u;", VERDICT_IS_SURE);
    else
      writer_put(writer, "mov.b32 #in_shared%u, #one;", (*used)++);
  }
}

// Goes through the stretch's accesses in their order: loads look for tags, and stores remove them.
static void put_table_calls(struct writer *writer, const struct stretch *stretch) {
  uint32_t label = writer_new_label(writer);
  spreading_put_test(writer);
  writer_put(writer, "@#spreading bra $gt_look%u;", label);
  writer_put(writer, "%s", "");
  for (unsigned i = 0; i < MOST_FOUND; i++) writer_append(writer, "mov.b32 #in_shared%u, 0; ", i);
  writer_put(writer, "bra $gt_looked%u;", label);
  writer_put(writer, "$gt_look%u:", label);
  unsigned used = 0;
  for (size_t i = 0; i < stretch->checks.count; i++) {
    const struct access *access = stretch->checks.items[i].access;
    bool looks = tag_plan_looks_in_shared(writer, access);
    bool replaces = replaces_tags_in_shared(writer, access);
    if (!looks && !replaces) continue;
    put_address(writer, access);
    put_offset(writer, access);
    if (looks) put_lookups(writer, access, &used);
    if (replaces) writer_put(writer, "call __gputally_leave_tag, (#k, 0, %u, 0);", access->bytes);
  }
  writer_put(writer, "$gt_looked%u:", label);
}

void tag_memory_begin_thorough_way(struct writer *writer, const struct stretch *stretch) {
  struct tag_state *tags = &writer->tags;
  tags->thorough = (struct batch){stretch->checks.items, stretch->checks.count};
  tags->has_looked_in_shared = tag_memory_uses_shared(writer, stretch);
  if (tags->has_looked_in_shared) put_table_calls(writer, stretch);
}

// Adds a tag from memory to that which the loaded register has from its address.
static void put_loaded_tag(struct writer *writer, uint32_t name, const char *source, unsigned index) {
  uint32_t number = tags_number(writer, name);
  writer_put(writer, "max.u32 #t%u, #t%u, #%s%u; setp.ne.or.u32 #has_tags, #%s%u, 0, #has_tags;", number,
             number, source, index, source, index);
}

// The thorough check has left the tag in the slot's #v.
static void put_tags_from_global(struct writer *writer, const struct check *check) {
  struct references results = unit_results(writer->unit, check->access->statement);
  for (size_t i = 0; i < results.count; i++)
    if (tag_plan_has_tag(writer, results.items[i]))
      put_loaded_tag(writer, results.items[i], "v", check->slot);
}

static void put_tags_from_shared(struct writer *writer, const struct access *load) {
  struct payload payload = payloads_loaded(writer->unit, load->statement);
  for (size_t i = 0; i < payload.count && i * payload.bits / 8 < load->needed_bytes; i++)
    if (takes_found_tag(writer, load->statement, payload.elements[i], writer->tags.found_count))
      put_loaded_tag(writer, payload.elements[i].name, "in_shared", writer->tags.found_count++);
}

static size_t count_tagged(const struct writer *writer, struct payload payload) {
  size_t count = 0;
  for (size_t i = 0; i < payload.count; i++) count += tag_plan_has_tag(writer, payload.elements[i].name);
  return count;
}

// The target stays unwritten only if it was so, and all that is stored is a copy. Memory that has been
// written never becomes unwritten again, since windows and the host rely on that.
static void put_copied_tag(struct writer *writer, const struct check *check, struct payload payload,
                           size_t index) {
  writer_put(writer, "mov.b32 #one, -1;");
  for (size_t i = 0; i < payload.count; i++)
    writer_put(writer, "min.u32 #one, #one, #t%u;", tags_number(writer, payload.elements[i].name));
  uint32_t usable = access_checks_usable_bits(check->access);
  writer_put(writer, "and.b32 #i, #v%u, %u; setp.eq.u32 #p, #i, %u;", check->slot, usable | usable << 4,
             usable);
  writer_put(writer, "selp.b32 #copied%zu, #one, 0, #p;", index);
}

static void put_left_tags(struct writer *writer, struct payload payload, size_t index) {
  for (size_t i = 0; i < payload.count; i++) {
    writer_put(writer, "mov.b32 #left%zu, ", index * MOST_ELEMENTS + i);
    if (tag_plan_has_tag(writer, payload.elements[i].name))
      writer_append(writer, "#t%u;", tags_number(writer, payload.elements[i].name));
    else
      writer_append(writer, "0;");
  }
}

// Keeps what the end of the stretch needs to know of a store. Once one may have left a tag, the later ones
// are kept too, since they may overwrite it. `check` is NULL on the usual way.
static void keep_store(struct writer *writer, const struct access *store, const struct check *check) {
  struct tag_state *tags = &writer->tags;
  struct payload payload = {0};
  if (statement_is(store->statement, "st") && !store->is_call_argument)
    payload = payloads_stored(writer->unit, store->statement);
  size_t tagged = count_tagged(writer, payload);
  struct kept_store kept = {.access = store};
  kept.may_be_global = check && store->method == BY_SHADOW && store->containment == CONTAIN_BY_DIVERTING;
  kept.copies = kept.may_be_global && tagged && tagged == payload.count;
  if (tagged && tag_plan_leaves_in_shared(writer, store)) kept.left_count = payload.count;
  bool follows_another = tags->stores.count && (kept.may_be_global || replaces_tags_in_shared(writer, store));
  if ((!kept.copies && !kept.left_count && !follows_another) || tags->stores.count == MOST_CHECKS) return;

  size_t index = tags->stores.count;
  *LIST_ADD(tags->stores) = kept;
  put_address(writer, store);
  if (check && store->containment == CONTAIN_BY_SKIPPING)
    writer_put(writer, "setp.ne.u32 #p, #v%u, 0; selp.b64 #x, #x, -1, #p;", check->slot);
  if (check && store->containment == CONTAIN_BY_DIVERTING)
    writer_put(writer, "setp.eq.u64 #p, #a%u, #x; selp.b64 #x, #x, -1, #p;", check->slot);
  writer_put(writer, "mov.b64 #where%zu, #x;", index);
  if (kept.copies) put_copied_tag(writer, check, payload, index);
  if (kept.left_count) put_left_tags(writer, payload, index);
}

void tag_memory_put_before_access(struct writer *writer, const struct access *access) {
  struct tag_state *tags = &writer->tags;
  if (!tags->has_tag || tags->are_all_zero) return;
  struct batch own = batches_part_for(tags->thorough, access->statement);
  const struct check *check = own.count ? own.checks : NULL;
  if (check && (tag_plan_how(writer, access) & HOW_FOLLOWED)) put_tags_from_global(writer, check);
  if (tags->has_looked_in_shared && tag_plan_looks_in_shared(writer, access))
    put_tags_from_shared(writer, access);
  if ((access->how & HOW_WRITES) && !access->is_call_argument) keep_store(writer, access, check);
}

static void put_global_call(struct writer *writer, struct kept_store store, size_t index) {
  uint32_t site = 0;
  if (store.copies) {
    struct manifest_site description = sites_describe(writer, store.access);
    description.how |= HOW_FOLLOWED;
    site = sites_add(writer, store.access->statement, description);
    writer_put(writer, "mov.b32 #one, #copied%zu;", index);
  } else {
    writer_put(writer, "mov.b32 #one, 0;");
  }
  writer_put(writer, "call __gputally_mark_copy, (%u, #one, %u, #where%zu);", site, store.access->bytes,
             index);
}

static void put_shared_calls(struct writer *writer, struct kept_store store, size_t index) {
  writer_put(writer, "mov.b64 #x, #where%zu;", index);
  put_offset(writer, store.access);
  if (!store.left_count)
    writer_put(writer, "call __gputally_leave_tag, (#k, 0, %u, 0);", store.access->bytes);
  for (size_t i = 0; i < store.left_count; i++) {
    size_t bytes = store.access->bytes / store.left_count;
    size_t left = index * MOST_ELEMENTS + i;
    writer_put(writer, "call __gputally_leave_tag, (#k, %zu, %zu, #left%zu);", i * bytes, bytes, left);
    writer_put(writer, "setp.ne.u32 #p, #left%zu, 0;", left);
    spreading_put_start(writer);
  }
}

// Sets #p to whether any of the stretch's stores had a tag.
static void put_any_tag_stored(struct writer *writer) {
  writer_put(writer, "mov.b32 #tag, 0;");
  for (size_t index = 0; index < writer->tags.stores.count; index++) {
    struct kept_store store = writer->tags.stores.items[index];
    if (store.copies) writer_put(writer, "or.b32 #tag, #tag, #copied%zu;", index);
    for (size_t i = 0; i < store.left_count; i++)
      writer_put(writer, "or.b32 #tag, #tag, #left%zu;", index * MOST_ELEMENTS + i);
  }
  writer_put(writer, "setp.ne.u32 #p, #tag, 0;");
}

static void put_store_calls(struct writer *writer) {
  uint32_t label = writer_new_label(writer);
  put_any_tag_stored(writer);
  writer_put(writer, "@!#p bra $gt_untagged%u;", label);
  for (size_t index = 0; index < writer->tags.stores.count; index++) {
    struct kept_store store = writer->tags.stores.items[index];
    if (store.may_be_global) put_global_call(writer, store, index);
    if (replaces_tags_in_shared(writer, store.access)) put_shared_calls(writer, store, index);
  }
  writer_put(writer, "$gt_untagged%u:", label);
}

void tag_memory_end_stretch(struct writer *writer) {
  struct tag_state *tags = &writer->tags;
  if (tags->stores.count) put_store_calls(writer);
  tags->stores.count = 0;
  tags->thorough = (struct batch){0};
  tags->are_all_zero = false;
  tags->has_looked_in_shared = false;
  tags->found_count = 0;
}
