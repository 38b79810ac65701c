#define EMBED(name, file) .globl name; .hidden name; name: .incbin file; .byte 0

	.section .rodata
EMBED(embedded_routines_sm_80, "routines_sm_80.ptx")
EMBED(embedded_routines_sm_90, "routines_sm_90.ptx")
EMBED(embedded_routines_with_copies, "routines_with_copies.ptx")

	.section .note.GNU-stack, "", @progbits
