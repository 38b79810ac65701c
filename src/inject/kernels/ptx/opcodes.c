#include "inject/kernels/ptx/opcodes.h"

// The commonest come first, since the list is searched for every instruction.
static const char WITHOUT_MEMORY[] =
    "mov add mul fma setp bra cvt shl mad and sub selp shr cvta or xor neg not min max abs div rem call ret "
    "bar barrier shfl vote match redux activemask elect membar fence griddepcontrol exit brx trap brkpt "
    "nanosleep pmevent setmaxnreg addc subc madc mul24 mad24 sad popc clz bfind fns brev bfe bfi szext bmsk "
    "dp4a dp2a testp copysign rcp sqrt rsqrt sin cos lg2 ex2 tanh set slct cnot lop3 shf prmt isspacep "
    "istypep mapa getctarank stacksave stackrestore alloca mma movmatrix vadd vadd2 vadd4 vsub vsub2 vsub4 "
    "vabsdiff vabsdiff2 vabsdiff4 vavrg2 vavrg4 vmin vmin2 vmin4 vmax vmax2 vmax4 vset vset2 vset4 vshl "
    "vshr vmad";
// These have an address, but access nothing, or the hardware bounds them.
static const char HARMLESS[] =
    "mbarrier prefetch prefetchu applypriority discard createpolicy tex tld4 txq suld sust sured suq";

static const char CACHE_HINTS[] =
    "nc ca cg cs lu cv wb wt L1::evict_normal L1::evict_unchanged L1::evict_first L1::evict_last "
    "L1::no_allocate L2::evict_normal L2::evict_first L2::evict_last L2::cache_hint L2::64B L2::128B "
    "L2::256B";
static const char PLAIN_QUALIFIERS[] =
    "global shared param local const v2 v4 v8 shared::cta shared::cluster param::entry param::func "
    "weak volatile relaxed acquire release acq_rel cta cluster gpu sys "
    "add and or xor inc dec min max exch cas noftz";

bool opcodes_needs_no_check(const struct statement *instruction) {
  struct slice opcode = instruction->word;
  if (statement_is(instruction, WITHOUT_MEMORY) || statement_is(instruction, HARMLESS)) return true;
  if (statement_is(instruction, "cp"))
    return slice_has(opcode, "prefetch mbarrier commit_group wait_group wait_all");
  if (statement_is(instruction, "wmma")) return slice_has(opcode, "mma");
  if (statement_is(instruction, "wgmma")) return slice_has(opcode, "fence commit_group wait_group");
  return false;
}

bool opcodes_uses_descriptors(const struct statement *instruction) {
  return statement_is(instruction, "wgmma tcgen05");
}

// Whether the qualifier, which is given with its dot, is a type such as ".f32".
static bool is_type(struct slice dotted) { return slice_type_bits(dotted) > 0; }

bool opcodes_has_only(const struct statement *instruction, const char *words) {
  const char *end = slice_end(instruction->word);
  for (const char *dot = slice_end(slice_stem(instruction->word)); dot < end;) {
    struct slice dotted = slice_stem(slice_between(dot, end));
    struct slice qualifier = slice_between(dot + 1, slice_end(dotted));
    bool is_known =
        slice_is_among(qualifier, words) || is_type(dotted) || slice_is_among(qualifier, CACHE_HINTS);
    if (!is_known) return false;
    dot = slice_end(dotted);
  }
  return true;
}

bool opcodes_is_plain(const struct statement *instruction) {
  if (statement_is(instruction, "cp"))
    return opcodes_has_only(instruction, "async shared shared::cta global");
  return opcodes_has_only(instruction, PLAIN_QUALIFIERS);
}
