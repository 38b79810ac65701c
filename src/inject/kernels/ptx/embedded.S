#define EMBED(name, file) .globl name; .hidden name; name: .incbin file; .byte 0

	.section .rodata
EMBED(embedded_helpers, "helpers.ptx")
EMBED(embedded_shadow, "shadow.ptx")
EMBED(embedded_windows, "windows.ptx")

	.section .note.GNU-stack, "", @progbits
