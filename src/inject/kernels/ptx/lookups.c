#include "inject/kernels/ptx/lookups.h"

#include "inject/kernels/shadow/protocol.h"

#include <stdlib.h>

enum { BITS_OF_A_LOOP = 4, DEEPEST_LOOP = 3, LEAST_KEPT_WEIGHT = 4, SHORT_FUNCTION_STATEMENTS = 200 };

static const char NO_READY_END[] = "0x8000000000200000"; // it leaves room to take a span from it
static const struct slice START = {"%gt_start", sizeof "%gt_start" - 1};

static struct slice text_of(const struct writer *writer, uint32_t root) {
  return writer->unit->names.items[root].text;
}

static struct argument argument_of(const struct writer *writer, uint32_t root) {
  return roots_argument(writer->unit, &writer->values, writer->function, root);
}

// A compiler may load one argument many times.
static bool are_same(const struct writer *writer, uint32_t root, uint32_t other) {
  if (root == other) return true;
  struct argument a = argument_of(writer, root), b = argument_of(writer, other);
  return a.is_known && b.is_known && a.parameter == b.parameter && a.offset == b.offset;
}

// Sets #y to the window's place.
static void put_place(struct writer *writer, struct slice root) {
  writer_put(writer, "mov.b64 {#i, #j}, %.*s;", SLICE_FORMAT(root));
  writer_put(writer, "mul.lo.u32 #j, #j, %u;", WINDOW_HASH_HIGH);
  writer_put(writer, "mad.lo.u32 #i, #i, %u, #j;", WINDOW_HASH_LOW);
  writer_put(writer, "ld.const.u32 #j, [%s + %d];", writer->state_name, STATE_WINDOW_SHIFT);
  writer_put(writer, "shr.u32 #i, #i, #j;");
  writer_put(writer, "ld.const.u64 #y, [%s + %d];", writer->state_name, STATE_WINDOWS);
  writer_put(writer, "mad.wide.u32 #y, #i, %d, #y;", WINDOW_BYTES);
}

// Sets #found to whether the window at #y is the root's, and #end to its ready end.
static void put_match(struct writer *writer, struct slice text) {
  put_place(writer, text);
  writer_put(writer, "ld.global%s.v2.u64 {#z, #end}, [#y + %d];", writer_read_only(writer), WINDOW_KEY);
  writer_put(writer, "setp.eq.b64 #found, #z, %.*s;", SLICE_FORMAT(text));
}

static void put_lookup(struct writer *writer, struct slice root) {
  put_match(writer, root);
  writer_put(writer, "selp.b64 #end, #end, %s, #found;", NO_READY_END);
}

void lookups_put_bounds(struct writer *writer, uint32_t root) {
  put_match(writer, text_of(writer, root));
  writer_put(writer, "ld.global%s.v2.u64 {#start, #end}, [#y + %d];", writer_read_only(writer), WINDOW_START);
  writer_put(writer, "selp.b64 #start, #start, 0, #found;");
  writer_put(writer, "selp.b64 #end, #end, -1, #found;");
}

static void put_root(struct writer *writer, uint32_t root, bool is_loaded) {
  struct argument argument = argument_of(writer, root);
  if (argument.is_known && !is_loaded)
    writer_put(writer, "ld.param.b64 #start, [%.*s + %u];",
               SLICE_FORMAT(text_of(writer, writer->function->first_parameter + argument.parameter)),
               argument.offset);
  else
    writer_put(writer, "mov.b64 #start, %.*s;", SLICE_FORMAT(text_of(writer, root)));
}

void lookups_put_ready_range(struct writer *writer, uint32_t root, bool is_loaded) {
  put_root(writer, root, is_loaded);
  for (size_t i = 0; i < writer->kept_root_count; i++) {
    if (!are_same(writer, writer->kept_roots[i], root)) continue;
    writer_put(writer, "mov.b64 #end, #kept%zu;", i);
    return;
  }
  put_lookup(writer, START);
}

