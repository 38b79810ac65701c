#define EMBED(name, file) .globl name; .hidden name; name: .incbin file; .byte 0

	.section .rodata
EMBED(embedded_helpers, "helpers.ptx")

	.section .note.GNU-stack, "", @progbits
