	.section .rodata
	.globl plan_starter, validation_page_script
plan_starter:
	.incbin "tools/validate/starter.yaml"
	.byte 0
validation_page_script:
	.incbin "tools/validate/page/charts.js"
	.incbin "tools/validate/page/tables.js"
	.incbin "tools/validate/page/histograms.js"
	.incbin "tools/validate/page/throughput.js"
	.incbin "tools/validate/page/validation.js"
	.byte 0

	.section .note.GNU-stack, "", @progbits