void lookups_write_after(struct writer *writer, const struct statement *statement) {
  for (size_t i = 0; i < writer->kept_root_count; i++) {
    uint32_t root = writer->kept_roots[i];
    if (writer->values.definitions[root] != statement || argument_of(writer, root).is_known) continue;
    put_lookup(writer, text_of(writer, root));
    writer_put(writer, "mov.b64 #kept%zu, #end;", i);
  }
}

void lookups_write_start(struct writer *writer) {
  for (size_t i = 0; i < writer->kept_root_count; i++) {
    if (!argument_of(writer, writer->kept_roots[i]).is_known) {
      writer_put(writer, "mov.b64 #kept%zu, %s;", i, NO_READY_END);
      continue;
    }
    put_root(writer, writer->kept_roots[i], false);
    put_lookup(writer, START);
    writer_put(writer, "mov.b64 #kept%zu, #end;", i);
  }
}

struct use {
  uint32_t root;
  uint64_t weight;
};
typedef LIST(struct use) use_list;

static void add_use(const struct writer *writer, use_list *uses, uint32_t root, size_t at) {
  const int *depths = writer->roots.loop_depths;
  int deeper = depths[at];
  if (!argument_of(writer, root).is_known)
    deeper -= depths[writer->values.definitions[root] - writer->unit->statements.items];
  size_t index = 0;
  while (index < uses->count && !are_same(writer, uses->items[index].root, root)) index++;
  if (index == uses->count) *LIST_ADD(*uses) = (struct use){root, 0};
  uses->items[index].weight += 1u << BITS_OF_A_LOOP * (deeper < 0              ? 0
                                                       : deeper < DEEPEST_LOOP ? deeper
                                                                               : DEEPEST_LOOP);
}

static use_list find_uses(const struct writer *writer) {
  use_list uses = {0};
  for (size_t at = writer->function->header; at < writer->function->end; at++) {
    struct accesses accesses =
        accesses_of(writer->unit, &writer->values, &writer->unit->statements.items[at]);
    for (const struct access *access = accesses.items; access < accesses.items + accesses.count; access++) {
      struct root_pair roots = writer_roots_of(writer, access);
      if (roots.first) add_use(writer, &uses, roots.first, at);
      if (roots.second) add_use(writer, &uses, roots.second, at);
    }
  }
  return uses;
}

static int by_weight(const void *left, const void *right) {
  const struct use *a = left, *b = right;
  return a->weight != b->weight ? (a->weight < b->weight ? 1 : -1)
                                : (a->root > b->root) - (a->root < b->root);
}

static void note_argument(struct writer *writer, uint32_t root) {
  struct argument argument = argument_of(writer, root);
  uint32_t kernel =
      writer->function->is_kernel ? manifest_add_text(&writer->manifest, writer->function->name) : 0;
  struct manifest_root wanted = {kernel, argument.is_known, argument.parameter, argument.offset};
  for (size_t i = writer->manifest.roots.count; i-- && writer->manifest.roots.items[i].kernel == kernel;) {
    const struct manifest_root *known = &writer->manifest.roots.items[i];
    if (known->is_argument == wanted.is_argument && known->parameter == wanted.parameter &&
        known->offset == wanted.offset)
      return;
  }
  *LIST_ADD(writer->manifest.roots) = wanted;
}

// In a short function registers are plenty, and an early look-up hides its delay.
void lookups_begin(struct writer *writer) {
  use_list uses = find_uses(writer);
  LIST_SORT(uses, by_weight);
  bool is_short = writer->function->end - writer->function->header < SHORT_FUNCTION_STATEMENTS;
  writer->kept_root_count = 0;
  LIST_EACH (use, uses) {
    note_argument(writer, use->root);
    if (writer->kept_root_count < MOST_KEPT_ROOTS && (is_short || use->weight >= LEAST_KEPT_WEIGHT))
      writer->kept_roots[writer->kept_root_count++] = use->root;
  }
  free(uses.items);
  writer_put(writer, ".reg .b64 #start, #end, #kept<%d>; .reg .pred #found;", MOST_KEPT_ROOTS);
}
