#include "inject/kernels/machine/patch/unwritten_copies.h"

#include "inject/kernels/machine/patch/global_checks.h"

enum { WORD_BYTES = 4, WORD_BITS = 32 };

// A store lies fewer than WORD_BITS sites after its load, so no two have the same bit at one time.
static uint32_t bit_of(const struct site *store) { return 1U << store->checked.site % WORD_BITS; }

void unwritten_copies_link(site_list *sites, uint32_t load_index) {
  size_t last = sites->count - 1;
  struct site *store = &sites->items[last];
  for (size_t back = 1; back < WORD_BITS && back <= last; back++) {
    struct checked_access *load = &sites->items[last - back].checked;
    if (sites->items[last - back].index != load_index) continue;
    // A load that is itself an error needs no more. Another thread may write what a strong load reads, after
    // we have looked at its shadow.
    if (load->how & (HOW_USES | HOW_PARTLY) || load->access.is_strong) return;
    load->how |= HOW_FOLLOWED;
    store->checked.how |= HOW_FOLLOWED;
    store->sites_since_source = (uint32_t)back;
  }
}

struct copying_stores unwritten_copies_from(const site_list *sites, size_t load, size_t end_site) {
  struct copying_stores stores = {.end_site = load + 1};
  if (!(sites->items[load].checked.how & HOW_FOLLOWED)) return stores;
  for (size_t site = load + 1; site < end_site && site < load + WORD_BITS; site++) {
    if (sites->items[site].sites_since_source != site - load) continue;
    stores.bits |= bit_of(&sites->items[site]);
    stores.end_site = site + 1;
  }
  return stores;
}

void emit_no_unwritten_copies(const struct lender *lender, uint32_t index) {
  lender_wait_for_stack_pointer(lender, index);
  emit_store_stack(lender->emitter, UNWRITTEN_COPIES_ON_STACK, RZ, WORD_BYTES);
}

void emit_search_for_unwritten_source(const struct check_target *target, const struct site *load,
                                      const struct loan *loan, struct copying_stores stores) {
  struct emitter *emitter = target->emitter;
  unsigned word = loan->scratch.pairs[0];
  struct label done = emitter_new_label(emitter);
  emit_branch_unless_any_unwritten(target, &load->checked, &loan->scratch, loan->second_predicate, done);
  emit_load_stack(emitter, word, WORD_BYTES, UNWRITTEN_COPIES_ON_STACK);
  emit_select(emitter, word + 1, RZ, immediate(stores.bits), negation_of(if_set(loan->scratch.flag)));
  emit_logic(emitter, word, word, in_register(word + 1), RZ, TABLE_A | TABLE_B);
  emit_store_stack(emitter, UNWRITTEN_COPIES_ON_STACK, word, WORD_BYTES);
  emitter_place_label(emitter, done);
}

// Sets the flag to the store's bit, and leaves the word in the first scratch register.
static void emit_test_of_bit(struct emitter *emitter, const struct site *store,
                             const struct scratch *scratch) {
  emit_load_stack(emitter, scratch->pairs[0], WORD_BYTES, UNWRITTEN_COPIES_ON_STACK);
  emit_test_bits_or(emitter, scratch->flag, scratch->pairs[0], immediate(bit_of(store)), NEVER);
}

static void emit_clearing_of_bit(struct emitter *emitter, const struct site *store, unsigned word,
                                 struct predicate condition) {
  emit_and(emitter, word, word, immediate(~bit_of(store)));
  emitter_guard_next(emitter, condition);
  emit_store_stack(emitter, UNWRITTEN_COPIES_ON_STACK, word, WORD_BYTES);
}

// The store is judged as if it were a read whose value matters. That marks nothing, and logs an unwritten
// target, which the host takes for the news of a copy since the site has HOW_FOLLOWED and HOW_WRITES.
void emit_verdict_on_unwritten_copies(const struct check_target *target, const struct site *store,
                                      const struct loan *loan) {
  struct emitter *emitter = target->emitter;
  const struct scratch *scratch = &loan->scratch;
  struct predicate allowed = if_set(loan->second_predicate);
  struct predicate has_bit = if_set(scratch->flag);
  struct label done = emitter_new_label(emitter);
  emit_test_of_bit(emitter, store, scratch);
  emit_branch_if_none(emitter, has_bit, scratch->flag, done);

  emit_test_bits_or(emitter, scratch->flag, scratch->pairs[0], immediate(bit_of(store)), NEVER);
  emit_predicate_logic(emitter, allowed.number, allowed, has_bit, ALWAYS, TABLE_A & TABLE_B);
  struct checked_access as_read = store->checked;
  as_read.how = (as_read.how & ~(uint32_t)HOW_WRITES) | HOW_USES;
  global_checker.emit_verdict(target, &as_read, scratch, allowed.number);

  emit_test_of_bit(emitter, store, scratch);
  emit_clearing_of_bit(emitter, store, scratch->pairs[0], negation_of(allowed));
  emit_predicate_logic(emitter, allowed.number, has_bit, ALWAYS, store->checked.instruction->guard,
                       ~TABLE_A & TABLE_C);
  emitter_place_label(emitter, done);
}

void emit_return_of_unwritten_copies(const struct check_target *target, const struct site *store,
                                     const struct loan *loan) {
  struct emitter *emitter = target->emitter;
  struct predicate allowed = if_set(loan->second_predicate);
  struct predicate has_bit = if_set(loan->scratch.flag);
  emit_test_of_bit(emitter, store, &loan->scratch);
  emit_predicate_logic(emitter, allowed.number, allowed, has_bit, ALWAYS, TABLE_A | TABLE_B);
  emit_clearing_of_bit(emitter, store, loan->scratch.pairs[0], has_bit);
}
