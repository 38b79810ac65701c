	.section .rodata
	.globl follow_cupy_source
	.hidden follow_cupy_source
follow_cupy_source:
	.incbin "inject/record/python/follow_cupy.py"
	.byte 0

	.section .note.GNU-stack, "", @progbits
