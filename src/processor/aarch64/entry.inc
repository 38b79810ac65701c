// The instructions of inject/record/core/entry.S for aarch64. x9 carries an entry point's number.
//
// The return address in a call_frame is never signed. Jumps go through x16, which a function that is guarded
// by branch target identification accepts as a call.
#define LANDING hint #34 // bti c
#define JUMP_WITH(number, target) mov w9, number; b target

// A call_frame ends with the return address, just below the stacked arguments. Below it go x8 and a frame
// record, for profilers and sanitizers that follow x29, and then `room` bytes.
#define FRAME_BYTES 96
#define REGISTERS 24
.macro push_frame room=0
	stp x29, x30, [sp, -FRAME_BYTES]!
	.cfi_adjust_cfa_offset FRAME_BYTES
	.cfi_offset x29, -FRAME_BYTES
	mov x29, sp
	stp x8, x0, [sp, REGISTERS - 8]
	stp x1, x2, [sp, REGISTERS + 8]
	stp x3, x4, [sp, REGISTERS + 24]
	stp x5, x6, [sp, REGISTERS + 40]
	stp x7, x30, [sp, REGISTERS + 56]
	.cfi_offset x30, -8
	add x0, sp, REGISTERS
	.if \room
	sub sp, sp, \room
	.cfi_adjust_cfa_offset \room
	.endif
.endm

.macro push_record
	stp x29, x30, [sp, -16]!
	.cfi_adjust_cfa_offset 16
	.cfi_offset x29, -16
	.cfi_offset x30, -8
	mov x29, sp
	.cfi_def_cfa_register x29
.endm

// Undoes either of them.
.macro pop_frame bytes
	mov sp, x29
	.cfi_def_cfa sp, \bytes
	ldp x29, x30, [sp], \bytes
	.cfi_def_cfa_offset 0
	.cfi_restore x29
	.cfi_restore x30
.endm

.macro load_arguments frame
	ldp x0, x1, [\frame]
	ldp x2, x3, [\frame, 16]
	ldp x4, x5, [\frame, 32]
	ldp x6, x7, [\frame, 48]
.endm

// The next call need not write over the return address of one that an exception has left, as it does where
// calls push. So the unwinder is asked to tell us. 0x1b says that the address is relative, in 32 bits.
#define NOTICE_EXCEPTIONS .cfi_personality 0x1b, notice_exception
	.hidden notice_exception
BEGIN(notice_exception)
	push_record
	tbz w1, 1, 1f			// _UA_CLEANUP_PHASE
	bl call_abandon
1:	mov w0, 8			// _URC_CONTINUE_UNWIND
	pop_frame 16
	ret
END(notice_exception)

	.hidden intercept
BEGIN(intercept)
	NOTICE_EXCEPTIONS
	push_frame
	mov w1, w9
	bl call_intercept
	pop_frame FRAME_BYTES
	ret
END(intercept)

// uint64_t entry_forward(const struct call_frame *frame, void *function, size_t words)
#define STACKED 72
	.hidden entry_forward
BEGIN(entry_forward)
	push_record
	mov x9, x0
	mov x16, x1
	subs x2, x2, 8
	b.le 2f
	sub x3, sp, x2, lsl 3
	and sp, x3, -16
	add x3, x9, STACKED
1:	subs x2, x2, 1
	ldr x4, [x3, x2, lsl 3]
	str x4, [sp, x2, lsl 3]
	b.ne 1b
2:	load_arguments x9
	blr x16
	pop_frame 16
	ret
END(entry_forward)

// Below their frame record, these keep the vector registers: the arguments, and then the results, with x1.
#define VECTORS 128
	.hidden intercept_whole
BEGIN(intercept_whole)
	NOTICE_EXCEPTIONS
	push_frame VECTORS
	stp q0, q1, [sp]
	stp q2, q3, [sp, 32]
	stp q4, q5, [sp, 64]
	stp q6, q7, [sp, 96]
	mov w1, w9
	bl call_intercept_whole
	ldp q0, q1, [sp]
	ldp q2, q3, [sp, 32]
	ldr x1, [sp, 64]
	pop_frame FRAME_BYTES
	ret
END(intercept_whole)

	.hidden entry_forward_whole
BEGIN(entry_forward_whole)
	push_record
	mov x9, x0
	mov x16, x1
	sub x10, x9, REGISTERS + VECTORS
	str x10, [sp, -16]!
	.irp n, 6, 4, 2, 0
	ldp x0, x1, [x9, STACKED + 8 * \n]
	stp x0, x1, [sp, -16]!
	.endr
	ldp q0, q1, [x10]
	ldp q2, q3, [x10, 32]
	ldp q4, q5, [x10, 64]
	ldp q6, q7, [x10, 96]
	ldr x8, [x9, -8]
	load_arguments x9
	blr x16
	ldr x10, [x29, -16]
	stp q0, q1, [x10]
	stp q2, q3, [x10, 32]
	str x1, [x10, 64]
	pop_frame 16
	ret
END(entry_forward_whole)

#define DECIDE_THEN_JUMP(name, decide)	\
BEGIN(name);				\
	push_frame;			\
	bl decide;			\
	mov x16, x0;			\
	add x9, sp, REGISTERS;		\
	load_arguments x9;		\
	pop_frame FRAME_BYTES;		\
	br x16;				\
END(name)
