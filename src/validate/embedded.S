	.section .rodata
	.globl plan_starter, validation_page_script
plan_starter:
	.incbin "validate/starter.yaml"
	.byte 0
validation_page_script:
	.incbin "validate/page/charts.js"
	.incbin "validate/page/histograms.js"
	.incbin "validate/page/throughput.js"
	.incbin "validate/page/validation.js"
	.byte 0

	.section .note.GNU-stack, "", @progbits
