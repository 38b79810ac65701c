#include "inject/kernels/ptx/lookups.h"

#include "base/invariant.h"
#include "inject/kernels/ptx/loops.h"
#include "inject/kernels/shadow/protocol.h"

#include <stdlib.h>
#include <sys/param.h>

// A use of a root weighs 1, and 16 times more for each loop that it is in and its root's load is not.
enum { WEIGHT_BITS_OF_A_LOOP = 4, MOST_LOOPS_WEIGHED = 3, LEAST_KEPT_WEIGHT = 4 };
enum { SHORT_FUNCTION_STATEMENTS = 200 };

// As a signed number it is below any address, and it leaves room to take a span from it.
static const char NO_READY_END[] = "0x8000000000200000";
static const struct slice START_REGISTER = {"%gt_start", sizeof "%gt_start" - 1};

struct weighted_root {
  uint32_t root;
  uint64_t weight;
};
typedef LIST(struct weighted_root) weighted_roots;

static struct slice text_of(const struct writer *writer, uint32_t name) {
  return unit_name(writer->unit, name)->text;
}

static struct argument argument_of(const struct writer *writer, uint32_t root) {
  return roots_argument(writer->analysis, writer->function, root);
}

// A compiler may load one argument many times.
static bool are_same_root(const struct writer *writer, uint32_t root, uint32_t other) {
  if (root == other) return true;
  struct argument a = argument_of(writer, root);
  struct argument b = argument_of(writer, other);
  return a.is_known && b.is_known && a.parameter == b.parameter && a.offset == b.offset;
}

// Sets #y to the entry of the table that the pointer in this register hashes to. Sets #found to whether that
// is the pointer's own window, and #end to its ready end.
static void put_probe(struct writer *writer, struct slice pointer) {
  writer_put(writer, "mov.b64 {#i, #j}, %.*s;", SLICE_FORMAT(pointer));
  writer_put(writer, "mul.lo.u32 #j, #j, %u;", WINDOW_HASH_HIGH);
  writer_put(writer, "mad.lo.u32 #i, #i, %u, #j;", WINDOW_HASH_LOW);
  writer_put(writer, "ld.const.u32 #j, [%s + %d];", writer->state_name, STATE_WINDOW_SHIFT);
  writer_put(writer, "shr.u32 #i, #i, #j;");
  writer_put(writer, "ld.const.u64 #y, [%s + %d];", writer->state_name, STATE_WINDOWS);
  writer_put(writer, "mad.wide.u32 #y, #i, %d, #y;", WINDOW_BYTES);
  writer_put(writer, "ld.global%s.v2.u64 {#z, #end}, [#y + %d];", writer_read_only(writer), WINDOW_KEY);
  writer_put(writer, "setp.eq.b64 #found, #z, %.*s;", SLICE_FORMAT(pointer));
}

static void put_ready_end(struct writer *writer, struct slice pointer) {
  put_probe(writer, pointer);
  writer_put(writer, "selp.b64 #end, #end, %s, #found;", NO_READY_END);
}

void lookups_put_bounds(struct writer *writer, uint32_t root) {
  put_probe(writer, text_of(writer, root));
  writer_put(writer, "ld.global%s.v2.u64 {#start, #end}, [#y + %d];", writer_read_only(writer), WINDOW_START);
  writer_put(writer, "selp.b64 #start, #start, 0, #found;");
  writer_put(writer, "selp.b64 #end, #end, -1, #found;");
}

// Sets #start to the root. An argument that the program may not have loaded yet is loaded afresh.
static void put_root(struct writer *writer, uint32_t root, bool is_loaded) {
  struct argument argument = argument_of(writer, root);
  if (argument.is_known && !is_loaded) {
    struct slice parameter = text_of(writer, writer->function->first_parameter + argument.parameter);
    writer_put(writer, "ld.param.b64 #start, [%.*s + %u];", SLICE_FORMAT(parameter), argument.offset);
  } else {
    writer_put(writer, "mov.b64 #start, %.*s;", SLICE_FORMAT(text_of(writer, root)));
  }
}

void lookups_put_ready_range(struct writer *writer, uint32_t root, bool is_loaded) {
  put_root(writer, root, is_loaded);
  for (size_t i = 0; i < writer->kept_roots.count; i++) {
    if (!are_same_root(writer, writer->kept_roots.items[i], root)) continue;
    writer_put(writer, "mov.b64 #end, #kept%zu;", i);
    return;
  }
  put_ready_end(writer, START_REGISTER);
}

static uint64_t weight_of_use(const struct writer *writer, uint32_t root, const struct statement *use) {
  const struct statement *load = writer->analysis->values.definitions[root];
  ASSERT_OR_RETURN(load, 1);
  int loops = loops_depth(writer->analysis, use);
  if (!argument_of(writer, root).is_known) loops -= loops_depth(writer->analysis, load);
  loops = MAX(loops, 0);
  return 1u << WEIGHT_BITS_OF_A_LOOP * MIN(loops, MOST_LOOPS_WEIGHED);
}

