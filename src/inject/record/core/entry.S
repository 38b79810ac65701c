// The recorder's entry points that C cannot express. The processor's entry.inc has their instructions:
//
//   LANDING                         what the target of an indirect call begins with
//   JUMP_WITH(number, target)       goes on to intercept or intercept_whole, with the arguments untouched
//   DECIDE_THEN_JUMP(name, decide)  a whole function; see below
#include "inject/record/core/entry.h"

#define BEGIN(name) .globl name; .type name, @function; .p2align 4; name: .cfi_startproc; LANDING
#define END(name) .cfi_endproc; .size name, . - name

	.text
#include "entry.inc"

// Functions without names, ENTRY_HANDOUT_BYTES apart, which go on counting rows.
.macro nameless name, count, target
	.hidden \name
	.p2align 4
	.globl \name
\name:
	.cfi_startproc
	.rept \count
	.p2align 4
	LANDING
	JUMP_WITH(row, \target)
	.set row, row + 1
	.endr
	.cfi_endproc
.endm

// One exported function per row of the call table.
	.set row, 0
#define ENTRY(name, ...) BEGIN(name); JUMP_WITH(row, intercept); END(name); .set row, row + 1;
#include "runtimes/table.def"

// What dlsym and cuGetProcAddress hand out.
	nameless entry_handouts, ENTRY_HANDOUT_COUNT, intercept

	.set row, 0
	nameless entry_pools, ENTRY_POOL_COUNT, intercept_whole
	nameless entry_unknowns, ENTRY_UNKNOWN_COUNT, intercept_whole

// The loader looks at the return address to learn who is asking, which decides the meaning of RTLD_NEXT and
// whose RUNPATH applies. So these ask `decide` where to go, and jump there with the stack as they found it.
// `decide` may change the arguments in the call_frame.
DECIDE_THEN_JUMP(dlsym, lookup_decide_dlsym)
DECIDE_THEN_JUMP(dlopen, lookup_decide_dlopen)
DECIDE_THEN_JUMP(dlmopen, lookup_decide_dlmopen)

	.section .note.GNU-stack, "", @progbits
