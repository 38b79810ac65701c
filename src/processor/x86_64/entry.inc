// The instructions of inject/record/core/entry.S for x86-64. %r11d carries an entry point's number.
#define LANDING endbr64
#define JUMP_WITH(number, target) mov $(number), %r11d; jmp target
#define PUSH(reg) push reg; .cfi_adjust_cfa_offset 8
#define POP(reg) pop reg; .cfi_adjust_cfa_offset -8

// Pushing the argument registers below the return address and the stacked arguments makes a call_frame.
	.hidden intercept
BEGIN(intercept)
	PUSH(%r9); PUSH(%r8); PUSH(%rcx); PUSH(%rdx); PUSH(%rsi); PUSH(%rdi)
	mov %rsp, %rdi
	mov %r11d, %esi
	PUSH(%rax)
	call call_intercept
	add $56, %rsp
	.cfi_adjust_cfa_offset -56
	ret
END(intercept)

// uint64_t entry_forward(const struct call_frame *frame, void *function, size_t words)
	.hidden entry_forward
BEGIN(entry_forward)
	mov %rdi, %r10
	mov %rsi, %r11
	PUSH(%rbp)
	.cfi_rel_offset %rbp, 0
	mov %rsp, %rbp
	.cfi_def_cfa_register %rbp
	sub $6, %rdx			// how many of the words are on the stack
	jle 2f
	test $1, %dl
	jz 1f
	push %rax			// keeps the stack aligned
1:	pushq 48(%r10, %rdx, 8)
	dec %rdx
	jnz 1b
2:	mov (%r10), %rdi
	mov 8(%r10), %rsi
	mov 16(%r10), %rdx
	mov 24(%r10), %rcx
	mov 32(%r10), %r8
	mov 40(%r10), %r9
	xor %eax, %eax			// for a variadic function: no arguments in vector registers
	call *%r11
	leave
	.cfi_def_cfa %rsp, 8
	ret
END(entry_forward)

// Below their call_frame, these keep the vector registers: the arguments, and then the results.
#define VECTORS 136
	.hidden intercept_whole
BEGIN(intercept_whole)
	PUSH(%r9); PUSH(%r8); PUSH(%rcx); PUSH(%rdx); PUSH(%rsi); PUSH(%rdi)
	mov %rsp, %rdi
	mov %r11d, %esi
	sub $VECTORS, %rsp
	.cfi_adjust_cfa_offset VECTORS
	.irp n, 0, 1, 2, 3, 4, 5, 6, 7
	movups %xmm\n, 16 * \n(%rsp)
	.endr
	call call_intercept_whole
	movups (%rsp), %xmm0
	movups 16(%rsp), %xmm1
	mov 8 * 16(%rsp), %rdx
	add $VECTORS + 48, %rsp
	.cfi_adjust_cfa_offset -(VECTORS + 48)
	ret
END(intercept_whole)

	.hidden entry_forward_whole
BEGIN(entry_forward_whole)
	PUSH(%rbx)
	.cfi_rel_offset %rbx, 0
	mov %rdi, %rbx
	mov %rsi, %r11
	.irp n, 7, 6, 5, 4, 3, 2, 1, 0
	PUSH(56 + 8 * \n(%rbx))
	movups 16 * \n - VECTORS(%rbx), %xmm\n
	.endr
	mov (%rbx), %rdi
	mov 8(%rbx), %rsi
	mov 16(%rbx), %rdx
	mov 24(%rbx), %rcx
	mov 32(%rbx), %r8
	mov 40(%rbx), %r9
	mov $8, %eax			// for a variadic function: all eight vector registers may hold arguments
	call *%r11
	movups %xmm0, -VECTORS(%rbx)
	movups %xmm1, 16 - VECTORS(%rbx)
	mov %rdx, 8 * 16 - VECTORS(%rbx)
	add $64, %rsp
	.cfi_adjust_cfa_offset -64
	POP(%rbx)
	ret
END(entry_forward_whole)

#define DECIDE_THEN_JUMP(name, decide)						\
BEGIN(name);									\
	PUSH(%r9); PUSH(%r8); PUSH(%rcx); PUSH(%rdx); PUSH(%rsi); PUSH(%rdi);	\
	mov %rsp, %rdi;								\
	PUSH(%rax);								\
	call decide;								\
	POP(%rdi);								\
	POP(%rdi); POP(%rsi); POP(%rdx); POP(%rcx); POP(%r8); POP(%r9);		\
	jmp *%rax;								\
END(name)
