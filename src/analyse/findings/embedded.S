// The manual's page on the kinds of finding, which explanations.c reads.
	.section .rodata
	.globl kinds_page
kinds_page:
	.incbin "../docs/kinds.md"
	.byte 0

	.section .note.GNU-stack, "", @progbits
