	.section .rodata
	.globl embedded_shadow_module
	.hidden embedded_shadow_module
embedded_shadow_module:
	.incbin "module.ptx"
	.byte 0

	.section .note.GNU-stack, "", @progbits