// All the loads of one argument count as one root.
static void add_use(const struct writer *writer, weighted_roots *roots, uint32_t root,
                    const struct statement *use) {
  size_t index = 0;
  while (index < roots->count && !are_same_root(writer, roots->items[index].root, root)) index++;
  if (index == roots->count) *LIST_ADD(*roots) = (struct weighted_root){.root = root};
  roots->items[index].weight += weight_of_use(writer, root, use);
}

static int heaviest_first(const void *left, const void *right) {
  const struct weighted_root *a = left;
  const struct weighted_root *b = right;
  if (a->weight != b->weight) return a->weight > b->weight ? -1 : 1;
  return (a->root > b->root) - (a->root < b->root);
}

// The roots of the function's accesses, with the most used first.
static weighted_roots weigh_roots(const struct writer *writer) {
  weighted_roots roots = {0};
  STATEMENT_EACH (statement, writer->unit, writer->function) {
    struct accesses accesses = accesses_of(writer->analysis, statement);
    for (size_t i = 0; i < accesses.count; i++) {
      struct root_pair pair = accesses.items[i].roots;
      if (pair.first) add_use(writer, &roots, pair.first, statement);
      if (pair.second) add_use(writer, &roots, pair.second, statement);
    }
  }
  LIST_SORT(roots, heaviest_first);
  return roots;
}

// A kernel's entries are the last in the manifest, so only those are searched for a repeat.
void lookups_add_to_manifest(struct writer *writer, struct manifest_root entry) {
  struct manifest *manifest = &writer->manifest;
  if (writer->function->is_kernel) entry.kernel = manifest_add_text(manifest, writer->function->name);
  for (size_t count = manifest->roots.count; count > 0; count--) {
    const struct manifest_root *known = &manifest->roots.items[count - 1];
    if (known->kernel != entry.kernel) break;
    if (known->is_argument == entry.is_argument && known->parameter == entry.parameter &&
        known->offset == entry.offset && known->is_tensor_map == entry.is_tensor_map)
      return;
  }
  *LIST_ADD(manifest->roots) = entry;
}

static void add_root_to_manifest(struct writer *writer, uint32_t root) {
  struct argument argument = argument_of(writer, root);
  struct manifest_root entry = {
      .is_argument = argument.is_known, .parameter = argument.parameter, .offset = argument.offset};
  lookups_add_to_manifest(writer, entry);
}

// In a short function registers are plenty, and an early look-up hides its delay,
// so even a light root is kept.
static void choose_kept_roots(struct writer *writer) {
  bool is_short = writer->function->end - writer->function->header < SHORT_FUNCTION_STATEMENTS;
  struct kept_roots kept = {0};
  weighted_roots roots = weigh_roots(writer);
  LIST_EACH (each, roots) {
    add_root_to_manifest(writer, each->root);
    bool is_worth_keeping = is_short || each->weight >= LEAST_KEPT_WEIGHT;
    if (is_worth_keeping && kept.count < MOST_KEPT_ROOTS) kept.items[kept.count++] = each->root;
  }
  free(roots.items);
  writer->kept_roots = kept;
  writer_put(writer, ".reg .b64 #start, #end, #kept<%d>; .reg .pred #found;", MOST_KEPT_ROOTS);
}

// Arguments are looked up at once. Any other root lets nothing pass until it has been loaded.
static void put_first_lookups(struct writer *writer, const struct statement *first) {
  (void)first;
  for (size_t i = 0; i < writer->kept_roots.count; i++) {
    uint32_t root = writer->kept_roots.items[i];
    if (argument_of(writer, root).is_known) {
      put_root(writer, root, false);
      put_ready_end(writer, START_REGISTER);
      writer_put(writer, "mov.b64 #kept%zu, #end;", i);
    } else {
      writer_put(writer, "mov.b64 #kept%zu, %s;", i, NO_READY_END);
    }
  }
}

// A kept root that is loaded from memory is looked up each time that it is loaded.
static void put_lookups_after_load(struct writer *writer, const struct statement *statement) {
  for (size_t i = 0; i < writer->kept_roots.count; i++) {
    uint32_t root = writer->kept_roots.items[i];
    if (writer->analysis->values.definitions[root] != statement || argument_of(writer, root).is_known)
      continue;
    put_ready_end(writer, text_of(writer, root));
    writer_put(writer, "mov.b64 #kept%zu, #end;", i);
  }
}

const struct pass lookups_pass = {
    .begin_function = choose_kept_roots,
    .before_code = put_first_lookups,
    .after_statement = put_lookups_after_load,
};
